"""Examinations: what is done with a structure once its landmarks are placed. Each is one folder, registered here."""

from __future__ import annotations

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.quantity import Column, Quantity, columns_of
from ..core.scheme import Scheme
from .examination import Examination
from .leg import LegExamination

# The first that suits a scheme is that scheme's usual examination.
_REGISTERED: dict[str, Examination] = {each.name: each for each in (LegExamination(), Examination())}


def register(examination: Examination) -> None:
    """Make an examination known by its name, which is how stored knees refer to it."""
    _REGISTERED[examination.name] = examination


def examination_named(name: str) -> Examination:
    """The examination that is registered under this name."""
    if name not in _REGISTERED:
        raise InputError(f"The examination {name[:40]!r} is not installed. These are: {', '.join(_REGISTERED)}.")
    return _REGISTERED[name]


def examination_for(scheme: Scheme) -> Examination:
    """The usual examination of a model's points."""
    return next(each for each in _REGISTERED.values() if scheme.has(each.landmarks))


def examination_of(knee: Knee) -> Examination:
    """The examination that made a knee, and that measures and draws it."""
    return examination_named(knee.examination) if knee.examination else examination_for(knee.scheme)


def quantities_of(knee: Knee) -> tuple[Quantity, ...]:
    """All that is measured on a knee: its examination's quantities, and its scheme's."""
    return examination_of(knee).quantities_with(knee.scheme.quantities)


def known_columns() -> dict[str, Column]:
    """The measurement columns of every examination, by name."""
    return columns_of(quantity for each in _REGISTERED.values() for quantity in each.quantities)
