"""Random surfaces whose fractal dimension is known exactly, along and across a region that lies at any angle."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from KneeLandmarksLib.core.geometry import Floats, Pose, scaling, transform
from KneeLandmarksLib.core.plateau import PlateauFrame
from KneeLandmarksLib.measurement.regions import filled
from KneeLandmarksLib.measurement.texture import fractal_signature

# A subchondral region's usual width and height.
REGION_MM = (24, 6)


class Surface(NamedTuple):
    """A Gaussian field with these fractal dimensions, whose features are `grain` times as high as they are wide.

    Its differences over (u, v) have the variance (|u|^(2a/h) + |v / grain|^(2b/h))^h, where a and b are the two Hurst
    coefficients and h is the larger. For a = b that is fractional Brownian motion.
    """

    horizontal: float
    vertical: float
    grain: float = 1
    pixel_mm: tuple[float, float] = (0.2, 0.2)


def signature_errors(surface: Surface, degrees: float, count: int) -> Floats:
    """The signed errors (count, direction, scale) on a region that is turned by `degrees` on its film.

    Each surface is drawn through the Cholesky factor of its covariance at the region's own pixels, so neither a filter
    nor a resampling touches it.
    """
    dimensions, turn = np.array(surface[:2]), Pose(0, 0, 1, math.radians(degrees)).unit_to_image
    to_film = scaling(*np.reciprocal(surface.pixel_mm), (250, 250)) @ turn
    polygon_px = transform(to_film, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * REGION_MM / 2)
    box, inside = filled(polygon_px, (500, 500))
    steps = np.moveaxis(np.indices(np.multiply(inside.shape, 2))[::-1], 0, -1) - inside.shape[::-1]
    hurst, steps_mm = 3 - dimensions, np.abs(steps @ np.linalg.inv(to_film[:2, :2]).T) / (1, surface.grain)
    variances = ((steps_mm ** (2 * hurst / hurst.max())).sum(axis=-1) ** hurst.max()).ravel()
    places = np.argwhere(inside) @ (steps.shape[1], 1)
    between = variances[places[:, None] - places + np.dot(inside.shape, (steps.shape[1], 1))]
    # The first pixel is 0.
    factor = linalg.cholesky((between[0, 1:] + between[1:, :1] - between[1:, 1:]) / 2, lower=True, check_finite=False)
    signatures, pixels = [], np.zeros((500, 500))
    for noise in np.random.default_rng(round(degrees)).normal(size=(count, len(factor))):
        pixels[box][inside] = np.r_[0, factor @ noise]
        signatures.append(list(fractal_signature(pixels, polygon_px, PlateauFrame(to_film, "pixel_size")).values()))
    return np.array(signatures) - dimensions[:, None]
