from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from knees import altered

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee import Knee, Margins, Reason
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Radiograph, Spacing
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.measurement.calibration import calibrate_by_magnification, calibrate_by_marker
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.joint import Joint
from KneeLandmarksLib.measurement.measure import measure_knee, measuring_lines_px, remeasure
from KneeLandmarksLib.measurement.quantities import COLUMNS, WIDTHS
from KneeLandmarksLib.measurement.widths import BEARING, find_gaps
from KneeLandmarksLib.report.overlay import SIZE, draw_overlay

CERTAIN = [column for column in COLUMNS if "uncertainty" not in column and column != "shape_score"]


@pytest.fixture(scope="module")
def knee():
    phantom = Phantom(band=0.5, outline_error_mm=0.1)
    return measure_knee(altered(phantom.knee(), uncertainty_px=np.ones(16)), phantom.radiograph())


def exact(phantom, tibia_mm=None):
    """The phantom with control points on its true margins, as a person might place them."""
    x = np.linspace(0.95, 0.05, 30)
    curves = (phantom.femur_mm(x), (tibia_mm or phantom.tibia_mm)(x))
    margins = Margins(*(phantom.to_px(np.column_stack([x * phantom.width_mm, y])) for y in curves))
    return remeasure(altered(phantom.knee(), margins=margins))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.builds(
        Phantom,
        medial_mm=st.floats(0.1, 8),
        lateral_mm=st.floats(1, 8),
        width_mm=st.floats(65, 105),
        spacing_mm=st.tuples(st.floats(0.1, 0.5), st.floats(0.1, 0.5)),
        angle_deg=st.floats(-180, 180),
        mirrored=st.booleans(),
    )
)
def test_geometry_is_exact_at_any_angle_side_and_pixel_shape(phantom):
    # Where the plateau tilts further, the phantom's medial margin passes for a rim, at whose foot the minimum stops.
    assume(phantom.medial_mm - phantom.lateral_mm < 0.05 * phantom.width_mm)
    found, truth = exact(phantom).measurements, phantom.truth_mm()
    assert {column: found[column] for column in truth} == pytest.approx(truth, abs=0.02)
    assert found["jsw_x250_share"] == pytest.approx(truth["jsw_x250_mm"] / phantom.width_mm, abs=2e-4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [-3, 0, 4])
def test_convergence_is_positive_when_the_medial_side_is_narrower(mirrored, degrees):
    phantom, slope = Phantom(angle_deg=140, mirrored=mirrored, spacing_mm=(0.2, 0.3)), np.tan(np.radians(degrees))
    found = exact(phantom, lambda x: 5 + slope * 86 * (x - 0.5)).measurements
    assert found["jlca_deg"] == pytest.approx(degrees, abs=0.02)
    assert found["jsw_x250_mm"] == pytest.approx(5 - slope * 21.5 - phantom.femur_mm(np.array(0.25)), abs=0.02)


def test_crossed_margins_give_zero_and_never_less():
    phantom = Phantom()
    found = exact(phantom, lambda x: phantom.tibia_mm(x) - 7).measurements
    assert found["jsw_x200_mm"] == found["jsw_min_medial_mm"] == found["jsw_min_lateral_mm"] == 0


@pytest.mark.parametrize(("name", "x"), [("lateral", 0.69), ("medial", 0.32)])
def test_the_minimum_does_not_climb_a_tibial_spine(name, x):
    phantom = Phantom()
    found = exact(phantom, lambda xs: phantom.tibia_mm(xs) - 3 * np.exp(-(((xs - x) / 0.02) ** 2))).measurements
    low, high = BEARING[f"jsw_min_{name}"]
    assert low <= found[f"jsw_min_{name}_x"] <= high
    assert found[f"jsw_min_{name}_mm"] == pytest.approx(exact(phantom).measurements[f"jsw_min_{name}_mm"], abs=0.1)


@pytest.mark.parametrize("tilt_deg", [-6, 0, 6])
@pytest.mark.parametrize("foot", [0.76, 0.79, 0.83])
def test_the_lateral_minimum_ends_where_a_broad_spine_begins(foot, tilt_deg):
    """The spine is a parabola whose slope passes 15 degrees at `foot`, under a condyle that it all but touches."""
    phantom, bend_mm = Phantom(mirrored=True, angle_deg=20), 8

    def tibia_mm(x):
        inward_mm = np.clip(86 * (foot - x) + bend_mm * np.tan(np.radians(15)), 0, 9) * (x > 0.5)
        return 9 + np.tan(np.radians(tilt_deg)) * 86 * (x - 0.8) - inward_mm**2 / (2 * bend_mm)

    knee = exact(phantom, tibia_mm)
    joint = Joint.of(knee)
    assert joint.gaps()["jsw_min_lateral"].ends[:, 0].min() > foot - 0.01
    found = knee.measurements
    assert found["jsw_x700_mm"] < found["jsw_min_lateral_mm"] <= found["jsw_x850_mm"]


@pytest.mark.parametrize("tilt_deg", [-3, 0, 3])
@pytest.mark.parametrize(("climb_deg", "x_range"), [(8, (0.06, 0.1)), (30, (0.155, 0.175))])
def test_the_medial_minimum_follows_a_gentle_rise_but_not_the_outer_rim(climb_deg, x_range, tilt_deg):
    """From x = 0.16 outward the tibial margin climbs toward a flat condyle."""
    phantom, x = Phantom(), np.linspace(0.97, 0.03, 95)
    slopes = np.tan(np.radians([tilt_deg, climb_deg]))
    tibia_mm = 9 + 86 * (slopes[0] * (x - 0.5) - slopes[1] * np.clip(0.16 - x, 0, None))
    gaps = find_gaps(*(np.column_stack([x, y_mm / phantom.width_mm]) for y_mm in (0 * x, tibia_mm)))
    least = gaps["jsw_min_medial"]
    assert x_range[0] <= least.x <= (x_range[1] if tilt_deg >= 0 or climb_deg < 15 else 0.28)


def test_no_fixed_location_in_its_range_is_narrower_than_the_minimum():
    phantom = Phantom()
    found = exact(phantom, lambda x: phantom.tibia_mm(x) - 3 * np.exp(-(((x - 0.8) / 0.03) ** 2))).measurements
    assert found["jsw_min_lateral_mm"] <= found["jsw_x800_mm"] < found["jsw_x750_mm"]


def test_an_osteophyte_at_the_edge_is_not_the_minimum():
    phantom = Phantom()
    found = exact(phantom, lambda x: phantom.tibia_mm(x) - 4 * (x < 0.06)).measurements
    assert found["jsw_min_medial_mm"] > 3.5


def test_saved_control_points_reproduce_the_measurements(knee):
    saved = Margins(knee.margins.femur_px.round(3), knee.margins.tibia_px.round(3))
    again = remeasure(altered(knee, margins=saved, measurements={})).measurements
    assert again == pytest.approx({column: knee.measurements[column] for column in CERTAIN}, abs=0.002)
    assert 20 <= len(saved.femur_px) <= 30 and 20 <= len(saved.tibia_px) <= 30


def test_an_uncertainty_lasts_as_long_as_its_width(knee):
    assert remeasure(knee).measurements == pytest.approx(knee.measurements)
    halved = remeasure(replace(knee, spacing=Spacing(0.15, 0.15))).measurements
    assert halved["jsw_x250_uncertainty_mm"] == pytest.approx(knee.measurements["jsw_x250_uncertainty_mm"] / 2)
    tibia = knee.margins.tibia_px.copy()
    tibia[-10:, 1] += 2
    edited = remeasure(altered(knee, margins=replace(knee.margins, tibia_px=tibia))).measurements
    assert edited["jsw_x250_mm"] == pytest.approx(knee.measurements["jsw_x250_mm"] + 0.6, abs=0.02)
    assert "jsw_x250_uncertainty_mm" not in edited and "jsw_min_lateral_uncertainty_mm" in edited


@pytest.mark.parametrize(
    "change",
    [
        {"margins": None},
        {"outline_px": None},
        {"reasons": (Reason.REPLACED_JOINT,)},
        {"margins": Margins(np.empty((0, 2)), np.empty((0, 2)))},
        {"margins": Margins(np.ones((5, 2)), np.full((5, 2), np.nan))},
    ],
)
def test_no_stale_width_survives(knee, change):
    changed = remeasure(altered(knee, **change))
    assert not [column for column in changed.measurements if column.startswith("jsw")]
    assert measuring_lines_px(changed) == {}


def test_a_margin_may_be_drawn_from_either_end(knee):
    for name in ("femur_px", "tibia_px"):
        margins = replace(knee.margins, **{name: getattr(knee.margins, name)[::-1]})
        assert remeasure(altered(knee, margins=margins)).measurements == pytest.approx(knee.measurements, abs=1e-6)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(seed=st.integers(0, 999), scatter=st.sampled_from([0, 5, 20, 300]), scale=st.sampled_from([0, 0.01, 1, 1, 30]))
def test_any_outline_gives_widths_that_are_never_negative_or_none(seed, scatter, scale):
    rng, knee = np.random.default_rng(seed), Phantom().knee()
    points, outline = (scale * (p + rng.normal(0, scatter, p.shape)) for p in (knee.points_px, knee.outline_px))
    radiograph = Radiograph(rng.integers(0, 255, (200, 300), dtype=np.uint8))
    found = measure_knee(altered(knee, points_px=points, outline_px=outline), radiograph)
    assert all(value >= 0 for column, value in found.measurements.items() if column.endswith("_mm"))
    assert draw_overlay(radiograph, found).width == SIZE[0]


def test_no_width_where_a_margin_stops_short(knee):
    short = remeasure(altered(knee, margins=replace(knee.margins, tibia_px=knee.margins.tibia_px[:-4]))).measurements
    assert "jsw_x150_mm" not in short
    assert short["jsw_x250_mm"] == pytest.approx(knee.measurements["jsw_x250_mm"], abs=0.05)


def test_sixteen_points_give_the_plateau_and_the_angle(knee):
    plain = Knee.of(Scheme(KNEE_LANDMARKS), None, knee.points_px, spacing=knee.spacing)
    found = remeasure(plain).measurements
    assert set(found) == {"plateau_width_mm", "plateau_width_px", "jlca_deg"}
    assert found["plateau_width_mm"] == pytest.approx(0.9 * 86, abs=0.1)
    assert found["jlca_deg"] == pytest.approx(knee.measurements["jlca_deg"], abs=0.5)
    assert measure_knee(plain, Phantom().radiograph()).measurements == found
    points = knee.points_px.copy()
    points[14] = np.nan
    assert set(remeasure(altered(plain, points_px=points, spacing=None)).measurements) == {"plateau_width_px"}


def test_another_scheme_has_no_measurements():
    other = Knee.of(Scheme(("a", "b")), None, np.eye(2))
    assert measure_knee(other, Phantom().radiograph()).measurements == {}
    assert move_landmarks(other, np.ones((2, 2))).landmarks_px == {"a": (1, 1), "b": (1, 1)}


def test_measuring_lines_are_as_long_as_their_widths():
    found = exact(Phantom(spacing_mm=(0.2, 0.4), angle_deg=25))
    lines = measuring_lines_px(found)
    assert tuple(lines) == WIDTHS
    for name, (femoral, tibial) in lines.items():
        assert np.linalg.norm((tibial - femoral) * (0.2, 0.4)) == pytest.approx(found.measurements[f"{name}_mm"])
        assert tibial[1] > femoral[1]


def test_a_landmark_takes_its_own_margin_along_and_brings_it_back(knee):
    points = knee.points_px.copy()
    points[KNEE_LANDMARKS.index("T7"), 1] += 1 / 0.3
    moved = move_landmarks(knee, points)
    assert moved.measurements["jsw_x200_mm"] == pytest.approx(knee.measurements["jsw_x200_mm"] + 1, abs=0.02)
    assert moved.measurements["jsw_x800_mm"] == pytest.approx(knee.measurements["jsw_x800_mm"], abs=1e-4)
    np.testing.assert_array_equal(moved.margins.femur_px, knee.margins.femur_px)
    assert np.isnan(moved.uncertainty_px).tolist() == [name == "T7" for name in KNEE_LANDMARKS]
    np.testing.assert_allclose(move_landmarks(moved, knee.points_px).margins.tibia_px, knee.margins.tibia_px)


def test_moving_every_landmark_moves_the_whole_knee(knee):
    moved = move_landmarks(knee, knee.points_px + np.array([12, -7]))
    assert moved.measurements == pytest.approx(knee.measurements, abs=1e-6)


def test_unplacing_a_landmark_leaves_the_margins(knee):
    points = knee.points_px.copy()
    points[8] = np.nan
    moved = move_landmarks(knee, points).measurements
    assert "plateau_width_mm" not in moved and moved["jsw_x250_mm"] == knee.measurements["jsw_x250_mm"]


def test_magnification_is_taken_out_once():
    once = calibrate_by_magnification(Spacing(0.11, 0.22, "ImagerPixelSpacing (uncalibrated)"), 1.1)
    assert (once.x_mm, once.y_mm) == pytest.approx((0.1, 0.2))
    assert once.source == "ImagerPixelSpacing (calibrated by magnification 1.1)"
    assert calibrate_by_magnification(once, 1.1) == once
    assert calibrate_by_magnification(Spacing(0.1, 0.1, calibrated=True), 1.1).x_mm == 0.1


def test_a_marker_gives_the_pixel_size_of_non_square_pixels():
    spacing = calibrate_by_marker([(10, 10), (70, 50)], 25, aspect=2)
    assert (spacing.x_mm, spacing.y_mm) == pytest.approx((0.25, 0.5))
    assert spacing.calibrated and not Spacing(0.1, 0.1).calibrated


@pytest.mark.parametrize("factor", [0, 0.9, 108, float("nan")])
def test_an_impossible_magnification_is_refused(factor):
    with pytest.raises(InputError, match=r"such as 1\.08"):
        calibrate_by_magnification(Spacing(0.1, 0.1), factor)


@pytest.mark.parametrize(("end", "size_mm"), [((0, 0), 25), ((np.nan, 5), 25), ((50, 0), 0), ((50, 0), np.inf)])
def test_an_impossible_marker_is_refused(end, size_mm):
    with pytest.raises(InputError, match="marker"):
        calibrate_by_marker([(0, 0), end], size_mm)


def test_every_column_has_its_own_title_and_decimals():
    assert len({column.title for column in COLUMNS.values()}) == len(COLUMNS)
    assert COLUMNS["jsw_x250_uncertainty_mm"].title == "Medial width at x = 0.250, uncertainty (mm)"
    assert min(column.decimals for column in COLUMNS.values()) >= 2
