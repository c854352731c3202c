"""What a picture shows of an image, and the image's pixels as seen there."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.geometry import Floats, scaling, transform
from ...core.radiograph import Radiograph
from ...core.sampling import Pixels, inside_image, sample_blocks


@dataclass(frozen=True, eq=False)
class View:
    """A picture of `size` (columns, rows). `to_image` is the matrix from its pixels to the image's."""

    size: tuple[int, int]
    to_image: Floats

    @classmethod
    def centred(cls, size: tuple[int, int], axes: Floats, centre: Floats, step: float, aspect: float) -> View:
        """A view whose right and down are the rows of `axes`. `centre`, along those, and `step` are square pixels."""
        corner = centre - step * (np.array(size) - 1) / 2
        matrix = np.eye(3)
        matrix[:2] = np.column_stack([axes.T * step, corner @ axes]) / [[1], [aspect]]
        return cls(size, matrix)

    @cached_property
    def _from_image(self) -> Floats:
        return np.linalg.inv(self.to_image).astype(np.float64)

    def of(self, points_px: Floats) -> Floats:
        """Where points of the image lie in the picture."""
        return transform(self._from_image, points_px)

    def misses(self, points_px: Floats) -> np.ndarray:
        """Which of (N, 2) points of the image lie outside the picture."""
        return np.asarray(abs(self.of(points_px) / self.size - 0.5).max(axis=1, initial=0) > 0.5)

    @property
    def corners_px(self) -> Floats:
        """The picture's corners in the image, in order round it."""
        return transform(self.to_image, np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size - 0.5)

    def halved(self) -> View:
        """The same field in half as many rows and columns."""
        return View((self.size[0] // 2, self.size[1] // 2), self.to_image @ scaling(2, 2, (0.5, 0.5)))

    def rows(self, top: int, bottom: int) -> View:
        """The part from row `top` to the row before `bottom`."""
        return View((self.size[0], bottom - top), self.to_image @ scaling(1, 1, (0, top)))

    def pixels(self, radiograph: Radiograph, *, rough: bool = False) -> Pixels:
        """The image's values as (rows, columns), and NaN beyond its edges.

        For speed it skips pixels: it reads two for each of its own, or if `rough` one.
        """
        steps, shape = np.hypot(*self.to_image[:2, :2].T).tolist(), self.size[::-1]
        across, down = (max(int(step / (1 if rough else 2)), 1) for step in steps)
        to_fewer = scaling(1 / across, 1 / down) @ self.to_image
        pixels = sample_blocks(radiograph.pixels[::down, ::across], to_fewer, shape)
        pixels[~inside_image(radiograph.pixels.shape, self.to_image, shape)] = math.nan
        return pixels


def placed(points: Floats) -> Floats:
    """The points that are not NaN."""
    return points[np.isfinite(points).all(axis=1)]
