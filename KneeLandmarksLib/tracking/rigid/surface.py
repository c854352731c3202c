"""The edges that a mesh casts in an X-ray image.

Metal shows only its silhouette. Bone shows an edge wherever its thickness along the beam changes quickly. By the
divergence theorem, the slope of that thickness is the sum of the surface's normals that project on a pixel. Both kinds
of edge so come from points spread over the surface, whatever the size and the neighbours of its triangles.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats
from ..cameras import Camera
from ..detectors.images import bilinear, to_points
from .edges import edge_image, falls_of, ridges
from .poses import Pose

# Points for each square pixel of surface, and in all.
_DENSITY, _MOST_POINTS = 1.5, 150_000
_MARGIN = 6
# Steps of the R2 sequence, which fills a square evenly.
_EVEN_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


class Surface:
    """A mesh in a body's coordinates: (n, 3) `vertices`, and (m, 3) `triangles` that index them."""

    def __init__(self, vertices: Floats, triangles: np.ndarray) -> None:
        self._vertices, self._triangles = vertices, triangles
        self._samples: tuple[np.ndarray, np.ndarray] | None = None

    def edges(self, pose: Pose, camera: Camera, *, opaque: bool) -> tuple[Floats, np.ndarray, np.ndarray]:
        """The edges in the camera's image: the body's (n, 3) points that cast them, their complex positions, and
        complex falls that point to the thinner side, of arbitrary scale. An `opaque` body has only its silhouette."""
        if self._samples is None:
            self._samples = self._spread(camera.pixels_per_unit(pose.origin))
        points, normals = self._samples
        to_image = camera.matrix @ camera.rotation
        origin = to_image @ pose.origin + camera.matrix @ camera.translation
        x, y, depth = (to_image @ pose.rotation).astype(np.float32) @ points + origin.astype(np.float32)[:, None]
        x, y = (
            (values / depth).clip(-_MARGIN, size + _MARGIN)
            for values, size in zip((x, y), camera.shape[::-1], strict=True)
        )
        left, top = int(x.min()) - _MARGIN, int(y.min()) - _MARGIN
        shape = int(y.max()) - top + _MARGIN, int(x.max()) - left + _MARGIN
        cells = (y - (top - 0.5)).astype(np.intp) * shape[1] + (x - (left - 0.5)).astype(np.intp)

        def summed(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(np.float32)

        if opaque:
            weight, weighted_depth = summed(None), summed(depth)
            shadow = ndimage.minimum_filter(ndimage.maximum_filter(weight > 0, 3), 3).astype(np.float32)
            falls = falls_of(edge_image(shadow))
        else:
            slopes = camera.project_with_slopes(pose.origin[None])[1][0] / camera.pixels_per_unit(pose.origin)
            sideways = (slopes @ pose.rotation).astype(np.float32) @ normals
            across, down = (ndimage.gaussian_filter(summed(values), 1.1) for values in sideways)
            falls = across + 1j * down
            grazing = np.square(np.square((sideways * sideways).sum(axis=0))) + np.float32(1e-3)
            weight, weighted_depth = summed(grazing), summed(grazing * depth)
        positions = ridges(falls)
        pixels = to_points(positions) + np.array([left, top])
        positions, pixels = (
            values[((pixels > 0) & (pixels < camera.shape[::-1])).all(axis=1)] for values in (positions, pixels)
        )
        total, count = (bilinear(ndimage.uniform_filter(image, 3), positions)[0] for image in (weighted_depth, weight))
        depths = np.where(count > 1e-3, total / np.maximum(count, 1e-3), origin[2])
        in_image = np.column_stack([pixels, np.ones(len(pixels))]) * depths[:, None]
        casting = (in_image - origin) @ np.linalg.inv(to_image @ pose.rotation).T
        at_edges = ndimage.map_coordinates(falls, [positions.imag, positions.real], order=1)
        return casting, positions + complex(left, top), at_edges

    def _spread(self, pixels_per_unit: float) -> tuple[np.ndarray, np.ndarray]:
        """(3, n) points spread evenly over the surface, and their outward normals."""
        corners = self._vertices[self._triangles]
        sides = corners[:, 1:] - corners[:, :1]
        normals = np.cross(sides[:, 0], sides[:, 1])
        areas = np.linalg.norm(normals, axis=1) / 2
        if ((corners[:, 0] - self._vertices.mean(axis=0)) * normals).sum() < 0:  # The mesh is inside out.
            normals = -normals
        count = int(np.clip(_DENSITY * areas.sum() * pixels_per_unit**2, 1000, _MOST_POINTS))
        chosen = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) * areas.sum() / count)
        shares = np.arange(count)[:, None] * _EVEN_STEPS % 1
        shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
        points = corners[chosen, 0] + (shares[..., None] * sides[chosen]).sum(axis=1)
        normals = normals[chosen] / (2 * areas[chosen, None])
        return np.ascontiguousarray(points.T, np.float32), np.ascontiguousarray(normals.T, np.float32)
