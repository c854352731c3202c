"""The priors that augment the appearance model.

Each is a function from a (views, points, 2) shape to the Gauss-Newton terms of its negative logarithm: a Hessian
and a gradient over the flattened shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from ...core.geometry import Floats
from ..detectors.images import bilinear
from ..epipolar import Epipolar
from .model import Picture

PRIORS = ("torso", "region", "epipolar", "tracks")

Prior = Callable[[Floats], tuple[Floats, Floats]]


def near(points_px: Floats, covariance: Floats) -> Prior:
    """Landmarks lie near these (views, points, 2) estimates, with (views, points, 2, 2) covariances; NaN is none.

    The tracks and the torso's own model both speak through this prior. It yields where it is far off.
    """
    known = np.isfinite(points_px[..., 0])
    information = np.linalg.inv(np.where(known[..., None, None], covariance, np.eye(2))) * known[..., None, None]

    def terms(shape_px: Floats) -> tuple[Floats, Floats]:
        offset = np.nan_to_num(shape_px - points_px)[..., None]
        weighted = information / (1 + offset.swapaxes(-1, -2) @ information @ offset / 25)
        hessian = np.zeros((known.size, 2, known.size, 2))
        hessian[np.arange(known.size), :, np.arange(known.size)] = weighted.reshape(-1, 2, 2)
        return hessian.reshape(shape_px.size, -1), (weighted @ offset).ravel()

    return terms


def on_epipolar_lines(epipolar: Epipolar, error_px: float) -> Prior:
    """Each landmark's two views are views of one point."""

    def terms(shape_px: Floats) -> tuple[Floats, Floats]:
        residual, gradient, extra = epipolar.linearise(shape_px[0], shape_px[1])
        jacobian = np.hstack([linalg.block_diag(*gradient[:, half]) for half in (slice(0, 2), slice(2, 4))])
        weighted = jacobian.T / (error_px**2 + extra)
        return weighted @ jacobian, weighted @ residual

    return terms


@dataclass(frozen=True, eq=False)
class Regions:
    """Each landmark's depth inside the body's silhouette, or its distance from it, as in the labelled frames."""

    thresholds: list[float]
    mean_px: Floats
    deviation_px: Floats

    @classmethod
    def fit(cls, shapes_px: Floats, pictures: Sequence[Sequence[Picture]]) -> Regions:
        """Learn from (frames, views, points, 2) shapes."""
        thresholds = [_otsu(np.array([p.attenuation[::4, ::4] for p in view])) for view in zip(*pictures, strict=True)]
        depths = np.array(
            [
                [_depth(_depth_map(p, t), p, points)[0] for p, t, points in zip(views, thresholds, shape, strict=True)]
                for views, shape in zip(pictures, shapes_px, strict=True)
            ]
        )
        # The silhouette is drawn on pixels of twice the reduction, and a few frames understate the spread.
        return cls(thresholds, depths.mean(axis=0), 1.5 * depths.std(axis=0) + 2 * pictures[0][0].reduction.factor)

    def prior(self, pictures: Sequence[Picture]) -> Prior:
        """The prior for one frame."""
        maps = [_depth_map(picture, threshold) for picture, threshold in zip(pictures, self.thresholds, strict=True)]

        def terms(shape_px: Floats) -> tuple[Floats, Floats]:
            depths, slopes = zip(*map(_depth, maps, pictures, shape_px), strict=True)
            residual = ((np.array(depths) - self.mean_px) / self.deviation_px).ravel()
            rows = (np.array(slopes) / self.deviation_px[..., None]).reshape(-1, 1, 2)
            jacobian = (np.eye(len(rows))[..., None] * rows).reshape(len(rows), -1)
            weighted = jacobian.T / (1 + residual**2 / 9)
            return weighted @ jacobian, weighted @ residual

        return terms


def _otsu(values: np.ndarray) -> float:
    ordered = np.sort(values, axis=None).astype(float)
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    return float(ordered[between.argmax()])


def _depth_map(picture: Picture, threshold: float) -> np.ndarray:
    body = ndimage.uniform_filter(picture.attenuation[::2, ::2], 3) > threshold
    depth = ndimage.distance_transform_edt(body) - ndimage.distance_transform_edt(~body)
    return (depth * 2 * picture.reduction.factor).astype(np.float32)


def _depth(depth_map: np.ndarray, picture: Picture, points_px: Floats) -> tuple[Floats, Floats]:
    """The depths at (points, 2), and their slopes."""
    places = picture.reduction.to_small(points_px)[:, None] / 2 + np.array([0, 1, -1, 1j, -1j])
    values, valid = bilinear(depth_map, places)
    return values[:, 0], (values[:, 1::2] - values[:, 2::2]) * valid[:, :1] / (4 * picture.reduction.factor)
