"""Whitened histograms of oriented gradients (Hariharan, Malik and Ramanan, ECCV 2012).

A detector is the linear discriminant between one example and the background, whose mean and spatial
autocorrelation come from the sequence itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, ndimage

from ...core.sampling import Pixels
from .images import bilinear

CELL = 4
BINS = 12
# Whitening in full makes a detector too sensitive to the angle for a coarse search.
_RIDGE = 1.0
_MOST_CELLS = 130  # Whitened at once: the cost is cubic in their number.


def hog(image: Pixels, floor: float) -> Pixels:
    """(bins, rows / CELL, columns / CELL) histograms of signed gradients, each normalised by its 3 x 3 block.

    Blocks whose gradients are weaker than `floor` are not scaled up: they hold only noise.
    """
    rows, columns = (size // CELL for size in image.shape)
    down, across = (np.gradient(image, axis=axis)[: rows * CELL, : columns * CELL] for axis in (0, 1))
    magnitude = np.sqrt(down * down + across * across)
    angle = np.arctan2(down, across) * np.float32(BINS / (2 * np.pi)) + np.float32(BINS)
    lower = angle.astype(np.intp)
    upper_share = (angle - lower.astype(np.float32)) * magnitude
    cell = (np.arange(rows * CELL)[:, None] // CELL) * columns + np.arange(columns * CELL) // CELL
    index, size = ((lower % BINS) * (rows * columns) + cell).ravel(), BINS * rows * columns
    below = np.bincount(index, (magnitude - upper_share).ravel(), size).reshape(BINS, rows, columns)
    above = np.bincount(index, upper_share.ravel(), size).reshape(BINS, rows, columns)
    cells = (below + np.roll(above, 1, axis=0)).astype(np.float32) / CELL**2
    energy = ndimage.uniform_filter((cells * cells).sum(axis=0), 3)
    return cells / np.sqrt(np.maximum(energy, 0) + floor**2)


def turned(image: Pixels, centre: complex, direction: complex, shape: tuple[int, int]) -> Pixels:
    """A (rows, columns) window about `centre` whose x axis points along the unit number `direction`."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    grid = (x - (shape[1] - 1) / 2 + 1j * (y - (shape[0] - 1) / 2)).astype(np.complex64)
    return bilinear(image, grid * np.complex64(direction) + np.complex64(centre))[0]


@dataclass(frozen=True, eq=False)
class Background:
    """The statistics of cells anywhere in the sequence. `correlation[a, b, dy, dx]` wraps at negative offsets."""

    floor: float
    mean: float
    correlation: np.ndarray

    @classmethod
    def fit(cls, images: Sequence[Pixels]) -> Background:
        """Each image is turned by another angle, since the detector meets the background at every angle."""
        floor = 2 * float(np.mean([np.abs(np.diff(image, axis=1)).mean() for image in images])) + 1e-9
        side = max(images[0].shape)
        centre = complex(images[0].shape[1], images[0].shape[0]) / 2
        directions = np.exp(2.4j * np.arange(len(images)))
        features = [hog(turned(i, centre, d, (side, side)), floor) for i, d in zip(images, directions, strict=True)]
        mean, cells = float(np.mean(features)), side // CELL
        padded = (fft.next_fast_len(2 * cells, real=True),) * 2
        spectra = (fft.rfft2(feature - mean, padded) for feature in features)
        power = sum(spectrum[:, None].conj() * spectrum[None] for spectrum in spectra)
        # Dividing by all the cells, and not by the pairs at each offset, keeps every covariance positive definite.
        return cls(floor, mean, fft.irfft2(power, padded) / (len(images) * cells**2))

    def discriminant(self, example: Pixels) -> Pixels:
        """The weights that best tell (bins, rows, columns) features from the background. The example scores 1."""
        difference = example - np.float32(self.mean)
        # The covariance of a large patch would take minutes to invert, so it is whitened in strips.
        strips = np.array_split(difference, example[0].size // _MOST_CELLS + 1, axis=2)
        weights = np.concatenate([self._whitened(strip) for strip in strips], axis=2)
        return weights / max(float((weights * difference).sum()), 1e-12)

    def _whitened(self, difference: Pixels) -> Pixels:
        y, x = (axis.ravel() for axis in np.indices(difference.shape[1:]))
        size = self.correlation.shape[-1]
        blocks = self.correlation[:, :, (y - y[:, None]) % size, (x - x[:, None]) % size]
        covariance = blocks.transpose(0, 2, 1, 3).reshape(difference.size, difference.size)
        covariance[np.diag_indices(difference.size)] += _RIDGE * covariance.diagonal().mean() + 1e-9
        weights = linalg.solve(covariance, difference.ravel(), assume_a="pos", overwrite_a=True, check_finite=False)
        return weights.reshape(difference.shape).astype(np.float32)


def steer(weights: Pixels, angle: float, radius: int) -> Pixels:
    """A detector turned by `angle`, on a square of 2 * radius + 1 cells: its cells move and its bins shift."""
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    padded = np.pad(weights, ((0, 0), (1, 1), (1, 1)))
    source = (x + 1j * y) * np.exp(-1j * angle) + complex(padded.shape[2] - 1, padded.shape[1] - 1) / 2
    moved = np.array([bilinear(plane, source)[0] for plane in padded])
    whole, share = divmod(angle * BINS / (2 * np.pi), 1)
    return ((1 - share) * np.roll(moved, int(whole), 0) + share * np.roll(moved, int(whole) + 1, 0)).astype(np.float32)


class RotationSearch:
    """Scores a detector at every one of (rows, columns) `cells` and at every one of `angles`.

    The paper turns the image for each angle and computes its features again. Here the detector is turned, once,
    and a frame costs one set of features and a product of spectra.
    """

    def __init__(self, weights: Pixels, cells: tuple[int, int], angles: np.ndarray) -> None:
        self._angles, self._cells = angles, cells
        radius = int(np.hypot(*weights.shape[1:]) / 2) + 1
        self._padded = [fft.next_fast_len(max(size + radius, 2 * radius + 1), real=True) for size in cells]
        # Smoothing the score maps (equation 7) is linear too, so it is folded into the spectra.
        down, across = fft.fftfreq(self._padded[0])[:, None], fft.rfftfreq(self._padded[1])
        smooth = np.exp(-2 * (np.pi * 0.5) ** 2 * (down**2 + across**2))
        kernel = (smooth * np.exp(-2j * np.pi * radius * (down + across))).astype(np.complex64)
        self._spectra = [fft.rfft2(steer(weights, angle, radius), self._padded).conj() * kernel for angle in angles]
        # A peak suppresses far up and down its bone, but little beside it or at other angles, so that bones that
        # cross or lie side by side keep a peak each.
        y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
        local = (x + 1j * y) * np.exp(-1j * angles)[:, None, None]
        near = (np.abs(local.real) <= weights.shape[2] / 4 + 0.5) & (
            np.abs(local.imag) <= max(1.2, weights.shape[1] / 8)
        )
        self._suppressed = [np.argwhere(cells_near) - radius for cells_near in near]

    def peaks(self, features: Pixels, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The centres (image pixels) and angles of the best peaks, best first, by non-maximum suppression."""
        spectrum = fft.rfft2(features, self._padded)
        product = np.array([(turned_spectrum * spectrum).sum(axis=0) for turned_spectrum in self._spectra])
        scores = fft.irfft2(product, self._padded, overwrite_x=True)[:, : self._cells[0], : self._cells[1]].copy()
        peaks, last = [], np.subtract(self._cells, 1)
        for _ in range(count):
            peaks.append(peak := np.unravel_index(scores.argmax(), scores.shape))
            rows, columns = np.minimum(np.maximum(self._suppressed[peak[0]] + peak[1:], 0), last).T
            scores[np.arange(peak[0] - 1, peak[0] + 2)[:, None] % len(scores), rows, columns] = -np.inf
        angle, row, column = np.transpose(peaks)
        return (column + 0.5) * CELL - 0.5 + 1j * ((row + 0.5) * CELL - 0.5), self._angles[angle]
