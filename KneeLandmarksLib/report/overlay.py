"""A picture of one joint with its points, margins and widths."""

from __future__ import annotations

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.geometry import Floats, transform
from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..core.sampling import sample
from ..measurement.columns import MAIN_WIDTHS, MINIMA
from ..measurement.measure import margin_curves_px, measuring_lines_px

# (columns, rows). The image is sampled at half this size, which is about the detail of a 0.3 mm film.
SIZE = (720, 360)
COLOURS = {
    "femur": "#35c4f0",
    "tibia": "#ffb020",
    "width": "#e8ecef",
    "main": "#5df07a",
    "minimum": "#ff5fa2",
    "point": "#ffffff",
}
# How much wider than its landmarks a picture is. Burned-in names lie further out.
_FIELD = 1.25


def draw_overlay(radiograph: Radiograph, knee: Knee) -> Image.Image:
    """An RGB picture of the joint alone, a knee turned femur up and never mirrored.

    Points of other schemes are drawn as they lie in the image, with their names.
    """
    size, view_to_image = _view(knee, radiograph)
    image_to_view = np.linalg.inv(view_to_image).astype(np.float64)
    picture = _background(radiograph, view_to_image, size)
    pen = ImageDraw.Draw(picture)

    def line(points_px: Floats, colour: str, width: int = 1) -> None:
        pen.line(np.rint(transform(image_to_view, points_px)).ravel().tolist(), COLOURS[colour], width)

    lines = measuring_lines_px(knee, aspect=radiograph.aspect)
    for name, ends_px in lines.items():
        line(ends_px, _colour(name), 3 if name in MAIN_WIDTHS else 1)
    if knee.margins:
        femur, tibia = margin_curves_px(knee.margins, aspect=radiograph.aspect)
        line(femur, "femur", 2)
        line(tibia, "tibia", 2)
    for name, (x, y) in zip(knee.scheme.landmarks, np.rint(transform(image_to_view, knee.points_px)), strict=True):
        if np.isfinite(x + y):
            pen.ellipse((x - 3, y - 3, x + 3, y + 3), COLOURS["point"], "black")
            if not knee.scheme.is_knee:
                pen.text((x + 5, y - 16), name, COLOURS["tibia"], _font(), stroke_width=1, stroke_fill="black")
    for name in MAIN_WIDTHS:
        if name in lines:
            x = transform(image_to_view, lines[name][1])[0]
            _label(pen, _width_text(knee, name), x, 14 if name in MINIMA else 14 + 24, size, _colour(name))
    return picture


def _colour(width_name: str) -> str:
    return "minimum" if width_name in MINIMA else "main" if width_name in MAIN_WIDTHS else "width"


def _view(knee: Knee, radiograph: Radiograph) -> tuple[tuple[int, int], Floats]:
    """The picture's size, and the matrix from its pixels to the image's."""
    points = knee.points_px * (1, radiograph.aspect)
    axes = np.eye(2)
    if knee.scheme.is_knee:
        # Sums over pairs of landmarks, so that an unplaced one costs only its own pair.
        across = np.nansum(points[[6, 7, 8, 13, 14, 15]] - points[[2, 1, 0, 11, 10, 9]], axis=0)
        distal = np.nansum(points[[0, 1, 4, 7, 8]] - points[[9, 10, 12, 14, 15]], axis=0)
        if across.any():
            axes = np.array([across, [-across[1], across[0]]]) / np.linalg.norm(across)
            axes *= 1 if axes[1] @ distal >= 0 else -1
    size = SIZE if knee.scheme.is_knee else (SIZE[1] * 3 // 2,) * 2
    turned = points[np.isfinite(points).all(axis=1)] @ axes.T
    if not len(turned):
        return size, np.diag([1e-6, 1e-6, 1.0])
    low, high = turned.min(axis=0), turned.max(axis=0)
    # A single point, or a tight cluster, has no extent to go by.
    least_field = max(0.2 * min(radiograph.pixels.shape) * (not knee.scheme.is_knee), 16)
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


def _width_text(knee: Knee, name: str) -> str:
    prefix = "min" if name in MINIMA else "x 0.25:"
    if f"{name}_mm" in knee.measurements:
        return f"{prefix} {knee.measurements[f'{name}_mm']:.1f} mm"
    share = knee.measurements.get(f"{name}_share")
    return prefix if share is None else f"{prefix} {100 * share:.1f} %"


def _label(pen: ImageDraw.ImageDraw, text: str, x: float, lift: int, size: tuple[int, int], colour: str) -> None:
    half = 4.2 * len(text) + 4
    x, y = float(np.clip(x, half, size[0] - half)), size[1] - lift
    pen.rectangle((x - half, y - 11, x + half, y + 11), "black")
    pen.text((x, y), text, COLOURS[colour], _font(), anchor="mm")


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
