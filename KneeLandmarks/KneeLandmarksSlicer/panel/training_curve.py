"""The loss curve, painted onto a label. Slicer's plots would take the red view's place, in which labelling goes on."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import qt

# Legible on Slicer's light and dark themes.
_AXES, _LINES = "#858585", ("#2f7ed8", "#c77700")
_SHARPNESS = 2


def draw_curves(label: Any, curves: Sequence[Sequence[tuple[float, float]]]) -> None:
    """Draw each phase's (share done, loss) on a scale of its own, with its last loss above it."""
    width, height, text_px = label.width, label.height, label.fontMetrics().height()
    pixmap = qt.QPixmap(_SHARPNESS * width, _SHARPNESS * height)
    pixmap.setDevicePixelRatio(_SHARPNESS)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    left, right, top, bottom = 1, width - 2, text_px + 6, height - text_px - 4
    painter = qt.QPainter(pixmap)
    try:
        painter.setRenderHint(qt.QPainter.Antialiasing)
        painter.setPen(qt.QColor(_AXES))
        painter.drawLine(qt.QLineF(left, bottom, right, bottom))
        painter.drawText(left, height - 4, "Training loss, with a scale for each phase")
        free_from = 0.0
        for number, curve in enumerate(curves):
            low, high = min(loss for _, loss in curve), max(loss for _, loss in curve)
            scale = (bottom - top - 4) / (high - low or 1)
            points = [(left + share * (right - left), bottom - 4 - (loss - low) * scale) for share, loss in curve]
            pen = qt.QPen(qt.QColor(_LINES[number % 2]))
            pen.setWidthF(1.4)
            painter.setPen(pen)
            for start, end in pairwise(points):
                painter.drawLine(qt.QLineF(*start, *end))
            painter.drawEllipse(qt.QPointF(*points[-1]), 1.5, 1.5)
            text = f"{curve[-1][1]:.3g}"
            text_width = label.fontMetrics().horizontalAdvance(text, len(text))
            x = min(max(points[-1][0] - text_width, free_from), right - text_width)
            painter.drawText(round(x), text_px, text)
            free_from = x + text_width + 6
    finally:
        painter.end()
    label.setPixmap(pixmap)
