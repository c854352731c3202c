"""The tracks as linked so far, and how well a further detection agrees with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.geometry import Floats
from ..detectors.candidates import Kind
from ..epipolar import Epipolar
from .motion import Dynamics, Motion
from .rigidity import Rigidity
from .tracklets import Tracklets, distance

_CONFIRMING_FRAMES = 10  # Two tracks may agree by chance for fewer.
# A detection of at least this certainty may stand in for a label.
_SURE = 0.9


@dataclass(eq=False)
class Track:
    """One bone or bead in one view. Arrays run over the frames; `points_px` is NaN where nothing is placed.

    `rows` holds the detection taken, or -1. `decided` also covers the gaps that a link has crossed. `certainty` is
    the weakest link between a frame and the label that it descends from. `typical` is the score of a clear view.
    `bias_px` is how far each point's detections lay from its labels, if there were enough to tell.
    `links` holds, in order, the frame that each link left from, the frames that it decided, and its own certainty.
    """

    view: int
    points: list[int]
    tracklets: Tracklets
    points_px: Floats
    rows: np.ndarray
    decided: np.ndarray
    certainty: Floats
    typical: float = 1.0
    bias_px: Floats | None = None
    links: list[tuple[int, np.ndarray, float]] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        """What kind of thing is tracked."""
        return self.tracklets.detections.kind

    @property
    def placed(self) -> np.ndarray:
        """The frames that have a position."""
        return np.isfinite(self.points_px[:, 0, 0])

    def motion_at(self, frame: int, direction: int) -> tuple[Motion, Dynamics]:
        """The motion at an end that faces `direction`, with time running that way, and its recent dynamics."""
        tracklets, precision = self.tracklets, self.kind.precision_px
        recent = self.points_px[frame::-direction][:13]
        speeds, bends = distance(np.diff(recent, axis=0)), distance(recent[4:] - 2 * recent[2:-2] + recent[:-4]) / 4
        speed, acceleration = (float(np.sqrt(np.nansum(x**2) / max(np.isfinite(x).sum(), 1))) for x in (speeds, bends))
        dynamics = Dynamics(
            precision + 0.03 * speed, max(tracklets.speed_px, speed), max(tracklets.acceleration_px, acceleration)
        )
        known = np.flatnonzero(np.isfinite(recent[:4, 0, 0]))
        span, velocity = known[-1], (recent[0] - recent[known[-1]]) / max(known[-1], 1)
        if span == 0 and (row := self.rows[frame]) >= 0:
            span, velocity = tracklets.spans[row], direction * tracklets.velocities_px[row]
        return dynamics.motion(np.array(direction * frame), recent[0], velocity, np.array(span)), dynamics


End = tuple[Track, int, int]
"""An open end of a track: its frame, and +1 if it faces later frames or -1 if earlier ones."""


class TrackGraph:
    """All the tracks. `labels_px` is (frames, views, points, 2); labels go in first and are never moved."""

    def __init__(self, views: Sequence[Sequence[Tracklets]], labels_px: Floats, epipolar: Epipolar | None) -> None:
        count = len(labels_px)
        self.count, self.labels_px, self.epipolar = count, labels_px, epipolar
        self.tracks = [
            Track(
                view,
                list(points),
                tracklets,
                np.full((count, len(points), 2), np.nan),
                np.full(count, -1),
                np.zeros(count, bool),
                np.zeros(count),
            )
            for view, kinds in enumerate(views)
            for tracklets in kinds
            for points in tracklets.detections.kind.members
        ]
        self.claimed = {tracklets: np.zeros(len(tracklets.ids), bool) for kinds in views for tracklets in kinds}
        self._rivals = {
            tracklets: [other for other in kinds if _may_coincide(tracklets, other)]
            for kinds in views
            for tracklets in kinds
        }
        self.beads_px = np.full(labels_px.shape, np.nan)
        self.rigid: dict[Track, tuple[Track, Rigidity]] = {}
        self._partners = {
            track: [
                (track.points.index(point), other, other.points.index(point))
                for other in self.tracks
                for point in track.points
                if other is not track and point in other.points and (other.view == track.view or epipolar)
            ]
            for track in self.tracks
        }
        for track in self.tracks:
            self._anchor(track)

    def _place(self, track: Track, frames: np.ndarray, rows: np.ndarray, points_px: Floats) -> None:
        """Put a track at these positions, and bar every other from the detections that lie there."""
        track.points_px[frames], track.rows[frames] = points_px, rows
        if track.kind.beads:
            self.beads_px[frames, track.view, track.points[0]] = points_px[:, 0]
        self.claimed[track.tracklets][rows[rows >= 0]] = True
        for rival in self._rivals[track.tracklets]:
            near = rival.detections.rows(frames.min(), frames.max())
            mine, theirs = track.points_px[rival.frames[near]], rival.detections.points_px[near]
            # A bone's detector may find its twin the other way round.
            apart = np.minimum(*(np.linalg.norm(theirs - ends, axis=-1).max(axis=-1) for ends in (mine, mine[:, ::-1])))
            self.claimed[rival][near[apart < (0.5 if track.kind.beads else 1) * track.kind.same_px]] = True

    def link(self, track: Track, frame: int, rows: np.ndarray, certainty: float) -> int:
        """Continue a track from `frame` with these detections. Returns the frame where it now ends."""
        frames = track.tracklets.frames[rows]
        direction = np.sign(frames[0] - frame)
        crossed = np.arange(frame + direction, frames[-1] + direction, direction)
        track.links.append((frame, crossed, certainty))
        track.decided[crossed], track.certainty[crossed] = True, min(track.certainty[frame], certainty)
        self._place(track, frames, rows, track.tracklets.detections.points_px[rows])
        return int(frames[-1])

    def clear(self, track: Track, frames: np.ndarray) -> None:
        """Undo a track in these consecutive frames and the gaps beside them, and free what it claimed there."""
        placed = np.flatnonzero(track.placed)
        first, last = (
            placed[placed < frames.min()].max(initial=-1),
            placed[placed > frames.max()].min(initial=self.count),
        )
        frames = np.arange(first + 1, last)
        track.points_px[frames] = self.beads_px[frames, track.view, track.points[0]] = np.nan
        track.rows[frames], track.decided[frames], track.certainty[frames] = -1, False, 0
        links = [(frame, crossed[track.decided[crossed]], certainty) for frame, crossed, certainty in track.links]
        # What is left of a link on the far side of the cleared frames hangs on its own first frame.
        track.links = [
            (frame if track.decided[frame] else int(run[0]), run, certainty)
            for frame, run, certainty in links
            if len(run)
        ]
        rivals = self._rivals[track.tracklets]
        for rival in rivals:
            self.claimed[rival][rival.detections.rows(frames.min(), frames.max())] = False
        for other in self.tracks:
            if other.tracklets in rivals and len(held := frames[other.placed[frames]]):
                self._place(other, held, other.rows[held], other.points_px[held])

    def disagreement(self, track: Track, frames: np.ndarray, points_px: Floats) -> tuple[Floats, Floats]:
        """For (n, points, 2) positions of a track in (n,) frames: the largest squared deviation from a bone that
        shares a joint and from the other view, and whether any of them had something to say."""
        deviations = [deviation for _, deviation in self._deviations(track, frames, points_px)]
        worst = np.fmax.reduce([self.stretch(track, frames, points_px), *deviations])
        return np.nan_to_num(worst), np.isfinite(worst)

    def stretch(self, track: Track, frames: np.ndarray, points_px: Floats) -> Floats:
        """The squared deviation of a bone's true length, with the other view's track; NaN if that is unknown."""
        if track not in self.rigid:
            return np.full(len(frames), np.nan)
        other, rigidity = self.rigid[track]
        return rigidity.deviation(*(points_px, other.points_px[frames])[:: 1 if track.view == 0 else -1])

    def confirm(self) -> None:
        """Raise the certainty of each doubtful stretch to that of a partner track that agrees with it throughout."""
        for track in 2 * self.tracks:
            for frames in np.split(np.arange(self.count), np.flatnonzero(np.diff(track.certainty)) + 1):
                for other, deviation in self._deviations(track, frames, track.points_px[frames]):
                    shared = np.isfinite(deviation)
                    if shared.sum() >= _CONFIRMING_FRAMES and np.mean(deviation[shared] < 4) > 0.9:
                        vouched = 0.95 * np.median(other.certainty[frames[shared]])
                        track.certainty[frames] = np.maximum(track.certainty[frames], vouched)

    def _deviations(self, track: Track, frames: np.ndarray, points_px: Floats) -> Iterator[tuple[Track, Floats]]:
        precision = track.kind.precision_px
        for mine, other, theirs in self._partners[track]:
            here, there = points_px[:, mine], other.points_px[frames, theirs]
            variance = 4 * (precision**2 + other.kind.precision_px**2)
            if other.view == track.view:
                yield other, ((here - there) ** 2).sum(axis=-1) / variance
            elif self.epipolar:
                residual, _, extra = self.epipolar.linearise(*((here, there) if track.view == 0 else (there, here)))
                yield other, residual**2 / (variance / 2 + 2 * extra)

    def sure_points_px(self) -> Floats:
        """(frames, views, points, 2): the labels, and the detections whose identity is in no doubt."""
        points = np.full(self.labels_px.shape, np.nan)
        for track in self.tracks:
            points[:, track.view, track.points] = np.where(
                track.certainty[:, None, None] > _SURE, track.points_px, np.nan
            )
        return np.where(np.isfinite(self.labels_px), self.labels_px, points)

    def _anchor(self, track: Track) -> None:
        detections = track.tracklets.detections
        labels = self.labels_px[:, track.view, track.points]
        scores, misses = [], []
        for frame in np.flatnonzero(np.isfinite(labels[..., 0]).any(axis=1)).tolist():
            rows, label = detections.rows(frame), labels[frame]
            apart = np.nanmax(np.linalg.norm(detections.points_px[rows] - label, axis=-1), axis=-1)
            near = (apart < detections.kind.same_px) & ~self.claimed[track.tracklets][rows]
            row, whole = -1, np.isfinite(label).all()
            if near.any():
                row = rows[near][(apart[near] if whole else -detections.scores[rows[near]]).argmin()]
                label = np.where(np.isfinite(label), label, detections.points_px[row])
                misses.append(((label - detections.points_px[row]) ** 2).sum(axis=-1))
                scores.append(np.median(detections.scores[track.tracklets.ids == track.tracklets.ids[row]]))
            if row >= 0 or whole:
                self._place(track, np.array([frame]), np.array([row]), label[None])
                track.certainty[frame] = 1
            # If only one end is labelled and no detection agrees with it, none may be taken here.
            track.decided[frame] = True
        track.typical = detections.kind.clear_score or (float(np.median(scores)) if scores else 0.8)
        if len(misses) >= 3:
            track.bias_px = np.sqrt(np.mean(misses, axis=0))


def _may_coincide(first: Tracklets, second: Tracklets) -> bool:
    shapes = first.detections.points_px.shape[1], second.detections.points_px.shape[1]
    return shapes[0] == shapes[1] and first.detections.kind.beads == second.detections.kind.beads
