"""Predicts a position from its own motion, and from the motion of the beads around it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.geometry import Floats
from .tracklets import distance

_HISTORY_FRAMES = 40  # On either side, to learn which beads move together.
# The squared deviation past which two pieces of track cannot be one.
GATE = 40.0


@dataclass(frozen=True, eq=False)
class Motion:
    """Positions and velocities (..., points, 2) at `frames` (...), and the velocities' variance (...)."""

    frames: np.ndarray
    points_px: Floats
    velocities_px: Floats
    variance: Floats

    def reversed(self) -> Motion:
        """The same motion with time running the other way."""
        return Motion(-self.frames, self.points_px, -self.velocities_px, self.variance)

    def __getitem__(self, index: Any) -> Motion:
        return Motion(*(np.asarray(values)[index] for values in vars(self).values()))


@dataclass(frozen=True)
class Dynamics:
    """The error of a detection, and a typical speed and acceleration, in pixels and frames."""

    precision_px: float
    speed_px: float
    acceleration_px: float

    def motion(self, frames: np.ndarray, points_px: Floats, velocities_px: Floats, spans: np.ndarray) -> Motion:
        """Velocities were measured over `spans` frames; over none, all that is known is the typical speed."""
        measured = 2 * (self.precision_px / np.maximum(spans, 1)) ** 2 + (self.acceleration_px * spans / 2) ** 2
        return Motion(frames, points_px, np.nan_to_num(velocities_px), np.where(spans > 0, measured, self.speed_px**2))

    def mismatch(self, before: Motion, after: Motion) -> tuple[Floats, Floats]:
        """How badly two pieces of track fit together: a squared deviation, and the variance of the position.

        These are the paper's spatial, angular, temporal and velocity distances, each over its own spread.
        """
        gap = (after.frames - before.frames).astype(float)
        both = before.variance + after.variance
        share = (before.variance / both)[..., None, None]
        velocity = (1 - share) * before.velocities_px + share * after.velocities_px
        drift = before.variance * after.variance / both + (self.acceleration_px * gap) ** 2 / 12
        # Over a long gap the velocities at its ends say nothing about the way between.
        trust = 1 / (1 + drift / self.speed_px**2)
        variance = 2 * self.precision_px**2 + gap**2 * drift * trust
        jump = distance(after.points_px - before.points_px - (gap * trust)[..., None, None] * velocity)
        turn_variance = both + np.minimum((self.acceleration_px * gap) ** 2, 2 * self.speed_px**2)
        return jump**2 / variance + distance(after.velocities_px - before.velocities_px) ** 2 / turn_variance, variance


def neighbour_motion(points_px: Floats, point: int, frame: int, frames: np.ndarray) -> tuple[Floats, Floats] | None:
    """How far the other beads' motion takes one bead from `frame` to each of `frames`, and the variance of that.

    `points_px` is one view's (frames, beads, 2), NaN where unknown; `frames` run away from `frame` one by one.
    Beads in one bone move alike. Which those are is learned from the nearby frames; until then, near beads count.
    """
    others = np.isfinite(points_px[frame, :, 0]) & (np.isfinite(points_px[frames, :, 0]).mean(axis=0) > 0.5)
    others[point] = False
    if not others.any():
        return None
    beads = np.append(point, np.flatnonzero(others))
    apart = np.linalg.norm(points_px[frame, beads, None] - points_px[frame, beads], axis=-1)
    nearest = np.argsort(apart[0], kind="stable")[:9]
    beads, apart = beads[nearest], apart[np.ix_(nearest, nearest)]
    window = points_px[max(frame - _HISTORY_FRAMES, 0) : frame + _HISTORY_FRAMES, beads]
    steps = np.diff(window, axis=0).transpose(0, 2, 1).reshape(-1, len(beads))
    if not np.isfinite(steps).any():
        return None
    energy = float(np.nanmean(steps**2)) + 0.05
    steps = steps[np.isfinite(steps).all(axis=1)]
    prior = energy * (0.85 * np.exp(-apart / (4 * np.median(apart[0, 1:]) + 1)) + 0.15 * np.eye(len(beads)))
    covariance = (steps.T @ steps + 4 * prior) / (len(steps) + 4)
    route = points_px[np.append(frame, frames)][:, beads[1:]]
    moves, variance = np.zeros((len(frames), 2)), np.zeros(len(frames))
    patterns, pattern_of = np.unique(np.isfinite(route[1:, :, 0]), axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        known, when = np.flatnonzero(pattern) + 1, np.flatnonzero(pattern_of.ravel() == number)
        weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, 0])
        moves[when] = weights @ (route[when + 1][:, known - 1] - route[0, known - 1])
        unexplained = covariance[0, 0] - weights @ covariance[known, 0]
        variance[when] = unexplained * (when + 1) ** 1.6 + 0.01 * (moves[when] ** 2).sum(axis=1)
    return moves, variance
