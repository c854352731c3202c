"""Stage one: short, sure pieces of track, by shortest paths through the detections (the paper's section 4.2).

The paper takes the shortest path out of the graph and starts again, which is quadratic in the frames. One pass in
each direction gives the shortest path through every edge at once. An edge is kept if its path is clearly shorter
than any other through either of its detections, so tracklets end where things meet, and stage two decides.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats
from ..detectors.candidates import Detections

# Edges from each detection, and what an edge earns: a link between weak or distant detections costs more than that.
_SUCCESSORS, _EDGE_REWARD = 6, 3.2
# A path's past or future counts up to this much, or long paths would outbid right ones.
_MEMORY = 6.0
# A rival path within this cost, or a score that jumps by more than this, ends a tracklet.
_CLEAR_MARGIN, _LARGEST_SCORE_CHANGE = 1.5, 0.2


@dataclass(frozen=True, eq=False)
class Tracklets:
    """Detections with, for each row, its tracklet's id, and its velocity (NaN if alone) over `spans` frames.

    `first` and `last` give each id's frames. `speed_px` and `acceleration_px` describe the clear tracklets.
    """

    detections: Detections
    frames: np.ndarray
    ids: np.ndarray
    first: np.ndarray
    last: np.ndarray
    velocities_px: Floats
    spans: np.ndarray
    speed_px: float
    acceleration_px: float


def distance(difference_px: Floats) -> Floats:
    """The root mean square over (..., points, 2). For a bone it holds the paper's spatial and angular distances."""
    return np.sqrt((difference_px**2).sum(axis=(-1, -2)) / difference_px.shape[-2])


def extract_tracklets(detections: Detections) -> Tracklets:
    """Join the detections of neighbouring frames wherever there is no doubt."""
    points, frames = detections.points_px, detections.frames
    rows = np.arange(len(points))
    following = _sure_edges(detections)
    previous = _reversed(following)
    speed, acceleration = _typical_motion(detections, previous, following)
    # One thing may vanish just as another appears. The edge between them is a leap, with a bend at each end.
    bends = distance(points[following] - 2 * points + points[previous])
    bends[(previous == rows) | (following == rows)] = np.nan
    leaps = np.fmin(bends, bends[following]) > 4 * acceleration + 6 * detections.kind.precision_px
    following = np.where(leaps, rows, following)
    previous = _reversed(following)
    ids = previous.copy()
    while (ids[ids] != ids).any():
        ids = ids[ids]
    last = frames.copy()
    np.maximum.at(last, ids, frames)
    before, after = previous[previous], following[following]
    spans = frames[after] - frames[before]
    velocities = (points[after] - points[before]) / np.where(spans > 0, spans, np.nan)[:, None, None]
    return Tracklets(detections, frames, ids, frames, last, velocities, spans, speed, acceleration)


def _reversed(following: np.ndarray) -> np.ndarray:
    previous = np.arange(len(following))
    tails = np.flatnonzero(following != previous)
    previous[following[tails]] = tails
    return previous


def _typical_motion(detections: Detections, previous: np.ndarray, following: np.ndarray) -> tuple[float, float]:
    """A high typical speed and acceleration, among the detections that score as well as the labelled things should."""
    points, scores, kind = detections.points_px, detections.scores, detections.kind
    rows, expected = np.arange(len(points)), len(kind.members) * (len(detections.starts) - 1)
    clear = (previous != rows) & (following != rows) & (scores >= np.sort(scores)[-expected:].min(initial=np.inf))
    if clear.sum() < 5:
        return kind.reach_px / 4, kind.reach_px / 8
    speed = np.percentile(distance((points[following] - points)[clear]), 95)
    bend = np.percentile(distance((points[following] - 2 * points + points[previous])[clear]), 90)
    wide = distance((points[following[following]] - 2 * points + points[previous[previous]])[clear]) / 4
    # From frame to frame, slow motion is lost in the detector's noise; over four frames, fast motion is missed.
    acceleration = max(np.percentile(wide, 60), bend - 3 * kind.precision_px)
    return float(speed + kind.precision_px), float(acceleration + kind.precision_px / 8)


def _sure_edges(detections: Detections) -> np.ndarray:
    """For each row, the row that follows it, or itself."""
    heads, costs = _edges(detections)
    points, kind = detections.points_px.astype(np.float32), detections.kind
    steps = points[heads] - points[:, None]
    speeds = distance(steps)
    spans = [slice(*pair) for pair in zip(detections.starts[:-1], detections.starts[1:], strict=True)]
    turns = np.empty((*heads.shape, _SUCCESSORS), np.float32)
    past, future = np.zeros(heads.shape), np.zeros(heads.shape)
    for span in reversed(spans):
        allowed = 3 * kind.precision_px + 0.2 * (speeds[span, :, None] + speeds[heads[span]])
        turns[span] = 2 * np.log1p((distance(steps[heads[span]] - steps[span, :, None]) / allowed) ** 2)
        future[span] = np.clip((turns[span] + costs[heads[span]] + future[heads[span]]).min(axis=-1), -_MEMORY, 0)
    for span in spans:
        arriving = np.maximum((past[span] + costs[span])[..., None] + turns[span], -_MEMORY)
        np.minimum.at(past, heads[span].ravel(), arriving.reshape(-1, _SUCCESSORS))
    through = past + costs + future
    best_in = np.full(len(points), np.inf)
    np.minimum.at(best_in, heads.ravel(), through.ravel())
    # An edge is wanted by its tail, or by its head, if that detection has no clearly better one.
    by_tail = through < through.min(axis=1, keepdims=True) + _CLEAR_MARGIN
    by_head = through < best_in[heads] + _CLEAR_MARGIN
    wanted = by_tail & by_head & (through < 0)
    alone = (
        wanted
        & (wanted.sum(axis=1, keepdims=True) == 1)
        & (np.bincount(heads[wanted], minlength=len(heads))[heads] == 1)
    )
    return np.where(alone.any(axis=1), (heads * alone).sum(axis=1), np.arange(len(heads)))


def _edges(detections: Detections) -> tuple[np.ndarray, Floats]:
    """Each row's nearest rows in the next frame, and the cost of going there: distance and scores."""
    points, scores, kind = detections.points_px, detections.scores, detections.kind
    heads = np.repeat(np.arange(len(points))[:, None], _SUCCESSORS, axis=1)
    lengths = np.full(heads.shape, np.inf)
    for frame in range(len(detections.starts) - 2):
        tails, following = detections.rows(frame), detections.rows(frame + 1)
        apart = distance(points[tails, None] - points[following])
        # Weak candidates nearby must not crowd out a strong one that has moved far.
        nearest = np.argsort(apart * (1 + 6 * np.abs(scores[tails, None] - scores[following])), axis=1)[:, :_SUCCESSORS]
        heads[tails, : nearest.shape[1]] = following[nearest]
        lengths[tails, : nearest.shape[1]] = np.take_along_axis(apart, nearest, axis=1)
    clear = np.percentile(scores, 95) if len(scores) else 1.0
    weakness = np.maximum(1 - (scores[:, None] + scores[heads]) / (2 * clear), 0)
    costs = 0.4 * np.log1p((lengths / (0.12 * kind.reach_px)) ** 2) + 4.5 * weakness
    change = np.abs(scores[:, None] - scores[heads])
    allowed = (lengths <= kind.reach_px) & (change <= _LARGEST_SCORE_CHANGE)
    return heads, np.where(allowed, costs + 6 * change - _EDGE_REWARD, np.inf)
