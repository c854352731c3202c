"""Between pixels and Slicer's space. Files are LPS and the scene is RAS, both in Slicer's millimetres.

Pixels are (..., 2) arrays of (x, y), with (0, 0) at the centre of the first pixel. `pixel_to_lps` is a 4 x 4 matrix
that takes (x, y, 0, 1); its third column is any direction out of the image's plane.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.geometry import Floats

_FLIP = np.array([-1.0, -1.0, 1.0])
# Screen right and screen down, in LPS, of Slicer's sagittal, coronal and axial views.
_VIEWS = np.array([[(0, 1, 0), (0, 0, -1)], [(1, 0, 0), (0, 0, -1)], [(1, 0, 0), (0, 1, 0)]], dtype=np.float64)


def pixels_to_lps(points_px: ArrayLike, pixel_to_lps: Floats) -> Floats:
    """(..., 2) pixels as (..., 3) LPS positions."""
    return np.asarray(points_px, dtype=np.float64) @ pixel_to_lps[:3, :2].T + pixel_to_lps[:3, 3]


def lps_to_pixels(points_lps: ArrayLike, pixel_to_lps: Floats) -> Floats:
    """(..., 3) LPS positions as (..., 2) pixels. A point off the image's plane drops straight onto it."""
    return (np.asarray(points_lps, dtype=np.float64) - pixel_to_lps[:3, 3]) @ np.linalg.pinv(pixel_to_lps[:3, :2]).T


def swap_ras_lps(points: ArrayLike) -> Floats:
    """(..., 3) RAS positions as LPS, or the other way round."""
    return np.asarray(points, dtype=np.float64) * _FLIP


def from_ijk_to_ras(ijk_to_ras: ArrayLike, *, axis: int = 2, index: int = 0) -> Floats:
    """The `pixel_to_lps` of the slice of a volume node at `index` along `axis` (0, 1, 2 for I, J, K)."""
    return slice_geometry(np.diag([*_FLIP, 1.0]) @ np.asarray(ijk_to_ras, dtype=np.float64), axis=axis, index=index)


def slice_geometry(ijk_to_lps: Floats, *, axis: int = 2, index: int = 0) -> Floats:
    """The `pixel_to_lps` of one slice of a volume. The two other axes, in their order, are x and y."""
    matrix = ijk_to_lps[:, [*(other for other in range(3) if other != axis), axis, 3]]
    matrix[:, 3] += index * matrix[:, 2]
    return matrix


def nearest_view(pixel_to_lps: Floats) -> Literal["sagittal", "coronal", "axial"]:
    """The slice view that faces the image."""
    normal = np.cross(pixel_to_lps[:3, 0], pixel_to_lps[:3, 1])
    return ("sagittal", "coronal", "axial")[int(np.abs(normal).argmax())]


def is_mirrored(pixel_to_lps: Floats) -> bool:
    """Whether the slice view that faces the image shows the mirror image of its pixels, turned or not."""
    normal = np.cross(pixel_to_lps[:3, 0], pixel_to_lps[:3, 1])
    return bool(normal @ np.cross(*_VIEWS[np.abs(normal).argmax()]) < 0)


def screen_down(pixel_to_lps: Floats) -> Floats:
    """The (x, y) unit vector of the image that points down in the slice view that faces it."""
    axes = pixel_to_lps[:3, :2] / np.linalg.norm(pixel_to_lps[:3, :2], axis=0)
    down = _VIEWS[np.abs(np.cross(*axes.T)).argmax()][1] @ axes
    return down / np.linalg.norm(down)


def plane_through(points_lps: Floats) -> Floats:
    """A `pixel_to_lps` with 1 mm pixels for (N, 3) points whose image is unknown, as the nearest view shows them."""
    centre = points_lps.mean(axis=0)
    normal = np.linalg.svd(points_lps - centre, full_matrices=len(points_lps) < 3)[2][2]
    right, down = _VIEWS[np.abs(normal).argmax()]
    normal = normal * np.sign(normal @ np.cross(right, down))
    right = right - (right @ normal) * normal
    right /= np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([right, np.cross(normal, right), normal, (centre @ normal) * normal])
    return matrix
