"""What the Reading section says. None of it names a film, a subject or a visit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from KneeLandmarksLib.frontend import Column, Limb, examination_of

from .section import BAD, DOUBTFUL, GOOD, count
from .table import Cell

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# More columns of values do not fit a laptop's panel.
_MOST_VALUES = 2


def progress(review: Review, done: int, total: int) -> str:
    """Who has done how much."""
    return f"{review.reviewer} has {'read' if review.independent else 'settled'} {done:,} of {count(total, 'knee')}."


def film_row(name: str, limb: Limb | None) -> list[Cell]:
    """A film's letter and side, its verdict, and its flags."""
    if limb is None:
        return [Cell(name), Cell("cannot be read  ", BAD), Cell("")]
    flags = ", ".join(limb.knee.reasons).replace("_", " ")
    return [Cell(f"{name} {limb.knee.side or ''}  "), _verdict(limb), Cell(flags, DOUBTFUL, limb.knee.message)]


def doubts(limb: Limb) -> str:
    """What a knee's readers differ in, with their comments, or else why it is flagged."""
    if not (names := limb.decisions.disagreements):
        return limb.knee.message
    columns = _disputed(limb)
    about = [name.replace("_", " ") for name in names if all(name != column.quantity.name for column in columns)]
    about += [count(len(columns), "value")] if columns else []
    comments = (
        f"{_who(who)}: {view.decisions.comment}" for who, view in limb.opinions.items() if view.decisions.comment
    )
    return "\n".join([f"The readers differ in: {', '.join(about)}. Take one reading, or correct and judge.", *comments])


def reader_table(limb: Limb, colours: Mapping[str, str]) -> tuple[list[str], list[list[Cell]]]:
    """The header, and a row for each opinion with the chief values that are in dispute."""
    columns = _disputed(limb)[:_MOST_VALUES]
    header = ["Reader", "Verdict", *(each.quantity.short_title or each.quantity.name for each in columns)]
    rows = []
    for who, colour in colours.items():
        view = limb.opinions[who]
        side = f" ({view.knee.side})" if "side" in limb.decisions.disagreements else ""
        rows.append([Cell(f"■ {_who(who)}{side}  ", colour), _verdict(view), *(_value(view, each) for each in columns)])
    return header, rows


def _who(opinion: str) -> str:
    return opinion or "Review"


def _verdict(limb: Limb) -> Cell:
    decisions = limb.decisions
    words = [decisions.verdict, decisions.rejection or ("replaced joint" if limb.replaced else "")]
    words += ["edited" if decisions.edits else "", *(f"no {name}" for name in decisions.rejected_compartments)]
    colour = {"accepted": GOOD, "rejected": BAD}.get(decisions.verdict, "")
    return Cell(f"{', '.join(filter(None, words)).replace('_', ' ') or 'none yet'}  ", colour)


def _disputed(limb: Limb) -> list[Column]:
    """The main quantities first."""
    quantities = [each for each in examination_of(limb.knee).quantities if each.name in limb.decisions.disagreements]
    quantities.sort(key=lambda each: not each.short_title)
    return [each.column(sized=limb.knee.spacing is not None) for each in quantities]


def _value(limb: Limb, column: Column) -> Cell:
    value, (factor, symbol) = limb.knee.measurements.get(column.name), column.shown_as
    if value is None or limb.decisions.verdict == "rejected":
        return Cell("-")
    return Cell(f"{factor * value:.{min(column.decimals, 1)}f} {symbol}", tip=column.title)
