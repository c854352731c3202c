"""Resampling of images, shared by detection and training so that both see the same pixels."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from .geometry import Floats, resized_to_original, scaling, transform

Pixels = NDArray[np.float32]

# Bilinear sampling aliases once it steps over much more than one source pixel.
_LARGEST_STEP = 1.45


def shrink(pixels: np.ndarray, shape: tuple[int, int]) -> Pixels:
    """Resize a (rows, columns) image with antialiasing. `resized_to_original` maps the result's points back."""
    image = Image.fromarray(pixels.astype(np.float32, copy=False))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR, reducing_gap=2.0))


def block_means(pixels: np.ndarray, width: int, height: int | None = None) -> Pixels:
    """The mean of each whole block of pixels, without a float copy of the image. Blocks are square by default."""
    height = height or width
    rows, columns = pixels.shape[0] // height, pixels.shape[1] // width * width
    bands = pixels[: rows * height, :columns].reshape(rows, height, columns).sum(axis=1, dtype=np.float32)
    return sum((bands[:, offset::width] for offset in range(1, width)), bands[:, ::width]) / np.float32(width * height)


def sample(pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int]) -> Pixels:
    """Resample `pixels` onto a (rows, columns) grid through an affine matrix. Edge values continue outside.

    Only the part of the image under the grid is read, so the cost does not grow with the film.
    """
    rows, columns = shape
    corners = transform(output_to_image, [(0, 0), (columns, 0), (0, rows), (columns, rows)])
    step = np.linalg.norm(output_to_image[:2, :2], axis=1)
    size = np.array(pixels.shape[::-1])
    low = np.clip(np.floor(corners.min(axis=0) - 2 * step), 0, size - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0) + 2 * step) + 1, low + 1, size).astype(int)
    region = pixels[low[1] : high[1], low[0] : high[0]]
    region_to_image = scaling(1, 1, (low[0], low[1]))
    if step.max() > _LARGEST_STEP:
        reduced = np.maximum(np.rint((high - low) / np.maximum(step / _LARGEST_STEP, 1)), 1).astype(int)
        # Whole blocks are several times cheaper than a filter, so they do as much of the shrinking as they can.
        if (block := int(((high - low) // reduced).min())) > 1:
            region = block_means(region, block)
            region_to_image = region_to_image @ scaling(block, block, ((block - 1) / 2, (block - 1) / 2))
        region_to_image = region_to_image @ resized_to_original((reduced[1], reduced[0]), region.shape)
        region = shrink(region, (reduced[1], reduced[0]))
    return _bilinear(region.astype(np.float32, copy=False), np.linalg.solve(region_to_image, output_to_image), shape)


def _bilinear(pixels: Pixels, matrix: Floats, shape: tuple[int, int]) -> Pixels:
    """Pillow gives the same values as scipy in under half the time, but cannot continue an edge."""
    rows, columns = shape
    corners = transform(matrix, [(0, 0), (columns - 1, 0), (0, rows - 1), (columns - 1, rows - 1)])
    if (corners < 0).any() or (corners > np.subtract(pixels.shape[::-1], 1)).any():
        return ndimage.affine_transform(pixels, matrix[1::-1, 1::-1], matrix[1::-1, 2], shape, order=1, mode="nearest")
    # Pillow's (0, 0) is the corner of the first pixel.
    coefficients = (scaling(1, 1, (0.5, 0.5)) @ matrix @ scaling(1, 1, (-0.5, -0.5)))[:2].ravel().tolist()
    image = Image.fromarray(pixels)
    return np.array(image.transform((columns, rows), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR))


def stretch(pixels: np.ndarray, clip_percent: float = 0.5) -> Pixels:
    """Map values to 0-1, clipping both tails so that a marker or a border does not use up the range."""
    low, high = np.percentile(pixels[::2, ::2], [clip_percent, 100 - clip_percent])
    if high <= low:
        return np.zeros(pixels.shape, np.float32)
    return np.clip((pixels.astype(np.float32) - np.float32(low)) / np.float32(high - low), 0, 1)
