"""Independent readers: how their work joins a record, how far they may differ, and how that is settled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS
from ..core.knee import Knee
from ..core.quantity import Quantity
from ..record.agreement import Tolerance
from ..record.record import REVIEW, Limb, Record, reader_key
from . import editing, quantities_of

# By unit, for the main quantities. The OAI's reader, on the same film twice, differs by 0.19 mm (SD) at x = 0.25, so
# 0.5 mm is seldom chance; the share is that of an 80 mm femur, and the ratio that of two lengths of 25 mm. Any
# difference in a grade is a disagreement.
TOLERANCES = {"mm": 0.5, "share": 0.5 / 80, "ratio": 0.5 / 25, "deg": 1.0, "grade": 0.0}
# Elsewhere on the joint the same reader's SD is up to twice as large.
OTHER_QUANTITIES_FACTOR = 2


def tolerances(quantities: Sequence[Quantity]) -> tuple[Tolerance, ...]:
    """How far readers may differ in each quantity whose change is a result.

    A finding that has angles goes by those: two good clicks on a hip differ by more than a joint space may.
    """
    with_angles = {each.finding for each in quantities if each.kind == "angle"} - set(JOINT_FINDINGS)
    return tuple(
        Tolerance(
            quantity.name,
            {
                column.name: TOLERANCES[column.unit] * (1 if quantity.short_title else OTHER_QUANTITIES_FACTOR)
                for column in quantity.value_columns
                if column.unit in TOLERANCES
            },
            quantity.finding,
            quantity.kind == "grade",
        )
        for quantity in quantities
        if quantity.over_time == "change" or quantity.kind == "grade"
        if quantity.kind != "length" or quantity.finding not in with_angles
    )


def seen_by(record: Record, reader: str) -> Record:
    """An image's record with nothing in it that another reader did, and none of the model's grades."""
    return replace(record, limbs=tuple(limb.seen_by(reader).mapped(Knee.with_models_grades) for limb in record.limbs))


def read(limb: Limb, reader: str, action: Callable[[Limb], Limb]) -> Limb:
    """The limb with the readings that `action`, such as an edit, adds to an independent reader's view of it."""
    view = limb.seen_by(reader)
    for reading in action(view).readings[len(view.readings) :]:
        limb = replace(limb, tolerances=tolerances(quantities_of(view.knee)))
        limb = limb.with_reading(replace(reading, independent=True))
    return limb


def settle(limb: Limb, taken: str, who: str, *, comment: str = "") -> Limb:
    """The limb after `who` has settled that the reader `taken` is right: that reader's knee and verdict count.

    A grade that only the others gave stays.
    """
    names = {reader_key(name): name for name in (*limb.readers, *limb.opinions)}
    if (name := names.get(reader_key(taken))) is None:
        raise InputError(f"{taken!r} has not read this knee. Its readers: {', '.join(limb.readers) or 'none'}.")
    view = limb.reviewed if name == REVIEW else limb.seen_by(name)
    verdict, reason = view.decisions.verdict or "accepted", view.decisions.rejection
    reading = editing.judge(view, verdict, who, reason=reason, comment=comment).readings[-1]
    others = {each: grade for each, grade in limb.knee.given_grades.items() if each not in view.knee.given_grades}
    if undecided := sorted(others.keys() & set(limb.decisions.disputed)):
        raise InputError(f"{taken} gave no {undecided[0]} grade, and the others differ in it. Take one of theirs.")
    knee = view.knee if view.replaced else view.knee.with_findings(others)
    return limb.with_reading(replace(reading, knee=knee, taken_from=name))
