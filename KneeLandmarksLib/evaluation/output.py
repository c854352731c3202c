"""An evaluation as text, and as a folder of files."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..files import atomic
from ..files.tables import write_table
from ..measurement.columns import decimals
from .compare import Evaluation
from .statistics import OUTLIER_MM, THRESHOLDS_MM, mean_error
from .widths import read_measures

_LANDMARK_FILES = "landmark_errors.csv", "cumulative_error.png"
_WIDTH_FILES = "width_differences.csv", "bland_altman.png"


def summary_text(summary: Mapping[str, Any]) -> str:
    """The figures for a terminal."""
    blocks = [_landmark_text(summary["landmarks"])] if summary["landmarks"] else []
    blocks += [_group_text(summary["groups"])] if summary["groups"] else []
    blocks += [_width_text(summary["widths"])] if summary["widths"] else []
    return "\n\n".join(
        [*blocks, "\n".join(["In brackets: 95 % bootstrap intervals over subjects.", *summary["notes"]])]
    )


def write_evaluation(evaluation: Evaluation, folder: Path) -> list[str]:
    """Write evaluation.json, and a table and a plot for points and for measurements. Returns the files' names."""
    from . import plots

    def shown(image: Path) -> str:
        return evaluation.codes.get(image, str(image))

    names, figures = ["evaluation.json"], {}
    if result := evaluation.landmarks:
        columns = ["image", "side", "outcome", "status", *(f"{name}_{result.unit}" for name in ("mean", *result.names))]
        rows = (
            [shown(k.label.image), k.label.side, k.outcome, k.status, mean_error(k.errors), *k.errors]
            for k in result.knees
        )
        write_table(folder / _LANDMARK_FILES[0], columns, rows)
        figures[_LANDMARK_FILES[1]] = plots.cumulative_error_plot(result)
        names += _LANDMARK_FILES
    if knees := evaluation.widths:
        measures = read_measures(knees)
        differences = (
            [shown(knee.reference.image), knee.reference.side, knee.ours and knee.ours.status, measure, a, b, a - b]
            for knee in knees
            for measure in measures
            if measure in knee.reference.values
            for a, b in [knee.pair(measure)]
        )
        columns = ["image", "side", "status", "measure", "predicted", "reference", "difference"]
        write_table(folder / _WIDTH_FILES[0], columns, differences, decimals=5)
        figures[_WIDTH_FILES[1]] = plots.bland_altman_plot(knees)
        names += _WIDTH_FILES
    for name, figure in figures.items():
        with atomic.replacing(folder / name) as partial:
            figure.savefig(partial, format="png", dpi=130)
    # An earlier evaluation's files would pass for this one's.
    if (folder / names[0]).exists():
        for name in {*_LANDMARK_FILES, *_WIDTH_FILES} - set(names):
            (folder / name).unlink(missing_ok=True)
    # The two sides' own paths may name a patient too.
    summary = {**evaluation.summary, **dict.fromkeys(("predicted", "reference") if evaluation.codes else ())}
    atomic.write_text(folder / names[0], json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return names


def _landmark_text(figures: Mapping[str, Any]) -> str:
    unit = figures["unit"]
    rows = [
        ["Missed", figures["missed"]],
        ["On the wrong side", figures["wrong_side"]],
        [f"Outliers (a point {OUTLIER_MM:g} mm or more off)", figures["outliers"]],
        ["Failures above with the status ok", figures["failed_with_status_ok"]],
        ["Marked for review (included)", figures["review"]],
        ["Predicted, not in the reference", figures["extra"]],
        [f"Mean error, {unit} (without missed and wrong sides)", _estimate(figures[f"mean_{unit}"], 2)],
        [f"Median error, {unit}", _estimate(figures[f"median_{unit}"], 2)],
    ]
    title = f"Landmarks of {figures['knees']:,} knees or other structures, from {figures['subjects']:,} subjects"
    blocks = [f"{title}\n{_columns([row for row in rows if row[1] is not None])}"]
    scores = {"points_within": "All points, %", "corner_score": "Corner score, %"}
    rows = [
        [words, *(_estimate(figures[f"{key}_{limit:g}_mm_percent"], 1) for limit in THRESHOLDS_MM)]
        for key, words in scores.items()
        if f"{key}_1_mm_percent" in figures
    ]
    if rows:
        blocks.append(_columns([["Within", *(f"{limit:g} mm" for limit in THRESHOLDS_MM)], *rows]))
    rows = [
        [name, _estimate(each[f"mean_{unit}"], 2), _number(each[f"median_{unit}"], 2)]
        for name, each in figures["per_landmark"].items()
    ]
    return "\n\n".join([*blocks, _columns([["Landmark", f"Mean, {unit}", f"Median, {unit}"], *rows])])


def _group_text(groups: Mapping[str, Any]) -> str:
    first = next(iter(groups.values()))
    figures = {
        f"mean_{first['unit']}": (f"Mean, {first['unit']}", 2),
        "corner_score_1_mm_percent": ("Corners, 1 mm", 1),
    }
    figures = {key: value for key, value in figures.items() if key in first}
    rows = [
        [
            name,
            each["knees"],
            each["failed"],
            _number(each["review"], 0),
            *(_estimate(each[k], d) for k, (_, d) in figures.items()),
        ]
        for name, each in groups.items()
    ]
    return _columns([["Group", "Labelled", "Failed", "Review", *(words for words, _ in figures.values())], *rows])


def _width_text(widths: Mapping[str, Any]) -> str:
    rows: list[list[object]] = [["Measure", "Knees", "Not measured", "Bias", "SD", "Limits of agreement", "ICC(2,1)"]]
    for measure, each in widths.items():
        digits = decimals(measure) - 1
        limits = " to ".join(_number(each[key]["value"], digits) for key in ("lower_limit", "upper_limit"))
        bias, sd = _estimate(each["bias"], digits), _number(each["sd"]["value"], digits)
        rows.append([measure, each["knees"], each["not_measured"], bias, sd, limits, _estimate(each["icc"], 3)])
    return f"Measurements: predicted minus reference, knees for review included\n{_columns(rows)}"


def _estimate(estimate: Mapping[str, Any], digits: int) -> str:
    (low, high), value = estimate["interval"], _number(estimate["value"], digits)
    return value if low is None else f"{value} ({_number(low, digits)} to {_number(high, digits)})"


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _columns(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)
