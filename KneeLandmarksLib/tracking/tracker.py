"""Tracking from start to finish, and again after a correction."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from .appearance.priors import PRIORS
from .cameras import Camera, triangulate
from .checks import check_cameras, check_labels, reprojection_notes
from .detectors.knees import are_corrections
from .frames import Frames, Progress, check_views, quiet, with_cause
from .image_tracker import ImageTracker
from .points import Labels, Skeleton, State, Tracks
from .rigid.beaded import is_beaded, poses_from_beads
from .rigid.bones import RigidBone, rigid_bones
from .rigid.passes import FollowedBone, follow_bones

if TYPE_CHECKING:
    from ..inference.model import Model


class Tracker:
    """Tracks points through one or two views, and keeps its detections for the next call.

    `skeleton` names the bones and the torso, and holds any meshes; other points need nothing. `cameras` calibrates two
    views, in which each bone of three or more points is then a rigid body. `priors` are those of the appearance model.
    `model` is the knee network for tracking without labels; None is the bundled one.
    """

    def __init__(
        self,
        views: Sequence[Frames],
        *,
        skeleton: Skeleton | None = None,
        cameras: Sequence[Camera] | None = None,
        priors: Collection[str] = PRIORS,
        model: Model | None = None,
    ) -> None:
        check_views(views)
        if unknown := set(priors) - set(PRIORS):
            raise InputError(f"There is no prior {', '.join(sorted(unknown))}. Choose from: {', '.join(PRIORS)}.")
        self.views, self.skeleton, self.cameras = tuple(views), skeleton or Skeleton(), tuple(cameras or ())
        self.priors, self._model = priors, model
        self._in_images = ImageTracker(self.views, self.cameras, model)
        self._followed: tuple[bytes, list[FollowedBone], list[list[int]]] | None = None

    def track(self, labels: Labels | None = None, *, progress: Progress = quiet, relearn: bool = False) -> Tracks:
        """Track the labelled points or, without `labels`, the knees. Labels named as the knees' points correct those.

        A later call whose labels only add to the first call's, such as `labels.with_frame(...)`, uses the cached
        detections and takes seconds, but rigid bones whose labels changed are followed anew. `relearn` learns from all
        the labels and reads every frame again. `progress` is told of each step.
        """
        if relearn:
            self._in_images, self._followed = ImageTracker(self.views, self.cameras, self._model), None
        if labels is not None:
            check_labels(labels, self.views)
        if labels is None or are_corrections(labels.names, self._model):
            check_cameras(self.cameras, self.views, None)
            tracks, unreadable = self._in_images.track_knees(labels or Labels(()), progress), self._in_images.unreadable
        else:
            tracks, unreadable = self._track_labels(labels, progress)
        notes = [
            with_cause(f"{view.name}: frame(s) {_ranges(frames)} could not be decoded.", view)
            for view, frames in zip(self.views, unreadable, strict=True)
            if frames
        ]
        notes += tracks.notes
        if self.cameras:
            points_3d, reprojection_px = triangulate(self.cameras, tracks.points_px)
            tracks = replace(tracks, points_3d=points_3d, reprojection_px=reprojection_px, cameras=self.cameras)
            notes += reprojection_notes(tracks.names, reprojection_px, self.views)
        return replace(tracks, notes=tuple(notes))

    def _track_labels(self, labels: Labels, progress: Progress) -> tuple[Tracks, list[list[int]]]:
        """The tracks, and each view's frames that could not be decoded."""
        names, labels_px = labels.names, labels.as_array(self.views[0].count, len(self.views))
        self.skeleton.check(names)
        check_cameras(self.cameras, self.views, labels_px)
        bones = rigid_bones(self.skeleton, names, labels_px, self.cameras)
        if not bones:
            tracks = self._in_images.track_labels(names, labels_px, self.skeleton, self.priors, progress)
            return tracks, self._in_images.unreadable
        beaded = [bone for bone in bones if is_beaded(bone, self.views, labels_px)]
        by_edges = [bone for bone in bones if bone not in beaded]
        followed, unreadable = self._follow(by_edges, labels_px, progress) if by_edges else ([], [])
        results = dict(zip(by_edges, followed, strict=True))
        parts: list[tuple[list[int], FollowedBone | Tracks]] = [(bone.points, results[bone]) for bone in by_edges]
        rigid_names, notes = {bone.name for bone in bones}, []
        rest = Skeleton(
            {name: bone for name, bone in self.skeleton.bones.items() if name not in rigid_names}, self.skeleton.torso
        )
        placed = {names[point] for bone in by_edges for point in bone.points}.difference(*rest.parts.values())
        if others := [point for point, name in enumerate(names) if name not in placed]:
            own = tuple(names[point] for point in others)
            tracks = self._in_images.track_labels(own, labels_px[:, :, others], rest, self.priors, progress)
            parts, notes, unreadable = [*parts, (others, tracks)], list(tracks.notes), self._in_images.unreadable
        tracks, poses = _merged(names, labels_px, parts), {}
        for bone in bones:
            of_bone = tracks.points_px[:, :, bone.points], tracks.states[:, :, bone.points]
            poses[bone.name] = (
                results[bone].poses if bone in results else poses_from_beads(bone, *of_bone, self.cameras)
            )
        notes += [_lost_note(name, pose.states) for name, pose in poses.items() if (pose.states == State.LOST).any()]
        return replace(tracks, poses=poses, notes=tuple(notes)), unreadable

    def _follow(
        self, bones: list[RigidBone], labels_px: Floats, progress: Progress
    ) -> tuple[list[FollowedBone], list[list[int]]]:
        points = sorted({point for bone in bones for point in bone.points})
        key = repr([(bone.name, bone.points) for bone in bones]).encode() + labels_px[:, :, points].tobytes()
        if not self._followed or self._followed[0] != key:
            self._followed = key, *follow_bones(self.views, self.cameras, bones, labels_px, progress)
        return self._followed[1:]


def track(
    views: Sequence[Frames],
    labels: Labels | None = None,
    *,
    skeleton: Skeleton | None = None,
    cameras: Sequence[Camera] | None = None,
    progress: Progress = quiet,
) -> Tracks:
    """Track the labelled points through one or two `views` or, without `labels`, the knees.

    `skeleton`, `cameras` and `progress` are as for `Tracker`, which can also track again after a correction.
    """
    return Tracker(views, skeleton=skeleton, cameras=cameras).track(labels, progress=progress)


def _ranges(frames: list[int]) -> str:
    """Rising indices as frame numbers from 1, such as "3, 19-27"."""
    runs = np.split(np.add(frames, 1), np.flatnonzero(np.diff(frames) > 1) + 1)
    return textwrap.shorten(", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs), 80)


def _lost_note(bone: str, states: np.ndarray) -> str:
    frames = _ranges(np.flatnonzero(states == State.LOST).tolist())
    return f"The pose of {bone} is too uncertain in frame(s) {frames}. Label one of those in both views."


def _merged(
    names: tuple[str, ...], labels_px: Floats, parts: Sequence[tuple[list[int], FollowedBone | Tracks]]
) -> Tracks:
    """All points' tracks from those of some. A label counts first, and then the surest part that has the point."""
    labelled = np.isfinite(labels_px[..., 0])
    estimates_px, states = labels_px.copy(), np.where(labelled, State.SEEN, State.LOST).astype(np.uint8)
    confidence = np.where(labelled, 1.0, -1.0)
    for points, part in parts:
        surer = part.confidence > confidence[:, :, points]
        estimates_px[:, :, points] = np.where(surer[..., None], part.estimates_px, estimates_px[:, :, points])
        states[:, :, points] = np.where(surer, part.states, states[:, :, points])
        confidence[:, :, points] = np.maximum(part.confidence, confidence[:, :, points])
    return Tracks(names, estimates_px, states, confidence, labelled)
