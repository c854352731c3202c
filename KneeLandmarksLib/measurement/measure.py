"""From a limb's points, outline and margins to its findings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, MEDIAL
from ..core.geometry import Floats
from ..core.knee import FEMORAL_MARGIN, RIM, TIBIAL_MARGIN, Knee, Margins, Reason
from ..core.knee_scheme import KNEE_CORNERS, KNEE_LANDMARKS
from ..core.radiograph import Radiograph
from ..inference.model import Model, Networks
from .between_points import with_own_values
from .confidence import doubtful_place, film_faults, uncertainty_shares
from .curves import spline
from .frame import EPICONDYLES, FEMORAL_OUTLINE, TIBIAL_OUTLINE, framed_outline
from .joint import Joint
from .leg.axes import with_alignment
from .margins import find_margins
from .networks import CONDITION_LOGITS, CONDITIONS, FAULTS, read_surroundings
from .quantities import ADULT_PLATEAU_MM, COLUMNS, MINIMA, UNCERTAIN_WIDTHS
from .seams import has_seam
from .shape import shape_score
from .views import SURROUNDINGS, TYPICAL_WIDTH_MM, surroundings_view

# A width that moved less than this share (about 0.005 mm) was only rounded by a file, and keeps its uncertainty.
_UNCHANGED = 6e-5
# The OAI suspects a film whose rim stands higher than this above the plateau's floor.
LARGEST_RIM_DISTANCE_MM = 6.5
# Without a pixel size, or with one that puts the femur outside this range, a knee is judged as a typical one.
_FEMUR_MM = (60.0, 120.0)
_JOINT_OUTLINE = FEMORAL_OUTLINE + TIBIAL_OUTLINE


def remeasure(knee: Knee) -> Knee:
    """The knee measured and checked as its points, margins and pixel size are now, without the image.

    This covers all that follows from the geometry: the joint, the leg's alignment and a user's own measurements.
    Landmarks alone give the plateau's width and the convergence angle; joint-space widths need the margins and the
    outline's epicondyles. An uncertainty was read off the image, so it stays only while its width does. Grades stay.
    """
    return with_own_values(with_alignment(_with_joint(knee)) if knee.scheme.has(KNEE_LANDMARKS) else knee)


def measure_knee(knee: Knee, radiograph: Radiograph, model: Model | None = None) -> Knee:
    """Find the knee's margins and rim anew, check the film, and measure the knee.

    Bone must be bright in `radiograph`. `model` is the one that found the knee, and is needed unless that is the
    bundled one. A replaced joint gets no margins, nor does a knee without an outline.
    """
    return remeasure(read_joint(knee.with_main(aspect=radiograph.aspect), radiograph, model_of(knee, model).networks))


@cache
def bundled_model() -> Model:
    """The bundled model, loaded once."""
    return Model.load()


def model_of(knee: Knee, given: Model | None) -> Model:
    """The model that may read a knee's image: the `given` one, or else the bundled one. Refuses all but its own."""
    model = given or bundled_model()
    if knee.model and knee.model != model.identity:
        raise InputError(
            f"This knee was found by the model {knee.model}, and cannot be read again by "
            f"{'the model' if given else 'the bundled model,'} {model.identity}. Give its own model's folder, or "
            "detect the knee again with the model that you have now."
        )
    return model


def read_joint(knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
    """The knee with its margins, its rim, their uncertainties and the film's faults, as `networks` see them."""
    curves = {name: curve for name, curve in knee.curves.items() if name != RIM}
    knee = knee.with_main(curves=curves).with_findings(dict.fromkeys(COMPARTMENTS))
    knee = knee.flagged(dict.fromkeys((*FAULTS, *CONDITIONS), False))
    if not knee.scheme.has(KNEE_LANDMARKS) or knee.replaced or knee.main.outline(_JOINT_OUTLINE) is None:
        return knee
    if (outline := framed_outline(knee)) is None:
        return knee.flagged({Reason.DOUBTFUL_MARGIN: True})

    found = find_margins(radiograph.pixels, knee.aspect, outline, networks)
    drawn = {FEMORAL_MARGIN: found.femur, TIBIAL_MARGIN: found.tibia, RIM: found.rim}
    drawn = {name: knee.main.to_stored(outline.frame.to_image(curve)) for name, curve in drawn.items()}
    knee = _with_joint(knee.with_main(curves=drawn | curves))
    values = knee.measurements
    shares = uncertainty_shares(values, found)
    knee = knee.with_values(COLUMNS, values | {f"{name}_uncertainty_share": share for name, share in shares.items()})
    for compartment in COMPARTMENTS:
        place = doubtful_place(compartment, knee.measurements, _femur_mm(values), found)
        knee = knee.flagged(film_faults(compartment, found) | {Reason.DOUBTFUL_MARGIN: len(place) > 0}, compartment)
        if len(place):
            place_px = tuple((x, y) for x, y in knee.main.to_stored(outline.frame.to_image(place)).tolist())
            finding = replace(knee.finding(compartment), places_px={Reason.DOUBTFUL_MARGIN.value: place_px})
            knee = knee.with_findings({compartment: finding})
    # A level line that somebody drew breaks the image as a seam does.
    seam_logit = float(found.faults[Reason.SEAM].max())
    if Reason.DRAWN_ON not in knee.reasons and has_seam(radiograph.pixels, knee.aspect, outline.frame, seam_logit):
        knee = knee.flagged({Reason.SEAM: True}, *COMPARTMENTS)
    logits = read_surroundings(surroundings_view(radiograph.pixels, knee.aspect, outline.frame, SURROUNDINGS), networks)
    return knee.flagged({reason: logit > CONDITION_LOGITS[reason] for reason, logit in logits.items()})


def _femur_mm(values: Mapping[str, float]) -> float:
    """The femoral width by which shares are held against limits in mm."""
    width_mm = values.get("femoral_width_mm", math.nan)
    return width_mm if _FEMUR_MM[0] < width_mm < _FEMUR_MM[1] else TYPICAL_WIDTH_MM


def _with_joint(knee: Knee) -> Knee:
    """The knee with the values of `COLUMNS`, and with the checks that follow from them."""
    joint = Joint.of(knee)
    lengths_px = {"plateau_width": math.dist(*knee.main.landmarks(KNEE_CORNERS["tibia"]))}
    values = {} if knee.replaced else {"jlca_deg": joint.convergence_deg(), "shape_score": shape_score(knee)}
    if frame := joint.frame:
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
    tilted = values.get("rim_distance_share", 0) / knee.stretch * _femur_mm(values) > LARGEST_RIM_DISTANCE_MM
    odd_size = values["plateau_width_mm"] < ADULT_PLATEAU_MM[0] or values["plateau_width_mm"] > ADULT_PLATEAU_MM[1]
    knee = knee.with_values(COLUMNS, values).flagged(
        {Reason.BEAM_MISSES_PLATEAU: False, Reason.IMPLAUSIBLE_SIZE: odd_size, Reason.STRETCHED: knee.stretch != 1}
    )
    knee = knee.with_findings(
        {name: replace(each, outdated=()) for name, each in knee.recorded.items() if each.outdated}
    )
    return knee.flagged({Reason.BEAM_MISSES_PLATEAU: tilted and Reason.TOO_FEW_PIXELS not in knee.reasons}, MEDIAL)


def measuring_lines_px(knee: Knee) -> dict[str, Floats]:
    """The line of each width and of the rim distance: (2, 2) pixels, upper end first, by its quantity's name."""
    return Joint.of(knee).lines_px() if knee.scheme.has(KNEE_LANDMARKS) else {}


def epicondyles_px(knee: Knee) -> dict[str, Floats]:
    """The points of the outline at which the frame's x is 0 and 1, by the names of `EPICONDYLES`."""
    frame, points = Joint.of(knee).frame, {}
    for x, (name, outline) in enumerate(EPICONDYLES.items()):
        if frame and (controls := knee.main.outline(outline)) is not None:
            curve = spline(controls)
            points[name] = knee.main.to_stored(curve[np.abs(frame.from_image(curve)[:, 0] - x).argmin()])
    return points


def margin_curves_px(margins: Margins, *, aspect: float = 1.0) -> tuple[Floats, Floats]:
    """A knee's `margins`, femoral and tibial, as dense polylines in pixels: the very curves that are measured.

    `aspect` is a pixel's height over its width, which is `knee.aspect`.
    """
    femur, tibia = (spline(points * (1, aspect)) / (1, aspect) for points in (margins.femur_px, margins.tibia_px))
    return femur, tibia
