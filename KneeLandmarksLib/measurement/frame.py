"""Duryea's frame (Neumann et al., Osteoarthritis and Cartilage 17:761, 2009) and the tangents that it rests on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.knee_scheme import COMPARTMENT_LANDMARKS
from .curves import STEPS_PER_SPAN, distinct, remembered, spline

# Outline points, from lateral to medial. The epicondyles stop short of the corners, where osteophytes grow.
FEMORAL_OUTLINE = tuple(f"femur_{i}" for i in range(11, 26))
TIBIAL_OUTLINE = tuple(f"tibia_{i}" for i in range(10, 27))
_LATERAL_EPICONDYLE = tuple(f"femur_{i}" for i in range(6, 11))
_MEDIAL_EPICONDYLE = tuple(f"femur_{i}" for i in range(26, 30))
EPICONDYLES = {"medial epicondyle": _MEDIAL_EPICONDYLE, "lateral epicondyle": _LATERAL_EPICONDYLE}

# Where a tangent may touch, as shares of the way from a margin's end to its other end. A plateau's edge may droop.
CONDYLES = (0.04, 0.40)
PLATEAUS = (0.14, 0.34)
_QUARTER_TURN = np.array([(0.0, -1.0), (1.0, 0.0)])


@dataclass(frozen=True, eq=False)
class Frame:
    """x runs along the condylar tangent, from 0 at the medial epicondyle to 1 at the lateral; y runs distally from it.

    Both are in femoral widths. `origin` and `width` are in square pixels; `axes` holds the two unit vectors as rows.
    """

    origin: Floats
    axes: Floats
    width: float

    @property
    def matrix(self) -> Floats:
        """`to_image` as a 3 x 3 matrix."""
        matrix = np.eye(3)
        matrix[:2, :2], matrix[:2, 2] = self.axes.T * self.width, self.origin
        return matrix

    def from_image(self, points: Floats) -> Floats:
        """Points in square pixels, converted to this frame."""
        return (points - self.origin) @ self.axes.T / self.width

    def to_image(self, points: Floats) -> Floats:
        """Points in this frame, converted to square pixels."""
        return self.origin + points @ self.axes * self.width


def medial_direction(knee: Knee) -> Floats:
    """A vector in square pixels that points medially. It sums pairs of landmarks, and leaves out an unplaced pair."""
    medial, lateral = COMPARTMENT_LANDMARKS.values()
    return np.nansum(knee.main.landmarks(medial) - knee.main.landmarks(lateral), axis=0)


@remembered
def tangent_axes(curve: Floats, distal: Floats, reach: tuple[float, float]) -> Floats | None:
    """Unit vectors along and across the line that touches both halves of a margin from the distal side.

    `curve` runs from lateral to medial, the first vector the other way, and the second roughly along `distal`.
    None if the curve does not span both halves.
    """
    if len(curve) < 2 or not (chord := curve[0] - curve[-1]).any():
        return None
    from_medial = (curve - curve[-1]) @ chord / (chord @ chord)
    medial, lateral = (curve[(reach[0] <= share) & (share <= reach[1])] for share in (from_medial, 1 - from_medial))
    if not (len(medial) and len(lateral)):
        return None
    turn = 1.0 if chord[0] * distal[1] - chord[1] * distal[0] >= 0 else -1.0
    to_across = turn * _QUARTER_TURN
    for _ in range(5):
        across, before = to_across @ chord, chord
        chord = lateral[(lateral @ across).argmax()] - medial[(medial @ across).argmax()]
        if (chord == before).all():
            break
    return np.array([chord, to_across @ chord]) / np.hypot(*chord)


@remembered
def distal_direction(femur: Floats, tibia: Floats) -> Floats:
    """A vector that points down the leg, from two margins that run from lateral to medial.

    The notch and the spines rise above their margin's ends, which holds even where the bones overlap.
    """
    return sum((curve[0] + curve[-1]) / 2 - curve[len(curve) // 2] for curve in (femur, tibia)) + (
        tibia.mean(axis=0) - femur.mean(axis=0)
    )


def fit_frame(knee: Knee, femur: Floats, distal: Floats) -> Frame | None:
    """The frame of a femoral margin, given as a polyline in square pixels. None without the knee's epicondyles."""
    medial, lateral = knee.main.outline(_MEDIAL_EPICONDYLE), knee.main.outline(_LATERAL_EPICONDYLE)
    return None if medial is None or lateral is None else _frame_between(medial, lateral, femur, distal)


@remembered
def _frame_between(medial: Floats, lateral: Floats, femur: Floats, distal: Floats) -> Frame | None:
    if (axes := tangent_axes(femur, distal, CONDYLES)) is None:
        return None
    start = (spline(medial) @ axes[0]).min()
    width = (spline(lateral) @ axes[0]).max() - start
    origin = start * axes[0] + (femur @ axes[1]).max() * axes[1]
    return Frame(origin, axes, float(width)) if width > 0 else None


@dataclass(frozen=True, eq=False)
class Outline:
    """A model's outline of the joint: its frame, and the two bones in it as polylines from lateral to medial."""

    frame: Frame
    femur: Floats
    tibia: Floats


def framed_outline(knee: Knee) -> Outline | None:
    """The knee's outline in its own frame. None if it is missing, or so collapsed that it gives no frame."""
    femur, tibia = knee.main.outline(FEMORAL_OUTLINE), knee.main.outline(TIBIAL_OUTLINE)
    if femur is None or tibia is None or len(distinct(femur)) < len(femur):
        return None
    # The femur's points go one past each corner, which rounds the curve's ends as the condyles are.
    femur, tibia = spline(femur)[STEPS_PER_SPAN:-STEPS_PER_SPAN], spline(tibia)
    frame = fit_frame(knee, femur, distal_direction(femur, tibia))
    return Outline(frame, frame.from_image(femur), frame.from_image(tibia)) if frame else None
