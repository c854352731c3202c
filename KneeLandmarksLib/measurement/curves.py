"""Smooth curves through control points, and distances between them. Points are (N, 2) in square pixels."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..core.geometry import Floats

STEPS_PER_SPAN = 8
# For each step, the weights of a span's two ends and of the spline's bends there.
_ALONG_A_SPAN = np.array(
    [(1 - t, t, (1 - t) ** 3 - (1 - t), t**3 - t) for t in np.arange(STEPS_PER_SPAN) / STEPS_PER_SPAN]
)
_Result = TypeVar("_Result")


def distinct(points: Floats) -> Floats:
    """The points that are placed and do not repeat the one before."""
    points = points[np.isfinite(points).all(axis=1)]
    moved = np.abs(points[1:] - points[:-1]).max(axis=1) > 1e-6
    return points if moved.all() else points[np.append(True, moved)]


def remembered(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keep a function's last results for arrays with the same numbers. Callers must not change a result.

    Finding a knee's margins, measuring it and drawing it all ask for the same curves, tangents and gaps.
    """

    @lru_cache(maxsize=32)
    def of_bytes(*arrays: tuple[bytes, tuple[int, ...]]) -> _Result:
        return function(*(np.frombuffer(numbers).reshape(shape) for numbers, shape in arrays))

    @wraps(function)
    def of_arrays(*given: ArrayLike) -> _Result:
        arrays = (np.asarray(each, np.float64) for each in given)
        return of_bytes(*((array.tobytes(), array.shape) for array in arrays))

    return of_arrays


@remembered
def spline(points: Floats) -> Floats:
    """The natural cubic spline through `points`, by chord length, as a polyline of `STEPS_PER_SPAN` steps a span."""
    points = distinct(points)
    if len(points) < 2:
        return points
    steps = points[1:] - points[:-1]
    chords = np.hypot(*steps.T)[:, None]
    # Solved here because importing scipy.interpolate would take a fifth of a cold start.
    system = np.diag(2 * (chords[:-1, 0] + chords[1:, 0]))
    system.flat[1 :: len(chords)] = system.flat[len(system) :: len(chords)] = chords[1:-1, 0]
    bends, directions = np.zeros(points.shape), steps / chords
    bends[1:-1] = np.linalg.solve(system, directions[1:] - directions[:-1])
    ends = np.array([points[:-1], points[1:], bends[:-1] * chords**2, bends[1:] * chords**2])
    curve = np.concatenate([(_ALONG_A_SPAN @ ends.swapaxes(0, 1)).reshape(-1, 2), points[-1:]])
    curve.flags.writeable = False
    return curve


def heights(curve: Floats, xs: Floats, *, lowest: bool) -> Floats:
    """Where the verticals at `xs` cross a polyline: the lowest crossing (y is down) or the highest. NaN for none."""
    x, y = curve.T
    left = x <= xs[:, None]
    vertical, segment = np.divmod(np.flatnonzero(left[:, :-1] != left[:, 1:]), len(x) - 1)
    along = (xs[vertical] - x[segment]) / (x[segment + 1] - x[segment])
    result = np.full(len(xs), np.nan)
    (np.fmax if lowest else np.fmin).at(result, vertical, y[segment] + along * (y[segment + 1] - y[segment]))
    return result


def nearest(points: Floats, curve: Floats) -> Floats:
    """For each point, the nearest point of a polyline."""
    vertices, targets = curve @ (1, 1j), points @ (1, 1j)
    steps = np.diff(vertices)
    along = np.clip(((targets[:, None] - vertices[:-1]) / steps).real, 0, 1)
    feet = vertices[:-1] + along * steps
    best = feet[np.arange(len(points)), np.abs(feet - targets[:, None]).argmin(axis=1)]
    return np.column_stack([best.real, best.imag])
