"""Grades: the model reads them off the image, and a reader may set them. One never passes for the other."""

from __future__ import annotations

from ..core.errors import InputError
from ..core.finding import Finding, grade_column
from ..core.knee import Knee
from ..core.quantity import Quantity
from . import quantities_of


def grades_of(knee: Knee) -> list[Quantity]:
    """The grades that a knee can have."""
    return [quantity for quantity in quantities_of(knee) if quantity.kind == "grade"]


def grade_named(knee: Knee, name: str | None) -> Quantity:
    """The declaration of one of a knee's grades or, without a `name`, of its only one."""
    declared = {quantity.name: quantity for quantity in grades_of(knee)}
    name = next(iter(declared)) if name is None and len(declared) == 1 else name
    if name not in declared:
        raise InputError(f"Name one of the grades: {', '.join(declared)}." if declared else "There is no grade to set.")
    return declared[name]


def with_grade(knee: Knee, value: float | None, name: str | None = None) -> Knee:
    """The knee with a reader's grade or, with None, without. `editing.edit` signs it, or restores the model's."""
    quantity = grade_named(knee, name)
    if value is None:
        return knee.with_findings({quantity.name: None}) if quantity.name in knee.given_grades else knee
    if quantity.grades and value not in quantity.grades:
        raise InputError(f"{quantity.title} is one of {', '.join(map(str, quantity.grades))}; got {value!r}.")
    if knee.replaced:
        raise InputError("A replaced joint has no grade. If it is not replaced, clear that flag first.")
    given = Finding({grade_column(quantity.name): float(value)}, author="", is_grade=True)
    return knee.with_findings({quantity.name: given})
