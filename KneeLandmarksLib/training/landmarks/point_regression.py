"""Where an added point lies, as a linear function of a model's own points. All are complex, in the unit frame."""

from __future__ import annotations

from itertools import combinations

import numpy as np

# The constants were fitted on 14 points of the training knees' outlines, with 5 and with 30 labels.
# Points move alike over this many widths, and each has this much noise of its own, as a share of its variance.
_REACH, _NOISE = 1.0, 0.03
# In squared widths: about the variance of the model's points summed over five knees, so few labels change little.
_RIDGE = 0.1
# A guess is off by this many widths along each axis, plus this share of its distance from the nearest known point.
_LEAST_SPREAD, _SPREAD_PER_WIDTH = 0.008, 0.05
# What is known of a spread beforehand counts as this many labels.
_PRIOR_LABELS = 3
# A point is taken for the midpoint of two landmarks if that halves the labels' scatter about the general guess.
_MIDPOINT_GAIN = 0.5
_FEWEST_FOR_MIDPOINT = 3


def fit_regression(known: np.ndarray, labels: np.ndarray, landmarks: int) -> tuple[complex, np.ndarray]:
    """The offset and the weights (M,) for one point, from its labels (S,) and the model's points (S, M) there.

    A few labels cannot tell which points it follows, so it is taken to move with its neighbours (kriging, with a
    similarity as the trend). Ridge regression then corrects that as far as the labels show otherwise. The first
    `landmarks` of the known points are those that a point such as the joint's centre may be defined by.
    """
    mean, place, count = known.mean(axis=0), labels.mean(), known.shape[1]
    kernel = np.exp(-np.abs(mean[:, None] - np.append(mean, place)) / _REACH)
    trend = np.stack([np.ones(count), mean])
    system = np.block([[kernel[:, :count] + _NOISE * np.eye(count), trend.conj().T], [trend, np.zeros((2, 2))]])
    weights = np.linalg.solve(system, np.append(kernel[:, count], [1, place]))[:count]
    varied = known - mean
    misses = labels - place - varied @ weights
    if len(labels) >= _FEWEST_FOR_MIDPOINT:
        pairs = np.array(list(combinations(range(landmarks), 2)))
        scatters = np.square(np.abs(known[:, pairs].mean(axis=2) - labels[:, None])).mean(axis=0)
        if scatters.min() < _MIDPOINT_GAIN * np.square(np.abs(misses)).sum() / (len(labels) - 1):
            return 0j, 0.5 * np.isin(np.arange(count), pairs[scatters.argmin()]).astype(complex)
    gram = varied.conj().T @ varied + _RIDGE * np.eye(count)
    weights = weights + np.linalg.solve(gram, varied.conj().T @ misses)
    return complex(place - weights @ mean), weights


def fit_regressions(known: np.ndarray, labels: np.ndarray, landmarks: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets (N,) and weights (N, M) for labels (S, N) with gaps. Both are NaN for a point without any label."""
    offsets = np.full(labels.shape[1], np.nan, complex)
    weights = np.full((labels.shape[1], known.shape[1]), np.nan, complex)
    for point, column in enumerate(labels.T):
        if (has := np.isfinite(column)).any():
            offsets[point], weights[point] = fit_regression(known[has], column[has], landmarks)
    return offsets, weights


def spreads_of(known: np.ndarray, labels: np.ndarray, held_out_guesses: np.ndarray) -> np.ndarray:
    """The standard deviation (N,) of each point's guess along one axis."""
    distances = np.abs(np.nanmean(labels, axis=0)[:, None] - known.mean(axis=0)).min(axis=1)
    usual = np.square(_LEAST_SPREAD + _SPREAD_PER_WIDTH * distances)
    squares = np.square(np.abs(held_out_guesses - labels)) / 2
    return np.sqrt(mean_with_prior(squares, usual, _PRIOR_LABELS))


def mean_with_prior(values: np.ndarray, prior: np.ndarray | np.floating, labels: int) -> np.ndarray:
    """Each point's mean (N,) of (S, N) real values with gaps, drawn toward a `prior` that counts as so many labels."""
    return (np.nansum(values, axis=0) + labels * prior) / (np.isfinite(values).sum(axis=0) + labels)
