"""Each knee's predicted measurements and grades beside the reference's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.geometry import Floats
from .readings import KneeRow, Measures
from .sources import Annotations, Counterparts, subject_of


@dataclass(frozen=True, eq=False)
class KneePair:
    """A row of the reference, and the predicted row for the same knee if there is one."""

    reference: KneeRow
    ours: KneeRow | None
    subject: str

    def pair(self, measure: str) -> tuple[float, float]:
        """The predicted value of a measure and the reference's; NaN for one that is absent."""
        ours = self.ours.values if self.ours else {}
        return ours.get(measure, math.nan), self.reference.values.get(measure, math.nan)

    def uncertainty(self, measure: str) -> float:
        """The uncertainty of the predicted value, or a grade's probability; NaN if there is none."""
        return self.ours.uncertainties.get(measure, math.nan) if self.ours else math.nan

    def status(self, measure: str) -> str:
        """The status of the predicted value; empty if the knee was not found."""
        return self.ours.statuses.get(measure, self.ours.status) if self.ours else ""


def without_unclear_rows(
    predicted: Annotations, reference: Annotations, images: Counterparts
) -> tuple[Annotations, int]:
    """The reference without rows that do not say which of an image's knees they mean, and the number of such images."""
    found, kept, unclear = predicted.knees_by_image(), list[KneeRow](), list[KneeRow]()
    for row in reference.readings or ():
        knees = [each for each in found.get(images.get(row.image), ()) if each.verdict != "rejected"]
        is_unclear = row.values and row.side is None and row.knee is None and len(knees) > 1
        (unclear if is_unclear else kept).append(row)
    if not unclear:
        return reference, 0
    count = len({row.image for row in unclear})
    note = (
        f"{count:,} image(s) are left out, such as that of line {unclear[0].record.line}: the image shows more than "
        "one knee. Say in a `side` column which was read."
    )
    return replace(reference, readings=kept, notes=[*reference.notes, note]), count


def pair_rows(predicted: Annotations, reference: Annotations, images: Counterparts, *, grades: bool) -> list[KneePair]:
    """The knees that the reference grades, or else measures in any other way, paired by image and side or number.

    A row has no position, so a wrong side is a missed knee.
    """
    found, knees, seen = predicted.knees_by_image(), [], set()
    measures = [name for name, each in reference.measures.items() if (each.unit == "grade") == grades]
    for row in reference.readings or ():
        reading = replace(row, values={name: row.values[name] for name in measures if name in row.values})
        if reading.image not in images or not reading.values:
            continue
        if (key := (reading.image, reading.side, reading.knee)) in seen:
            raise reading.record.error("this knee has a second row; keep one, or tell two knees apart by `side`")
        seen.add(key)
        ours = [each for each in found.get(images[reading.image], ()) if reading.side in (None, each.side)]
        if reading.side or reading.knee is None:  # A false knee that was rejected is no rival to the real one.
            ours = [each for each in ours if each.verdict != "rejected"] or ours
        if reading.knee is not None and (len(ours) > 1 or not reading.side):
            ours = [each for each in ours if each.knee == reading.knee]
        subject = subject_of(reading.image, images, predicted, reference)
        knees.append(KneePair(reading, ours[0] if len(ours) == 1 else None, subject))
    return knees


def pair_grades(
    predicted: Annotations, reference: Annotations, images: Counterparts, *, are_readers: bool
) -> list[KneePair]:
    """The knees that the reference grades. Where two results were reviewed, the model is not compared with itself."""
    sides = (predicted, reference)
    knees = pair_rows(predicted, reference, images, grades=True)
    rows = [each for side in sides for each in side.readings or ()]
    if not (all(side.is_results for side in sides) and (are_readers or any(r.was_read or r.own_grades for r in rows))):
        return knees
    graded = [{name for each in side.readings or () for name in each.own_grades} for side in sides]

    def counts(knee: KneePair, name: str) -> bool:
        given = [bool(each and name in each.own_grades) for each in (knee.ours, knee.reference)]
        if are_readers or all(name in names for names in graded):
            return all(given)
        return any(given) or not knee.ours or knee.ours.model != knee.reference.model

    kept = [
        (knee, {name: value for name, value in knee.reference.values.items() if counts(knee, name)}) for knee in knees
    ]
    return [replace(knee, reference=replace(knee.reference, values=values)) for knee, values in kept if values]


def read_measures(knees: Sequence[KneePair], measures: Measures) -> list[str]:
    """Those of `measures` for which the reference has a value on any knee."""
    return [measure for measure in measures if any(measure in knee.reference.values for knee in knees)]


def pairs_of(knees: Sequence[KneePair], measure: str) -> Floats:
    """(knees, 2): each knee's predicted value of a measure, and the reference's."""
    return np.reshape([knee.pair(measure) for knee in knees], (-1, 2))
