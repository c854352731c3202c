"""A round of self-training: stage 2 labels the unlabelled close-ups from many views, and says which points hold."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...core.geometry import Floats, transform
from ...inference.card import Card
from ..recipe import Jitter
from ..runner.devices import MixedPrecision
from ..transforms.crops import Crop, render
from .scenes import Scene
from .stages import Stages

# No larger than a training batch, which is known to fit in memory with its gradients.
_CROPS_AT_ONCE = 24
# The share of the close-ups that is kept. The rest are the least steady and the least plausible.
_KEPT_SHARE = 0.75
# A point's weight falls to a half where it is this many times as unsteady, or as far from a usual shape, as is typical.
_HALF_TRUST = 2.0
_SHAPE_MODES = 6
# Fewer shapes than this do not show which are usual.
_FEWEST_SHAPES = 4 * _SHAPE_MODES


def steady_labels(
    close_ups: Sequence[Scene], stages: Stages, card: Card, views: int, rng: np.random.Generator, deadline: float
) -> list[Scene]:
    """The close-ups that can be trusted, with the median of their views' points and a `trust` for each point.

    It stops looking at `deadline`, on the monotonic clock.
    """
    at_once, done, seen = max(1, _CROPS_AT_ONCE // views), 0, np.empty(0)
    while done < len(close_ups) and time.monotonic() < deadline:
        some = _points_in_views(close_ups[done : done + at_once], stages, card, views, rng)
        # One array for all. Small ones that outlive each batch split up the heap, by a megabyte for each close-up.
        seen = seen if done else np.empty((len(close_ups), *some.shape[1:]), some.dtype)
        seen[done : done + len(some)] = some
        done += len(some)
    if not done:
        return []
    seen = seen[:done]
    scenes, points = close_ups[: len(seen)], np.median(seen, axis=1)
    poses = [
        card.shapes.pose(each[: card.core_count], mirrored=scene.instances[0].pose.mirrored)
        for scene, each in zip(scenes, points, strict=True)
    ]
    widths = np.array([max(pose.width, 1e-6) for pose in poses])
    scatter = np.linalg.norm(seen - points[:, None], axis=-1).mean(axis=1) / widths[:, None]
    trust = trust_of(np.array([pose.to_unit(each) for pose, each in zip(poses, points, strict=True)]), scatter)
    return [
        replace(scene, instances=(replace(scene.instances[0], pose=pose, points=each, trust=weights),))
        for scene, pose, each, weights in zip(scenes, poses, points, trust, strict=True)
        if weights.any()
    ]


def trust_of(shapes: Floats, scatter: Floats) -> Floats:
    """A weight (S, N) for each point of shapes (S, N, 2) in the unit frame, given how it scattered between views."""
    oddness = _relative(scatter)
    if len(shapes) >= _FEWEST_SHAPES:
        flat = shapes.reshape(len(shapes), -1)
        steadier = flat[oddness.mean(axis=1) <= np.quantile(oddness.mean(axis=1), _KEPT_SHARE)]
        _, sizes, modes = np.linalg.svd(steadier - steadier.mean(axis=0), full_matrices=False)
        # A scheme of few points has few modes, and with all of them every shape would be usual.
        count = min(_SHAPE_MODES, shapes.shape[1] // 2)
        limits, offsets = 3 * sizes[:count] / np.sqrt(len(steadier)), flat - steadier.mean(axis=0)
        unexplained = offsets - np.clip(offsets @ modes[:count].T, -limits, limits) @ modes[:count]
        oddness = np.sqrt((oddness**2 + _relative(np.linalg.norm(unexplained.reshape(shapes.shape), axis=2)) ** 2) / 2)
    overall = np.sqrt(np.square(oddness).mean(axis=1))
    return (overall <= np.quantile(overall, _KEPT_SHARE))[:, None] / (1 + (oddness / _HALF_TRUST) ** 4)


def _relative(values: Floats) -> Floats:
    """(S, N) values as multiples of what is typical of their point, so that no landmark is left out everywhere."""
    return values / np.maximum(np.median(values, axis=0), 1e-6)


@torch.no_grad()
def _points_in_views(
    scenes: Sequence[Scene], stages: Stages, card: Card, count: int, rng: np.random.Generator
) -> Floats:
    """The points (S, views, N, 2) that stage 2 gives each scene. Every other view is mirrored, if it can be."""
    views = [
        Crop.misplaced(card.window, scene.instances[0].pose.unit_to_image, Jitter(warp=0.0), rng)
        for scene in scenes
        for _ in range(count)
    ]
    images = torch.from_numpy(render(views, [pixels for scene in scenes for pixels in [scene.image.greys] * count]))
    if stages.symmetry:
        images[1::2] = images[1::2].flip(3)
    network = MixedPrecision(stages.placer).eval()
    points = network(images.to(stages.placer.heatmaps.device)).points.cpu()
    if stages.symmetry:
        points[1::2] = stages.symmetry.mirror(points[1::2], card.window.columns)
    to_scenes = [view.unit_to_image @ card.window.pixel_to_unit for view in views]
    located = [transform(matrix, each) for matrix, each in zip(to_scenes, points.numpy(), strict=True)]
    return np.nan_to_num(located).reshape(len(scenes), count, -1, 2)
