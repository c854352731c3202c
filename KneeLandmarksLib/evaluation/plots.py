"""The cumulative error plot and Bland-Altman plots."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.geometry import Floats
from ..examinations import known_columns
from . import statistics
from .landmarks import LandmarkErrors
from .widths import ReadKnee, pairs_of, read_measures

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#555555"


def cumulative_error_plot(result: LandmarkErrors) -> Figure:
    """The share of points within each distance, which missed knees keep below 100 %, and each landmark's errors."""
    errors, unit = result.errors, result.unit
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    curve, boxes = figure.subplots(1, 2, width_ratios=(1, 1.3))
    found = errors[np.isfinite(errors)]
    farthest = max(3.0, 1.1 * float(np.percentile(found, 98)) if found.size else 0)
    _cumulative(curve, errors, farthest, "All points", _BLUE)
    if result.has_corner_score:
        _cumulative(curve, statistics.corner_errors(errors), farthest, "Corners (corner score)", _ORANGE)
    lost = sum(knee.outcome in ("missed", "wrong_side") for knee in result.knees)
    curve.set(xlim=(0, farthest), ylim=(0, 101), xlabel=f"Error ({unit})", ylabel="Within that error (%)")
    curve.set_title(f"{len(errors):,} in the reference, {lost:,} missed or on the wrong side", fontsize=11)
    curve.legend(loc="lower right", frameon=False)
    columns = [column[np.isfinite(column)] for column in errors.T]
    boxes.boxplot(columns, whis=(5, 95), showfliers=False, medianprops={"color": _BLUE, "linewidth": 2})
    boxes.set_xticks(range(1, len(columns) + 1), result.names, rotation=90, parse_math=False)
    boxes.tick_params(axis="x", labelsize=min(10, 400 / len(columns)))
    boxes.set(ylim=(0, None), ylabel=f"Error ({unit})")
    boxes.set_title("Each landmark: median, quartiles, 5th and 95th percentile", fontsize=11)
    for axes in (curve, boxes):
        axes.grid(alpha=0.25, axis="y" if axes is boxes else "both")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def bland_altman_plot(knees: Sequence[ReadKnee]) -> Figure:
    """A panel for each measure: our value minus the reader's against their mean, with the bias and the limits."""
    measures = read_measures(knees)
    columns = min(len(measures), 3)
    rows = math.ceil(len(measures) / columns)
    figure = Figure(figsize=(5.2 * columns, 3.8 * rows), layout="constrained")
    review = np.array([knee.ours is not None and knee.ours.status == "review" for knee in knees])
    for index, measure in enumerate(measures, 1):
        axes, pairs = figure.add_subplot(rows, columns, index), pairs_of(knees, measure)
        both = np.isfinite(pairs).all(axis=1)
        for kept, colour, marker, name in ((both & ~review, _BLUE, "o", None), (both & review, _ORANGE, "x", "review")):
            if kept.any():
                ours, theirs = pairs[kept].T
                axes.scatter((ours + theirs) / 2, ours - theirs, 14, colour, marker=marker, alpha=0.6, label=name)
        figures = statistics.agreement(pairs[both])
        for key, words, style in (
            ("bias", "bias", "-"),
            ("lower_limit", "-1.96 SD", "--"),
            ("upper_limit", "+1.96 SD", "--"),
        ):
            if math.isfinite(level := figures[key]):
                axes.axhline(level, color=_GREY, linestyle=style, linewidth=1)
                place = axes.get_yaxis_transform()
                text = f"{words}\n{level:+.{max(known_columns()[measure].decimals - 1, 2)}f}"
                axes.text(1.01, level, text, transform=place, va="center", fontsize=8, color=_GREY)
        axes.set(xlabel="Mean of the two", ylabel="Predicted minus reference")
        axes.set_title(f"{known_columns()[measure].title}, {both.sum():,} knees", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        if (both & review).any():
            axes.legend(fontsize=8)
    return figure


def _cumulative(axes: Axes, errors: Floats, farthest: float, label: str, colour: str) -> None:
    limits = np.linspace(0, farthest, 400)
    axes.plot(limits, [statistics.percent_within(errors, limit) for limit in limits], label=label, color=colour)
