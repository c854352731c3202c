"""What the pages of a landmark run show: its errors on held-out subjects, and its worst cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...files.images import read_radiograph
from ...inference.card import Card
from ..runner.page import Summary
from .dataset import LabelledPoints
from .validation import LabelledFit

_WORST_SHOWN = 6
_LEGEND = "Green dots are your labels and red crosses the model's points. Check whether the label is the one at fault."


def summary_of(
    about: Mapping[str, Any],
    card: Card,
    names: Sequence[str],
    found: Sequence[LabelledFit],
    held_out: Sequence[LabelledPoints] = (),
) -> Summary:
    """The summary of a model that has `found` some of the `held_out` examples. `names` are those fits' points."""
    held, placed = about["validation"], {each.example for each in found}
    in_mm = f" ({held['mean_error_mm']} mm)" if held["mean_error_mm"] else ""
    error = f", with a mean error of {held['mean_error_px']} px{in_mm}" if found else ""
    doubtful = ", ".join(about.get("doubtful_points", ()))
    sentences = {
        f"{about.get('failure')} --continue trains it further.": "failure" in about,
        f"It found {held['found']} of {held['held_out']} held-out structures{error}.": True,
        "These are the errors of the added points, each placed without its own subject's labels.": card.added,
        f"Too imprecise to pass without review: {doubtful}.": doubtful,
        "A last look at higher resolution helps, and is part of the model.": card.look and not card.added,
        "The run that this one continued had learnt those labels, so the error on new images will be larger.": (
            about.get("held_out_learnt_before")
        ),
        "Each was placed by the one fold that had not seen it.": about.get("folds", 1) > 1,
        "The last phases then learnt from those labels too, so they cannot test the finished model again.": (
            about.get("held_out_learnt_after_validation")
        ),
    }
    worst = sorted(found, key=lambda each: -np.nanmean(each.errors))[:_WORST_SHOWN]
    return Summary(
        [sentence for sentence, applies in sentences.items() if applies],
        {"Error by landmark": _errors(names, found, in_mm=bool(in_mm))} if found else {},
        [(each.example.image.name, _case(each)) for each in worst],
        _LEGEND,
        [example.image.name for example in held_out if example not in placed],
    )


def _errors(names: Sequence[str], found: Sequence[LabelledFit], *, in_mm: bool) -> Figure:
    errors = np.array([each.errors_mm if in_mm else each.errors_px for each in found])
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.boxplot([column[np.isfinite(column)] for column in errors.T])
    axes.set_xticklabels(names, rotation=45, ha="right", parse_math=False)
    axes.set(ylabel=f"error, {'mm' if in_mm else 'px'}", ylim=(0, None))
    return figure


def _case(found: LabelledFit) -> Figure:
    """Draw labels and fit on a crop of the structure, since a film's corners may hold a name."""
    radiograph, labels = read_radiograph(found.example.image), found.example.points_px[: len(found.points_px)]
    low, high = np.nanmin(labels, axis=0), np.nanmax(labels, axis=0)
    centre, reach = (low + high) / 2, 0.65 * max((high - low).max(), found.fit.pose.width)
    (left, top), (right, bottom) = np.maximum(centre - reach, 0).astype(int), (centre + reach).astype(int) + 1
    figure = Figure(figsize=(3.6, 3.6))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(radiograph.pixels[top:bottom, left:right], cmap="gray", aspect=radiograph.aspect)
    axes.plot(*(labels - (left, top)).T, "o", color="#2ecc71", markersize=4)
    axes.plot(*(found.points_px - (left, top)).T, "x", color="#ff5533", markersize=5)
    axes.set_axis_off()
    return figure
