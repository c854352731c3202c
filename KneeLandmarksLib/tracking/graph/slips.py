"""Finding and undoing the stretches in which a bone's track has slipped along its shaft."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .rigidity import fit_rigidity
from .track_graph import End, Track, TrackGraph

# Squared deviations of a bone's length: a slip reaches the first, and lasts while it is above the second.
_SLIP, _DOUBT = 16, 4


def undo_slips(graph: TrackGraph) -> list[End]:
    """Fit each bone's true length, and clear the stretches that break it. Returns the ends that must grow again."""
    first, second = (
        [track for track in graph.tracks if track.view == view and len(track.points) == 2] for view in (0, 1)
    )
    pairs = [(one, other) for one in first for other in second if one.points == other.points]
    if not graph.epipolar or not pairs:
        return []
    ends = []
    labelled = np.isfinite(graph.labels_px[..., 0])
    bones = [
        (one.points_px, other.points_px, np.asarray(labelled[:, :, one.points].any(axis=(1, 2))))
        for one, other in pairs
    ]
    for (one, other), bone, rigidity in zip(pairs, bones, fit_rigidity(graph.epipolar, bones), strict=True):
        if rigidity is None:
            continue
        graph.rigid |= {one: (other, rigidity), other: (one, rigidity)}
        deviation = np.nan_to_num(rigidity.deviation(one.points_px, other.points_px))
        deviation[bone[2]] = 0
        for (run,) in ndimage.find_objects(ndimage.label(deviation > _DOUBT)[0]):
            frames = np.arange(graph.count)[run]
            if (deviation[frames] > _SLIP).sum() >= 2:
                # The view at fault is the one that offers a detection of the right length. Failing that, both
                # stay empty: alone, either would take its old detections again.
                offers = [_alternative_score(graph, track, frames) for track in (one, other)]
                if min(offers) < 0.7 * max(offers):
                    ends += _cut(graph, one if offers[0] > offers[1] else other, frames)
                    continue
                for track in (one, other):
                    ends += _cut(graph, track, frames)
                    track.decided[frames] = True
    return ends


def _alternative_score(graph: TrackGraph, track: Track, frames: np.ndarray) -> float:
    """The summed best scores of detections that keep one end of the bone where it is, and give it its length."""
    detections = track.tracklets.detections
    rows = detections.rows(frames[0], frames[-1])
    when, points = track.tracklets.frames[rows], detections.points_px[rows]
    shares_an_end = np.linalg.norm(points - track.points_px[when], axis=-1).min(axis=1) < detections.kind.same_px
    best = np.zeros(graph.count)
    np.maximum.at(best, when, detections.scores[rows] * shares_an_end * (graph.stretch(track, when, points) < _DOUBT))
    return float(best.sum())


def _cut(graph: TrackGraph, track: Track, frames: np.ndarray) -> list[End]:
    graph.clear(track, frames)
    placed = np.flatnonzero(track.placed)
    before, after = placed[placed < frames[0]], placed[placed > frames[-1]]
    return [(track, int(frame), 1) for frame in before[-1:]] + [(track, int(frame), -1) for frame in after[:1]]
