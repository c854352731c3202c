"""A user's own distances, angles and ratios between named points."""

from __future__ import annotations

import math

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.quantity import columns_of
from ..core.scheme import Measurement
from .frame import medial_direction
from .leg.points import distal_direction

# Two points closer than this are one, and give a line no direction.
_LEAST_LENGTH_PX = 1e-6


def with_own_values(knee: Knee) -> Knee:
    """The knee with the values of its scheme's measurements as its points are now."""
    if not knee.scheme.measurements:
        return knee
    size_mm, mirrored = knee.spacing.x_mm if knee.spacing else math.nan, _is_mirrored(knee)
    values: dict[str, float] = {}
    for each in knee.scheme.measurements:
        if mirrored is not None or each.kind != "signed_angle":
            value = value_of(each, knee.points_named(each.points), mirrored=bool(mirrored))
            values |= {column.name: value * (size_mm if column.unit == "mm" else 1) for column in each.quantity.columns}
    return knee.with_values(columns_of(map(knee.scheme.quantity_of, knee.scheme.measurements)), values)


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


def _is_mirrored(knee: Knee) -> bool | None:
    """Whether a structure lies in its pixels as a left one does, or None if nothing tells.

    Its side does not, since the film may be mirrored.
    """
    if knee.scheme.has(KNEE_LANDMARKS):
        (x, y), (u, v) = medial_direction(knee).tolist(), distal_direction(knee).tolist()
        if turn := x * v - y * u:
            return bool(turn < 0)
    if knee.pose:
        return knee.scheme.sided and knee.pose.mirrored
    # A knee has a side even if its labels name none.
    return None if knee.scheme.sided or set(knee.scheme.landmarks) & set(KNEE_LANDMARKS) else False
