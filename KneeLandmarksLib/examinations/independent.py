"""Independent readers: how their work joins a record, how far they may differ, and how that is settled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..core.errors import InputError
from ..record.agreement import Tolerance
from ..record.record import REVIEW, Limb, Record, reader_key
from . import editing, examination_of
from .examination import Examination

# By unit, for the main quantities. The OAI's reader, on the same film twice, differs by 0.19 mm (SD) at x = 0.25, so
# 0.5 mm is seldom chance; the share is that of an 80 mm femur. Any difference in a grade is a disagreement.
TOLERANCES = {"mm": 0.5, "share": 0.5 / 80, "deg": 1.0, "grade": 0.0}
# Elsewhere on the joint the same reader's SD is up to twice as large.
OTHER_QUANTITIES_FACTOR = 2


def tolerances(examination: Examination) -> tuple[Tolerance, ...]:
    """How far readers may differ in each quantity whose change is a result."""
    return tuple(
        Tolerance(
            quantity.name,
            {
                column.name: TOLERANCES[column.unit] * (1 if quantity.short_title else OTHER_QUANTITIES_FACTOR)
                for column in quantity.value_columns
                if column.unit in TOLERANCES
            },
            quantity.compartment,
        )
        for quantity in examination.quantities
        if quantity.over_time == "change" or quantity.kind == "grade"
    )


def seen_by(record: Record, reader: str) -> Record:
    """An image's record with nothing in it that another reader did."""
    return replace(record, limbs=tuple(limb.seen_by(reader) for limb in record.limbs))


def read(limb: Limb, reader: str, action: Callable[[Limb], Limb]) -> Limb:
    """The limb with the readings that `action`, such as an edit, adds to an independent reader's view of it."""
    view = limb.seen_by(reader)
    for reading in action(view).readings[len(view.readings) :]:
        limb = replace(limb, tolerances=tolerances(examination_of(view.knee)))
        limb = limb.with_reading(replace(reading, independent=True))
    return limb


def settle(limb: Limb, taken: str, who: str, *, comment: str = "") -> Limb:
    """The limb with the last word that one of its `opinions` is right: that knee, and that verdict."""
    names = {reader_key(name): name for name in (*limb.readers, *limb.opinions)}
    if (name := names.get(reader_key(taken))) is None:
        raise InputError(f"{taken!r} has not read this knee. Its readers: {', '.join(limb.readers) or 'none'}.")
    view = limb.reviewed if name == REVIEW else limb.seen_by(name)
    verdict, reason = view.decisions.verdict or "accepted", view.decisions.rejection
    reading = editing.judge(view, verdict, who, reason=reason, comment=comment).readings[-1]
    return limb.with_reading(replace(reading, base=len(limb.readings), taken_from=name))
