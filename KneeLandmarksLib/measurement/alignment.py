"""The leg's axes, and the angles between them (Paley, Principles of Deformity Correction, 2002)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats


@dataclass(frozen=True, eq=False)
class Axes:
    """A leg in square pixels. What is not known is NaN, and so is all that depends on it.

    `notch` and `spines` are the femur's and the tibia's centre of the knee. `condyles` and `plateau` are their
    tangents, as vectors that point laterally. `medial` and `distal` need only point roughly that way.
    `plateau_ends` are the plateau's medial and lateral edge on its tangent, and `plafond` points laterally.
    """

    hip: Floats
    femoral_shaft: Floats
    notch: Floats
    spines: Floats
    tibial_shaft: Floats
    ankle: Floats
    condyles: Floats
    plateau: Floats
    medial: Floats
    distal: Floats
    plateau_ends: Floats
    plafond: Floats

    @property
    def knee(self) -> Floats:
        """The knee's centre."""
        return (self.notch + self.spines) / 2

    def angles_deg(self) -> dict[str, float]:
        """By the names of their quantities. Varus is negative."""
        femur, tibia = self.notch - self.hip, self.ankle - self.spines
        mldfa, mpta = 180 - self._laterally_deg(femur, self.condyles), 180 - self._laterally_deg(tibia, self.plateau)
        return {
            "hka": self._laterally_deg(femur, tibia),
            "mldfa": mldfa,
            "mpta": mpta,
            "ahka": mpta - mldfa,
            "jlo": mpta + mldfa,
            "ldta": 180 - self._laterally_deg(tibia, self.plafond),
            "fta": self._laterally_deg(self.notch - self.femoral_shaft, self.tibial_shaft - self.spines),
        }

    def lengths_px(self) -> dict[str, float]:
        """By the names of their quantities. The deviation is positive where the leg's axis passes medially."""
        to_knee = self.knee - self.hip
        deviation = math.hypot(*to_knee) * math.sin(math.radians(self._laterally_deg(self.ankle - self.hip, to_knee)))
        return {
            "mad": deviation,
            "femur_length": math.dist(self.hip, self.notch),
            "tibia_length": math.dist(self.spines, self.ankle),
            "leg_length": math.dist(self.hip, self.ankle),
        }

    def weight_bearing_share(self) -> float:
        """Where the line from hip to ankle crosses the plateau's tangent: 0 at the medial edge, 1 at the lateral."""
        (medial, lateral), leg = self.plateau_ends, self.ankle - self.hip
        return cross(self.hip - medial, leg) / (cross(lateral - medial, leg) or math.nan)

    def on_plateau(self, share: float) -> Floats:
        """The point of the plateau's tangent at such a share."""
        return self.plateau_ends[0] + share * (self.plateau_ends[1] - self.plateau_ends[0])

    def beside_knee(self) -> Floats:
        """The point of the line from hip to ankle that is nearest to the knee's centre."""
        leg = self.ankle - self.hip
        return self.hip + leg * ((self.knee - self.hip) @ leg) / max(float(leg @ leg), 1e-12)

    def _laterally_deg(self, first: Floats, second: Floats) -> float:
        """How far `first`, which points down the leg, must turn laterally to become `second`."""
        if not (first.any() and second.any()):
            return math.nan
        return math.degrees(math.atan2(np.sign(cross(self.medial, self.distal)) * cross(first, second), first @ second))


def cross(first: Floats, second: Floats) -> float:
    """The cross product of two vectors in the plane."""
    return float(first[0] * second[1] - first[1] * second[0])
