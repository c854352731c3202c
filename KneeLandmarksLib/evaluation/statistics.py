"""The figures, as plain functions of arrays.

`errors` is (knees, landmarks): a distance, infinity for a point that was missed, NaN where the reference has none.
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
    """The mean over the points that were found. Report the number of missed ones beside it."""
    found = errors[np.isfinite(errors)]
    return float(found.mean()) if found.size else math.nan


def median_error(errors: Floats) -> float:
    """The median, with missed points as the worst."""
    known = errors[~np.isnan(errors)]
    return float(np.median(known)) if known.size else math.nan


def percent_within(errors: Floats, limit: float) -> float:
    """The share of errors that are at most `limit`, with missed points as failures."""
    known = np.count_nonzero(~np.isnan(errors))
    return 100 * np.count_nonzero(errors <= limit) / known if known else math.nan


def corner_errors(errors: Floats) -> Floats:
    """(knees, 2): the mean error of the tibia's two corners, and that of the femur's, from errors in KNEEL's order."""
    return errors[:, _CORNERS].mean(axis=2)


def corner_score(errors_mm: Floats, limit_mm: float) -> float:
    """KNEEL's score (Tiulpin et al. 2019): the percentage of corner errors within `limit_mm`."""
    return percent_within(corner_errors(errors_mm), limit_mm)


def is_outlier(errors_mm: Floats) -> NDArray[np.bool_]:
    """For each knee, whether any point is `OUTLIER_MM` or more off, or missed."""
    return np.asarray((errors_mm >= OUTLIER_MM).any(axis=1))


def icc(ratings: ArrayLike) -> float:
    """ICC(2,1) of Shrout and Fleiss (1979), absolute agreement of single readings, for (targets, raters)."""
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
    """Bland and Altman's (1986) bias, SD and 95 % limits of agreement, and the ICC, for (N, 2): ours, the reference."""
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

    `subjects` has an entry for each row of `values`. Whole subjects are drawn, since a person's knees are alike.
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
