"""How well measurements and grades agree with the reference's, as `evaluation.json` has it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.finding import JOINT_FINDINGS
from ..core.geometry import Floats
from ..study.grade_statistics import calibration_bins, calibration_error, confusion, weighted_kappa
from . import statistics
from .pairs import KneePair, pairs_of, read_measures
from .readings import Measures


def summarise_widths(knees: Sequence[KneePair], measures: Measures) -> dict[str, Any]:
    """For each length, angle or other measure but a grade: bias, limits of agreement, ICC and coverage."""
    summary = {}
    for measure in read_measures(knees, measures):
        rows = np.column_stack([pairs_of(knees, measure), [knee.uncertainty(measure) for knee in knees]])
        summary[measure] = {
            "unit": measures[measure].unit,
            "finding": "" if (finding := measures[measure].quantity.finding) in JOINT_FINDINGS else finding,
            **_agreement(knees, measure, rows, _width_figures, absent="not_measured"),
        }
    return summary


def summarise_grades(knees: Sequence[KneePair], measures: Measures) -> dict[str, Any]:
    """For each grade: kappa, the shares that agree, calibration, and the table of confusion."""
    summary = {}
    for measure in read_measures(knees, measures):
        pairs = pairs_of(knees, measure)
        scale = sorted({*measures[measure].quantity.grades, *pairs[np.isfinite(pairs)].astype(int).tolist()})
        ranks, both = np.where(np.isnan(pairs), np.nan, np.searchsorted(scale, pairs)), np.isfinite(pairs).all(axis=1)
        probabilities = np.array([knee.uncertainty(measure) for knee in knees])
        stated = both & np.isfinite(probabilities)
        hits = pairs[stated, 0] == pairs[stated, 1]
        summary[measure] = {
            "title": measures[measure].quantity.title,
            **_agreement(knees, measure, ranks, _grade_figures, absent="not_graded"),
            "calibration_error": calibration_error(probabilities[stated], hits),
            "calibration": [
                {"knees": count, "probability": probability, "agreement": share}
                for count, probability, share in calibration_bins(probabilities[stated], hits)
            ],
            "scale": scale,
            "confusion": confusion(ranks[both], len(scale)).tolist(),
        }
    return summary


def _agreement(
    knees: Sequence[KneePair], measure: str, rows: Floats, figures: Callable[[Floats], dict[str, float]], absent: str
) -> dict[str, Any]:
    """The `figures` of all knees with their intervals, and of the `ok` ones. `rows` start with the two values.

    The knees that only the reference has a value for are counted under the key `absent`.
    """
    both = np.isfinite(rows[:, :2]).all(axis=1)
    is_ok = both & np.array([knee.status(measure) == "ok" for knee in knees])
    subjects = [knees[index].subject for index in np.flatnonzero(both).tolist()]
    return {
        "knees": len(subjects),
        "subjects": len(set(subjects)),
        absent: int((np.isfinite(rows[:, 1]) & ~both).sum()),
        **statistics.estimates(rows[both], subjects, figures),
        "ok_only": {"knees": int(is_ok.sum()), **figures(rows[is_ok])},
    }


def _width_figures(rows: Floats) -> dict[str, float]:
    """The agreement of (N, 3) rows: the predicted value, the reference's, and the prediction's uncertainty."""
    pairs, uncertainties = rows[:, :2], rows[:, 2]
    return {
        **statistics.agreement(pairs),
        "mean_absolute_difference": statistics.mean_error(np.abs(pairs[:, 0] - pairs[:, 1])),
        "within_uncertainty_percent": statistics.coverage(pairs, uncertainties),
    }


def _grade_figures(ranks: Floats) -> dict[str, float]:
    """The agreement of (N, 2) places in the scale: the predicted grade's, and the reference's."""
    steps = ranks[:, 0] - ranks[:, 1]
    return {
        "kappa": weighted_kappa(ranks),
        "exact_percent": statistics.percent_within(np.abs(steps), 0),
        "within_one_percent": statistics.percent_within(np.abs(steps), 1),
        "bias": statistics.mean_error(steps),
    }
