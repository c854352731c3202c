"""Dates as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta

from ..core.errors import InputError
from ..files.cells import FILM_YEARS

DAYS_A_YEAR = 365.25
# Where clocks start, and what anonymisers write.
FILLER_DATES = frozenset(
    {date(year, 1, 1) for year in (1950, 1960, 1970, 1980, 1990, 2000, 2001)}
    | {date(1969, 12, 31), date(1980, 1, 6), date(1999, 9, 9), date(1999, 12, 31), date(2099, 12, 31)}
)
# Few studies leave more than ten years between two visits.
_LONGEST_GAP_DAYS = 3653

_CLOCK = re.compile(r"[T ]\s*\d{1,2}:\d{2}.*", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_MONTH = (
    r"(?:(?:jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez|dic|ene|abr|ago|avr|mär|mrz|fév|déc)\.?"
    r"|(?:janu|janv|febr|f[eé]vr|apri|avri|abri|augu|agos|sept|sett|o[ck]to|octu|otto|nov[ei]|d[eéi][cz]i?em)[^\W\d]{0,5}"
    r"|march|märz|mars|marzo|maart|ma[iy]o?|mei|maggio|jun[ei]o?|jul[iy]o?|juin|juillet|giugno|luglio|août|enero|gennaio)"
)
DATE_IN_TEXT = re.compile(
    r"(?<![\d.])(?:\d{1,2}([./-]) ?\d{1,2}\1 ?(?:\d{4}|\d\d)|(?:19|20)\d\d([./-]) ?\d{1,2}\2 ?\d{1,2}"
    r"|(?:19|20)\d\d[/-](?:0[1-9]|1[0-2])|\d{1,2}[/-](?:19|20)\d\d|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?"
    r"|\d{1,2} \d{1,2} (?:19|20)\d\d|\d{2,4} ?[年년] ?\d{1,2} ?[月월](?: ?\d{1,2})?)(?!\d)"
    rf"|(?:(?<!\d)\d{{1,2}}(?:st|nd|rd|th|er)?[ ./-]*(?:of |de )?|(?<![^\W\d])){_MONTH}[ ,/'-]*(?:de )?"
    r"(?:\d{1,2}\w{0,2}[ ,/-]+)?\d{2,4}",
    re.IGNORECASE,
)
_MISTYPED_DATE = re.compile(r"\d+[./-]\d+[./-]\d|(19|20)\d\d[/-]\d\d?$")
_ISO_ADVICE = "write dates as 2024-01-31"


def looks_like_date(text: str) -> bool:
    """Whether a cell is written as a date, valid or not. Only a spelt-out month may follow a word, as a weekday's."""
    find = DATE_IN_TEXT.search if re.search(_MONTH, text, re.IGNORECASE) else DATE_IN_TEXT.match
    return bool(find(text) or _MISTYPED_DATE.match(text))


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


def read_film_dates(texts: Sequence[str], column: str) -> list[date | None]:
    """As `read_dates`, with None for a filler, such as 1900-01-01 or a 2000-01-01 that is far from all the others."""
    days = [day if day and day.year in FILM_YEARS else None for day in read_dates(texts, column)]
    real = {day for day in days if day} - FILLER_DATES
    fillers = {day for day in FILLER_DATES if is_far(day, real)}
    return [None if day in fillers else day for day in days]


def is_far(day: date, others: Iterable[date]) -> bool:
    """Whether there are `others`, and `day` is too far from each of them to be a visit of the same study."""
    return min((abs(day - other).days for other in others), default=0) > _LONGEST_GAP_DAYS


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
