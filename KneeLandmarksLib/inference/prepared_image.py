"""A radiograph as the networks see it: with square pixels and a polarity that does not depend on the file's."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.geometry import Floats, Pose, Window, scaling
from ..core.sampling import Pixels, block_means, sample, stretch

_THUMBNAIL_SIDE_PX = 600
_CLOSE_PX = 1.4


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """Coordinates on a film are square: (x, y * aspect) of the stored pixels.

    `sign` is -1 if the networks see the negative of the stored values. An image and its negative get opposite signs,
    so both give the networks the same input.
    """

    pixels: np.ndarray
    aspect: float
    thumbnail: Pixels
    factor: int
    sign: float

    @classmethod
    def of(cls, pixels: np.ndarray, aspect: float = 1.0) -> PreparedImage:
        """Prepare a (rows, columns) image whose pixels are `aspect` times as high as wide."""
        factor = int(np.clip(math.sqrt(pixels.size) / _THUMBNAIL_SIDE_PX, 1, min(pixels.shape)))
        thumbnail = block_means(pixels, factor)
        coarse = stretch(thumbnail[::3, ::3], 0.0)
        return cls(pixels, aspect, thumbnail, factor, -1.0 if np.mean((coarse - coarse.mean()) ** 3) < 0 else 1.0)

    @property
    def to_stored(self) -> Floats:
        """The matrix from film coordinates to stored pixels."""
        return scaling(1, 1 / self.aspect)

    @property
    def size(self) -> Floats:
        """Width and height, in film coordinates."""
        return np.array([self.pixels.shape[1], self.pixels.shape[0] * self.aspect])

    def has_dark_bone(self, inverted: bool) -> bool:
        """Whether bone is dark in the stored values, given whether it is dark in what the networks see."""
        return inverted == (self.sign > 0)

    @cached_property
    def _exposed(self) -> Floats:
        """The corners (2, 2) of the image without its blank margins, which are padding or a collimator's mask."""
        varied = [np.flatnonzero(np.ptp(self.thumbnail, axis=axis)) for axis in (0, 1)]
        if not all(len(lines) for lines in varied):
            return np.array([(0, 0), self.size]) - 0.5
        corners = np.array([(lines[0], lines[-1] + 1) for lines in varied]).T
        return corners * self.factor * (1, self.aspect) - 0.5

    def depth(self, points: Floats) -> Floats:
        """How far inside the nearest edge of the exposed image each of (..., 2) points lies; negative outside."""
        return np.minimum(points - self._exposed[0], self._exposed[1] - points).min(axis=-1)

    def render(self, output_to_film: Floats, shape: tuple[int, int], *, inverted: bool = False) -> Pixels:
        """Resample onto a grid, in 0-1. The full image is touched only where the thumbnail is too coarse."""
        pixels = self.pixels
        matrix: Floats = self.to_stored @ output_to_film
        half = (self.factor - 1) / 2
        coarse = np.linalg.solve(scaling(self.factor, self.factor, (half, half)), matrix)
        if np.linalg.norm(coarse[:2, :2], axis=1).min() >= _CLOSE_PX:
            pixels, matrix = self.thumbnail, coarse
        return stretch(sample(pixels, matrix, shape) * (-self.sign if inverted else self.sign))

    def view(self, window: Window, pose: Pose, *, inverted: bool) -> tuple[Pixels, Floats]:
        """A window on a structure, and the matrix from its pixels to the film."""
        matrix = pose.unit_to_image @ window.pixel_to_unit
        return self.render(matrix, window.shape, inverted=inverted), matrix
