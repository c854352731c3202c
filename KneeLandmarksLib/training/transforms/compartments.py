"""One compartment with its margins, and the changes of its shape. Positions are rows of its view, counted downward."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from ...core.sampling import Pixels
from ...measurement.views import COMPARTMENT, TYPICAL_WIDTH_MM, Grid

# Training keeps more of each compartment than the network sees, to shift and stretch within.
STORED = Grid(112, 136, COMPARTMENT.step)
ROW_MM = COMPARTMENT.step * TYPICAL_WIDTH_MM
# The columns that bear weight, x = 0.08 to 0.30: of a network's view, and of a stored one.
BEARING, STORED_BEARING = slice(20, 84), slice(32, 96)


@dataclass(frozen=True, eq=False)
class Compartment:
    """`curves` is (3, columns): the rows of the femoral margin, the tibial margin and the rim, NaN where unknown.

    `trust` weighs each of those as a target. A curve without trust still teaches the network how far it errs.
    `faults` says which faults of the film it has (1), or may or may not be said to have (NaN). `marks` tells
    where a drawing or a seam lies: 1 where it is plain, and less where it is faint. Curves that a network made
    have its `doubts` (5, columns): the spread of each, and the error that it expects of the gap and the rim distance.
    """

    view: Pixels
    curves: np.ndarray
    trust: np.ndarray
    lateral: bool
    faults: dict[str, float] = field(default_factory=dict)
    marks: dict[str, Pixels] = field(default_factory=dict)
    doubts: np.ndarray | None = None


def _at_rows(view: Pixels, rows: np.ndarray) -> Pixels:
    """Each column of a view, read at its own fractional `rows` by Catmull and Rom's cubic, which hardly blurs."""
    rows = np.clip(rows, 1, len(view) - 2.001).astype(np.float32)
    first = rows.astype(np.intp)
    t, flat = rows - first.astype(np.float32), first * view.shape[1] + np.arange(view.shape[1])
    a, b, c, d = (view.take(flat + offset * view.shape[1]) for offset in (-1, 0, 1, 2))
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


def filled(curve: np.ndarray) -> np.ndarray:
    """A curve that goes on level where it is unknown."""
    known = np.flatnonzero(np.isfinite(curve))
    return np.interp(np.arange(len(curve)), known, curve[known]) if len(known) else np.zeros_like(curve)


def warped(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """A network's view of a stored compartment: shifted, stretched, sheared and a little bent."""
    across = (np.arange(COMPARTMENT.columns) - (COMPARTMENT.columns - 1) / 2) * rng.uniform(0.92, 1.08)
    columns = np.clip(across + (STORED.columns - 1) / 2 + rng.normal(0, 3), 0, STORED.columns - 1.001)
    left = columns.astype(np.intp)
    share = (columns - left).astype(np.float32)
    view, curves = (a[:, left] * (1 - share) + a[:, left + 1] * share for a in (compartment.view, compartment.curves))
    stretch = np.exp(rng.normal(0, 0.07))
    top = (STORED.rows - stretch * COMPARTMENT.rows) / 2 + rng.normal(0, 3.5)
    top = top + rng.normal(0, 0.05) * across + rng.normal(0, 4e-4) * across**2
    view = _at_rows(view, top + stretch * np.arange(COMPARTMENT.rows)[:, None])
    doubts = None if compartment.doubts is None else compartment.doubts[:, left] / stretch
    curves, trust = (curves - top) / stretch, compartment.trust[:, left]
    return replace(compartment, view=view, curves=curves, trust=trust, doubts=doubts)


def narrowed(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """A stored compartment with the femur let down toward the plateau, or onto it: few real knees are that narrow.

    Shadows add, so the rim comes to lie over the condyle as it does on a real film. Only a clear gap can be cut.
    """
    femur, tibia = filled(compartment.curves[0]), filled(compartment.curves[1])
    rim = np.fmin(compartment.curves[2], tibia - 1 / ROW_MM)
    clear = np.percentile((rim - femur)[STORED_BEARING], 15) >= 1.2 / ROW_MM
    if not clear or compartment.trust[:2, STORED_BEARING].mean() < 0.7:
        return compartment
    rows = np.arange(len(compartment.view))[:, None]
    cut = ndimage.gaussian_filter1d(femur + np.clip((rim - femur) / 2, 0.6 / ROW_MM, 1.2 / ROW_MM), 2)
    soft_tissue = ndimage.gaussian_filter1d(_at_rows(compartment.view, cut[None])[0], 2)
    femoral = (compartment.view - soft_tissue) * np.clip(cut + 0.5 - rows, 0, 1).astype(np.float32)
    gap = tibia - femur
    least = rng.uniform(-1.0, 2.0) / ROW_MM
    drop = np.minimum(gap[STORED_BEARING].min() - least, gap)
    # Both bones move, so that the gap stays in the middle of the view.
    lift = np.rint(drop[STORED_BEARING].mean() / 2)
    view = _at_rows(compartment.view - femoral + _at_rows(femoral, rows - drop), rows + np.full(len(gap), lift))
    return replace(compartment, view=view, curves=compartment.curves + np.outer([1, 0, 0], drop) - lift)


def with_higher_rim(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """The shadow of a rim that stands 4 to 11 mm above the floor, as when the beam misses the plateau."""
    _, tibia, rim = (filled(curve) for curve in compartment.curves)
    columns, rows = np.arange(len(tibia)), np.arange(len(compartment.view))[:, None]
    start, middle = rng.uniform(0, 18), 66
    along = np.maximum(columns - start, 0) / (middle - start)
    height = rng.uniform(4, 11) / ROW_MM
    arch = np.tanh(along * (steepness := rng.uniform(0.8, 3))) / np.tanh(steepness)
    edge = np.interp(columns, (start, middle), (tibia[int(start)], tibia[middle])) - height * arch
    edge += ndimage.gaussian_filter1d(rng.normal(0, 2, len(edge)), 5)
    edge -= rng.uniform(0, 0.15) * np.maximum(columns - middle, 0)
    if edge[middle] > rim[middle] - 1 / ROW_MM:
        return compartment
    depth = (rows - edge).astype(np.float32)
    inside = np.clip(0.5 + depth / rng.uniform(1.5, 4), 0, 1)
    shadow = inside * (1 + rng.uniform(0, 0.06) * depth) + rng.uniform(0, 0.6) * np.exp(-((depth - 1) ** 2) / 3)
    # The far rim's bone goes on behind the floor, and so does its shadow.
    shadow = np.minimum(shadow, 2.2) * np.clip(4 * along, 0, 1)
    grain = ndimage.gaussian_filter(rng.standard_normal(depth.shape, np.float32), (1, rng.uniform(0.8, 2)))
    view = compartment.view + rng.uniform(0.2, 0.7) * compartment.view.std() * shadow * (
        1 + rng.uniform(0, 0.6) * grain
    )
    curves, trust = compartment.curves.copy(), compartment.trust.copy()
    curves[2] = np.where(np.isfinite(curves[1]), np.minimum(edge, rim), np.nan)
    trust[2] = np.where(edge < rim, along > 0.25, trust[2])
    # The painted rim is known exactly.
    doubts = None if compartment.doubts is None else compartment.doubts * np.array([1, 1, 0, 1, 0])[:, None]
    return replace(compartment, view=view.astype(np.float32), curves=curves, trust=trust, doubts=doubts)
