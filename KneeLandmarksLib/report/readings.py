"""`readings.csv`: what each person made of each knee."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.knee import Knee
from ..core.quantity import Quantity, columns_of
from ..files.outputs import Outputs
from ..files.result_names import READINGS_FILE
from ..files.tables import write_table
from ..record.reading import Decisions, Reading
from ..record.record import REVIEW, Limb, reader_key
from ..study.rows import Row, Sheet, is_time_column, quantities_in

Cells = dict[str, object]
_LEADING = ("image", "knee", "side")
_READING = (
    *("reader", "independent", "when", "verdict", "outcome", "disagreements", "taken_from"),
    *("rejection", "rejected_compartments", "comment", "edited"),
)


@dataclass(frozen=True)
class _Work:
    """One person's readings of a limb, what they add up to, and what became of that."""

    readings: Sequence[Reading]
    decisions: Decisions
    knee: Knee | None
    outcome: str


def reading_rows(sheet: Sheet, rows: Sequence[Row]) -> Iterator[Cells]:
    """A row for each of an image's knees and each person who has read it. `rows` are the image's in `knees.csv`."""
    for row in (row for row in rows if row.found and sheet.record.limb(row.key[1]).readings):
        limb = sheet.record.limb(row.key[1])
        for work in (*_independent_work(limb), *_ordinary_work(limb)):
            last, decisions, knee = work.readings[-1], work.decisions, work.knee
            cells: Cells = {name: row.columns[name] for name in _carried([row])}
            cells |= {
                "image": row.image,
                "knee": row.number,
                "side": knee.side if knee else row.side,
                "reader": work.readings[0].who,
                "independent": int(last.independent),
                "when": last.when,
                "verdict": decisions.verdict,
                "outcome": work.outcome,
                "disagreements": ";".join(limb.decisions.disagreements),
                "taken_from": next((each.taken_from for each in reversed(work.readings) if each.taken_from), ""),
                "rejection": decisions.rejection,
                "rejected_compartments": ";".join(decisions.rejected_compartments),
                "comment": decisions.comment,
                "edited": ";".join(decisions.edits),
            }
            cells |= {f"{name}_verdict": given.verdict for name, given in decisions.verdicts.items()}
            values = knee.measurements if knee else {}
            for name, column in columns_of(each for each in row.quantities if _vouches_for(work, each)).items():
                cells[name] = round(values[name], column.decimals or None) if name in values else None
            yield cells


def write_readings(outputs: Outputs, readings: Sequence[Cells], rows: Sequence[Row]) -> None:
    """Write the table. People keep their own readings under its name, and such a file stays."""
    if outputs.is_foreign(READINGS_FILE):
        if readings:
            outputs.notices.append(f"{READINGS_FILE} was not written: the folder has one of its own. Rename that.")
        return
    quantities = quantities_in(rows)
    values = [name for name, column in columns_of(quantities).items() if not column.is_uncertainty]
    verdicts = dict.fromkeys(f"{each.finding}_verdict" for each in quantities if each.finding != LANDMARKS)
    columns = [*_LEADING, *_carried(rows), *_READING, *values, *verdicts]
    with outputs.replacing(READINGS_FILE) as path:
        write_table(path, columns, ([cells.get(name) for name in columns] for cells in readings), decimals=7)


def _vouches_for(work: _Work, quantity: Quantity) -> bool:
    """Whether a quantity's value in their knee is this person's. A grade is only if they gave it."""
    verdict, on_knee = work.decisions.on(quantity.finding).verdict, work.decisions.verdict
    if quantity.kind == "grade":
        given = work.knee.reader_grades.get(quantity.name) if work.knee else None
        return bool(given and reader_key(given.who) == reader_key(work.readings[0].who)) and verdict != "rejected"
    return "rejected" not in ((verdict, on_knee) if quantity.finding in JOINT_FINDINGS else (verdict or on_knee,))


def _carried(rows: Iterable[Row]) -> list[str]:
    """The manifest's columns that tell whose knee it is, and when."""
    names = dict.fromkeys(name for row in rows for name in row.columns)
    return [name for name in names if name == "subject" or is_time_column(name)]


def _independent_work(limb: Limb) -> Iterator[_Work]:
    for name in limb.readers:
        own = [each for each in limb.readings if each.independent and reader_key(each.who) == reader_key(name)]
        view = limb.seen_by(name)
        if name in limb.opinions:
            outcome = _outcome(limb, name)
        else:
            outcome = "settled" if REVIEW in limb.opinions and _decided(own) != Decisions() else "withdrawn"
        yield _Work(own, view.decisions, view.knee, outcome)


def _ordinary_work(limb: Limb) -> Iterator[_Work]:
    ordinary = [each for each in limb.readings if each.who and not each.independent]
    standing = limb.reviewed.decisions
    for name in dict.fromkeys(each.who for each in ordinary):
        own = [each for each in ordinary if each.who == name]
        # The last verdict is shown even if the reviewer's own edit has ended it.
        last, decisions = _decided(each for each in own if not each.edit.changed).on(LANDMARKS), _decided(own)
        if last.verdict:
            decisions = replace(decisions, verdicts={**decisions.verdicts, LANDMARKS: last})
            stands = (standing.verdict, standing.reviewer) == (last.verdict, name)
        else:
            stands = name in {*standing.edits.values(), *(each.reviewer for each in standing.verdicts.values())}
        outcome = "ended" if not stands else _outcome(limb, REVIEW) if REVIEW in limb.opinions else "counts"
        yield _Work(own, decisions, own[-1].knee, outcome)


def _decided(readings: Iterable[Reading]) -> Decisions:
    return reduce(Decisions.after, readings, Decisions())


def _outcome(limb: Limb, opinion: str) -> str:
    if limb.decisions.disagreements:
        return "disputed"
    return "counts" if opinion == next(iter(limb.opinions)) else "agrees"
