"""When a film was taken, from dates and visit labels as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from ..core.errors import InputError
from ..files.cells import MISSING
from ..files.tables import column_key

_DATE_COLUMN = re.compile(
    r"(?:date_?of_?)?(?:visit|study|exam|examination|acquisition|scan|image|x_?ray|radiograph)_?date(?:_?time)?|date"
    r"|date_?of_?(?:visit|study|exam|examination|acquisition|scan|image|x_?ray|radiograph)"
)
_VISIT_COLUMN = re.compile(
    r"(?:visit|time_?point|follow_?up)(?:_?(?:no|nr|num|number|id|name|label|code))?"
    r"|(?:(?:visit|time|follow_?up)_?)?(?P<unit>day|week|month|year)s?"
)
_YEARS = {
    **dict.fromkeys(("d", "day", "days"), 1 / 365.25),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 / 365.25),
    **dict.fromkeys(("m", "mo", "mos", "mon", "mth", "mths", "month", "months"), 1 / 12),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 1.0),
}
_FIRST = {
    *("baseline", "base", "bl", "screening", "enrolment", "enrollment", "initial"),
    *("pre", "preop", "preoperative", "before"),
}
_LATER = {"followup", "fu", "post", "postop", "postoperative", "after", "final"}
_SAME_COUNT = {"v": "", "visit": "", "fu": "followup", "tp": "t", "time": "t", "timepoint": "t"}
_CLOCK = re.compile(r"[T ]\s*\d{1,2}:\d{2}.*", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_LIKE_A_DATE = re.compile(
    r"^\d+[./-]\d+[./-]\d|^\d{4}[/-]\d|^\d{8}$|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d", re.I
)
_ISO_ADVICE = "write dates as 2024-01-31"


@dataclass(frozen=True)
class Visit:
    """A place in time. Visits compare by `order` only if they have the same `scale`, or if one has none.

    The scale "years" counts years from any origin. Other scales only number the visits. A visit with no scale,
    such as "baseline" or a bare 0, fits any.
    """

    order: float
    scale: str | None


def time_columns(columns: Iterable[str]) -> tuple[str | None, str | None]:
    """The manifest's date column and its visit column; None for one that it lacks."""
    columns = list(columns)
    dates = [name for name in columns if _DATE_COLUMN.fullmatch(column_key(name))]
    if len(dates) > 1:
        raise InputError(f"Both {dates[0]!r} and {dates[1]!r} could be the film's date; rename the one that is not.")
    visits = [(name, match["unit"]) for name in columns if (match := _VISIT_COLUMN.fullmatch(column_key(name)))]
    # `year` beside `month` is one date cut in two, and neither orders the visits alone.
    if not dates and all(unit for _, unit in visits) and len(visits) > 1:
        raise InputError(f"Both {visits[0][0]!r} and {visits[1][0]!r} give a time; add one column `date` or `visit`.")
    visit = min(visits, key=lambda item: item[1] is not None)[0] if visits else None
    return (dates[0] if dates else None), visit


def read_visits(rows: Sequence[Mapping[str, str]], columns: Iterable[str]) -> list[Visit | None] | None:
    """Each row's visit; None for an empty cell, and None for all if no column tells the time.

    Dates come before labels, unless a row has only a label. Raises InputError for what can be read in two ways.
    """
    date_column, visit_column = time_columns(columns)
    dates, labels = (
        ["" if (text := row.get(column or "", "").strip()).lower() in MISSING else text for row in rows]
        for column in (date_column, visit_column)
    )
    if date_column and any(dates) and all(day or not label for day, label in zip(dates, labels, strict=True)):
        return _dated(dates, date_column)
    if not (visit_column and any(labels)):
        return None
    if any(_LIKE_A_DATE.search(label) for label in labels):
        return _dated(labels, visit_column)
    match = _VISIT_COLUMN.fullmatch(column_key(visit_column))
    known = {text: _labelled(text, visit_column, match["unit"] if match else None) for text in set(labels) if text}
    return [known.get(text) for text in labels]


def _labelled(text: str, column: str, unit: str | None) -> Visit:
    numbers = re.findall(r"(?:(?<!\S)-)?\d+(?:[.,]\d+)?", text, re.ASCII)
    words = re.findall(r"[^\W\d_]+", text.casefold())
    stem = "".join(words)
    if stem.removesuffix("visit") in _FIRST and len(numbers) < 2:
        return Visit(float("-inf"), None)
    if stem.removesuffix("visit") in _LATER and not numbers:
        return Visit(0.0, stem)
    if len(numbers) != 1:
        raise InputError(
            f"The {column} {text[:40]!r} has no clear place in time. Number the visits (0, 1, 2 or V1, V2), "
            "give their times (baseline, 6 months, 2 years), or add a column `date`."
        )
    number = float(numbers[0].replace(",", "."))
    if units := [word for word in words if word in _YEARS] or ([unit] if unit and not words else []):
        return Visit(number * _YEARS[units[0]], "years")
    if number == 0 and not words:  # Zero is the start in any unit, as in 0, 12m, 24m.
        return Visit(0.0, None)
    return Visit(number, _SAME_COUNT.get(stem, stem))


def _dated(texts: list[str], column: str) -> list[Visit | None]:
    """Dates of one column, in which a date that can be read one way only settles the others."""
    readings = {text: _readings(text) for text in dict.fromkeys(texts) if text}
    orders, witness = {"dmy", "mdy", "ymd"}, ""
    for text, reading in readings.items():
        if not reading:
            raise InputError(f"The {column} {text[:40]!r} is not a date; {_ISO_ADVICE}.")
        if not orders & reading.keys():
            raise InputError(f"The {column} column has {witness!r} and {text!r}, in different orders; {_ISO_ADVICE}.")
        if orders - reading.keys():
            orders, witness = orders & reading.keys(), text
    known = {}
    for text, reading in readings.items():
        day, *others = sorted({reading[order] for order in orders})
        if others:
            raise InputError(f"The {column} {text!r} could be {day} or {others[0]}; {_ISO_ADVICE}.")
        known[text] = Visit(day.toordinal() / 365.25, "years")
    return [known.get(text) for text in texts]


def _readings(text: str) -> dict[str, date]:
    """The date under each order of day, month and year that fits it."""
    text = _CLOCK.sub("", text).rstrip(" ,")
    match = _NUMERIC_DATE.fullmatch(text)
    if match is None or len(match[1]) == 4:
        day = _unambiguous_date(text)
        return dict.fromkeys(("dmy", "mdy", "ymd"), day) if day else {}
    first, mark, second, third = match.groups()
    orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    if mark == "-" and len(third) <= 2:
        orders["ymd"] = (first, second, third)
    readings = {}
    for order, (year, month, day_of_month) in orders.items():
        try:
            form = "%Y %m %d" if len(year) == 4 else "%y %m %d"
            readings[order] = datetime.strptime(f"{year} {month} {day_of_month}", form).date()
        except ValueError:
            continue
    # Where dates are written with dots, the day comes first.
    return {"dmy": readings["dmy"]} if mark == "." and "dmy" in readings else readings


def _unambiguous_date(text: str) -> date | None:
    """A date that starts with its year or spells its month, or a spreadsheet's day number. The day may be missing."""
    from dateutil import parser

    if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", text, re.ASCII):
        return date(1899, 12, 30) + timedelta(int(text[:5]))
    if text.isdigit() and not re.fullmatch(r"(19|20)\d\d(\d{4})?", text):
        return None
    try:
        one, other = (parser.parse(text, default=datetime(year, 1, 1), ignoretz=True) for year in (2000, 2004))
    except (ValueError, OverflowError):
        return None
    return one.date() if one == other else None
