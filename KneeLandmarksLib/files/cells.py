"""What the text of one cell means: a number, a side, a path. And how text stays text in a spreadsheet."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from ..core.radiograph import Side

MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", ".", "n.a.", "nd", "n.d.", "missing", "--"})
# SAS and Stata write a point and a letter, and the OAI adds the reason: `.P: Prosthetic`.
_MISSING_WITH_REASON = re.compile(r"\.[A-Za-z_]?(:.*)?")

SIDE_WORDS: dict[str, Side] = {"left": "left", "l": "left", "lt": "left", "right": "right", "r": "right", "rt": "right"}
# In a column of sides, other languages' words can mean nothing else.
_WRITTEN_SIDES: dict[str, Side] = {
    **SIDE_WORDS,
    **dict.fromkeys(("links", "li", "gauche", "izquierda", "izquierdo", "sinistra", "sinistro", "sx", "左"), "left"),
    **dict.fromkeys(("rechts", "re", "droit", "droite", "derecha", "derecho", "destra", "destro", "dx", "右"), "right"),
}
BOTH_SIDES = frozenset({"both", "bilateral", "b"})
_NO_SIDE = MISSING | BOTH_SIDES | {"unknown", "u"}
_FLAGS = dict.fromkeys(("1", "yes", "y", "true", "t"), True) | dict.fromkeys(("0", "no", "n", "false", "f"), False)

# Anonymisers and forms fill in dates such as 1900-01-01 and 9999-12-31. Some shift true dates by a century or two.
FILM_YEARS = range(1950, 2300)
# The units in which files state a length.
UNITS_MM = {"mm": 1.0, "cm": 10.0, "m": 1e3} | dict.fromkeys(("um", "\u00b5m", "\u03bcm", "micron", "microns"), 1e-3)

# Anything larger is a slip, and would overflow when squared.
_LARGEST = 1e30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*(?!(?P=group))([.,]\d+)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or says in one of the usual ways that its value is unknown."""
    return text.lower() in MISSING or bool(_MISSING_WITH_REASON.fullmatch(text))


def is_error(text: str) -> bool:
    """Whether a cell holds a spreadsheet's error, such as `#DIV/0!`."""
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]", text))


def shows_decimal_mark(text: str, mark: str) -> bool:
    """Whether `text` is a number in which `mark` can only be the decimal mark."""
    if text.rfind(mark) <= text.rfind("," if mark == "." else ".") or _EITHER.fullmatch(text):
        return False
    grouped = _GROUPED.fullmatch(text)
    return bool(_NUMBER.fullmatch(text) or (grouped and grouped[3]))


def parse_number(text: str, is_decimal: Callable[[str], bool] = ".".__eq__) -> float:
    """A number with a decimal point or comma; NaN for an empty cell or `NA`. Raises ValueError with the reason.

    `1,234` and `1.234` are taken only if `is_decimal` says so of their mark, since it may separate thousands.
    """
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    if either := _EITHER.fullmatch(text):
        if not is_decimal(either[1]):
            raise ValueError(
                f"could be {text.replace(either[1], '')} or {text.replace(',', '.')}; "
                "write every number with the same decimal mark and no thousands separator"
            )
    elif not _NUMBER.fullmatch(text):
        if is_missing(text):
            return math.nan
        if not (grouped := _GROUPED.fullmatch(text)):
            raise ValueError("is not a number")
        text = text.replace(grouped["group"], "")
    value = float(text.replace(",", "."))
    if abs(value) > _LARGEST:
        raise ValueError("is too large")
    return value


def parse_side(text: str) -> Side | None:
    """`left` or `right` from their usual spellings; None for an empty cell or `both`. Raises ValueError."""
    word = category_key(text)
    side = _WRITTEN_SIDES.get(word.removesuffix("."))
    if side is None and word not in _NO_SIDE:
        # Studies number the sides both ways round, so 1 and 2 are not guessed.
        raise ValueError("is not a side; write left or right")
    return side


def parse_flag(text: str) -> bool | None:
    """Yes or no from their usual spellings; None for an empty cell. Raises ValueError."""
    word = text.strip().lower().removesuffix(".0")
    if word not in _FLAGS and word not in MISSING:
        raise ValueError("is neither yes nor no; write 1 or 0")
    return _FLAGS.get(word)


def category_key(text: str) -> str:
    """The same text for a category however it was typed.

    `Placebo` and `placebo ` are one, and so are `2` and `2.0`, or `1,5` and `1.5`. `1.1` and `1.10` are two.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"\.00?$", "", key.replace(",", ".")) if _NUMBER.fullmatch(key) else key


def category_spellings(texts: Iterable[str]) -> dict[str, str]:
    """For each of a column's texts, the commonest spelling of its category; in a tie, the first in sorted order."""
    counts = Counter(texts)
    chosen: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        chosen.setdefault(category_key(text), text)
    return {text: chosen[category_key(text)] for text in counts}


def resolve_path(text: str, folder: Path) -> Path:
    """The absolute path that a file in `folder` means by `text`, which may mix / and \\. It need not exist."""
    path = folder / text
    if "\\" in text and not os.path.lexists(path):
        path = folder / text.replace("\\", "/")
    return absolute_path(path)


def absolute_path(path: Path) -> Path:
    """`path` without `..`. Links keep their names, except where `..` must follow one to mean the same file."""
    parts = path.parts
    if ".." not in parts or "\0" in str(path):
        return path.absolute()
    after = len(parts) - parts[::-1].index("..")
    return Path(os.path.realpath(Path(*parts[:after])), *parts[after:])


@lru_cache(maxsize=1024)  # A table of points repeats the same few texts in every row.
def guard_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Signed numbers stay numbers."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard_text(text: str) -> str:
    """Undo `guard_text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
