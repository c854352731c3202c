"""Runs that fail or go on, and how far a model, a look and a self-made label are trusted."""

import json
import os
import re
import shutil

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from released import unpack
from safetensors.torch import load_file, save
from training.kites import NAMES, recipe

from KneeLandmarksLib import InputError, Model
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.geometry import Pose, Window, transform
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.core.shapes import ShapeModel
from KneeLandmarksLib.files.atomic import write_bytes, write_text
from KneeLandmarksLib.inference.card import Card, read_card
from KneeLandmarksLib.inference.looks import Look, Sighting, weigh
from KneeLandmarksLib.inference.placing import Fit, doubt_of
from KneeLandmarksLib.inference.proposals import Proposal
from KneeLandmarksLib.training.folders import Folders
from KneeLandmarksLib.training.landmarks import self_labelling
from KneeLandmarksLib.training.landmarks.calibration import calibrated
from KneeLandmarksLib.training.landmarks.dataset import LabelledPoints
from KneeLandmarksLib.training.landmarks.last_look import choose_look
from KneeLandmarksLib.training.landmarks.recipe import LandmarkRecipe
from KneeLandmarksLib.training.landmarks.stages import Stages
from KneeLandmarksLib.training.landmarks.starting_point import StartingPoint
from KneeLandmarksLib.training.landmarks.steady_labels import trust_of
from KneeLandmarksLib.training.landmarks.validation import LabelledFit, verdict
from KneeLandmarksLib.training.recipe import RECIPES, Phase, Recipe
from KneeLandmarksLib.training.run import train
from KneeLandmarksLib.training.runner.checkpoints import PhaseState
from KneeLandmarksLib.training.runner.task import Fold
from KneeLandmarksLib.training.watching import state_of

POSE = Pose(200, 200, 100)
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
CARD = Card("square", Scheme(NAMES, sided=False), Window(64, 64, 1.2), ShapeModel(SQUARE, np.zeros((0, 8))))


def held_out(unit, expected=0.01, sighting=None):
    example = LabelledPoints(None, "", False, transform(POSE.unit_to_image, SQUARE), None, 1.0, False)
    fit = Fit(transform(POSE.unit_to_image, unit), np.full(4, expected), POSE, False, -9.0)
    return LabelledFit(example, fit, 4, 5.0, sighting)


def test_a_run_without_time_fails_names_the_cause_and_is_continued_from_its_validated_weights(
    few_labels, tmp_path, capsys
):
    path, out = recipe(tmp_path, 50, 50, 2), tmp_path / "model"
    path.write_text(path.read_text() + "all_labels = true")
    call = list(map(str, ["train", few_labels, "--out", out, "--from", "scratch", "--recipe", path]))
    assert main([*call, "--minutes", "0.01"]) == 1
    assert "only 3 of the recipe's 102 steps" in (said := capsys.readouterr().err) and "--continue" in said
    first = read_card(out)
    assert first.untested and first.about["failure"] in (out / "training.html").read_text().replace("&#39;", "'")

    start, folders = StartingPoint.of(out, continued=True), Folders.of(out)
    validated, final = (
        load_file(f / "placer.safetensors")["heatmaps"] for f in (start.weights_folder(folders, 0), out)
    )
    assert not torch.equal(validated, final) and not start.has_learnt_held_out(folders)
    shutil.rmtree(folders.private)
    recipe(tmp_path)
    main([*call, "--continue", "--progress", "json"])
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["steps"] == 6
    about = read_card(out).about
    assert (about["started_from"], about["continued_from"]) == ("scratch", first.identity)
    assert about["held_out_learnt_before"]
    assert Model.load(out / "earlier" / first.identity).identity == first.identity


def test_a_released_model_is_continued_only_with_its_own_points(few_labels, tmp_path):
    (folder := tmp_path / "released").mkdir()
    unpack(folder)
    before = read_card(folder / "model")
    with pytest.raises(InputError, match="other points"):
        train(few_labels, folder / "model", continued=True)
    text, side = few_labels.read_text(), "right" * before.scheme.sided
    for ours, theirs in zip(NAMES, before.scheme.landmarks, strict=True):
        text = text.replace(f",,{ours},", f",{side},{theirs},")
    few_labels.write_text(text)
    (tmp_path / "short.toml").write_text("[[phase]]\nnetwork = 'placer'\nsteps = 1\nbatch_size = 2\nrate = [1e-3, 0]")
    # That version left the worst cases, and the weights that it had validated, in the model's folder.
    model, page = folder / "model", "<h2>Worst cases</h2><figcaption>Jane Roe.png</figcaption>"
    for path in (model / "training.html", model / "earlier" / "first" / "training.html"):
        write_text(path, page)
    for path in model.glob("*.safetensors"):
        weights = {name: 0 * tensor + 7 if name == "error_bias" else tensor for name, tensor in load_file(path).items()}
        write_bytes(model / "checkpoints" / "validated" / path.name, save(weights))
    after = train(few_labels, model, continued=True, recipe=tmp_path / "short.toml")
    assert load_file(model / "placer.safetensors")["error_bias"].tolist() == pytest.approx([7] * 4, abs=0.01)
    assert not (model / "checkpoints").exists() and not any("Roe" in p.read_text() for p in model.rglob("*.html"))
    assert [path.read_text() for path in (folder / "model.private" / "earlier").iterdir()] == [page] * 2
    assert (after.window, after.about["continued_from"]) == (before.window, before.identity)
    assert after.networks["placer"].sha256 != before.networks["placer"].sha256


def test_a_run_that_version_0_2_0_left_goes_on_from_its_checkpoints_and_their_crops_are_deleted(labels, tmp_path):
    for path in tmp_path.rglob("*.png"):
        os.utime(path, (1e9, 1e9))
    out, phases = tmp_path / "model", []
    options = {"recipe": recipe(tmp_path), "start": "scratch", "unlabelled": [tmp_path / "unlabelled"]}
    # These are the names that it gave the first two phases of this very run.
    stages, position = (
        Stages.untrained(CARD.scheme, LandmarkRecipe.read(options["recipe"])),
        '{"done": 1, "losses": [1, 1]}',
    )
    for name, network in (("1-finder-148f634e0b", stages.finder), ("2-placer-da61590ca2", stages.placer)):
        write_bytes(out / "checkpoints" / f"{name}.safetensors", save(network.state_dict(), {"position": position}))
    write_bytes(out / "checkpoints" / "images-0" / "crop.npy", b"")
    assert state_of(out) == "stopped"
    train(labels, out, progress=lambda *_, phase, **__: phases.append(phase), **options)
    assert phases == [3, 3] and all(path.is_file() for path in out.iterdir())


def test_one_label_gives_an_untested_model_through_every_phase_of_the_default_recipe(labels, tmp_path):
    labels.write_text("\n".join(labels.read_text().splitlines()[:5]))
    text = re.sub(
        r"(?m)^steps = \d+\n(batch_size = \d+\n)?",
        "steps = 1\nbatch_size = 2\n",
        (RECIPES / "default.toml").read_text(),
    )
    (tmp_path / "short.toml").write_text(text)
    card = train(
        labels,
        tmp_path / "model",
        recipe=tmp_path / "short.toml",
        start="scratch",
        unlabelled=[tmp_path / "unlabelled"],
    )
    assert card.untested and card.about["validation"]["held_out"] == 0
    assert (card.about["steps"], card.about["unlabelled_read"]) == (9, 6)


def test_a_recipe_that_would_validate_an_untrained_network_is_refused(labels, tmp_path):
    (tmp_path / "r.toml").write_text("[[phase]]\nnetwork = 'placer'\nsteps = 1\nrate = [1e-3, 0]\nall_labels = true")
    with pytest.raises(InputError, match="untrained placer"):
        train(labels, tmp_path / "model", recipe=tmp_path / "r.toml", start="scratch")


@pytest.mark.parametrize(
    ("offset", "tried", "losses", "cause"),
    [
        (0.01, 3, [1.0] * 13, None),
        (0.01, 5, [1.0] * 3000, "finds 2 of the 5.*labels"),
        (0.1, 2, [1.0] * 3000, "14 % of"),
        (0.1, 2, [np.nan] * 3000, "rates are too high"),
    ],
)
def test_a_failure_is_told_by_the_result_and_explained_by_the_run(offset, tried, losses, cause):
    fold = Fold(None, 0, [], [], deadline=0.0, states=[PhaseState(1, losses)])
    planned = Recipe("long", (Phase("placer", (1, 0), 3000),))
    failure = verdict([held_out(SQUARE + offset)] * 2, tried, [fold], planned).get("failure")
    assert re.search(cause, failure) if cause else failure is None


@pytest.mark.parametrize(("unlabelled", "most_flagged"), [(0, 0.08), (28, 0.04)])
def test_few_held_out_fits_seldom_give_a_limit_that_flags_usual_fits(unlabelled, most_flagged):
    rng, flagged = np.random.default_rng(0), []

    def usual():
        expected = 0.005 * rng.lognormal(0, 0.35)
        return held_out(SQUARE + rng.normal(0, expected, (4, 2)), expected)

    for _ in range(40):
        card = calibrated(CARD, [usual(), usual()], [(usual().fit, 5.0) for _ in range(unlabelled)], None)
        flagged += [doubt_of(usual().fit, card) > 1 for _ in range(20)]
        assert doubt_of(held_out(SQUARE, 0.03).fit, card) > 1
    assert np.mean(flagged) < most_flagged


def test_a_look_moves_a_point_onto_an_edge_and_not_along_it():
    sighting = Sighting(np.array([[(0.02, 0.02)]]), np.array([[np.diag([1e-7, 1.0])]]))
    points, _ = weigh(np.zeros((1, 2)), sighting, Look(("a",), 64, (0.4,), (0.02,)))
    assert points[0] == pytest.approx((0.02, 0), abs=1e-4)


@pytest.mark.parametrize(
    ("noise", "kept"), [((0.002,) * 4, NAMES), ((0.002, 0.002, 0.002, 0.1), NAMES[:3]), ((0.2,) * 4, None)]
)
def test_a_last_look_is_kept_only_at_the_points_where_it_helps(noise, kept):
    rng, covariances = np.random.default_rng(0), np.tile(1e-5 * np.eye(2), (1, 4, 1, 1))
    covariances[0, 3] *= 10
    found = [
        held_out(
            SQUARE + rng.normal(0, 0.02, (4, 2)),
            sighting=Sighting((SQUARE + rng.normal(0, 1, (4, 2)) * np.array(noise)[:, None])[None], covariances),
        )
        for _ in range(30)
    ]
    look, after = choose_look(Look(NAMES, 64, (0.2,) * 4, (0.0,) * 4), found)
    assert (look and look.landmarks) == kept
    assert (np.mean([each.errors for each in after]) < 0.7 * np.mean([each.errors for each in found])) == bool(kept)


def test_self_made_labels_are_kept_only_if_steady_and_plausible():
    rng = np.random.default_rng(0)
    shapes = rng.normal(0, 0.3, (12, 2)) * rng.normal(1, 0.1, (60, 1, 2)) + rng.normal(0, 0.003, (60, 12, 2))
    scatter = rng.uniform(0.004, 0.006, (60, 12))
    shapes[0, 5] += 0.1
    scatter[1] *= 4
    scatter[:, 7] *= 10
    trust = trust_of(shapes, scatter)
    assert not trust[:2].any()
    assert trust[:, 7].mean() > 0.6


@pytest.mark.parametrize(
    ("logits", "count", "chosen", "decoys"),
    [
        ((3.9, 3.8, 0.8, -0.1), None, 2, 2),
        ((3.9, 2.0, 0.8), None, 1, None),
        ((1.0,), None, 0, None),
        ((1.0, 0.2), 1, 1, 1),
    ],
)
def test_a_young_finders_decoys_do_not_cost_an_image_and_a_doubt_costs_only_its_background(
    monkeypatch, logits, count, chosen, decoys
):
    proposals = [Proposal(Pose(200 * place, 0, 50), logit, 0, 0, 0) for place, logit in enumerate(logits)]
    monkeypatch.setattr(self_labelling, "survey", lambda *_: proposals)
    monkeypatch.setattr(self_labelling, "inspect", lambda film, model, candidate: candidate)
    structures, others = self_labelling.select_detections(None, CARD, count, 4.0)
    assert (len(structures), others and len(others)) == (chosen, decoys)
