"""Finds a rigid bone again after an occlusion, with the paper's detector."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ...core.geometry import Floats
from ..cameras import Camera
from ..detectors.candidates import Detections
from ..detectors.learning import detect_all, learn_detectors
from ..frames import Frames, Progress
from ..points import Skeleton
from .bones import RigidBone
from .poses import Pose

# The candidates of each view that are paired, and the pairs that are given.
_CANDIDATES, _POSES = 3, 2


class BoneSearch:
    """Runs the detector over the views the first time that a bone is asked for, which in most runs is never.

    `labels_px` is (frames, views, points, 2).
    """

    def __init__(
        self,
        views: Sequence[Frames],
        cameras: Sequence[Camera],
        bones: Sequence[RigidBone],
        labels_px: Floats,
        progress: Progress,
    ) -> None:
        self._views, self._cameras, self._bones = views, cameras, list(bones)
        self._labels_px, self._progress = labels_px, progress

    def poses(self, bone: RigidBone, frame: int) -> list[Pose]:
        """Rough poses of a bone in a frame, from the pairs of candidates that its shape fits best."""
        candidates, number = [], self._bones.index(bone)
        for found in (view[number] for view in self._detections):
            rows, labelled = found.rows(frame)[:_CANDIDATES], np.subtract(found.kind.members[0], self._starts[number])
            candidates.append(np.full((len(rows), len(bone.points), 2), np.nan))
            candidates[-1][:, labelled] = found.points_px[rows]
        fits = [fit for pair in product(*candidates) if (fit := bone.pose_from(np.array(pair), self._cameras))]
        return [fit.pose for fit in sorted(fits, key=lambda fit: np.trace(fit.covariance))[:_POSES]]

    @cached_property
    def _starts(self) -> list[int]:
        """Where each bone's points begin in the list of all bones' points."""
        return np.cumsum([0, *(len(bone.points) for bone in self._bones)]).tolist()

    @cached_property
    def _detections(self) -> list[list[Detections]]:
        names = [str(number) for number in range(self._starts[-1])]
        skeleton = Skeleton(
            {
                bone.name: tuple(names[start : start + len(bone.points)])
                for bone, start in zip(self._bones, self._starts, strict=False)
            }
        )
        labels_px = self._labels_px[:, :, [point for bone in self._bones for point in bone.points]]
        # A point that the frame with most labels lacks would get a detector of its own, after those of the bones.
        detectors = [
            learn_detectors(view, names, labels_px[:, number], skeleton, check=False)[-1:]
            for number, view in enumerate(self._views)
        ]
        return detect_all(self._views, detectors, self._progress)[0]
