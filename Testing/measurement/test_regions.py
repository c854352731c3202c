"""Masks and texture."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from benchmarks.fractal_surfaces import Surface, signature_errors
from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.measure import measuring_lines_px
from KneeLandmarksLib.measurement.regions import REGIONS, filled, label_map, region_polygons

SHAPE = (1500, 1500)


@pytest.fixture(scope="module")
def knees():
    return detect(bundled.SAMPLE)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 9))
def test_a_polygon_fills_just_the_pixels_whose_centres_it_holds(seed, corners):
    polygon = np.random.default_rng(seed).uniform(-15, 45, (corners, 2))
    mask = np.zeros((20, 30), bool)
    box, inside = filled(polygon, mask.shape)
    mask[box] = inside
    centres = np.argwhere(np.ones_like(mask))[:, ::-1]
    assert (mask.ravel() == Path(polygon).contains_points(centres)).all()


def test_each_joint_space_is_as_high_as_its_width_and_lies_between_the_bones(knees):
    for knee in knees:
        labels = label_map(region_polygons(knee), "bones", SHAPE)
        for width, space in (("jsw_x250", "medial_joint_space"), ("jsw_x800", "lateral_joint_space")):
            upper, lower = measuring_lines_px(knee)[width]
            column = labels[:, round((upper[0] + lower[0]) / 2)]
            assert list(dict.fromkeys(column[column > 0])) == [1, REGIONS[space].label, 2]
            assert (np.diff(np.flatnonzero(column)) == 1).all()
            assert np.sum(column == REGIONS[space].label) == pytest.approx(np.linalg.norm(upper - lower), abs=1)


def test_the_subchondral_regions_lie_below_the_plateau_and_follow_an_edit(knees):
    knee = knees[1]
    points = dict(zip(knee.scheme.landmarks, knee.plateau_frame.to_mm(knee.points_px), strict=True))
    before = region_polygons(knee)
    (outer, top), _, (inner, bottom), _ = knee.plateau_frame.to_mm(before["medial_subchondral"])
    assert (outer - inner, bottom - top) == pytest.approx((0.75 * (points["T8"][0] - points["T5"][0]), 6))
    assert 1.5 < top - max(points["T6"][1], points["T7"][1]) < 4
    assert knee.plateau_frame.to_mm(before["lateral_subchondral"])[:, 0].max() == pytest.approx(points["T3"][0])

    lowered = knee.points_px + np.isin(knee.scheme.landmarks, ("T6", "T7"))[:, None] * (0, 8)
    after = region_polygons(move_landmarks(knee, lowered))
    assert after["medial_subchondral"][:, 1] == pytest.approx(before["medial_subchondral"][:, 1] + 8, abs=1)
    areas = [np.bincount(label_map(each, "bones", SHAPE).ravel()) for each in (before, after)]
    assert areas[1][2] < areas[0][2] - 100 and areas[1][3] > areas[0][3] + 100


@pytest.mark.parametrize(
    ("surface", "degrees"), [(Surface(2.5, 2.5, grain=2), 35), (Surface(2.4, 2.75), 0), (Surface(2.75, 2.45), 90)]
)
def test_the_fractal_dimension_of_a_known_surface(surface, degrees):
    assert np.abs(signature_errors(surface, degrees, 12)).mean() < 0.05
