"""Dates as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from ..core.errors import InputError

DAYS_A_YEAR = 365.25

_CLOCK = re.compile(r"[T ]\s*\d{1,2}:\d{2}.*", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_LIKE_A_DATE = re.compile(
    r"^\d+[./-]\d+[./-]\d|^\d{4}[/-]\d|^(19|20)\d\d[01]\d[0-3]\d$"
    r"|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d",
    re.IGNORECASE,
)
_ISO_ADVICE = "write dates as 2024-01-31"


def looks_like_date(text: str) -> bool:
    """Whether a cell is written as a date, valid or not."""
    return bool(_LIKE_A_DATE.search(text))


def read_dates(texts: Sequence[str], column: str) -> list[date | None]:
    """The dates of one column; None for an empty text. A date that can be read one way only settles the others.

    Raises InputError for a text that is no date, or could be two.
    """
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
        known[text] = day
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
