"""The Osteoarthritis Initiative's tables of joint space and of grades, as they are issued.

They name a subject and no image.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..core.knee_scheme import OAI_COLUMNS, OAI_VISIT_MONTHS
from ..core.radiograph import Side
from ..files.cells import absolute_path
from ..files.tables import Record, first_words, read_table
from ..study.visits import column_texts, counts_time, read_visits, time_columns
from .readings import KneeRow, numbers_of, unreadable_notes, without_impossible
from .sources import Annotations

_SIDES: dict[str, Side] = {"1": "right", "2": "left"}
# A side comes as `1` or as `1: Right`.
_CODED_SIDE = re.compile(r"([12])(?:[.,]0+)?(?:\s*:\s*(.+))?")
_KL = "kl_grade"
# For each visit, the table's column for each of our measures.
_COLUMNS = {
    visit: {ours: f"V{visit:02}{name}" for name, ours in {**OAI_COLUMNS, "XRKL": _KL}.items()}
    for visit in OAI_VISIT_MONTHS
}
_ALL_COLUMNS = [column for columns in _COLUMNS.values() for column in columns.values()]
_VISIT_AT_MONTH = {months: visit for visit, months in OAI_VISIT_MONTHS.items()}
# A date, which counts years too, is far past this.
_LONGEST_YEARS = 50


def is_oai_table(path: Path) -> bool:
    """Whether a file has the OAI's columns of widths or grades. A table of images may borrow the grade's name."""
    words = first_words(path)
    named = (
        column for each in _COLUMNS.values() for name, column in each.items() if name != _KL or "image" not in words
    )
    return not words.isdisjoint(map(str.lower, named))


def read_oai(path: Path, results: Annotations) -> Annotations:
    """The table's readings of the films in `results`, matched by `subject`, side and visit."""
    table = read_table(absolute_path(path), ["ID", "SIDE"], _ALL_COLUMNS)
    visits = [visit for visit, columns in _COLUMNS.items() if set(columns.values()) & set(table.columns)]
    rows = [row for row in results.readings or () if row.record.text("subject")]
    if not rows:
        raise InputError(
            f"{path} is the OAI's table, which is matched by subject, and {results.path} has none. "
            "Run detect on a manifest with the OAI's ID in a column `subject`."
        )
    row_visits, notes = _visits(rows, visits)
    films: dict[tuple[str, int | None], list[KneeRow]] = defaultdict(list)
    for row, visit in zip(rows, row_visits, strict=True):
        films[_subject(row.record["subject"]), visit].append(row)
    readings: dict[tuple[Path, Side], KneeRow] = {}
    left_out: Counter[str] = Counter()
    unreadable: list[InputError] = []
    for record in table:
        for visit in visits:
            candidates = films.get((_subject(record["ID"]), visit))
            if not candidates or not (values := numbers_of(record, _COLUMNS[visit], unreadable)):
                continue
            side = _side(record)
            images = _images_of(side, candidates)
            if len(images) > 1:
                left_out["are of a knee with several films at that visit"] += 1
            elif images and (images[0], side) in readings:
                left_out["repeat an earlier row's knee and visit"] += 1
            elif images:
                readings[images[0], side] = KneeRow(images[0], None, side, "", values, record)
    notes += [f"{count:,} of the OAI's rows {why}; they are left out." for why, count in left_out.items()]
    if not readings:
        raise InputError(
            f"{path} has no reading at {_named(visits)} for a subject, side and visit of {results.path}. "
            f"`subject` must be the OAI's ID, which an anonymous folder replaces by a code. {' '.join(notes)}".rstrip()
        )
    possible, impossible = without_impossible(list(readings.values()), results.measures)
    return Annotations(
        table.path, None, possible, results.facts, notes=[*notes, *unreadable_notes(unreadable), *impossible]
    )


def _visits(rows: Sequence[KneeRow], offered: Sequence[int]) -> tuple[list[int | None], list[str]]:
    """Each row's visit by the OAI's number, and what to tell the user."""
    records = [row.record for row in rows]
    _, column = time_columns(records[0])
    labels = column_texts(records, column)
    if column and any(labels):
        known = {label: _visit(label, column) for label in set(labels) if label}
        notes = [f"{labels.count(''):,} knees have no {column}; they are left out."] if not all(labels) else []
        return [known.get(label) for label in labels], notes
    knees = {(row.record["subject"], row.side, row.image) for row in rows if row.is_knee}
    if len(offered) > 1 or len({knee[:2] for knee in knees}) < len(knees):
        raise InputError(
            "The films or the OAI's table are of several visits. Give the manifest a column `visit`, with the OAI's "
            "codes (V00, V01, V03) or with months (0, 12, 24)."
        )
    return [offered[0]] * len(rows), [f"With no column `visit`, every film is taken to be of {_named(offered)}."]


def _visit(label: str, column: str) -> int | None:
    """The OAI's number for a visit's label; None for a time at which the OAI took no film."""
    if (code := re.fullmatch(r"v(\d\d)|(0\d)", label, re.IGNORECASE)) and not counts_time(column):
        number = int(code[1] or code[2])
        # V24 is past the codes, so it counts months.
        return number if number in OAI_VISIT_MONTHS else _VISIT_AT_MONTH.get(number)
    (visit,) = read_visits([{column: label}], [column]) or [None]
    if visit and not visit.event:
        if visit.scale is None or visit.order == 0:
            return 0
        if visit.scale == "years" and visit.order < _LONGEST_YEARS:
            return _VISIT_AT_MONTH.get(round(12 * visit.order))
        if visit.scale == "" and visit.order > max(OAI_VISIT_MONTHS) and visit.order % 6 == 0:
            return _VISIT_AT_MONTH.get(round(visit.order))
    raise InputError(
        f"It is not clear which of the OAI's visits the {column} {label[:40]!r} is. Write its code (V00, V01, V03) "
        "or its month (0, 12, 24): V01 is at 12 months, and V03 at 24."
    )


def _images_of(side: Side, rows: Sequence[KneeRow]) -> list[Path]:
    """The films that show this knee; without any, a film on which it may have been missed."""
    found = dict.fromkeys(row.image for row in rows if row.is_knee and row.side == side)
    return list(found) or [row.image for row in rows if not row.is_knee and row.side in (side, None)][:1]


def _side(record: Record) -> Side:
    coded = _CODED_SIDE.fullmatch(record["SIDE"])
    side = _SIDES[coded[1]] if coded else record.side("SIDE")
    if side is None or (coded and (coded[2] or side).lower() != side):
        raise record.error(f"SIDE {record['SIDE'][:20]!r} is neither 1 for right nor 2 for left")
    return side


def _subject(text: str) -> str:
    """Statistics programs export a whole number as 9000099.0."""
    return re.sub(r"[.,]0+$", "", text)


def _named(visits: Sequence[int]) -> str:
    return ", ".join(f"V{visit:02} (month {OAI_VISIT_MONTHS[visit]})" for visit in visits)
