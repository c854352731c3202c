"""Estimates with 95 % intervals for knees, of which one person may give two.

Each function takes a value for each knee and the subject that it belongs to. Intervals need three subjects.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.geometry import Floats

_Z = NormalDist().inv_cdf(0.975)
_FEWEST_SUBJECTS = 3


class Estimate(NamedTuple):
    """A figure and its 95 % interval. What cannot be estimated is NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def mean(values: ArrayLike, subjects: Sequence[Hashable]) -> Estimate:
    """The mean, with Liang and Zeger's (1986) cluster-robust error and Student's t on the number of subjects less 1."""
    numbers, owners = np.asarray(values, dtype=float), _numbered(subjects)
    if not numbers.size:
        return Estimate()
    return _around(float(numbers.mean()), _variance_of_mean(numbers, owners), owners)


def standardised_response_mean(changes: ArrayLike, subjects: Sequence[Hashable]) -> Estimate:
    """The mean change over its SD. The interval is the jackknife's, leaving out one subject at a time."""
    numbers, owners = np.asarray(changes, dtype=float), _numbered(subjects)
    if numbers.size < 2 or np.ptp(numbers) == 0:
        return Estimate()
    centred = numbers - numbers.mean()
    count, total, squares = (sums.sum() - sums for sums in (np.bincount(owners, centred**power) for power in (0, 1, 2)))
    with np.errstate(divide="ignore", invalid="ignore"):
        left_out = (numbers.mean() + total / count) / np.sqrt((squares - total**2 / count) / (count - 1))
        variance = float((len(left_out) - 1) * left_out.var())
    return _around(float(numbers.mean() / numbers.std(ddof=1)), variance, owners)


def proportion(hits: ArrayLike, subjects: Sequence[Hashable]) -> Estimate:
    """The share of true values, with Wilson's interval on the effective number of knees (Rao and Scott 1992).

    That number is never more than the knees. Equal values hide their correlation, so it is then the subjects.
    """
    numbers, owners = np.asarray(hits, dtype=float), _numbered(subjects)
    if not numbers.size:
        return Estimate()
    share, people = float(numbers.mean()), int(owners.max()) + 1
    if people < _FEWEST_SUBJECTS:
        return Estimate(share)
    variance = _variance_of_mean(numbers, owners)
    return wilson(share, min(share * (1 - share) / variance, numbers.size) if variance > 0 else people)


def wilson(share: float, count: float) -> Estimate:
    """A share of so many independent values, with Wilson's score interval."""
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Estimate(share, max(centre - half, 0.0), min(centre + half, 1.0))


def differ(one: float, other: float, sd: float) -> bool:
    """Whether two means or shares lie a tenth of the values' SD apart, which is a usual mark of imbalance."""
    return abs(one - other) >= 0.1 * sd > 0


def retest_difference_sd(repeats: Iterable[ArrayLike]) -> float:
    """The SD of the difference of two measurements, from each knee's repeated ones (Bland and Altman 1996)."""
    groups = [np.asarray(values, dtype=float) for values in repeats]
    squares = sum(float(np.square(group - group.mean()).sum()) for group in groups)
    return math.sqrt(2 * squares / sum(len(group) - 1 for group in groups))


def smallest_detectable_change(difference_sd: float) -> float:
    """The change that measurement error alone exceeds, in either direction, one time in twenty."""
    return _Z * difference_sd


@cache
def student_t(degrees: int) -> float:
    """The 97.5th percentile of Student's t, by Newton's method on the integral of its density.

    Every run ends in a baseline table, and importing scipy for this one number would take longer than making that.
    """
    nodes, weights = np.polynomial.legendre.leggauss(32)
    peak = math.exp(math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)) / math.sqrt(degrees * math.pi)
    t = _Z
    for _ in range(10):
        density = peak * (1 + (t * np.append((nodes + 1) / 2, 1)) ** 2 / degrees) ** (-(degrees + 1) / 2)
        t += float((0.475 - t / 2 * weights @ density[:-1]) / density[-1])
    return t


def _numbered(subjects: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(subject, len(numbers)) for subject in subjects], dtype=np.intp)


def _variance_of_mean(numbers: Floats, owners: NDArray[np.intp]) -> float:
    residuals = np.bincount(owners, numbers - numbers.mean())
    people = len(residuals)
    return people / (people - 1) * float(residuals @ residuals) / numbers.size**2 if people > 1 else math.nan


def _around(value: float, variance: float, owners: NDArray[np.intp]) -> Estimate:
    people = int(owners.max()) + 1
    if people < _FEWEST_SUBJECTS or not math.isfinite(variance):
        return Estimate(value)
    half = student_t(people - 1) * math.sqrt(variance)
    return Estimate(value, value - half, value + half)
