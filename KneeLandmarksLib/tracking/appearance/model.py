"""A multi-view active appearance model, learned from the labelled frames (the paper's section 3).

Ten frames cannot span every posture, so the model is a probabilistic one: shape and texture may each depart from
their modes by as much as the labelled frames do when they are left out in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..detectors.images import Reduction, bilinear, surroundings, to_complex, to_points

_BLURS = (2.5, 1.0)
_DISC = np.array([complex(x, y) for x in range(-8, 9, 2) for y in range(-8, 9, 2) if x * x + y * y <= 68])
# Texture samples between the landmarks, and the share of the labels' variance that the kept modes explain.
_MESH_SAMPLES, _EXPLAINED = 700, 0.98


@dataclass(frozen=True, eq=False)
class Picture:
    """One view of one frame: small, as attenuation, and without its shading at two blurs, the stronger first."""

    reduction: Reduction
    attenuation: Pixels
    levels: tuple[Pixels, ...]

    @classmethod
    def of(cls, frame: np.ndarray, reduction: Reduction) -> Picture:
        """Prepare a frame."""
        attenuation = reduction(frame)
        detail = attenuation - surroundings(attenuation, 11)
        return cls(reduction, attenuation, tuple(ndimage.gaussian_filter(detail, s, truncate=3) for s in _BLURS))


@dataclass(frozen=True, eq=False)
class Warp:
    """Where one view's texture is read: complex `weights` (samples, points) of the landmarks, plus `offsets`.

    The first samples are a disc about each landmark; strips along the bones and the mesh between landmarks follow.
    """

    weights: np.ndarray
    offsets: np.ndarray

    def positions(self, picture: Picture, points_px: Floats) -> np.ndarray:
        """The samples' positions in the picture, for (points, 2) landmarks."""
        return self.weights @ picture.reduction.to_small(points_px).astype(np.complex64) + self.offsets


@dataclass(frozen=True, eq=False)
class Modes:
    """A mean, its (values, modes) changes for one deviation of each combined parameter, and the residual variance."""

    mean: Floats
    changes: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """Shapes are (views, points, 2), flattened; textures join the views' samples, and there is one for each blur.

    `shape_precision` weighs an aligned shape's departure from the modes, and leaves its pose almost free.
    """

    points: list[int]
    warps: tuple[Warp, ...]
    shape: Modes
    shape_precision: Floats
    textures: tuple[Modes, ...]

    def turns(self, points_px: Floats) -> np.ndarray:
        """For each view, the unit complex number that turns a (views, points, 2) shape onto the mean."""
        return _turns(to_complex(points_px), to_complex(self.shape.mean.reshape(points_px.shape)))

    def agreement(self, pictures: Sequence[Picture], points_px: Floats, combined: Floats) -> Floats:
        """(views, points): how the picture about each landmark correlates with the model's."""
        expected = self.textures[-1].mean + self.textures[-1].changes @ combined
        result, start, size = [], 0, len(self.points) * len(_DISC)
        for warp, picture, points in zip(self.warps, pictures, points_px, strict=True):
            found = bilinear(picture.levels[-1], warp.positions(picture, points)[:size])[0]
            a, b = (x.reshape(-1, len(_DISC)) for x in (found, expected[start : start + size]))
            result.append((a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-20))
            start += len(warp.offsets)
        return np.array(result)


def train(
    points: list[int], shapes_px: Floats, pictures: Sequence[Sequence[Picture]], bones: Sequence[tuple[int, int]]
) -> AppearanceModel:
    """Learn the model of some `points` from (frames, views, all points, 2) shapes and each frame's pictures."""
    shapes_px = shapes_px[:, :, points]
    shapes = to_complex(shapes_px)
    aligned = shapes - shapes.mean(axis=-1, keepdims=True)
    mean = aligned[0]
    for _ in range(3):  # Procrustes analysis. Size is kept: it is the same animal in every frame.
        aligned = aligned * _turns(aligned, mean)[..., None]
        mean = aligned.mean(axis=0)
    strips = [(points.index(a), points.index(b)) for a, b in bones if a in points and b in points]
    warps = tuple(_warp(view, strips) for view in mean)
    textures = [
        np.array([_texture(warps, views, shape, level) for views, shape in zip(pictures, shapes_px, strict=True)])
        for level in range(len(_BLURS))
    ]
    flat = to_points(aligned).reshape(len(shapes), -1)
    # The combined modes: principal components of shape and texture together, each given the same total variance.
    centred = [values - values.mean(axis=0) for values in (flat, textures[-1])]
    mixtures, spread, _ = np.linalg.svd(np.hstack([x / (np.linalg.norm(x) + 1e-9) for x in centred]), False)
    kept = 1 + np.searchsorted(np.cumsum(spread**2), _EXPLAINED * (spread**2).sum())
    mixtures = mixtures[:, :kept] / np.sqrt(len(shapes) - 1)

    def modes(values: Floats, variance: Floats) -> Modes:
        return Modes(values.mean(axis=0), (values - values.mean(axis=0)).T @ mixtures, variance)

    per_point = _left_out_variance(flat).reshape(-1, 2).mean(axis=1)
    shape = modes(flat, 2 * np.repeat(per_point, 2) + (0.4 * pictures[0][0].reduction.factor) ** 2)
    poses = []
    for view, outline in enumerate(mean):
        for change in (1e3 + 0 * outline, 1e3j + 0 * outline, 0.5j * outline, 0.03 * outline):
            poses.append(to_points((np.arange(len(mean)) == view)[:, None] * change).ravel())
    precision = np.linalg.inv(np.diag(shape.variance) + np.transpose(poses) @ poses)
    variances = [_left_out_variance(values) for values in textures]
    levels = [modes(values, v + 0.3 * v.mean() + 1e-12) for values, v in zip(textures, variances, strict=True)]
    return AppearanceModel(points, warps, shape, precision, tuple(levels))


def _turns(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle((shapes.conj() * mean).sum(axis=-1)))


def _texture(warps: Sequence[Warp], pictures: Sequence[Picture], shape_px: Floats, level: int) -> Floats:
    views = zip(warps, pictures, shape_px, strict=True)
    return np.concatenate([bilinear(p.levels[level], warp.positions(p, points))[0] for warp, p, points in views])


def _left_out_variance(values: Floats) -> Floats:
    """Each value's mean squared residual when a row is described by the modes of the other rows."""
    residuals = []
    for row in range(len(values)):
        others = np.delete(values, row, axis=0)
        modes = np.linalg.svd(others - others.mean(axis=0), False)[2][: max(1, (len(others) - 1) * 3 // 4)]
        difference = values[row] - others.mean(axis=0)
        residuals.append(difference - modes.T @ (modes @ difference))
    return np.mean(np.square(residuals), axis=0)


def _warp(mean: np.ndarray, strips: Sequence[tuple[int, int]]) -> Warp:
    from scipy.spatial import Delaunay, QhullError

    each = np.eye(len(mean), dtype=complex)
    weights = [np.repeat(each, len(_DISC), axis=0)]
    strip = (np.linspace(0.15, 0.85, 10)[:, None] + 1j * np.linspace(-0.06, 0.06, 7)).reshape(-1, 1)
    weights += [each[a] + strip * (each[b] - each[a]) for a, b in strips]
    try:
        mesh = Delaunay(to_points(mean))
    except QhullError:  # Points in a line have no mesh; their discs and strips remain.
        pass
    else:
        step = np.sqrt(np.prod(mesh.max_bound - mesh.min_bound) / _MESH_SAMPLES)
        grid = np.mgrid[*(slice(low, high, step) for low, high in zip(mesh.min_bound, mesh.max_bound, strict=True))]
        places = grid.reshape(2, -1).T
        places = places[mesh.find_simplex(places) >= 0]
        triangles = mesh.find_simplex(places)
        two = (mesh.transform[triangles, :2] @ (places - mesh.transform[triangles, 2])[..., None])[..., 0]
        shares = np.column_stack([two, 1 - two.sum(axis=1)])
        weights.append((each[mesh.simplices[triangles]] * shares[..., None]).sum(axis=1))
    joined = np.concatenate(weights).astype(np.complex64)
    return Warp(joined, np.pad(np.tile(_DISC, len(mean)), (0, len(joined) - len(weights[0]))).astype(np.complex64))
