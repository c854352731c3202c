"""Faults of a film that spoil a compartment's margins. Each notes itself in the compartment, for a network to name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from . import clutter
from .appearance import in_unit_range
from .compartments import BEARING, ROW_MM, Compartment, filled

# Motion of less than the first length is harmless, and of more than the second a fault.
_MOTION_MM = (1.0, 1.6)
# Likewise the share of a margin's contrast that a window cuts off.
_EDGE_LOST = (0.1, 0.3)
# A drawing or a seam is plain where it changes the grey by this share of the view's range.
_PLAIN_CHANGE = 0.1


def with_window(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """A window that turns the brightest bone white, or the gap black. It is a fault once it cuts into an edge."""
    dark, bright = (rng.uniform(0, most) * (rng.random() < chance) for most, chance in ((40, 0.35), (55, 0.85)))
    view = np.clip(compartment.view, *np.percentile(compartment.view[::2, ::2], [dark, 100 - bright])).astype(
        np.float32
    )
    rows, columns = np.arange(len(view))[:, None], np.arange(view.shape[1])[BEARING]
    lost = 0.0
    for curve in compartment.curves[:2]:
        near = np.abs(rows - filled(curve)[columns]) < 1.2 / ROW_MM
        before, after = (np.sum(np.abs(np.gradient(v[:, columns], axis=0)) * near) for v in (compartment.view, view))
        lost = max(lost, 1 - after / (before + 1e-6))
    clipped = 0.0 if lost < _EDGE_LOST[0] else 1.0 if lost > _EDGE_LOST[1] else np.nan
    view = ndimage.gaussian_filter(in_unit_range(view), rng.uniform(0.3, 0.6))
    view += 0.006 * rng.random() ** 2 * rng.standard_normal(view.shape, np.float32)
    return replace(
        compartment, view=view, trust=compartment.trust / 2, faults=compartment.faults | {"clipped": clipped}
    )


def with_motion(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """The blur of a knee that moved up to 4 mm. Only motion across the joint is a fault."""
    length_mm, angle = rng.uniform(0.8, 4), rng.normal(0, 0.6)
    path = np.linspace(-0.5, 0.5, 41)[:, None] * length_mm / ROW_MM * np.array([np.cos(angle), np.sin(angle)])
    down, across = (np.maximum(1 - np.abs(path[:, axis, None] - np.arange(-7, 8)), 0) for axis in (0, 1))
    view = ndimage.convolve(compartment.view, down.T @ across / len(path), mode="nearest")
    across_joint_mm = abs(length_mm * np.cos(angle))
    blurred = 0.0 if across_joint_mm < _MOTION_MM[0] else 1.0 if across_joint_mm > _MOTION_MM[1] else np.nan
    return replace(
        compartment, view=view, trust=compartment.trust / 2, faults=compartment.faults | {"blurred": blurred}
    )


def with_seam(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """A seam through the joint. If its two exposures do not line up, the margins are no longer known."""
    femur, tibia = (filled(curve)[BEARING] for curve in compartment.curves[:2])
    rows, columns = np.ogrid[: len(compartment.view), : compartment.view.shape[1]]
    level = rng.uniform(femur.max() - 2 / ROW_MM, max(tibia.max(), femur.max()) + 2 / ROW_MM)
    line = level + rng.normal(0, 0.07) * (columns - columns.mean())
    shift = np.rint(rng.normal(0, 1.3, 2) / ROW_MM * (rng.random(2) < 0.6))
    view = clutter.with_seam(before := in_unit_range(compartment.view), rng, line, shift.tolist())
    mark = (np.abs(rows - line - 1) < 1) * np.abs(view - before) / _PLAIN_CHANGE
    faults = {"seam": 1.0 if np.sum(mark[:, BEARING] > 1) > 60 else np.nan}
    curves = compartment.curves * np.nan if shift.any() else compartment.curves
    return replace(compartment, view=view, curves=curves, faults=faults, marks={"seam": mark})


def with_drawing(compartment: Compartment, rng: np.random.Generator) -> Compartment:
    """Something drawn over the weight-bearing part of the joint."""
    column = int(rng.integers(BEARING.start, BEARING.stop))
    top, bottom = (column + 1j * filled(curve)[column] for curve in compartment.curves[:2])
    view = clutter.with_drawing(before := in_unit_range(compartment.view), rng, top, bottom)
    mark = np.abs(view - before) / _PLAIN_CHANGE
    faults = {"drawn_on": 1.0 if np.sum(mark[10:-10, BEARING] > 1) > 20 else np.nan}
    return replace(compartment, view=view, trust=compartment.trust / 2, faults=faults, marks={"drawn_on": mark})
