"""Rigid poses, and their fit to points in calibrated views.

A small change of pose is six numbers: a rotation vector, in the world's axes and about the body's origin, and then a
shift of that origin. Covariances and slopes follow that order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.geometry import Floats
from ..cameras import Camera


@dataclass(frozen=True, eq=False)
class Pose:
    """Takes a point of a body to the world: rotation @ point + origin."""

    rotation: Floats
    origin: Floats

    @classmethod
    def aligning(cls, shape: Floats, points: Floats) -> Pose:
        """The pose that lays a body's (n, 3) `shape` on (n, 3) `points` of the world, by least squares."""
        left, _, right = np.linalg.svd((points - points.mean(axis=0)).T @ (shape - shape.mean(axis=0)))
        rotation = left * (1, 1, np.linalg.det(left @ right)) @ right
        return cls(rotation, points.mean(axis=0) - rotation @ shape.mean(axis=0))

    def to_world(self, points: Floats) -> Floats:
        """(..., 3) points of the body as points of the world."""
        return points @ self.rotation.T + self.origin

    def to_body(self, points: Floats) -> Floats:
        """(..., 3) points of the world as points of the body."""
        return (points - self.origin) @ self.rotation

    def moved(self, change: Floats) -> Pose:
        """This pose after a change of six numbers."""
        return Pose(Rotation.from_rotvec(change[:3]).as_matrix() @ self.rotation, self.origin + change[3:])

    def change_from(self, other: Pose) -> Floats:
        """The change that takes `other` to this pose."""
        turn = Rotation.from_matrix(self.rotation @ other.rotation.T).as_rotvec()
        return np.concatenate([turn, self.origin - other.origin])

    @staticmethod
    def changes(poses: Sequence[Pose], others: Sequence[Pose]) -> Floats:
        """The (n, 6) changes that take each of `others` to one of `poses`."""
        turns = np.array([pose.rotation @ other.rotation.T for pose, other in zip(poses, others, strict=True)])
        shifts = [pose.origin - other.origin for pose, other in zip(poses, others, strict=True)]
        return np.hstack([Rotation.from_matrix(turns).as_rotvec(), shifts])

    def project(self, camera: Camera, points: Floats) -> tuple[Floats, Floats]:
        """The pixels (n, 2) of the body's (n, 3) points, and their slopes (n, 2, 6) for a change of pose."""
        levers = points @ self.rotation.T
        pixels, slopes = camera.project_with_slopes(levers + self.origin)
        return pixels, np.concatenate([np.cross(levers[:, None], slopes), slopes], axis=-1)


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """A pose with its (6, 6) covariance."""

    pose: Pose
    covariance: Floats

    def project(self, cameras: Sequence[Camera], points: Floats) -> tuple[Floats, Floats]:
        """The pixels (views, n, 2) of the body's (n, 3) points, and their expected errors (views, n)."""
        pixels, slopes = map(np.array, zip(*(self.pose.project(camera, points) for camera in cameras), strict=True))
        return pixels, np.sqrt(((slopes @ self.covariance) * slopes).sum(axis=(2, 3)))

    def widened(self, change: Floats) -> PoseEstimate:
        """This estimate, allowing also that it is off by `change`."""
        return PoseEstimate(self.pose, self.covariance + np.outer(change, change))

    def joined(self, other: PoseEstimate) -> PoseEstimate:
        """The weighted mean of two estimates from the same images. Their disagreement adds to its covariance."""
        gain = self.covariance @ np.linalg.inv(self.covariance + other.covariance)
        apart = other.pose.change_from(self.pose)
        # Their errors are not independent, so two equal estimates are no surer than one.
        covariance = min(
            2 * (self.covariance - gain @ self.covariance), self.covariance, other.covariance, key=np.linalg.det
        )
        moves = gain @ apart, apart - gain @ apart
        nearer = min(moves, key=lambda move: float(move @ np.linalg.solve(covariance, move)))
        return PoseEstimate(self.pose.moved(moves[0]), covariance).widened(nearer)


def fit_to_points(
    shape: Floats, points_px: Floats, cameras: Sequence[Camera], start: Pose, error_px: Floats | float
) -> PoseEstimate:
    """The pose, near `start`, that best projects a (points, 3) shape on (views, points, 2) pixels.

    NaN pixels take no part. `error_px` is the error of a coordinate, for all points or (views, points). The covariance
    grows if the points fit worse than that.
    """
    known, pose = np.isfinite(points_px[..., 0]), start
    weights = np.repeat(1 / np.broadcast_to(error_px, known.shape)[known], 2)
    for _ in range(4):
        pixels, slopes = map(np.array, zip(*(pose.project(camera, shape) for camera in cameras), strict=True))
        residuals = (points_px - pixels)[known].ravel() * weights
        jacobian = slopes[known].reshape(-1, 6) * weights[:, None]
        inverse = np.linalg.inv(jacobian.T @ jacobian)
        pose = pose.moved(inverse @ jacobian.T @ residuals)
    return PoseEstimate(pose, inverse * max(1.0, float(residuals @ residuals) / (len(residuals) - 6)))
