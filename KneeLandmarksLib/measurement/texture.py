"""The fractal signature of bone, by the variance orientation transform (Wolski et al., 2009).

In each direction, the variance of the differences between pixels grows with their distance as distance ** 2H. The
fractal dimension is 3 - H, and the signature is that dimension at each scale.
"""

from __future__ import annotations

import math

import numpy as np

from ..core.geometry import Floats
from ..core.plateau import PlateauFrame
from .regions import filled

SCALES_MM = (0.3, 0.4, 0.5, 0.6, 0.7)
COARSEST_PIXEL_MM = 0.2
# Along the plateau, and down the leg.
DIRECTIONS = ("horizontal", "vertical")
# The distances that are compared reach past the scales, so that the curve has a slope at each of those.
_DISTANCES_MM = (0.19, 1.01)


def fractal_signature(pixels: np.ndarray, polygon_px: Floats, frame: PlateauFrame) -> dict[str, Floats]:
    """For each of `DIRECTIONS`, a region's fractal dimension at each of `SCALES_MM`. NaN if the region is flat.

    It reads the film's own pixels, since any resampling would smooth the texture. They must be no coarser than
    `COARSEST_PIXEL_MM`.
    """
    box, inside = filled(polygon_px, pixels.shape)
    values = np.where(inside, pixels[box], np.nan).astype(np.float64)
    to_mm = np.linalg.inv(frame.to_film[:2, :2])
    sides_mm = np.linalg.norm(to_mm, axis=0)
    reach = math.ceil(_DISTANCES_MM[1] / sides_mm.min())
    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    x, y = to_mm @ steps.T
    lines = zip(DIRECTIONS, ((x, y), (y, x)), strict=True)
    return {name: _dimensions(values, steps, along, aside, sides_mm.max()) for name, (along, aside) in lines}


def _dimensions(values: Floats, steps: np.ndarray, along: Floats, aside: Floats, pixel_mm: float) -> Floats:
    """The signature in one direction. Each of the (N, 2) `steps` between pixels goes so many mm along and aside of it.

    Few whole steps lie on a tilted line. So those within a pixel of it are taken, and the fit allows for their angle.
    """
    distances = np.hypot(along, aside)
    near = (np.abs(aside) < 1.01 * np.minimum(along, pixel_mm)) & (distances == distances.clip(*_DISTANCES_MM))
    variances = np.array([_variance(values, *step) for step in steps[near].tolist()])
    if not variances.all():
        return np.full(len(SCALES_MM), np.nan)
    logs, sines = np.log(distances[near]), aside[near] / distances[near]
    terms = np.column_stack([np.vander(logs, 4), sines, sines**2, sines**2 * logs])
    # Long steps are many, and would outweigh the short ones.
    weights = 1 / distances[near]
    cubic = np.linalg.lstsq(terms * weights[:, None], np.log(variances) * weights, rcond=None)[0][:4]
    return 3 - np.polyval(np.polyder(cubic), np.log(SCALES_MM)) / 2


def _variance(values: Floats, x: int, y: int) -> float:
    """Of the differences between all pixels of a region that lie (x, y) apart. Those outside it are NaN."""
    (rows, columns), left, top = values.shape, max(-x, 0), max(-y, 0)
    right, bottom = columns - max(x, 0), rows - max(y, 0)
    return float(np.nanvar(values[top + y : bottom + y, left + x : right + x] - values[top:bottom, left:right]))
