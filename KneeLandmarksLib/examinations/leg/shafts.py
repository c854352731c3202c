"""The middle of each shaft, 10 cm from the joint, between the outer edges of its two cortices.

Lengths are in plateau widths, in the bone's own frame. No network is used, since every knee film comes through here.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.filters import slopes_along_rows
from ...core.geometry import Floats, Pose, scaling, transform
from ...core.sampling import percentiles
from .network import sample_view

_STEP, _ROW_STEP = 0.0125, 0.025
_HALF_SPAN = 0.8
# The edges are taken as straight over this many rows, about 2 cm, that end at the level sought.
_ROWS = 11
_SLOPES = np.linspace(-0.5, 0.5, 15)
# Both were set by looking at the training films of other hospitals. An edge with less contrast, as a share of the
# view's range, was a collimator's shadow. With a smaller lead over its rival, as a log ratio, a pair often held the
# fibula or a nail.
_FAINTEST_EDGE = 0.07
_CLEAR_LEAD = 1.5
# A shaft that leans further than this from the usual is broken, or belongs to a knee of the other side.
_ODD_LEAN_SDS = 2.3
# Pairs of edges whose middles differ by less than this angle, in radians, are no rivals.
_SAME_LEAN = 0.02
# A shaft runs on as the line from the knee does: the mean and the SD of their difference in slope.
_COURSE = (0.0, 0.1)


@dataclass(frozen=True)
class Shaft:
    """What a shaft is like 10 cm from the joint. `towards` is -1 for one that lies proximally.

    The others are a mean and an SD: of its breadth, of its middle's x for each unit of length, and of how fast its two
    edges diverge toward the joint.
    """

    towards: int
    breadth: tuple[float, float]
    lean: tuple[float, float]
    flare: tuple[float, float]


FEMUR = Shaft(-1, (0.5, 0.06), (-0.12, 0.08), (0.15, 0.11))
TIBIA = Shaft(1, (0.37, 0.05), (0.06, 0.08), (0.12, 0.1))


@dataclass(frozen=True, eq=False)
class Middle:
    """A shaft's middle and breadth, in square pixels. It is not `sure` if it has a close rival, or leans oddly."""

    point: Floats
    breadth: float
    sure: bool


def find_middle(pixels: np.ndarray, aspect: float, bone: Pose, shaft: Shaft, distance: float) -> Middle | None:
    """The middle of a shaft `distance` from the bone's centre of the knee. None if it is not seen that far."""
    to_image = scaling(1, 1 / aspect) @ bone.unit_to_image
    expected = transform(to_image, (shaft.lean[0] * distance, shaft.towards * distance))
    if not ((expected > 0) & (expected < pixels.shape[::-1])).all():
        return None
    columns = round(2 * _HALF_SPAN / _STEP) + 1
    # Row 0 is the level sought, and the rows run toward the joint.
    to_unit = scaling(
        _STEP, -shaft.towards * _ROW_STEP, (shaft.lean[0] * distance - _HALF_SPAN, shaft.towards * distance)
    )
    view, inside = sample_view(pixels, to_image @ to_unit @ scaling(1, 0.5, (0, -0.25)), (2 * _ROWS, columns))
    view, inside = (view[::2] + view[1::2]) / 2, inside[::2] & inside[1::2]
    darkest, brightest = percentiles(view, (2, 98))
    if not (spread := brightest - darkest) > 0:
        return None
    lateral, medial = (_Edges.of(strengths, to_unit) for strengths in _edge_strengths(view / spread, inside))
    if not (len(lateral.x) and len(medial.x)):
        return None

    breadth, lean = medial.x - lateral.x[:, None], (medial.x + lateral.x[:, None]) / 2 / distance
    flare, course = medial.slope - lateral.slope[:, None], -(medial.slope + lateral.slope[:, None]) / 2
    scores = np.log(medial.strength * lateral.strength[:, None])
    priors = ((breadth, shaft.breadth), (lean, shaft.lean), (flare, shaft.flare), (course - lean, _COURSE))
    for values, (mean, sd) in priors:
        scores -= 0.25 * ((values - mean) / sd) ** 2
    first, second = np.unravel_index(scores.argmax(), scores.shape)
    if min(lateral.strength[first], medial.strength[second]) < _FAINTEST_EDGE:
        return None
    rival = scores[np.abs(lean - lean[first, second]) > _SAME_LEAN].max(initial=-np.inf)
    edges = transform(bone.unit_to_image, [(x, shaft.towards * distance) for x in (lateral.x[first], medial.x[second])])
    usual = abs(lean[first, second] - shaft.lean[0]) < _ODD_LEAN_SDS * shaft.lean[1]
    return Middle(edges.mean(axis=0), math.dist(*edges), bool(usual and scores.max() - rival > _CLEAR_LEAD))


@dataclass(frozen=True, eq=False)
class _Edges:
    """The places along the level sought at which a line steps more sharply than its neighbours."""

    x: Floats
    slope: Floats
    strength: Floats

    @classmethod
    def of(cls, strengths: Floats, to_unit: Floats) -> _Edges:
        best = strengths.max(axis=0)
        peaks = 1 + np.flatnonzero((best[1:-1] > best[:-2]) & (best[1:-1] >= best[2:]))
        before, at, after = best[peaks - 1], best[peaks], best[peaks + 1]
        # The top of the parabola through each peak and its neighbours.
        columns = peaks + (after - before) / (2 * (2 * at - before - after))
        return cls(to_unit[0, 2] + _STEP * columns, _SLOPES[strengths[:, peaks].argmax(axis=0)], at)


def _edge_strengths(view: np.ndarray, inside: np.ndarray) -> tuple[Floats, Floats]:
    """For each of `_SLOPES` and each column, how sharply a line from there steps up, and down, medially."""
    steps = slopes_along_rows(view) * math.sqrt(math.tau) * inside
    # Each row as it is under every shift that a slope can give it.
    shifted = sliding_window_view(np.pad(steps, ((0, 0), (_ROWS, _ROWS))), view.shape[1], axis=1)
    # Both ends must show it, or a shaft that a collimator cuts short would be carried on.
    far, near = np.tensordot(_weights_along_lines(), shifted, 2)
    rising, falling = (np.sqrt(np.maximum(sign * far, 1e-3) * np.maximum(sign * near, 1e-3)) for sign in (1, -1))
    return rising, falling


@cache
def _weights_along_lines() -> Floats:
    """(far and near, slopes, rows, shifts): for a line's mean over the first two rows, and that over the others."""
    rows, shifts = np.arange(_ROWS)[:, None], np.arange(-_ROWS, _ROWS + 1)
    weights = np.maximum(1 - abs(shifts - _SLOPES[:, None, None] * rows * _ROW_STEP / _STEP), 0)
    return np.array([weights * part / part.sum() for part in (rows < 2, rows >= 2)])
