"""The figures of an evaluation, as plain functions of arrays.

`errors` is a (knees, landmarks) array of each point's distance from the reference. It is infinite for a point that was
missed, and NaN where the reference has none. `errors_mm` is the same in millimetres.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.geometry import Floats
from ..core.knee_scheme import KNEE_CORNERS, KNEE_LANDMARKS

THRESHOLDS_MM = (1.0, 1.5, 2.0, 2.5)
OUTLIER_MM = 10.0
RESAMPLES = 1000
_CORNERS = [[KNEE_LANDMARKS.index(name) for name in pair] for pair in KNEE_CORNERS.values()]


def mean_error(errors: Floats) -> float:
    """The mean of `errors` over the points that were found. Report the number of missed ones beside it."""
    found = errors[np.isfinite(errors)]
    return float(found.mean()) if found.size else math.nan


def median_error(errors: Floats) -> float:
    """The median of `errors`, in which a missed point counts as the worst error."""
    known = errors[~np.isnan(errors)]
    return float(np.median(known)) if known.size else math.nan


def percent_within(errors: Floats, limit: float) -> float:
    """The percentage of `errors` that are at most `limit`, which is in their unit. A missed point fails."""
    known = np.count_nonzero(~np.isnan(errors))
    return 100 * np.count_nonzero(errors <= limit) / known if known else math.nan


def corner_errors(errors: Floats) -> Floats:
    """(knees, 2): the mean error of the tibia's two corners, and that of the femur's, from errors in KNEEL's order."""
    return errors[:, _CORNERS].mean(axis=2)


def corner_score(errors_mm: Floats, limit_mm: float) -> float:
    """KNEEL's score (Tiulpin et al. 2019): the percentage of `corner_errors` that are at most `limit_mm`.

    `errors_mm` is (knees, 16), with the landmarks from T0 to F15.
    """
    return percent_within(corner_errors(errors_mm), limit_mm)


def is_outlier(errors_mm: Floats) -> NDArray[np.bool_]:
    """For each knee of `errors_mm`, whether any point is `OUTLIER_MM` or more off, or missed."""
    return np.asarray((errors_mm >= OUTLIER_MM).any(axis=1))


def icc(ratings: ArrayLike) -> float:
    """The intraclass correlation ICC(2,1) of Shrout and Fleiss (1979): the absolute agreement of single readings.

    `ratings` has a row for each knee and a column for each rater. NaN with fewer than two knees, or if none differ.
    """
    values = np.asarray(ratings, dtype=np.float64)
    targets, raters = values.shape
    if targets < 2:
        return math.nan
    between_targets = raters * values.mean(axis=1).var(ddof=1)
    between_raters = targets * values.mean(axis=0).var(ddof=1)
    residuals = values - values.mean(axis=1, keepdims=True) - values.mean(axis=0) + values.mean()
    error = np.square(residuals).sum() / ((targets - 1) * (raters - 1))
    total = between_targets + (raters - 1) * error + raters * (between_raters - error) / targets
    return float((between_targets - error) / total) if total > 1e-24 else math.nan


def agreement(pairs: ArrayLike) -> dict[str, float]:
    """Bland and Altman's (1986) `bias`, `sd`, `lower_limit` and `upper_limit` of 95 % agreement, and the `icc`.

    `pairs` is (N, 2), with the predicted value first. Differences are predicted minus reference.
    """
    values = np.asarray(pairs, dtype=np.float64).reshape(-1, 2)
    differences = values[:, 0] - values[:, 1]
    bias = float(differences.mean()) if len(values) else math.nan
    sd = float(differences.std(ddof=1)) if len(values) > 1 else math.nan
    return {
        "bias": bias,
        "sd": sd,
        "lower_limit": bias - 1.96 * sd,
        "upper_limit": bias + 1.96 * sd,
        "icc": icc(values),
    }


def coverage(pairs: Floats, uncertainties: Floats) -> float:
    """The percentage of (N, 2) pairs that differ by at most their uncertainty, among those that have one."""
    # Rounded, so that a difference that equals the uncertainty in a table's decimals is within it.
    return percent_within((np.abs(pairs[:, 0] - pairs[:, 1]) - uncertainties).round(9), 0)


def bootstrap_intervals(
    values: Floats,
    subjects: Sequence[Hashable],
    figures: Callable[[Floats], Mapping[str, float]],
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, tuple[float, float]]:
    """95 % percentile intervals of each of `figures(values)`. NaN with fewer than two subjects.

    Args:
        values: An array with a row for each knee.
        subjects: Whose each row is. Whole subjects are drawn, since a person's knees are alike.
        figures: Computes figures by name from any selection of the rows.
        resamples: How many times the subjects are drawn.
        seed: Makes the draws repeatable.
    """
    codes = {subject: code for code, subject in enumerate(sorted(set(subjects), key=str))}
    names = list(figures(values))
    if len(codes) < 2:
        return dict.fromkeys(names, (math.nan, math.nan))
    owners, rng = np.array([codes[subject] for subject in subjects]), np.random.default_rng(seed)
    draws = np.empty((resamples, len(names)))
    for draw in draws:
        times = np.bincount(rng.integers(len(codes), size=len(codes)), minlength=len(codes))
        draw[:] = list(figures(np.repeat(values, times[owners], axis=0)).values())
    return {name: _central(column[~np.isnan(column)]) for name, column in zip(names, draws.T, strict=True)}


def estimates(
    values: Floats, subjects: Sequence[Hashable], figures: Callable[[Floats], Mapping[str, float]]
) -> dict[str, dict[str, object]]:
    """Each of `figures(values)` as its `value` and its `interval`. The arguments are those of `bootstrap_intervals`."""
    intervals = bootstrap_intervals(values, subjects, figures)
    return {name: {"value": value, "interval": intervals[name]} for name, value in figures(values).items()}


def _central(draws: Floats) -> tuple[float, float]:
    if not draws.size:
        return math.nan, math.nan
    # Without interpolation, which infinite draws would spoil.
    low, high = np.percentile(draws, [2.5, 97.5], method="nearest")
    return float(low), float(high)
