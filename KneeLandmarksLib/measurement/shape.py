"""The shape of a knee's bones: its place on the line from healthy to diseased, and its modes.

Each bone is laid on the healthy mean for itself, so the joint's gap and angle play no part, nor does the knee's size.
"""

from __future__ import annotations

import math

import numpy as np

from ..core.geometry import Floats, fit_pose
from ..core.knee import Knee
from ..core.knee_scheme import JOINT_OUTLINES
from .outline import through_landmarks

SHAPE_POINTS = JOINT_OUTLINES["femur"] + JOINT_OUTLINES["tibia"]
# How many modes a model keeps.
MODES = 5


def shape_points(knee: Knee) -> Floats | None:
    """A knee's (N, 2) `SHAPE_POINTS` as corrected, without its picture's stretch. None if replaced or not drawn."""
    points = None if knee.replaced else through_landmarks(knee.main).outline(SHAPE_POINTS)
    return None if points is None else points / (1, knee.stretch)


def bones_of(points: Floats) -> list[Floats]:
    """The femur's and the tibia's rows of (N, 2) `SHAPE_POINTS`."""
    return np.split(points, [len(JOINT_OUTLINES["femur"])])


def is_mirrored(points: Floats) -> bool:
    """Whether (N, 2) `SHAPE_POINTS` lie as a left knee's do, by the way in which they run round the femur."""
    x, y = bones_of(points)[0].T
    return bool(x @ np.roll(y, -1) > y @ np.roll(x, -1))


def aligned(points: Floats, mean: Floats) -> Floats:
    """(N, 2) `SHAPE_POINTS` after each bone has been moved, turned, scaled and if need be mirrored onto the mean's."""
    mirrored, bones = is_mirrored(points), zip(bones_of(points), bones_of(mean), strict=True)
    return np.vstack([fit_pose(target, bone, mirrored=mirrored).to_unit(bone) for bone, target in bones])


def shape_offsets(knee: Knee) -> Floats | None:
    """How far the knee's outline lies from the healthy mean, as (2N,) x and y in widths of the femur.

    None for a replaced joint, and for a knee whose model has no shape model.
    """
    if (scale := knee.scheme.shape) is None or (points := shape_points(knee)) is None:
        return None
    mean = np.reshape(scale.mean, (-1, 2))
    return (aligned(points, mean) - mean).ravel()


def shape_score(knee: Knee) -> float:
    """0 for the mean knee of grade 0, and more toward disease, in SDs of grade 0. NaN without `shape_offsets`."""
    scale, offsets = knee.scheme.shape, shape_offsets(knee)
    return math.nan if scale is None or offsets is None else float(offsets @ scale.weights)


def mode_amounts(knee: Knee, modes: Floats) -> Floats | None:
    """How many SDs of each of its model's (K, 2N) `modes` the knee lies from the healthy mean."""
    offsets = shape_offsets(knee)
    return None if offsets is None else modes @ offsets / np.square(modes).sum(axis=1)
