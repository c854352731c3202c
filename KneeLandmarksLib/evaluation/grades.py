"""Grades against a reader's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.geometry import Floats
from ..study.grade_statistics import calibration_bins, calibration_error, confusion, weighted_kappa
from . import statistics
from .readings import Measures
from .sources import Source
from .widths import ReadKnee, pair_rows, pairs_of, read_measures


def compare_grades(
    predicted: Source, reference: Source, images: Mapping[Path, Path | None], *, are_readers: bool
) -> list[ReadKnee]:
    """The knees that the reference grades. Where two results were reviewed, the model is not compared with itself."""
    sides = (predicted, reference)
    knees = pair_rows(
        predicted, reference, images, [name for name, each in reference.measures.items() if each.unit == "grade"]
    )
    rows = [each for side in sides for each in side.readings or ()]
    if not (all(side.is_results for side in sides) and (are_readers or any(r.was_read or r.own_grades for r in rows))):
        return knees
    graded = [{name for each in side.readings or () for name in each.own_grades} for side in sides]

    def counts(knee: ReadKnee, name: str) -> bool:
        given = [bool(each and name in each.own_grades) for each in (knee.ours, knee.reference)]
        if are_readers or all(name in names for names in graded):
            return all(given)
        return any(given) or not knee.ours or knee.ours.model != knee.reference.model

    kept = [
        (knee, {name: value for name, value in knee.reference.values.items() if counts(knee, name)}) for knee in knees
    ]
    return [replace(knee, reference=replace(knee.reference, values=values)) for knee, values in kept if values]


def summarise_grades(knees: Sequence[ReadKnee], measures: Measures) -> dict[str, Any]:
    """For each grade: agreement with 95 % intervals over subjects, calibration, and the table of confusion."""
    summary = {}
    for measure in read_measures(knees, measures):
        pairs = pairs_of(knees, measure)
        both, read = np.isfinite(pairs).all(axis=1), np.isfinite(pairs[:, 1])
        is_ok = both & np.array([knee.status(measure) == "ok" for knee in knees])
        subjects = [knees[index].subject for index in np.flatnonzero(both).tolist()]
        scale = sorted({*measures[measure].quantity.grades, *pairs[np.isfinite(pairs)].astype(int).tolist()})
        ranks = np.searchsorted(scale, pairs).astype(np.float64)
        intervals, figures = statistics.bootstrap_intervals(ranks[both], subjects, _figures), _figures(ranks[both])
        probabilities = np.array([knee.uncertainty(measure) for knee in knees])
        stated = both & np.isfinite(probabilities)
        hits = pairs[stated, 0] == pairs[stated, 1]
        summary[measure] = {
            "title": measures[measure].quantity.title,
            "knees": int(both.sum()),
            "subjects": len(set(subjects)),
            "not_graded": int((read & ~both).sum()),
            **{name: {"value": value, "interval": intervals[name]} for name, value in figures.items()},
            "calibration_error": calibration_error(probabilities[stated], hits),
            "calibration": [
                {"knees": count, "probability": probability, "agreement": share}
                for count, probability, share in calibration_bins(probabilities[stated], hits)
            ],
            "scale": scale,
            "confusion": confusion(ranks[both], len(scale)).tolist(),
            "ok_only": {"knees": int(is_ok.sum()), **_figures(ranks[is_ok])},
        }
    return summary


def _figures(ranks: Floats) -> dict[str, float]:
    """For (N, 2) places in the scale: ours, and the reader's."""
    steps = ranks[:, 0] - ranks[:, 1]
    return {
        "kappa": weighted_kappa(ranks),
        "exact_percent": statistics.percent_within(np.abs(steps), 0),
        "within_one_percent": statistics.percent_within(np.abs(steps), 1),
        "bias": statistics.mean_error(steps),
    }
