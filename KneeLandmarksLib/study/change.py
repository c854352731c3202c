"""Each knee's change from its baseline: `change.csv`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import hypot
from pathlib import Path

from ..core.errors import InputError
from ..core.quantity import Column, Quantity
from ..core.radiograph import SIDES
from ..files.tables import write_table
from .pseudonyms import fold
from .rows import Row, examinations_of
from .visits import Visit, read_visits, time_columns, unclear_pair, years_between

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
_LEADING = (
    *("subject", "side", "baseline_visit", "visit", "years", "status", "reasons", "message"),
    *("baseline_image", "baseline_knee", "image", "knee"),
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
class _Visited:
    """A row at its place in time. `label` is that time as the manifest has it."""

    row: Row
    visit: Visit | None
    label: str

    @property
    def order(self) -> float:
        return self.visit.order if self.visit else float("inf")

    @property
    def measured(self) -> bool:
        """Whether it has a length to follow. An angle needs only landmarks, and does not make a baseline."""
        followed = _followed(self.row.examination.quantities)
        return any(column.name in self.row.measurements for column in followed if column.quantity.kind == "length")


def write_change(path: Path, changes: Sequence[Change], rows: Sequence[Row]) -> None:
    """Write `change.csv` for the changes of these rows."""
    quantities = dict.fromkeys(quantity for each in examinations_of(rows) for quantity in each.quantities)
    scales = {f"{quantity.name}_change_percent": 3 for quantity in quantities if quantity.over_time == "scale"}
    followed = sorted(_followed(tuple(quantities)), key=lambda column: (column.unit != "mm", column.is_uncertainty))
    decimals = {"years": 3} | scales | {column.named("change"): column.decimals or None for column in followed}

    def cells(change: Change) -> dict[str, object]:
        message = " ".join(EXPLANATIONS[reason] for reason in change.reasons)
        rounded = {name: round(value, decimals[name]) for name, value in change.numbers.items()}
        return {
            **change.labels,
            "status": change.status,
            "reasons": ";".join(change.reasons),
            "message": message,
            **rounded,
        }

    write_table(path, list(dict.fromkeys([*_LEADING, *decimals])), map(cells, changes), decimals=5)


def find_changes(rows: Sequence[Row]) -> list[Change] | None:
    """A row for each film of each knee after its baseline, leaving out rejected knees. None without visits.

    Raises InputError if the visits have no clear order.
    """
    names = list(dict.fromkeys(name for row in rows for name in row.columns if name != "subject"))
    rows = [row for row in rows if row.subject]
    if (
        not any(row.measurements for row in rows)
        or (visits := read_visits([row.columns for row in rows], names)) is None
    ):
        return None
    shown = [column for column in reversed(time_columns(names)) if column]
    subjects: dict[str, list[_Visited]] = defaultdict(list)
    for row, visit in zip(rows, visits, strict=True):
        label = ", ".join(filter(None, map(row.columns.get, shown)))
        subjects[fold(row.subject)].append(_Visited(row, visit, label))
    changes: list[Change] = []
    for films in subjects.values():
        _check_order(films)
        films.sort(key=lambda film: film.order)
        # A rejection does not undo a replacement.
        counted = [
            f
            for f in films
            if f.row.replaced or (f.row.status in ("ok", "review", "missing") and f.row.state != "rejected")
        ]
        for side in SIDES:
            # A film that failed, or shows the other knee, still tells when the subject's first visit was.
            changes.extend(_follow([film for film in counted if film.row.side == side], films[0].order))
    return changes


@cache
def _followed(quantities: tuple[Quantity, ...]) -> list[Column]:
    columns = [column for each in quantities if each.over_time == "change" for column in each.value_columns]
    return columns + [column.uncertainty for column in columns if column.quantity.uncertain and column.unit == "mm"]


def _check_order(films: list[_Visited]) -> None:
    by_visit = {film.visit: film for film in films if film.visit}
    if pair := unclear_pair(by_visit):
        one, other = (by_visit[visit] for visit in pair)
        raise InputError(
            f"Subject {one.row.subject!r} has the visits {one.label!r} and {other.label!r}, which have "
            "no clear order. Name every visit in one way, or give every film a date."
        )


def _follow(films: list[_Visited], first_visit: float) -> Iterator[Change]:
    """The rows of one knee, from its films in order of time."""
    baseline = next((film for film in films if film.measured or film.row.replaced), None)
    if baseline is None:
        return
    end = min((film.order for film in films if film.row.replaced), default=None)
    for film in films:
        if film is baseline or film.order < baseline.order:
            continue
        if film.row.replaced or (film.visit and end is not None and film.order >= end):
            yield _change(baseline, film, ["replaced_joint"], {})
        elif film.visit is None:
            yield _change(baseline, film, ["no_visit"], {})
        elif not film.measured:
            yield _change(baseline, film, ["not_measured"], {})
        elif sum(other.order == baseline.order and other.measured for other in films) > 1:
            yield _change(baseline, film, ["repeated_baseline"], {})
        else:
            numbers = _differences(baseline.row, film.row)
            doubts = _doubts(baseline.row, film.row, numbers)
            doubts["late_baseline"] = baseline.order > first_visit
            doubts["repeated_visit"] = sum(other.order == film.order and other.row.found for other in films) > 1
            yield _change(baseline, film, [reason for reason, holds in doubts.items() if holds], numbers)


def _differences(baseline: Row, later: Row) -> dict[str, float]:
    old, new, quantities = baseline.measurements, later.measurements, later.examination.quantities
    numbers = {}
    for column in _followed(quantities):
        if (name := column.name) in old and name in new:
            numbers[column.named("change")] = (
                hypot(new[name], old[name]) if column.is_uncertainty else new[name] - old[name]
            )
    for scale in (quantity.column() for quantity in quantities if quantity.over_time == "scale"):
        if old.get(scale.name) and scale.name in new:
            numbers[f"{scale.quantity.name}_change_percent"] = 100 * (new[scale.name] / old[scale.name] - 1)
    return numbers


def _doubts(baseline: Row, later: Row, numbers: dict[str, float]) -> dict[str, bool]:
    # Each film may have its own magnification factor or marker size: that is still one way to calibrate.
    sources = {row.spacing and re.sub(r"[\d.]+", "", row.spacing.source) for row in (baseline, later)}
    scales = [abs(value) for name, value in numbers.items() if name.endswith("_percent")]
    return {
        "spacing_source_differs": len(sources) > 1,
        "femoral_width_differs": max(scales, default=0) > LARGEST_WIDTH_CHANGE_PERCENT,
        "model_differs": baseline.model != later.model,
        "knee_needs_review": not (baseline.usable and later.usable),
    }


def _change(baseline: _Visited, film: _Visited, reasons: list[str], numbers: dict[str, float]) -> Change:
    labels = {"subject": baseline.row.subject, "side": film.row.side or ""}
    for prefix, one in (("baseline_", baseline), ("", film)):
        labels[f"{prefix}visit"] = one.label
        labels |= {f"{prefix}image": one.row.image, f"{prefix}knee": str(one.row.number or "")}
    if baseline.visit and film.visit and (years := years_between(baseline.visit, film.visit)) is not None:
        numbers = numbers | {"years": years}
    return Change(labels, tuple(reasons), numbers)
