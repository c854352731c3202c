"""Calibrated cameras: projection and triangulation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole: pixel ~ matrix @ (rotation @ point + translation). `shape` is the image's (rows, columns)."""

    matrix: Floats
    rotation: Floats
    translation: Floats
    shape: tuple[int, int]

    @property
    def projection(self) -> Floats:
        """The 3 x 4 matrix from the world to pixels."""
        return self.matrix @ np.column_stack([self.rotation, self.translation])

    def project(self, points: Floats) -> Floats:
        """(..., 3) world points as (..., 2) pixels."""
        image = (points @ self.rotation.T + self.translation) @ self.matrix.T
        return image[..., :2] / image[..., 2:]


def fundamental_matrix(first: Camera, second: Camera) -> Floats:
    """F, such that second_pixel . F . first_pixel = 0 for every world point."""
    epipole = second.projection @ np.append(-first.rotation.T @ first.translation, 1.0)
    return np.cross(epipole, (second.projection @ np.linalg.pinv(first.projection)).T).T


def triangulate(cameras: Sequence[Camera], points_px: Floats) -> tuple[Floats, Floats]:
    """World points (frames, points, 3) from pixels (frames, views, points, 2), and their mean reprojection error.

    A point that is NaN in either view stays NaN.
    """
    pixels = np.moveaxis(points_px, 1, 2)
    known = np.isfinite(pixels).all(axis=(2, 3))
    projections = np.array([camera.projection for camera in cameras])
    rows = pixels[known][..., None] * projections[:, None, 2] - projections[:, :2]
    depths = np.ones((len(rows), len(cameras)))
    # Dividing each view's equations by the point's depth turns their residuals into pixels.
    for _ in range(2):
        system = (rows / depths[..., None, None]).reshape(len(rows), 2 * len(cameras), 4)
        solved = -(np.linalg.pinv(system[..., :3]) @ system[..., 3:])[..., 0]
        depths = solved @ projections[:, 2, :3].T + projections[:, 2, 3]
    world = np.full((*known.shape, 3), np.nan)
    world[known] = solved
    errors = [
        np.linalg.norm(camera.project(world) - points_px[:, view], axis=-1) for view, camera in enumerate(cameras)
    ]
    return world, np.mean(errors, axis=0)
