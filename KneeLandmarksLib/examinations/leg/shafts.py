"""The middle of each shaft, 10 cm from the joint, between the outer edges of its two cortices.

Lengths are in plateau widths, in the bone's own frame. No network is used, since every knee film comes through here.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats, Pose, scaling, transform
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
    """A shaft's middle and breadth, in square pixels. It is not `sure` if another pair of edges is nearly as good."""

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
    spread = float(np.ptp(np.percentile(view, [2, 98])))
    if not spread > 0:
        return None
    rising, falling = _edge_strengths(view / spread, inside)

    x = transform(to_unit, np.stack([np.arange(columns), np.zeros(columns)], axis=1))[:, 0]
    (lateral, lateral_slope), (medial, medial_slope) = (
        (each.max(axis=0), _SLOPES[each.argmax(axis=0)]) for each in (rising, falling)
    )
    breadth, lean = x[None] - x[:, None], (x[None] + x[:, None]) / 2 / distance
    flare, course = medial_slope[None] - lateral_slope[:, None], -(medial_slope[None] + lateral_slope[:, None]) / 2
    scores = np.log(lateral[:, None] * medial[None])
    # A shaft runs on as the line from the knee does.
    for values, (mean, sd) in (
        (breadth, shaft.breadth),
        (lean, shaft.lean),
        (flare, shaft.flare),
        (course - lean, (0, 0.1)),
    ):
        scores -= 0.25 * ((values - mean) / sd) ** 2
    first, second = np.unravel_index(scores.argmax(), scores.shape)
    rival = scores[np.abs(lean - lean[first, second]) > 0.025].max()
    edges = transform(bone.unit_to_image @ to_unit, [(_peak(lateral, int(first)), 0), (_peak(medial, int(second)), 0)])
    if min(lateral[first], medial[second]) < _FAINTEST_EDGE or not inside[0, [first, second]].all():
        return None
    return Middle(edges.mean(axis=0), math.dist(*edges), bool(scores.max() - rival > _CLEAR_LEAD))


def _edge_strengths(view: np.ndarray, inside: np.ndarray) -> tuple[Floats, Floats]:
    """For each of `_SLOPES` and each column, how sharply a line from there steps up, and down, medially."""
    steps = ndimage.gaussian_filter1d(view, 1.0, axis=1, order=1) * math.sqrt(math.tau) * inside
    rows = np.arange(len(view))[:, None]
    columns = np.arange(view.shape[1]) + _SLOPES[:, None, None] * rows * _ROW_STEP / _STEP
    along = ndimage.map_coordinates(steps, np.broadcast_arrays(rows, columns), order=1)
    # Both ends must show it, or a shaft that a collimator cuts short would be carried on.
    far, near = along[:, :3].mean(axis=1), along[:, 3:].mean(axis=1)
    rising, falling = (np.sqrt((sign * far).clip(1e-3) * (sign * near).clip(1e-3)) for sign in (1, -1))
    return rising, falling


def _peak(values: Floats, index: int) -> float:
    """The top of the parabola through a sample and its neighbours."""
    before, at, after = values[np.clip([index - 1, index, index + 1], 0, len(values) - 1)]
    bend = 2 * at - before - after
    return index + (float(np.clip((after - before) / (2 * bend), -1, 1)) if bend > 0 else 0.0)
