"""Stage 2's training crops: a structure seen through a randomly misplaced and warped window."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.geometry import Floats, Pose, Window, transform
from .recipe import Jitter


def misplace(jitter: Jitter, rng: np.random.Generator) -> Floats:
    """A random affine matrix of the unit frame. One draw in five is twice as wild, like a poor first guess."""
    size = 2.0 if rng.random() < 0.2 else 1.0
    turn, scale, x, y = size * rng.normal(0, [math.radians(jitter.turn_deg), jitter.scale, jitter.shift, jitter.shift])
    stretch, shear = rng.normal(0, [jitter.stretch, jitter.shear])
    return Pose(x, y, math.exp(scale), turn).unit_to_image @ np.array(
        [[1, shear, 0], [0, math.exp(stretch), 0], [0, 0, 1]]
    )


def resample(images: Tensor, grid: Tensor) -> Tensor:
    """`grid_sample` with edge values continued outside. The grid is clamped here, as MPS long had no such mode."""
    limit = grid.new_tensor([1 - 1 / images.shape[3], 1 - 1 / images.shape[2]])
    return functional.grid_sample(images, grid.clamp(-limit, limit), align_corners=False)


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

    def __call__(self, points: Tensor) -> Tensor:
        waves, phases, amplitudes = (points.new_tensor(a) for a in (self.waves, self.phases, self.amplitudes))
        return points + torch.sin(points @ waves + phases) @ amplitudes

    def inverse(self, points: Floats) -> Floats:
        """The points that the warp carries to `points`, by fixed-point iteration."""
        guess = points
        for _ in range(6):
            guess = points - np.sin(guess @ self.waves + self.phases) @ self.amplitudes
        return guess


@dataclass(frozen=True, eq=False)
class View:
    """The map from a window's pixels to an image: to the unit frame, through a warp, and on by `unit_to_image`."""

    window: Window
    warp: Warp
    unit_to_image: Floats

    def render(self, pixels: np.ndarray, device: torch.device) -> Tensor:
        """What the window sees, (1, 1, rows, columns). Edge values continue outside the image, as in detection."""

        def affine(matrix: Floats, points: Tensor) -> Tensor:
            return points @ points.new_tensor(matrix[:2, :2].T) + points.new_tensor(matrix[:2, 2])

        axes = [torch.arange(count, device=device, dtype=torch.float32) for count in self.window.shape[::-1]]
        grid = torch.stack(torch.meshgrid(axes, indexing="xy"), dim=-1)
        grid = affine(self.unit_to_image, self.warp(affine(self.window.pixel_to_unit, grid)))
        grid = (2 * grid + 1) / grid.new_tensor(pixels.shape[::-1]) - 1
        return resample(torch.from_numpy(np.ascontiguousarray(pixels)).to(device)[None, None], grid[None])

    def locate(self, points: Floats) -> Floats:
        """Where points of the image appear in the window."""
        unit = self.warp.inverse(transform(np.linalg.inv(self.unit_to_image), points))
        return transform(np.linalg.inv(self.window.pixel_to_unit), unit)
