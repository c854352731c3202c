"""The one reader of tables of measurements and grades: a results folder's knees.csv, or a reader's own."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from ..core.errors import InputError
from ..core.knee_scheme import POSSIBLE_READINGS
from ..core.quantity import Column, Quantity, columns_of
from ..core.radiograph import Side
from ..examinations import known_columns
from ..files.grades import grade_in, grade_name
from ..files.model_answers import as_the_model_gave
from ..files.tables import Record, Table, column_key, read_table

# The columns that can be compared, by name.
Measures = Mapping[str, Column]

_OTHER_COLUMNS = ("knee", "side", "status", "review", "edited", "model", "subject")
# These are codes even for a measure whose bounds hold them.
_MISSING_CODES = (-99, -999, -9999, 999, 9999)


@dataclass(frozen=True, eq=False)
class KneeRow:
    """One knee's row. `values` and their stated `uncertainties` are by measure; a grade's is its probability.

    `statuses` has those of the measures that are judged apart from the knee, and `own_grades` names the grades that a
    reader set in place of the model's. The rest is as in knees.csv.
    """

    image: Path
    knee: int | None
    side: Side | None
    status: str
    values: Mapping[str, float]
    record: Record
    uncertainties: Mapping[str, float] = field(default_factory=dict)
    verdict: str = ""
    edited: bool = False
    was_read: bool = False
    model: str = ""
    statuses: Mapping[str, str] = field(default_factory=dict)
    own_grades: frozenset[str] = frozenset()

    @property
    def is_knee(self) -> bool:
        """Whether the row is of a knee that was found."""
        return self.status not in ("no_knee", "error", "missing")


def measures_with(own: Iterable[Quantity] = ()) -> dict[str, Column]:
    """The measures of every examination, and those of a model's `own` quantities."""
    columns = known_columns() | columns_of(own)
    return {
        name: each
        for name, each in columns.items()
        if not each.is_uncertainty and each.unit not in ("probability", "class")
    }


def measure_named(heading: str, measures: Measures) -> str | None:
    """The measure that a person means by a column's name. A grade or an angle needs no unit: `KL`, `HKA`."""
    key = column_key(heading)
    return next((name for name in (key, f"{key}_deg", f"{grade_name(key)}_grade") if name in measures), None)


def read_readings(
    path: Path, measures: Measures, *, is_results: bool, automatic: bool
) -> tuple[list[KneeRow], list[str]]:
    """Every row of a table with an `image` column, and what to tell the user. A rejected knee has no values.

    A results folder also carries the manifest's columns, so there only our own names count. `automatic`
    takes the model's own answers from it.
    """
    findings = {name: each.quantity.finding for name, each in measures.items()}
    doubts = {name: _doubt_column(each) for name, each in measures.items()}
    judged = [f"{finding}_{ending}" for finding in findings.values() for ending in ("status", "reviewed_by")]
    table = read_table(path, ["image"], [*measures, *doubts.values(), *judged, *_OTHER_COLUMNS])
    table = as_the_model_gave(table) if automatic else table
    given, notes = {name: name for name in measures if name in table.columns}, list[str]()
    if not is_results:
        given, notes = _columns_meant(table, measures)
    doubts = {name: doubts[name] for name in given}
    findings = {name: each for name, each in findings.items() if f"{each}_status" in table.columns}
    readings, unreadable = [], list[InputError]()
    for record in table:
        verdict, statuses = record.text("review").lower(), {}
        for name, finding in findings.items():
            statuses[name] = record.text(f"{finding}_status").lower()
        # A finding that a reader vouched for outlives the knee's rejection.
        kept = {name: column for name, column in given.items() if verdict != "rejected" or statuses.get(name) == "ok"}
        edited = any(each and not each.endswith("_grade") for each in record.text("edited").split(";"))
        signed = (name for name, finding in findings.items() if record.text(f"{finding}_reviewed_by"))
        readings.append(
            KneeRow(
                record.path(),
                record.integer("knee"),
                record.side(),
                record.text("status").lower() or ("no_knee" if is_results else ""),
                numbers_of(record, kept, unreadable),
                record,
                numbers_of(record, doubts, unreadable),
                verdict,
                edited,
                bool(verdict) or edited,
                record.text("model"),
                statuses,
                frozenset(name for name in signed if measures[name].unit == "grade"),
            )
        )
    return readings, notes + unreadable_notes(unreadable)


def numbers_of(record: Record, columns: Mapping[str, str], unreadable: list[InputError]) -> dict[str, float]:
    """A row's numbers by measure, given each measure's column. Empty cells are left out.

    So is a grade such as `TKR` or `2-3`, whose error is added to `unreadable`.
    """
    values: dict[str, float] = {}
    for name, column in columns.items():
        is_grade = name.endswith("_grade") and not column.endswith("_probability")
        try:
            value = grade_in(record, column) if is_grade else record.number(column)
        except InputError as error:
            if not is_grade:
                raise
            unreadable.append(error)
        else:
            values |= {} if value is None else {name: float(value)}
    return values


def unreadable_notes(errors: Sequence[InputError]) -> list[str]:
    """What to tell the user of the cells that `numbers_of` passed over."""
    first = str(errors[0]).rpartition(", line ")[2] if errors else ""
    return [f"{len(errors):,} cell(s) that hold no grade count as missing, such as line {first}"] if errors else []


def without_impossible(readings: Sequence[KneeRow], measures: Measures) -> tuple[list[KneeRow], list[str]]:
    """The readings without values that no knee has, and a note about those, if there are any."""
    kept, dropped = [], []
    for reading in readings:
        values = {name: value for name, value in reading.values.items() if _is_possible(measures[name], value)}
        dropped += [(reading, name) for name in reading.values if name not in values]
        kept.append(replace(reading, values=values))
    if not dropped:
        return kept, []
    reading, name = dropped[0]
    example = f"{name} {reading.values[name]:g} in line {reading.record.line}"
    return kept, [f"{len(dropped):,} reading(s) that no knee can have count as missing, such as {example}."]


def _doubt_column(column: Column) -> str:
    return Column(column.quantity, "probability").name if column.unit == "grade" else column.uncertainty.name


def _columns_meant(table: Table, measures: Measures) -> tuple[dict[str, str], list[str]]:
    """Each measure's column in a person's table. Of two grades, either may be a copy of ours, so neither is taken."""
    meant: dict[str, list[str]] = {}
    for heading in table.columns:
        if name := measure_named(heading, measures):
            meant.setdefault(name, []).append(heading)
    meant |= {name: [name] for name, headings in meant.items() if name in headings and measures[name].unit != "grade"}
    notes = [
        f"The columns {' and '.join(map(repr, headings))} could each be {name}, so it is left out. Rename all but one."
        for name, headings in meant.items()
        if len(headings) > 1
    ]
    return {name: headings[0] for name, headings in meant.items() if len(headings) == 1}, notes


def _is_possible(column: Column, value: float) -> bool:
    if column.unit == "grade" and column.quantity.grades:
        return value in column.quantity.grades
    # The bounds are the knee's own measures', and say nothing of an angle that a user has defined.
    low, high = _bounds(column.name)
    return low <= value <= high and value not in _MISSING_CODES


@cache
def _bounds(measure: str) -> tuple[float, float]:
    fitting = (bounds for pattern, bounds in POSSIBLE_READINGS.items() if fnmatchcase(measure, pattern))
    return next(fitting, (-math.inf, math.inf)) if measure in known_columns() else (-math.inf, math.inf)
