"""How well two sets of grades agree, and whether their probabilities come true. For evaluation and for training."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.geometry import Floats


def weighted_kappa(pairs: ArrayLike) -> float:
    """Cohen's (1968) kappa with quadratic weights, for (N, 2) places in a scale. NaN if all are the same."""
    ours, theirs = np.asarray(pairs, dtype=np.float64).reshape(-1, 2).T
    # The mean squared difference of two independent draws, one from each column.
    by_chance = ours.var() + theirs.var() + (ours.mean() - theirs.mean()) ** 2 if len(ours) else 0
    return float(1 - np.mean((ours - theirs) ** 2) / by_chance) if by_chance > 0 else math.nan


def confusion(pairs: ArrayLike, count: int) -> NDArray[np.intp]:
    """How often each of (N, 2) pairs of places occurs: a row for each of the reference's, a column for each of ours."""
    ours, theirs = np.asarray(pairs, dtype=np.intp).reshape(-1, 2).T
    return np.bincount(theirs * count + ours, minlength=count**2).reshape(count, count)


def calibration_bins(probabilities: Floats, hits: NDArray[np.bool_]) -> list[tuple[int, float, float]]:
    """For each tenth of the range that has any probabilities: their number, their mean, and the share of `hits`."""
    bins = np.minimum((10 * probabilities).round(9).astype(int), 9)
    members = (bins == each for each in np.unique(bins))
    return [(int(each.sum()), float(probabilities[each].mean()), float(hits[each].mean())) for each in members]


def calibration_error(probabilities: Floats, hits: NDArray[np.bool_]) -> float:
    """The expected calibration error (Naeini et al. 2015): the bins' mean gap between probability and outcome."""
    bins = calibration_bins(probabilities, hits)
    return sum(count * abs(stated - share) for count, stated, share in bins) / len(hits) if bins else math.nan
