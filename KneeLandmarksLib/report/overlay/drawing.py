"""Lines and points on a picture."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np
from PIL import Image, ImageDraw

from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.quantity import Quantity
from ...examinations.examination import Line
from .view import View

POINT_COLOUR, NAME_COLOUR, OUTLINE_COLOUR = "#ffffff", "#ffb020", "#8a949e"
FLAG_COLOUR = "#ff7a45"


def draw_line(pen: ImageDraw.ImageDraw, points: Floats, colour: str, width: int) -> None:
    """A polyline through (N, 2) pixels of the picture."""
    pen.line(np.rint(points).ravel().tolist(), colour, width)


def draw_lines(pen: ImageDraw.ImageDraw, view: View, lines: Sequence[Line], main_width: int) -> None:
    """Lines of the image, of which those that are not main are thin."""
    if not lines:
        return
    # All at once: a knee has twenty lines, and numpy takes longer to start on each than Pillow to draw it.
    numbers = iter(np.rint(view.of(np.vstack([line.points_px for line in lines]))).ravel().tolist())
    for line in lines:
        pen.line(list(islice(numbers, line.points_px.size)), line.style.colour, main_width if line.main else 1)


def draw_points(pen: ImageDraw.ImageDraw, points: Floats, radius: int, colour: str) -> None:
    """A dot on each of (N, 2) pixels of the picture."""
    for x, y in np.rint(points).tolist():
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour, "black")


def inset(
    greys: Image.Image, view: View, lines: Sequence[Line], points_px: Floats, *, close_up: bool = False
) -> Image.Image:
    """A small view of the film in a black frame, with some of the image's lines and points."""
    picture = greys.convert("RGB")
    pen = ImageDraw.Draw(picture)
    draw_lines(pen, view, lines, 2 if close_up else 1)
    draw_points(pen, view.of(points_px), 3 if close_up else 2, POINT_COLOUR)
    pen.rectangle((0, 0, picture.width - 1, picture.height - 1), outline="black")
    return picture


def value_text(knee: Knee, quantity: Quantity) -> str:
    """A quantity's short title and its value; empty if the knee has none."""
    column = quantity.column(sized=knee.spacing is not None)
    value = knee.measurements.get(column.name)
    return "" if value is None else f"{quantity.short_title or quantity.title}: {column.text(value)}"
