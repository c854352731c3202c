from dataclasses import replace

import numpy as np
import pytest
from examinations.analytic_legs import knee_of, leg_mm, millimetres
from examinations.toy import TOY
from hypothesis import given, settings
from hypothesis import strategies as st
from knees import altered
from PIL import Image, ImageColor
from report.phantom_knees import measured

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib import Reason
from KneeLandmarksLib.core.geometry import Pose
from KneeLandmarksLib.core.knee import Knee, Part
from KneeLandmarksLib.core.radiograph import Radiograph
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations import editing
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.report.overlay import SIZE, draw_overlay
from KneeLandmarksLib.report.overlay.drawing import FLAG_COLOUR
from KneeLandmarksLib.report.overlay.labels import Labels

COLOURS = {
    "femur": KneeExamination.curves["femoral_margin"].colour,
    "tibia": KneeExamination.curves["tibial_margin"].colour,
    "main": KneeExamination.line_styles[0].colour,
    "minimum": KneeExamination.line_styles[1].colour,
    "patella": TOY.curves["patellar_edge"].colour,
    "flag": FLAG_COLOUR,
    "frame": "#ffb020",
    "point": "#ffffff",
}


def overlay(phantom):
    return np.asarray(draw_overlay(*measured(phantom)))


def where(picture, part):
    rows, columns = np.nonzero((picture == ImageColor.getrgb(COLOURS[part])).all(axis=2))
    return columns, rows


@pytest.mark.parametrize(("angle", "spacing"), [(90, (0.3, 0.3)), (180, (0.3, 0.3)), (-35, (0.2, 0.4))])
def test_the_joint_is_drawn_upright_and_undistorted(angle, spacing):
    upright, turned = overlay(Phantom()), overlay(Phantom(angle_deg=angle, spacing_mm=spacing))
    assert np.abs(upright.astype(int) - turned)[:336].mean() < 3
    assert where(turned, "femur")[1].mean() < where(turned, "tibia")[1].mean()


def test_a_knee_is_never_mirrored():
    for mirrored in (False, True):
        columns, rows = where(overlay(Phantom(medial_mm=2, mirrored=mirrored))[:336], "main")
        on_left, on_right = np.ptp(rows[columns < 360]), np.ptp(rows[columns > 360])
        assert (on_left > on_right) == mirrored


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("compartment", ["medial", "lateral"])
def test_a_flag_is_written_above_its_compartment_alone(compartment, mirrored):
    radiograph, knee = measured(Phantom(mirrored=mirrored))
    assert not len(where(np.asarray(draw_overlay(radiograph, knee))[:24], "flag")[0])
    flagged = knee.flagged({Reason.DOUBTFUL_MARGIN: True}, compartment)
    columns, _ = where(np.asarray(draw_overlay(radiograph, flagged))[:24], "flag")
    assert set(columns < SIZE[0] / 2) == {(compartment == "medial") != mirrored}


def test_the_first_lateral_value_is_the_width_at_080():
    lines = KneeExamination().lines(measured(Phantom())[1])
    lateral = [line.name for line in lines if line.main and line.quantity.finding == "lateral"]
    assert lateral == ["jsw_x800", "jsw_min_lateral"]


def test_the_margins_lie_on_the_bones_edges():
    picture = overlay(Phantom())
    columns, rows = where(picture, "femur")
    flat = (np.abs(columns - 170) < 40) | (np.abs(columns - 550) < 40)
    above, below = (np.median(picture[rows[flat] + step, columns[flat], 0]) for step in (-4, 4))
    assert above > 200 and below < 50


def test_bone_is_bright_on_an_inverted_film():
    radiograph, knee = measured(Phantom())
    radiograph.pixels[:, :60] = radiograph.pixels[:, -60:] = radiograph.pixels.min()
    negative = replace(radiograph, pixels=-radiograph.pixels.astype(np.float32))
    for anonymous in (False, True):
        usual, inverted = (draw_overlay(film, knee, anonymous=anonymous) for film in (radiograph, negative))
        assert np.abs(np.asarray(usual, int) - np.asarray(inverted)).max() <= 1


def test_bone_on_bone_gets_a_ring():
    def extent(medial_mm):
        columns, rows = where(overlay(Phantom(medial_mm=medial_mm)), "minimum")
        return np.ptp(columns[(columns < 360) & (rows < 340)])

    assert extent(-1) >= 19 and extent(4) < 10


def test_the_small_view_shows_the_film_and_frames_the_joint():
    radiograph, knee = measured(Phantom())
    side = len(radiograph.pixels)
    # The knee lies in the top left quarter, and a bright patch in the bottom right.
    pixels = np.pad(radiograph.pixels, (0, side))
    pixels[side:, side:] = pixels.max()
    small = np.asarray(draw_overlay(replace(radiograph, pixels=pixels), knee))[-96:, :96]
    assert small[60:90, 60:90].min() > 200 and small[60:90, 5:40].max() < 60
    assert max(map(max, where(small, "frame"))) <= 48


def test_a_curve_that_an_examination_declares_is_drawn_and_a_far_part_does_not_shrink_the_joint():
    radiograph, knee = measured(Phantom())
    apex = np.array([knee.landmarks_px["F12"]]) - (0, 40)
    patella = Part(Scheme(("apex",)), apex, curves={"patellar_edge": apex + np.array([(-30, -10), (0, 5), (30, -10)])})
    knee = replace(knee.with_part("patella", patella), examination=TOY.name)
    near = np.asarray(draw_overlay(radiograph, knee))
    assert len(where(near, "patella")[0]) > 100
    far = draw_overlay(radiograph, knee.with_part("hip", Part(Scheme(("head",)), apex - (0, 1400))))
    assert (np.asarray(far) == near).all()


@given(st.lists(st.tuples(st.text("x = 0.25 mm", min_size=1, max_size=24), st.floats(-500, 1200)), max_size=12))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_every_value_is_written_and_none_covers_another(texts):
    labels, covered = Labels(Image.new("RGB", SIZE), [(0, 336, 144, 432)]), np.zeros(SIZE[::-1], int)
    for text, x in texts:
        labels.below(text, "white", x, 360)
    for left, top, right, bottom in labels.taken:
        covered[top:bottom, left:right] += 1
    assert len(labels.taken) == len(texts) + 1 and covered.max() == 1
    assert covered.sum() == sum((right - left) * (bottom - top) for left, top, right, bottom in labels.taken)


@pytest.mark.parametrize("points", [[(20, 30), (60, 35), (40, 70)], [(50, 50)], [(20, 30), (np.nan, np.nan)]])
def test_other_schemes_show_each_placed_point_on_its_spot(points):
    points = np.array(points, dtype=float)
    placed = points[np.isfinite(points[:, 0])].astype(int)
    pixels = np.zeros((100, 100), np.uint8)
    for x, y in placed:
        pixels[y - 2 : y + 3, x - 2 : x + 3] = 200
    knee = Knee.of(Scheme(tuple("abc"[: len(points)]), sided=False), None, points)
    picture = np.asarray(draw_overlay(Radiograph(pixels), knee))
    columns, rows = where(picture[:-96], "point")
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
    _, knee = measured(Phantom(angle_deg=20, mirrored=mirrored))
    lines = {line.name: line.points_px for line in KneeExamination().lines(knee)}
    medial, lateral = lines["condylar_tangent"]
    along = (lateral - medial) / ((lateral - medial) ** 2).sum()
    assert np.linalg.norm(lateral - medial) == pytest.approx(knee.measurements["femoral_width_px"])
    for name, x in (("medial_epicondyle", 0), ("jsw_x250", 0.25), ("lateral_epicondyle", 1)):
        assert (lines[name] - medial) @ along == pytest.approx(x, abs=1e-6)


@pytest.mark.parametrize("quarters", [0, 1])
def test_a_long_leg_has_close_ups_of_its_hip_and_ankle_beside_an_unchanged_one_of_its_knee(quarters):
    landmarks, points = leg_mm(hka=-8)
    shape = (1100, 400)[:: -1 if quarters else 1]
    mm_to_px = Pose(shape[1] / 2, shape[0] / 2, 1, quarters * np.pi / 2).unit_to_image
    x, y = millimetres(mm_to_px, shape)
    # A disc on the hip, a smaller one on the ankle, and a shaft that makes bone bright.
    discs = [
        np.hypot(x - points[name][0], y - points[name][1]) < radius for name, radius in (("hip", 24), ("ankle", 12))
    ]
    film = Radiograph((discs[0] | discs[1] | ((abs(x) < 35) & (abs(y) < 60))).astype(np.float32))
    whole, alone = (editing.measured(knee_of(landmarks, each, mm_to_px)) for each in (points, {}))
    picture, knees = (np.asarray(draw_overlay(film, knee), int) for knee in (whole, alone))
    assert (picture[:336, 240:] == knees[:336]).all(axis=2).mean() > 0.97
    for left, radius_mm in ((240, 24), (456, 12)):
        rows, columns = np.nonzero(picture[456:, left : left + 216].min(axis=2) > 170)
        assert (columns.mean(), rows.mean() + 24) == pytest.approx((108, 108), abs=3)
        assert np.ptp(columns) == pytest.approx(2 * radius_mm * 216 / (1.3 * 77), abs=6)
    assert np.ptp(np.nonzero(picture[:, :240].min(axis=2) > 170)[0]) > 550
    other = replace(film, pixels=np.where(abs(y) > 100, np.random.default_rng(0).random(shape), film.pixels))
    first, second = (np.asarray(draw_overlay(each, whole, anonymous=True)) for each in (film, other))
    assert (first == second).all()


def test_a_knee_film_shows_each_shafts_point_between_its_edges():
    landmarks, points = leg_mm(hka=-8)
    points = {name: points[name] for name in ("femoral_shaft", "tibial_shaft")}
    mm_to_px = Pose(150, 200, 1, 0.2).unit_to_image
    x, y = millimetres(mm_to_px, (400, 300))
    shafts = [(abs(x - across) < 15) & (abs(y - along) < 20) for across, along in points.values()]
    film = Radiograph((shafts[0] | shafts[1] | ((abs(x) < 35) & (abs(y) < 60))).astype(np.float32))
    knee = editing.measured(knee_of(landmarks, points, mm_to_px))
    side = np.asarray(draw_overlay(film, knee), int)[:, SIZE[0] :]
    columns, rows = where(side, "point")
    for end in (rows < 60, rows > 370):
        bone = np.flatnonzero(side[round(rows[end].mean())].min(axis=1) > 170)
        assert np.ptp(bone) > 45 and (bone[0] + bone[-1]) / 2 == pytest.approx(columns[end].mean(), abs=2)
    assert draw_overlay(film, knee, anonymous=True).size == SIZE


@pytest.mark.parametrize("direction", [(0, -1), (-1, 0), (1, 0)])
def test_the_film_shows_beyond_an_added_point(direction):
    radiograph, knee = measured(Phantom())
    added = knee.points_px.mean(axis=0) + 0.8 * np.ptp(knee.points_px[:, 0]) * np.array(direction)
    scheme = replace(knee.scheme, landmarks=(*knee.scheme.landmarks, "own"))
    knee = altered(knee, scheme=scheme, points_px=np.vstack([knee.points_px, added]), uncertainty_px=None)
    columns, rows = where(np.asarray(draw_overlay(replace(radiograph, pixels=0 * radiograph.pixels), knee)), "point")
    columns, rows = columns[rows < 336], rows[rows < 336]
    outward = np.c_[columns, rows] @ direction
    room = max(np.array([(0, 0), SIZE]) @ direction) - outward.max()
    assert room > 0.1 * np.ptp(outward)
