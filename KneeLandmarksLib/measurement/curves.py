"""Smooth curves through control points, and distances between them. Points are (N, 2) in square pixels."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

import numpy as np

from ..core.geometry import Floats

STEPS_PER_SPAN = 8
_Result = TypeVar("_Result")


def distinct(points: Floats) -> Floats:
    """The points that are placed and do not repeat the one before."""
    points = points[np.isfinite(points).all(axis=1)]
    return points[np.abs(np.diff(points, axis=0, prepend=np.inf)).max(axis=1) > 1e-6]


def remembered(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keep a function's last results for the same (N, 2) arrays. Callers must not change a result.

    Finding a knee's margins, measuring it and drawing it all ask for the same curves and gaps.
    """

    @lru_cache(maxsize=64)
    def of_bytes(*arrays: bytes) -> _Result:
        return function(*(np.frombuffer(array).reshape(-1, 2) for array in arrays))

    return wraps(function)(lambda *arrays: of_bytes(*(np.asarray(array, np.float64).tobytes() for array in arrays)))


@remembered
def spline(points: Floats) -> Floats:
    """The natural cubic spline through `points`, by chord length, as a polyline of `STEPS_PER_SPAN` steps a span."""
    points = distinct(points)
    if len(points) < 2:
        return points
    steps = np.diff(points, axis=0)
    chords = np.linalg.norm(steps, axis=1)
    # Solved here because importing scipy.interpolate would take a fifth of a cold start.
    system = np.diag(2 * (chords[:-1] + chords[1:]))
    inner = np.arange(len(chords) - 2)
    system[inner, inner + 1] = system[inner + 1, inner] = chords[1:-1]
    bends = np.zeros_like(points)
    bends[1:-1] = np.linalg.solve(system, 6 * np.diff(steps / chords[:, None], axis=0))
    after = (np.arange(STEPS_PER_SPAN) / STEPS_PER_SPAN)[:, None, None]
    before = 1 - after
    bulge = ((before**3 - before) * bends[:-1] + (after**3 - after) * bends[1:]) * chords[:, None] ** 2 / 6
    spans = before * points[:-1] + after * points[1:] + bulge
    curve = np.vstack([spans.transpose(1, 0, 2).reshape(-1, 2), points[-1]])
    curve.flags.writeable = False
    return curve


def heights(curve: Floats, xs: Floats, *, lowest: bool) -> Floats:
    """Where the verticals at `xs` cross a polyline: the lowest crossing (y is down) or the highest. NaN for none."""
    x, y = curve.T
    left = x <= xs[:, None]
    vertical, segment = np.nonzero(left[:, :-1] != left[:, 1:])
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
