"""What a look learns from in one step: misplaced patches round single labelled points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from ..core.geometry import Floats, Pose
from ..inference.looks import Look
from . import losses
from .appearance import vary_appearance, with_ghosts
from .batches import Batch, BatchedTask, as_tensor
from .crops import View, Warp, misplace, render
from .networks import HEATMAP_STRIDE, soft_argmax
from .recipe import Appearance, Jitter
from .scenes import Instance, Scene, SceneCache

PATCH_PX = 64
# In widths of a patch. The shift is about one and a half times the error of the guesses that a look starts from.
_JITTER = Jitter(turn_deg=5.0, scale=0.07, stretch=0.07, shear=0.06, shift=0.09, warp=0.01)
# A few labelled patches are soon known by their texture, so another patch is laid over them at nearly full strength.
_GHOST = 0.8
# Patches in which the point is hidden teach a wide heatmap, by which detection knows that the look saw nothing.
_HIDDEN_SHARE = 0.06
_COARSEST = 2.5
_HEATMAP_SIGMA_PX, _HEATMAP_WEIGHT = 2.0, 0.4


class Patch(NamedTuple):
    """The scene round the look's landmark number `point`. The member number `held_out_by` must not learn from it."""

    scene: Scene
    point: int
    held_out_by: int = -1


def cache_patches(
    pixels: np.ndarray, pose: Pose, points: Floats, look: Look, cache: SceneCache, held_out_by: int = -1
) -> list[Patch]:
    """Cache a structure's labelled points (N, 2), which follow the look's landmarks, on an image with bright bone."""
    return [
        Patch(
            cache.around(pixels, Instance(patch, points[index, None]), width_px=1.45 * look.patch_px, reach=1.0),
            index,
            held_out_by,
        )
        for index, patch in enumerate(look.patch_poses(points, pose))
        if np.isfinite(points[index]).all()
    ]


@dataclass(frozen=True, eq=False)
class LookTask(BatchedTask):
    """Trains the `members` of a `Looker` side by side."""

    look: Look
    patches: Sequence[Patch]
    appearance: Appearance
    members: int = 1

    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        patches, window = [self.patches[i] for i in rng.integers(len(self.patches), size=size)], self.look.window
        instances = [patch.scene.instances[0] for patch in patches]
        views = [
            View(window, Warp.draw(rng, _JITTER.warp), each.pose.unit_to_image @ misplace(_JITTER, rng))
            for each in instances
        ]
        targets = as_tensor([view.locate(each.points) for view, each in zip(views, instances, strict=True)])
        images = render(views, [patch.scene.pixels() for patch in patches])
        for image in images.split(1):
            if rng.random() < _HIDDEN_SHARE:
                _hide(image, rng)
            image.copy_(vary_appearance(image, rng, coarsest=_COARSEST, settings=self.appearance))
        learns = as_tensor([[patch.held_out_by != member for member in range(self.members)] for patch in patches])
        return {
            "images": with_ghosts(images, rng, _GHOST),
            "points": as_tensor([patch.point for patch in patches]),
            "targets": targets,
            "weights": learns * losses.inside(targets, window.shape),
        }

    def score(self, network: nn.Module, batch: Batch) -> Tensor:
        log_maps, targets = network(batch["images"], batch["points"].long()), batch["targets"]
        points = soft_argmax(log_maps.exp(), HEATMAP_STRIDE)[0]
        entropies = losses.heatmap_cross_entropy(log_maps, targets, _HEATMAP_SIGMA_PX)
        return losses.weighted_mean(losses.distance(points, targets) + _HEATMAP_WEIGHT * entropies, batch["weights"])


def _hide(image: Tensor, rng: np.random.Generator) -> None:
    """Cover most of a (1, 1, H, W) patch in place, with a box of any brightness that says nothing of the point."""
    low, high = image.min().item(), image.max().item()
    top, bottom, left, right = (rng.uniform(-0.25, 0.25, 4).clip(0) * image.shape[2]).astype(int)
    image[..., top : image.shape[2] - bottom, left : image.shape[3] - right] = low + rng.uniform(-0.5, 2) * (high - low)
