"""A user's own measurements: those that a scheme names, beside those of its examination."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.quantity import columns_of
from ..core.scheme import Measurement, Scheme, spelt_for
from ..files.schemes import read_measurements
from ..measurement.between_points import segments, with_own_values
from ..record.record import Record
from . import examination_for, examination_of, known_columns
from .examination import Line, Style

# A table, or what it holds.
Measurements = str | os.PathLike[str] | Sequence[Measurement]
OWN_STYLE = Style("own measurement", "#ff4040")
# Every stored knee and every overlay carries them all.
MOST_MEASUREMENTS = 100
# The tables make columns of such names themselves.
_RESERVED = re.compile(r"(auto|manifest)_.*|spacing_[xy]|.*_(change|uncertainty)")


def check_name(name: str, taken: Collection[str] | None = None) -> None:
    """Refuse a name whose columns could be taken for others. `taken` are by default every examination's quantities."""
    taken = {column.quantity.name for column in known_columns().values()} if taken is None else taken
    if name in taken or _RESERVED.fullmatch(name):
        raise InputError(f"The name {name!r} belongs to another column. Choose another.")


def check_measurements(measurements: Sequence[Measurement], scheme: Scheme) -> tuple[Measurement, ...]:
    """The measurements, with their points spelt as the scheme has them. Refuses what cannot be measured on it."""
    if len(measurements) > MOST_MEASUREMENTS:
        raise InputError(f"There are {len(measurements):,} measurements; the limit is {MOST_MEASUREMENTS}.")
    taken = {each.name for each in examination_for(scheme).quantities} | {each.name for each in scheme.grades}
    names = [each.name for each in measurements]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two measurements are named {name!r}. Rename one.")
        check_name(name, taken)
    return spelt_for(measurements, scheme.measurable)


def measurements_for(given: Measurements, scheme: Scheme) -> tuple[Measurement, ...]:
    """The measurements of a table or a list, checked against a scheme."""
    if not isinstance(given, str | os.PathLike):
        if not (isinstance(given, list | tuple) and all(isinstance(each, Measurement) for each in given)):
            raise InputError("measurements must be a table's path, or a list of what `parse_measurement` gives.")
        return check_measurements(given, scheme)
    measurements = read_measurements(given)
    try:
        return check_measurements(measurements, scheme)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None


def with_measurements(knee: Knee, measurements: Sequence[Measurement]) -> Knee:
    """The knee with these in place of its scheme's, as far as it has their points."""
    possible = tuple(filter(knee.scheme.can_measure, measurements))
    if not (possible or knee.scheme.measurements):
        return knee
    knee = knee.with_values(columns_of(each.quantity for each in knee.scheme.measurements), {})
    return with_own_values(knee.with_main(scheme=replace(knee.scheme, measurements=possible)))


def redefined(record: Record, measurements: Sequence[Measurement]) -> Record:
    """The record with these own measurements, in the model's answers and in every reading. That is no edit."""
    limbs = (limb.mapped(lambda knee: with_measurements(knee, measurements)) for limb in record.limbs)
    return replace(record, limbs=tuple(limbs))


def lines_of(knee: Knee) -> list[Line]:
    """All that is drawn beside a knee's points and curves: its examination's lines, then its scheme's."""
    lines = list(examination_of(knee).lines(knee))
    for each in knee.scheme.measurements:
        ends_px = knee.main.to_stored(segments(each, knee.points_named(each.points)))
        for number, points_px in enumerate(ends_px if np.isfinite(ends_px).all() else (), 1):
            lines.append(Line(f"{each.name} {number}", points_px, OWN_STYLE, knee.scheme.quantity_of(each)))
    return lines
