"""Finding and undoing the stretches in which a bone's track has slipped along its shaft."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .board import Board, End, Track
from .rigidity import fit_rigidity

# Squared deviations of a bone's length: a slip reaches the first, and lasts while it is above the second.
_SLIP, _DOUBT = 16, 4


def undo_slips(board: Board) -> list[End]:
    """Learn the bones' lengths from the board, which then holds further detections to them, and clear the stretches
    that break them. Returns the ends that must grow again."""
    first, second = (
        [track for track in board.tracks if track.view == view and len(track.points) == 2] for view in (0, 1)
    )
    pairs = [(one, other) for one in first for other in second if one.points == other.points]
    if not board.epipolar or not pairs:
        return []
    ends = []
    labelled = np.isfinite(board.labels_px[..., 0])
    bones = [
        (one.points_px, other.points_px, np.asarray(labelled[:, :, one.points].any(axis=(1, 2))))
        for one, other in pairs
    ]
    for (one, other), bone, rigidity in zip(pairs, bones, fit_rigidity(board.epipolar, bones), strict=True):
        if rigidity is None:
            continue
        board.rigid |= {one: (other, rigidity), other: (one, rigidity)}
        deviation = np.nan_to_num(rigidity.deviation(one.points_px, other.points_px))
        deviation[bone[2]] = 0
        for (run,) in ndimage.find_objects(ndimage.label(deviation > _DOUBT)[0]):
            frames = np.arange(board.count)[run]
            if (deviation[frames] > _SLIP).sum() >= 2:
                # The view at fault is the one that offers a detection of the right length. Failing that, both
                # stay empty: alone, either would take its old detections again.
                offers = [_offers(board, track, frames) for track in (one, other)]
                if min(offers) < 0.7 * max(offers):
                    ends += _cut(board, one if offers[0] > offers[1] else other, frames)
                    continue
                for track in (one, other):
                    ends += _cut(board, track, frames)
                    track.decided[frames] = True
    return ends


def _offers(board: Board, track: Track, frames: np.ndarray) -> float:
    """The summed best scores of detections that keep one end of the bone where it is, and give it its length."""
    detections = track.tracklets.detections
    rows = detections.rows(frames[0], frames[-1])
    when, points = track.tracklets.frames[rows], detections.points_px[rows]
    shares_an_end = np.linalg.norm(points - track.points_px[when], axis=-1).min(axis=1) < detections.kind.same_px
    best = np.zeros(board.count)
    np.maximum.at(best, when, detections.scores[rows] * shares_an_end * (board.stretch(track, when, points) < _DOUBT))
    return float(best.sum())


def _cut(board: Board, track: Track, frames: np.ndarray) -> list[End]:
    board.clear(track, frames)
    placed = np.flatnonzero(track.placed)
    before, after = placed[placed < frames[0]], placed[placed > frames[-1]]
    return [(track, int(frame), 1) for frame in before[-1:]] + [(track, int(frame), -1) for frame in after[:1]]
