"""The pieces of edge that are known of a bone without a mesh, each with the ball that models it in 3D."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ...core.geometry import Floats
from ..cameras import Camera
from ..detectors.images import to_complex, to_points
from .bones import RigidBone
from .edges import Edges
from .new_edges import AT_A_POINT
from .poses import Pose

# In lengths of the bone: how far an edge lies from the middle of its points in depth, and the radius of the surface
# under an edge, with its spread.
_DEPTH, _RADIUS, _RADIUS_SPREAD = 0.6, 0.02, 0.06
# In pixels: how far the middle of an edge's ball may lie along the edge.
_SLIDE = 6.0
# A step changes by about this factor, as a logarithm, from one frame to the next.
_TOLERANCE = 0.5


@dataclass(eq=False)
class EdgePieces:
    """A row for each piece. `balls`, with the `means` and `information` of their priors, are as in `Bundle`.

    `rays` are the beam's directions when the pieces were picked, and `tangents` their own, both in the bone's
    coordinates. `steps` are their falls in attenuation, and `misses` count the frames since each was last found.
    """

    balls: Floats
    means: Floats
    information: Floats
    rays: Floats
    tangents: Floats
    views: np.ndarray
    steps: Floats
    misses: np.ndarray

    @classmethod
    def none(cls) -> EdgePieces:
        """No pieces."""
        balls, directions, numbers = np.zeros((0, 4)), np.zeros((0, 3)), np.zeros(0, int)
        return cls(balls, balls, np.zeros((0, 4, 4)), directions, directions, numbers, np.zeros(0), numbers)

    @classmethod
    def picked(
        cls,
        bone: RigidBone,
        pose: Pose,
        view: int,
        camera: Camera,
        positions: np.ndarray,
        normals: np.ndarray,
        steps: Floats,
    ) -> EdgePieces:
        """New pieces at complex `positions` of one view. Their depths are guessed from the bone's points."""
        world, count = pose.to_world(bone.shape), len(positions)
        rays, outward, _ = grazing_planes(camera, positions, normals)
        # An edge that passes by a labelled point is about as deep as that point, unless it passes by two.
        nearness = np.exp(-0.5 * (np.abs(positions[:, None] - to_complex(camera.project(world))) / AT_A_POINT) ** 2)
        total = nearness.sum(axis=1, keepdims=True)
        depth_spread = _DEPTH * bone.length * (1 - 0.9 * nearness.max(axis=1, keepdims=True) / np.sqrt(total + 1e-9))
        distances = np.linalg.norm(world - camera.source, axis=1)
        depths = distances.mean() + nearness / np.maximum(total, 1) @ (distances - distances.mean())
        centres = pose.to_body(camera.source + depths[:, None] * rays - _RADIUS * bone.length * outward)
        means = np.column_stack([centres, np.full(count, _RADIUS * bone.length)])
        own_rays, tangents = rays @ pose.rotation, np.cross(rays, outward) @ pose.rotation
        # Each row is a direction in which the prior binds, over the spread that it allows there.
        axes = np.zeros((count, 4, 4))
        axes[:, 0, :3] = own_rays / depth_spread
        axes[:, 1, :3] = tangents * camera.pixels_per_unit(pose.origin) / _SLIDE
        axes[:, 2, :3] = outward @ pose.rotation / bone.length
        axes[:, 3, 3] = 1 / (_RADIUS_SPREAD * bone.length)
        information = axes.transpose(0, 2, 1) @ axes
        return cls(means, means, information, own_rays, tangents, np.full(count, view), steps, np.zeros(count, int))

    def extend(self, new: EdgePieces) -> np.ndarray:
        """Add pieces, and return their rows."""
        rows = len(self.views) + np.arange(len(new.views))
        for field in fields(self):
            setattr(self, field.name, np.concatenate([getattr(self, field.name), getattr(new, field.name)]))
        return rows

    def rays_at(self, rows: np.ndarray, pose: Pose, camera: Camera) -> Floats:
        """The beam's directions through some pieces at a pose, in the bone's coordinates."""
        rays = self.balls[rows, :3] - pose.to_body(camera.source)
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def edges(self, rows: np.ndarray, pose: Pose, camera: Camera) -> Edges:
        """The edges that some pieces cast at a pose."""
        outward = np.cross(self.tangents[rows], self.rays_at(rows, pose, camera))
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        points = self.balls[rows, :3] + self.balls[rows, 3:] * outward
        slopes = camera.project_with_slopes(pose.to_world(points))[1]
        normals = to_complex((slopes @ (outward @ pose.rotation.T)[..., None])[..., 0])
        return Edges(points, normals / np.abs(normals), self.steps[rows], _TOLERANCE)


def grazing_planes(camera: Camera, positions: np.ndarray, normals: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """The rays to edges in the image, and the unit normals and offsets of the planes through the source and them."""
    rays = camera.rays(to_points(positions))
    outward = camera.rays(to_points(positions + normals)) - rays
    outward -= rays * (outward * rays).sum(axis=1, keepdims=True)
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    return rays, outward, outward @ camera.source
