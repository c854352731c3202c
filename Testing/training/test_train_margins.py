import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from knees import altered
from PIL import Image

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee import Margins
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.training.margins.examples import read_examples
from KneeLandmarksLib.training.margins.network import MarginNetwork
from KneeLandmarksLib.training.margins.objective import MarginObjective
from KneeLandmarksLib.training.margins.own_labels import with_own_labels
from KneeLandmarksLib.training.margins.task import MarginRecipe, MarginTask, gap_error_mm
from KneeLandmarksLib.training.recipe import Appearance
from KneeLandmarksLib.training.runner.examples import StoredImage
from KneeLandmarksLib.training.transforms.compartments import ROW_MM, Compartment, narrowed, warped
from KneeLandmarksLib.training.weights import load_matching

LOWERED_MM = 0.8
SHORT = """
[[phase]]
network = "margins"
steps = 40
batch_size = 4
rate = [2e-3, 1e-3]
settling = true
[[phase]]
network = "surroundings"
steps = 1
batch_size = 4
rate = [1e-4, 0]
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The sample as a negative. One knee is accepted with a lower tibial margin, and its lateral half is rejected."""
    folder, radiograph = tmp_path_factory.mktemp("margins"), read_radiograph(bundled.SAMPLE)
    size_mm = radiograph.spacing.x_mm
    Image.fromarray(np.rint(255 - 255 * stretch(radiograph.pixels, 0)).astype(np.uint8)).save(folder / "film.png")
    main(["detect", str(folder / "film.png"), "--out", str(folder / "out"), "--spacing", str(size_mm), "--jobs", "1"])
    with Review(folder / "out") as review:
        key = min(item.key for item in review.items())
        knee = review.load(key).knee
        margins = Margins(knee.margins.femur_px, np.add(knee.margins.tibia_px, (0, LOWERED_MM / size_mm)))
        review.save(key, altered(knee, margins=margins))
        review.accept(key)
        review.reject(key, compartment="lateral")
    return folder / "out"


@pytest.fixture
def network():
    network = MarginNetwork()
    load_matching(network, bundled.MODEL / "margins.safetensors")
    return network


def examples_of(results, cache):
    return list(read_examples([results], {}, SimpleNamespace(gathering=iter, images=cache)))


def test_examples_carry_a_readers_margins_with_bone_bright(results, network, tmp_path):
    reviewed, other = sorted(examples_of(results, tmp_path), key=lambda knee: not knee.reviewed)
    assert (reviewed.reviewed, reviewed.sides, other.reviewed, other.sides) == (True, (0,), False, (0, 1))
    assert gap_error_mm(network, [other]) < 0.06
    assert gap_error_mm(network, [reviewed]) == pytest.approx(LOWERED_MM, abs=0.15)


def test_the_network_keeps_its_doubt_of_its_own_margins_and_has_none_of_a_readers(results, network, tmp_path):
    reviewed, clear = sorted(examples_of(results, tmp_path), key=lambda knee: not knee.reviewed)
    rng = np.random.default_rng(0)
    only_grain = replace(clear, views=StoredImage.keep(rng.normal(size=clear.views.pixels.shape), tmp_path))
    sds, errors = [], []
    for knee in (reviewed, clear, only_grain):
        own = with_own_labels(knee, network, rng)
        batch = MarginObjective([(own, 0)], np.ones(1), Appearance(), 0.0).batch(rng, 4)
        sds.append(np.median(batch["target_sds"][:, 1, 10:40]))
        errors.append(np.median(batch["target_errors"][:, 0, 10:40]))
    assert sds[0] == pytest.approx(0.8) and sds[1] < 1.2 and sds[2] > 2
    assert errors[0] == 0 < errors[1] < errors[2]
    moved = with_own_labels(clear, network, rng).curves[:2, 0, 32:96] - clear.curves[:2, 0, 32:96]
    assert np.abs(moved).mean() * ROW_MM < 0.05


def test_a_subjects_films_are_held_out_together_and_a_test_film_is_not_used(results, tmp_path):
    film = np.array(Image.open(results.parent / "film.png"))
    for number in range(5):
        Image.fromarray(film[number:]).save(tmp_path / f"{number}.png")
    rows = [f"{number}.png,{'AABBC'[number]},{'test' * (number == 4)}" for number in range(5)]
    (tmp_path / "films.csv").write_text("\n".join(["image,subject,split", *rows]))
    main(["detect", str(tmp_path / "films.csv"), "--out", str(tmp_path / "out"), "--jobs", "1"])
    knees = examples_of(tmp_path / "out", tmp_path)
    assert sorted(knee.subject for knee in knees) == list("AAAABBBB")
    assert MarginTask([], MarginRecipe.read("default")).held_out_subjects(knees, 0) in ([{"A"}], [{"B"}])


@pytest.mark.parametrize("seed", range(4))
def test_targets_stay_on_their_edges_when_a_sample_is_narrowed_and_warped(seed):
    rows, columns = np.indices((112, 136), np.float32)
    femur, tibia = 45 - 0.002 * (columns[0] - 60) ** 2, 66 + 0.02 * columns[0]
    view = np.clip(0.5 + (femur - rows) / 3, 0, 1) + np.clip(0.5 + (rows - tibia) / 3, 0, 1)
    sample, rng = (
        Compartment(view, np.array([femur, tibia, tibia]), np.ones((3, 136)), False),
        np.random.default_rng(seed),
    )
    sample = warped(narrowed(sample, rng), rng)
    gap = sample.curves[1] - sample.curves[0]
    assert gap.min() * ROW_MM < 2.5
    assert (1 - sample.view).sum(axis=0) == pytest.approx(gap, abs=0.1)


def test_a_paused_run_resumes_and_its_model_measures_as_the_reader_did(results, tmp_path, capsys):
    (table := results.parent / "findings.csv").write_text("image,hardware,growth_plates\nfilm.png,no,\n")
    # The sample's two knees look alike, so the other one would teach the opposite.
    results = shutil.copytree(results, results.with_name("one knee"))
    with Review(results) as review:
        review.reject(max(item.key for item in review.items()))
    (recipe := tmp_path / "short.toml").write_text(SHORT)
    command = ["train-margins", results, "--out", tmp_path / "model", "--findings", table, "--recipe", recipe]
    command = [*map(str, command), "--progress", "json", "--device", "cpu"]
    assert main([*command, "--pause-after", "1e-9"]) == 3 and main(command) == 0
    events = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [each["network"] for each in events if "loss" in each] == ["margins"] * 40 + ["surroundings"]
    done, model, usual = events[-1], Model.load(tmp_path / "model"), Model.load()
    assert (done["compartments"], done["reviewed"], done["model"]) == (1, 1, model.identity)
    changed = {name for name, entry in model.card.networks.items() if entry != usual.card.networks[name]}
    assert changed == {"margins", "surroundings"}

    after, before = (detect(bundled.SAMPLE, model=each)[0].measurements["jsw_x250_mm"] for each in (model, usual))
    assert after - before == pytest.approx(LOWERED_MM, rel=0.5)

    assert main(command) == 2
    assert "already holds a model" in capsys.readouterr().err


def test_a_damaged_margin_network_is_named(tmp_path):
    folder = shutil.copytree(bundled.MODEL, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "margins.onnx").write_bytes(b"not a graph")
    with pytest.raises(InputError, match=r"margins\.onnx is damaged"):
        Model.load(folder)
