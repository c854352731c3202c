"""Follows a bone that has no mesh, by edges that are learned from the images and renewed as the bone turns.

Edges are picked on key frames, and followed for as long as they last. Their depths are unknown at first, and come out
of the bundle adjustment. Those of the labelled frame are tried again whenever the bone turns back to it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..cameras import Camera
from ..detectors.images import to_complex
from .adjustment import LEAST_ERROR, Adjusted, Bundle, Sightings
from .bones import RigidBone
from .edge_pieces import EdgePieces, grazing_planes
from .edges import EdgeFit, falls_at, fit_to_edges
from .new_edges import pick_edges
from .poses import Pose, PoseEstimate

_EDGES_PER_VIEW = 60
# A bone's edges lie within this share of its length from its points.
_MARGIN = 0.3
# A frame becomes a key frame after this turn in radians, or this many frames.
_KEY_TURN, _KEY_FRAMES = 0.03, 4
# The key frames that are adjusted together, and after how many the other readings of a turn are tried.
_WINDOW, _RETRY = 48, 12
# An edge is dropped after this many misses in a row, or after a turn of this many radians.
_MOST_MISSES, _LIFE = 2, 0.8
# Within this many radians of the labelled pose, the labelled frame's edges are used again.
_RETURN = 0.1
# The balls only approximate the surface, and neighbours err alike: poses are this many times less sure than they seem.
_OPTIMISM = 2.5
# To see what a pose hangs on, this many sides of the bone are left out of each view in turn.
_SIDES = 5


class LearnedOutline:
    """A bone's edges, learned from a labelled frame on."""

    def __init__(
        self,
        bone: RigidBone,
        cameras: Sequence[Camera],
        frame: int,
        images: Sequence[Pixels],
        start: PoseEstimate,
        other_bones: Sequence[Floats],
    ) -> None:
        self._bone, self._cameras = bone, cameras
        self._scale = float(np.mean([camera.pixels_per_unit(start.pose.origin) for camera in cameras]))
        self._pieces = EdgePieces.none()
        nothing = Sightings(frame, np.zeros(0, int), np.zeros((0, 3)), np.zeros(0))
        self._labelled_pieces, self._latest = 0, start.pose
        self._keys, self._poses = [self._renewed(nothing, start.pose, images, other_bones)], [start.pose]
        self._labelled_pieces = len(self._pieces.views)
        self._anchors, self._error, self._since_retry = {frame: start}, LEAST_ERROR, 0
        # The doubt that comes from key frames that have left the adjustment.
        self._inherited = np.zeros((6, 6))
        self._between: list[Sightings] = []
        self._finished: dict[int, PoseEstimate] = {}
        self.first_fit = self.fit(images, start)

    def fit(self, images: Sequence[Pixels], expected: PoseEstimate) -> EdgeFit:
        """The best pose near the expected one."""
        self._tried = self._in_use(expected.pose)
        edges = [
            self._pieces.edges(rows, expected.pose, camera)
            for rows, camera in zip(self._tried, self._cameras, strict=True)
        ]
        return fit_to_edges(edges, images, self._cameras, expected)

    def accept(self, frame: int, fit: EdgeFit, images: Sequence[Pixels], other_bones: Sequence[Floats]) -> Pose:
        """Learn from a frame's `fit`, which must be the last one made, and return the pose as it is known now."""
        pieces, planes = self._pieces, []
        for rows, edges, matches, image, camera in zip(
            self._tried, fit.edges, fit.matches, images, self._cameras, strict=True
        ):
            positions = edges.project(fit.pose, camera)[0] + matches.distances * edges.normals
            falls = falls_at(image, positions)
            normals = falls / (np.abs(falls) + 1e-12)
            found = (matches.chances > 0.3) & ((normals * edges.normals.conj()).real > 0.9)
            pieces.misses[rows] = np.where(found, 0, pieces.misses[rows] + 1)
            pieces.steps[rows[found]] += 0.3 * (matches.steps[found] - pieces.steps[rows[found]])
            planes.append((rows[found], *grazing_planes(camera, positions[found], normals[found])[1:]))
        seen = Sightings(frame, *map(np.concatenate, zip(*planes, strict=True)))
        turn = np.linalg.norm(fit.pose.change_from(self._poses[-1])[:3])
        if turn < _KEY_TURN and abs(frame - self._keys[-1].frame) < _KEY_FRAMES and fit.support.min() > 0.7:
            self._between.append(seen)
            self._latest = fit.pose
            return fit.pose
        self._keys.append(seen)
        self._poses.append(fit.pose)
        self._since_retry += 1
        if len(self._keys) >= _WINDOW:
            self._finish_before(_WINDOW // 3)
        elif self._since_retry >= _RETRY:
            self._keep(self._readings()[0])
        else:
            self._keep(self._bundle().adjust(self._poses, pieces.balls, steps=2))
        # An edge that does not move with the bone is part of something else.
        gaps = np.abs(seen.gaps(self._poses[-1], pieces.balls)[0]) * self._scale
        pieces.misses[seen.balls[gaps > 3 * self._error]] = _MOST_MISSES + 1
        self._keys[-1] = self._renewed(seen, self._poses[-1], images, other_bones)
        return self._poses[-1]

    def finish(self, label: PoseEstimate | None) -> dict[int, PoseEstimate]:
        """The pose in each accepted frame, in hindsight. `label` is the last one's pose, if it is labelled."""
        if self._between and self._order(self._between[-1]) > self._order(self._keys[-1]):
            self._keys.append(self._between.pop())
            self._poses.append(self._latest)
        if label:
            self._anchors[self._keys[-1].frame] = label
        self._finish_before(len(self._keys))
        return self._finished

    def _order(self, seen: Sightings) -> int:
        """The number of frames from the labelled one, in whichever direction the bone is followed."""
        return abs(seen.frame - self._keys[0].frame)

    def _bundle(self) -> Bundle:
        first, second = (self._poses[0].origin - camera.source for camera in self._cameras)
        axis, pieces = np.cross(first, second), self._pieces
        axis /= np.linalg.norm(axis)
        return Bundle(self._keys, pieces.means, pieces.information, self._anchors, axis, self._scale, self._error)

    def _readings(self) -> list[Adjusted]:
        self._since_retry = 0
        return self._bundle().readings(self._poses, self._pieces.balls)

    def _keep(self, adjusted: Adjusted) -> None:
        self._poses, self._pieces.balls, self._error = adjusted.poses, adjusted.balls, adjusted.error

    def _finish_before(self, key: int) -> None:
        """Give the frames before a key frame their final poses. Of them, only the labelled one is adjusted further."""
        readings, labelled = self._readings(), self._anchors[self._keys[0].frame].covariance
        doubt = self._bundle().doubt(readings, self._sides())
        self._keep(readings[0])
        estimates, keys = readings[0].estimates(), []
        for number, (estimate, extra) in enumerate(zip(estimates, doubt, strict=True)):
            by_images = estimate.covariance - _part_of(labelled, estimate.covariance)
            inherited = self._inherited * (number > 0)
            keys.append(
                PoseEstimate(estimate.pose, estimate.covariance + (_OPTIMISM**2 - 1) * by_images + extra + inherited)
            )
        self._finished |= {seen.frame: estimate for seen, estimate in zip(self._keys[:key], keys, strict=False)}
        orders = [self._order(seen) for seen in self._keys]
        while self._between and (after := int(np.searchsorted(orders, self._order(self._between[0])))) <= key:
            seen = self._between.pop(0)
            share = (self._order(seen) - orders[after - 1]) / (orders[after] - orders[after - 1])
            self._finished[seen.frame] = self._refitted(seen, keys[after - 1], keys[after], share)
        if key < len(self._keys):
            self._anchors[self._keys[key].frame] = estimates[key]
            self._inherited = max(self._inherited, doubt[key], key=np.trace)
            del self._keys[1:key], self._poses[1:key]

    def _sides(self) -> np.ndarray:
        """For each piece, a number for its view and the side of the bone on which it lies there."""
        pose, views = self._poses[0], self._pieces.views
        centres = pose.to_world(self._pieces.means[:, :3])
        around = np.choose(
            views, [to_complex(camera.project(centres) - camera.project(pose.origin)) for camera in self._cameras]
        )
        return views * _SIDES + (np.angle(around) / (2 * np.pi) % 1 * _SIDES).astype(int)

    def _refitted(self, seen: Sightings, before: PoseEstimate, after: PoseEstimate, share: float) -> PoseEstimate:
        """The pose of a frame that lies a `share` of the way from one key frame to the next."""
        pose = before.pose.moved(share * after.pose.change_from(before.pose))
        prior = np.diag(1 / np.repeat([_KEY_TURN / 2, self._bone.length], 3) ** 2)
        for spread in (np.inf, 4, 2):
            gaps, slopes = (values * self._scale / self._error for values in seen.gaps(pose, self._pieces.balls))
            weighted = slopes.T / (1 + (gaps / spread) ** 2)
            own = np.linalg.inv(weighted @ slopes + prior)
            pose = pose.moved(own @ weighted @ gaps)
        return PoseEstimate(pose, (1 - share) * before.covariance + share * after.covariance + own)

    def _in_use(self, pose: Pose) -> list[np.ndarray]:
        """For each view, the rows of the pieces that it should show."""
        pieces, used = self._pieces, []
        for view, camera in enumerate(self._cameras):
            rows = np.flatnonzero(pieces.views == view)
            turns = np.linalg.norm(pieces.rays_at(rows, pose, camera) - pieces.rays[rows], axis=1)
            alive = (pieces.misses[rows] <= _MOST_MISSES) & (turns < _LIFE)
            used.append(rows[alive | ((rows < self._labelled_pieces) & (turns < _RETURN))])
        return used

    def _renewed(
        self, seen: Sightings, pose: Pose, images: Sequence[Pixels], other_bones: Sequence[Floats]
    ) -> Sightings:
        """Pick new edges where the bone has too few, and return the frame's sightings with those."""
        length, world = self._bone.length, pose.to_world(self._bone.shape)
        for view, (rows, image, camera) in enumerate(zip(self._in_use(pose), images, self._cameras, strict=True)):
            rows = rows[self._pieces.misses[rows] <= _MOST_MISSES]
            if len(rows) > 0.85 * _EDGES_PER_VIEW:
                continue
            points, *others = (to_complex(camera.project(bone)) for bone in (world, *other_bones))
            taken = self._pieces.edges(rows, pose, camera).project(pose, camera)[0]
            margin = _MARGIN * length * self._scale
            positions, normals, steps = pick_edges(image, points, others, taken, margin, _EDGES_PER_VIEW - len(rows))
            rows = self._pieces.extend(EdgePieces.picked(self._bone, pose, view, camera, positions, normals, steps))
            _, outward, offsets = grazing_planes(camera, positions, normals)
            seen = Sightings(
                seen.frame,
                np.append(seen.balls, rows),
                np.vstack([seen.normals, outward]),
                np.append(seen.offsets, offsets),
            )
        return seen


def _part_of(part: Floats, whole: Floats) -> Floats:
    """As much of the covariance `part` as fits into the covariance `whole`."""
    return part * min(1.0, 1 / np.linalg.eigvals(np.linalg.solve(whole, part)).real.max())
