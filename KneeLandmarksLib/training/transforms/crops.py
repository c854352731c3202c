"""Training crops: structures seen through randomly misplaced and warped windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.nn import functional

from ...core.geometry import Floats, Pose, Window, transform
from ...core.sampling import Pixels, block_means
from ..recipe import Jitter

# A crop is worked out at nodes about this many pixels apart. Between them, a warp is straight to 0.02 pixels.
_NODE_SPACING_PX = 6
# Source pixels for each of the output. Detection shrinks an image until the step is at most 1.45.
_USUAL_STEP = 1.1


def misplace(jitter: Jitter, rng: np.random.Generator) -> Floats:
    """A random affine matrix of the unit frame. One draw in five is twice as wild, like a poor first guess."""
    size = 2.0 if rng.random() < 0.2 else 1.0
    turn, scale, x, y = size * rng.normal(0, [math.radians(jitter.turn_deg), jitter.scale, jitter.shift, jitter.shift])
    stretch, shear = rng.normal(0, [jitter.stretch, jitter.shear])
    return Pose(x, y, math.exp(scale), turn).unit_to_image @ np.array(
        [[1, shear, 0], [0, math.exp(stretch), 0], [0, 0, 1]]
    )


@dataclass(frozen=True, eq=False)
class Warp:
    """A smooth displacement of the unit frame: a few long plane waves."""

    waves: Floats
    phases: Floats
    amplitudes: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator, amplitude: float) -> Warp:
        """A random warp. With an amplitude of zero it moves nothing."""
        return cls(rng.normal(0, 3.5, (2, 3)), rng.uniform(0, 2 * math.pi, 3), rng.normal(0, amplitude, (3, 2)))

    def __call__(self, points: Floats) -> Floats:
        return points + np.sin(points @ self.waves + self.phases) @ self.amplitudes

    def inverse(self, points: Floats) -> Floats:
        """The points that the warp carries to `points`, by fixed-point iteration."""
        guess = points
        for _ in range(6):
            guess = guess + points - self(guess)
        return guess


@dataclass(frozen=True, eq=False)
class Crop:
    """The map from a window's pixels to an image: to the unit frame, through a warp, and on by `unit_to_image`."""

    window: Window
    warp: Warp
    unit_to_image: Floats

    @classmethod
    def misplaced(cls, window: Window, unit_to_image: Floats, jitter: Jitter, rng: np.random.Generator) -> Crop:
        """A window on the structure whose frame is `unit_to_image`, as a rough fit would place it."""
        return cls(window, Warp.draw(rng, jitter.warp), unit_to_image @ misplace(jitter, rng))

    def source(self, points: Floats) -> Floats:
        """Where points of the window lie in the image."""
        return transform(self.unit_to_image, self.warp(transform(self.window.pixel_to_unit, points)))

    def locate(self, points: Floats) -> Floats:
        """Where points of the image appear in the window."""
        unit = self.warp.inverse(transform(np.linalg.inv(self.unit_to_image), points))
        return transform(np.linalg.inv(self.window.pixel_to_unit), unit)


def render(crops: Sequence[Crop], images: Sequence[np.ndarray]) -> Pixels:
    """What crops of one size see of their images, (B, 1, rows, columns), in one warp.

    Edge values continue outside an image, as in detection.
    """
    shape = crops[0].window.shape
    axes = [np.linspace(0, count - 1, count // _NODE_SPACING_PX + 2) for count in shape[::-1]]
    nodes = np.stack(np.meshgrid(*axes), axis=-1)
    sources = np.array([crop.source(nodes.reshape(-1, 2)).T for crop in crops])
    # Only the part of each image that its crop sees is copied, into the top left of a common canvas.
    sizes = np.array([image.shape[::-1] for image in images])
    low = np.clip(np.floor(sources.min(axis=2)), 0, sizes - 1).astype(int)
    extent = np.clip(np.ceil(sources.max(axis=2)), low, sizes - 1).astype(int) + 1 - low
    size = np.maximum(extent.max(axis=0), 2)
    canvas = np.zeros((len(crops), 1, size[1], size[0]), np.float32)
    for plane, image, (left, top), (columns, rows) in zip(canvas[:, 0], images, low, extent, strict=True):
        plane[:rows, :columns] = image[top : top + rows, left : left + columns]
        plane[:rows, columns:] = plane[:rows, columns - 1 : columns]
        plane[rows:] = plane[rows - 1]
    coarse = ((sources - low[..., None]) * 2 / (size[:, None] - 1) - 1).reshape(len(crops), 2, *nodes.shape[:2])
    grid = functional.interpolate(torch.from_numpy(coarse).float(), shape, mode="bilinear", align_corners=True)
    return functional.grid_sample(
        torch.from_numpy(canvas), grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=True
    ).numpy()


def sample_quickly(pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int]) -> Pixels:
    """As `core.sampling.sample` on a small float32 image, in a third of the time: it shrinks by whole blocks only."""
    step = math.sqrt(abs(output_to_image[0, 0] * output_to_image[1, 1] - output_to_image[0, 1] * output_to_image[1, 0]))
    block = min(max(round(step / _USUAL_STEP), 1), *pixels.shape)
    blocks = block_means(pixels, block) if block > 1 else pixels
    size = np.array(blocks.shape[::-1])[:, None] * block
    to_grid = (2 * output_to_image[:2] + (0, 0, 1)) / size - (0, 0, 1)
    grid = torch.from_numpy(to_grid.astype(np.float32) @ pixel_grid(shape)).view(1, 2, *shape).permute(0, 2, 3, 1)
    image = torch.from_numpy(blocks)[None, None]
    return functional.grid_sample(image, grid, padding_mode="border", align_corners=False)[0, 0].numpy()


@cache
def pixel_grid(shape: tuple[int, int]) -> np.ndarray:
    """The x, the y and a 1 of every pixel of a (rows, columns) image, as a float32 array of three rows."""
    return np.vstack([np.indices(shape)[::-1].reshape(2, -1), np.ones(math.prod(shape))]).astype(np.float32)
