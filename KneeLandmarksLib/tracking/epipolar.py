"""The constraint that ties a point's two views together, with its uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from .cameras import Camera, fundamental_matrix

FEWEST_PAIRS = 6
# How much a pair's residual may owe to perspective, as a share of its distance from the labels, a frame away.
_PERSPECTIVE = 0.15


@dataclass(frozen=True, eq=False)
class Epipolar:
    """A fundamental matrix on coordinates (pixels - `centre`) / `scale`.

    `covariance` is that of its nine entries. A matrix fitted to one frame of labels is only good near them, and
    says so through it.
    """

    matrix: Floats
    covariance: Floats
    centre: Floats
    scale: float

    @classmethod
    def from_cameras(cls, first: Camera, second: Camera) -> Epipolar:
        """The exact geometry of a calibrated pair."""
        return cls(fundamental_matrix(first, second), np.zeros((9, 9)), np.zeros((2, 2)), 1.0)

    def linearise(self, first_px: Floats, second_px: Floats) -> tuple[Floats, Floats, Floats]:
        """For (..., 2) pairs: the signed distance from the constraint in pixels, its unit gradient (..., 4) with
        respect to (x1, y1, x2, y2), and the variance that the matrix's own uncertainty adds to the distance."""
        first, second = np.broadcast_arrays(
            _homogeneous((first_px - self.centre[0]) / self.scale),
            _homogeneous((second_px - self.centre[1]) / self.scale),
        )
        in_second, in_first = first @ self.matrix.T, second @ self.matrix
        gradient = np.concatenate([in_first[..., :2], in_second[..., :2]], axis=-1)
        norm = np.maximum(np.linalg.norm(gradient, axis=-1), 1e-30)
        terms = (second[..., :, None] * first[..., None, :]).reshape(*norm.shape, 9)
        variance = ((terms @ self.covariance) * terms).sum(axis=-1) * (self.scale / norm) ** 2
        return (in_second * second).sum(axis=-1) * self.scale / norm, gradient / norm[..., None], variance


def fit_epipolar(first_px: Floats, second_px: Floats, *, scale: float, noise_px: float) -> Epipolar | None:
    """Fit the geometry to (..., 2) pairs, NaN or not; None if there are too few. `scale` is the frame's size.

    The eight-point algorithm is unstable on the ten or so points of one frame. X-ray sources are far away, so this
    fits an affine geometry and lets the four perspective terms grow only as far as the pairs demand.
    """
    pairs = np.concatenate([first_px.reshape(-1, 2), second_px.reshape(-1, 2)], axis=1)
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if len(pairs) < FEWEST_PAIRS:
        return None
    centre = pairs.mean(axis=0)
    unit = (pairs - centre) / scale
    terms = (_homogeneous(unit[:, 2:])[:, :, None] * _homogeneous(unit[:, :2])[:, None, :]).reshape(-1, 9)
    affine, perspective = [6, 7, 2, 5], [0, 1, 3, 4]
    _, spread, axes = np.linalg.svd(unit, full_matrices=False)
    # Points in one plane fit a whole family of geometries.
    if spread[2] * scale / np.sqrt(len(pairs)) < 3 * noise_px:
        return None
    start, basis = np.zeros(9), np.zeros((9, 8))
    start[affine], basis[affine, :3] = axes[3], axes[:3].T
    basis[[*perspective, 8], range(3, 8)] = 1
    prior = np.diag(1 / np.array([1, 1, 1, *[_PERSPECTIVE] * 4, 1]) ** 2)
    design, noise = terms @ basis, noise_px / scale
    weights = np.ones(len(pairs))
    for _ in range(6):
        covariance = np.linalg.inv(design.T @ (design * weights[:, None]) / noise**2 + prior)
        entries = start - basis @ covariance @ design.T @ (weights * (terms @ start)) / noise**2
        residuals = terms @ entries
        noise = max(noise_px / scale, 1.5 * float(np.median(np.abs(residuals))))
        weights = 1 / (1 + (residuals / (2.5 * noise)) ** 2)
    return Epipolar(entries.reshape(3, 3), basis @ covariance @ basis.T, centre.reshape(2, 2), scale)


def _homogeneous(points: Floats) -> Floats:
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)
