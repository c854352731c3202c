"""A knee's joint as it stands now, with any edits: its two lines, their frame, and the gaps between them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from ..core.knee import RIM, Knee, Reason
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from .curves import spline
from .frame import (
    CONDYLES,
    PLATEAUS,
    Frame,
    distal_direction,
    fit_frame,
    landmark_points,
    medial_direction,
    tangent_axes,
)
from .widths import Gap, find_gaps, rim_gap

# The notch and the spines bear on no tangent; without any other point a curve through the landmarks would be a guess.
_NEEDED_LANDMARKS = tuple(name for name in KNEE_LANDMARKS if name not in ("T3", "T4", "T5", "F12"))


def aspect_of(knee: Knee, aspect: float) -> float:
    """A pixel's height over its width: by the knee's pixel size if it has one, else as given."""
    return knee.spacing.y_mm / knee.spacing.x_mm if knee.spacing else aspect


@dataclass(frozen=True, eq=False)
class Joint:
    """`femur` and `tibia` are polylines in square pixels from lateral to medial, and empty where unknown.

    They are the margins or, without those, curves through the landmarks. `frame` needs an outline's epicondyles.
    """

    knee: Knee
    aspect: float
    femur: Floats
    tibia: Floats
    frame: Frame | None

    @classmethod
    def of(cls, knee: Knee, aspect: float) -> Joint:
        """The joint of a knee that has the 16 landmarks."""
        aspect = aspect_of(knee, aspect)
        femur, tibia = _lines(knee, aspect)
        frame = fit_frame(knee, femur, distal_direction(femur, tibia), aspect) if len(femur) and len(tibia) else None
        return cls(knee, aspect, femur, tibia, frame)

    def gaps(self) -> Mapping[str, Gap]:
        """The widths and the rim distance by name, in the frame. A joint without margins, or replaced, has none."""
        if self.frame is None or self.knee.margins is None or Reason.REPLACED_JOINT in self.knee.reasons:
            return {}
        tibia = self.frame.from_image(self.tibia)
        gaps = find_gaps(self.frame.from_image(self.femur), tibia)
        if RIM in self.knee.curves:
            gaps = gaps | rim_gap(self.frame.from_image(spline(self.knee.curves[RIM] * (1, self.aspect))), tibia)
        return gaps

    def lines_px(self) -> dict[str, Floats]:
        """The two ends of each of `gaps` in pixels, the upper one first."""
        frame, pixel = self.frame, (1, self.aspect)
        return {name: frame.to_image(gap.ends) / pixel for name, gap in self.gaps().items()} if frame else {}

    def tangents(self) -> tuple[Floats | None, Floats | None]:
        """The `tangent_axes` of the condyles and of the plateau."""
        if not (len(self.femur) and len(self.tibia)):
            return None, None
        distal = distal_direction(self.femur, self.tibia)
        return tangent_axes(self.femur, distal, CONDYLES), tangent_axes(self.tibia, distal, PLATEAUS)

    def convergence_deg(self) -> float:
        """The angle from the condylar tangent to the plateau's, positive when the joint opens laterally."""
        condyles, plateaus = self.tangents()
        if condyles is None or plateaus is None:
            return math.nan
        along, down = condyles @ plateaus[0]
        return math.degrees(math.atan2(down, along))


def _lines(knee: Knee, aspect: float) -> tuple[Floats, Floats]:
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
