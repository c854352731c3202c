"""Grades: the model reads them off the image, and a reader may set them. One never passes for the other."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import InputError
from ..core.knee import Knee, ReaderGrade, Reason
from ..core.quantity import Quantity
from ..record.record import Limb
from . import quantities_of


def grades_of(knee: Knee) -> list[Quantity]:
    """The grades that a knee can have."""
    return [quantity for quantity in quantities_of(knee) if quantity.kind == "grade"]


def grade_named(knee: Knee, name: str | None) -> Quantity:
    """One of those. Without a name, the knee's only one."""
    declared = {quantity.name: quantity for quantity in grades_of(knee)}
    name = next(iter(declared)) if name is None and len(declared) == 1 else name
    if name not in declared:
        raise InputError(f"Name one of the grades: {', '.join(declared)}." if declared else "There is no grade to set.")
    return declared[name]


def with_grade(knee: Knee, value: float | None, name: str | None = None) -> Knee:
    """The knee with a reader's grade or, with None, without. `editing.edit` signs it, or restores the model's."""
    quantity = grade_named(knee, name)
    if value is None:
        others = {each: grade for each, grade in knee.reader_grades.items() if each != quantity.name}
        return _copied(replace(knee, reader_grades=others), quantity, None) if others != knee.reader_grades else knee
    if quantity.grades and value not in quantity.grades:
        raise InputError(f"{quantity.title} is one of {', '.join(map(str, quantity.grades))}; got {value!r}.")
    if Reason.REPLACED_JOINT in knee.reasons:
        raise InputError("A replaced joint has no grade. If it is not replaced, clear that flag first.")
    return knee.graded({quantity.name: ReaderGrade(int(value))})


def claimed(before: Knee, after: Knee) -> Knee:
    """`after`, in which a grade that was written straight into the measurements counts as a reader's."""
    if (Reason.REPLACED_JOINT in before.reasons) != (Reason.REPLACED_JOINT in after.reasons):
        return after
    for quantity in grades_of(after):
        old, new = ([knee.measurements.get(each.name) for each in quantity.columns] for knee in (before, after))
        same_author = before.reader_grades.get(quantity.name) == after.reader_grades.get(quantity.name)
        # The model's grade comes with a probability of its own.
        if same_author and new[0] not in (None, old[0]) and new[1:] in (old[1:], [None] * len(old[1:])):
            after = with_grade(after, new[0], quantity.name)
    return after


def with_models_grades(knee: Knee, *sources: Knee | None) -> Knee:
    """The knee with each grade that no reader has set as the first of the `sources` has it from the model."""
    for quantity in (each for each in grades_of(knee) if each.name not in knee.reader_grades):
        column = quantity.column().name
        having = (
            each for each in sources if each and column in each.measurements and quantity.name not in each.reader_grades
        )
        knee = _copied(knee, quantity, next(having, None))
    return knee


def with_grades_that_count(knee: Knee) -> Knee:
    """A measured knee with its readers' grades over the model's. A replaced joint has neither."""
    if Reason.REPLACED_JOINT not in knee.reasons:
        return knee.graded(knee.reader_grades) if knee.reader_grades else knee
    for quantity in grades_of(knee):
        knee = _copied(knee, quantity, None)
    return knee


def without_models_grades(limb: Limb) -> Limb:
    """The limb for a reader who must not know the model's grades, nor how sure it was."""
    return limb.mapped(with_models_grades)


def _copied(knee: Knee, quantity: Quantity, source: Knee | None) -> Knee:
    """The knee with a grade's columns and doubts as another has them, or with none."""
    columns = {column.name for column in quantity.columns}
    values = {name: value for name, value in knee.measurements.items() if name not in columns}
    findings = {name: doubts for name, doubts in knee.findings.items() if name != quantity.finding}
    if source:
        values |= {name: value for name, value in source.measurements.items() if name in columns}
        findings |= {name: doubts for name, doubts in source.findings.items() if name == quantity.finding}
    return replace(knee, measurements=values, findings=findings)
