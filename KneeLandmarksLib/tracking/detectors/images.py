"""Fast image operations for the detectors. Positions here are complex numbers, x + iy, in the image's pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels


def to_complex(points_px: Floats) -> np.ndarray:
    """(..., 2) points as x + iy."""
    return points_px[..., 0] + 1j * points_px[..., 1]


def to_points(positions: np.ndarray) -> Floats:
    """x + iy as (..., 2) points."""
    return np.stack([positions.real, positions.imag], axis=-1).astype(np.float64)


def bilinear(image: Pixels, positions: np.ndarray) -> tuple[Pixels, np.ndarray]:
    """The values at complex positions, and which positions are on the image."""
    rows, columns = image.shape
    wanted_x, wanted_y = positions.real.astype(np.float32), positions.imag.astype(np.float32)
    x, y = wanted_x.clip(0, columns - 1.001), wanted_y.clip(0, rows - 1.001)
    valid = np.abs(x - wanted_x) + np.abs(y - wanted_y) < 0.5
    left, top = np.floor(x), np.floor(y)
    index = top.astype(np.intp) * columns + left.astype(np.intp)
    x -= left
    flat = image.ravel()
    upper, lower = flat.take(index), flat[columns:].take(index)
    upper += x * (flat[1:].take(index) - upper)
    lower += x * (flat[columns + 1 :].take(index) - lower)
    return upper + (y - top) * (lower - upper), valid


def reduce(frame: np.ndarray, factor: int) -> Pixels:
    """The means of blocks of `factor` x `factor` pixels."""
    pixels = frame.astype(np.float32)
    return np.asarray(Image.fromarray(pixels).reduce(factor)) if factor > 1 else pixels


def surroundings(image: Pixels, size: int) -> Pixels:
    """A wide blur whose cost does not depend on its size."""
    return ndimage.uniform_filter(ndimage.uniform_filter(image, size | 1), size | 1)


@dataclass(frozen=True)
class Reduction:
    """Turns frames into small images of attenuation, in which things that overlap add up.

    `dense` and `thin` are the grey values of the densest and the thinnest matter, whichever is the larger.
    """

    factor: int
    dense: float
    thin: float

    @classmethod
    def fit(cls, frame: np.ndarray, landmarks_px: Floats, factor: int) -> Reduction:
        """Take the grey range from a frame, and the polarity from its (points, 2) landmarks, which lie on bone."""
        small = reduce(frame, factor)
        low, high = np.percentile(small, [0.5, 99.5]).tolist()
        reduction = cls(factor, low, max(high, low + 1e-6))
        known = landmarks_px[np.isfinite(landmarks_px).all(axis=-1)]
        detail = ndimage.gaussian_filter(small, 1.5) - surroundings(small, 15)
        bright_bone = bilinear(detail, reduction.to_small(known))[0].mean() > 0
        return cls(factor, reduction.thin, reduction.dense) if bright_bone else reduction

    def __call__(self, frame: np.ndarray) -> Pixels:
        transmission = (reduce(frame, self.factor) - self.dense) / (self.thin - self.dense)
        # The offset stands for the scatter under the darkest pixel; without it the logarithm magnifies noise there.
        return -np.log(np.maximum(transmission + 0.4, 0.1))

    def to_small(self, points_px: Floats) -> np.ndarray:
        """(..., 2) points of a frame as positions in the small image."""
        return to_complex((points_px + 0.5) / self.factor - 0.5)

    def to_frame(self, positions: np.ndarray) -> Floats:
        """Positions in the small image as (..., 2) points of a frame."""
        return (to_points(positions) + 0.5) * self.factor - 0.5
