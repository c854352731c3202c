"""Bones whose points are implanted beads. Beads are found far more exactly than edges, so they give the pose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.geometry import Floats
from ..cameras import Camera
from ..detectors.beads import find_spots
from ..frames import Frames, read_checked
from ..points import BonePoses, State
from .bones import RigidBone


def is_beaded(bone: RigidBone, views: Sequence[Frames], labels_px: Floats) -> bool:
    """Whether a bone has no mesh, and a bead under each of its (frames, views, all points, 2) labels."""
    labels = labels_px[:, :, bone.points]
    index = int(np.isfinite(labels).sum(axis=(1, 2, 3)).argmax())
    for view, points in zip(views, labels[index], strict=True):
        if bone.surface or (frame := next(read_checked(view, [index]))) is None:
            return False
        labelled = {number: [(frame, point)] for number, point in enumerate(points) if np.isfinite(point[0])}
        if len(find_spots(labelled)) < len(labelled):
            return False
    return True


def poses_from_beads(bone: RigidBone, points_px: Floats, states: np.ndarray, cameras: Sequence[Camera]) -> BonePoses:
    """The poses that fit a bone's own (frames, views, points, 2) tracks, which are NaN where they are lost."""
    count = len(points_px)
    matrices, error_px = np.full((count, 4, 4), np.nan), np.full(count, np.nan)
    for frame, points in enumerate(points_px):
        if estimate := bone.pose_from(points, cameras):
            matrices[frame], error_px[frame] = (
                bone.matrix(estimate.pose),
                estimate.project(cameras, bone.shape)[1].max(),
            )
    in_sight = (states == State.SEEN).all(axis=1).sum(axis=1) >= 3
    own = np.where(np.isnan(error_px), State.LOST, np.where(in_sight, State.SEEN, State.INFERRED)).astype(np.uint8)
    return BonePoses(matrices, bone.units_per_mm, own, error_px, *np.full((2, count, len(cameras)), np.nan))
