"""What stage 2 learns from in one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.geometry import Floats, Window
from . import losses
from .appearance import hide_part, vary_appearance, with_ghosts
from .batches import Batch, BatchedTask, as_tensor
from .crops import View, Warp, misplace, render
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
# Painted metal covers the bone that the labels were put on.
_REPLACED_WEIGHT = 0.2


class _Crop(NamedTuple):
    """A view of an image, the points (N, 2) that it should give, and each one's weight (N,) in the loss."""

    view: View
    image: np.ndarray
    targets: Floats
    weights: Floats
    replaced: bool


@dataclass(frozen=True, eq=False)
class PlacerTask(BatchedTask):
    """Labelled, machine-outlined and self-labelled scenes of one structure each, and how to mix them.

    `outlined_share` of a batch has machine-made outlines only. Self-labelled crops are added to the batch, after the
    others. `point_weights` follows the scheme's names.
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

    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        recipe, outlined = self.recipe, round(size * self.outlined_share) if self.outlined else 0
        scenes = pick(self.labelled, size - outlined, rng) + pick(self.outlined, outlined, rng)
        crops = [self._crop(scene, rng, self.implant_share) for scene in scenes]
        crops += [self._crop(s, rng, 0.0) for s in pick(self.unlabelled, round(size * recipe.unlabelled_share), rng)]
        views, sources, located, trusted, replaced = zip(*crops, strict=True)
        images, targets, weights = render(views, sources), as_tensor(located), as_tensor(trusted)
        for image in images.split(1):
            if rng.random() < _HIDDEN_SHARE:
                hide_part(image.sub_(image.min()).div_(image.max() + 1e-6), rng)
            image.copy_(vary_appearance(image, rng, coarsest=_COARSEST, settings=recipe.appearance))
        images = with_ghosts(images, rng, recipe.ghost) if recipe.ghost else images
        mirrored = torch.from_numpy(rng.random(len(images)) < recipe.mirror_share)
        if self.symmetry:
            images[mirrored] = images[mirrored].flip(3)
            targets[mirrored] = self.symmetry.mirror(targets[mirrored], self.window.columns)
            weights[mirrored] = weights[mirrored][:, self.symmetry.partners]
        return {
            "images": images,
            "targets": targets,
            "weights": weights * losses.inside(targets, self.window.shape),
            "replaced": as_tensor(replaced[:size]),
            "mirrored": mirrored.float(),
        }

    def score(self, network: nn.Module, batch: Batch) -> Tensor:
        recipe, targets, weights, size = self.recipe, batch["targets"], batch["weights"], len(batch["replaced"])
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

    def _crop(self, scene: Scene, rng: np.random.Generator, implant_share: float) -> _Crop:
        (instance,), jitter = scene.instances, self.recipe.jitter
        pose = instance.pose
        pixels, replaced = maybe_paint(scene.pixels(), pose, rng, implant_share)
        view = View(self.window, Warp.draw(rng, jitter.warp), pose.unit_to_image @ misplace(jitter, rng))
        slack = _TRUSTED_OUTSIDE * pose.width
        near = ((instance.points > -slack) & (instance.points < np.add(pixels.shape[::-1], slack))).all(axis=1)
        weights = self.point_weights * near * (_REPLACED_WEIGHT if replaced else 1.0)
        trust = 1.0 if instance.trust is None else instance.trust
        return _Crop(view, pixels, view.locate(instance.points), weights * trust, replaced)
