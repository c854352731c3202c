"""Pictures that were resized out of shape, and pictures whose polarity stage 1 gets wrong."""

import math
from dataclasses import replace

import numpy as np
import pytest

from KneeLandmarksLib import Model, Reason, bundled, detect
from KneeLandmarksLib.core.geometry import Pose, resized_to_original, transform
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.sampling import shrink
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.placing import Fit, run_stage_2
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.inference.searching import find
from KneeLandmarksLib.inference.stretching import log_stretch_of
from KneeLandmarksLib.measurement.measure import remeasure


@pytest.fixture(scope="module")
def pixels():
    both = read_radiograph(bundled.SAMPLE).pixels
    return both[:, : both.shape[1] // 2]


@pytest.fixture(scope="module")
def plain(pixels):
    return detect(pixels, spacing_mm=0.3)[0]


def at_height(pixels, height):
    return shrink(pixels, (round(height * len(pixels)), pixels.shape[1]))


@pytest.mark.parametrize("height", [0.6, 0.8, 1.4])
def test_a_stretched_picture_keeps_its_points_and_grade_and_has_its_widths_flagged(pixels, plain, height):
    picture = at_height(pixels, height)
    (knee,) = detect(picture, spacing_mm=0.3)
    assert (plain.stretch, plain.reasons) == (1, ())
    assert knee.stretch == pytest.approx(height, rel=0.07) and knee.reasons == (Reason.STRETCHED,)
    points_px = transform(resized_to_original(picture.shape, pixels.shape), knee.points_px)
    assert np.linalg.norm(points_px - plain.points_px, axis=1).mean() < 1
    assert knee.measurements["kl_p0"] == pytest.approx(plain.measurements["kl_p0"], abs=0.15)
    assert knee.findings["kl"] == plain.findings["kl"]

    told = remeasure(replace(knee, spacing=Spacing(0.3, 0.3 / height)))
    assert told.reasons == ()
    assert told.measurements["jsw_x250_mm"] == pytest.approx(plain.measurements["jsw_x250_mm"], abs=0.1)


def test_both_sides_of_a_pixel_are_taken_at_their_word(pixels, plain):
    picture = at_height(pixels, 0.7)
    assert Reason.STRETCHED not in detect(picture, spacing_mm=(0.3, 0.3))[0].reasons
    (knee,) = detect(picture, spacing_mm=(0.3, 0.3 / 0.7))
    assert knee.reasons == ()
    assert knee.measurements["jsw_x250_mm"] == pytest.approx(plain.measurements["jsw_x250_mm"], abs=0.1)


def test_a_knee_on_its_side_tells_the_stretch_along_the_pictures_own_axes(pixels):
    assert detect(np.rot90(at_height(pixels, 0.75)))[0].stretch == pytest.approx(1 / 0.75, rel=0.07)


def test_the_surer_of_two_knees_has_the_greater_say():
    def fit(log_stretch, error, angle):
        readings = {"log_stretch": log_stretch, "stretch_error": error}
        return Fit(np.zeros((1, 2)), np.ones(1), Pose(0, 0, 1, angle), False, 0.0, readings=readings)

    assert log_stretch_of([fit(0.3, 0.02, 0), fit(-0.1, 0.04, math.pi / 2)]) == pytest.approx((0.26, 0.02))
    assert log_stretch_of([replace(fit(0, 0, 0), readings={})]) == (0, math.inf)


@pytest.mark.parametrize("way", ["inverted", "mirrored"])
def test_stage_2_overrules_a_stage_1_that_is_sure_and_wrong(pixels, way):
    film, model = PreparedImage.of(pixels), Model.load()
    (right,) = find(film, model)
    wrong = replace(right, inverted=-right.inverted)
    if way == "mirrored":
        wrong = replace(right, mirrored=-right.mirrored, pose=replace(right.pose, mirrored=not right.pose.mirrored))
    fit = run_stage_2(film, model, wrong)
    assert not (film.has_dark_bone(fit.inverted) or fit.pose.mirrored)


def test_a_stated_polarity_is_obeyed_and_a_wrong_one_is_not_ok(pixels):
    (knee,) = detect(pixels, polarity="dark")
    assert knee.main.dark_bone and knee.status == "review" and knee.findings["kl"]


def test_the_real_stretched_knee_keeps_its_grade_and_loses_its_widths(shared_data):
    (knee,), plain = detect(shared_data / "faults/stretched.png"), detect(shared_data / "faults/plain.dcm")[0]
    assert knee.findings["medial"] == ("stretched",)
    assert knee.measurements["kl_grade"] == plain.measurements["kl_grade"]
