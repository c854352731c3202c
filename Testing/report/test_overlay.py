from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.radiograph import Radiograph
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.measurement.measure import measure_knee
from KneeLandmarksLib.report.overlay import draw_overlay

COLOURS = {
    "femur": KneeExamination.curves["femoral_margin"].colour,
    "tibia": KneeExamination.curves["tibial_margin"].colour,
    "main": KneeExamination.line_styles[0].colour,
    "point": "#ffffff",
}


def overlay(phantom):
    radiograph = phantom.radiograph()
    return np.asarray(draw_overlay(radiograph, measure_knee(phantom.knee(), radiograph)))


def where(picture, part):
    rows, columns = np.nonzero((picture == ImageColor.getrgb(COLOURS[part])).all(axis=2))
    return columns, rows


@pytest.mark.parametrize(("angle", "spacing"), [(90, (0.3, 0.3)), (180, (0.3, 0.3)), (-35, (0.2, 0.4))])
def test_the_joint_is_drawn_upright_and_undistorted(angle, spacing):
    upright, turned = overlay(Phantom()), overlay(Phantom(angle_deg=angle, spacing_mm=spacing))
    assert np.abs(upright.astype(int) - turned).mean() < 3
    assert where(turned, "femur")[1].mean() < where(turned, "tibia")[1].mean()


def test_a_knee_is_never_mirrored():
    left, right = overlay(Phantom()), overlay(Phantom(mirrored=True))
    assert where(left, "main")[0].mean() < left.shape[1] / 2 < where(right, "main")[0].mean()


def test_the_margins_lie_on_the_bones_edges():
    picture = overlay(Phantom())
    columns, rows = where(picture, "femur")
    flat = (np.abs(columns - 170) < 40) | (np.abs(columns - 550) < 40)
    above, below = (np.median(picture[rows[flat] + step, columns[flat], 0]) for step in (-4, 4))
    assert above > 200 and below < 50


def test_text_beside_the_joint_does_not_show():
    phantom = Phantom()
    radiograph, knee = phantom.radiograph(), phantom.knee()
    marked = radiograph.pixels.copy()
    marked[:60], marked[-70:], marked[:, :15], marked[:, -15:] = 9000, 9000, 9000, 9000
    assert draw_overlay(replace(radiograph, pixels=marked), knee) == draw_overlay(radiograph, knee)


@pytest.mark.parametrize("points", [[(20, 30), (60, 35), (40, 70)], [(50, 50)], [(20, 30), (np.nan, np.nan)]])
def test_other_schemes_show_each_placed_point_on_its_spot(points):
    points = np.array(points, dtype=float)
    placed = points[np.isfinite(points[:, 0])].astype(int)
    pixels = np.zeros((100, 100), np.uint8)
    for x, y in placed:
        pixels[y - 2 : y + 3, x - 2 : x + 3] = 200
    knee = Knee(Scheme(tuple("abc"[: len(points)]), sided=False), None, points)
    picture = np.asarray(draw_overlay(Radiograph(pixels), knee))
    columns, rows = where(picture, "point")
    assert 15 * len(placed) < len(rows) < 40 * len(placed)
    assert picture[rows + 8, columns].min() > 100


def test_a_knee_with_unplaced_points_is_still_drawn():
    phantom = Phantom()
    knee = phantom.knee()
    knee.points_px[3] = np.nan
    picture = np.asarray(draw_overlay(phantom.radiograph(), knee))
    assert len(where(picture, "point")[0]) > 15 * 15


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_frame_that_is_drawn_is_the_one_that_was_measured_in(mirrored):
    phantom = Phantom(angle_deg=20, mirrored=mirrored)
    knee = measure_knee(phantom.knee(), phantom.radiograph())
    lines = {line.name: line.points_px for line in KneeExamination().lines(knee, 1.0)}
    medial, lateral = lines["condylar_tangent"]
    along = (lateral - medial) / ((lateral - medial) ** 2).sum()
    assert np.linalg.norm(lateral - medial) == pytest.approx(knee.measurements["femoral_width_px"])
    for name, x in (("medial_epicondyle", 0), ("jsw_x250", 0.25), ("lateral_epicondyle", 1)):
        assert (lines[name] - medial) @ along == pytest.approx(x, abs=1e-6)
