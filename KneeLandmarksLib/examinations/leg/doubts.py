"""Why an alignment needs review. The codes are those of `Knee.findings`."""

from __future__ import annotations

import math

import numpy as np

from ...core.knee import Knee, Reason
from ...core.knee_scheme import KNEE_CORNERS
from ...measurement.alignment import Axes
from ...measurement.frame import landmark_points
from . import network
from .ends import Found
from .points import ANKLE, FEMORAL_SHAFT, HIP, TIBIAL_SHAFT, is_models
from .words import EXPLANATIONS

# Codes that were read off the image, with the parts that they are about. They lapse once a person has placed those.
_OF_PARTS = {
    "doubtful_hip": (HIP,),
    "doubtful_ankle": (ANKLE,),
    "hip_cut_off": (HIP,),
    "ankle_cut_off": (ANKLE,),
    "hip_of_other_side": (HIP,),
    "ankle_of_other_side": (ANKLE,),
    "doubtful_shaft": (FEMORAL_SHAFT, TIBIAL_SHAFT),
}
_LASTING = ("replaced_hip", "replaced_ankle")

# A logit, and an expected error in plateau widths: 0.06 is 4.6 mm, whose part across the leg is 0.4 degrees.
_SURELY_PRESENT, _LARGEST_ERROR = 1.0, 0.06
_MOST_HIDDEN = 0.25
# The 90 % radius of the notch and the spines, in plateau widths. This one is worth about a degree of the leg's angle.
_LARGEST_KNEE_RADIUS = 0.055
# The tibia's length over the femur's, between these points, is about 0.85 with an SD of 0.03.
_PROPORTION = (0.73, 0.98)
_JOINT_ANGLES_DEG = (68, 108)


def is_clear(found: Found, plateau: float) -> bool:
    """Whether a hip or an ankle is surely there and well placed, beside a plateau of this width."""
    return found.present > _SURELY_PRESENT and found.error < _LARGEST_ERROR * plateau


def doubts_of_end(found: Found, name: str, plateau: float) -> list[str]:
    """What is wrong with a hip or an ankle."""
    unclear = not is_clear(found, plateau)
    if found.present > 0 and found.replaced > 0:
        return [f"replaced_{name}"]
    raised = {
        f"{name}_cut_off": found.hidden > _MOST_HIDDEN,
        f"doubtful_{name}": unclear,
        f"{name}_of_other_side": found.mirrored > 0 and not unclear,
    }
    return [code for code, is_raised in raised.items() if is_raised]


def doubts_of(knee: Knee, read: tuple[str, ...], axes: Axes, aspect: float) -> tuple[str, ...]:
    """The doubts about a leg as it stands now, given those that were `read` off its image or raised before."""
    lengths, angles = axes.lengths_px(), axes.angles_deg()
    whole = math.isfinite(angles["hka"])
    raised = {code: code in read and any(is_models(knee, name) for name in names) for code, names in _OF_PARTS.items()}
    raised |= {code: code in read for code in _LASTING}
    for name, point in ((HIP, axes.hip), (ANKLE, axes.ankle)):
        raised[f"{name}_not_found"] = name in knee.other_parts and not np.isfinite(point).all()

    plateau = math.dist(*landmark_points(knee, KNEE_CORNERS["tibia"]) * (1, aspect))
    ranges = [
        (lengths["femur_length"] / plateau if plateau else math.nan, network.HIP.distances),
        (lengths["tibia_length"] / plateau if plateau else math.nan, network.ANKLE.distances),
        (lengths["tibia_length"] / (lengths["femur_length"] or math.nan), _PROPORTION),
        (angles["mldfa"], _JOINT_ANGLES_DEG),
        (angles["mpta"], _JOINT_ANGLES_DEG),
    ]
    raised["out_of_proportion"] = any(value < low or value > high for value, (low, high) in ranges)
    raised["replaced_knee"] = Reason.REPLACED_JOINT in knee.reasons
    raised["doubtful_knee"] = not raised["replaced_knee"] and _is_unclear(knee, plateau, whole=whole)
    raised["unclear_side"] = bool({Reason.SIDE_CONFLICT, Reason.DOUBTFUL_SIDE} & set(knee.reasons))
    return tuple(code for code in EXPLANATIONS if raised[code])


def _is_unclear(knee: Knee, plateau: float, *, whole: bool) -> bool:
    """A whole leg's axes are four times as long as the shafts', so a fit too rough for widths may still serve."""
    if {Reason.CUT_BY_EDGE, Reason.IMPLAUSIBLE_SHAPE} & set(knee.reasons):
        return True
    # On a coarse long-leg film, wires and seams pass for growth plates.
    if Reason.GROWTH_PLATES in knee.reasons and not (whole and Reason.TOO_FEW_PIXELS in knee.reasons):
        return True
    if not whole or knee.uncertainty_px is None:
        return Reason.DOUBTFUL_FIT in knee.reasons
    radii = np.nan_to_num(knee.uncertainty_px[knee.scheme.rows(("F12", "T3", "T5"))])
    return bool(radii[0] + radii[1:].mean() > 2 * _LARGEST_KNEE_RADIUS * plateau)
