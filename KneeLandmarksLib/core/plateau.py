"""The frame in which crops and regions are laid out: millimetres along and below the tibial plateau."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .errors import InputError
from .geometry import Floats, transform
from .knee_scheme import ACROSS_THE_GAP, KNEE_CORNERS, KNEE_LANDMARKS, TYPICAL_PLATEAU_MM, TYPICAL_WIDTH_MM
from .part import Part
from .radiograph import Spacing

ScaleSource = Literal["pixel_size", "femoral_width", "plateau_width"]


@dataclass(frozen=True, eq=False)
class PlateauFrame:
    """x runs along the plateau from T0 to T8, so medially, and y down the leg. Both are mm from the joint's centre.

    Every knee thus lies in it as an upright right one. `to_film` is the 3 x 3 matrix to the film's stored pixels.
    `scale_source` says what the millimetres rest on: the pixel size, or else the width of a typical bone.
    """

    to_film: Floats
    scale_source: ScaleSource

    @classmethod
    def of(cls, part: Part, spacing: Spacing | None, femoral_width_px: float | None, stretch: float) -> PlateauFrame:
        """The frame of a knee's landmarks. It undoes the `stretch` of a picture that is out of shape."""
        if not part.scheme.has(KNEE_LANDMARKS):
            raise InputError("It is no knee: it does not have the 16 landmarks.")
        pixel = np.array([1, part.aspect / stretch])
        points = dict(zip(part.scheme.landmarks, part.points_px * pixel, strict=True))
        lateral, medial = (points[name] for name in KNEE_CORNERS["tibia"])
        across = medial - lateral
        normal = np.array([-across[1], across[0]])
        distal = normal @ np.nansum([points[t] - points[f] for t, f in zip(*ACROSS_THE_GAP, strict=True)], axis=0)
        if not abs(distal) > 0:
            raise InputError("Its plateau cannot be levelled: T0, T8 and some of the femur's points must be placed.")
        source: ScaleSource = "pixel_size" if spacing else "femoral_width" if femoral_width_px else "plateau_width"
        if spacing:
            plateau_mm = np.linalg.norm(across) * spacing.x_mm
        elif femoral_width_px:
            plateau_px = np.linalg.norm(np.subtract(*part.landmarks(KNEE_CORNERS["tibia"])))
            plateau_mm = TYPICAL_WIDTH_MM * plateau_px / femoral_width_px
        else:
            plateau_mm = np.float64(TYPICAL_PLATEAU_MM)
        # The mean of all the landmarks is steadier from film to film than any one of them.
        centre = np.nanmean([points[name] for name in KNEE_LANDMARKS], axis=0)
        matrix = np.column_stack([across / plateau_mm, np.sign(distal) * normal / plateau_mm, centre])
        return cls(np.vstack([matrix / pixel[:, None], (0, 0, 1)]), source)

    def to_mm(self, points_px: Floats) -> Floats:
        """(..., 2) pixels of the film in this frame."""
        return transform(np.linalg.inv(self.to_film), points_px)
