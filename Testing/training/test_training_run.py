"""Whole runs on a made-up structure: a bright kite whose four corners are the landmarks."""

import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw

pytest.importorskip("torch", reason="needs the `train` extra")

from KneeLandmarksLib import InputError, Model, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.training.dataset import read_dataset
from KneeLandmarksLib.training.run import train

NAMES = ("tip", "starboard", "tail", "port")
KITE = np.array([(0, -0.35), (0.4, -0.05), (0, 0.55), (-0.4, -0.05)])
RECIPE = """
crop_pixels = 4096
[[phase]]
network = "finder"
steps = {finder}
batch_size = 8
rate = [6e-3, 1e-4]
[[phase]]
network = "placer"
steps = {placer}
batch_size = 8
rate = [8e-3, 1e-3]
[[phase]]
network = "placer"
steps = {last}
batch_size = 8
rate = [2e-3, 0.0]
relabel = true
"""


def kite(rng):
    points = (KITE + rng.normal(0, 0.045, KITE.shape)) * rng.uniform(70, 100) + rng.uniform(70, 110, 2)
    large = Image.new("L", (720, 720), 50)
    ImageDraw.Draw(large).polygon((4 * points + 1.5).ravel().tolist(), fill=190)
    return (np.asarray(large.reduce(4)) + rng.normal(0, 6, (180, 180))).astype(np.uint8), points


@pytest.fixture
def labels(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "unlabelled").mkdir()
    with (tmp_path / "labels.csv").open("w", newline="") as table:
        writer = csv.writer(table)
        writer.writerow(["image", "side", "landmark", "x_px", "y_px"])
        for number in range(24):
            pixels, points = kite(rng)
            Image.fromarray(pixels).save(tmp_path / f"{number}.png")
            rows = [[f"{number}.png", "", name, *point] for name, point in zip(NAMES, points, strict=True)]
            writer.writerows(rows[:3] if number == 5 else rows)
    for number in range(6):
        Image.fromarray(kite(rng)[0]).save(tmp_path / "unlabelled" / f"{number}.png")
    return tmp_path / "labels.csv"


def recipe(folder, finder=2, placer=2, last=2):
    (folder / "recipe.toml").write_text(RECIPE.format(finder=finder, placer=placer, last=last))
    return folder / "recipe.toml"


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


def test_a_seed_reproduces_even_across_a_stop_and_a_finished_model_is_kept(labels, tmp_path):
    options = {"recipe": recipe(tmp_path), "start": "scratch", "device": "cpu"}
    unbroken = train(labels, tmp_path / "a", **options)

    calls = []

    def stop_in_the_second_phase(done, total, **_):
        calls.append(done)
        if len(calls) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(labels, tmp_path / "b", progress=stop_in_the_second_phase, **options)
    with pytest.raises(InputError, match="not a model folder"):
        Model.load(tmp_path / "b")
    resumed = train(labels, tmp_path / "b", progress=stop_in_the_second_phase, **options)
    assert len(calls) == 3 + 4
    assert resumed.digest == unbroken.digest

    with pytest.raises(InputError, match="already holds a model"):
        train(labels, tmp_path / "a", **options)


def test_test_rows_and_held_out_subjects_are_trained_on_nowhere(labels, tmp_path):
    rows = [f"{n}.png,s{n // 2},{'test' if n < 4 else 'train'}" for n in range(24)]
    (tmp_path / "images.csv").write_text("\n".join(["image,subject,split", *rows]))
    data = read_dataset(labels, [], [tmp_path], outline_names=(), spacing_mm=None, validation_share=0.3, seed=0)

    assert len(data.validation) == 6
    assert not {e.subject for e in data.training} & {e.subject for e in data.validation}
    used = {e.image for e in data.training} | {item.path for item in data.unlabelled}
    assert not used & ({tmp_path / f"{n}.png" for n in range(4)} | {e.image for e in data.validation})


def test_a_label_outside_its_image_stops_the_run_before_it_starts(labels, tmp_path):
    labels.write_text(labels.read_text() + "5.png,,port,900,20\n")
    with pytest.raises(InputError, match=r"5\.png.*port"):
        train(labels, tmp_path / "model", start="scratch")
    assert not (tmp_path / "model").exists()
