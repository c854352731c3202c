"""Grades in people's tables: what the column is called, and how a cell is written."""

from __future__ import annotations

import re

from .tables import Record, column_key

KL = "kl"
# `KL grade`, `K-L score`, `KLG`, `Kellgren-Lawrence`, and the OAI's `V00XRKL`.
_KL_COLUMN = re.compile(r"(v\d\d)?xrkl|(grade_?)?(k_?l|kellgren(_?(and_)?lawrence)?)(_?(g|grade|grading|score|class))?")
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi")
# `KL 2`, `grade II`, and a number with its meaning, as in the OAI's `2: 2` or in `2 (mild)`.
_WRITTEN = re.compile(r"(?:(?:k-?l|grade|g)[ :_-]*)*(\d+|[iv]+)(?:\s*(?:[:=].*|\(.*\)|-\s+[^\W\d].*))?")


def grade_name(column: str) -> str:
    """What a column's grade is called: `Medial JSN grade` is `medial_jsn`, and any name of the KL grade is `kl`."""
    key = column_key(column)
    return KL if _KL_COLUMN.fullmatch(key) else key.removesuffix("_grade")


def grade_in(record: Record, column: str) -> int | None:
    """The cell's grade, or None if it is empty or says `NA`. Raises InputError for anything else, such as `2-3`."""
    written = _WRITTEN.fullmatch(record.text(column).lower())
    if written and written[1] in _ROMAN:
        return _ROMAN.index(written[1]) + 1
    return int(written[1]) if written and written[1].isdigit() and len(written[1]) < 10 else record.integer(column)
