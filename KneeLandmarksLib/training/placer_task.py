"""What stage 2 learns from in one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.geometry import Floats, Window
from . import losses
from .appearance import hide_part, vary_appearance, with_ghosts
from .crops import View, Warp, misplace
from .implants import maybe_paint
from .networks import Placed
from .recipe import Recipe
from .scenes import Scene, pick
from .symmetry import Symmetry

_COARSEST = 3.5
# Hidden points teach the network to say when it is guessing.
_HIDDEN_SHARE = 0.04
# Labels a little outside the image teach the network to continue an outline; further out they are guesses.
_TRUSTED_OUTSIDE = 0.06


@dataclass(frozen=True, eq=False)
class PlacerTask:
    """Labelled, machine-outlined and unlabelled scenes of one structure each, and how to mix them.

    `outlined_share` of a batch has machine-made outlines only. Unlabelled crops are added to the batch for the
    equivariance loss. `point_weights` follows the scheme's names.
    """

    window: Window
    recipe: Recipe
    point_weights: Floats
    labelled: Sequence[Scene]
    outlined: Sequence[Scene] = ()
    unlabelled: Sequence[Scene] = ()
    outlined_share: float = 0.0
    implant_share: float = 0.0
    symmetry: Symmetry | None = None

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor:
        """The loss on one random batch."""
        recipe, outlined = self.recipe, round(batch_size * self.outlined_share) if self.outlined else 0
        scenes = pick(self.labelled, batch_size - outlined, rng) + pick(self.outlined, outlined, rng)
        crops, located, replaced = zip(*(self._labelled_crop(scene, rng, device) for scene in scenes), strict=True)
        pairs = [
            self._transformed_crop(scene, rng, device)
            for scene in pick(self.unlabelled, round(batch_size * recipe.unlabelled_share), rng)
        ]
        images = torch.cat([*crops, *(moved for _, moved, _ in pairs)])
        images = with_ghosts(images, rng, recipe.ghost) if recipe.ghost else images
        targets, replaced_targets = images.new_tensor(np.array(located)), images.new_tensor(replaced)
        mirrored = images.new_tensor(rng.random(len(images)) < recipe.mirror_share).bool()
        if self.symmetry:
            images = torch.where(mirrored[:, None, None, None], images.flip(3), images)
        outputs: Placed = network(images)
        points, errors, implant, _, log_maps = (output[:batch_size] for output in outputs)

        targets = self._mirror(targets, mirrored[:batch_size])
        weights = losses.inside(targets, self.window.shape) * points.new_tensor(self.point_weights)
        weights = weights * (1 - 0.8 * replaced_targets[:, None])
        distances = losses.distance(points, targets)
        entropies = losses.heatmap_cross_entropy(log_maps, targets, recipe.heatmap_sigma_px)
        per_point = distances + recipe.heatmap_weight * entropies + losses.error_likelihood(errors, distances)
        total = losses.weighted_mean(per_point, weights)
        total = total + 0.5 * functional.binary_cross_entropy_with_logits(implant, replaced_targets)
        if self.symmetry and self.symmetry.sided:
            total = total + 0.3 * functional.binary_cross_entropy_with_logits(outputs.mirrored, mirrored.float())
        if pairs:
            # f(x) is frozen at the time of self-labelling. Taken from the network as it trains, it drifts: where there
            # are no labels, any points at all that move with the image satisfy the loss, and those in a corner best.
            plain = points.new_tensor(np.array([plain for plain, _, _ in pairs]))
            matrices = points.new_tensor(np.array([matrix for _, _, matrix in pairs]))
            moved = self._mirror(outputs.points[batch_size:], mirrored[batch_size:])
            gap = losses.equivariance(plain, moved, matrices, self.window.shape)
            natural = functional.softplus(outputs.implant[batch_size:]).mean()
            total = total + recipe.equivariance_weight * gap + 0.05 * natural
        return total

    def _mirror(self, points: Tensor, which: Tensor) -> Tensor:
        if not self.symmetry:
            return points
        return torch.where(which[:, None, None], self.symmetry.mirror(points, self.window.columns), points)

    def _labelled_crop(
        self, scene: Scene, rng: np.random.Generator, device: torch.device
    ) -> tuple[Tensor, Floats, float]:
        (instance,) = scene.instances
        pose = instance.pose
        pixels, replaced = maybe_paint(scene.pixels(), pose, rng, self.implant_share)
        view = View(
            self.window, Warp.draw(rng, self.recipe.jitter.warp), pose.unit_to_image @ misplace(self.recipe.jitter, rng)
        )
        slack = _TRUSTED_OUTSIDE * pose.width
        near = ((instance.points > -slack) & (instance.points < np.add(pixels.shape[::-1], slack))).all(
            1, keepdims=True
        )
        targets = view.locate(np.where(near, instance.points, np.nan))
        crop = view.render(pixels, device)
        if rng.random() < _HIDDEN_SHARE:
            hide_part(crop, rng)
        return vary_appearance(crop, rng, coarsest=_COARSEST), targets, float(replaced)

    def _transformed_crop(
        self, scene: Scene, rng: np.random.Generator, device: torch.device
    ) -> tuple[Floats, Tensor, Floats]:
        """f(x) in the pixels of the plain crop x, a transformed crop Tx with another look, and the matrix of T."""
        (instance,) = scene.instances
        unit_to_image, to_unit = instance.pose.unit_to_image, self.window.pixel_to_unit
        still, jitter = Warp.draw(rng, 0.0), misplace(self.recipe.jitter, rng)
        plain = View(self.window, still, unit_to_image).locate(instance.points)
        moved = View(self.window, still, unit_to_image @ jitter).render(scene.pixels(), device)
        return plain, vary_appearance(moved, rng, coarsest=_COARSEST), np.linalg.solve(jitter @ to_unit, to_unit)
