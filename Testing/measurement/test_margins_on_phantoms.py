from dataclasses import replace

import numpy as np
import pytest
from knees import altered
from scipy import ndimage

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib.core.knee import Reason
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.measurement.measure import margin_curves_px, measure_knee, remeasure
from KneeLandmarksLib.measurement.quantities import COLUMNS, WIDTHS

# A phantom has no model, and so no shape model.
MEASURED = COLUMNS.keys() - {"shape_score"}

REAL = Phantom(band=0.7, rim=0.5, noise=0.02, angle_deg=4)


def measured(phantom):
    return measure_knee(phantom.knee(), phantom.radiograph())


def widths(knee, unit="mm"):
    return np.array([knee.measurements[f"{name}_{unit}"] for name in WIDTHS])


@pytest.mark.parametrize(
    "phantom",
    [
        Phantom(4, spacing_mm=(0.1, 0.1), angle_deg=3),
        Phantom(8, 3, spacing_mm=(0.15, 0.15), angle_deg=-45, mirrored=True, seed=1),
        Phantom(1, spacing_mm=(0.2, 0.2), angle_deg=180, seed=2),
        Phantom(2, 8, angle_deg=90, noise=0.02, seed=3),
        Phantom(5, spacing_mm=(0.5, 0.5), angle_deg=12, mirrored=True, seed=4),
        Phantom(3, spacing_mm=(0.2, 0.4), angle_deg=30, seed=5),
        Phantom(3, 4, width_mm=70, spacing_mm=(0.35, 0.15), angle_deg=-100, mirrored=True, seed=6),
        Phantom(6, width_mm=100, seed=7),
    ],
)
def test_known_gaps_are_found_within_a_twentieth_of_a_millimetre(phantom):
    knee, truth = measured(phantom), phantom.truth_mm()
    assert {column: knee.measurements[column] for column in truth} == pytest.approx(truth, abs=0.05)
    assert knee.measurements["femoral_width_mm"] == pytest.approx(phantom.width_mm, abs=0.05)
    assert knee.measurements.keys() == MEASURED
    assert knee.status == "ok"


@pytest.mark.parametrize("gap_mm", [0.25, 0.5, 0.75])
def test_a_gap_narrower_than_the_blur_is_not_overstated(gap_mm):
    error_mm = measured(Phantom(gap_mm, angle_deg=5)).measurements["jsw_min_medial_mm"] - gap_mm
    # The least of many slightly noisy widths lies below the true one, so there is more room on that side.
    assert -0.08 < error_mm < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_bone_on_bone_is_zero_though_the_outline_leaves_a_gap(seed):
    phantom = Phantom(-0.6, angle_deg=20 * seed, noise=0.02, seed=seed)
    knee = measure_knee(replace(phantom, medial_mm=0.8).knee(), phantom.radiograph())
    assert [knee.measurements[f"jsw_{name}_mm"] for name in ("min_medial", "x150", "x175", "x200")] == [0] * 4
    assert knee.measurements["jsw_min_medial_x"] == pytest.approx(0.16, abs=0.03)
    assert knee.status == "ok"


def test_margins_do_not_cross():
    phantom = Phantom(-1.5, band=0.5, noise=0.03, outline_error_mm=0.6)
    femur, tibia = margin_curves_px(measured(phantom).margins)
    medial = femur[femur[:, 0] < 150][::-1]
    overlap_mm = 0.3 * (medial[:, 1] - np.interp(medial[:, 0], *tibia[::-1].T))
    assert overlap_mm.max() < 0.2


def test_the_floor_is_followed_under_a_stronger_rim_and_from_an_outline_between_the_two():
    phantom = replace(REAL, rim=1.5)
    misled = replace(phantom, medial_mm=3.2, lateral_mm=5.2).knee()
    expected = widths(measured(replace(REAL, rim=0)))
    assert widths(measure_knee(misled, phantom.radiograph())) == pytest.approx(expected, abs=0.05)


def test_a_banded_margin_does_not_depend_on_the_pixel_size():
    results = [widths(measured(replace(REAL, spacing_mm=(size, size), noise=0))) for size in (0.12, 0.2, 0.3, 0.5)]
    assert np.ptp(results[:3], axis=0).max() < 0.04
    # Only the last film is coarser than the view that the network reads, and so reaches it blurred.
    assert np.ptp(results, axis=0).max() < 0.08


@pytest.mark.parametrize(
    "alter", [lambda p: p * 1e-9, lambda p: (p - 4000).astype(np.int16), lambda p: (p / 4000) ** 1.3, np.log]
)
def test_contrast_and_type_of_the_pixels_do_not_matter(alter):
    radiograph = REAL.radiograph()
    altered = replace(radiograph, pixels=alter(radiograph.pixels.astype(np.float64)))
    assert widths(measure_knee(REAL.knee(), altered)) == pytest.approx(widths(measured(REAL)), abs=0.08)


def test_without_a_pixel_size_the_shares_are_the_same_and_millimetres_absent():
    phantom = replace(REAL, spacing_mm=(0.2, 0.3))
    radiograph = replace(phantom.radiograph(), spacing=None, pixel_aspect=1.5)
    knee = measure_knee(replace(phantom.knee(), spacing=None), radiograph)
    assert set(knee.measurements) == {column for column in MEASURED if not column.endswith("_mm")}
    assert widths(knee, "share") == pytest.approx(widths(measured(phantom), "share"), abs=1e-6)


def test_a_replaced_joint_has_no_joint_space_number():
    knee = measure_knee(altered(measured(REAL), reasons=(Reason.REPLACED_JOINT,)), REAL.radiograph())
    assert knee.margins is None
    assert not [column for column in knee.measurements if column.startswith(("jsw", "jlca"))]


@pytest.mark.parametrize("noise", [0, 30])
def test_margins_on_an_image_without_edges_are_doubtful(noise):
    radiograph = REAL.radiograph()
    blank = replace(radiograph, pixels=np.random.default_rng(0).normal(900, noise, radiograph.pixels.shape))
    assert Reason.DOUBTFUL_MARGIN in measure_knee(REAL.knee(), blank).reasons


def test_a_margin_outside_the_image_is_doubtful():
    radiograph = REAL.radiograph()
    for pixels in (radiograph.pixels[:, 130:], radiograph.pixels[:20, :20]):
        knee = REAL.knee()
        shift = (radiograph.pixels.shape[1] - pixels.shape[1]) * (pixels.shape[0] > 20)
        knee = altered(knee, points_px=knee.points_px - (shift, 0), outline_px=knee.outline_px - (shift, 0))
        assert Reason.DOUBTFUL_MARGIN in measure_knee(knee, replace(radiograph, pixels=pixels)).reasons


def test_measuring_again_withdraws_only_the_reasons_that_it_reads_off_the_image():
    knee = altered(REAL.knee(), reasons=(Reason.CUT_BY_EDGE, Reason.DOUBTFUL_MARGIN, Reason.SEAM, Reason.HARDWARE))
    assert measure_knee(knee, REAL.radiograph()).reasons == (Reason.CUT_BY_EDGE,)


def test_coarse_pixels_give_a_rough_width_and_say_so():
    coarse = measured(replace(REAL, spacing_mm=(1.2, 1.2)))
    assert widths(coarse) == pytest.approx(widths(measured(REAL)), abs=1)
    assert Reason.BLURRED in coarse.reasons


def test_no_width_is_surer_than_a_reader_and_a_poor_film_is_less_sure():
    radiograph, clear = REAL.radiograph(), measured(REAL).measurements
    noise = np.random.default_rng(1).normal(0, 250, radiograph.pixels.shape)
    poor = replace(radiograph, pixels=ndimage.gaussian_filter(radiograph.pixels.astype(float), 2.5) + noise)
    poor = measure_knee(REAL.knee(), poor).measurements
    for name in ("jsw_x250", "jsw_x800", "jsw_min_medial", "jsw_min_lateral"):
        assert 0.35 < clear[f"{name}_uncertainty_mm"] < 0.65
        assert poor[f"{name}_uncertainty_mm"] > 1.2 * clear[f"{name}_uncertainty_mm"]


def test_an_outline_far_from_the_margins_is_a_reason_for_doubt():
    knee = measure_knee(replace(REAL, medial_mm=7).knee(), REAL.radiograph())
    assert knee.reasons == (Reason.DOUBTFUL_MARGIN,)


@pytest.mark.parametrize(("rim_mm", "reasons"), [(2, ()), (4.5, ()), (8, (Reason.BEAM_MISSES_PLATEAU,))])
def test_the_rim_distance_is_measured_and_a_large_one_is_flagged(rim_mm, reasons):
    phantom = replace(REAL, medial_mm=5.5, rim_mm=rim_mm)
    knee = measured(phantom)
    assert knee.measurements["rim_distance_mm"] == pytest.approx(rim_mm, abs=0.4)
    assert knee.measurements["jsw_x250_mm"] == pytest.approx(phantom.truth_mm()["jsw_x250_mm"], abs=0.3)
    assert knee.reasons == reasons


@pytest.mark.parametrize("spacing", [Spacing(0.3, 0.3), None])
def test_the_rim_distance_and_its_flag_follow_an_edit_of_the_rim(spacing):
    knee = replace(measured(replace(REAL, angle_deg=0)), spacing=spacing)
    raised = remeasure(altered(knee, curves={"rim": knee.curves["rim"] - (0, 20)}))
    change = raised.measurements["rim_distance_share"] - knee.measurements["rim_distance_share"]
    assert change == pytest.approx(20 * 0.3 / 86, rel=0.01)
    assert raised.reasons == (Reason.BEAM_MISSES_PLATEAU,)
    assert remeasure(altered(raised, curves=knee.curves)).status == "ok"
