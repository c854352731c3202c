"""The Train section. One real run of a few steps is stopped, and resumed in another Python."""

import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image, ImageDraw

from KneeLandmarksLib.labelling.runs import state_of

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
    ui.startBox.setCurrentIndex(2)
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
def test_a_run_is_stopped_resumed_in_another_python_and_offered_in_detect(app, panel, ui, tmp_path):
    app.click(ui.trainButton)
    app.wait_until(lambda: state_of(tmp_path / "kites") == "stopped" or ui.trainButton.enabled, 600)
    app.click(ui.stopButton)
    app.wait_until(lambda: ui.trainButton.enabled)
    assert ui.trainButton.text == "Resume" and ui.curveLabel.visible and "Stopped" in ui.messageLabel.text
    (checkpoint,) = (tmp_path / "kites" / "checkpoints").glob("1-*")
    written = checkpoint.stat().st_mtime_ns

    ui.pythonPath.setCurrentPath(sys.executable)
    assert "kites is trained" in train(app, ui)
    assert checkpoint.stat().st_mtime_ns == written and not app.questions
    models = panel.training.models
    assert models.box.visible and models.box.itemText(1).startswith("kites") and panel.logic.model_folder is None
    app.click(ui.useButton)
    assert panel.logic.model_folder == tmp_path / "kites" and models.box.currentIndex == 1
    assert "already holds a model" in train(app, ui)
    models.box.setCurrentIndex(0)
    models.box.activated.emit(0)
    assert panel.logic.model_folder is None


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
