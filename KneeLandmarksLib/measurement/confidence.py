"""How far to trust the margins that were found: each width's uncertainty, and the reasons for review.

Lengths here are in mm of a typical knee. docs/measurements.md says how the constants were set.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Reason
from .margins import OUTLINE_OFFSETS, FoundMargins
from .quantities import LOCATIONS, UNCERTAIN_WIDTHS
from .views import TYPICAL_WIDTH_MM, XS

# Even the clearest knees differ from the OAI's readers by this SD, medially and laterally. No retake shows it.
_READER_SD_MM = (0.20, 0.22)
# Nine differences in ten lie within this many such SDs. Their tails are heavier than a normal distribution's 1.645.
_NINE_IN_TEN = 1.8

# A knee's own SD has three parts: the network's spread beyond that of two clear edges, the error that it expects,
# and the gap's difference from the outline's beyond that one's own error. The weights follow fits to the manual
# landmarks of training knees.
_CLEAR_SPREAD_MM, _OUTLINE_ERROR_MM = 0.32, 0.25
_SIGN_WEIGHTS = (1.6, 1.3, 0.8)
# Minima lie near the joint's edge, where all three are larger, yet agree with readers as well as fixed widths do.
_OF_A_MINIMUM = 0.65
# Where the network expects less error than this, as on a phantom, a difference is ever more the outline's fault.
_SURE_ERROR_MM = 0.05
# As a gap narrows from the second width to the first, its margins become hard to place though the gap is sure, and
# the outline, which never closes a joint, overstates it by up to this much.
_NARROW_MM, _OUTLINE_EXCESS_MM = (1.0, 3.0), 3.0
# A width rests on the margins this far to either side.
_REACH = 2.5 / TYPICAL_WIDTH_MM

# A knee is doubtful once a reported width's own SD passes this, medially or laterally. With the other reasons,
# that leaves nine OAI knees in ten `ok`.
_LARGEST_SD_MM = (0.44, 0.77)
# Without any edge, the network spreads a margin further than this. It does not where bone is on bone.
_LOST_SPREAD_MM = 1.5
_BEARING = (XS[0] > 0.10) & (XS[0] < 0.30)


def own_sds_mm(measurements: Mapping[str, float], found: FoundMargins) -> dict[str, float]:
    """For each of `UNCERTAIN_WIDTHS` that was measured, the SD that this knee adds to a reader's own."""
    along, sds_mm = np.sqrt(np.tensordot(np.square(_SIGN_WEIGHTS), _signs_mm(found) ** 2, 1)), {}
    for name in (name for name in UNCERTAIN_WIDTHS if f"{name}_share" in measurements):
        x, factor = (LOCATIONS[name], 1.0) if name in LOCATIONS else (measurements[f"{name}_x"], _OF_A_MINIMUM)
        sds_mm[name] = factor * float(along[np.abs(XS - x) < _REACH].mean())
    return sds_mm


def _signs_mm(found: FoundMargins) -> Floats:
    """The spread, the expected error and the difference from the outline, along each compartment."""
    gap, outline_gap = (TYPICAL_WIDTH_MM * (ys[1] - ys[0]) for ys in (found.ys, found.outline_ys + OUTLINE_OFFSETS))
    narrow = np.interp(gap, _NARROW_MM, (1, 0))
    spread = np.maximum(TYPICAL_WIDTH_MM * np.hypot(*found.spreads[:2]) - _CLEAR_SPREAD_MM, 0) * (1 - 0.7 * narrow)
    excess = np.nan_to_num(outline_gap - gap)
    difference = np.abs(excess - np.clip(excess, 0, narrow * _OUTLINE_EXCESS_MM))
    error = TYPICAL_WIDTH_MM * found.errors[0]
    difference = np.maximum(difference - _OUTLINE_ERROR_MM, 0) * np.minimum(error / _SURE_ERROR_MM, 1)
    return np.array([spread, error, difference])


def uncertainty_share(name: str, own_sd_mm: float) -> float:
    """The distance that holds a careful reader's value nine times in ten, as a share of the femoral width."""
    return _NINE_IN_TEN * math.hypot(_READER_SD_MM[_is_lateral(name)], own_sd_mm) / TYPICAL_WIDTH_MM


def is_doubtful(sds_mm: Mapping[str, float], found: FoundMargins) -> bool:
    """Whether a reported width is too unsure to use, or a margin leaves the image or is lost where it bears weight."""
    return bool(
        any(sd > _LARGEST_SD_MM[_is_lateral(name)] for name, sd in sds_mm.items())
        or not found.inside[..., _BEARING].all()
        or TYPICAL_WIDTH_MM * found.spreads[:2, :, _BEARING].mean(axis=-1).max() > _LOST_SPREAD_MM
    )


def film_faults(found: FoundMargins) -> dict[Reason, bool]:
    """Which faults of the film the network sees, in either compartment."""
    return {fault: bool(logits.max() > 0) for fault, logits in found.faults.items()}


def _is_lateral(name: str) -> bool:
    return name == "jsw_min_lateral" or LOCATIONS.get(name, 0) > 0.5
