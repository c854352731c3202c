"""Lines and points on a picture."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np
from PIL import ImageDraw

from ...core.geometry import Floats
from ...core.knee import Knee
from ...examinations.examination import Line
from .view import View

POINT_COLOUR, NAME_COLOUR, OUTLINE_COLOUR = "#ffffff", "#ffb020", "#8a949e"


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


def value_text(knee: Knee, line: Line) -> str:
    """What a line measures, with the value; empty if it has none."""
    column = line.quantity and line.quantity.column(sized=knee.spacing is not None)
    if not column or column.name not in knee.measurements:
        return ""
    return f"{column.quantity.short_title or column.quantity.title}: {column.text(knee.measurements[column.name])}"
