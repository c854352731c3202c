"""Measurements against a reader's own."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.finding import JOINT_FINDINGS
from ..core.geometry import Floats
from . import statistics
from .readings import Measures, Reading
from .sources import Source


@dataclass(frozen=True, eq=False)
class ReadKnee:
    """A reader's row, and ours for the same knee if there is one."""

    reference: Reading
    ours: Reading | None
    subject: str

    def pair(self, measure: str) -> tuple[float, float]:
        """Our value and the reader's; NaN for one that is absent."""
        ours = self.ours.values if self.ours else {}
        return ours.get(measure, math.nan), self.reference.values.get(measure, math.nan)

    def uncertainty(self, measure: str) -> float:
        """The uncertainty that we state for our value; NaN if there is none."""
        return self.ours.uncertainties.get(measure, math.nan) if self.ours else math.nan

    def status(self, measure: str) -> str:
        """The status of our value; empty if we have no such knee."""
        return self.ours.status_of(measure) if self.ours else ""


def compare_widths(predicted: Source, reference: Source, images: Mapping[Path, Path | None]) -> list[ReadKnee]:
    """The knees for which the reference has a length, an angle or any other measure but a grade."""
    names = [name for name, each in reference.measures.items() if each.unit != "grade"]
    return pair_rows(predicted, reference, images, names)


def pair_rows(
    predicted: Source, reference: Source, images: Mapping[Path, Path | None], measures: Collection[str]
) -> list[ReadKnee]:
    """Pair the rows that have any of `measures`, by image and side or by knee number.

    A reading has no position, so a wrong side is a missed knee.
    """
    found: dict[Path | None, list[Reading]] = {}
    for reading in predicted.readings or ():
        if reading.is_knee:
            found.setdefault(reading.image, []).append(reading)
    knees, seen = [], set()
    for row in reference.readings or ():
        reading = replace(row, values={name: row.values[name] for name in measures if name in row.values})
        if reading.image not in images or not reading.values:
            continue
        if (key := (reading.image, reading.side, reading.knee)) in seen:
            raise reading.record.error("this knee has a second row; keep one, or tell two knees apart by `side`")
        seen.add(key)
        counterpart = images[reading.image]
        ours = [each for each in found.get(counterpart, ()) if reading.side in (None, each.side)]
        if reading.side:  # A false knee that was rejected may have the side of the real one.
            ours = [each for each in ours if each.verdict != "rejected"] or ours
        if reading.knee is not None and (len(ours) > 1 or not reading.side):
            ours = [each for each in ours if each.knee == reading.knee]
        elif len(ours) > 1 and not reading.side:
            raise reading.record.error("the image shows more than one knee; say in a `side` column which was read")
        subject = reference.facts.text(reading.image, "subject") or (
            counterpart and predicted.facts.text(counterpart, "subject")
        )
        knees.append(ReadKnee(reading, ours[0] if len(ours) == 1 else None, subject or str(reading.image)))
    return knees


def read_measures(knees: Sequence[ReadKnee], measures: Measures) -> list[str]:
    """The measures that the reader gave for any knee."""
    return [measure for measure in measures if any(measure in knee.reference.values for knee in knees)]


def pairs_of(knees: Sequence[ReadKnee], measure: str) -> Floats:
    """(knees, 2): our value and the reader's."""
    return np.reshape([knee.pair(measure) for knee in knees], (-1, 2))


def summarise_widths(knees: Sequence[ReadKnee], measures: Measures) -> dict[str, Any]:
    """For each measure: agreement with 95 % intervals over subjects, and the same figures for `ok` knees alone."""
    summary = {}
    for measure in read_measures(knees, measures):
        is_ok = np.array([knee.status(measure) == "ok" for knee in knees], dtype=bool)
        pairs = pairs_of(knees, measure)
        both = np.isfinite(pairs).all(axis=1)
        subjects = [knees[index].subject for index in np.flatnonzero(both).tolist()]
        rows = np.column_stack([pairs, [knee.uncertainty(measure) for knee in knees]])
        intervals = statistics.bootstrap_intervals(rows[both], subjects, _figures)
        summary[measure] = {
            "unit": measures[measure].unit,
            "finding": "" if (finding := measures[measure].quantity.finding) in JOINT_FINDINGS else finding,
            "knees": int(both.sum()),
            "subjects": len(set(subjects)),
            "not_measured": int((np.isfinite(pairs[:, 1]) & ~both).sum()),
            **{name: {"value": value, "interval": intervals[name]} for name, value in _figures(rows[both]).items()},
            "ok_only": {"knees": int((both & is_ok).sum()), **_figures(rows[both & is_ok])},
        }
    return summary


def _figures(rows: Floats) -> dict[str, float]:
    """For (N, 3): our value, the reader's, and our uncertainty."""
    pairs, uncertainties = rows[:, :2], rows[:, 2]
    mean_absolute = statistics.mean_error(np.abs(pairs[:, 0] - pairs[:, 1]))
    return {
        **statistics.agreement(pairs),
        "mean_absolute_difference": mean_absolute,
        "within_uncertainty_percent": statistics.coverage(pairs, uncertainties),
    }
