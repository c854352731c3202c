"""The shape score."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from cohort.support import rows
from PIL import Image
from shapes import made_up, model_with_shapes

from KneeLandmarksLib import Model, Reason, bundled, detect
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.measure import remeasure
from KneeLandmarksLib.measurement.shape import aligned
from KneeLandmarksLib.training.shape_model import own_outlines, with_shape_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_with_shapes(tmp_path_factory.mktemp("shapes") / "model")


def test_other_healthy_knees_score_0_with_an_sd_of_1_and_diseased_ones_more(model):
    card, (outlines, grades) = read_card(model), made_up(800, 1)
    mean = np.reshape(card.scheme.shape.mean, (-1, 2))
    offsets = np.array([(aligned(points, mean) - mean).ravel() for points in outlines])
    scores = offsets @ card.scheme.shape.weights
    assert (scores[grades == 0].mean(), scores[grades == 0].std()) == pytest.approx((0, 1), abs=0.2)
    assert scores[grades == 3].mean() == pytest.approx(4.5, abs=0.7)
    assert np.corrcoef(offsets @ card.shape_modes[0], grades)[0, 1] > 0.8


def test_too_few_knees_give_no_shape_model_and_so_no_score(model):
    card = with_shape_model(read_card(model), *made_up(30, 0))
    assert (card.scheme.shape, card.shape_modes) == (None, None) and card.identity != read_card(model).identity
    knee = detect(bundled.SAMPLE, model=model)[0]
    assert "shape_score" not in remeasure(knee.with_main(scheme=card.scheme)).measurements


def test_the_score_follows_the_bones_and_not_the_gap_the_side_or_a_stretch(model):
    knee = detect(bundled.SAMPLE, model=model)[0]
    score, on_tibia = knee.measurements["shape_score"], np.char.startswith(knee.scheme.landmarks, "T")[:, None]

    def score_of(changed):
        return remeasure(changed).measurements.get("shape_score")

    def scaled(factors):
        return knee.with_main(points_px=knee.points_px * factors, outline_px=knee.outline_px * factors)

    assert score_of(move_landmarks(knee, knee.points_px + on_tibia * (3, -9))) == pytest.approx(score)
    assert score_of(scaled((-2, 2))) == pytest.approx(score)
    squashed = replace(scaled((1, 0.7)), spacing=None)
    assert score_of(squashed.with_main(true_aspect=1 / 0.7)) == pytest.approx(score) != score_of(squashed)
    assert score_of(knee.flagged({Reason.REPLACED_JOINT: True})) is None


def test_a_folder_follows_the_score_through_an_edit_and_over_time_without_its_model(tmp_path):
    model = model_with_shapes(tmp_path / "model")
    pixels = read_radiograph(bundled.SAMPLE).pixels
    for month in (0, 12):
        Image.fromarray(pixels[:, : pixels.shape[1] // 2].astype(np.uint16) + month).save(tmp_path / f"{month}.png")
    (tmp_path / "visits.csv").write_text("image,subject,visit\n0.png,A,0\n12.png,A,12\n")
    detect_cohort(tmp_path / "visits.csv", tmp_path / "results", model=model, jobs=1)
    assert own_outlines(Model.load(model), [(tmp_path / "0.png", 3), (bundled.SAMPLE, 1)])[1] == [3]
    shutil.rmtree(model)
    with Review(tmp_path / "results", reviewer="AB") as review:
        knee = review.load((2, 1)).knee
        review.save(
            (2, 1), move_landmarks(knee, knee.points_px + np.equal(knee.scheme.landmarks, "T8")[:, None] * (3, 0))
        )
    (first, second), (change,) = rows(tmp_path / "results"), rows(tmp_path / "results", "change.csv")
    assert float(second["auto_shape_score"]) == pytest.approx(float(first["shape_score"]), abs=0.1)
    assert float(change["shape_score_change"]) == pytest.approx(3, abs=1)
    edited = [row for row in rows(tmp_path / "results", "outlines.csv") if row["edited_by"]]
    moves = {row["landmark"]: round(float(row["x_px"]) - float(row["auto_x_px"]), 2) for row in edited}
    assert moves == {"tibia_25": 1.5, "tibia_26": 3, "tibia_27": 1.5}
