"""Moving self-made labels to where their images look like the mean of all the others.

A network that learns its own labels only grows steadier, and keeps its mistakes. What hundreds of images have in common
round a point is evidence of another kind (congealing; Learned-Miller, IEEE TPAMI 28:236, 2006).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.geometry import Floats, Window
from .scenes import Scene

# In stage 2's pixels: the SD of a patch's Gaussian weight, half of its side, and the furthest that a point moves.
_PATCH_SD, _PATCH_HALF, _REACH = 5.0, 11, 4
# The SD of a point's error before the match, and the log odds for each pixel whose edge agrees. Both are low: a bolder
# match gained no more on knees or hips, and lost on points that were already right.
_SPREAD_PX, _EVIDENCE = 1.5, 0.45
# Fewer images have no mean to speak of, and more do not sharpen it.
_FEWEST_SCENES, _MOST_SCENES = 24, 200


def matched(close_ups: Sequence[Scene], labelled: Sequence[Scene], window: Window) -> list[Scene]:
    """The close-ups with their points moved toward the best match.

    The mean patch need not lie where people put a point, so what the match would do to their labels is taken off.
    """
    if len(close_ups) < _FEWEST_SCENES:
        return list(close_ups)
    sample, inner = close_ups[:_MOST_SCENES], slice(_REACH, -_REACH)
    mean = sum(_edges(scene, window) for scene in sample)[..., inner, inner] / len(sample)  # type: ignore[index]
    # Where the images have nothing in common, their mean is faint, and so is its pull.
    kernels = _EVIDENCE * mean * torch.exp(-_squared_distances(_PATCH_HALF) / (2 * _PATCH_SD**2))
    prior, steps = _squared_distances(_REACH) / (2 * _SPREAD_PX**2), _offsets(_REACH).reshape(-1, 2)

    def shifts(scene: Scene) -> Floats:
        scores = functional.conv2d(_edges(scene, window).flatten(0, 1), kernels, groups=len(kernels))
        return (scores - prior).flatten(1).softmax(dim=1).numpy() @ steps

    anchors = labelled[:_MOST_SCENES]
    known = np.array([np.isfinite(scene.instances[0].points) for scene in anchors])
    bias = (known * [shifts(scene) for scene in anchors]).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    # One array for all, since small ones would split up the heap.
    points = np.array([scene.instances[0].points for scene in close_ups])
    for scene, own in zip(close_ups, points, strict=True):
        own += (shifts(scene) - bias) @ _pixel_axes(scene, window)
    return [
        replace(scene, instances=(replace(scene.instances[0], points=own),))
        for scene, own in zip(close_ups, points, strict=True)
    ]


def _edges(scene: Scene, window: Window) -> Tensor:
    """The gradients (N, 2, side, side) round each point, upright and at stage 2's scale, whatever their contrast."""
    pixels, points = scene.image.greys, np.nan_to_num(scene.instances[0].points)
    places = points[:, None, None] + _offsets(_PATCH_HALF + _REACH + 1) @ _pixel_axes(scene, window)
    grid = torch.from_numpy((2 * places + 1) / pixels.shape[::-1] - 1).float()
    images = torch.from_numpy(pixels).expand(len(points), 1, -1, -1)
    patches = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    gradients = torch.cat(torch.gradient(patches, dim=(2, 3)), dim=1)[..., 1:-1, 1:-1]
    energy = gradients.square().sum(dim=1, keepdim=True)
    return gradients * torch.rsqrt(energy + energy.mean(dim=(2, 3), keepdim=True) + 1e-8)


def _pixel_axes(scene: Scene, window: Window) -> Floats:
    """As rows: where a step of one of stage 2's pixels, right and down, leads in the scene."""
    return (scene.instances[0].pose.unit_to_image @ window.pixel_to_unit)[:2, :2].T


def _offsets(half: int) -> Floats:
    """The (x, y) of each pixel of a square, from its middle."""
    return np.moveaxis(np.mgrid[-half : half + 1, -half : half + 1][::-1], 0, -1).astype(float)


def _squared_distances(half: int) -> Tensor:
    return torch.from_numpy(np.square(_offsets(half)).sum(axis=-1)).float()
