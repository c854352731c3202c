"""What the Reading section says. None of it names a film, a subject or a visit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from KneeLandmarksLib.frontend import LANDMARKS, Column, Limb, grades, quantities_of

from .finding_words import in_sentences, in_short
from .questions import Questions
from .section import BAD, DOUBTFUL, GOOD, count
from .table import Cell

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# More columns of values do not fit a laptop's panel.
_MOST_VALUES = 2


def progress(review: Review, done: int, total: int) -> str:
    """Who has done how much."""
    return f"{review.reviewer} has {'read' if review.independent else 'settled'} {done:,} of {count(total, 'knee')}."


def film_table(limbs: Mapping[str, Limb | None], needed: tuple[str, ...]) -> tuple[list[str], list[list[Cell]]]:
    """The header, and for each film its letter and side, its verdict, its flags, and the grades that readers gave."""
    graded = dict.fromkeys(each for limb in limbs.values() if limb for each in grades.grades_of(limb.knee))
    rows = []
    for name, limb in limbs.items():
        if limb is None:
            rows.append([Cell(name), Cell("cannot be read  ", BAD), *[Cell("")] * (1 + len(graded))])
        else:
            asked = Questions(limb, needed, blinded=True).doubts
            flags = Cell(in_short(asked), DOUBTFUL, in_sentences(asked))
            cells = [Cell(f"{name} {limb.knee.side or ''}  "), _verdict(limb), flags]
            rows.append([*cells, *(_value(limb, each.column()) for each in graded)])
    return ["Film", "Verdict", "Flags", *(each.short_title or each.title for each in graded)], rows


def doubts(asked: Questions) -> str:
    """What a knee's readers differ in, with their comments, or else why it is flagged."""
    limb = asked.limb
    if not (names := limb.decisions.disagreements):
        return in_sentences(asked.doubts)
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
    words += ["edited" if decisions.edits else ""]
    words += [f"{name} {given.verdict}" for name, given in decisions.verdicts.items() if name != LANDMARKS]
    colour = {"accepted": GOOD, "rejected": BAD}.get(decisions.verdict, "")
    return Cell(f"{', '.join(filter(None, words)).replace('_', ' ') or 'none yet'}  ", colour)


def _disputed(limb: Limb) -> list[Column]:
    """Grades first, since no line shows them, and then the main quantities."""
    quantities = [each for each in quantities_of(limb.knee) if each.name in limb.decisions.disagreements]
    quantities.sort(key=lambda each: (each.kind != "grade", not each.short_title))
    return [each.column(sized=limb.knee.spacing is not None) for each in quantities]


def _value(limb: Limb, column: Column) -> Cell:
    """A grade is shown only if it is a reader's."""
    value, quantity = limb.knee.measurements.get(column.name), column.quantity
    shown = (
        quantity.name in limb.knee.reader_grades if quantity.kind == "grade" else limb.decisions.verdict != "rejected"
    )
    return Cell(column.text(value), tip=column.title) if shown and value is not None else Cell("-")
