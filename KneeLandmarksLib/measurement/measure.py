"""From a knee's points, outline and margins to its measurements."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee, Margins, Reason
from ..core.knee_scheme import KNEE_CORNERS, KNEE_LANDMARKS, KNEE_ROWS
from ..core.radiograph import Radiograph
from .confidence import is_doubtful, uncertainty_shares
from .curves import distinct, spline
from .frame import (
    CONDYLES,
    EPICONDYLES,
    FEMORAL_OUTLINE,
    PLATEAUS,
    TIBIAL_OUTLINE,
    Frame,
    distal_direction,
    fit_frame,
    landmark_points,
    medial_direction,
    outline_points,
    tangent_axes,
)
from .margins import find_margins
from .quantities import COLUMNS, MAIN_WIDTHS, MINIMA
from .widths import Gap, find_gaps

# The notch and the spines bear on no tangent; without any other point a curve through the landmarks would be a guess.
_NEEDED_LANDMARKS = tuple(name for name in KNEE_LANDMARKS if name not in ("T3", "T4", "T5", "F12"))
# A width that moved less than this share (about 0.005 mm) was only rounded by a file, and keeps its uncertainty.
_UNCHANGED = 6e-5


def measure_knee(knee: Knee, radiograph: Radiograph) -> Knee:
    """Find the knee's margins on a radiograph in which bone is bright, and measure it.

    Margins that the knee already has are replaced. A replaced joint gets none, nor does a knee without an outline.
    """
    reasons: tuple[Reason, ...] = tuple(reason for reason in knee.reasons if reason is not Reason.DOUBTFUL_MARGIN)
    knee = replace(knee, margins=None, measurements=_with_values(knee, {}), reasons=reasons)
    aspect = _aspect(knee, radiograph.aspect)
    femur, tibia = outline_points(knee, FEMORAL_OUTLINE), outline_points(knee, TIBIAL_OUTLINE)
    if not knee.scheme.has(KNEE_LANDMARKS) or Reason.REPLACED_JOINT in reasons or femur is None or tibia is None:
        return remeasure(knee, aspect=aspect)
    femur, tibia = femur * (1, aspect), tibia * (1, aspect)
    frame = _frame(knee, spline(femur[1:-1]), tibia, aspect)
    if frame is None or len(distinct(femur)) < len(femur):
        return remeasure(replace(knee, reasons=(*reasons, Reason.DOUBTFUL_MARGIN)), aspect=aspect)

    femur, tibia, evidence = find_margins(
        radiograph.pixels, aspect, frame, frame.from_image(femur), frame.from_image(tibia)
    )
    margins = Margins(frame.to_image(femur) / (1, aspect), frame.to_image(tibia) / (1, aspect))
    knee = remeasure(replace(knee, margins=margins), aspect=aspect)
    if is_doubtful(evidence):
        reasons += (Reason.DOUBTFUL_MARGIN,)
    values = dict(knee.measurements)
    for name, share in uncertainty_shares(knee.measurements, evidence).items():
        values[f"{name}_uncertainty_share"] = share
        values[f"{name}_uncertainty_mm"] = share * values.get("femoral_width_mm", math.nan)
    return replace(knee, reasons=reasons, measurements=_with_values(knee, values))


def remeasure(knee: Knee, *, aspect: float = 1.0) -> Knee:
    """Replace the knee's measurements by those of its points, outline and margins as they are now.

    `aspect` is a pixel's height over its width, and serves only if the knee has no pixel size. Landmarks alone give
    the plateau's width and the convergence angle; joint-space widths need the margins and the outline's epicondyles.
    An uncertainty was read off the image, so it stays only while its width does. Other values, such as a grade, stay.
    """
    if not knee.scheme.has(KNEE_LANDMARKS):
        return replace(knee, measurements=_with_values(knee, {}))
    aspect = _aspect(knee, aspect)
    femur, tibia = _joint_lines(knee, aspect)
    frame = _frame(knee, femur, tibia, aspect)
    lengths_px = {"plateau_width": math.dist(*(landmark_points(knee, KNEE_CORNERS["tibia"]) * (1, aspect)))}
    values = {}
    if Reason.REPLACED_JOINT not in knee.reasons:
        values["jlca_deg"] = _convergence_deg(femur, tibia)
    if frame:
        lengths_px["femoral_width"] = frame.width
        for name, gap in _gaps(knee, frame, femur, tibia).items():
            shares = {name: gap.width}
            if name in MAIN_WIDTHS and abs(knee.measurements.get(f"{name}_share", math.inf) - gap.width) < _UNCHANGED:
                shares[f"{name}_uncertainty"] = knee.measurements.get(f"{name}_uncertainty_share", math.nan)
            if name in MINIMA:
                values[f"{name}_x"] = gap.x
            values |= {f"{stem}_share": share for stem, share in shares.items()}
            lengths_px |= {stem: share * frame.width for stem, share in shares.items()}
    for stem, length_px in lengths_px.items():
        values[f"{stem}_px"] = length_px
        values[f"{stem}_mm"] = length_px * knee.spacing.x_mm if knee.spacing else math.nan
    return replace(knee, measurements=_with_values(knee, values))


def measuring_lines_px(knee: Knee, *, aspect: float = 1.0) -> dict[str, Floats]:
    """The line that each width is measured along: (2, 2) pixels, femoral end first, by the names of `WIDTHS`."""
    if not knee.scheme.has(KNEE_LANDMARKS):
        return {}
    aspect = _aspect(knee, aspect)
    femur, tibia = _joint_lines(knee, aspect)
    frame = _frame(knee, femur, tibia, aspect)
    if frame is None:
        return {}
    return {name: frame.to_image(gap.ends) / (1, aspect) for name, gap in _gaps(knee, frame, femur, tibia).items()}


def epicondyles_px(knee: Knee, *, aspect: float = 1.0) -> dict[str, Floats]:
    """The points of the outline at which the frame's x is 0 and 1, by the names of `EPICONDYLES`."""
    aspect, points = _aspect(knee, aspect), {}
    frame = _frame(knee, *_joint_lines(knee, aspect), aspect)
    for x, (name, outline) in enumerate(EPICONDYLES.items()):
        if frame and (controls := outline_points(knee, outline)) is not None:
            curve = spline(controls * (1, aspect))
            points[name] = curve[np.abs(frame.from_image(curve)[:, 0] - x).argmin()] / (1, aspect)
    return points


def margin_curves_px(margins: Margins, *, aspect: float = 1.0) -> tuple[Floats, Floats]:
    """The femoral and the tibial margin as dense polylines in pixels: the very curves that are measured."""
    femur, tibia = (spline(points * (1, aspect)) / (1, aspect) for points in (margins.femur_px, margins.tibia_px))
    return femur, tibia


def _with_values(knee: Knee, values: dict[str, float]) -> dict[str, float]:
    """The knee's measurements with `values` in place of all those that are made here."""
    ours = {column: values[column] for column in COLUMNS if math.isfinite(values.get(column, math.nan))}
    return ours | {column: value for column, value in knee.measurements.items() if column not in COLUMNS}


def _aspect(knee: Knee, aspect: float) -> float:
    return knee.spacing.y_mm / knee.spacing.x_mm if knee.spacing else aspect


def _joint_lines(knee: Knee, aspect: float) -> tuple[Floats, Floats]:
    """The margins as polylines in square pixels or, where there are none, curves through the landmarks."""
    if knee.margins:
        femur, tibia = (spline(controls * (1, aspect)) for controls in (knee.margins.femur_px, knee.margins.tibia_px))
        medially = medial_direction(knee) * (1, aspect)
        return _running(femur, medially), _running(tibia, medially)
    if not np.isfinite(landmark_points(knee, _NEEDED_LANDMARKS)).all():
        return np.empty((0, 2)), np.empty((0, 2))
    femur, tibia = (spline(landmark_points(knee, KNEE_ROWS[bone]) * (1, aspect)) for bone in ("femur", "tibia"))
    return femur, tibia


def _running(curve: Floats, direction: Floats) -> Floats:
    """The curve, turned round if a person has drawn it from its other end."""
    return curve[::-1] if len(curve) and (curve[-1] - curve[0]) @ direction < 0 else curve


def _frame(knee: Knee, femur: Floats, tibia: Floats, aspect: float) -> Frame | None:
    return fit_frame(knee, femur, distal_direction(femur, tibia), aspect) if len(femur) and len(tibia) else None


def _gaps(knee: Knee, frame: Frame, femur: Floats, tibia: Floats) -> dict[str, Gap]:
    if knee.margins is None or Reason.REPLACED_JOINT in knee.reasons:
        return {}
    return find_gaps(frame.from_image(femur), frame.from_image(tibia))


def _convergence_deg(femur: Floats, tibia: Floats) -> float:
    """The angle from the condylar tangent to the plateau's, positive when the joint opens laterally."""
    if not (len(femur) and len(tibia)):
        return math.nan
    distal = distal_direction(femur, tibia)
    condyles, plateaus = tangent_axes(femur, distal, CONDYLES), tangent_axes(tibia, distal, PLATEAUS)
    if condyles is None or plateaus is None:
        return math.nan
    along, down = condyles @ plateaus[0]
    return math.degrees(math.atan2(down, along))
