import math

import numpy as np
import pytest

from KneeLandmarksLib.evaluation import statistics


def test_icc_of_shrout_and_fleiss_s_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert statistics.icc(ratings) == pytest.approx(0.29, abs=0.005)


def test_a_constant_offset_is_bias_and_lowers_the_icc():
    figures = statistics.agreement([(2, 1), (3, 2), (4, 3)])
    assert figures == pytest.approx({"bias": 1, "sd": 0, "lower_limit": 1, "upper_limit": 1, "icc": 2 / 3})


def test_limits_of_agreement():
    figures = statistics.agreement([(1, 1), (3, 2), (5, 3)])
    assert (figures["lower_limit"], figures["upper_limit"]) == pytest.approx((-0.96, 2.96))


def test_too_few_pairs_give_no_figure():
    assert all(map(math.isnan, statistics.agreement([]).values()))
    assert math.isnan(statistics.agreement([(1, 2)])["sd"])


def test_the_corner_score_averages_each_pair_and_counts_a_missed_knee():
    errors = np.full((3, 16), 5.0)
    errors[0, [0, 8, 9, 15]] = 0.2, 1.8, 1.2, 1.2
    errors[1] = np.inf
    errors[2, [0, 8, 9, 15]] = np.nan, 0, 0.5, 0.5
    assert [statistics.corner_score(errors, limit) for limit in (1, 1.5)] == [40, 60]
    assert statistics.is_outlier(errors).tolist() == [False, True, False]


def test_missed_points_are_failures_in_the_median_and_absent_from_the_mean():
    errors = np.array([[1, 2, np.nan], [6, np.inf, np.inf]])
    assert (statistics.mean_error(errors), statistics.median_error(errors)) == (3, 6)


def test_the_bootstrap_draws_subjects_not_knees():
    values = np.random.default_rng(0).normal(size=100)

    def width(values, subjects):
        low, high = statistics.bootstrap_intervals(values, subjects, lambda rows: {"mean": rows.mean()})["mean"]
        return high - low

    expected = 2 * 1.96 * values.std() / 10
    assert width(values, range(100)) == pytest.approx(expected, rel=0.1)
    assert width(np.repeat(values, 4), np.repeat(range(100), 4).tolist()) == pytest.approx(expected, rel=0.1)
    assert math.isnan(width(values, ["one"] * 100))
