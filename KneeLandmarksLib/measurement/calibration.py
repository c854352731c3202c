"""Pixel sizes at the knee, rather than in the detector's plane."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.options import ImageOptions, check_magnification
from ..core.radiograph import Orientation, Radiograph, Spacing


def pixel_size(options: ImageOptions, stated: Spacing | None, aspect: float) -> Spacing | None:
    """The pixel size to measure with, given the one that the file states and a pixel's height over its width."""
    spacing, (width_mm, height_mm) = stated, options.sides_mm
    if width_mm:
        # Given only a pixel's width, the file still knows best whether a pixel is square.
        both_sides = bool(height_mm or (stated and stated.both_sides))
        spacing = Spacing(width_mm, height_mm or width_mm * aspect, both_sides=both_sides)
    return calibrate_by_magnification(spacing, options.magnification) if spacing and options.magnification else spacing


def with_options(radiograph: Radiograph, options: ImageOptions) -> Radiograph:
    """The radiograph with the user's pixel size, side, mirroring and polarity in place of the file's."""
    spacing = pixel_size(options, radiograph.spacing, radiograph.aspect)
    radiograph = replace(radiograph, spacing=spacing, side=options.side or radiograph.side)
    if options.polarity:
        radiograph = replace(radiograph, dark_bone=options.dark_bone)
    if options.mirrored is None:
        return radiograph
    # The user speaks of the picture as shown, so a flip that viewers make still counts.
    orientation = Orientation(radiograph.orientation.down, mirrored_as_shown=options.mirrored)
    return replace(radiograph, mirrored=radiograph.viewers_flip != options.mirrored, orientation=orientation)


def calibrate_by_magnification(spacing: Spacing, factor: float) -> Spacing:
    """The pixel size at a knee that the image shows `factor` times its true size.

    `spacing` is the size in the detector's plane, such as `knee.spacing`, and `factor` lies between 1 and 2.
    A size that is already calibrated comes back as it is, so that no magnification is taken out twice.
    """
    check_magnification(factor)
    if spacing.calibrated:
        return spacing
    source = f"{spacing.source.partition(' (')[0]} (calibrated by magnification {factor:g})"
    return replace(spacing, x_mm=spacing.x_mm / factor, y_mm=spacing.y_mm / factor, source=source, calibrated=True)


def calibrate_by_marker(ends_px: ArrayLike, size_mm: float, *, aspect: float = 1.0) -> Spacing:
    """The pixel size at which a marker beside the knee has its known size.

    `ends_px` is the two (x, y) ends of a line across the marker, `size_mm` that line's true length, and `aspect` a
    pixel's height over its width. The result replaces any earlier pixel size.
    """
    if not (math.isfinite(size_mm) and size_mm > 0):
        raise InputError(f"A marker's size must be above zero; got {size_mm:g} mm.")
    length_px = math.dist(*(np.asarray(ends_px, dtype=np.float64).reshape(2, 2) * (1, aspect)))
    if not length_px >= 1:
        raise InputError("The line across the marker needs two ends that are at least a pixel apart.")
    source = f"marker of {size_mm:g} mm (calibrated)"
    return Spacing(size_mm / length_px, aspect * size_mm / length_px, source, calibrated=True, both_sides=False)
