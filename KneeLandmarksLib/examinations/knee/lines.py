"""The lines that show how a knee was measured: its widths, and the frame in which they lie."""

from __future__ import annotations

import numpy as np

from ...core.knee import Knee
from ...core.knee_scheme import KNEE_OUTLINES
from ...measurement.joint import Joint
from ...measurement.quantities import MINIMA, QUANTITIES, RIM_DISTANCE
from ..examination import Line, Style

MINIMUM, MAIN_WIDTH = Style("minimum", "#ff5fa2"), Style("main width", "#56b4e9")
OTHER_WIDTH = Style("other widths", "#e8ecef")
FRAME = Style("condylar tangent and epicondyles (x = 0 and 1)", "#b79cff")
PLATEAU_RIM = Style("rim of the plateau", "#e69f00")
LINE_STYLES = (MAIN_WIDTH, MINIMUM, OTHER_WIDTH, FRAME)
# How far the line through an epicondyle runs on past it, in femoral widths, so that it is seen to touch.
_OVERSHOOT = 0.04


def knee_lines(knee: Knee) -> list[Line]:
    """The frame, then each width and the rim distance. A width of 0 is a line whose two ends are one point."""
    joint = Joint.of(knee)
    ends_px = joint.lines_px()
    lines = _frame_lines(joint) if ends_px else []
    for width in (quantity for quantity in QUANTITIES if quantity.name in ends_px):
        style = MINIMUM if width.name in MINIMA else MAIN_WIDTH if width.short_title else OTHER_WIDTH
        style = PLATEAU_RIM if width.name == RIM_DISTANCE else style
        lines.append(Line(width.name, ends_px[width.name], style, width, main=bool(width.short_title)))
    return lines


def _frame_lines(joint: Joint) -> list[Line]:
    """The tangent from x = 0 to x = 1, and from each of its ends a line up to the epicondyle that sets it."""
    knee, frame = joint.knee, joint.frame
    if knee.outline_px is None or frame is None:
        return []
    outline = frame.from_image(
        knee.main.to_square(knee.outline_px[[name in KNEE_OUTLINES["femur"] for name in knee.scheme.outline]])
    )
    ends = {"condylar_tangent": [(0.0, 0.0), (1.0, 0.0)]}
    for name, x in (("medial_epicondyle", 0.0), ("lateral_epicondyle", 1.0)):
        ends[name] = [(x, 0.0), (x, outline[np.nanargmin(abs(outline[:, 0] - x)), 1] - _OVERSHOOT)]
    return [
        Line(name, knee.main.to_stored(frame.to_image(np.array(points))), FRAME, main=False)
        for name, points in ends.items()
    ]
