"""The Train section. One real run of a few steps is stopped, and resumed in another Python."""

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image, ImageDraw

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.training.watching import state_of

PHASE = '[[phase]]\nnetwork = "{}"\nsteps = {}\nbatch_size = 2\nrate = [1e-3, 1e-4]\n'


@pytest.fixture
def ui(app, panel, tmp_path, monkeypatch):
    """The form, filled in for four kites."""
    rows = ["image,landmark,x_px,y_px"]
    for number in range(4):
        points = np.random.default_rng(number).normal([(60, 30), (90, 55), (60, 100), (30, 55)], 3)
        picture = Image.new("L", (128, 128), 50)
        ImageDraw.Draw(picture).polygon(points.ravel().tolist(), fill=190)
        picture.save(tmp_path / f"{number}.png")
        rows += [f"{number}.png,{name},{x:.2f},{y:.2f}" for name, (x, y) in zip("abcd", points, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "recipe.toml").write_text(f"crop_pixels = 4096\n{PHASE.format('finder', 2)}{PHASE.format('placer', 2)}")
    ui = panel.training.ui
    paths = {ui.labelsPath: "labels.csv", ui.outputPath: "kites", ui.recipePath: "recipe.toml"}
    for edit, name in paths.items():
        edit.setCurrentPath(str(tmp_path / name))
    for edit in (ui.unlabelledPath, ui.pythonPath):
        edit.setCurrentPath("")
    ui.recipeBox.setCurrentIndex(ui.recipeBox.count - 1)
    ui.startBox.setCurrentIndex(3)
    ui.deviceBox.setCurrentIndex(1)
    ui.minutesBox.setValue(0)
    ui.pairsEdit.setText("b = d")
    at_start = sys.modules["qt"].QProcessEnvironment.systemEnvironment()
    monkeypatch.setattr(app, "startupEnvironment", lambda: at_start, raising=False)
    return ui


def train(app, ui):
    app.click(ui.trainButton)
    app.wait_until(lambda: ui.trainButton.enabled, 600)
    return ui.messageLabel.text


@pytest.mark.skipif(not find_spec("monai"), reason="needs the `train` extra")
def test_a_run_is_stopped_resumed_in_another_python_and_says_that_it_failed(app, panel, ui, tmp_path):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    app.click(ui.trainButton)
    app.wait_until(lambda: state_of(tmp_path / "kites") == "stopped" or ui.trainButton.enabled, 600)
    app.click(ui.stopButton)
    app.wait_until(lambda: ui.trainButton.enabled)
    assert ui.trainButton.text == "Resume" and ui.curveLabel.visible and "Stopped" in ui.messageLabel.text
    (checkpoint,) = (tmp_path / "kites.private" / "checkpoints").glob("1-*")
    # Only a run that takes up this checkpoint counts its one further step.
    with safe_open(checkpoint, "np") as file:
        position = json.loads(file.metadata()["position"])
    position["losses"].append(1.0)
    save_file(load_file(checkpoint), checkpoint, {"position": json.dumps(position)})

    ui.pythonPath.setCurrentPath(sys.executable)
    message = train(app, ui)
    assert "does not work" in message and "only 5 steps" in message and "Train further" in message
    assert not checkpoint.exists() and not app.questions
    assert ui.continueButton.visible and panel.training.models.row.isHidden()
    assert "already holds a model" in train(app, ui)


@pytest.mark.skipif(not find_spec("monai"), reason="needs the `train` extra")
def test_a_point_that_is_taught_on_knees_is_detected_beside_the_widths_and_can_be_dragged(app, panel, ui, tmp_path):
    knees, rows = detect(bundled.SAMPLE), ["image,landmark,x_px,y_px"]
    gaps = [knee.points_px[knee.scheme.rows(("F14", "T7"))].mean(axis=0) for knee in knees]
    for number in range(3):
        Image.fromarray(read_radiograph(bundled.SAMPLE).pixels[10 * number :]).save(tmp_path / f"{number}.tif")
        x, y = gaps[number % 2] - (0, 10 * number)
        rows.append(f"{number}.tif,gap,{x},{y}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "recipe.toml").write_text(f"[adding]\nsteps = 10\nsteps_per_point = 0\n{PHASE.format('placer', 2)}")
    ui.startBox.setCurrentIndex(0)
    ui.pairsEdit.setText("")
    assert "is trained" in train(app, ui)
    app.click(ui.useButton)
    volume = app.read_volume(bundled.SAMPLE)
    app.click(panel.detect.ui.detectButton)
    app.wait_until(lambda: panel.detect.ui.detectButton.enabled)
    for limb, knee, gap in zip(panel.record.limbs, knees, gaps, strict=True):
        assert limb.knee.landmarks_px["gap"] == pytest.approx(gap, abs=2)
        assert limb.knee.measurements == pytest.approx(knee.measurements, abs=0.01)
    points = panel.logic.point_lists(volume)[0]
    panel.detect.select(panel.record.limbs[0].id)
    app.view.drag(points.GetNthControlPointPositionWorld(points.GetControlPointIndexByLabel("gap")), (30, 0))
    assert list(panel.record.limbs[0].decisions.edits) == ["gap"]


@pytest.mark.skipif(os.name == "nt", reason="the other Python is a shell script")
def test_a_model_is_trained_further_and_offered_in_detect(app, panel, ui, tmp_path):
    shutil.copytree(bundled.MODEL, tmp_path / "kites", ignore=shutil.ignore_patterns("*.safetensors"))
    done = {"event": "done", "held_out": 2, "found": 2, "mean_error_px": 1.5, "mean_error_mm": None, "failure": None}
    done |= {"added_points": [], "doubtful_points": [], "text": "It found both."}
    (python := tmp_path / "python").write_text(
        f"#!/bin/sh\necho \"$@\" > '{tmp_path}/call'\necho '{json.dumps(done)}'\n"
    )
    python.chmod(0o755)
    ui.pythonPath.setCurrentPath(str(python))
    ui.startBox.setCurrentIndex(0)
    app.click(ui.continueButton)
    app.wait_until(lambda: ui.trainButton.enabled)
    call = (tmp_path / "call").read_text().split()
    assert "--continue" in call and "--from" not in call and "kites is trained" in ui.messageLabel.text
    models = panel.training.models
    panel.pages["Film"].choose()
    assert models.box.visible and models.box.itemText(1).startswith("kites") and panel.logic.model_folder is None
    app.click(ui.useButton)
    assert panel.logic.model_folder == tmp_path / "kites" and models.box.currentIndex == 1
    models.box.setCurrentIndex(0)
    models.box.activated.emit(0)
    assert panel.logic.model_folder is None


@pytest.mark.skipif(os.name == "nt", reason="the other Python is a shell script")
def test_adapting_needs_only_films_and_tells_its_gain_or_its_refusal(app, panel, ui, tmp_path):
    def adapt(event, then=""):
        python.write_text(f"#!/bin/sh\necho \"$@\" > '{tmp_path}/call'\n{then}\necho '{json.dumps(event)}'\n")
        python.chmod(0o755)
        app.click(ui.adaptButton)
        app.wait_until(lambda: ui.adaptButton.enabled)
        return ui.messageLabel.text

    ui.pythonPath.setCurrentPath(str(python := tmp_path / "python"))
    ui.startBox.setCurrentIndex(0)
    assert not ui.adaptButton.enabled
    ui.unlabelledPath.setCurrentPath(str(tmp_path))
    assert adapt({"event": "error", "message": "No model was written."}) == "No model was written."
    call = (tmp_path / "call").read_text().split()
    assert call[1:6] == ["train", "--out", str(tmp_path / "kites"), "--unlabelled", str(tmp_path)]
    assert not {"--recipe", "--pairs"} & set(call)
    reading = json.dumps({"event": "progress", "done": 30, "total": 1000})
    writing = f"echo '{reading}'; cp -r '{bundled.MODEL}' '{tmp_path}/kites'"
    message = adapt({"event": "done", "text": "It is steadier."}, writing)
    assert ui.progressBar.value == 30
    assert "kites is trained" in message and "It is steadier." in message and ui.useButton.visible


@pytest.mark.skipif(os.name == "nt", reason="the other Python is a shell script")
def test_another_python_gets_none_of_slicers_variables_and_its_failure_is_shown(app, ui, tmp_path, monkeypatch):
    monkeypatch.setenv("SLICER_HOME", "set by Slicer's launcher")
    (python := tmp_path / "my python").write_text('#!/bin/sh\necho "no torch here [$SLICER_HOME] $2" >&2\nexit 3\n')
    ui.pythonPath.setCurrentPath(str(python))
    assert "could not be started" in train(app, ui)
    python.chmod(0o755)
    assert train(app, ui) == "Training ended with status 3.\nno torch here [] train"
    python.write_text('#!/bin/sh\necho \'{"event": "error", "message": "20 faults"}\'\nseq 20\nexit 2\n')
    assert train(app, ui) == "20 faults"


def test_torch_comes_from_the_pytorch_extension_after_asking_and_before_the_rest(app, panel, ui, monkeypatch):
    setup, calls = sys.modules["KneeLandmarksSlicer.training_setup"], []
    lacking = [Requirement("torch>=2.5"), Requirement("monai")]
    monkeypatch.setattr(setup.packages, "missing", lambda extra="": list(lacking) if extra else [])
    monkeypatch.setattr(setup, "metadata", SimpleNamespace(distributions=lambda name: []))
    monkeypatch.setattr(panel.setup, "is_ready", lambda then, extra="": calls.append((extra, len(lacking))))
    assert "Extensions Manager" in train(app, ui)

    class PyTorchUtilsLogic:
        def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
            calls.append(f"torch{torchVersionRequirement}")
            del lacking[0]

    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=PyTorchUtilsLogic))
    app.agree = False
    train(app, ui)
    assert len(app.questions) == 1 and not calls
    app.agree = True
    train(app, ui)
    assert calls == ["torch>=2.5", ("train", 1)]


@pytest.mark.parametrize(
    ("platform", "folder", "versions"),
    [
        ("win32", "C:/Slicer/lib/Python/Lib/site-packages", ">=2.7"),
        (
            "win32",
            "C:/Users/annabel.lee/AppData/Local/slicer.org/3D Slicer 5.12.2/lib/Python/Lib/site-packages",
            "<2.13",
        ),
        ("linux", "/long" * 30, ">=2.7"),
    ],
)
def test_windows_gets_no_torch_whose_paths_would_be_too_long(panel, monkeypatch, platform, folder, versions):
    setup = sys.modules["KneeLandmarksSlicer.training_setup"]
    monkeypatch.setattr(setup, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(setup, "_site_packages", lambda: Path(folder))
    assert setup._versions(">=2.7").endswith(versions)


def test_half_a_torch_is_removed_after_asking_and_a_whole_one_never(app, panel, tmp_path, monkeypatch):
    setup = sys.modules["KneeLandmarksSlicer.training_setup"]
    monkeypatch.setattr(setup, "_site_packages", lambda: tmp_path)
    monkeypatch.setattr(setup.packages, "missing", lambda extra="": [])
    for name in ("torch", "torch-2.13.0+cu130.dist-info", "torchvision"):
        (tmp_path / name).mkdir()
    (record := tmp_path / "torch-2.13.0+cu130.dist-info" / "RECORD").touch()
    assert setup.ensure_torch() and not app.questions
    record.unlink()
    app.agree = False
    assert not setup.ensure_torch() and (tmp_path / "torch").exists()
    app.agree = True
    assert setup.ensure_torch()
    assert [path.name for path in tmp_path.glob("torch*")] == ["torchvision"]
