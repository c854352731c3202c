"""The field's standard crop of a knee (Tiulpin et al., Scientific Reports 9:20038, 2019)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .errors import InputError
from .finding import COMPARTMENTS, MEDIAL
from .geometry import Floats, resized_to_original, scaling, transform
from .plateau import PlateauFrame, ScaleSource
from .sampling import inside_image, percentiles, sample

SIZE_MM, PIXELS = 140.0, 310
# A compartment's patch reaches this far from the joint's centre, which takes in its osteophytes.
PATCH_MM = 56.0
_CLIPPED_PERCENTILES = (5, 99)
_SIZES_MM, _PIXEL_COUNTS = (10, 500), (16, 4096)
# In pixels a side, so that a wrong pixel size cannot use up the memory.
_FINEST_GRID = 4096


@dataclass(frozen=True, eq=False)
class Crop:
    """A square picture of a knee with bright bone, a level plateau and the lateral side on the left.

    `pixels` are (rows, columns) of uint8 or uint16, and 0 wherever `on_film` is False. `to_film` is the 3 x 3 matrix
    from its (x, y) to the film's stored pixels, both counted from the centre of the first pixel. `pixel_mm` is a
    pixel's side, going by `scale_source`. `black` and `white` are the film's values of its least and greatest grey.
    """

    pixels: np.ndarray
    on_film: np.ndarray
    to_film: Floats
    pixel_mm: float
    scale_source: ScaleSource
    black: float
    white: float

    def points_to_film(self, points_px: ArrayLike) -> Floats:
        """(..., 2) points of the crop as points of the film."""
        return transform(self.to_film, points_px)

    def points_from_film(self, points_px: ArrayLike) -> Floats:
        """(..., 2) points of the film, such as `knee.points_px`, as points of the crop."""
        return transform(np.linalg.inv(self.to_film), points_px)

    def patch(self, compartment: str) -> Crop:
        """The `medial` or `lateral` square beside the centre. The medial is mirrored: the outer edge is at the left."""
        if compartment not in COMPARTMENTS:
            raise InputError(f"A compartment is {' or '.join(COMPARTMENTS)}; got {compartment!r}.")
        size = len(self.pixels)
        side = min(round(PATCH_MM / self.pixel_mm), size // 2)
        top, left = (size - side) // 2, size // 2 - side
        pixels, on_film, to_film = self.pixels, self.on_film, self.to_film
        if compartment == MEDIAL:
            pixels, on_film, to_film = pixels[:, ::-1], on_film[:, ::-1], to_film @ scaling(-1, 1, (size - 1, 0))
        box = np.s_[top : top + side, left : left + side]
        to_film = to_film @ scaling(1, 1, (left, top))
        return replace(self, pixels=pixels[box].copy(), on_film=on_film[box], to_film=to_film)


def check_crop_options(size_mm: float, pixels: int, bits: int) -> None:
    """Refuse options that `cut_crop` cannot follow."""
    if not (isinstance(size_mm, Real) and _SIZES_MM[0] <= size_mm <= _SIZES_MM[1]):
        raise InputError(f"A crop's size must be {_SIZES_MM[0]} to {_SIZES_MM[1]} mm; got {size_mm!r}.")
    if not (isinstance(pixels, Integral) and _PIXEL_COUNTS[0] <= pixels <= _PIXEL_COUNTS[1]):
        raise InputError(f"A crop's side must be {_PIXEL_COUNTS[0]} to {_PIXEL_COUNTS[1]} pixels; got {pixels!r}.")
    if bits not in (8, 16):
        raise InputError(f"A crop has 8 or 16 bits; got {bits!r}.")


def cut_crop(film: np.ndarray, frame: PlateauFrame, size_mm: float, pixels: int, bits: int, *, dark_bone: bool) -> Crop:
    """The crop round a frame's origin, from a film's (rows, columns) values. `Knee.crop` explains the options."""
    check_crop_options(size_mm, pixels, bits)
    pixel_mm = size_mm / pixels
    corner_mm = -pixel_mm * (pixels - 1) / 2
    to_film = frame.to_film @ scaling(pixel_mm, pixel_mm, (corner_mm, corner_mm))
    on_film = inside_image(film.shape, to_film, (pixels, pixels))
    if not on_film.any():
        raise InputError("The knee lies outside this image. Give the image on which it was found.")
    sign = -1 if dark_bone else 1
    values = sign * _resampled(film, to_film, pixels)
    if not np.isfinite(values).all():
        raise InputError("The image has NaN or infinite values round the knee.")
    low, high = percentiles(values[on_film], _CLIPPED_PERCENTILES if bits == 8 else (0, 100))
    greys = np.clip((values - low) / ((high - low) or 1), 0, 1) * on_film
    greys = np.rint(greys * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)
    return Crop(greys, on_film, to_film, pixel_mm, frame.scale_source, sign * low, sign * high)


def _resampled(film: np.ndarray, to_film: Floats, pixels: int) -> np.ndarray:
    """`sample` lets through some detail that is too fine for its grid, such as the lines of an anti-scatter grid.

    So it fills a grid that is as fine as the film, and Lanczos's filter takes that down.
    """
    factor = min(math.ceil(np.linalg.norm(to_film[:2, :2], axis=1).max()), max(_FINEST_GRID // pixels, 2))
    shape, fine = (pixels, pixels), (factor * pixels, factor * pixels)
    values = sample(film, to_film @ resized_to_original(fine, shape), fine)
    return np.asarray(Image.fromarray(values).resize(shape, Image.Resampling.LANCZOS))
