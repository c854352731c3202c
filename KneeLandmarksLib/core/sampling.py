"""Resampling of images, shared by detection and training so that both see the same pixels."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .geometry import Floats
from .opencv import opencv

Pixels = NDArray[np.float32]

# Bilinear sampling aliases once it steps over much more than one source pixel.
_LARGEST_STEP = 1.45
# Without a filter, a block spans up to this many of a grid's steps.
_BLOCK_SHARE = 1.1
# The types that OpenCV adds to float32 as they are.
_ACCUMULATED = (np.uint8, np.uint16, np.float32)


def shrink(pixels: np.ndarray, shape: tuple[int, int]) -> Pixels:
    """Resize a (rows, columns) image with antialiasing. `resized_to_original` maps the result's points back."""
    image = Image.fromarray(pixels.astype(np.float32, copy=False))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR, reducing_gap=2.0))


def block_means(pixels: np.ndarray, width: int, height: int | None = None) -> Pixels:
    """The mean of each whole block of pixels, without a float copy of the image. Blocks are square by default."""
    height = height or width
    rows, columns = pixels.shape[0] // height, pixels.shape[1] // width
    whole = pixels[: rows * height, : columns * width]
    bands = whole[::height].astype(np.float32, order="C")
    for lines in (whole[offset::height] for offset in range(1, height)):
        opencv().accumulate(lines if lines.dtype in _ACCUMULATED else lines.astype(np.float32), bands)
    means: Pixels = bands[:, ::width] + bands[:, 1::width] if width > 1 else bands
    for offset in range(2, width):
        means += bands[:, offset::width]
    means /= width * height
    return means


def sample(pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int]) -> Pixels:
    """Resample `pixels` onto a (rows, columns) grid through an affine matrix. Edge values continue outside.

    Only the part of the image under the grid is read, so the cost does not grow with the film. Along an axis that
    shrinks, whole blocks are averaged, which is cheap, and a small filter does the rest.
    """
    cv2, factors = opencv(), _steps(output_to_image, 1 / _LARGEST_STEP)
    region, matrix = _blocks_under(pixels, output_to_image, shape, factors)
    if max(factors) > 1:
        region = cv2.sepFilter2D(region, -1, *map(_antialiasing, factors), borderType=cv2.BORDER_REPLICATE)
    return _bilinear(region, matrix, shape)


def sample_blocks(pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int]) -> Pixels:
    """As `sample` without its filter: finer pixels are only averaged, into blocks of about the grid's step."""
    return _bilinear(*_blocks_under(pixels, output_to_image, shape, _steps(output_to_image, _BLOCK_SHARE)), shape)


def sample_evenly(pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int]) -> Pixels:
    """As `sample_blocks`, by a quadratic B-spline.

    That blurs equally wherever a point falls, so that edges do not cling to the pixel grid.
    """
    cv2, pairs = opencv(), []
    region, matrix = _blocks_under(pixels, output_to_image, shape, _steps(output_to_image, _BLOCK_SHARE))
    columns, rows = np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32)[:, None]
    for across, down, offset in matrix.tolist():
        places = across * columns + (down * rows + offset)
        nearest = np.rint(places)
        # The spline's three weights are the mean of those of two linear interpolations.
        pairs.append((nearest - np.square(nearest + 0.5 - places), nearest + np.square(places + 0.5 - nearest)))
    reads = (cv2.remap(region, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for x in pairs[0] for y in pairs[1])
    return sum(reads, next(reads)) / 4


def inside_image(image_shape: tuple[int, ...], output_to_image: Floats, shape: tuple[int, int]) -> np.ndarray:
    """Which points of the grid that `sample` would make lie on an image of (rows, columns)."""
    inside = np.ones(shape, bool)
    for row, size in zip(output_to_image[:2].tolist(), image_shape[::-1], strict=True):
        least, most = _reach(row, shape)
        if least <= -0.5 or most >= size - 0.5:
            across, down = row[0] * np.arange(shape[1]), row[1] * np.arange(shape[0])[:, None] + row[2]
            inside &= (across > -0.5 - down) & (across < size - 0.5 - down)
    return inside


def _bilinear(pixels: Pixels, matrix: Floats, shape: tuple[int, int]) -> Pixels:
    cv2 = opencv()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _steps(output_to_image: Floats, share: float) -> list[float]:
    """How many of the image's columns, and how many of its rows, that share of one pixel of a grid spans."""
    return [share * math.hypot(across, down) for across, down, _ in output_to_image[:2].tolist()]


def _blocks_under(
    pixels: np.ndarray, output_to_image: Floats, shape: tuple[int, int], factors: list[float]
) -> tuple[Pixels, Floats]:
    """The image under a grid, reduced by the whole part of its (x, y) `factors`, and the grid's 2 x 3 matrix to it."""
    spans, blocks, matrix = [], [], []
    for row, size, factor in zip(output_to_image[:2].tolist(), pixels.shape[::-1], factors, strict=True):
        block, (least, most) = min(max(int(factor), 1), size), _reach(row, shape)
        # Filters read up to three blocks beyond a point.
        low = min(max(math.floor(least - 3 * block), 0), size - block)
        spans.append(slice(low, max(math.ceil(most + 4 * block), low + block)))
        blocks.append(block)
        matrix.append([row[0] / block, row[1] / block, (row[2] - low - (block - 1) / 2) / block])
    return block_means(pixels[spans[1], spans[0]], *blocks), np.array(matrix)


def _reach(row: list[float], shape: tuple[int, int]) -> tuple[float, float]:
    """The least and the greatest value that one row of an affine matrix has on a (rows, columns) grid."""
    across, down = row[0] * (shape[1] - 1), row[1] * (shape[0] - 1)
    return row[2] + min(across, 0) + min(down, 0), row[2] + max(across, 0) + max(down, 0)


def _antialiasing(factor: float) -> Floats:
    """The weights for what is left of a reduction by `factor`, once whole blocks have done their part.

    Their variance is such that they alias no more than `shrink` of those blocks would, and keep nearly as much detail.
    """
    variance = 0.26 * (factor / int(factor)) ** 2 if factor > 1 else 0.0
    half = (variance / 4, 1 - variance / 2, variance / 4)
    return np.convolve(half, half)


def percentiles(values: np.ndarray, percents: Iterable[float]) -> list[float]:
    """As `np.percentile` in float32. That takes several times as long on a small image."""
    ordered = values.astype(np.float32).ravel()
    ordered.sort()
    places = (divmod(percent / 100 * (len(ordered) - 1), 1) for percent in percents)
    pairs = ((ordered[int(rank) : int(rank) + 2].tolist(), share) for rank, share in places)
    return [pair[0] + share * (pair[-1] - pair[0]) for pair, share in pairs]


def stretch(pixels: np.ndarray, clip_percent: float = 0.5) -> Pixels:
    """Map values to 0-1, clipping both tails so that a marker or a border does not use up the range."""
    low, high = percentiles(pixels[::2, ::2], (clip_percent, 100 - clip_percent))
    if high <= low:
        return np.zeros(pixels.shape, np.float32)
    values = np.subtract(pixels, low, dtype=np.float32)
    values /= high - low
    return values.clip(0, 1, out=values)
