import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from KneeLandmarksLib.measurement.curves import STEPS_PER_SPAN, heights, nearest, spline


@settings(derandomize=True, max_examples=30, deadline=None)
@given(count=st.integers(2, 30), seed=st.integers(0, 999))
def test_spline_is_the_natural_cubic_by_chord_length(count, seed):
    points = np.random.default_rng(seed).normal(size=(count, 2)).cumsum(axis=0)
    knots = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    places = np.interp(np.arange((count - 1) * STEPS_PER_SPAN + 1) / STEPS_PER_SPAN, np.arange(count), knots)
    np.testing.assert_allclose(spline(points), CubicSpline(knots, points, bc_type="natural")(places), atol=1e-9)


def test_spline_passes_over_repeated_and_unplaced_points():
    clean = np.array([(0.0, 0), (1, 2), (3, 1)])
    messy = np.array([(0.0, 0), (0, 0), (np.nan, np.nan), (1, 2), (3, 1)])
    np.testing.assert_array_equal(spline(messy), spline(clean))


def test_heights_choose_between_the_branches_of_a_hook():
    hook = np.array([(0.0, 0), (4, 4), (2, 8)])
    xs = np.array([1.0, 3, 5])
    np.testing.assert_allclose(heights(hook, xs, lowest=True), [1, 6, np.nan])
    np.testing.assert_allclose(heights(hook, xs, lowest=False), [1, 3, np.nan])


def test_nearest_point_lies_on_a_segment_or_at_its_end():
    feet = nearest(np.array([(0.0, 2), (9, 1)]), np.array([(0.0, 0), (2, 2), (5, 2)]))
    assert feet == pytest.approx(np.array([(1, 1), (5, 2)]))
