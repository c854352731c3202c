"""The maximum a posteriori fit of an appearance model to one frame (the paper's equation 5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats
from ..detectors.images import bilinear
from .model import AppearanceModel, Picture
from .priors import Prior

_STEPS = 3
# Neighbouring samples of a blurred picture are far from independent: this many count as one, at each blur.
_SAMPLES_AS_ONE = (30.0, 12.0)
_AROUND = np.array([0, 0.5, -0.5, 0.5j, -0.5j], np.complex64)[:, None]


@dataclass(frozen=True, eq=False)
class Fit:
    """Landmarks (views, points, 2), their covariances (views, points, 2, 2) and the combined parameters."""

    points_px: Floats
    covariance: Floats
    combined: Floats


def best_start(model: AppearanceModel, pictures: Sequence[Picture], shapes_px: Sequence[Floats]) -> Floats:
    """The one of some (views, points, 2) shapes under which the picture looks most like the mean texture."""
    texture, costs = model.textures[0], []
    for shape in shapes_px:
        views = zip(model.warps, pictures, shape, strict=True)
        found = np.concatenate([bilinear(p.levels[0], warp.positions(p, points))[0] for warp, p, points in views])
        costs.append(np.log1p((found - texture.mean) ** 2 / texture.variance / 4).sum())
    return shapes_px[int(np.argmin(costs))]


def fit(model: AppearanceModel, pictures: Sequence[Picture], start_px: Floats, priors: Sequence[Prior]) -> Fit:
    """Gauss-Newton over the landmarks and the combined parameters together, from the strong blur to the weak."""
    points, size = start_px.copy(), start_px.size
    combined = np.zeros(model.shape.changes.shape[1])
    for level in np.repeat(range(len(model.textures)), _STEPS):
        hessian, gradient = _shape_terms(model, points, combined)
        _add_texture_terms(model, pictures, points, combined, level, hessian, gradient)
        for prior in priors:
            curvature, slope = prior(points)
            hessian[:size, :size] += curvature
            gradient[:size] += slope
        step = np.linalg.solve(hessian, -gradient)
        points += step[:size].reshape(points.shape)
        combined += step[size:]
    each = np.arange(size // 2)
    covariance = np.linalg.inv(hessian)[:size, :size].reshape(size // 2, 2, size // 2, 2)[each, :, each]
    return Fit(points, covariance.reshape(*points.shape, 2), combined)


def _shape_terms(model: AppearanceModel, points_px: Floats, combined: Floats) -> tuple[Floats, Floats]:
    turns = np.repeat(model.turns(points_px), points_px.shape[1])
    align = np.kron(np.diag(turns.real), np.eye(2)) + np.kron(np.diag(turns.imag), [[0, -1], [1, 0]])
    centred = points_px - points_px.mean(axis=1, keepdims=True)
    residual = align @ centred.ravel() - model.shape.mean - model.shape.changes @ combined
    jacobian = np.hstack([align, -model.shape.changes])
    weighted = jacobian.T @ model.shape_precision
    hessian, gradient = weighted @ jacobian, weighted @ residual
    hessian[points_px.size :, points_px.size :] += np.eye(len(combined))
    gradient[points_px.size :] += combined
    return hessian, gradient


def _add_texture_terms(
    model: AppearanceModel,
    pictures: Sequence[Picture],
    points_px: Floats,
    combined: Floats,
    level: int,
    hessian: Floats,
    gradient: Floats,
) -> None:
    texture, start, per_view = model.textures[level], 0, points_px[0].size
    for view, (warp, picture) in enumerate(zip(model.warps, pictures, strict=True)):
        samples = slice(start, start := start + len(warp.offsets))
        values, valid = bilinear(picture.levels[level], warp.positions(picture, points_px[view]) + _AROUND)
        slope = (values[1] - values[2] + 1j * (values[3] - values[4])) / picture.reduction.factor
        by_point = (slope[:, None] * warp.weights.conj()).astype(np.complex64).view(np.float32)
        jacobian = np.hstack([by_point, -texture.changes[samples]], dtype=np.float32)
        residual = values[0] - texture.mean[samples] - texture.changes[samples] @ combined
        weights = valid[0] / (texture.variance[samples] + residual**2 / 4) / _SAMPLES_AS_ONE[level]
        weighted = jacobian.T * weights.astype(np.float32)
        unknowns = np.r_[view * per_view : (view + 1) * per_view, points_px.size : len(gradient)]
        hessian[np.ix_(unknowns, unknowns)] += weighted @ jacobian
        gradient[unknowns] += weighted @ residual
