"""Stage two: link tracklets into tracks, across gaps, outward from the labelled frames.

Each open end of a track finds its shortest path through the tracklets ahead. The clearest links are made first.
A doubtful one waits, and is then settled by what the others have claimed: the same bone in the other view, the
bone that shares its joint, its twin, or the beads around it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats
from ..frames import Progress, quiet
from .breaks import undo_to_weakest_links
from .motion import GATE, Dynamics, Motion, neighbour_motion
from .overlaps import confirm_beads, mend_overlap
from .slips import undo_slips
from .track_graph import End, Track, TrackGraph

# Frames to look ahead: the nearest horizon that holds a path is used.
_HORIZONS = (32, 128, 1024)
# A path may change tracklets this often. The search is quadratic in the pieces.
_PIECE_FRAMES, _MOST_PIECES = 8, 60
# Costs are negative log odds. A clear frame earns the reward, and a lead of the margin (98 %) is linked at once.
_REWARD, _CLEAR_MARGIN = 0.35, 4.0
# A bone that is longer or shorter by this factor than it has ever been is likely a stretch of its shaft.
_NEW_LENGTH = 1.12
# A path should lead to the next decided stretch, but not at any price: that stretch may be the one astray.
_MISSED_GOAL = 2.0


@dataclass(frozen=True, eq=False)
class _Link:
    """The next detections for an end. `margin` is how much cheaper their path is than one to something else."""

    rows: np.ndarray
    margin: float
    horizon: int


def link_tracklets(graph: TrackGraph, progress: Progress = quiet) -> None:
    """Grow every track from its labels, and mend the mistakes that show on the way."""
    ends = [
        (track, int(frame), direction)
        for track in graph.tracks
        for frame in np.flatnonzero(track.placed)
        for direction in (1, -1)
    ]
    stuck = _grow(graph, ends, _HORIZONS[:2], progress)
    for ends in undo_to_weakest_links(graph):
        stuck += _grow(graph, ends, _HORIZONS[:2], progress)
    stuck += _grow(graph, [end for end in undo_slips(graph) if end[0].placed[end[1]]], _HORIZONS[:2], progress)
    checked: set[tuple[Track, Track, int]] = set()
    while ends := mend_overlap(graph, checked):
        stuck += _grow(graph, ends, _HORIZONS[:2], progress)
    # Ends that found nothing look again, and far, once all the others have gone as far as they can.
    _grow(graph, [end for end in dict.fromkeys(stuck) if end[0].placed[end[1]]], _HORIZONS, progress)
    confirm_beads(graph)
    graph.confirm()
    progress("Linking", graph.count, graph.count)


def _grow(graph: TrackGraph, ends: list[End], horizons: tuple[int, ...], progress: Progress) -> list[End]:
    """Extend the ends as far as they go. Returns those that found no way on."""
    links: dict[End, _Link] = {}
    stuck = []
    while True:
        for end in ends:
            if _gap_ahead(graph, end):
                if link := next(filter(None, (_best_link(graph, end, horizon) for horizon in horizons)), None):
                    links[end] = link
                else:
                    stuck.append(end)
        if not links:
            return stuck
        margins, ends, changes = _contested(links), [], []
        ranked = sorted(links, key=lambda end: -margins[end])
        for end in [end for end in ranked if margins[end] >= _CLEAR_MARGIN] or ranked[:1]:
            link = links.pop(end)
            ends.append(_commit(graph, end, link, margins[end]) if _still_free(graph, end, link) else end)
            changes.append(sorted((end[1], ends[-1][1])))
        for end in [
            end for end, link in links.items() if any(_within_horizon(end, link, *change) for change in changes)
        ]:
            del links[end]
            ends.append(end)
        progress("Linking", sum(int(track.decided.sum()) for track in graph.tracks) // len(graph.tracks), graph.count)


def _gap_ahead(graph: TrackGraph, end: End) -> int:
    """The number of frames from an end to the next decided stretch of its track, or to the end of the sequence."""
    track, frame, direction = end
    ahead = (track.decided & (track.certainty > 0))[frame::direction][1:]
    return int(ahead.argmax()) if ahead.any() else len(ahead)


def _within_horizon(end: End, link: _Link, first: int, last: int) -> bool:
    near, far = sorted((end[1], end[1] + end[2] * link.horizon))
    return near <= last and first <= far


def _contested(links: dict[End, _Link]) -> dict[End, float]:
    """The margins, where two ends that want one detection each count what the other would lose."""
    margins = {end: link.margin for end, link in links.items()}
    for end, link in links.items():
        track = end[0]
        frames, points = track.tracklets.frames[link.rows], track.tracklets.detections.points_px[link.rows]
        for other, wanted in links.items():
            rival = other[0].tracklets
            if other[0] is track or other[0].view != track.view or len(other[0].points) != len(track.points):
                continue
            if rival is track.tracklets:
                clash = not set(link.rows.tolist()).isdisjoint(wanted.rows.tolist())
            else:
                same_time = frames[:, None] == rival.frames[wanted.rows]
                apart = np.abs(points[:, None] - rival.detections.points_px[wanted.rows]).max(axis=(-1, -2))
                clash = bool((same_time & (apart < rival.detections.kind.same_px)).any())
            if clash:
                margins[end] = min(margins[end], link.margin - wanted.margin)
    return margins


def _still_free(graph: TrackGraph, end: End, link: _Link) -> bool:
    tracklets = end[0].tracklets
    within = abs(tracklets.frames[link.rows[-1]] - end[1]) <= _gap_ahead(graph, end)
    return bool(within and not graph.claimed[tracklets][link.rows].any())


def _commit(graph: TrackGraph, end: End, link: _Link, margin: float) -> End:
    track, frame, direction = end
    return track, graph.link(track, frame, link.rows, 1 / (1 + np.exp(-np.clip(margin, -5, 30)))), direction


def _best_link(graph: TrackGraph, end: End, horizon: int) -> _Link | None:
    """The start of the shortest path from an end, or None if no path is better than staying lost."""
    track, frame, direction = end
    tracklets, gap = track.tracklets, _gap_ahead(graph, end)
    rows = tracklets.detections.rows(*sorted((frame + direction, frame + direction * min(gap, horizon))))[::direction]
    rows = rows[~graph.claimed[tracklets][rows] & ~track.decided[tracklets.frames[rows]]]
    here, dynamics = track.motion_at(frame, direction)
    gaps = np.abs(tracklets.frames[rows] - frame)
    away = np.abs(tracklets.detections.points_px[rows] - here.points_px).max(axis=(-1, -2))
    rows = rows[away <= 4 * dynamics.speed_px * (gaps + 2)]
    own = tracklets.ids[track.rows[frame]] if track.rows[frame] >= 0 else -1
    pieces, rewards = _pieces(graph, end, rows, own)
    if not pieces:
        return None
    entries, exits = (np.array([piece[index] for piece in pieces]) for index in (0, -1))
    starts, stops = _motions(end, entries, dynamics), _motions(end, exits, dynamics)
    ids = tracklets.ids[entries]
    midway = tracklets.frames[entries] != (tracklets.first if direction > 0 else tracklets.last)[ids]
    direct = _direct_costs(graph, end, here, starts, dynamics) + 3 * midway
    direct = np.where((ids == own) & (starts.frames == here.frames + 1), 0, direct)
    if tracklets.detections.kind.beads:
        # What was already there beside this bead is another, and a bead in plain sight is not left for a longer path.
        direct[(ids != own) & (tracklets.first[ids] < frame) & (frame < tracklets.last[ids])] = np.inf
        direct[direct > 0] += GATE / 4 * (direct == 0).any()
    between = _cost(*dynamics.mismatch(stops[:, None], starts[None]), dynamics) + 3 * midway
    between[(ids[:, None] == ids) & (stops.frames[:, None] + 1 == starts.frames)] = 0
    between[stops.frames[:, None] >= starts.frames] = np.inf
    finish = np.zeros(len(pieces))
    goal = frame + direction * (gap + 1)
    if gap <= horizon and 0 <= goal < graph.count and track.placed[goal]:
        there = track.motion_at(goal, -direction)[0].reversed()
        finish = np.minimum(_cost(*dynamics.mismatch(stops, there), dynamics), _MISSED_GOAL)
        finish -= min(float(_cost(*dynamics.mismatch(here, there), dynamics)), GATE / 2)
    path, through = _shortest_paths(direct, between, finish, rewards)
    if through[path[0]] >= 0:
        return None
    # A rival is a path that is somewhere else when this one is on its best piece.
    main = max(path, key=lambda piece: (rewards[piece] > 0.5 * rewards[path].max(), piece))
    apart = np.abs(stops.points_px - stops.points_px[main]).max(axis=(-1, -2)) > tracklets.detections.kind.same_px
    rivals = (starts.frames <= stops.frames[main]) & (stops.frames >= starts.frames[main]) & apart
    margin = float(min(through[rivals].min(initial=0), 0) - through[path[0]])
    run = 1
    while run < min(len(path), 2) and between[path[run - 1], path[run]] == 0:
        run += 1
    if direct[path[0]] == 0 and not (through[rivals] < 0).any():  # It goes on in plain sight, however briefly.
        margin += 2 * _CLEAR_MARGIN
    return _Link(np.concatenate([pieces[piece] for piece in path[:run]]), margin, horizon)


def _pieces(graph: TrackGraph, end: End, rows: np.ndarray, own: int) -> tuple[list[np.ndarray], Floats]:
    """The most rewarding stretches of tracklet among `rows`, by their first frame. A path may change between them."""
    track, frame, _ = end
    tracklets, frames = track.tracklets, track.tracklets.frames[rows]
    deviation, informed = graph.disagreement(track, frames, tracklets.detections.points_px[rows])
    quality = np.clip((tracklets.detections.scores[rows] / track.typical - 0.65) / 0.35, -1.5, 1.1)
    quality = np.where(tracklets.ids[rows] == own, np.maximum(quality, 0.5 * quality + 0.3), quality)
    rewards = _REWARD * (quality + informed * (0.7 - np.minimum(deviation, 25) / 8))
    if len(track.points) == 2:
        rewards -= 4 * _REWARD * (tracklets.ids[rows] != own) * _of_unknown_length(track, rows)
    keys = tracklets.ids[rows] * (graph.count + 1) + (np.abs(frames - frame) - 1) // _PIECE_FRAMES
    _, firsts, piece_of = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(piece_of, rewards).astype(float)
    # Far pieces are many; the near ones must not be crowded out by them.
    useful = np.argsort(-totals / (_PIECE_FRAMES + np.abs(frames[firsts] - frame)))[
        : min(_MOST_PIECES, (totals > 0).sum())
    ]
    useful = useful[np.argsort(firsts[useful])]
    return [rows[piece_of == piece] for piece in useful], totals[useful]


def _of_unknown_length(track: Track, rows: np.ndarray) -> np.ndarray:
    """Which detections belong to a tracklet that sets in much shorter or longer than this bone has been so far.

    When one end is covered, a stretch of the shaft still matches well, and the other view may not object to it.
    """
    known, found = (
        np.linalg.norm(ends[:, 1] - ends[:, 0], axis=-1)
        for ends in (track.points_px, track.tracklets.detections.points_px[rows])
    )
    _, firsts, tracklet_of = np.unique(track.tracklets.ids[rows], return_index=True, return_inverse=True)
    return ((found < np.nanmin(known) / _NEW_LENGTH) | (found > np.nanmax(known) * _NEW_LENGTH))[firsts][tracklet_of]


def _motions(end: End, rows: np.ndarray, dynamics: Dynamics) -> Motion:
    tracklets, direction = end[0].tracklets, end[2]
    velocities = direction * tracklets.velocities_px[rows]
    points = tracklets.detections.points_px[rows]
    return dynamics.motion(direction * tracklets.frames[rows], points, velocities, tracklets.spans[rows])


def _direct_costs(graph: TrackGraph, end: End, here: Motion, starts: Motion, dynamics: Dynamics) -> Floats:
    track, frame, direction = end
    deviation, variance = dynamics.mismatch(here, starts)
    gaps = starts.frames - here.frames
    if track.kind.beads:
        frames = frame + direction * np.arange(1, gaps.max() + 1)
        if guess := neighbour_motion(graph.beads_px[:, track.view], track.points[0], frame, frames):
            spread = guess[1][gaps - 1] + 2 * dynamics.precision_px**2
            missed = ((starts.points_px[:, 0] - here.points_px[0] - guess[0][gaps - 1]) ** 2).sum(axis=1) / spread
            # Spots that were beside the bead, such as the tip of a tooth, move along with it too.
            spots = track.tracklets.detections.rows(frame)
            spots = track.tracklets.detections.points_px[spots[~graph.claimed[track.tracklets][spots]], 0]
            origins = starts.points_px[:, 0] - guess[0][gaps - 1]
            nearest = np.linalg.norm(origins[:, None] - spots, axis=-1).min(axis=1, initial=np.inf)
            missed += GATE / 2 * (nearest < 0.5 * np.linalg.norm(origins - here.points_px[0], axis=-1))
            share = variance / (variance + spread)
            deviation, variance = share * missed + (1 - share) * deviation, share * spread
    return _cost(deviation, variance, dynamics)


def _cost(deviation: Floats, variance: Floats, dynamics: Dynamics) -> Floats:
    """A link's cost. Its tails are heavy, and a vague prediction is worth less than a sharp one."""
    one_step = 2 * dynamics.precision_px**2 + dynamics.acceleration_px**2
    cost = 3 * np.log1p(deviation / 5) + 0.35 * np.log(np.maximum(variance / one_step, 1))
    # An ordinary step costs next to nothing, or fast things, whose tracklets are short, would not be worth following.
    cost = np.maximum(cost - 1, 0.1 * cost) + 0.01
    return np.where(deviation <= GATE, cost, np.inf)


def _shortest_paths(direct: Floats, between: Floats, finish: Floats, rewards: Floats) -> tuple[list[int], Floats]:
    """The shortest path through pieces in time order, and the cost of the shortest path through each piece."""
    arrive, leave = direct.copy(), finish.copy()
    for piece in range(1, len(rewards)):
        arrive[piece] = min(direct[piece], (arrive[:piece] - rewards[:piece] + between[:piece, piece]).min())
    following = np.full(len(rewards), -1)
    for piece in reversed(range(len(rewards) - 1)):
        onward = between[piece] - rewards + leave
        if onward.min() < leave[piece]:
            leave[piece], following[piece] = onward.min(), onward.argmin()
    path = [int((direct - rewards + leave).argmin())]
    while following[path[-1]] >= 0:
        path.append(int(following[path[-1]]))
    return path, arrive - rewards + leave
