"""Distances, angles and ratios between named points."""

from __future__ import annotations

import math

import numpy as np

from ..core.geometry import Floats
from ..core.scheme import Measurement

# Two points closer than this are one, and give a line no direction.
_LEAST_LENGTH_PX = 1e-6


def segments(measurement: Measurement, points: Floats) -> Floats:
    """The (1 or 2, 2, 2) segments that are measured, from its (N, 2) points in square pixels. NaN if there is none."""
    if len(points) != 3:
        return points.reshape(-1, 2, 2)
    if measurement.kind != "distance":
        return points[[(1, 0), (1, 2)], :]
    point, start, end = points
    along = _direction(end - start)
    return np.array([(start, end), (point, start + along * (along @ (point - start)))])


def value_of(measurement: Measurement, points: Floats, *, mirrored: bool) -> float:
    """Square pixels, degrees or a ratio; NaN if a point is missing. `mirrored` marks a left structure."""
    vectors = np.diff(segments(measurement, points), axis=1)[:, 0]
    if measurement.kind == "distance":
        return float(np.linalg.norm(vectors[-1]))
    if measurement.kind == "ratio":
        above, below = np.linalg.norm(vectors, axis=1).tolist()
        return above / below if below > _LEAST_LENGTH_PX else math.nan
    (x, y), (u, v) = (_direction(vector).tolist() for vector in vectors)
    clockwise = math.degrees(math.atan2(x * v - y * u, x * u + y * v))
    if measurement.kind == "angle":
        return abs(clockwise)
    return -clockwise if mirrored else clockwise


def _direction(vector: Floats) -> Floats:
    length = float(np.linalg.norm(vector))
    return vector / length if length > _LEAST_LENGTH_PX else np.full(2, np.nan)
