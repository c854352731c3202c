"""Tracks things by their look in each image, as the paper does: detect, link, smooth, and fit an appearance model.

This serves beads, knees, single points, the torso, and bones that are not followed as rigid wide_parts in 3D.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.geometry import Floats
from .appearance.augmented import AugmentedModel, training_frames
from .cameras import Camera
from .detectors.knees import KneeCandidates, propose_knees
from .detectors.learning import detect_all, learn_detectors
from .epipolar import Epipolar, fit_epipolar
from .frames import Frames, Progress, inside
from .graph.linking import link_tracklets
from .graph.track_graph import Track, TrackGraph
from .graph.tracklets import Tracklets, extract_tracklets
from .points import Labels, Skeleton, State, Tracks
from .smoothing import Estimate, smooth
from .verification import verify
from .wide_parts import WidePart, fit_wide_parts

if TYPE_CHECKING:
    from ..inference.model import Model

# Below this, which of two things a track follows is little better than a guess.
_LEAST_CERTAINTY = 0.6
_IN_PLANE_NOTE = (
    "One view hardly shows a turn out of its plane. A bone's inferred points are right only if it makes none: "
    "label a distant frame too, or give two calibrated views."
)


@dataclass(eq=False)
class _Cache:
    """The cached detections and appearance model, and the labels that they were learned from."""

    names: tuple[str, ...]
    labels_px: Floats
    tracklets: list[list[Tracklets]]
    unreadable: list[list[int]]
    knees: KneeCandidates | None = None
    appearance: AugmentedModel | None = None


class ImageTracker:
    """Keeps its detections from one call to the next. The arguments are those of `Tracker`."""

    def __init__(self, views: Sequence[Frames], cameras: Sequence[Camera], model: Model | None) -> None:
        self.views, self.cameras, self._model = views, cameras, model
        self.skeleton = Skeleton()
        self._learned: _Cache | None = None

    @property
    def unreadable(self) -> list[list[int]]:
        """Each view's frames that could not be decoded."""
        return self._learned.unreadable if self._learned else [[] for _ in self.views]

    def track_knees(self, corrections: Labels, progress: Progress) -> Tracks:
        """Track the knees that the network finds."""
        learned = self._learned if self._learned and self._learned.knees else self._learn_knees(progress)
        assert learned.knees
        labels_px = learned.knees.with_all_points(corrections).as_array(self.views[0].count, len(self.views))
        return self._track(learned, labels_px, (), progress)

    def track_labels(
        self, names: tuple[str, ...], labels_px: Floats, skeleton: Skeleton, priors: Collection[str], progress: Progress
    ) -> Tracks:
        """Track the points of (frames, views, points, 2) labels."""
        learned = self._learned
        if not (learned and skeleton == self.skeleton and _cache_is_valid(learned, names, labels_px)):
            self.skeleton, self._learned = skeleton, None
            learned = self._learn(names, labels_px, progress)
        return self._track(learned, labels_px, priors, progress)

    def _track(self, learned: _Cache, labels_px: Floats, priors: Collection[str], progress: Progress) -> Tracks:
        labelled = np.isfinite(labels_px[..., 0])
        graph, epipolar = self._link(learned, labels_px, progress)
        points, frames = ([], []) if learned.knees else _modelled(learned, graph)
        # An appearance model learns from the labels how a body's points shift. Without one, geometry has to tell.
        wide_parts = {} if frames else fit_wide_parts(graph, epipolar)
        estimate = smooth(graph, epipolar, wide_parts)
        if frames and learned is not self._learned:
            learned.appearance = self._learn_appearance(learned, points, frames, estimate)
        self._learned = learned
        if learned.appearance:
            estimate = learned.appearance.improve(estimate, labelled, epipolar, priors, progress)
        tracks = self._assign_states(learned, graph, wide_parts, estimate, labelled)
        if learned.knees:
            rows = learned.knees.measurements(graph, self.views, tracks.states != State.LOST)
            return replace(tracks, measurements=tuple(rows))
        return self._verified(tracks, graph, epipolar, progress)

    def _verified(self, tracks: Tracks, graph: TrackGraph, epipolar: Epipolar | None, progress: Progress) -> Tracks:
        """Hold single points, and those of wide bones, against their labelled look.

        A wide bone's outline holds its points only while it moves in the image plane. It cannot do that in two views,
        and has not if the distances between its labels change.
        """
        alone, in_plane, held = np.zeros((3, *tracks.states.shape[1:]), bool)
        torso = {tracks.names.index(name) for name in self.skeleton.torso}
        for track in graph.tracks:
            where = track.view, track.points
            if len(track.points) == 1 and not track.kind.beads:
                alone[where] = True
            elif track.kind.wide and not torso.issuperset(track.points):
                turns = len(self.views) == 2 or _changes_shape(graph.labels_px[:, *where], track.kind.same_px)
                (alone if turns else in_plane)[where] = True
            else:
                held[where] = True
        alone, in_plane = alone & ~held, in_plane & ~held
        if not (alone | in_plane).any():
            return tracks
        tracks = verify(tracks, alone, in_plane, self.views, epipolar, progress)
        return replace(tracks, notes=(*tracks.notes, _IN_PLANE_NOTE)) if in_plane.any() else tracks

    def _learn(self, names: tuple[str, ...], labels_px: Floats, progress: Progress) -> _Cache:
        detectors = []
        for number, view in enumerate(self.views):
            progress("Learning", number, len(self.views))
            detectors.append(learn_detectors(view, names, labels_px[:, number], self.skeleton))
        progress("Learning", len(self.views), len(self.views))
        detections, unreadable = detect_all(self.views, detectors, progress)
        return _Cache(names, labels_px, [list(map(extract_tracklets, kinds)) for kinds in detections], unreadable)

    def _learn_knees(self, progress: Progress) -> _Cache:
        knees = propose_knees(self.views, self._model, progress)
        tracklets = [list(map(extract_tracklets, kinds)) for kinds in knees.detections]
        return _Cache(knees.names, knees.seeds_px, tracklets, knees.unreadable, knees)

    def _link(self, learned: _Cache, labels_px: Floats, progress: Progress) -> tuple[TrackGraph, Epipolar | None]:
        if learned.knees:
            # Nothing says which knee of one view is which of the other, so the views do not guide each other.
            graph = TrackGraph(learned.tracklets, np.where(np.isfinite(labels_px), labels_px, learned.labels_px), None)
            link_tracklets(graph, progress)
            graph.labels_px = labels_px
            return graph, None
        graph = TrackGraph(learned.tracklets, labels_px, self._epipolar(labels_px))
        link_tracklets(graph, progress)
        epipolar = graph.epipolar
        if not self.cameras:  # The tracks cover far more of the field than the labels do.
            epipolar = self._epipolar(graph.sure_points_px()) or epipolar
        return graph, epipolar

    def _epipolar(self, points_px: Floats) -> Epipolar | None:
        if len(self.views) < 2:
            return None
        if self.cameras:
            return Epipolar.from_cameras(*self.cameras)
        size = max(self.views[0].shape)
        return fit_epipolar(points_px[:, 0], points_px[:, 1], scale=size, noise_px=size / 1000)

    def _learn_appearance(
        self, learned: _Cache, points: list[int], frames: list[int], estimate: Estimate
    ) -> AugmentedModel:
        index = learned.names.index
        bones = [(index(bone[0]), index(bone[1])) for bone in self.skeleton.bones.values() if len(bone) == 2]
        return AugmentedModel(self.views, frames, estimate, points, list(map(index, self.skeleton.torso)), bones)

    def _assign_states(
        self,
        learned: _Cache,
        graph: TrackGraph,
        wide_parts: dict[Track, WidePart],
        estimate: Estimate,
        labelled: np.ndarray,
    ) -> Tracks:
        """Say of each point whether it is seen, inferred or lost."""
        tolerance_px = np.ones(labelled.shape[1:])
        for track in graph.tracks:
            tolerance_px[track.view, track.points] = track.kind.same_px
        for track, part in wide_parts.items():
            tolerance_px[track.view, track.points] = part.tolerance_px
        in_field = np.stack([inside(estimate.points_px[:, n], view.shape) for n, view in enumerate(self.views)], axis=1)
        relative_error = np.nan_to_num(estimate.spread_px / tolerance_px, nan=np.inf)
        held = labelled | (
            in_field & (estimate.certainty >= _LEAST_CERTAINTY) & (estimate.seen | (relative_error <= 1))
        )
        states = np.where(held, np.where(estimate.seen, State.SEEN, State.INFERRED), State.LOST).astype(np.uint8)
        quality = np.where(estimate.seen, 0.5 + 0.5 * estimate.clarity**2, 0.5) / (1 + 3 * relative_error**2)
        confidence = np.where(labelled, 1.0, held * estimate.certainty * quality)
        notes = []
        for view, known in zip(self.views, np.isfinite(estimate.points_px[0, ..., 0]), strict=True):
            if missing := [name for name, there in zip(learned.names, known, strict=True) if not there]:
                cause = "no knee was found for" if learned.knees else "there is no label for"
                notes.append(f"{view.name}: {cause} {', '.join(missing)}, lost throughout.")
        return Tracks(learned.names, estimate.points_px, states, confidence, labelled, notes=tuple(notes))


def _changes_shape(labels_px: Floats, tolerance_px: float) -> bool:
    """Whether a distance between a bone's (frames, points, 2) labels differs from one labelled frame to another."""
    labelled = labels_px[np.isfinite(labels_px).any(axis=(1, 2))]
    distances = np.ma.masked_invalid(np.linalg.norm(labelled[:, :, None] - labelled[:, None], axis=-1))
    return bool(np.ma.ptp(distances, axis=0).max() > tolerance_px)


def _modelled(learned: _Cache, graph: TrackGraph) -> tuple[list[int], list[int]]:
    """The points of an appearance model, and the frames to learn it from: none if too few are labelled."""
    beads = {track.points[0] for track in graph.tracks if track.kind.beads}
    everywhere = np.isfinite(learned.labels_px[..., 0]).any(axis=0).all(axis=0)
    points = [point for point in np.flatnonzero(everywhere).tolist() if point not in beads]
    readable = learned.labels_px.copy()
    readable[[frame for frames in learned.unreadable for frame in frames]] = np.nan
    return points, training_frames(readable, points)


def _cache_is_valid(learned: _Cache, names: tuple[str, ...], labels_px: Floats) -> bool:
    """Whether the labels have the same points, and still hold all that the detectors learned from."""
    if names != learned.names or learned.knees:
        return False
    used = np.isfinite(learned.labels_px)
    same_points = np.array_equal(used.any(axis=0), np.isfinite(labels_px).any(axis=0))
    return same_points and np.allclose(labels_px[used], learned.labels_px[used], rtol=0, atol=0.01)
