from dataclasses import replace

import numpy as np
import pytest
from cohort.support import RIGHT
from examinations.analytic_legs import plain_leg

from KneeLandmarksLib.cohort.cutout import cut_out, pixel_sizes_mm
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.core.knee import MAIN_PART
from KneeLandmarksLib.core.radiograph import Radiograph
from KneeLandmarksLib.files.coordinates import pixels_to_lps


@pytest.fixture(scope="module")
def film(study):
    with Review(study / "results") as review:
        return review.radiograph(RIGHT), review.load(RIGHT).knee


def moved(knee, move):
    part = knee.parts[MAIN_PART]
    curves = {name: move(points) for name, points in part.curves.items()}
    part = replace(part, points_px=move(part.points_px), outline_px=move(part.outline_px), curves=curves)
    return knee.with_part(MAIN_PART, part)


def on_screen(radiograph, knee):
    """The landmarks about their middle as an axial view shows them, and the pixels under them."""
    shown = cut_out(radiograph, knee).in_place(1.0, 0.0)
    assert np.linalg.det(shown.pixel_to_lps) > 0
    points = pixels_to_lps(knee.points_px, shown.pixel_to_lps)
    x, y = np.rint(knee.points_px).astype(int).T
    return points - points.mean(axis=0), shown.pixels[y, x]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_turned_or_mirrored_film_looks_as_the_upright_one(film, quarters, mirrored):
    radiograph, knee = film
    pixels = radiograph.pixels
    if mirrored:
        pixels, knee = pixels[:, ::-1], moved(knee, lambda p: p * (-1, 1) + np.array([pixels.shape[1] - 1, 0]))
    for _ in range(quarters):
        last = pixels.shape[1] - 1
        pixels, knee = np.rot90(pixels), moved(knee, lambda p, last=last: np.column_stack([p[:, 1], last - p[:, 0]]))
    (points, greys), expected = on_screen(replace(radiograph, pixels=pixels, mirrored=mirrored), knee), on_screen(*film)
    assert points == pytest.approx(expected[0]) and np.array_equal(greys, expected[1])
    assert points[0, 0] < points[8, 0] and points[4, 1] > points[12, 1]


def test_only_the_knee_is_kept_and_it_stays_tied_to_its_picture(film):
    radiograph, knee = film
    shown = cut_out(radiograph, knee).in_place(1.0, 0.0)
    rows, columns = np.nonzero(shown.pixels > shown.pixels.min())
    width_px = np.ptp(knee.points_px[:, 0])
    assert max(np.ptp(rows), np.ptp(columns)) < 1.45 * width_px and shown.picture == radiograph.picture


def test_a_film_without_a_pixel_size_is_shown_as_wide_as_the_others(film):
    cutout = cut_out(*film)
    unsized = replace(cutout, radiograph=replace(cutout.radiograph, spacing=None), width_px=2 * cutout.width_px)
    size_mm = film[0].spacing.x_mm
    assert pixel_sizes_mm([cutout, unsized]) == pytest.approx([size_mm, size_mm / 2])
    assert pixel_sizes_mm([]) == []


def test_a_long_leg_keeps_its_three_joints_in_one_window_and_nothing_between_them():
    pixels = np.random.default_rng(0).integers(100, 200, (1100, 300), np.uint16)
    pixels[:300] += 3000
    cutout = cut_out(Radiograph(pixels), plain_leg())
    shown = cutout.in_place(1, 0).pixels
    hip, thigh, knee = (shown[row - 20 : row + 20, 130:170] for row in (130, 350, 560))
    assert (knee == pixels[540:580, 130:170]).all() and np.ptp(thigh) == 0
    assert cutout.window[0] <= hip.min() < hip.max() - 80 < cutout.window[1]
