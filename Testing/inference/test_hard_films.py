"""Films that are padded, cut down, drawn on or very long, made from the synthetic sample."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from KneeLandmarksLib import Model, Reason, bundled, detect
from KneeLandmarksLib.core.geometry import scaling, transform
from KneeLandmarksLib.core.sampling import sample, stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference import locating
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.inference.searching import find


@pytest.fixture(scope="module")
def model():
    return Model.load(threads=1)


@pytest.fixture(scope="module")
def pixels():
    return read_radiograph(bundled.SAMPLE).pixels.astype(np.float32)


def sides_found(pixels, model):
    sure = [p for p in find(PreparedImage.of(pixels), model) if p.score > model.card.calibration.sure_score]
    return ["left" if p.pose.mirrored else "right" for p in sorted(sure, key=lambda p: p.pose.x)]


@pytest.mark.parametrize("level", [0, 60_000])
def test_the_networks_never_see_a_blank_margin_even_with_ripples(level):
    rng = np.random.default_rng(0)
    picture = rng.gamma(2, 300, (100, 80))
    padded = level + rng.uniform(0, 10, (300, 260))
    padded[50:150, 120:200] = picture
    film = PreparedImage.of(padded)
    assert film.corners.tolist() == [[119.5, 49.5], [199.5, 149.5]]
    assert film.sign == 1
    assert film.render(np.eye(3), padded.shape) == pytest.approx(
        PreparedImage.of(picture[2:-2, 2:-2]).render(scaling(1, 1, (-122, -52)), padded.shape), abs=1e-5
    )


def test_a_bright_marker_does_not_make_a_faint_film_blank():
    faint = np.random.default_rng(0).uniform(0, 100, (200, 200))
    faint[90:92, 20:180] = 60_000
    assert PreparedImage.of(faint).corners.tolist() == [[-0.5, -0.5], [199.5, 199.5]]


@pytest.mark.parametrize("columns", [500, 1500])
def test_knees_that_span_4_percent_of_a_long_film_are_found(pixels, model, columns):
    step = 260 / 60
    film = sample(pixels, scaling(step, step, (560 - step * columns / 2, 360 - step * 750)), (1500, columns))
    assert sides_found(film + np.random.default_rng(0).normal(0, 30, film.shape), model) == ["right", "left"]


def test_an_ordinary_film_costs_one_survey_and_at_most_two_looks_at_each_knee(pixels, model, monkeypatch):
    shapes, run = [], model.run_finder
    monkeypatch.setattr(model, "run_finder", lambda image: shapes.append(image.shape) or run(image))
    assert sides_found(pixels, model) == ["right", "left"]
    assert len(shapes) <= 5


@pytest.mark.parametrize("tall", [0.7, 1.4])
def test_both_knees_are_found_in_a_stretched_band(pixels, model, tall):
    step = 1120 / 640
    band = sample(pixels, scaling(step, step / tall, (0, 360 - 60 * step / tall)), (120, 640))
    assert sides_found(band, model) == ["right", "left"]


def test_knees_are_found_on_an_equalised_film_under_a_readers_lines(pixels, model):
    picture = ImageOps.equalize(Image.fromarray((255 * stretch(pixels)).astype(np.uint8)))
    for ends in ((0, 355, 1120, 350), (0, 375, 1120, 385), (280, 0, 285, 720), (840, 0, 835, 720)):
        ImageDraw.Draw(picture).line(ends, 255, 4)
    assert sides_found(np.asarray(picture), model) == ["right", "left"]


def behind_wires(pixels):
    rows, columns = np.indices(pixels.shape)
    return stretch(pixels) + 0.5 * ((rows % 100 < 6) | (columns % 100 < 6))


def test_a_knee_behind_a_wire_grid_is_placed_and_reviewed_but_not_taken_for_replaced(model, pixels):
    for knee, plain in zip(detect(behind_wires(pixels), model=model), detect(pixels, model=model), strict=True):
        assert np.linalg.norm(knee.points_px - plain.points_px, axis=1).mean() < 0.02 * plain.pose.width
        assert Reason.DRAWN_ON in knee.reasons and Reason.REPLACED_JOINT not in knee.reasons


@pytest.mark.parametrize("seed", range(3))
def test_an_implant_behind_a_wire_grid_stays_flagged(model, pixels, seed):
    implants = pytest.importorskip("KneeLandmarksLib.training.transforms.metal")
    painted = implants.paint_replacement(
        stretch(pixels), detect(pixels, model=model)[0].pose, np.random.default_rng(seed)
    )
    assert Reason.REPLACED_JOINT in detect(behind_wires(painted), model=model)[0].reasons


@pytest.mark.parametrize(("place", "size", "knees"), [((1.9, 0), 1, 2), ((0, 1.1), 1, 1), ((1.9, 0), 0.5, 1)])
def test_a_hopeless_fit_beside_a_sure_knee_counts_only_if_it_may_be_its_partner(
    model, pixels, monkeypatch, place, size, knees
):
    film = PreparedImage.of(pixels)
    sure = min(find(film, model), key=lambda each: each.pose.x)
    fit, (x, y) = locating.run_stage_2(film, model, sure), transform(sure.pose.unit_to_image, place)
    pose = replace(sure.pose, x=x, y=y, width=size * sure.pose.width)
    unsure = replace(sure, pose=pose, score=0.8 * model.card.calibration.sure_score)
    fits = {sure: fit, unsure: replace(fit, pose=pose, errors=20 * fit.errors)}
    monkeypatch.setattr(locating, "find", lambda *_: [sure, unsure])
    monkeypatch.setattr(locating, "run_stage_2", lambda film, model, proposal: fits[proposal])
    assert len(locating.locate(film, model, paired=True)) == knees
