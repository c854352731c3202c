"""The one reader of tables of measurements: a results folder's knees.csv, or a reader's own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from ..core.knee_scheme import POSSIBLE_READINGS
from ..core.radiograph import Side
from ..examinations import known_columns
from ..files.tables import Record, read_table

MEASURES = tuple(name for name, column in known_columns().items() if not column.is_uncertainty)
_OTHER_COLUMNS = ("knee", "side", "status", "review", "edited", "model", "subject")
# These are codes even for a measure whose bounds hold them.
_MISSING_CODES = (-99, -999, -9999, 999, 9999)


@dataclass(frozen=True, eq=False)
class Reading:
    """One row. `values` and their stated `uncertainties` are by measure. The rest is as in knees.csv."""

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

    @property
    def is_knee(self) -> bool:
        """Whether the row is of a knee that was found."""
        return self.status not in ("no_knee", "error", "missing")


def read_readings(path: Path) -> list[Reading]:
    """Every row of a table with an `image` column. A knee that was rejected has no values."""
    table = read_table(path, ["image"], [*known_columns(), *_OTHER_COLUMNS])
    measures = {name: name for name in MEASURES if name in table.columns}
    uncertainties = {name: known_columns()[name].uncertainty.name for name in measures}
    return [
        Reading(
            record.path(),
            record.integer("knee"),
            record.side(),
            record.text("status").lower(),
            {} if record.text("review").lower() == "rejected" else numbers_of(record, measures),
            record,
            numbers_of(record, uncertainties),
            record.text("review").lower(),
            bool(record.text("edited")),
            bool(record.text("review") or record.text("edited")),
            record.text("model"),
        )
        for record in table
    ]


def numbers_of(record: Record, columns: Mapping[str, str]) -> dict[str, float]:
    """A row's numbers by measure, given each measure's column. Empty cells are left out."""
    return {name: value for name, column in columns.items() if (value := record.number(column)) is not None}


def without_impossible(readings: Sequence[Reading]) -> tuple[list[Reading], list[str]]:
    """The readings without values that no knee has, and a note about those, if there are any."""
    kept, dropped = [], []
    for reading in readings:
        values = {name: value for name, value in reading.values.items() if _is_possible(name, value)}
        dropped += [(reading, name) for name in reading.values if name not in values]
        kept.append(replace(reading, values=values))
    if not dropped:
        return kept, []
    reading, name = dropped[0]
    example = f"{name} {reading.values[name]:g} in line {reading.record.line}"
    return kept, [f"{len(dropped):,} reading(s) that no knee can have count as missing, such as {example}."]


def _is_possible(measure: str, value: float) -> bool:
    low, high = _bounds(measure)
    return low <= value <= high and value not in _MISSING_CODES


@cache
def _bounds(measure: str) -> tuple[float, float]:
    fitting = (bounds for pattern, bounds in POSSIBLE_READINGS.items() if fnmatchcase(measure, pattern))
    return next(fitting, (-math.inf, math.inf))
