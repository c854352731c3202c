"""A film's place in time, from a manifest's dates and from visit labels such as `V1` or `6 months`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from ..core.errors import InputError
from ..files.cells import MISSING, parse_number
from ..files.tables import column_key
from .dates import DAYS_A_YEAR, looks_like_date, read_film_dates

# An anonymous folder holds each date column as days, under its name and this suffix.
DAYS_SUFFIX = "_days"

_FILM = "(?:visit|study|exam|examination|acquisition|scan|image|x_?ray|radiograph)"
_DATE_COLUMN = re.compile(
    rf"(?:(?:date_?of_?)?{_FILM}_?date(?:_?time)?|date|date_?of_?{_FILM})(?P<days>{DAYS_SUFFIX})?"
)
_VISIT_COLUMN = re.compile(
    r"(?:visit|time_?point|follow_?up)(?:_?(?:no|nr|num|number|id|name|label|code))?"
    r"|(?:(?:visit|time|time_?point|follow_?up)_?)?(?P<unit>day|week|month|year)s?"
)
_YEARS_BY_UNIT = {
    word: years
    for years, words in (
        (1 / DAYS_A_YEAR, "d day days tag tage jour jours día días dag dagen"),
        (7 / DAYS_A_YEAR, "w wk wks week weeks woche wochen semaine semaines semana semanas weken"),
        (1 / 12, "m mo mos mon mth mths month months monat monate mois mes meses maand maanden"),
        (1.0, "y yr yrs year years jahr jahre an ans año años jaar"),
    )
    for word in words.split()
}
_BASELINE = {"baseline", "base", "bl", "enrolment", "enrollment", "initial"}
_BEFORE = {"pre", "before", "prior", "ago", "earlier", "prä", "pré", "vor", "avant", "antes", "voor"}
_AFTER = {"post", "after", "later", "since", "from", "following", "nach", "après", "después", "tras", "na"}
_FOLLOW_UP = {"followup", "fu", "final"}
_FILLERS = {
    *("visit", "v", "t", "tp", "time", "timepoint", "point", "follow", "up", "followup", "fu", "final", "review"),
    *("at", "the", "of", "to", "film", "x", "ray", "xray", "scan", "exam", "check"),
}
# The words that a visit's label can hold without saying anything about the person.
VISIT_WORDS = frozenset(
    {*_YEARS_BY_UNIT, *_BASELINE, *_BEFORE, *_AFTER, *_FOLLOW_UP, *_FILLERS, "screening", "early", "late", "minus"}
    | {"op", "preop", "postop", "operation", "operative", "preoperative", "postoperative", "surgery", "injury"}
    | {"visite", "visita", "besuch", "bezoek", "termin", "kontrolle", "contrôle", "wave", "first", "second", "last"}
)
_OPERATION = re.compile(r"op|op[eé]ra\w+|surg\w+")
_JOINED_DIRECTION = re.compile(r"\b(pr[eäé](?!vi|s[ec])|post(?!er))(?=[^\W\d_])")
_SAME_COUNT = {"v": "", "visit": "", "fu": "followup", "tp": "t", "time": "t", "timepoint": "t"}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "_": " "})
# Puts a visit that has only a name, such as "pre-op", just before or after time 0. It is 30 seconds.
_MOMENT = 1e-6


@dataclass(frozen=True)
class Visit:
    """A place in time. Sort by `order`, once `unclear_pair` has found no fault.

    The `scale` "years" counts years; other scales only number the visits, and a name such as "baseline" has none.
    `event` is what a time counts from, such as an operation; it is empty for the study's start and for dates.
    """

    order: float
    scale: str | None
    event: str = ""


BASELINE, _SCREENING = Visit(-_MOMENT, None), Visit(-2 * _MOMENT, None)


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


def counts_time(column: str) -> bool:
    """Whether a visit column's name gives its numbers a unit, as `months` does."""
    match = _VISIT_COLUMN.fullmatch(column_key(column))
    return bool(match and match["unit"])


def column_texts(rows: Sequence[Mapping[str, str]], column: str | None) -> list[str]:
    """A column's cells, with every way to write "unknown" made empty."""
    return ["" if (text := row.get(column or "", "").strip()).lower() in MISSING else text for row in rows]


def read_visits(rows: Sequence[Mapping[str, str]], columns: Iterable[str]) -> list[Visit | None] | None:
    """Each row's visit; None for an empty cell, and None for all if no column tells the time.

    Dates come before labels, unless a row has only a label. Raises InputError for what can be read in two ways.
    """
    date_column, visit_column = time_columns(columns)
    dates, labels = column_texts(rows, date_column), column_texts(rows, visit_column)
    if date_column and any(dates) and all(day or not label for day, label in zip(dates, labels, strict=True)):
        return _dated(dates, date_column)
    if not (visit_column and any(labels)):
        return None
    if any(map(looks_like_date, labels)):
        return _dated(labels, visit_column)
    match = _VISIT_COLUMN.fullmatch(column_key(visit_column))
    plain = _with_plain_signs([text for text in dict.fromkeys(labels) if text], visit_column)
    known = {text: _labelled(plain[text], text, visit_column, match["unit"] if match else None) for text in plain}
    return [known.get(text) for text in labels]


def unclear_pair(visits: Iterable[Visit]) -> tuple[Visit, Visit] | None:
    """Two of one subject's visits of which it cannot be told which came first, if there are such."""
    return next((pair for pair in combinations(dict.fromkeys(visits), 2) if not _has_clear_order(*pair)), None)


def years_between(earlier: Visit, later: Visit) -> float | None:
    """The time from one visit to another, if they tell it. "Baseline" and "pre-op" are at time 0."""
    timed = {earlier.scale, later.scale} - {None} == {"years"} and _SCREENING not in (earlier, later)
    return round(later.order - earlier.order, 3) if timed else None


def _has_clear_order(one: Visit, other: Visit) -> bool:
    first, last = sorted((one, other), key=lambda visit: visit.order)
    if first.event and last.event and first.event != last.event:
        return False
    if first.scale is not None and last.scale is not None:
        straddles_event = bool(first.event) and first.order < 0 < last.order
        return first.event == last.event and (first.scale == last.scale or straddles_event)
    if last.order > 0 or last.scale is not None:  # A name comes before any time that is not negative.
        return last.order >= 0
    if first.scale is None:  # Screening precedes all names, but "baseline" and "pre-op" have no order.
        return first.order < last.order
    # A negative time comes before the name of what it counts from: not before "screening", nor another event.
    return last.order == 0 or (last.order == -_MOMENT and first.event in ("", last.event))


def _with_plain_signs(labels: list[str], column: str) -> dict[str, str]:
    """Each label in lower case, with `-` directly before a number only where it is a minus sign."""
    texts = {label: re.sub(r"(?:^-|\bminus) *", " -", label.casefold().translate(_SIGNS)) for label in labels}
    word_and_sign = re.compile(r"([^\W\d]+)([-+]?)(?=\d)")
    forms = {(match[1], match[2]): label for label, text in texts.items() for match in word_and_sign.finditer(text)}
    for (word, sign), label in forms.items():
        if sign == "-" and (word, "") in forms and (word, "+") not in forms:
            raise InputError(
                f"The {column} {label[:40]!r} could be a negative time, since {forms[word, ''][:40]!r} has no hyphen. "
                "Put a space before a minus sign, or leave the hyphen out."
            )

    def respell(match: re.Match[str]) -> str:
        return f"{match[1]} -" if match[2] == "-" and (match[1], "+") in forms else f"{match[1]} "

    return {label: word_and_sign.sub(respell, text) for label, text in texts.items()}


def _labelled(text: str, label: str, column: str, column_unit: str | None) -> Visit:
    numbers = [float(number.replace(",", ".")) for number in re.findall(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?", text, re.A)]
    words = re.findall(r"[^\W\d]+", _JOINED_DIRECTION.sub(r"\1 ", text))
    before, after = not _BEFORE.isdisjoint(words), not _AFTER.isdisjoint(words)
    event = _event(words, directed=before or after)
    units = [word for word in words if word in _YEARS_BY_UNIT]
    if column_unit and (before or after or not words):
        units.append(column_unit)
    stem = "".join(words).removesuffix("visit") or "".join(words)
    if len(numbers) < 2 and not (before and after) and not (after and numbers and numbers[0] < 0):
        if numbers and units:
            years = numbers[0] * _YEARS_BY_UNIT[units[0]]
            return Visit(-abs(years) if before else years, "years", event)
        if stem == "screening":
            return _SCREENING
        if before or (not after and not event and not _BASELINE.isdisjoint(words)):
            return Visit(-_MOMENT, None, event)
        if not numbers and (after or stem in _FOLLOW_UP):
            return Visit(_MOMENT, stem, event)
        if numbers == [0] and not words:  # Zero is the start in any unit, as in 0, 12m, 24m.
            return Visit(0.0, None)
        if numbers:
            return Visit(numbers[0], _SAME_COUNT.get(stem, stem), event if after else "")
    raise InputError(
        f"The {column} {label[:40]!r} has no clear place in time. Number the visits (0, 1, 2 or V1, V2), "
        "give their times (baseline, 6 months, 2 years), or add a column `date`."
    )


def _event(words: list[str], *, directed: bool) -> str:
    """What a label's time counts from. A bare "pre" or "post" means an operation."""
    known = _BASELINE | _BEFORE | _AFTER | _FILLERS | _YEARS_BY_UNIT.keys()
    named = " ".join("operation" if _OPERATION.fullmatch(word) else word for word in words if word not in known)
    from_start = not _BASELINE.isdisjoint(words) or not {"ago", "earlier", "later"}.isdisjoint(words)
    return named or ("operation" if directed and not from_start else "")


def _dated(texts: list[str], column: str) -> list[Visit | None]:
    days: list[float | None]
    match = _DATE_COLUMN.fullmatch(column_key(column))
    if match and match["days"]:
        try:
            days = [parse_number(text) if text else None for text in texts]
        except ValueError:
            raise InputError(f"The {column} column must hold numbers of days.") from None
    else:
        days = [day.toordinal() if day else None for day in read_film_dates(texts, column)]
    return [None if day is None else Visit(day / DAYS_A_YEAR, "years") for day in days]
