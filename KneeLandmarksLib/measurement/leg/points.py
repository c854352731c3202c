"""The leg's points beyond the knee's landmarks. Each is a part of the limb, so that it can be found or added alone."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats, Pose
from ...core.knee import Knee, Part
from ...core.knee_scheme import KNEE_CORNERS, PLAFOND_ENDS
from ...core.scheme import Scheme
from ..frame import medial_direction

HIP, ANKLE, FEMORAL_SHAFT, TIBIAL_SHAFT = "hip", "ankle", "femoral_shaft", "tibial_shaft"
FEMORAL_IMPLANT, TIBIAL_IMPLANT = "femoral_implant", "tibial_implant"
PARTS = (HIP, ANKLE, FEMORAL_SHAFT, TIBIAL_SHAFT, FEMORAL_IMPLANT, TIBIAL_IMPLANT)
# The one part that has two points: the ends of the ankle's joint line.
PLAFOND = "plafond"
# How far from the knee the two ends of the leg may lie, in plateau widths.
HIP_DISTANCES, ANKLE_DISTANCES = (4.2, 7.4), (3.4, 6.3)
UNKNOWN = np.full(2, np.nan)


def landmark_of(name: str) -> str:
    """The name of a part's one landmark."""
    return f"{name}_centre"


def one_point(
    name: str, point_px: Floats, radius_px: float | None = None, pose: Pose | None = None, model: str = ""
) -> Part:
    """The part `name` with its landmark at (x, y), whose uncertainty is `radius_px`."""
    uncertainty_px = None if radius_px is None else np.array([radius_px])
    return Part(Scheme((landmark_of(name),)), np.array([point_px], float), uncertainty_px, pose=pose, model=model)


def plafond_part(ends_px: Floats, radius_px: float, model: str = "") -> Part:
    """The part `PLAFOND` with its lateral and its medial end at (2, 2) pixels."""
    return Part(Scheme(PLAFOND_ENDS), ends_px, np.full(2, radius_px), model=model)


def point_of(knee: Knee, name: str) -> Floats:
    """A part's point in square pixels, or NaN."""
    return knee.main.to_square(knee.parts[name].points_px[0]) if name in knee.parts else UNKNOWN


def is_models(knee: Knee, name: str) -> bool:
    """Whether a part's point is where the model put it. Moving a point takes its uncertainty away."""
    part = knee.parts.get(name)
    return bool(part and part.uncertainty_px is not None and np.isfinite(part.uncertainty_px).all())


@dataclass(frozen=True, eq=False)
class Bones:
    """Each bone's frame: x runs medially along its landmarks and y distally, in plateau widths from its centre."""

    femur: Pose
    tibia: Pose


def knee_centres(knee: Knee) -> tuple[Floats, Floats]:
    """The top of the notch and the point between the spines, or else an implant's centres, in square pixels."""
    centres = knee.main.landmarks(("F12",))[0], knee.main.landmarks(("T3", "T5")).mean(axis=0)
    if not knee.replaced:
        return centres
    femoral, tibial = (point_of(knee, name) for name in (FEMORAL_IMPLANT, TIBIAL_IMPLANT))
    return (femoral if np.isfinite(femoral).all() else centres[0], tibial if np.isfinite(tibial).all() else centres[1])


def distal_direction(knee: Knee) -> Floats:
    """A vector in square pixels that points down the leg: the notch and the spines rise above their rows' ends."""
    lower = ("T0", "T8", "T1", "T7", "F10", "F14", "T4")
    upper = ("T3", "T5", "F9", "F15", "F12", "F12", "F12")
    return np.nansum(knee.main.landmarks(lower) - knee.main.landmarks(upper), axis=0)


def bones_of(knee: Knee) -> Bones | None:
    """The frames in which the shafts, hip and ankle are sought. None if a landmark that they need is missing."""
    medial, distal = medial_direction(knee), distal_direction(knee)
    mirrored = bool(medial[0] * distal[1] - medial[1] * distal[0] < 0)
    width = math.dist(*knee.main.landmarks(KNEE_CORNERS["tibia"]))
    poses = []
    for centre, ends in zip(knee_centres(knee), (("F10", "F14"), ("T1", "T7")), strict=True):
        x, y = np.diff(knee.main.landmarks(ends), axis=0)[0] * (-1 if mirrored else 1)
        if not (np.isfinite([x, y, *centre]).all() and width > 0):
            return None
        poses.append(Pose(float(centre[0]), float(centre[1]), width, math.atan2(y, x), mirrored))
    return Bones(*poses)
