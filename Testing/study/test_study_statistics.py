import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from KneeLandmarksLib.study import statistics


def knees(seed, people=40):
    """Changes with a mean of -0.2 and an SD of 0.5, alike within a person. A quarter of the people give one knee."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(people), rng.choice([1, 2], people, p=[0.25, 0.75]))
    return -0.2 + rng.normal(0, 0.45, people)[subjects] + rng.normal(0, math.sqrt(0.0475), len(subjects)), subjects


def clustered_fit(values, subjects):
    model = sm.OLS(np.asarray(values, float), np.ones(len(values)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": subjects}, use_t=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_mean_and_its_interval_are_those_of_statsmodels(seed):
    values, subjects = knees(seed)
    fit = clustered_fit(values, subjects)
    assert statistics.mean(values, subjects) == pytest.approx((fit.params[0], *fit.conf_int()[0]))


def test_the_share_has_wilsons_interval_on_the_effective_number():
    values, subjects = knees(0)
    hits = values < -0.3
    count = hits.mean() * (1 - hits.mean()) / clustered_fit(hits, subjects).bse[0] ** 2
    assert count < 0.8 * len(hits)
    expected = proportion_confint(hits.mean() * count, count, method="wilson")
    assert statistics.proportion(hits, subjects) == pytest.approx((hits.mean(), *expected))
    assert statistics.proportion([0] * 6, "aabbcc") == pytest.approx((0, *proportion_confint(0, 3, method="wilson")))


def test_the_response_mean_has_the_interval_of_scipys_bootstrap_over_subjects():
    values, subjects = knees(1, people=300)

    def response_mean(drawn):
        sample = np.repeat(values, np.bincount(drawn, minlength=300)[subjects])
        return sample.mean() / sample.std(ddof=1)

    interval = stats.bootstrap((np.arange(300),), response_mean, n_resamples=3000, rng=0).confidence_interval
    assert statistics.standardised_response_mean(values, subjects) == pytest.approx(
        (response_mean(np.arange(300)), *interval), abs=0.01
    )


def test_intervals_hold_the_truth_95_times_in_100_where_treating_knees_as_independent_does_not():
    held = []
    for values, subjects in map(knees, range(1000)):
        cases = [
            (statistics.mean(values, subjects), -0.2),
            (statistics.standardised_response_mean(values, subjects), -0.4),
            (statistics.proportion(values < -0.5, subjects), stats.norm.cdf(-0.6)),
            (statistics.mean(values, range(len(values))), -0.2),
        ]
        held.append([estimate.low <= truth <= estimate.high for estimate, truth in cases])
    *ours, naive = np.mean(held, axis=0)
    assert ours == pytest.approx([0.95] * 3, abs=0.02)
    assert naive < 0.9


def test_the_retest_error_is_the_residual_of_a_one_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    repeats = [rng.normal(rng.uniform(2, 7), 0.2, rng.integers(2, 4)) for _ in range(30)]
    knee = np.repeat(np.arange(30), [len(values) for values in repeats])
    within = sm.OLS(np.concatenate(repeats), np.eye(30)[knee]).fit().mse_resid
    found = statistics.smallest_detectable_change(statistics.retest_difference_sd(repeats))
    assert found == pytest.approx(1.96 * math.sqrt(2 * within), rel=1e-4)


def test_two_people_give_no_interval():
    for estimate in (statistics.mean, statistics.standardised_response_mean, statistics.proportion):
        assert np.isnan(estimate([0, 1, 1, 1], "aabb")[1:]).all()
        assert np.isnan(estimate([], [])).all()
