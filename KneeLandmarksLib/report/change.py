"""Each knee's change from its baseline: `change.csv`."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot
from pathlib import Path

from ..core.errors import InputError
from ..core.knee import Reason
from ..files.result_names import CHANGE_FILE
from ..files.tables import write_table
from ..measurement.columns import MAIN_WIDTHS, WIDTHS
from ..study.visits import Visit, read_visits, time_columns, unclear_pair, years_between
from .results import Result, Results, read_results

# A difference of 2 % in magnification imitates a year's loss in a 5 mm joint.
LARGEST_WIDTH_CHANGE_PERCENT = 2.0

EXPLANATIONS = {
    "replaced_joint": "The joint has been replaced, which ends the follow-up.",
    "spacing_source_differs": "The two pixel sizes have different sources; go by the share of femoral width.",
    "femoral_width_differs": (
        f"The femoral width differs by more than {LARGEST_WIDTH_CHANGE_PERCENT:g} %, so magnification or rotation "
        "has changed; go by the share of femoral width."
    ),
    "model_differs": "The two films were measured with different models.",
    "knee_needs_review": "The knee needs review on one of the two films.",
    "late_baseline": "The subject's first visit has no usable film of this knee, so a later one is the baseline.",
    "repeated_visit": "The knee appears more than once at this visit; reject all but one.",
    "repeated_baseline": "The knee appears more than once at baseline; reject all but one.",
    "no_visit": "The film has no date or visit.",
    "not_measured": "The knee has no joint-space width on this film.",
}
COLUMNS = (
    *("subject", "side", "baseline_visit", "visit", "years", "status", "reasons", "message"),
    *("baseline_image", "baseline_knee", "image", "knee", "femoral_width_change_percent"),
    *(f"{name}_change_mm" for name in WIDTHS),
    *(f"{name}_change_uncertainty_mm" for name in MAIN_WIDTHS),
    *(f"{name}_change_share" for name in WIDTHS),
    "jlca_change_deg",
)


@dataclass(frozen=True, eq=False)
class Change:
    """A row of `change.csv`. `numbers` are follow-up minus baseline, so narrowing is negative."""

    labels: dict[str, str]
    reasons: tuple[str, ...]
    numbers: dict[str, float]

    @property
    def status(self) -> str:
        """`ended` from a replacement on, else `review` if there is any reason for doubt, else `ok`."""
        return "ended" if "replaced_joint" in self.reasons else "review" if self.reasons else "ok"


@dataclass(frozen=True, eq=False)
class _Film:
    knee: Result
    visit: Visit | None
    label: str

    @property
    def order(self) -> float:
        return self.visit.order if self.visit else float("inf")

    @property
    def replaced(self) -> bool:
        return Reason.REPLACED_JOINT in self.knee.reasons

    @property
    def measured(self) -> bool:
        return any(f"{name}_share" in self.knee.measurements for name in WIDTHS)


def write_change(results_folder: Path) -> Path | None:
    """Write `change.csv` from the folder's `knees.csv`. None if no subjects and visits were given.

    Raises InputError if the visits have no clear order. Either way, no table of an earlier run is left behind.
    """
    path = Path(results_folder) / CHANGE_FILE
    results, changes = read_results(results_folder), None
    try:
        changes = find_changes(results)
    finally:
        if changes is None:
            path.unlink(missing_ok=True)
    if changes is None:
        return None
    write_table(path, COLUMNS, map(_cells, changes), decimals=5)
    return path


def find_changes(results: Results) -> list[Change] | None:
    """A row for each film of each knee after its baseline, leaving out rejected knees. None without visits."""
    rows = [row for row in results.rows if row.record.text("subject")]
    if not any(row.measurements for row in rows):
        return None
    visits = read_visits([row.record for row in rows], results.extra_columns)
    if visits is None:
        return None
    shown = [column for column in reversed(time_columns(results.extra_columns)) if column]
    subjects: dict[str, list[_Film]] = defaultdict(list)
    for row, visit in zip(rows, visits, strict=True):
        label = ", ".join(filter(None, map(row.record.text, shown)))
        subjects[unicodedata.normalize("NFKC", row.record.text("subject")).casefold()].append(_Film(row, visit, label))
    changes: list[Change] = []
    for films in subjects.values():
        _check_order(films)
        films.sort(key=lambda film: film.order)
        for side in ("right", "left"):
            # A film that failed, or shows the other knee, still tells when the subject's first visit was.
            own = [f for f in films if f.knee.found and f.knee.side == side and f.knee.verdict != "rejected"]
            changes.extend(_follow(own, films[0].order))
    return changes


def _check_order(films: list[_Film]) -> None:
    by_visit = {film.visit: film for film in films if film.visit}
    if pair := unclear_pair(by_visit):
        one, other = (by_visit[visit] for visit in pair)
        raise InputError(
            f"Subject {one.knee.record.text('subject')!r} has the visits {one.label!r} and {other.label!r}, which have "
            "no clear order. Name every visit in one way, or give every film a date."
        )


def _follow(films: list[_Film], first_visit: float) -> Iterator[Change]:
    """The rows of one knee, from its films in order of time."""
    baseline = next((film for film in films if film.measured or film.replaced), None)
    if baseline is None:
        return
    end = min((film.order for film in films if film.replaced), default=None)
    for film in films:
        if film is baseline or film.order < baseline.order:
            continue
        if film.replaced or (film.visit and end is not None and film.order >= end):
            yield _change(baseline, film, ["replaced_joint"], {})
        elif film.visit is None:
            yield _change(baseline, film, ["no_visit"], {})
        elif not film.measured:
            yield _change(baseline, film, ["not_measured"], {})
        elif sum(other.order == baseline.order and other.measured for other in films) > 1:
            yield _change(baseline, film, ["repeated_baseline"], {})
        else:
            numbers = _differences(baseline.knee, film.knee)
            reasons = _doubts(baseline.knee, film.knee, numbers)
            reasons += ["late_baseline"] * (baseline.order > first_visit)
            reasons += ["repeated_visit"] * (sum(other.order == film.order for other in films) > 1)
            yield _change(baseline, film, reasons, numbers)


def _differences(baseline: Result, later: Result) -> dict[str, float]:
    old, new = baseline.measurements, later.measurements
    numbers = {}
    for column in old.keys() & new.keys():
        stem, _, unit = column.rpartition("_")
        if (stem in WIDTHS and unit != "x") or stem == "jlca":
            numbers[f"{stem}_change_{unit}"] = new[column] - old[column]
        elif column.endswith("_uncertainty_mm"):
            numbers[column.replace("_uncertainty", "_change_uncertainty")] = hypot(new[column], old[column])
        elif column == "femoral_width_mm" and old[column] > 0:
            numbers["femoral_width_change_percent"] = 100 * (new[column] / old[column] - 1)
    return numbers


def _doubts(baseline: Result, later: Result, numbers: dict[str, float]) -> list[str]:
    # Each film may have its own magnification factor or marker size: that is still one way to calibrate.
    sources = {re.sub(r"[\d.]+", "", knee.record.text("spacing_source")).casefold() for knee in (baseline, later)}
    found = {
        "spacing_source_differs": len(sources) > 1,
        "femoral_width_differs": abs(numbers.get("femoral_width_change_percent", 0)) > LARGEST_WIDTH_CHANGE_PERCENT,
        "model_differs": baseline.record.text("model") != later.record.text("model"),
        "knee_needs_review": not (baseline.trusted and later.trusted),
    }
    return [reason for reason, holds in found.items() if holds]


def _change(baseline: _Film, film: _Film, reasons: list[str], numbers: dict[str, float]) -> Change:
    labels = {"subject": baseline.knee.record.text("subject"), "side": film.knee.side or ""}
    for prefix, one in (("baseline_", baseline), ("", film)):
        labels[f"{prefix}visit"] = one.label
        labels |= {f"{prefix}{column}": one.knee.record.text(column) for column in ("image", "knee")}
    if baseline.visit and film.visit and (years := years_between(baseline.visit, film.visit)) is not None:
        numbers = numbers | {"years": years}
    return Change(labels, tuple(reasons), numbers)


def _cells(change: Change) -> dict[str, object]:
    rounded = {name: round(value, 5 if name.endswith("_share") else 3) for name, value in change.numbers.items()}
    message = " ".join(EXPLANATIONS[reason] for reason in change.reasons)
    return {
        **change.labels,
        "status": change.status,
        "reasons": ";".join(change.reasons),
        "message": message,
        **rounded,
    }
