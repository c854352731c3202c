"""Tells beads apart after an overlap, by the neighbours that each moved with before it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .motion import neighbour_motion
from .track_graph import End, Track, TrackGraph
from .tracklets import distance

# The frames before and after an overlap that are compared, and the certainty of a link that neighbours confirm.
_BEFORE, _AFTER, _BY_NEIGHBOURS = 3, 40, 0.9


def mend_overlap(graph: TrackGraph, checked: set[tuple[Track, Track, int]]) -> list[End]:
    """Find an overlap, not yet `checked`, after which a bead moves with the neighbours of the one that vanished.

    When only one bead comes out of an overlap, its tracklet runs straight through, whichever bead it is.
    That stretch goes to the vanished bead, and what followed it is undone for both. Returns the ends (track, frame,
    direction) that must grow again: none if there is no such overlap.
    """
    for vanished, other, frame, direction in _overlaps(graph):
        if (vanished, other, frame) in checked:
            continue
        checked.add((vanished, other, frame))
        labelled = np.isfinite(graph.labels_px[:, other.view, [*vanished.points, *other.points], 0])
        tail = np.arange(graph.count)[frame::direction][1:]
        tail = tail[np.cumsum(labelled[tail].any(axis=1)) == 0]
        if len(taken := _better_explained(graph, vanished, other, frame, tail[:_AFTER])):
            rows = other.rows[taken]
            for track in (vanished, other):
                graph.clear(track, tail)
            return [(vanished, graph.link(vanished, frame, rows, _BY_NEIGHBOURS), direction), (other, frame, direction)]
    return []


def confirm_beads(graph: TrackGraph) -> None:
    """Raise the certainty of a link into a merged spot, if the bead then moves as its neighbours predict."""
    for track in graph.tracks:
        if track.kind.beads:
            for frame, crossed, certainty in track.links:
                if certainty < _BY_NEIGHBOURS and _goes_as_expected(graph, track, frame, crossed[0] - frame):
                    certainty = _BY_NEIGHBOURS
                track.certainty[crossed] = min(track.certainty[frame], certainty)


def _goes_as_expected(graph: TrackGraph, track: Track, frame: int, direction: int) -> bool:
    frames, bead = np.arange(graph.count)[frame::direction][1 : _AFTER + 1], track.points[0]
    beads = graph.beads_px[:, track.view].copy()
    beads[frames, bead] = np.nan
    if not (guess := neighbour_motion(beads, bead, frame, frames)):
        return False
    expected, same_px = track.points_px[frame] + guess[0], track.kind.same_px
    nearest = np.fmin.reduce(np.linalg.norm(beads[frames] - track.points_px[frames], axis=-1), axis=1)
    told = np.flatnonzero(nearest > 2.5 * same_px)[:5]
    missed = np.linalg.norm(track.points_px[frames[told], 0] - expected[told], axis=-1)
    return len(told) >= 3 and bool((missed < np.minimum(0.4 * nearest[told], 2 * same_px)).all())


def _overlaps(graph: TrackGraph) -> Iterator[tuple[Track, Track, int, int]]:
    """Each bead whose track, followed away from its label, breaks off beside another's."""
    beads = [track for track in graph.tracks if track.kind.beads]
    for track in beads:
        labelled = np.flatnonzero(np.isfinite(graph.labels_px[:, track.view, track.points[0], 0]))
        for edge in np.flatnonzero(np.diff(track.placed)).tolist():
            frame, direction = (edge, 1) if track.placed[edge] else (edge + 1, -1)
            if (frame - labelled[np.abs(labelled - frame).argmin()]) * direction < 0:
                continue
            near_px = 2.5 * track.kind.same_px + track.tracklets.speed_px
            for other in beads:
                beside = distance(other.points_px[frame] - track.points_px[frame]) < near_px
                if beside and other is not track and other.tracklets is track.tracklets:
                    yield track, other, frame, direction


def _better_explained(graph: TrackGraph, vanished: Track, other: Track, frame: int, frames: np.ndarray) -> np.ndarray:
    """The first of `frames` in which `other` is clearly where `vanished` should be, and not where it should itself."""
    if not len(frames):
        return frames
    direction = frames[0] - frame
    # Just before an overlap, each bead's position is already pulled toward the other's.
    start = frame - _BEFORE * direction
    start = start if 0 <= start < graph.count and vanished.placed[start] and other.placed[start] else frame
    route, expected = np.arange(start + direction, frames[-1] + direction, direction), []
    for track, rival in ((vanished, other), (other, vanished)):
        beads = graph.beads_px[:, track.view].copy()
        beads[:, rival.points[0]] = beads[frames, track.points[0]] = np.nan
        if not (guess := neighbour_motion(beads, track.points[0], start, route)):
            return frames[:0]
        expected.append(track.points_px[start] + guess[0][-len(frames) :, None])
    apart = distance(expected[0] - expected[1]) > 2 * other.kind.same_px
    told = np.flatnonzero(apart & other.placed[frames])[:5]
    theirs, own = (distance(other.points_px[frames[told]] - place[told]) for place in expected)
    return frames[told] if len(told) >= 3 and (theirs < 0.4 * own).all() else frames[:0]
