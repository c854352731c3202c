"""A picture of one joint with its points, margins and widths."""

from __future__ import annotations

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.geometry import Floats, transform
from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..core.sampling import sample
from ..examinations import examination_of
from ..examinations.examination import Line
from ..measurement.curves import spline

# (columns, rows). The image is sampled at half this size, which is about the detail of a 0.3 mm film.
SIZE = (720, 360)
_POINT_COLOUR, _NAME_COLOUR = "#ffffff", "#ffb020"
# How much wider than its landmarks a picture is. Burned-in names lie further out.
_FIELD = 1.25


def draw_overlay(radiograph: Radiograph, knee: Knee, *, anonymous: bool = False) -> Image.Image:
    """An RGB picture of the joint alone, turned upright and never mirrored.

    Points that their examination cannot turn upright are drawn as they lie in the image, with their names.
    """
    examination, pixel = examination_of(knee), np.array([1, radiograph.aspect])
    axes = examination.upright_axes(knee, radiograph.aspect)
    size, view_to_image = _view(knee, radiograph, axes)
    image_to_view = np.linalg.inv(view_to_image).astype(np.float64)
    picture = _background(radiograph, view_to_image, size)
    pen = ImageDraw.Draw(picture)

    def draw(points_px: Floats, colour: str, width: int) -> None:
        pen.line(np.rint(transform(image_to_view, points_px)).ravel().tolist(), colour, width)

    lines = examination.lines(knee, radiograph.aspect)
    for line in lines:
        draw(line.points_px, line.style.colour, 3 if line.main else 1)
    for part in knee.parts.values():
        for name, controls in part.curves.items():
            draw(spline(controls * pixel) / pixel, examination.curves[name].colour, 2)
        for name, (x, y) in zip(part.scheme.landmarks, np.rint(transform(image_to_view, part.points_px)), strict=True):
            if np.isfinite(x + y):
                pen.ellipse((x - 3, y - 3, x + 3, y + 3), _POINT_COLOUR, "black")
                if axes is None:
                    pen.text((x + 5, y - 16), name, _NAME_COLOUR, _font(), stroke_width=1, stroke_fill="black")
    styles = list(dict.fromkeys(line.style for line in reversed(lines) if line.main))
    for line in lines:
        if line.main and (text := _value_text(knee, line)):
            x = transform(image_to_view, line.points_px[-1])[0]
            _label(pen, text, x, 14 + 24 * styles.index(line.style), size, line.style.colour)
    return picture


def _view(knee: Knee, radiograph: Radiograph, upright: Floats | None) -> tuple[tuple[int, int], Floats]:
    """The picture's size, and the matrix from its pixels to the image's."""
    points = knee.points_px * (1, radiograph.aspect)
    size, axes = ((SIZE[1] * 3 // 2,) * 2, np.eye(2)) if upright is None else (SIZE, upright)
    turned = points[np.isfinite(points).all(axis=1)] @ axes.T
    if not len(turned):
        return size, np.diag([1e-6, 1e-6, 1.0])
    low, high = turned.min(axis=0), turned.max(axis=0)
    # A single point, or a tight cluster, has no extent to go by.
    least_field = max(0.2 * min(radiograph.pixels.shape) * (upright is None), 16)
    step = max(_FIELD * ((high - low) / size).max(), least_field / size[0])
    corner = (low + high) / 2 - step * (np.array(size) - 1) / 2
    matrix = np.eye(3)
    matrix[:2] = np.column_stack([axes.T * step, corner @ axes]) / [[1], [radiograph.aspect]]
    return size, matrix


def _background(radiograph: Radiograph, view_to_image: Floats, size: tuple[int, int]) -> Image.Image:
    half_to_image = view_to_image @ np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1.0]])
    rows, columns = size[1] // 2, size[0] // 2
    pixels = sample(radiograph.pixels, half_to_image, (rows, columns))
    # The middle sets the window, so that the air beside the knee does not flatten the bone.
    low, high = np.percentile(pixels[::4, columns // 9 : -columns // 9 : 4], [2, 99.8])
    grey = np.clip(45 + (pixels - low) * (190 / max(high - low, 1e-12)), 0, 255).astype(np.uint8)
    return Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR).convert("RGB")


def _value_text(knee: Knee, line: Line) -> str:
    column = line.quantity and line.quantity.column(sized=knee.spacing is not None)
    if not column or (value := knee.measurements.get(column.name)) is None:
        return ""
    factor, symbol = column.shown_as
    return f"{column.quantity.short_title}: {factor * value:.1f} {symbol}"


def _label(pen: ImageDraw.ImageDraw, text: str, x: float, lift: int, size: tuple[int, int], colour: str) -> None:
    half = 4.2 * len(text) + 4
    x, y = float(np.clip(x, half, size[0] - half)), size[1] - lift
    pen.rectangle((x - half, y - 11, x + half, y + 11), "black")
    pen.text((x, y), text, colour, _font(), anchor="mm")


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
