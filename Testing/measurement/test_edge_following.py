import numpy as np
import pytest
from scipy.special import erf

from KneeLandmarksLib.measurement.edge_following import follow_edge

XS = np.linspace(50, 350, 25)


def edge_y(x):
    return 100 + 12 * np.sin(x / 45)


def picture(seed, aspect):
    y, x = np.mgrid[: round(200 / aspect), :400]
    return erf((y * aspect - edge_y(x)) / 2) + np.random.default_rng(seed).normal(0, 0.05, y.shape)


@pytest.mark.parametrize("seed", range(6))
def test_one_drag_brings_a_wrong_stretch_onto_the_edge(seed):
    aspect, polarity, error = (1, 2)[seed % 2], (1, -1)[seed // 3], (6, -8, 4)[seed % 3]
    true = np.column_stack([XS, edge_y(XS)]) / (1, aspect)
    wrong = true.copy()
    wrong[5:12, 1] += error * np.array([0.3, 0.9, 0.7, 1, 1, 0.8, 0.3]) / aspect
    mended = follow_edge(polarity * picture(seed, aspect), wrong, 8, true[8], width_px=305, aspect=aspect)
    np.testing.assert_array_equal(mended[8], true[8])
    errors = np.abs(mended[:, 1] * aspect - edge_y(mended[:, 0]))
    assert errors.max() < 1.5 and errors[5:12].mean() < 0.6
    np.testing.assert_array_equal(mended[14:], wrong[14:])


def test_without_an_edge_the_drag_fades_out_along_the_curve():
    line = np.column_stack([XS, np.full(25, 100.0)])
    lift = follow_edge(np.full((200, 400), 7), line, 12, (XS[12], 106), width_px=305, aspect=1)[:, 1] - 100
    assert lift[12] == 6 and lift[11] > 3 and (np.diff(lift[12:]) <= 1e-9).all() and not lift[17:].any()


@pytest.mark.parametrize("index", [0, 24])
@pytest.mark.parametrize("by", [(0, 3), (-20, 2), (0, 5000)])
def test_an_end_goes_wherever_it_is_dragged(index, by):
    curve = np.column_stack([XS, edge_y(XS)])
    moved = follow_edge(picture(0, 1), curve, index, curve[index] + by, width_px=305, aspect=1)
    assert np.isfinite(moved).all() and (moved[index] == curve[index] + by).all() and (moved[12] == curve[12]).all()
