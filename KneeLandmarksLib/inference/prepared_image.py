"""A radiograph as the networks see it: square pixels, no blank margins, and a polarity that is not the file's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats, Pose, Window, scaling
from ..core.sampling import Pixels, block_means, percentiles, sample, stretch

# Fine enough for the surveys, and for a close look at a knee.
_THUMBNAIL_SIDE_PX = 600
# A view is drawn from the thumbnail if each of its pixels spans at least this many of the thumbnail's.
_CLOSE_PX = 1.4
# A line is blank if it varies by less than this share of the picture's range. JPEG leaves ripples in a flat margin.
_BLANK_SHARE = 0.02
# Pixels of the thumbnail over which a blank margin may bleed into the picture.
_BLEED_PX = 2


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """Coordinates on a film are square: (x, y * aspect) of the stored pixels.

    The `thumbnail` has a pixel for each block of `factor` x `factor`. `exposed` holds the (x, y) of its first pixel
    that is not padding or a collimator's mask, and of the one past its last. `sign` is -1 if the networks see the
    negative of the stored values. An image and its negative get opposite signs, so both give the same input.
    `dark_bone` is what a person has stated of the stored values, if anything.
    """

    pixels: np.ndarray
    aspect: float
    thumbnail: Pixels
    factor: int
    exposed: np.ndarray
    sign: float
    dark_bone: bool | None = None

    @classmethod
    def of(cls, pixels: np.ndarray, aspect: float = 1.0) -> PreparedImage:
        """Prepare a (rows, columns) image whose pixels are `aspect` times as high as wide."""
        factor = int(np.clip(math.sqrt(pixels.size) / _THUMBNAIL_SIDE_PX, 1, min(pixels.shape)))
        thumbnail = block_means(pixels, factor)
        exposed = _exposed(thumbnail)
        (left, top), (right, bottom) = _without_bleed(exposed, thumbnail.shape)
        coarse = stretch(thumbnail[top:bottom:3, left:right:3], 0.0)
        # Bone is the smaller part of a film, so the values' long tail points toward it.
        centred = coarse - coarse.mean()
        sign = -1.0 if np.mean(centred * centred * centred) < 0 else 1.0
        return cls(pixels, aspect, thumbnail, factor, exposed, sign)

    @property
    def to_stored(self) -> Floats:
        """The matrix from film coordinates to stored pixels."""
        return scaling(1, 1 / self.aspect)

    @property
    def corners(self) -> Floats:
        """The top left and bottom right (2, 2) of the exposed image, in film coordinates."""
        return self.exposed * self.factor * (1, self.aspect) - 0.5

    @property
    def size(self) -> Floats:
        """Width and height of the whole image, in film coordinates."""
        return np.array([self.pixels.shape[1], self.pixels.shape[0] * self.aspect])

    def has_dark_bone(self, inverted: bool) -> bool:
        """Whether bone is dark in the stored values, given whether it is dark in what the networks see."""
        return inverted == (self.sign > 0)

    def depth(self, points: Floats) -> Floats:
        """How far inside the nearest edge of the exposed image each of (..., 2) points lies; negative outside."""
        return np.minimum(points - self.corners[0], self.corners[1] - points).min(axis=-1)

    def render(self, output_to_film: Floats, shape: tuple[int, int], *, inverted: bool = False) -> Pixels:
        """Resample onto a grid, in 0-1. The full image is touched only where the thumbnail is too coarse.

        The picture's edge is continued over blank margins, whose brightness would otherwise use up the range.
        """
        matrix: Floats = self.to_stored @ output_to_film
        box = _without_bleed(self.exposed, self.thumbnail.shape)
        half = (self.factor - 1) / 2
        coarse = np.linalg.solve(scaling(self.factor, self.factor, (half, half)), matrix)
        if np.linalg.norm(coarse[:2, :2], axis=1).min() >= _CLOSE_PX:
            pixels, matrix = self.thumbnail, coarse
        else:
            pixels, box = self.pixels, box * self.factor
        (left, top), (right, bottom) = box
        values = sample(pixels[top:bottom, left:right], scaling(1, 1, (-left, -top)) @ matrix, shape)
        return stretch(values * (-self.sign if inverted else self.sign))

    def view(self, window: Window, pose: Pose, *, inverted: bool) -> tuple[Pixels, Floats]:
        """A window on a structure, and the matrix from its pixels to the film."""
        matrix = pose.unit_to_image @ window.pixel_to_unit
        return self.render(matrix, window.shape, inverted=inverted), matrix


def _exposed(pixels: Pixels) -> np.ndarray:
    """The box (2, 2) round the rows and columns that are not blank, or round the whole image if all are."""
    spans = [np.ptp(pixels, axis=axis) for axis in (0, 1)]
    # Burned-in text inflates the range of many lines, and white padding that of the image. The smaller is anatomy's.
    darkest, brightest = percentiles(pixels[::4, ::4], (2, 98))
    limits = [_BLANK_SHARE * min(brightest - darkest, *percentiles(span, [90])) for span in spans]
    varied = [np.flatnonzero(span > limit) for span, limit in zip(spans, limits, strict=True)]
    if not all(len(lines) for lines in varied):
        return np.array([(0, 0), pixels.shape[::-1]])
    return np.array([(lines[0], lines[-1] + 1) for lines in varied]).T


def _without_bleed(box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A box (2, 2), drawn in on each side that has a margin."""
    inner = box + _BLEED_PX * np.array([box[0] > 0, -1 * (box[1] < shape[::-1])])
    return inner if (inner[1] > inner[0]).all() else box
