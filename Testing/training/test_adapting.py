"""`train --unlabelled FILMS` without labels."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.inference.card import Calibration
from KneeLandmarksLib.training.joint import adapting
from KneeLandmarksLib.training.joint.adapting import Gain
from KneeLandmarksLib.training.joint.steadiness import Steadiness

RECIPE = (
    'fewest_held_out = 2\n[[phase]]\nnetwork = "placer"\nsteps = 2\nbatch_size = 2\nsettling = true\nrate = [{0}, {0}]'
)


def gain(movement, doubt, drift=0.0, scatter=0.05, subjects=range(20)):
    """That of a model whose movement and doubt were multiplied by these, on 20 knees."""
    rng = np.random.default_rng(0)
    before = Steadiness(np.zeros((20, 16, 2)), rng.uniform(0.002, 0.01, 20), rng.uniform(0.5, 1.5, 20))
    movements = before.movements * movement * np.exp(scatter * np.repeat([1, -1], 10))
    return Gain.of(before, Steadiness(np.add(before.points, (drift, 0)), movements, doubt * before.doubts), [*subjects])


def test_only_a_model_that_is_clearly_steadier_and_has_not_drifted_passes():
    assert not gain(0.85, 0.9).objection
    assert "claimed to be surer" in gain(1.0, 0.7).objection
    assert gain(1.1, 1.1).objection == "Its points were not clearly steadier. More films or more time may help."
    assert "not clearly steadier" in gain(0.95, 0.9, scatter=0.3).objection
    assert "drifted by 1.5 mm" in gain(0.2, 0.2, drift=0.02).objection
    # Many films of two people are two pieces of evidence.
    assert (
        not gain(0.9, 1.0, scatter=0.1).objection
        and gain(0.9, 1.0, scatter=0.1, subjects="A" * 10 + "B" * 10).objection
    )


def test_doubt_falls_no_further_than_the_movement_did_and_no_radius_shrinks():
    earlier = Calibration(radius_factor=2.0, error_limit=0.01)
    boastful, modest = gain(0.9, 0.5).calibration(earlier), gain(0.8, 0.9).calibration(earlier)
    assert 0.5 * earlier.error_limit / boastful.error_limit == pytest.approx(0.9)
    assert 0.5 * boastful.radius_factor == pytest.approx(earlier.radius_factor)
    assert modest.error_limit == earlier.error_limit and gain(0.8, 1.2).calibration(earlier) == earlier


@pytest.fixture
def adapt(tmp_path, monkeypatch, capsys):
    """Runs the command on six films, a negative among them, beside a copy, a damaged file and a test row."""
    pixels = read_radiograph(bundled.SAMPLE).pixels
    greys = (255 * stretch(pixels[:, : pixels.shape[1] // 2])).astype(np.uint8)
    for number in range(6):
        Image.fromarray(greys[number:] if number else 255 - greys).save(tmp_path / f"{number}.png")
    Image.fromarray(greys[1:]).save(tmp_path / "copy.png")
    Image.fromarray(greys[9:]).save(tmp_path / "test.png")
    (tmp_path / "damaged.png").write_bytes(b"\x89PNG")
    rows = [(f"{name}.png", "test" * (name == "test")) for name in (*range(6), "copy", "damaged", "test")]
    write_table(tmp_path / "films.csv", ["image", "split"], rows)
    monkeypatch.setattr(adapting, "FEWEST_SUBJECTS", 6)
    monkeypatch.setattr("KneeLandmarksLib.training.joint.exporting._TYPICAL_CROPS", 4)

    def run(*more, rate=1e-6):
        (recipe := tmp_path / "short.toml").write_text(RECIPE.format(rate))
        words = ["--unlabelled", tmp_path / "films.csv", "--out", tmp_path / "model", "--recipe", recipe, *more]
        status = main(["train", *map(str, words), "--progress", "json", "--device", "cpu"])
        return status, json.loads(capsys.readouterr().out.splitlines()[-1])

    return run


def test_a_model_that_got_worse_is_refused_and_leaves_nothing(adapt, tmp_path):
    status, event = adapt(rate=0.02)
    assert status == 2 and "No model was written" in event["message"] and "2 held-out knees" in event["message"]
    assert not list(tmp_path.glob("model*"))


def test_a_model_that_passes_has_new_landmarks_and_the_same_grade(adapt, tmp_path, monkeypatch):
    measured = Gain.of
    monkeypatch.setattr(Gain, "of", lambda *arguments: replace(measured(*arguments), error=-1.0))
    status, event = adapt()
    model, usual = Model.load(tmp_path / "model"), Model.load()
    assert (status, event["model"]) == (0, model.identity) and "without labels" in event["text"]
    assert 0 < event["movement_before_mm"] < 0.6 and event["drift_mm"] < 0.3
    facts = model.card.about["training"]["placer"]
    assert facts["subjects"] + facts["held_out_subjects"] == 6
    assert [name for name, entry in model.card.networks.items() if entry != usual.card.networks[name]] == ["placer"]
    new, old = (detect(bundled.SAMPLE, model=each)[0].measurements for each in (model, usual))
    assert new["jsw_x250_mm"] == pytest.approx(old["jsw_x250_mm"], abs=0.05) and new["kl_grade"] == old["kl_grade"]


def test_what_cannot_work_is_refused_before_any_training(adapt, tmp_path, monkeypatch, capsys):
    assert "needs LABELS" in adapt("--folds", 2)[1]["message"]
    assert "needs LABELS" in adapt("--from", "imagenet")[1]["message"]
    assert "Give LABELS" in adapt("--grades", "kl")[1]["message"]
    monkeypatch.setattr(adapting, "FEWEST_SUBJECTS", 30)
    assert "8 subject(s)" in adapt()[1]["message"]
    assert main(["train", "--out", str(tmp_path / "model")]) == 2 and "Give LABELS" in capsys.readouterr().err
    assert not list(tmp_path.glob("model*"))
