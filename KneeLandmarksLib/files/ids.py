"""A patient as a file names them, and their id after a spreadsheet has taken it for a number."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

ROUNDED = (
    "a spreadsheet has rounded this id to a number with an exponent, which several patients may share. "
    "Export the ids again, into a column that is formatted as text"
)
_WHOLE = re.compile(r"'?(\d+|\d{1,3}(?:([,.' \u00a0\u202f])\d{3})(?:\2\d{3})+)(?:[.,]00?)?", re.ASCII)
_WITH_EXPONENT = re.compile(r"\d(?:[.,]\d+e\+?|e\+)\d\d?", re.ASCII | re.IGNORECASE)
# A spreadsheet turns to an exponent at twelve digits, and then shows six at most.
_LONG_ID = re.compile(r"\d{9,}000|\d{15,}0")


@dataclass(frozen=True, slots=True)
class Patient:
    """A patient as one file names them. Any part may be empty."""

    id: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: str = ""


def id_key(text: str) -> str:
    """The same text for an id however a spreadsheet wrote it: `004711`, `4711.0` and `4.711E+3` are `4711`."""
    if _WITH_EXPONENT.fullmatch(text) and not is_rounded(text):
        text = f"{_number(text):f}"
    whole = _WHOLE.fullmatch(text)
    return re.sub(r"\D", "", whole[1]).lstrip("0") or "0" if whole else text


def is_rounded(text: str) -> bool:
    """Whether an id is written with an exponent and has lost its last digits, as `4.1E+11` has."""
    return bool(_WITH_EXPONENT.fullmatch(text)) and _place(_number(text)) > 1


def is_form_of(typed: str, true_id: str) -> bool:
    """Whether a spreadsheet could have made `typed` of `true_id`, by writing it another way or by rounding it."""
    typed, true_id = id_key(typed), id_key(true_id)
    if not (is_rounded(typed) or _LONG_ID.fullmatch(typed)) or not (true_id.isascii() and true_id.isdigit()):
        return typed == true_id
    number = _number(typed)
    return abs(number - Decimal(true_id)) < _place(number if is_rounded(typed) else number.normalize())


def _number(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def _place(number: Decimal) -> Decimal:
    """What a step in the last digit that is written amounts to."""
    return Decimal(10) ** int(number.as_tuple().exponent)
