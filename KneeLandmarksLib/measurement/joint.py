"""A knee's joint as it stands now, with any edits: its two lines, their frame, and the gaps between them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from ..core.knee import RIM, Knee
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from .curves import spline
from .frame import (
    CONDYLES,
    PLATEAUS,
    Frame,
    distal_direction,
    fit_frame,
    medial_direction,
    tangent_axes,
)
from .widths import Gap, find_gaps, rim_gap

# The notch and the spines bear on no tangent; without any other point a curve through the landmarks would be a guess.
_NEEDED_LANDMARKS = tuple(name for name in KNEE_LANDMARKS if name not in ("T3", "T4", "T5", "F12"))


@dataclass(frozen=True, eq=False)
class Joint:
    """`femur` and `tibia` are polylines in square pixels from lateral to medial, and empty where unknown.

    They are the margins or, without those, curves through the landmarks. `frame` needs an outline's epicondyles.
    """

    knee: Knee
    femur: Floats
    tibia: Floats
    frame: Frame | None

    @classmethod
    def of(cls, knee: Knee) -> Joint:
        """The joint of a knee that has the 16 landmarks."""
        femur, tibia = _lines(knee)
        frame = fit_frame(knee, femur, distal_direction(femur, tibia)) if len(femur) and len(tibia) else None
        return cls(knee, femur, tibia, frame)

    def gaps(self) -> Mapping[str, Gap]:
        """The widths and the rim distance by name, in the frame. A joint without margins, or replaced, has none."""
        if self.frame is None or self.knee.margins is None or self.knee.replaced:
            return {}
        tibia = self.frame.from_image(self.tibia)
        gaps = find_gaps(self.frame.from_image(self.femur), tibia)
        if RIM in self.knee.curves:
            gaps = gaps | rim_gap(self.frame.from_image(spline(self.knee.main.to_square(self.knee.curves[RIM]))), tibia)
        return gaps

    def lines_px(self) -> dict[str, Floats]:
        """The two ends of each of `gaps` in pixels, the upper one first."""
        if not (self.frame and (gaps := self.gaps())):
            return {}
        ends = self.frame.to_image(np.array([gap.ends for gap in gaps.values()]))
        return dict(zip(gaps, self.knee.main.to_stored(ends), strict=True))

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


def _lines(knee: Knee) -> tuple[Floats, Floats]:
    if margins := knee.margins:
        femur, tibia = (spline(knee.main.to_square(controls)) for controls in (margins.femur_px, margins.tibia_px))
        medially = medial_direction(knee)
        return _running(femur, medially), _running(tibia, medially)
    if not np.isfinite(knee.main.landmarks(_NEEDED_LANDMARKS)).all():
        return np.empty((0, 2)), np.empty((0, 2))
    femur, tibia = (spline(knee.main.landmarks(KNEE_ROWS[bone])) for bone in ("femur", "tibia"))
    return femur, tibia


def _running(curve: Floats, direction: Floats) -> Floats:
    """The curve, turned round if a person has drawn it from its other end."""
    return curve[::-1] if len(curve) and (curve[-1] - curve[0]) @ direction < 0 else curve
