"""The cumulative error plot, Bland-Altman plots, and the agreement of grades."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.geometry import Floats
from . import statistics
from .landmarks import LandmarkErrors
from .pairs import KneePair, pairs_of, read_measures
from .readings import Measures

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


def bland_altman_plot(knees: Sequence[KneePair], known: Measures) -> Figure:
    """A panel for each measure: our value minus the reader's against their mean, with the bias and the limits."""
    measures = read_measures(knees, known)
    columns = min(len(measures), 3)
    rows = math.ceil(len(measures) / columns)
    figure = Figure(figsize=(5.2 * columns, 3.8 * rows), layout="constrained")
    for index, measure in enumerate(measures, 1):
        review = np.array([knee.status(measure) == "review" for knee in knees])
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
                text = f"{words}\n{level:+.{max(known[measure].decimals - 1, 2)}f}"
                axes.text(1.01, level, text, transform=place, va="center", fontsize=8, color=_GREY)
        axes.set(xlabel="Mean of the two", ylabel="Predicted minus reference")
        axes.set_title(f"{known[measure].title}, {both.sum():,} knees", fontsize=11, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if (both & review).any():
            axes.legend(fontsize=8)
    return figure


def grade_plot(grades: Mapping[str, Any]) -> Figure:
    """A row for each of a summary's grades: the table of confusion, and how often each stated probability came true."""
    figure = Figure(figsize=(9.5, 4.3 * len(grades)), layout="constrained")
    for (table, curve), each in zip(figure.subplots(len(grades), 2, squeeze=False), grades.values(), strict=True):
        counts, places = np.array(each["confusion"]), range(len(each["scale"]))
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        table.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            table.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
        table.set(xticks=places, yticks=places, xticklabels=each["scale"], yticklabels=each["scale"])
        table.set(xlabel="Predicted", ylabel="Reference")
        table.set_title(f"{each['title']}, {each['knees']:,} knees", fontsize=11, parse_math=False)
        if not each["calibration"]:
            curve.set_axis_off()
            continue
        knees, stated, found = np.array([list(tenth.values()) for tenth in each["calibration"]]).T
        curve.plot((0, 1), (0, 1), color=_GREY, linewidth=1, linestyle="--")
        curve.scatter(stated, found, 10 + 600 * knees / knees.sum(), _BLUE, clip_on=False)
        curve.set(xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="Stated probability", ylabel="Share with the same grade")
        curve.set_title(f"Calibration error {each['calibration_error']:.3f}; dots by number of knees", fontsize=11)
        curve.spines[["top", "right"]].set_visible(False)
    return figure


def _cumulative(axes: Axes, errors: Floats, farthest: float, label: str, colour: str) -> None:
    limits = np.linspace(0, farthest, 400)
    axes.plot(limits, [statistics.percent_within(errors, limit) for limit in limits], label=label, color=colour)
