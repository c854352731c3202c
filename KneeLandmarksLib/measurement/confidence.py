"""How far to trust the margins that were found: each width's uncertainty, and the reasons for review.

Lengths here are in mm of a typical knee. docs/reference/measurements.md says how the constants were set.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..core.finding import COMPARTMENTS, LATERAL, MEDIAL
from ..core.geometry import Floats
from ..core.knee import Reason
from .margins import OUTLINE_OFFSETS, FoundMargins
from .quantities import COMPARTMENT_OF, LOCATIONS, UNCERTAIN_WIDTHS
from .views import TYPICAL_WIDTH_MM, XS

# Even the clearest knees differ from the OAI's readers by this SD, medially and laterally. No retake shows it.
_READER_SD_MM = {MEDIAL: 0.20, LATERAL: 0.22}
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

# A compartment is doubtful once the uncertainty of one of its main widths reaches these limits.
# Laterally they are in the knee's own mm: hard OAI knees under 0.95 differ half as much from their readers as all do.
# At x = 0.25 a higher limit would pass a blank image, and films whose window has wiped out the tibial band. The medial
# minimum lies near the joint's edge; up to its limit, overlays of other hospitals' knees show a clear margin there.
_LARGEST_UNCERTAINTY_MM = {"jsw_x250": 0.87, "jsw_min_medial": 1.0, "jsw_x800": 0.95, "jsw_min_lateral": 0.95}
# Without any edge, the network spreads a margin further than this. It does not where bone is on bone.
_LOST_SPREAD_MM = 1.5
_BEARING = (XS[0] > 0.10) & (XS[0] < 0.30)


def uncertainty_shares(measurements: Mapping[str, float], found: FoundMargins) -> dict[str, float]:
    """For each main width, the distance that holds a careful reader's value nine times in ten, in femoral widths."""
    along, shares = np.sqrt(np.tensordot(np.square(_SIGN_WEIGHTS), _signs_mm(found) ** 2, 1)), {}
    for name in (name for name in UNCERTAIN_WIDTHS if f"{name}_share" in measurements):
        x, factor = (LOCATIONS[name], 1.0) if name in LOCATIONS else (measurements[f"{name}_x"], _OF_A_MINIMUM)
        own_sd_mm = factor * float(along[np.abs(XS - x) < _REACH].mean())
        shares[name] = _NINE_IN_TEN * math.hypot(_READER_SD_MM[COMPARTMENT_OF[name]], own_sd_mm) / TYPICAL_WIDTH_MM
    return shares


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


def doubtful_place(compartment: str, values: Mapping[str, float], femur_mm: float, found: FoundMargins) -> Floats:
    """The corners (4, 2), in the frame, of the stretch of a compartment whose margins are doubtful; (0, 2) if none is.

    They are doubtful where a main width is too unsure to use, or where they bear weight and are lost or cut off.
    `values` are the knee's measurements, whose shares are of `femur_mm`.
    """
    side, scale_mm = COMPARTMENTS.index(compartment), femur_mm if compartment == LATERAL else TYPICAL_WIDTH_MM
    doubtful, spreads_mm = _BEARING & ~found.inside[:, side].all(axis=0), TYPICAL_WIDTH_MM * found.spreads[:2, side]
    if spreads_mm[:, _BEARING].mean(axis=-1).max() > _LOST_SPREAD_MM:
        doubtful |= _BEARING & (spreads_mm.max(axis=0) > _LOST_SPREAD_MM)
    for name, limit_mm in _LARGEST_UNCERTAINTY_MM.items():
        if COMPARTMENT_OF[name] == compartment and values.get(f"{name}_uncertainty_share", 0) * scale_mm >= limit_mm:
            doubtful |= np.abs(XS[side] - values.get(f"{name}_x", LOCATIONS.get(name, 0))) < _REACH
    if not doubtful.any():
        return np.empty((0, 2))
    xs, ys = XS[side, doubtful], found.ys[:2, side, doubtful]
    return np.array([(x, y) for x in (xs.min(), xs.max()) for y in (ys.min(), ys.max())])


def film_faults(compartment: str, found: FoundMargins) -> dict[Reason, bool]:
    """The faults of the film that the network sees in one compartment."""
    faults = {fault: bool(logits[COMPARTMENTS.index(compartment)] > 0) for fault, logits in found.faults.items()}
    # A seam crosses the whole film, wherever it shows.
    return faults | {Reason.SEAM: bool(found.faults[Reason.SEAM].max() > 0)}
