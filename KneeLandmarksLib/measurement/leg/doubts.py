"""Why an alignment needs review."""

from __future__ import annotations

import math

import numpy as np

from ...core.doubt import Doubt
from ...core.finding import ALIGNMENT
from ...core.knee import Knee, Reason
from ...core.knee_scheme import KNEE_CORNERS
from ...core.scheme import Scheme
from ..alignment import Axes
from .points import ANKLE, ANKLE_DISTANCES, FEMORAL_SHAFT, HIP, HIP_DISTANCES, TIBIAL_SHAFT, is_models, landmark_of

_HIP, _ANKLE, *_SHAFTS = map(landmark_of, (HIP, ANKLE, FEMORAL_SHAFT, TIBIAL_SHAFT))
_KNEE = ("F12", "T3", "T5")
_STEP = "The {}'s shaft steps aside, as where the leg moved between two stitched exposures, or at a fracture."


class LegDoubt(Doubt):
    """The codes of the `alignment_reasons` column."""

    HIP_NOT_FOUND = "hip_not_found", "The film seems to show the whole leg, but its hip was not found."
    ANKLE_NOT_FOUND = "ankle_not_found", "The film seems to show the whole leg, but its ankle was not found."
    DOUBTFUL_HIP = "doubtful_hip", "The centre of the femoral head is unclear.", _HIP
    DOUBTFUL_ANKLE = "doubtful_ankle", "The centre of the ankle is unclear.", _ANKLE
    HIP_CUT_OFF = "hip_cut_off", "The edge of the film cuts the femoral head.", _HIP
    ANKLE_CUT_OFF = "ankle_cut_off", "The edge of the film cuts the ankle.", _ANKLE
    REPLACED_HIP = "replaced_hip", "The hip looks replaced.", _HIP
    REPLACED_ANKLE = "replaced_ankle", "The ankle looks replaced.", _ANKLE
    REPLACED_KNEE = (
        "replaced_knee",
        "The knee is replaced, so its centre is the implant's, and it has no mLDFA or MPTA.",
    )
    DOUBTFUL_KNEE = "doubtful_knee", "The knee's centre or joint lines are unclear.", *_KNEE
    DOUBTFUL_SHAFT = (
        "doubtful_shaft",
        "A shaft's edges are unclear, as where the fibula or metal overlaps it.",
        *_SHAFTS,
    )
    HIP_OF_OTHER_SIDE = (
        "hip_of_other_side",
        "The hip looks like the other side's: it is another leg's, or varus and valgus are swapped.",
        _HIP,
    )
    ANKLE_OF_OTHER_SIDE = (
        "ankle_of_other_side",
        "The ankle looks like the other side's: it is another leg's, or the knee's side is wrong.",
        _ANKLE,
    )
    UNCLEAR_SIDE = (
        "unclear_side",
        "The knee's side is in doubt, so this may be the other leg, or varus and valgus may be swapped.",
    )
    STEP_IN_FEMUR = "step_in_femur", _STEP.format("femur"), _HIP, *_KNEE
    STEP_IN_TIBIA = "step_in_tibia", _STEP.format("tibia"), _ANKLE, *_KNEE
    OUT_OF_PROPORTION = (
        "out_of_proportion",
        "The femur, tibia and knee are out of proportion, or a bone points away from the knee.",
    )


_LASTING = (LegDoubt.REPLACED_HIP, LegDoubt.REPLACED_ANKLE, LegDoubt.STEP_IN_FEMUR, LegDoubt.STEP_IN_TIBIA)
# The 90 % radius of the notch and the spines, in plateau widths. This one is worth about a degree of the leg's angle.
_LARGEST_KNEE_RADIUS = 0.055
# The tibia's length over the femur's, between these points, is about 0.85 with an SD of 0.03.
_PROPORTION = (0.73, 0.98)
_JOINT_ANGLES_DEG = (68, 108)


def doubts_of(knee: Knee, axes: Axes) -> tuple[Doubt, ...]:
    """The doubts about a leg as it stands now.

    One that was read off the image lapses once a person has placed its points, unless it is about an implant or a step.
    """
    lengths, angles, read = axes.lengths_px(), axes.angles_deg(), knee.finding(ALIGNMENT).doubts
    models = {landmark_of(name) for name in knee.other_parts if is_models(knee, name)}
    raised = {each: each in read and not models.isdisjoint(each.place) for each in LegDoubt}
    raised |= {each: each in read for each in _LASTING}
    raised[LegDoubt.HIP_NOT_FOUND] = HIP in knee.parts and not np.isfinite(axes.hip).all()
    raised[LegDoubt.ANKLE_NOT_FOUND] = ANKLE in knee.parts and not np.isfinite(axes.ankle).all()

    plateau = math.dist(*knee.main.landmarks(KNEE_CORNERS["tibia"]))
    ranges = [
        (lengths["femur_length"] / plateau if plateau else math.nan, HIP_DISTANCES),
        (lengths["tibia_length"] / plateau if plateau else math.nan, ANKLE_DISTANCES),
        (lengths["tibia_length"] / (lengths["femur_length"] or math.nan), _PROPORTION),
        (angles["mldfa"], _JOINT_ANGLES_DEG),
        (angles["mpta"], _JOINT_ANGLES_DEG),
    ]
    raised[LegDoubt.OUT_OF_PROPORTION] = any(value < low or value > high for value, (low, high) in ranges)
    raised[LegDoubt.REPLACED_KNEE] = knee.replaced
    raised[LegDoubt.DOUBTFUL_KNEE] = not knee.replaced and _is_unclear(
        knee, plateau, whole=math.isfinite(angles["hka"])
    )
    raised[LegDoubt.DOUBTFUL_KNEE] |= Reason.DOUBTFUL_ADDED_POINT in knee.reasons and _needs_added_point(knee.scheme)
    raised[LegDoubt.UNCLEAR_SIDE] = bool({Reason.SIDE_CONFLICT, Reason.DOUBTFUL_SIDE} & set(knee.reasons))
    return (*(each for each in LegDoubt if raised[each]), *[Reason.STRETCHED] * (knee.stretch != 1))


def _needs_added_point(scheme: Scheme) -> bool:
    """Whether a user's own measurement runs from one of the leg's points to one that they added to the model."""
    of_leg = (each for each in scheme.measurements if scheme.quantity_of(each).finding == ALIGNMENT)
    return any(name in scheme.added for each in of_leg for name in each.points)


def _is_unclear(knee: Knee, plateau: float, *, whole: bool) -> bool:
    """A whole leg's axes are four times as long as the shafts', so a fit too rough for widths may still serve."""
    if {Reason.CUT_BY_EDGE, Reason.IMPLAUSIBLE_SHAPE} & set(knee.reasons):
        return True
    # On a coarse long-leg film, wires and seams pass for growth plates.
    if Reason.GROWTH_PLATES in knee.reasons and not (whole and Reason.TOO_FEW_PIXELS in knee.reasons):
        return True
    if not whole or knee.uncertainty_px is None:
        return Reason.DOUBTFUL_FIT in knee.reasons
    radii = np.nan_to_num(knee.uncertainty_px[knee.scheme.rows(_KNEE)])
    return bool(radii[0] + radii[1:].mean() > 2 * _LARGEST_KNEE_RADIUS * plateau)
