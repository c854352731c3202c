import json
import shutil

import numpy as np
import pytest
import torch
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
from KneeLandmarksLib.training.margins.fitting import MarginTask
from KneeLandmarksLib.training.margins.network import MarginNetwork
from KneeLandmarksLib.training.margins.run import gap_error_mm
from KneeLandmarksLib.training.margins.samples import ROW_MM, Sample, narrowed, warped
from KneeLandmarksLib.training.weights import load_compact

LOWERED_MM = 0.8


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
    load_compact(network, bundled.MODEL / "margins.safetensors")
    return network


def test_examples_carry_a_readers_margins_with_bone_bright(results, network):
    reviewed, other = read_examples([results], {})
    assert (reviewed.reviewed, other.reviewed) == (True, False)
    assert [sample.lateral for sample in reviewed.samples + other.samples] == [False, False, True]
    assert gap_error_mm(network, other.samples) < 0.06
    assert gap_error_mm(network, reviewed.samples) == pytest.approx(LOWERED_MM, abs=0.15)


def test_the_network_moves_toward_a_readers_margins(results, network):
    samples, rng = next(read_examples([results], {})).samples, np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(20):
        optimiser.zero_grad()
        MarginTask(samples, np.ones(1), settling=True).loss(network, rng, 4, torch.device("cpu")).backward()
        optimiser.step()
    assert gap_error_mm(network, samples) < LOWERED_MM / 2


@pytest.mark.parametrize("seed", range(4))
def test_targets_stay_on_their_edges_when_a_sample_is_narrowed_and_warped(seed):
    rows, columns = np.indices((112, 136), np.float32)
    femur, tibia = 45 - 0.002 * (columns[0] - 60) ** 2, 66 + 0.02 * columns[0]
    view = np.clip(0.5 + (femur - rows) / 3, 0, 1) + np.clip(0.5 + (rows - tibia) / 3, 0, 1)
    sample, rng = Sample(view, np.array([femur, tibia, tibia]), np.ones((3, 136)), False), np.random.default_rng(seed)
    sample = warped(narrowed(sample, rng), rng)
    gap = sample.curves[1] - sample.curves[0]
    assert gap.min() * ROW_MM < 2.5
    assert (1 - sample.view).sum(axis=0) == pytest.approx(gap, abs=0.1)


def test_the_command_writes_a_model_with_its_own_networks_and_identity(results, tmp_path, capsys):
    (table := results.parent / "findings.csv").write_text("image,hardware,growth_plates\nfilm.png,no,\n")
    command = ["train-margins", str(results), "--out", str(tmp_path / "model"), "--findings", str(table)]
    assert main([*command, "--minutes", "0.02", "--progress", "json"]) == 0
    done, model = json.loads(capsys.readouterr().out.splitlines()[-1]), Model.load(tmp_path / "model")
    assert (done["compartments"], done["reviewed"]) == (3, 1)
    assert done["model"] == model.identity != Model.load().identity
    assert (tmp_path / "model" / "surroundings.onnx").exists()
    own, usual = (detect(bundled.SAMPLE, model=each)[0].measurements["jsw_x250_mm"] for each in (model, None))
    assert 0 < abs(own - usual) < 1.5

    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err


def test_a_damaged_margin_network_is_named(tmp_path):
    folder = shutil.copytree(bundled.MODEL, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "margins.onnx").write_bytes(b"not a graph")
    with pytest.raises(InputError, match=r"margins\.onnx is damaged"):
        Model.load(folder)
