"""A user's own measurements: those that a scheme names, beside those of its examination."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.scheme import Measurement, Scheme, spelt_for
from ..files.schemes import read_measurements
from ..measurement.between_points import segments, value_of
from ..measurement.frame import medial_direction
from ..record.record import Record
from . import examination_for, examination_of, known_columns
from .examination import Line, Style
from .leg.points import distal_direction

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
    return spelt_for(measurements, scheme.landmarks)


def measurements_for(given: Measurements, scheme: Scheme) -> tuple[Measurement, ...]:
    """The measurements of a table or a list, checked against a scheme."""
    if not isinstance(given, str | os.PathLike):
        return check_measurements(given, scheme)
    measurements = read_measurements(given)
    try:
        return check_measurements(measurements, scheme)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None


def with_own_values(knee: Knee, aspect: float) -> Knee:
    """The knee with the values of its scheme's measurements as its points are now."""
    if not knee.scheme.measurements:
        return knee
    values, size_mm = _other_values(knee), knee.spacing.x_mm if knee.spacing else math.nan
    mirrored = _is_mirrored(knee)
    for each in knee.scheme.measurements:
        if mirrored is None and each.kind == "signed_angle":
            continue
        value = value_of(each, _points(knee, each, aspect), mirrored=bool(mirrored))
        own = {column.name: value * (size_mm if column.unit == "mm" else 1) for column in each.quantity.columns}
        values |= {name: number for name, number in own.items() if math.isfinite(number)}
    return replace(knee, measurements=values)


def with_measurements(knee: Knee, measurements: Sequence[Measurement], aspect: float) -> Knee:
    """The knee with these in place of its scheme's, as far as it has their points."""
    possible = tuple(each for each in measurements if knee.scheme.has(each.points))
    if not (possible or knee.scheme.measurements):
        return knee
    scheme = replace(knee.scheme, measurements=possible)
    return with_own_values(replace(knee, scheme=scheme, measurements=_other_values(knee)), aspect)


def redefined(record: Record, measurements: Sequence[Measurement]) -> Record:
    """The record with these own measurements, in the model's answers and in every reading. That is no edit."""

    def measured(knee: Knee) -> Knee:
        return with_measurements(knee, measurements, record.aspect)

    limbs = [limb.mapped(measured) for limb in record.limbs]
    return replace(record, limbs=tuple(limbs))


def lines_of(knee: Knee, aspect: float) -> list[Line]:
    """All that is drawn beside a knee's points and curves: its examination's lines, then its scheme's."""
    lines = list(examination_of(knee).lines(knee, aspect))
    for each in knee.scheme.measurements:
        ends_px = segments(each, _points(knee, each, aspect)) / (1, aspect)
        for number, points_px in enumerate(ends_px if np.isfinite(ends_px).all() else (), 1):
            lines.append(Line(f"{each.name} {number}", points_px, OWN_STYLE, each.quantity))
    return lines


def _is_mirrored(knee: Knee) -> bool | None:
    """Whether it lies in its pixels as a left one does, or None if nothing tells.

    Its side does not, since the film may be mirrored.
    """
    if knee.scheme.has(KNEE_LANDMARKS):
        (x, y), (u, v) = medial_direction(knee).tolist(), distal_direction(knee).tolist()
        if turn := x * v - y * u:
            return bool(turn < 0)
    if knee.pose:
        return knee.scheme.sided and knee.pose.mirrored
    # A knee has a side even if its labels name none.
    return None if knee.scheme.sided or set(knee.scheme.landmarks) & set(KNEE_LANDMARKS) else False


def _points(knee: Knee, measurement: Measurement, aspect: float) -> Floats:
    return knee.points_px[knee.scheme.rows(measurement.points)] * (1, aspect)


def _other_values(knee: Knee) -> dict[str, float]:
    own = {column.name for each in knee.scheme.measurements for column in each.quantity.columns}
    return {name: value for name, value in knee.measurements.items() if name not in own}
