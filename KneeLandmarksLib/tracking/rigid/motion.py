"""The motion of one bone against another."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ...core.geometry import Floats
from ..points import BonePoses


@dataclass(frozen=True, eq=False)
class RelativeMotion:
    """A `bone` in the coordinates of the `reference` bone, for each frame; NaN where either is lost.

    `angles_deg` (frames, 3) are those of `cardan_angles`. `translation` (frames, 3) is the place of the bone's origin,
    in `unit`. `turned_deg` is the angle of the whole turn, about whatever axis, since the first frame that has both
    bones. `states` holds the worse of the two bones' states.
    """

    bone: str
    reference: str
    angles_deg: Floats
    translation: Floats
    unit: str
    turned_deg: Floats
    states: np.ndarray


def relative_motion(poses: Mapping[str, BonePoses], bone: str, reference: str) -> RelativeMotion:
    """How `bone` moves against `reference`. Both are names in `poses`, which is `Tracks.poses`."""
    if missing := [name for name in (bone, reference) if name not in poses]:
        raise InputError(f"There is no pose of {missing[0]!r}. The rigid bones are: {', '.join(poses) or 'none'}.")
    moving, fixed = poses[bone].matrices, poses[reference].matrices
    back = fixed[:, :3, :3].transpose(0, 2, 1)
    rotations, translation = back @ moving[:, :3, :3], (back @ (moving - fixed)[:, :3, 3:])[..., 0]
    first = rotations[np.isfinite(translation[:, 0]).argmax()]
    turned_deg = np.degrees(np.arccos(np.clip(((rotations * first).sum(axis=(1, 2)) - 1) / 2, -1, 1)))
    # Only a mesh tells what the calibration's unit is.
    scales = [each.units_per_mm for each in poses.values() if np.isfinite(each.units_per_mm)]
    translation, unit = (translation / scales[0], "mm") if scales else (translation, "calibration units")
    states = np.minimum(poses[bone].states, poses[reference].states)
    return RelativeMotion(bone, reference, cardan_angles(rotations), translation, unit, turned_deg, states)


def motions_of(poses: Mapping[str, BonePoses]) -> list[RelativeMotion]:
    """The motion of each bone against the one before it."""
    return [relative_motion(poses, bone, reference) for reference, bone in pairwise(poses)]


def cardan_angles(rotations: Floats) -> Floats:
    """(frames, 3) degrees about x, then the turned y, then the turned z, for (frames, 3, 3) rotations that may be NaN.

    For a tibia against a femur, with x across the knee and z along the bones, these are Grood and Suntay's flexion,
    adduction and axial rotation, up to their signs. An angle does not jump by 360 degrees from frame to frame.
    """
    angles, known = np.full((len(rotations), 3), np.nan), np.isfinite(rotations[:, 0, 0])
    if known.any():
        with warnings.catch_warnings(action="ignore"):  # At 90 degrees about y, the other two angles merge.
            angles[known] = np.unwrap(Rotation.from_matrix(rotations[known]).as_euler("XYZ"), axis=0)
    return np.degrees(angles)
