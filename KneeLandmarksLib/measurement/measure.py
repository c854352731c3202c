"""From a knee's points, outline and margins to its measurements."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.geometry import Floats
from ..core.knee import RIM, Knee, Margins, Reason
from ..core.knee_scheme import KNEE_CORNERS, KNEE_LANDMARKS
from ..core.radiograph import Radiograph
from ..inference.model import Model, Networks
from .confidence import film_faults, is_doubtful, own_sds_mm, uncertainty_share
from .curves import spline
from .frame import EPICONDYLES, FEMORAL_OUTLINE, TIBIAL_OUTLINE, Frame, framed_outline, landmark_points, outline_points
from .joint import Joint, aspect_of
from .margins import FoundMargins, find_margins
from .networks import FAULTS, FINDINGS, read_surroundings
from .quantities import COLUMNS, MINIMA, UNCERTAIN_WIDTHS
from .seams import has_seam
from .views import SURROUNDINGS, TYPICAL_WIDTH_MM, surroundings_view

# A width that moved less than this share (about 0.005 mm) was only rounded by a file, and keeps its uncertainty.
_UNCHANGED = 6e-5
# The OAI suspects a film whose rim stands higher than this above the plateau's floor.
LARGEST_RIM_DISTANCE_MM = 6.5
# Without a pixel size, or with one that puts the femur outside this range, the rim is judged as a typical knee's.
_FEMUR_MM = (60.0, 120.0)


def measure_knee(knee: Knee, radiograph: Radiograph, networks: Networks | None = None) -> Knee:
    """Find the knee's margins and rim on a radiograph in which bone is bright, check the film, and measure it.

    Curves that the knee already has are replaced. A replaced joint gets none, nor does a knee without an outline.
    `networks` are a model's own (`Model.networks`), in place of the bundled ones.
    """
    networks, aspect = networks or Model.load().networks, aspect_of(knee, radiograph.aspect)
    other_curves = {name: curve for name, curve in knee.curves.items() if name != RIM}
    knee = replace(knee, margins=None, curves=other_curves, measurements=_with_values(knee, {}))
    knee = knee.flagged(dict.fromkeys((Reason.DOUBTFUL_MARGIN, *FAULTS, *FINDINGS), False))
    if not knee.scheme.has(KNEE_LANDMARKS) or Reason.REPLACED_JOINT in knee.reasons:
        return remeasure(knee, aspect=aspect)
    if outline_points(knee, FEMORAL_OUTLINE + TIBIAL_OUTLINE) is None:
        return remeasure(knee, aspect=aspect)
    if (outline := framed_outline(knee, aspect)) is None:
        return remeasure(knee.flagged({Reason.DOUBTFUL_MARGIN: True}), aspect=aspect)

    found = find_margins(radiograph.pixels, aspect, outline, networks)
    femur, tibia, rim = (outline.frame.to_image(each) / (1, aspect) for each in (found.femur, found.tibia, found.rim))
    knee = remeasure(replace(knee, margins=Margins(femur, tibia), curves=other_curves | {RIM: rim}), aspect=aspect)
    values, sds_mm = dict(knee.measurements), own_sds_mm(knee.measurements, found)
    for name, sd_mm in sds_mm.items():
        values[f"{name}_uncertainty_share"] = share = uncertainty_share(name, sd_mm)
        values[f"{name}_uncertainty_mm"] = share * values.get("femoral_width_mm", math.nan)
    reasons = _film_reasons(radiograph.pixels, aspect, outline.frame, found, networks)
    knee = replace(knee, measurements=_with_values(knee, values))
    return knee.flagged(reasons | {Reason.DOUBTFUL_MARGIN: is_doubtful(sds_mm, found)})


def _film_reasons(
    pixels: np.ndarray, aspect: float, frame: Frame, found: FoundMargins, networks: Networks
) -> dict[Reason, bool]:
    """Which of `FAULTS` and `FINDINGS` the film has."""
    reasons = film_faults(found)
    # A level line that somebody drew breaks the image as a seam does.
    reasons[Reason.SEAM] |= not reasons[Reason.DRAWN_ON] and has_seam(pixels, aspect, frame)
    findings = read_surroundings(surroundings_view(pixels, aspect, frame, SURROUNDINGS), networks)
    return reasons | {finding: logit > 0 for finding, logit in findings.items()}


def remeasure(knee: Knee, *, aspect: float = 1.0) -> Knee:
    """Replace the knee's measurements by those of its points, outline and margins as they are now.

    `aspect` is a pixel's height over its width, and serves only if the knee has no pixel size. Landmarks alone give
    the plateau's width and the convergence angle; joint-space widths need the margins and the outline's epicondyles.
    An uncertainty was read off the image, so it stays only while its width does. Other values, such as a grade, stay.
    """
    if not knee.scheme.has(KNEE_LANDMARKS):
        return replace(knee, measurements=_with_values(knee, {}))
    joint = Joint.of(knee, aspect)
    frame, aspect = joint.frame, joint.aspect
    lengths_px = {"plateau_width": math.dist(*(landmark_points(knee, KNEE_CORNERS["tibia"]) * (1, aspect)))}
    values = {}
    if Reason.REPLACED_JOINT not in knee.reasons:
        values["jlca_deg"] = joint.convergence_deg()
    if frame:
        lengths_px["femoral_width"] = frame.width
        for name, gap in joint.gaps().items():
            shares = {name: gap.width}
            unchanged = abs(knee.measurements.get(f"{name}_share", math.inf) - gap.width) < _UNCHANGED
            if name in UNCERTAIN_WIDTHS and unchanged:
                shares[f"{name}_uncertainty"] = knee.measurements.get(f"{name}_uncertainty_share", math.nan)
            if name in MINIMA:
                values[f"{name}_x"] = gap.x
            values |= {f"{stem}_share": share for stem, share in shares.items()}
            lengths_px |= {stem: share * frame.width for stem, share in shares.items()}
    for stem, length_px in lengths_px.items():
        values[f"{stem}_px"] = length_px
        values[f"{stem}_mm"] = length_px * knee.spacing.x_mm if knee.spacing else math.nan
    width_mm = values.get("femoral_width_mm", math.nan)
    rim_mm = values.get("rim_distance_share", 0) * (
        width_mm if _FEMUR_MM[0] < width_mm < _FEMUR_MM[1] else TYPICAL_WIDTH_MM
    )
    knee = knee.flagged({Reason.BEAM_MISSES_PLATEAU: rim_mm > LARGEST_RIM_DISTANCE_MM})
    return replace(knee, measurements=_with_values(knee, values))


def measuring_lines_px(knee: Knee, *, aspect: float = 1.0) -> dict[str, Floats]:
    """The line of each width and of the rim distance: (2, 2) pixels, upper end first, by its quantity's name."""
    return Joint.of(knee, aspect).lines_px() if knee.scheme.has(KNEE_LANDMARKS) else {}


def epicondyles_px(knee: Knee, *, aspect: float = 1.0) -> dict[str, Floats]:
    """The points of the outline at which the frame's x is 0 and 1, by the names of `EPICONDYLES`."""
    joint, points = Joint.of(knee, aspect), {}
    frame, aspect = joint.frame, joint.aspect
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
