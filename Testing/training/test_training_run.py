"""Whole runs on a made-up structure: a bright kite whose four corners are the landmarks."""

import re

import numpy as np
import pytest
from PIL import Image, ImageOps

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from training.kites import NAMES, kite, recipe

from KneeLandmarksLib import InputError, Model, bundled, detect
from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.card import Card
from KneeLandmarksLib.training.landmarks.dataset import for_both_stages, read_dataset
from KneeLandmarksLib.training.landmarks.fold import LandmarkFold
from KneeLandmarksLib.training.landmarks.layout import fit_frame, infer_polarity
from KneeLandmarksLib.training.landmarks.placer import PlacerObjective
from KneeLandmarksLib.training.landmarks.recipe import LandmarkRecipe
from KneeLandmarksLib.training.landmarks.stages import Stages
from KneeLandmarksLib.training.landmarks.starting_point import StartingPoint
from KneeLandmarksLib.training.recipe import RECIPES
from KneeLandmarksLib.training.run import train


def test_another_scheme_is_learnt_to_well_under_the_error_of_its_mean_shape(labels, tmp_path):
    call = ["train", labels, "--out", tmp_path / "kites", "--unlabelled", tmp_path / "unlabelled", "--from", "scratch"]
    assert main([*map(str, call), "--recipe", str(recipe(tmp_path, 220, 130, 40)), "--device", "cpu"]) == 0

    model, rng = Model.load(tmp_path / "kites"), np.random.default_rng(1)
    assert model.card.about["started_from"] == "scratch"
    errors, mean_shape_errors = [], []
    for _ in range(10):
        pixels, points = kite(rng)
        (found,) = detect(pixels, model=model)
        assert (tuple(found.landmarks_px), found.side, found.measurements) == (NAMES, None, {})
        errors.append(np.linalg.norm(found.points_px - points, axis=1).mean())
        pose = model.card.shapes.pose(points, mirrored=False)
        mean_shape_errors.append(
            np.linalg.norm(pose.to_unit(points) - model.card.shapes.mean, axis=1).mean() * pose.width
        )
    assert np.mean(errors) < 0.5 * np.mean(mean_shape_errors)


def test_a_seed_reproduces_even_across_a_stop_and_a_finished_model_is_kept(few_labels, tmp_path):
    options = {"recipe": recipe(tmp_path), "start": "scratch", "device": "cpu"}
    unbroken = train(few_labels, tmp_path / "a", **options)

    calls = []

    def stop_in_the_second_phase(done, total, *, fold, phase, network, loss):
        calls.append((fold, phase, network))
        if len(calls) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(few_labels, tmp_path / "b", progress=stop_in_the_second_phase, **options)
    with pytest.raises(InputError, match="not a model folder"):
        Model.load(tmp_path / "b")
    resumed = train(few_labels, tmp_path / "b", progress=stop_in_the_second_phase, **options)
    assert calls == [(1, 1, "finder")] * 2 + [(1, 2, "placer")] * 3 + [(1, 3, "placer")] * 2
    assert resumed.settings_hash == unbroken.settings_hash

    with pytest.raises(InputError, match="already holds a model"):
        train(few_labels, tmp_path / "a", **options)


def test_test_rows_and_held_out_subjects_are_trained_on_nowhere(labels, tmp_path, monkeypatch):
    rows = [f"{n}.png,s{n // 2},{'test' if n < 4 else 'train'}" for n in range(24)]
    (tmp_path / "images.csv").write_text("\n".join(["image,subject,split", *rows]))
    # One image of each subject is labelled, and both are offered without labels.
    header, *points = labels.read_text().splitlines()
    labels.write_text("\n".join([header, *(row for row in points if int(row.partition(".")[0]) % 2)]))

    def look_and_stop(own, phase):
        raise KeyboardInterrupt(own)

    monkeypatch.setattr(LandmarkFold, "objective", look_and_stop)
    with pytest.raises(KeyboardInterrupt) as stop:
        train(labels, tmp_path / "model", unlabelled=[tmp_path / "images.csv"], start="scratch")
    (own,) = stop.value.args
    training, held_out, unlabelled = (
        {e.subject for e in part} for part in (own.fold.training, own.fold.held_out, own.unlabelled)
    )
    assert len(held_out) == 3 and training == unlabelled == {f"s{n}" for n in range(2, 12)} - held_out


@pytest.mark.parametrize("folds", [1, 2])
def test_held_out_labels_are_learnt_only_after_validation_and_by_no_fold(labels, tmp_path, monkeypatch, folds):
    events, score = [], PlacerObjective.loss
    monkeypatch.setattr(
        PlacerObjective, "loss", lambda task, *rest: events.append(len(task.labelled)) or score(task, *rest)
    )
    monkeypatch.setattr(
        "KneeLandmarksLib.training.landmarks.fold.validate_example", lambda *_: events.append("validated")
    )
    path = recipe(tmp_path, 1, 1, 1)
    path.write_text(path.read_text() + "all_labels = true")
    card = train(labels, tmp_path / "model", recipe=path, start="scratch", folds=folds)
    # Each kite is there twice, once mirrored.
    assert events == ([40, *["validated"] * 4, 48] if folds == 1 else [24, 24, *["validated"] * 12] * 2)
    assert card.about["held_out_learnt_after_validation"] == (folds == 1)
    assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize(("start", "frozen"), [("bundled", True), ("scratch", False)])
def test_only_a_pretrained_stem_is_frozen(start, frozen):
    scheme = Scheme(NAMES, sided=False)
    stages = Stages.untrained(scheme, LandmarkRecipe.read("default"))
    stages.start_from(origin := StartingPoint.of(start), origin.folder, scheme, freeze_stem=True)
    assert stages.placer.encoder.conv1.weight.requires_grad != frozen


def test_a_split_holds_wherever_it_is_written(labels, tmp_path):
    header, *rows = labels.read_text().splitlines()
    marked = [f"{row},{'test' if row.startswith('3.png') else 'train'}" for row in rows]
    labels.write_text("\n".join([f"{header},Split", *marked]))
    elsewhere = tmp_path / "other" / "films"
    elsewhere.parent.mkdir()
    (tmp_path / "unlabelled").rename(elsewhere)
    (elsewhere.parent / "images.csv").write_text("image,split\nfilms/0.png,test\nfilms/1.png,train")
    data = read_dataset(labels, [], [elsewhere])
    assert {e.image.stem for e in data.labelled} == {str(n) for n in range(24)} - {"3"}
    assert [item.path.stem for item in data.unlabelled] == list("12345")


def test_negatives_among_the_labelled_images_are_found(labels, tmp_path):
    for name in ("2.png", "7.png"):
        ImageOps.invert(Image.open(tmp_path / name)).save(tmp_path / name)
    data = read_dataset(labels)
    shapes, window = fit_frame(data.labelled, data.scheme, LandmarkRecipe.read("default"))
    settled = infer_polarity(data.labelled, Card("kites", data.scheme, window, shapes))
    assert [e.image.name for e in settled if e.inverted] == ["2.png", "7.png"]


def test_an_untrained_model_calls_nothing_ok(few_labels, tmp_path):
    train(few_labels, tmp_path / "model", recipe=recipe(tmp_path), start="scratch")
    model = Model.load(tmp_path / "model")
    (found,) = analyse(read_radiograph(tmp_path / "0.png"), model, near_px=(90, 90)).knees
    assert found.status == "review" and found.doubt < 100


def test_a_label_just_outside_its_image_is_missing_and_a_single_point_only_marks_a_place(labels, caplog):
    labels.write_text(labels.read_text() + "5.png,,port,-6,20\nunlabelled/0.png,,tip,90,40\n")
    data = for_both_stages(read_dataset(labels))
    assert "port of 5.png" in caplog.text and "1 structure(s) with a single point" in caplog.text
    assert len(data.labelled) == 24
    assert np.isnan(data.labelled[5].points_px[:, 0]).tolist() == [False, False, False, True]


def test_a_label_far_outside_its_image_stops_the_run_before_it_starts(labels, tmp_path):
    labels.write_text(labels.read_text() + "5.png,,port,900,20\n")
    with pytest.raises(InputError, match=r"5\.png.*port"):
        train(labels, tmp_path / "model", start="scratch")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("pairs", "cause"), [("port", "two names"), ("port=bow", "names bow"), ("port=starboard; tip=port", "two pairs")]
)
def test_a_bad_pair_stops_the_run_before_it_starts(labels, tmp_path, capsys, pairs, cause):
    assert main(["train", str(labels), "--out", str(tmp_path / "model"), "--pairs", pairs]) == 2
    assert cause in capsys.readouterr().err


def test_folds_hold_each_subject_out_once_and_the_model_is_their_mean(few_labels, tmp_path):
    card = train(few_labels, tmp_path / "model", recipe=recipe(tmp_path), start="scratch", folds=2, device="cpu")
    assert card.about["validation"]["held_out"] == 4
    crop = np.random.default_rng(0).random(card.window.shape, dtype=np.float32)
    both, first, second = (
        Model.load(tmp_path / "model" / name).run_placer(crop)[0] for name in ("", "fold-1", "fold-2")
    )
    assert both == pytest.approx((first + second) / 2, abs=1e-3)
    assert not np.allclose(first, second, atol=1e-3)
    assert card.identity in (tmp_path / "model" / "training.html").read_text()


def test_a_kept_state_takes_turns_with_the_final_one(few_labels, tmp_path):
    phase = "[[phase]]\nnetwork = 'placer'\nsteps = 2\nbatch_size = 2\nrate = [1e-2, 1e-2]\n"
    crop, points = np.random.default_rng(0).random((32, 32), dtype=np.float32), {}
    for name, phases in {"early": phase, "final": 2 * phase, "both": f"{phase}keep = true\n{phase}"}.items():
        (tmp_path / "recipe.toml").write_text(f"crop_pixels = 1024\n{phases}")
        train(few_labels, tmp_path / name, recipe=tmp_path / "recipe.toml", start="scratch", device="cpu")
        points[name] = np.array([Model.load(tmp_path / name).run_placer(crop, early=e)[0] for e in (True, False)])
    assert points["both"] == pytest.approx(np.array([points["early"][0], points["final"][1]]), abs=1e-4)
    assert not np.allclose(*points["both"], atol=1e-2)


def test_kneel_plus_runs_when_scaled_down(few_labels, tmp_path):
    text = (RECIPES / "kneel-plus.toml").read_text()
    for setting, value in {"crop_pixels": 4096, "width": 4, "depth": 2, "steps": 2, "epochs": 1}.items():
        text = re.sub(rf"(?m)^{setting} = \d+", f"{setting} = {value}", text)
    (tmp_path / "small.toml").write_text(text)
    unlabelled = [tmp_path / "unlabelled"]
    card = train(few_labels, tmp_path / "model", recipe=tmp_path / "small.toml", start="scratch", unlabelled=unlabelled)
    points, _, _ = Model.load(tmp_path / "model").run_placer(np.eye(64, dtype=np.float32))
    assert (card.window.shape, points.shape) == ((64, 64), (4, 2))
    assert np.isfinite(points).all()


@pytest.mark.parametrize("anonymous", [False, True])
def test_a_results_folder_teaches_only_what_is_ok_or_was_reviewed(tmp_path, anonymous):
    for name in "abc":
        (tmp_path / f"{name}.dcm").write_bytes(bundled.SAMPLE.read_bytes())
    # A pixel size of 5 mm flags both knees of a film.
    (tmp_path / "films.csv").write_text("image,subject,spacing_mm\na.dcm,p,\nb.dcm,q,5\nc.dcm,r,5")
    detect_cohort([tmp_path / "films.csv"], tmp_path / "results", jobs=1, anonymous=anonymous)
    with Review(tmp_path / "results", reviewer="AB") as review:
        flagged = sorted(item.key for item in review.queue(sample=0))
        for key in flagged[:3]:
            review.accept(key)
    data = read_dataset(tmp_path / "results")
    examples = data.labelled
    assert data.scheme.landmarks == KNEE_LANDMARKS
    if not anonymous:
        assert read_dataset(tmp_path / "results" / "markups").scheme.landmarks == KNEE_LANDMARKS
    p, q = ("subject_0001", "subject_0002") if anonymous else ("p", "q")
    assert [(each.image.name, each.subject) for each in examples] == [("a.dcm", p)] * 2 + [("b.dcm", q)] * 2
