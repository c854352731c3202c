"""What stage 2 learns from in one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ...core.geometry import Floats, Window
from .. import losses
from ..networks import Placed
from ..runner.examples import pick
from ..runner.task import Batch, Objective
from ..transforms.appearance import vary_appearance, with_ghosts
from ..transforms.clutter import with_edge_hidden
from ..transforms.crops import Crop, render
from ..transforms.metal import maybe_paint
from .recipe import LandmarkRecipe
from .scenes import Scene
from .symmetry import Symmetry

_COARSEST = 3.5
# Hidden points teach the network to say when it is guessing.
_HIDDEN_SHARE = 0.04
# Labels a little outside the image teach the network to continue an outline; further out they are guesses.
_TRUSTED_OUTSIDE = 0.06
# Painted metal covers the bone that the labels were put on.
_REPLACED_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class PlacerObjective(Objective):
    """Labelled, machine-outlined and self-labelled scenes of one structure each, and how to mix them.

    `outlined_share` of a batch has machine-made outlines only. Self-labelled crops are added to the batch, after the
    others. `point_weights` follows the scheme's names.
    """

    window: Window
    recipe: LandmarkRecipe
    point_weights: Floats
    labelled: Sequence[Scene]
    outlined: Sequence[Scene] = ()
    unlabelled: Sequence[Scene] = ()
    outlined_share: float = 0.0
    implant_share: float = 0.0
    symmetry: Symmetry | None = None

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        recipe, outlined = self.recipe, round(size * self.outlined_share) if self.outlined else 0
        scenes = pick(self.labelled, size - outlined, rng) + pick(self.outlined, outlined, rng)
        drawn = [self._draw(scene, rng, self.implant_share) for scene in scenes]
        drawn += [self._draw(s, rng, 0.0) for s in pick(self.unlabelled, round(size * recipe.unlabelled_share), rng)]
        crops, sources, located, trusted, replaced = zip(*drawn, strict=True)
        images, targets, weights = render(crops, sources), np.array(located), np.array(trusted)
        for image in images[:, 0]:
            shown = with_edge_hidden(image, rng) if rng.random() < _HIDDEN_SHARE else image
            image[:] = vary_appearance(shown, rng, recipe.appearance, coarsest=_COARSEST)
        images = with_ghosts(images, rng, recipe.ghost) if recipe.ghost else images
        mirrored = rng.random(len(images)) < recipe.mirror_share
        if self.symmetry:
            images[mirrored] = images[mirrored, ..., ::-1]
            targets[mirrored] = self.symmetry.mirror(torch.from_numpy(targets[mirrored]), self.window.columns).numpy()
            weights[mirrored] = weights[mirrored][:, self.symmetry.partners]
        replaced = replaced[:size]
        return {"images": images, "targets": targets, "weights": weights, "replaced": replaced, "mirrored": mirrored}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        recipe, targets, size = self.recipe, batch["targets"], len(batch["replaced"])
        weights = batch["weights"] * losses.inside(targets, self.window.shape)
        outputs: Placed = network(batch["images"])
        distances = losses.distance(outputs.points, targets)
        entropies = losses.heatmap_cross_entropy(outputs.log_maps, targets, recipe.heatmap_sigma_px)
        per_point = distances + recipe.heatmap_weight * entropies + losses.error_likelihood(outputs.errors, distances)
        total = losses.weighted_mean(per_point[:size], weights[:size])
        total = total + 0.5 * functional.binary_cross_entropy_with_logits(outputs.implant[:size], batch["replaced"])
        if self.symmetry and self.symmetry.sided:
            total = total + 0.3 * functional.binary_cross_entropy_with_logits(outputs.mirrored, batch["mirrored"])
        if len(targets) > size:
            # This is the equivariance loss |f(Tx) - T f(x)|, with f(x) frozen at the time of self-labelling. Taken from
            # the network as it trains, f(x) drifts: any points at all that move with the image satisfy the loss.
            gap = losses.weighted_mean(per_point[size:], weights[size:])
            natural = functional.softplus(outputs.implant[size:]).mean()
            total = total + recipe.equivariance_weight * gap + 0.05 * natural
        return total

    def _draw(self, scene: Scene, rng: np.random.Generator, implant_share: float) -> tuple:
        """A crop, its image, the points (N, 2) that it should give, their weights (N,), and whether it is replaced."""
        (instance,) = scene.instances
        pose = instance.pose
        pixels, replaced = maybe_paint(scene.image.greys, pose, rng, implant_share)
        crop = Crop.misplaced(self.window, pose.unit_to_image, self.recipe.jitter, rng)
        slack = _TRUSTED_OUTSIDE * pose.width
        near = ((instance.points > -slack) & (instance.points < np.add(pixels.shape[::-1], slack))).all(axis=1)
        weights = self.point_weights * near * (_REPLACED_WEIGHT if replaced else 1.0)
        trust = 1.0 if instance.trust is None else instance.trust
        return crop, pixels, crop.locate(instance.points), weights * trust, replaced
