"""An evaluation as text, and as a folder of files."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.quantity import UNITS
from ..files.labelled import Labelled
from ..files.outputs import Outputs
from ..files.result_names import SET_ASIDE
from ..files.tables import write_table
from .compare import Evaluation
from .pairs import KneePair
from .readings import KneeRow
from .statistics import OUTLIER_MM, THRESHOLDS_MM, mean_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARY_FILE = "evaluation.json"
# The table and the plot for each part of the summary.
_PART_FILES = {
    "landmarks": ("landmark_errors.csv", "cumulative_error.png"),
    "widths": ("width_differences.csv", "bland_altman.png"),
    "grades": ("grade_differences.csv", "grade_agreement.png"),
}
_PAIR = ("status", "measure", "predicted", "reference", "difference")
_COVERAGE = "within_uncertainty_percent"


def summary_text(summary: Mapping[str, Any]) -> str:
    """An evaluation's summary as text for a terminal."""
    blocks = [_reader_text(summary["readers"])] if summary["readers"] else []
    blocks += [_landmark_text(summary["landmarks"])] if summary["landmarks"] else []
    blocks += [_group_text(summary["groups"])] if summary["groups"] else []
    blocks += [_width_text(summary["widths"])] if summary["widths"] else []
    blocks += map(_grade_text, summary["grades"].values())
    blocks.append("\n".join(["In brackets: 95 % bootstrap intervals over subjects.", *summary["notes"]]))
    return "\n\n".join(blocks)


def write_evaluation(evaluation: Evaluation, folder: Path) -> tuple[list[str], list[str]]:
    """Write evaluation.json, and a table and a plot for each part of it. Returns their names, and notices.

    A foreign file with one of these names stops it before anything is written. An edited one is set aside.
    """
    from . import plots

    outputs, names = Outputs(folder), _file_names(evaluation.summary)
    _set_aside_unrecorded(outputs)
    outputs.refuse_foreign(names)

    def write(part: str, columns: list[str], rows: Iterable[Sequence[object]], figure: Figure) -> None:
        table, plot = _PART_FILES[part]
        with outputs.replacing(table) as path:
            write_table(path, ["image", "side", *columns], rows, decimals=5)
        with outputs.replacing(plot) as path:
            figure.savefig(path, format="png", dpi=130)

    def knee(item: Labelled | KneeRow) -> list[object]:
        return [evaluation.codes.get(item.image, str(item.image)), item.side]

    def differences(pairs: Sequence[KneePair], cell: Callable[[float], object]) -> Iterator[list[object]]:
        for each in pairs:
            for name in each.reference.values:
                ours, theirs = each.pair(name)
                values = map(cell, (ours, theirs, ours - theirs))
                yield [*knee(each.reference), each.status(name), name, *values, each.uncertainty(name)]

    rows: Iterator[list[object]]
    if result := evaluation.landmarks:
        columns = ["outcome", "status", *(f"{name}_{result.unit}" for name in ("mean", *result.names))]
        rows = ([*knee(k.label), k.outcome, k.status, mean_error(k.errors), *k.errors] for k in result.knees)
        write("landmarks", columns, rows, plots.cumulative_error_plot(result))
    if evaluation.widths:
        rows = differences(evaluation.widths, float)
        write("widths", [*_PAIR, "uncertainty"], rows, plots.bland_altman_plot(evaluation.widths, evaluation.measures))
    if evaluation.grades:
        rows = differences(evaluation.grades, lambda value: int(value) if math.isfinite(value) else None)
        write("grades", [*_PAIR, "probability"], rows, plots.grade_plot(evaluation.summary["grades"]))
    # An earlier evaluation's files would pass for this one's.
    for name in sorted({name for pair in _PART_FILES.values() for name in pair} - set(names)):
        outputs.remove(name)
    # The two sides' own paths may name a patient too.
    summary = {**evaluation.summary, **dict.fromkeys(("predicted", "reference") if evaluation.codes else ())}
    with outputs.replacing(_SUMMARY_FILE) as path:
        path.write_bytes(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")
    return names, outputs.notices


def _file_names(summary: Mapping[str, Any]) -> list[str]:
    return [_SUMMARY_FILE, *(name for part, pair in _PART_FILES.items() if summary.get(part) for name in pair)]


def _set_aside_unrecorded(outputs: Outputs) -> None:
    """Move an evaluation that the ledger does not know, since nothing tells whether its files were edited."""
    try:
        summary = json.loads((outputs.folder / _SUMMARY_FILE).read_bytes())
        names = _file_names(summary) if "images_not_given" in summary else []
    except (OSError, ValueError, KeyError, TypeError):
        return
    if names and outputs.is_foreign(_SUMMARY_FILE):
        for name in names:
            with suppress(FileNotFoundError):
                (outputs.folder / name).rename(outputs.aside(name))
        outputs.notices.append(f"The earlier evaluation's files are now in {outputs.folder / SET_ASIDE}.")


def _reader_text(counts: Mapping[str, int]) -> str:
    rows = [
        ["Read by both", counts["read_by_both"]],
        ["  accepted by both without an edit (no difference)", counts["accepted_unedited_by_both"]],
        ["  rejected by one (left out below)", counts["rejected_by_one"]],
        ["  rejected by both (left out below)", counts["rejected_by_both"]],
        ["Read by only one (left out below)", counts["read_by_one"]],
    ]
    return f"Two readers' knees\n{_columns(rows)}"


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
    figures = [
        (f"mean_{first['unit']}", f"Mean, {first['unit']}", 2),
        ("corner_score_1_mm_percent", "Corners, 1 mm", 1),
    ]
    figures = [figure for figure in figures if figure[0] in first]
    rows = [["Group", "Labelled", "Failed", "Review", *(words for _, words, _ in figures)]]
    for name, each in groups.items():
        estimates = (_estimate(each[key], digits) for key, _, digits in figures)
        rows.append([name, each["knees"], each["failed"], _number(each["review"], 0), *estimates])
    return _columns(rows)


def _width_text(widths: Mapping[str, Any]) -> str:
    header: list[object] = ["Measure", "Knees", "Not measured", "Bias", "SD", "Limits of agreement", "ICC(2,1)"]
    rows = [header]
    within: list[list[object]] = [["Measure", "All knees, %", "ok knees, %"]]
    for measure, each in widths.items():
        digits = max(UNITS[each["unit"]][1] - 1, 2)
        limits = " to ".join(_number(each[key]["value"], digits) for key in ("lower_limit", "upper_limit"))
        bias, sd = _estimate(each["bias"], digits), _number(each["sd"]["value"], digits)
        rows.append([measure, each["knees"], each["not_measured"], bias, sd, limits, _estimate(each["icc"], 3)])
        if each["finding"] and (ok := each["ok_only"])["knees"] < each["knees"]:
            bias, sd, lower, upper = (_number(ok[key], digits) for key in ("bias", "sd", "lower_limit", "upper_limit"))
            words = f"  {each['finding']}_status ok"
            rows.append([words, ok["knees"], "", bias, sd, f"{lower} to {upper}", _number(ok["icc"], 3)])
        if each[_COVERAGE]["value"] is not None:
            within.append([measure, _estimate(each[_COVERAGE], 1), _number(each["ok_only"][_COVERAGE], 1)])
    text = f"Measurements: predicted minus reference, knees for review included\n{_columns(rows)}"
    return f"{text}\n\nThe reference lies within the stated uncertainty\n{_columns(within)}" if within[1:] else text


def _grade_text(figures: Mapping[str, Any]) -> str:
    ok = figures["ok_only"]
    rows: list[list[object]] = [["", "All knees", "ok knees"], ["Graded by both", figures["knees"], ok["knees"]]]
    rows.append(["Not graded", figures["not_graded"], ""])
    for key, words, digits in (
        ("kappa", "Quadratic weighted kappa", 3),
        ("exact_percent", "The same grade, %", 1),
        ("within_one_percent", "At most one apart, %", 1),
        ("bias", "Mean of predicted minus reference", 2),
    ):
        rows.append([words, _estimate(figures[key], digits), _number(ok[key], digits)])
    if figures["calibration"]:
        rows.append(["Calibration error", _number(figures["calibration_error"], 3), ""])
    # A person's own table has no statuses.
    rows = rows if ok["knees"] else [row[:2] for row in rows[1:]]
    table = [[f"Reference {grade}", *row] for grade, row in zip(figures["scale"], figures["confusion"], strict=True)]
    return f"{figures['title']}\n{_columns(rows)}\n\n{_columns([['Predicted', *figures['scale']], *table])}"


def _estimate(estimate: Mapping[str, Any], digits: int) -> str:
    (low, high), value = estimate["interval"], _number(estimate["value"], digits)
    return value if low is None else f"{value} ({_number(low, digits)} to {_number(high, digits)})"


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _columns(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)
