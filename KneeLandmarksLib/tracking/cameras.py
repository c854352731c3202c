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

    def project_with_slopes(self, points: Floats) -> tuple[Floats, Floats]:
        """(n, 3) world points as (n, 2) pixels, and the pixels' slopes (n, 2, 3) for a move in the world."""
        linear = self.matrix @ self.rotation
        image = points @ linear.T + self.matrix @ self.translation
        pixels = image[:, :2] / image[:, 2:]
        return pixels, (linear[:2] - pixels[..., None] * linear[2]) / image[:, 2:, None]

    @property
    def source(self) -> Floats:
        """Where the X-ray source is in the world."""
        return -np.linalg.solve(self.rotation, self.translation)

    def rays(self, pixels: Floats) -> Floats:
        """The (n, 3) unit directions from the source to (n, 2) pixels."""
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(self.matrix @ self.rotation).T
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def pixels_per_unit(self, point: Floats) -> float:
        """How many pixels long a unit of the world appears at this point, across the beam."""
        return float(np.linalg.norm(self.project_with_slopes(point[None])[1]) / np.sqrt(2))

    def reduced(self, factor: int) -> Camera:
        """The camera of images whose pixels are the means of `factor` x `factor` of this one's."""
        shift = 0.5 / factor - 0.5
        matrix = np.array([[1 / factor, 0, shift], [0, 1 / factor, shift], [0, 0, 1]]) @ self.matrix
        return Camera(matrix, self.rotation, self.translation, (self.shape[0] // factor, self.shape[1] // factor))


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
