"""The rows of `knees.csv`, as the report and the change table read them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..core.radiograph import Side
from ..files.result_names import DESCRIBING_COLUMNS, KNEES_FILE, LEADING_COLUMNS, TRAILING_COLUMNS
from ..files.tables import Record, read_table
from ..measurement.columns import COLUMNS

_OWN_COLUMNS = (*LEADING_COLUMNS, *DESCRIBING_COLUMNS, *TRAILING_COLUMNS, "subject", *COLUMNS)


@dataclass(frozen=True, eq=False)
class Result:
    """A knee, or an image without one.

    `reasons` are the automatic ones, `verdict` is the `review` column, and `record` holds every cell as text.
    """

    record: Record
    side: Side | None
    status: str
    reasons: tuple[str, ...]
    verdict: str

    @cached_property
    def measurements(self) -> Mapping[str, float]:
        """The measurements that the row has."""
        return {column: value for column in COLUMNS if (value := self.record.number(column)) is not None}

    @property
    def found(self) -> bool:
        """Whether the row is a knee."""
        return self.status in ("ok", "review")

    @property
    def state(self) -> str:
        """The status, unless a person has accepted or rejected the knee."""
        return self.verdict if self.found and self.verdict in ("accepted", "rejected") else self.status

    @property
    def trusted(self) -> bool:
        """Whether the knee raised no doubt, or a person has accepted it."""
        return self.state in ("ok", "accepted")


@dataclass(frozen=True, eq=False)
class Results:
    """The rows in the file's order, and the names of the columns that came from a manifest, without `subject`."""

    rows: tuple[Result, ...]
    extra_columns: tuple[str, ...]


def read_results(results_folder: Path) -> Results:
    """Read a results folder's `knees.csv`."""
    table = read_table(Path(results_folder) / KNEES_FILE, ("image", "status"), _OWN_COLUMNS)
    rows = tuple(
        Result(
            record,
            record.side(),
            record.text("status").lower(),
            tuple(code for code in re.findall(r"\w+", record.text("reasons").lower()) if code != "rejected"),
            record.text("review").lower(),
        )
        for record in table
    )
    return Results(rows, tuple(column for column in table.columns if column.removeprefix("auto_") not in _OWN_COLUMNS))
