"""Filters of (rows, columns) float images. Beyond its edges, an image is taken to be its own reflection."""

from __future__ import annotations

import numpy as np

from .opencv import opencv

# A Gaussian is cut off this many SDs from its middle.
_REACH = 4
_OFFSETS = np.arange(-_REACH, _REACH + 1)
_BELL = np.exp(-0.5 * _OFFSETS**2)


def blurred(pixels: np.ndarray, sd_px: float) -> np.ndarray:
    """An image smoothed by a Gaussian."""
    cv2, size = opencv(), 2 * int(_REACH * sd_px + 0.5) + 1
    return cv2.GaussianBlur(pixels, (size, size), sd_px, borderType=cv2.BORDER_REFLECT)


def slopes_along_rows(pixels: np.ndarray) -> np.ndarray:
    """How much an image rises from one column to the next, after smoothing each row with an SD of one pixel."""
    cv2 = opencv()
    return cv2.sepFilter2D(pixels, -1, _OFFSETS * _BELL / _BELL.sum(), np.ones(1), borderType=cv2.BORDER_REFLECT)


def local_minima(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """For each pixel, the least value in a box round it whose sides are odd."""
    return opencv().erode(pixels, np.ones((rows, columns), np.uint8))


def local_maxima(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """For each pixel, the greatest value in a box round it whose sides are odd."""
    return opencv().dilate(pixels, np.ones((rows, columns), np.uint8))


def without_thin_lines(pixels: np.ndarray, width_px: int) -> np.ndarray:
    """An image without all that is bright and thinner than an odd number of pixels: its grey opening."""
    return local_maxima(local_minima(pixels, width_px, width_px), width_px, width_px)
