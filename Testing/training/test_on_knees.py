"""Labels on knees build on the bundled model. The images are the synthetic sample, turned and shifted."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch", reason="needs the `train` extra")

from KneeLandmarksLib import InputError, Model, bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.sampling import sample, stretch
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.looks import Look
from KneeLandmarksLib.training.landmarks.basis import choose_basis
from KneeLandmarksLib.training.landmarks.dataset import read_dataset
from KneeLandmarksLib.training.landmarks.point_regression import fit_regression
from KneeLandmarksLib.training.landmarks.recipe import LandmarkRecipe
from KneeLandmarksLib.training.landmarks.starting_point import StartingPoint
from KneeLandmarksLib.training.run import train
from KneeLandmarksLib.training.watching import page_of

# In the knee's unit frame. The first lies outside stage 2's crop; on each film, a bead lies a little off its place.
OWN = {"bead": (-0.3, 0.4), "notch top": (0.0, -0.25)}
BEAD_SD = 0.03
SHORT = """
[adding]
steps = 120
steps_per_point = 0
batch_size = 8
rate = [6e-3, 1e-3]
[[phase]]
network = "finder"
steps = 2
rate = [1e-3, 0]
[[phase]]
network = "placer"
steps = 2
batch_size = 4
rate = [1e-3, 0]
"""


class Films:
    def __init__(self, folder):
        self.folder, self._pixels = folder, stretch(read_radiograph(bundled.SAMPLE).pixels)
        self._knees = detect(bundled.SAMPLE)
        (folder / "short.toml").write_text(SHORT)

    def make(self, number):
        """A film of one knee, its side, and its points."""
        rng, knee = np.random.default_rng(number), self._knees[number % 2]
        view = Pose(knee.pose.x, knee.pose.y, rng.uniform(1.1, 1.3), rng.normal(0, 0.05)).unit_to_image
        to_sample = view @ Pose(-150, -150, 1).unit_to_image
        unit = np.array([OWN["bead"] + rng.normal(0, BEAD_SD, 2), OWN["notch top"]])
        points = transform(np.linalg.inv(to_sample), [*knee.points_px, *transform(knee.pose.unit_to_image, unit)])
        pixels = 0.7 * sample(self._pixels, to_sample, (300, 300))
        pixels += 0.3 * np.exp(-np.square(np.indices((300, 300))[::-1].T - points[16]).sum(axis=2).T / 30)
        path = self.folder / f"{number}.png"
        Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).save(path)
        return path, knee.side, dict(zip((*KNEE_LANDMARKS, *OWN), points, strict=True))

    def labels(self, names, numbers=range(3), *, sides=True, renamed=None):
        rows = ["image,side,landmark,x_px,y_px"]
        for path, side, points in map(self.make, numbers):
            rows += [
                f"{path.name},{side * sides},{(renamed or {}).get(n, n)},{points[n][0]},{points[n][1]}" for n in names
            ]
        (self.folder / "labels.csv").write_text("\n".join(rows))
        return self.folder / "labels.csv"


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return Films(tmp_path_factory.mktemp("knees"))


@pytest.fixture(scope="module")
def mine(films):
    call = ["train", films.labels(OWN, range(4), sides=False), "--out", films.folder / "mine", "--bundle"]
    (films.folder / "own.csv").write_text("name,kind,point_1,point_2\nDrop,distance,T0,bead")
    call += ["--measurements", films.folder / "own.csv"]
    assert main([*map(str, call), "--recipe", str(films.folder / "short.toml"), "--progress", "none"]) == 0
    return films.folder / "mine"


def basis_of(labels, start=None):
    return choose_basis(start and StartingPoint.of(start), read_dataset(labels), LandmarkRecipe.read("default"))


def test_own_points_are_added_and_nothing_else_changes(films, mine):
    model, plain, errors = Model.load(mine), Model.load(), []
    assert model.scheme.landmarks == (*KNEE_LANDMARKS, *OWN)
    for path, side, points in map(films.make, range(10, 16)):
        ((knee,), (theirs,)) = detect(path, model=model), detect(path, model=plain)
        assert np.array_equal(knee.points_px[:16], theirs.points_px)
        assert knee.side == side and knee.measurements.items() > theirs.measurements.items()
        assert {"jsw_x250_share", "drop_px"} <= knee.measurements.keys()
        errors.append(np.linalg.norm(knee.points_px[16:] - [points[name] for name in OWN], axis=1) / knee.pose.width)
    # Without a look at the image, the bead would be off by 1.25 of its standard deviations.
    assert np.mean(errors, axis=0) == pytest.approx(0, abs=0.5 * BEAD_SD)


def test_the_models_folder_shows_and_names_no_image_and_the_private_one_has_the_worst_cases(films, mine):
    for path in filter(Path.is_file, mine.rglob("*")):
        assert not re.search(rb"\b[0-3]\.png|" + re.escape(films.folder.name.encode()), path.read_bytes()), path
    assert {path.suffix for path in mine.iterdir()} == {".json", ".onnx", ".safetensors", ".csv", ".md", ".html", ""}
    assert [path.name for path in mine.iterdir() if path.is_dir()] == ["bundle"]
    shared, private = (mine / "training.html").read_text(), page_of(mine).read_text()
    # Both have the curves and the errors' box plot.
    assert (shared.count("<img"), private.count("<img")) == (2, 2 + 4) and "3.png" in private
    assert (mine / re.search('href="(.*?)"', shared)[1]).samefile(page_of(mine))


def test_an_own_point_that_cannot_be_seen_is_doubtful(films, mine):
    path, _, points = films.make(20)
    pixels, (x, y) = np.array(Image.open(path)), points["bead"].astype(int)
    (clear,) = detect(pixels, model=mine)
    pixels[y - 30 : y + 50, max(x - 50, 0) : x + 50] = 90
    (hidden,), (theirs,) = detect(pixels, model=mine), detect(pixels)
    assert hidden.uncertainty_px[16] > 2 * BEAD_SD * hidden.pose.width > 2 * clear.uncertainty_px[16]
    assert hidden.doubt > 1 > max(clear.doubt, theirs.doubt)
    assert set(hidden.reasons) ^ set(theirs.reasons) == {"doubtful_added_point"}
    assert hidden.findings == {**theirs.findings, "added_points": ("doubtful_added_point",)}


def test_own_points_reach_the_tables_and_can_be_evaluated(films, mine, tmp_path):
    labels = films.labels(OWN, [30, 31])
    detect_cohort([films.folder / "30.png", films.folder / "31.png"], tmp_path, model=mine, spacing_mm=0.35, jobs=1)
    assert "jsw_x250_mm" in (tmp_path / "knees.csv").read_text()
    assert evaluate(tmp_path, labels).summary["landmarks"]["mean_mm"]["value"] < 1.5


def test_the_card_says_that_it_is_newer_and_a_swapped_network_is_refused(mine, tmp_path):
    assert json.loads((mine / "card.json").read_text())["format_version"] == 3
    for path in (*mine.glob("*.onnx"), mine / "card.json"):
        (tmp_path / path.name).write_bytes((mine / path.name.replace("added", "finder")).read_bytes())
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path)


def test_monai_loads_the_bundle_and_runs_its_detection(films, mine, tmp_path):
    import torch
    from monai import bundle

    network = bundle.load("bundle", bundle_dir=mine, workflow_type="inference", device="cpu").eval()
    model, (path, _, _) = Model.load(mine), films.make(40)
    (knee,) = detect(path, model=model)
    to_image = knee.pose.unit_to_image @ model.card.window.pixel_to_unit
    crop = stretch(sample(np.array(Image.open(path)), to_image, model.card.window.shape))
    placed = transform(to_image, network(torch.from_numpy(crop)[None, None])[0, :16].detach().numpy())
    assert np.abs(placed - knee.points_px[:16]).mean() < 1
    configs = mine / "bundle" / "configs"
    bundle.run(
        config_file=str(configs / "inference.json"),
        meta_file=str(configs / "metadata.json"),
        bundle_root=str(mine / "bundle"),
        dataset_dir=str(path),
        output_dir=str(tmp_path),
    )
    assert "notch top" in (tmp_path / "landmarks.csv").read_text()


@pytest.mark.parametrize("names", [KNEE_LANDMARKS, ("T0", "T8", "F12")])
def test_labels_of_its_own_landmarks_fine_tune_the_model_and_keep_its_finder_and_widths(films, tmp_path, names):
    card = train(films.labels(names, range(2)), tmp_path, recipe=films.folder / "short.toml")
    assert (card.about["started_from"], card.scheme) == (Model.load().identity, Model.load().scheme)
    assert (tmp_path / "finder.onnx").read_bytes() == (bundled.MODEL / "finder.onnx").read_bytes()
    for ours, theirs in zip(detect(bundled.SAMPLE, model=tmp_path), detect(bundled.SAMPLE), strict=True):
        assert ours.measurements["jsw_x250_mm"] == pytest.approx(theirs.measurements["jsw_x250_mm"], abs=0.1)


def test_a_recipe_of_look_phases_leaves_both_stages_and_their_limits_as_they_are(films, tmp_path, monkeypatch):
    monkeypatch.setattr("KneeLandmarksLib.training.landmarks.task.why_no_look", lambda *_: "")
    chosen = Look(("T4", "F9"), 64, (0.2, 0.2), (0.05, 0.05))
    monkeypatch.setattr("KneeLandmarksLib.training.landmarks.task.choose_look", lambda _, found: (chosen, found))
    (tmp_path / "look.toml").write_text("[[phase]]\nnetwork = 'look'\nsteps = 2\nrate = [1e-3, 0]")
    card = train(films.labels(KNEE_LANDMARKS, range(2)), tmp_path / "model", recipe=tmp_path / "look.toml")
    parent = Model.load().card
    assert (card.networks["placer"], card.calibration) == (parent.networks["placer"], parent.calibration)
    moved = detect(bundled.SAMPLE, model=tmp_path / "model")[0].points_px != detect(bundled.SAMPLE)[0].points_px
    assert np.array(KNEE_LANDMARKS)[moved.any(axis=1)].tolist() == ["T4", "F9"]


def test_only_the_new_among_mixed_labels_are_learnt_and_one_is_enough(films):
    basis = basis_of(films.labels(["T0", "bead", "T8"]))
    assert (basis.data.scheme.landmarks, len(basis.matches)) == (("bead",), 3)


def test_one_labelled_knee_gives_a_model_that_flags_every_knee(films, tmp_path):
    (tmp_path / "recipe.toml").write_text(SHORT.replace("120", "2"))
    train(films.labels(["bead"], [0]), tmp_path / "model", recipe=tmp_path / "recipe.toml")
    for ours, theirs in zip(detect(bundled.SAMPLE, model=tmp_path / "model"), detect(bundled.SAMPLE), strict=True):
        assert (ours.status, ours.reasons, ours.findings["kl"]) == ("review", ("doubtful_added_point",), ())
        assert ours.findings == {**theirs.findings, "added_points": ("doubtful_added_point",)}
        assert ours.measurements == theirs.measurements


def test_an_own_point_under_a_landmarks_name_is_refused(films):
    with pytest.raises(InputError, match="other names"):
        basis_of(films.labels(OWN, renamed={"bead": "T4"}))


@pytest.mark.parametrize("name", ["hip_centre", "Tibial_Shaft_Centre", "rim", "side"])
def test_an_own_point_under_a_name_of_the_results_is_refused(films, name):
    with pytest.raises(InputError, match=f"cannot be called '{name}'"):
        basis_of(films.labels(["bead"], [0], renamed={"bead": name}))


def test_a_new_knee_model_cannot_have_a_leg_point_but_a_hip_model_can(films):
    with pytest.raises(InputError, match="cannot be called 'hip_centre'"):
        basis_of(films.labels([*KNEE_LANDMARKS, "bead"], renamed={"bead": "hip_centre"}), "scratch")
    assert basis_of(films.labels(OWN, renamed={"bead": "hip_centre"}), "scratch").scheme.has(["hip_centre"])


def test_a_slip_is_left_out_and_points_that_change_sides_get_a_model_of_their_own(films, caplog):
    labels = films.labels(["T0", "T8"], range(4), sides=False, renamed={"T0": "outer", "T8": "inner"})
    header, *rows = labels.read_text().splitlines()

    def swapped(images):
        other = {"outer": "inner", "inner": "outer"}
        cells = [row.split(",") for row in rows]
        labels.write_text(
            "\n".join([header, *(",".join([*c[:2], other[c[2]], *c[3:]] if c[0] in images else c) for c in cells)])
        )
        return basis_of(labels)

    assert len(swapped({"1.png"}).matches) == 3 and "Left out outer of 1.png" in caplog.text
    assert swapped({"1.png", "3.png"}).parent is None and "no joint space" in caplog.text


def test_other_images_and_other_starts_use_nothing_of_the_bundled_model(films, labels):
    for basis in (basis_of(labels), basis_of(films.labels(OWN), "imagenet")):
        assert basis.start.name.startswith("imagenet") and basis.parent is None


@pytest.mark.parametrize("seed", range(5))
def test_a_guess_follows_any_turn_scale_and_shift_of_the_known_points(seed):
    rng = np.random.default_rng(seed)
    shape, point = rng.normal(0, 0.3, 20) + 0.3j * rng.normal(size=20), complex(*rng.normal(0, 0.6, 2))
    offset, weights = fit_regression(shape[None], np.array([point]), 10)
    factor, shift = complex(*rng.normal((1, 0), 0.2)), complex(*rng.normal(0, 1, 2))
    assert offset + weights @ (factor * shape + shift) == pytest.approx(factor * point + shift, abs=1e-6)


def test_the_midpoint_of_two_landmarks_is_recognised():
    rng = np.random.default_rng(0)
    known = rng.normal(0, 0.3, 20) + rng.normal(0, 0.02, (6, 20)) + 0.3j * rng.normal(size=20)
    offset, weights = fit_regression(known[:5], (known[:5, 2] + known[:5, 7]) / 2, 10)
    assert offset + weights @ known[5] == pytest.approx((known[5, 2] + known[5, 7]) / 2)
