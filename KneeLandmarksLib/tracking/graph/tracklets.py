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

_SUCCESSORS = 6
_EDGE_REWARD = 3.0
# A path's past or future counts up to this much, or long paths would outbid right ones.
_MEMORY = 6.0
_CLEAR_MARGIN = 1.5


@dataclass(frozen=True, eq=False)
class Tracklets:
    """Detections with, for each row, its tracklet's id, and its velocity (NaN if alone) over `spans` frames.

    `first` and `last` give each id's frames. `speed_px` and `acceleration_px` are typical of the clear tracklets.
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
    previous = rows.copy()
    previous[following[following != rows]] = rows[following != rows]
    ids = previous.copy()
    while (ids[ids] != ids).any():
        ids = ids[ids]
    last = frames.copy()
    np.maximum.at(last, ids, frames)
    before, after = previous[previous], following[following]
    spans = frames[after] - frames[before]
    velocities = (points[after] - points[before]) / np.where(spans > 0, spans, np.nan)[:, None, None]
    clear = spans == 4
    if clear.any():
        clear &= detections.scores >= 0.85 * np.percentile(detections.scores[clear], 90)
    speed, acceleration = detections.kind.reach_px / 4, detections.kind.reach_px / 16
    if clear.sum() >= 5:
        speed = float(np.percentile(distance(velocities[clear]), 85))
        acceleration = float(np.percentile(distance((points[after] - 2 * points + points[before])[clear]), 75)) / 4
    floor = detections.kind.precision_px
    return Tracklets(detections, frames, ids, frames, last, velocities, spans, speed + floor, acceleration + floor / 8)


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
    rows, choice = np.arange(len(points)), through.argmin(axis=1)
    best, head = through[rows, choice], heads[rows, choice]
    through[rows, choice] = np.inf
    rival_in = np.full(len(points), np.inf)
    np.minimum.at(rival_in, heads.ravel(), through.ravel())
    order = np.lexsort((best, head))
    runner_up = order[1:][head[order[1:]] == head[order[:-1]]]
    np.minimum.at(rival_in, head[runner_up], best[runner_up])
    sure = (best < 0) & (best + _CLEAR_MARGIN < np.minimum(through.min(axis=1), rival_in[head]))
    return np.where(sure, head, rows)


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
    weakness = 1 - (scores[:, None] + scores[heads]) / 2
    costs = 0.4 * np.log1p((lengths / (0.12 * kind.reach_px)) ** 2) + 2 * weakness
    costs += 6 * np.abs(scores[:, None] - scores[heads]) - _EDGE_REWARD
    return heads, np.where(lengths <= kind.reach_px, costs, np.inf)
