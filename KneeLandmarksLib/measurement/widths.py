"""The gap between two margins. Curves are polylines in Duryea's frame, so every length is a share of femoral width."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from .curves import heights, nearest, remembered
from .frame import PLATEAUS, tangent_axes
from .quantities import LOCATIONS, RIM_DISTANCE

# The weight-bearing part of each compartment. Further in, the margins climb the spines.
BEARING = {"jsw_min_medial": (0.06, 0.28), "jsw_min_lateral": (0.73, 0.90)}
# The lateral spine often reaches further out. Its foot is where the tibial margin first rises from the plateau's
# tangent this steeply, in radians, on the way in from the first of these x. Further out, an edge may droop as steeply.
_SPINE_SLOPE, _SPINE_XS = math.radians(15), np.linspace(0.85, 0.73, 25)
# Where the band of the medial floor fades, the margin may climb the outer rim, and readers do not follow it there. The
# rim's foot is likewise where it first rises this steeply on the way out. The mean over a range makes that steadier.
_RIM_SLOPES, _RIM_XS = np.radians(np.linspace(14, 20, 7)), np.linspace(0.20, 0.06, 29)
# How far a minimum stays from the end of either margin, where osteophytes grow.
_CLEARANCE = 0.035
_SEARCH_STEP = 0.004
# The centre of the medial plateau, which runs from about x = 0.04 to the spine at 0.43.
RIM_X = 0.235


@dataclass(frozen=True, eq=False)
class Gap:
    """A measuring line, from the femoral margin to the tibial. Both ends are one point where bone is on bone."""

    ends: Floats

    @property
    def width(self) -> float:
        """The line's length."""
        return math.dist(*self.ends.tolist())

    @property
    def x(self) -> float:
        """The x of the line's middle."""
        return float(self.ends[:, 0].mean())


@remembered
def find_gaps(femur: Floats, tibia: Floats) -> dict[str, Gap]:
    """Every width by name, except where one margin does not reach, as when the tibia has slid sideways."""
    xs = np.array(list(LOCATIONS.values()))
    above, below = heights(femur, xs, lowest=True), heights(tibia, xs, lowest=False)
    gaps = {
        name: Gap(np.array([[x, min(top, bottom)], [x, bottom]]))
        for name, x, top, bottom in zip(LOCATIONS, xs, above, below, strict=True)
        if np.isfinite(top + bottom)
    }
    for name, (start, stop) in BEARING.items():
        start = max(start, (_foot_of_lateral_spine if name == "jsw_min_lateral" else _foot_of_medial_rim)(tibia))
        start = max(start, femur[-1, 0] + _CLEARANCE, tibia[-1, 0] + _CLEARANCE)
        stop = min(stop, femur[0, 0] - _CLEARANCE, tibia[0, 0] - _CLEARANCE)
        if start < stop:
            # The search steps past the fixed locations, and none of those in its range may be narrower than it finds.
            fixed = [gaps[key] for key, x in LOCATIONS.items() if key in gaps and start <= x <= stop]
            gaps[name] = min([_least_gap(femur, tibia, start, stop), *fixed], key=lambda gap: gap.width)
    return gaps


@remembered
def rim_gap(rim: Floats, tibia: Floats) -> dict[str, Gap]:
    """The rim distance by its name: from the rim down to the tibial margin. Empty if either stops short."""
    (top,), (bottom,) = (heights(curve, np.array([RIM_X]), lowest=False) for curve in (rim, tibia))
    ends = np.array([[RIM_X, min(top, bottom)], [RIM_X, bottom]])
    return {RIM_DISTANCE: Gap(ends)} if np.isfinite(top + bottom) else {}


def _rise(tibia: Floats, xs: Floats) -> Floats:
    """How steeply the tibial margin rises from the plateau's tangent toward the medial side, in radians."""
    axes = tangent_axes(tibia, np.array([0.0, 1.0]), PLATEAUS)
    level = 0.0 if axes is None else math.atan2(axes[0, 1], axes[0, 0])
    return np.arctan(np.gradient(heights(tibia, xs, lowest=False), xs[1] - xs[0])) - level


def _foot_of_medial_rim(tibia: Floats) -> float:
    return float(np.interp(_RIM_SLOPES, np.maximum.accumulate(np.nan_to_num(_rise(tibia, _RIM_XS))), _RIM_XS).mean())


def _foot_of_lateral_spine(tibia: Floats) -> float:
    slopes = _rise(tibia, _SPINE_XS)
    # A bump on the plateau falls away again further in, and the spine does not.
    on_spine = np.logical_and.accumulate(slopes[::-1] > -_SPINE_SLOPE / 3)[::-1]
    return float(np.interp(_SPINE_SLOPE, np.maximum.accumulate(np.where(on_spine, slopes, 0)), _SPINE_XS))


def _least_gap(femur: Floats, tibia: Floats, start: float, stop: float) -> Gap:
    xs = np.linspace(start, stop, 2 + int((stop - start) / _SEARCH_STEP))
    above = np.column_stack([xs, heights(femur, xs, lowest=True)])
    below = np.column_stack([xs, heights(tibia, xs, lowest=False)])
    touching = np.flatnonzero(above[:, 1] >= below[:, 1])
    if len(touching):
        return Gap(below[[touching[len(touching) // 2]] * 2])
    feet = nearest(above, below)
    least = np.linalg.norm(feet - above, axis=1).argmin()
    return Gap(np.array([above[least], feet[least]]))
