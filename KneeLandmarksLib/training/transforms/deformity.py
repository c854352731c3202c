"""Severe osteoarthritis made from milder knees. The training films of other hospitals hold almost none.

Lengths are in the unit frame of a right knee: the plateau is one unit wide, and the medial side is at positive x.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from ...core.geometry import Floats, transform
from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE, KNEE_ROWS
from ...core.sampling import Pixels, sample
from ...core.scheme import Scheme

# The middle of a compartment, where its gap is taken.
_COMPARTMENT_X = 0.33
# Most knees that wear out do so medially, and fall into varus.
_VARUS_SHARE = 0.7
_TURNED_SHARE = 0.4
_SMEARED_SHARE = 0.45
# What is drawn round a window, so that bone which moves into it has somewhere to come from.
_MARGIN_PX = 16


@dataclass(frozen=True, eq=False)
class JointLine:
    """The two bones' edges at the joint, each (N, 2) from lateral to medial."""

    femur: Floats
    tibia: Floats

    @classmethod
    def of(cls, unit_points: Floats, scheme: Scheme) -> JointLine | None:
        """From a scheme's points in the unit frame: a knee's landmarks, or else its outline. None without either."""
        if scheme.landmarks != KNEE_LANDMARKS:
            return None
        points = dict(zip(scheme.names, unit_points, strict=True))
        for names in (
            KNEE_ROWS,
            {bone: [KNEE_LANDMARKS_ON_OUTLINE[n] for n in row] for bone, row in KNEE_ROWS.items()},
        ):
            rows = {bone: np.array([points.get(n, (np.nan, np.nan)) for n in row]) for bone, row in names.items()}
            if all(np.isfinite(row).all() for row in rows.values()):
                return cls(**rows)
        return None

    def middle(self, x: Floats) -> Floats:
        """The y halfway between the bones."""
        return (np.interp(x, *self.femur.T) + np.interp(x, *self.tibia.T)) / 2

    def gap(self, x: float) -> float:
        """The height of the joint space."""
        return float(np.interp(x, *self.tibia.T) - np.interp(x, *self.femur.T))

    @property
    def narrowest(self) -> float:
        """The smaller of the two compartments' gaps."""
        return min(self.gap(-_COMPARTMENT_X), self.gap(_COMPARTMENT_X))


@dataclass(frozen=True, eq=False)
class Deformity:
    """How one joint is closed, subluxed and bent, and its leg perhaps turned.

    `worn` is 1 for the medial compartment and -1 for the lateral. `closings` are the heights that the worn compartment
    and the other one lose, and `bend` is the tangent of the angle between the shafts. `turn` moves the notch and the
    spines off the middle: together, and against each other. The two bones move by equal and opposite amounts, so the
    knee's pose stays what it was.
    """

    joint: JointLine
    worn: float
    closings: tuple[float, float]
    subluxation: float
    bend: float
    osteophytes: tuple[float, float]
    turn: tuple[float, float]
    sharpness: float

    @classmethod
    def draw(cls, joint: JointLine, rng: np.random.Generator) -> Deformity:
        """A random deformity."""
        worn = 1.0 if rng.random() < _VARUS_SHARE else -1.0
        # More than the whole gap is bone that has worn away. The other compartment narrows too, or gapes.
        closing = max(joint.gap(worn * _COMPARTMENT_X), 0.0) * rng.uniform(0.7, 1.1) + rng.exponential(0.02)
        other = max(joint.gap(-worn * _COMPARTMENT_X), 0.0) * rng.uniform(-0.6, 1.2)
        subluxation, bend = worn * rng.uniform(-0.04, 0.18), worn * rng.uniform(0, 0.45)
        osteophytes = rng.uniform(0, 0.2), rng.uniform(0.05, 0.15)
        turn = (rng.normal(0, 0.08), rng.normal(0, 0.08)) if rng.random() < _TURNED_SHARE else (0.0, 0.0)
        return cls(joint, worn, (closing, other), subluxation, bend, osteophytes, turn, rng.uniform(0.0002, 0.004))

    def source(self, x: Floats, y: Floats, half: Floats | None = None) -> tuple[Floats, Floats]:
        """Where points of the deformed knee lay before. `half` is -1/2 for one of the femur, and 1/2 of the tibia."""
        below, (closing, other), (growth, height) = y - self.joint.middle(x), self.closings, self.osteophytes
        if half is None:
            # A sharp cut through the joint, and a soft one through the skin.
            half = special.expit(below / np.clip(0.5 * (np.abs(x) - 0.48), self.sharpness, 0.12)) - 0.5
        wedge = (closing + other) / 2 + (closing - other) / 2 * np.clip(self.worn * x / _COMPARTMENT_X, -1.6, 1.6)
        across = half * (self.subluxation - self.bend * y) + (self.turn[0] + half * self.turn[1]) * _bump(x, 0.35)
        return x + across - growth * x * _bump(below, height) * _bump(x, 0.8), y + half * wedge

    def move(self, points: Floats, in_tibia: np.ndarray) -> Floats:
        """Where (N, 2) points on the bones' edges come to lie. One that is worn away ends on the line of contact."""
        half, moved = in_tibia - 0.5, points
        for _ in range(6):
            moved = moved + points - np.column_stack(self.source(moved[:, 0], moved[:, 1], half))
        middle = self.joint.middle(moved[:, 0])
        return np.column_stack([moved[:, 0], np.where(half * (moved[:, 1] - middle) < 0, middle, moved[:, 1])])

    def sample(
        self, pixels: np.ndarray, window_to_image: Floats, unit_to_window: Floats, size: int, rng: np.random.Generator
    ) -> Pixels:
        """As `core.sampling.sample` on a square window, but of the deformed knee. Bone is bright."""
        shift = np.array([[1, 0, -_MARGIN_PX], [0, 1, -_MARGIN_PX], [0, 0, 1]])
        wider = sample(pixels, window_to_image @ shift, (size + 2 * _MARGIN_PX,) * 2)
        grid = np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1)
        x, y = np.moveaxis(transform(np.linalg.inv(unit_to_window), grid), -1, 0)
        below = y - self.joint.middle(x)

        def read(source_x: Floats, source_y: Floats) -> Floats:
            source = transform(unit_to_window, np.stack([source_x, source_y], axis=-1)) + _MARGIN_PX
            return ndimage.map_coordinates(wider, [source[..., 1], source[..., 0]], order=1, mode="nearest")

        source_x, source_y = self.source(x, y)
        window = read(source_x, source_y)
        if rng.random() < _SMEARED_SHARE:
            # A stiff knee cannot be straightened, so the beam misses the joint and its front and back edges part.
            second = read(source_x + rng.normal(0, 0.04), source_y + rng.choice([-1, 1]) * rng.uniform(0.03, 0.12))
            window += rng.uniform(0.3, 0.6) * _bump(below, 0.2) * _bump(x, 0.7) * (np.maximum(second, window) - window)
        bone = window[(np.abs(x) < 0.5) & (np.abs(below) < 0.4)]
        contrast = max(float(bone.std()), 0.04) if bone.size else 0.0
        hardened = _bump(x - self.worn * _COMPARTMENT_X, rng.uniform(0.15, 0.35)) * _bump(below, rng.uniform(0.04, 0.2))
        window += rng.uniform(0, 2) * contrast * hardened
        if any(self.turn):
            # The patella of a leg that is turned outward lies over the lateral condyle, or beside it.
            distance = np.hypot(x + rng.uniform(0.15, 0.55), (y + rng.uniform(0.25, 0.55)) / rng.uniform(1, 1.4))
            window += rng.uniform(0, 1.5) * contrast * special.expit((rng.uniform(0.18, 0.27) - distance) / 0.02)
        return window.astype(np.float32)


def _bump(values: Floats, radius: float) -> Floats:
    return np.exp(-np.square(values / radius))
