"""Analytic knees with known gaps, for joint_space.py and the tests."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from KneeLandmarksLib.core.geometry import Floats
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE
from KneeLandmarksLib.core.radiograph import Radiograph, Spacing
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.measurement.quantities import LOCATIONS

SCHEME = Scheme(KNEE_LANDMARKS, (*(f"femur_{i}" for i in range(6, 30)), *(f"tibia_{i}" for i in range(9, 28))))
# Where outline points lie on an average knee, in femoral widths: x alone along the joint, (x, y) up its sides.
_FEMUR_XS = (0.935, 0.872, 0.803, 0.739, 0.664, 0.588, 0.518, 0.432, 0.357, 0.282, 0.205, 0.128, 0.055)
_TIBIA_XS = (0.95, 0.89, 0.82, 0.75, 0.68, 0.63, 0.57, 0.54, 0.5, 0.46, 0.43, 0.39, 0.35, 0.28, 0.2, 0.13, 0.05)
_LATERAL_SIDE = ((0.965, -0.48), (0.99, -0.4), (1, -0.32), (0.99, -0.24), (0.965, -0.16), (0.965, -0.09))
_MEDIAL_SIDE = ((0.025, -0.12), (0.02, -0.25), (0, -0.35), (0.02, -0.45), (0.06, -0.55))
_FIELD_MM = 112


@dataclass(frozen=True)
class Phantom:
    """A knee whose gap is least, `medial_mm` and `lateral_mm`, at x = 0.16 and 0.82. Below zero, bone is on bone.

    `band` and `rim` add a bright band below the tibial margin and a projected rim `rim_mm` above it, as shares of the
    bones' contrast. `outline_error_mm` is the SD by which the outline misses the margins, as a network's would.
    """

    medial_mm: float = 4.0
    lateral_mm: float = 6.0
    width_mm: float = 86.0
    spacing_mm: tuple[float, float] = (0.3, 0.3)
    angle_deg: float = 0.0
    mirrored: bool = False
    band: float = 0.0
    rim: float = 0.0
    noise: float = 0.0
    outline_error_mm: float = 0.3
    seed: int = 0
    rim_mm: float = 2.0

    def femur_mm(self, x: Floats) -> Floats:
        """The femoral margin's y: zero at the two condyles, and negative above them."""
        inward = 0.3 - np.abs(x - 0.5)
        return self.width_mm * np.where(inward < 0, -1.4 * inward**2, -0.15 * np.sin(np.pi * inward / 0.6) ** 3)

    def gap_mm(self, x: Floats) -> Floats:
        """The true width at each x."""
        medial, lateral = self.medial_mm + 110 * (x - 0.16) ** 2, self.lateral_mm + 60 * (x - 0.82) ** 2
        share = 0.5 + 0.5 * np.sin(np.pi * np.clip((x - 0.5) / 0.24, -0.5, 0.5))
        return np.maximum((1 - share) * medial + share * lateral, 0)

    def tibia_mm(self, x: Floats) -> Floats:
        """The tibial margin's y."""
        return self.femur_mm(x) + self.gap_mm(x)

    def truth_mm(self) -> dict[str, float]:
        """Every width by its column, the minima by brute force."""
        truth = {f"{name}_mm": float(self.gap_mm(np.array(x))) for name, x in LOCATIONS.items()}
        for name, x in (("medial", np.linspace(0.09, 0.3, 400)), ("lateral", np.linspace(0.7, 0.9, 400))):
            distances = np.hypot(self.width_mm * (x[:, None] - x), self.femur_mm(x)[:, None] - self.tibia_mm(x))
            truth[f"jsw_min_{name}_mm"] = float(distances.min())
        return truth

    def to_px(self, points_mm: Floats) -> Floats:
        """Points in mm from the medial end of the condylar tangent, in the radiograph's pixels."""
        return ((points_mm - (self.width_mm / 2, 0)) @ self._axes + _FIELD_MM / 2) / self.spacing_mm

    def knee(self) -> Knee:
        """The knee as a network would give it: landmarks and an outline, and no margins yet."""
        rng, width = np.random.default_rng(self.seed), self.width_mm
        femur, tibia = (
            np.column_stack([x * width, margin(x) + rng.normal(0, self.outline_error_mm, len(x))])
            for margin, x in ((self.femur_mm, np.array(_FEMUR_XS)), (self.tibia_mm, np.array(_TIBIA_XS)))
        )
        sides = np.array(_LATERAL_SIDE) * width, np.array(_MEDIAL_SIDE) * width
        outline = self.to_px(np.vstack([sides[0], femur, sides[1], tibia[0] + (0, 6), tibia, tibia[-1] + (0, 6)]))
        points = outline[[SCHEME.outline.index(name) for name in KNEE_LANDMARKS_ON_OUTLINE.values()]]
        side = "right" if self.mirrored else "left"
        return Knee.of(SCHEME, side, points, spacing=Spacing(*self.spacing_mm)).with_main(outline_px=outline)

    def radiograph(self) -> Radiograph:
        """The two bones, each pixel holding the share of it that they cover."""
        columns, rows = (np.arange(round(_FIELD_MM / size)) * size - _FIELD_MM / 2 for size in self.spacing_mm)
        pixels = np.zeros((len(rows), len(columns)), np.float32)
        table = np.linspace(-0.5, 1.5, 8001)
        femur, tibia = self.femur_mm(table).astype(np.float32), self.tibia_mm(table).astype(np.float32)
        ramp = np.linalg.norm(self._axes[1] * self.spacing_mm) / 2
        for quarter in np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * self.spacing_mm / 4:
            u, y = (
                np.add.outer((rows + quarter[1]) * b, (columns + quarter[0]) * a, dtype=np.float32)
                for a, b in self._axes
            )
            index = np.clip((u / self.width_mm + 1) * 4000 + 0.5, 0, 8000).astype(np.intp)
            below = y - tibia[index]
            bones = np.clip(0.5 + (femur[index] - y) / ramp, 0, 1) + np.clip(0.5 + below / ramp, 0, 1)
            if self.band or self.rim:
                bones += self.band * np.exp(-0.5 * ((below - 0.3) / 0.35) ** 2)
                bones += self.rim * np.clip(0.5 + (below + self.rim_mm) / ramp, 0, 1)
            pixels += bones * (np.abs(u) < 0.48 * self.width_mm) / 4
        pixels += np.random.default_rng(self.seed).normal(0, self.noise, pixels.shape)
        return Radiograph(np.rint(1000 + 1000 * pixels).astype(np.uint16), spacing=Spacing(*self.spacing_mm))

    @property
    def _axes(self) -> Floats:
        cos, sin = np.cos(np.radians(self.angle_deg)), np.sin(np.radians(self.angle_deg))
        return np.array([[cos, sin], [-sin, cos]]) * [[-1 if self.mirrored else 1], [1]]
