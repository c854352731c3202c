"""Bundle adjustment of a bone's poses together with the places of its edges.

An edge in an image is where rays graze the bone, and that place slides over a round surface as the bone turns. So each
piece of edge is modelled as a ball, which is a point where the bone is sharp. Seeing the edge says that a plane through
the source touches the ball. Such planes, from the frames of both views, settle the balls and the poses together.

What they settle least is a twist: a turn about the axis that is square to both beams.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.geometry import Floats
from .poses import Pose, PoseEstimate

# In pixels: the least error of an edge, and the RMS residual at which a ball counts half, as a part of something else.
LEAST_ERROR, _FOREIGN = 0.3, 0.2
# In radians: a usual turn from one frame to the next, and a usual twist. They only steady what the images hardly show.
_USUAL_TURN, _USUAL_TWIST = 0.05, 0.012
# A reading whose cost is higher by this share is less likely by a factor of e.
_COST_SHARE = 0.04
# The squared deviation at which a ball's prior counts half.
_YIELD = 4


@dataclass(frozen=True, eq=False)
class Sightings:
    """One frame's edges: which `balls` were seen, and the planes that touch them, normal . point = offset.

    The (n, 3) unit `normals` are in the world, and point away from the balls.
    """

    frame: int
    balls: np.ndarray
    normals: Floats
    offsets: Floats

    def only(self, kept: np.ndarray) -> Sightings:
        """The sightings of those balls that are `kept`, a flag for every ball."""
        rows = kept[self.balls]
        return Sightings(self.frame, self.balls[rows], self.normals[rows], self.offsets[rows])

    def gaps(self, pose: Pose, balls: Floats) -> tuple[Floats, Floats]:
        """How far each plane is from its ball, and the slopes (n, 6) of the ball's approach for a change of pose."""
        levers = balls[self.balls, :3] @ pose.rotation.T
        gaps = self.offsets - ((levers + pose.origin) * self.normals).sum(axis=1) - balls[self.balls, 3]
        return gaps, np.hstack([np.cross(levers, self.normals), self.normals])


@dataclass(frozen=True, eq=False)
class Adjusted:
    """The poses, the (n, 4) balls, the (frames, 6, frames, 6) information on the poses, the cost reached, and a
    new estimate of an edge's error."""

    poses: list[Pose]
    balls: Floats
    information: Floats
    cost: float
    error: float

    def estimates(self) -> list[PoseEstimate]:
        """Each pose with its covariance."""
        covariance = np.linalg.inv(self.information.reshape(6 * len(self.poses), -1)).reshape(self.information.shape)
        return [PoseEstimate(pose, covariance[n, :, n]) for n, pose in enumerate(self.poses)]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Some frames' `sightings`, and what else is known.

    Ball n is expected near `ball_means[n]`, (x, y, z, radius) in the bone's coordinates, with the (4, 4)
    `ball_information[n]`. `anchors` are known poses, by frame. `error` is that of an edge, in pixels.
    """

    sightings: Sequence[Sightings]
    ball_means: Floats
    ball_information: Floats
    anchors: Mapping[int, PoseEstimate]
    twist_axis: Floats
    pixels_per_unit: float
    error: float

    def adjust(self, poses: Sequence[Pose], balls: Floats, steps: int) -> Adjusted:
        """Up to so many Gauss-Newton steps from these `poses`, one for each frame, and these (n, 4) `balls`."""
        sightings, error = self.sightings, self.error
        count, poses, balls = len(sightings), list(poses), balls.copy()
        when = np.repeat(np.arange(count), [len(seen.balls) for seen in sightings])
        used, which = np.unique(np.concatenate([seen.balls for seen in sightings]), return_inverse=True)
        normals, offsets = (
            np.concatenate([getattr(seen, name) for seen in sightings]) for name in ("normals", "offsets")
        )
        means, stated, seen_in = self.ball_means[used], self.ball_information[used], np.bincount(which)
        scale, each = self.pixels_per_unit / error, np.arange(count)
        for step in range(steps):
            rotations, origins = np.array([pose.rotation for pose in poses]), np.array([pose.origin for pose in poses])
            levers = (rotations[when] @ balls[used[which], :3, None])[..., 0]
            residuals = scale * (offsets - ((levers + origins[when]) * normals).sum(axis=1) - balls[used[which], 3])
            by_pose = scale * np.hstack([np.cross(levers, normals), normals])
            by_ball = scale * np.column_stack([(normals[:, None] @ rotations[when])[:, 0], np.ones(len(when))])
            # From a rough start, all residuals are large at first: only those that stand out of the rest count less.
            usual = max(1.0, 4 * float(np.median(np.abs(residuals)))) if len(when) else 1.0
            foreign = np.bincount(which, residuals**2) / seen_in / (usual * _FOREIGN / LEAST_ERROR) ** 2
            weights = 1 / (1 + (residuals / (2 * usual)) ** 2) / (1 + foreign[which])
            information, pull, cost = self._pose_priors(poses, rotations)
            away = means - balls[used]
            # An edge may pass by a labelled point and yet lie far behind it, so the priors yield.
            surprise = (away[:, None] @ stated @ away[..., None])[:, 0, 0]
            expected = stated / (1 + surprise / _YIELD)[:, None, None]
            ball_pull = (expected @ away[..., None])[..., 0]
            cost += 4 * np.log1p(residuals**2 / 4).sum() + _YIELD * np.log1p(surprise / _YIELD).sum()
            # The balls are eliminated, which leaves a small system in the poses.
            pose_rows, ball_rows = np.zeros((count, len(used), 7)), np.zeros((count, len(used), 5))
            root = np.sqrt(weights)[:, None]
            pose_rows[when, which] = root * np.column_stack([by_pose, residuals])
            ball_rows[when, which] = root * np.column_stack([by_ball, residuals])
            pose_sums = pose_rows.transpose(0, 2, 1) @ pose_rows
            ball_sums = ball_rows.transpose(1, 2, 0) @ ball_rows.transpose(1, 0, 2)
            information[each, :, each] += pose_sums[:, :6, :6]
            whiten = np.linalg.inv(np.linalg.cholesky(ball_sums[:, :4, :4] + expected))
            ball_pull = (whiten @ (ball_pull + ball_sums[:, :4, 4])[..., None]).ravel()
            blocks = np.zeros((count, 6, len(used), 4))
            whitened = (whiten[which] @ (weights[:, None] * by_ball)[..., None])[..., 0]
            blocks[when, :, which] = by_pose[:, :, None] * whitened[:, None]
            shared = blocks.reshape(6 * count, -1)
            reduced = information.reshape(6 * count, -1) - shared @ shared.T
            change = np.linalg.solve(reduced, (pull + pose_sums[:, :6, 6]).ravel() - shared @ ball_pull)
            balls[used] += ((ball_pull - change @ shared).reshape(-1, 1, 4) @ whiten)[:, 0]
            change = change.reshape(count, 6)
            poses = list(
                map(Pose, Rotation.from_rotvec(change[:, :3]).as_matrix() @ rotations, origins + change[:, 3:])
            )
            if step and np.abs(change[:, :3]).max() < 1e-3:
                break
        followed = np.abs(residuals[seen_in[which] > 4])
        error = max(LEAST_ERROR, 3 * error * float(np.median(followed))) if len(followed) else error
        return Adjusted(poses, balls, reduced.reshape(information.shape), float(cost), error)

    def readings(self, poses: Sequence[Pose], balls: Floats) -> list[Adjusted]:
        """The adjustments from these poses, from the same without their twist, and with the opposite one, best first.

        A twist looks much like the opposite twist of a bone whose depths are mirrored, and small steps do not get from
        one of these readings to the other.
        """
        starts = [(poses, balls), *((self._twisted(poses, factor), self.ball_means) for factor in (0, -1))]
        return sorted((self.adjust(*start, steps=10) for start in starts), key=lambda reading: reading.cost)

    def doubt(self, readings: Sequence[Adjusted], groups: np.ndarray) -> Floats:
        """The (frames, 6, 6) covariance that the best of some `readings` has beyond what its own residuals show.

        It comes from rival readings, and from how the poses move as each of the balls' `groups` is left out in turn.
        Edges of something else, such as the patella, lie together, and a pose that hangs on them moves when they go.
        """
        best, *rivals = readings
        changes = [
            Pose.changes(rival.poses, best.poses)
            * np.exp((1 - rival.cost / (best.cost + 1)) / _COST_SHARE / 2).clip(0, 1)
            for rival in rivals
        ]
        for group in np.unique(groups):
            without = replace(self, sightings=[seen.only(groups != group) for seen in self.sightings])
            changes.append(Pose.changes(without.adjust(best.poses, best.balls, steps=3).poses, best.poses))
        return np.einsum("gta,gtb->tab", changes, changes)

    def _twisted(self, poses: Sequence[Pose], factor: float) -> list[Pose]:
        """The poses with their twist from frame to frame multiplied, but still through the anchors."""
        twists = (
            np.append(0, Pose.changes(poses[1:], poses[:-1])[:, :3] @ self.twist_axis).cumsum()
            if len(poses) > 1
            else np.zeros(1)
        )
        anchored = [number for number, seen in enumerate(self.sightings) if seen.frame in self.anchors]
        missed = [
            self.anchors[self.sightings[n].frame].pose.change_from(poses[n])[:3] @ self.twist_axis for n in anchored
        ]
        added = (factor - 1) * twists
        added += np.interp(range(len(poses)), anchored, missed - added[anchored])
        return [
            pose.moved(np.append(angle * self.twist_axis, np.zeros(3)))
            for pose, angle in zip(poses, added, strict=True)
        ]

    def _pose_priors(self, poses: Sequence[Pose], rotations: Floats) -> tuple[Floats, Floats, float]:
        """The information, the pull and the cost of the anchors and of turning from frame to frame."""
        count, frames = len(poses), [seen.frame for seen in self.sightings]
        information, pull, cost = np.zeros((count, 6, count, 6)), np.zeros((count, 6)), 0.0
        if count > 1:
            differences = np.diff(np.eye(count), axis=0) / np.abs(np.diff(frames))[:, None]
            turns = Rotation.from_matrix(rotations[1:] @ rotations[:-1].transpose(0, 2, 1)).as_rotvec()
            turns *= differences.max(axis=1)[:, None]
            weight = np.eye(3) / _USUAL_TURN**2 + np.outer(self.twist_axis, self.twist_axis) / _USUAL_TWIST**2
            information[:, :3, :, :3] = np.einsum("ij,ab->iajb", differences.T @ differences, weight)
            pull[:, :3], cost = -differences.T @ turns @ weight, float((turns @ weight * turns).sum())
        for number, frame in enumerate(frames):
            information[number, 3:, number, 3:] += 1e-6 * np.eye(3)  # In case a frame's edges are all parallel.
            if anchor := self.anchors.get(frame):
                weight, away = np.linalg.inv(anchor.covariance), anchor.pose.change_from(poses[number])
                information[number, :, number] += weight
                pull[number] += weight @ away
                cost += float(away @ weight @ away)
        return information, pull, cost
