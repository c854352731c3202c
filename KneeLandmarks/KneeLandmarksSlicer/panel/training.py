"""Run the `train` command in a child process, and follow it."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import qt

from KneeLandmarksLib.frontend import InputError, recipes_without_outlines
from KneeLandmarksLib.training import watching

from .. import LAUNCHER, training_setup
from ..background.process import Event, Process
from .detect import DetectSection
from .labelling import LabellingSection
from .section import DOUBTFUL, GOOD, PanelState, Section, choose_folders, guarded, on_path_changed, path_of, show_text
from .trained_models import TrainedModels
from .training_curve import draw_curves

# In the order of the form's lists. After the last start comes a model folder. The first leaves it to the command.
_STARTS = ("", "bundled", "imagenet", "scratch")
_DEVICES = (None, "cpu", "cuda", "mps")
_PYTHON_SETTING = "KneeLandmarks/TrainingPython"


class TrainingSection(Section):
    """Resume is the same call again: the command finds its own checkpoints. Train further adds `--continue`.

    Adapt is the same command without labels.
    """

    form = "Training"

    def __init__(self, panel: PanelState, labelling: LabellingSection, detect: DetectSection) -> None:
        super().__init__(panel)
        self._labelling = labelling
        ui = self.ui
        self.models = TrainedModels(panel)
        detect.widget.layout().insertWidget(1, self.models.row)
        labelling.on_opened = self.offer_labels
        self._process: Process | None = None
        self._progress, self._out = watching.Progress(), Path()
        self._finished: Event | None = None
        self._stopping = self._installing = self._adapting = False
        self._stage = self._refusal = ""
        self._phase: tuple[int, int] | None = None
        self._offered: tuple[Path | None, Path | None] = None, None
        self._clock = qt.QTimer()
        self._clock.timeout.connect(self._show_progress)
        self._recipes = recipes_without_outlines()
        ui.recipeBox.addItems([*self._recipes, "A file of my own"])
        choose_folders(ui.unlabelledPath, ui.outputPath, ui.startPath)
        ui.pythonPath.setCurrentPath(qt.QSettings().value(_PYTHON_SETTING) or "")
        for edit in (ui.labelsPath, ui.unlabelledPath, ui.outputPath):
            on_path_changed(edit, self.on_option)
        for box in (ui.recipeBox, ui.startBox):
            box.currentIndexChanged.connect(self.on_option)
        ui.folderButton.clicked.connect(self._on_folder)
        ui.trainButton.clicked.connect(self._on_train)
        ui.adaptButton.clicked.connect(self._on_adapt)
        ui.continueButton.clicked.connect(self._on_continue)
        ui.stopButton.clicked.connect(self._on_stop)
        ui.useButton.clicked.connect(self._on_use)
        ui.reportButton.clicked.connect(self._on_report)

    def offer_labels(self, labels: Path, images: Path | None) -> None:
        """Fill in the folder that is being labelled, unless the user has chosen other labels."""
        if path_of(self.ui.labelsPath) in (None, self._offered[0]):
            self.ui.labelsPath.setCurrentPath(str(labels))
            if path_of(self.ui.unlabelledPath) in (None, self._offered[1]):
                self.ui.unlabelledPath.setCurrentPath(str(images or ""))
            self._offered = labels, images

    def refresh(self) -> None:
        ui, out, idle = self.ui, path_of(self.ui.outputPath), not (self._process or self._installing)
        state = watching.state_of(out) if out else "new"
        ui.settingsBox.setEnabled(idle)
        ui.moreBox.setEnabled(idle)
        ui.recipePath.setVisible(ui.recipeBox.currentIndex == len(self._recipes))
        ui.startPath.setVisible(ui.startBox.currentIndex == len(_STARTS))
        stopped, adapting = state == "stopped" and idle, self._adapting or not path_of(ui.labelsPath)
        ui.trainButton.setText("Resume" if stopped and not adapting else "Train")
        ui.adaptButton.setText("Resume" if stopped and adapting else "Adapt without labels")
        ui.adaptButton.setEnabled(idle and bool(out and path_of(ui.unlabelledPath)))
        ui.trainButton.setEnabled(idle and bool(out and path_of(ui.labelsPath)))
        ui.busyRow.setVisible(self._process is not None)
        ui.stopButton.setEnabled(not self._stopping)
        ui.resultRow.setVisible(state == "finished" and idle)
        ui.continueButton.setEnabled(bool(path_of(ui.labelsPath)))
        ui.useButton.setEnabled(out != self.logic.model_folder)
        ui.curveLabel.setVisible(out == self._out and any(self._progress.phases))
        show_text(ui.stageLabel, self._stage if self._process else "")
        self.models.refresh()

    def cleanup(self) -> None:
        self._clock.stop()
        if self._process:
            self._process.abandon()

    def _arguments(self, labels: Path | None, out: Path, continued: bool) -> list[str]:
        ui = self.ui
        recipe = [*self._recipes, path_of(ui.recipePath)][ui.recipeBox.currentIndex]
        start = [*_STARTS, path_of(ui.startPath)][ui.startBox.currentIndex]
        if recipe is None or start is None:
            raise InputError("Choose the model to start from." if recipe else "Choose the recipe's file.")
        options = {
            "--out": out,
            "--unlabelled": path_of(ui.unlabelledPath),
            "--recipe": labels and recipe,
            "--pairs": labels and ui.pairsEdit.text.strip(),
            "--from": start,
            "--minutes": ui.minutesBox.value,
            "--device": _DEVICES[ui.deviceBox.currentIndex],
            "--progress": "json",
        }
        words = [str(word) for name, value in options.items() if value for word in (name, value)]
        return [str(LAUNCHER), "train", *[str(labels)] * bool(labels), *words, *["--continue"] * continued]

    def _on_folder(self, *_: object) -> None:
        if path := qt.QFileDialog.getExistingDirectory(self.widget, "Folder of labels"):
            self.ui.labelsPath.setCurrentPath(path)

    @guarded
    def _on_train(self, *_: object) -> None:
        self._start(self._on_train)

    @guarded
    def _on_adapt(self, *_: object) -> None:
        self._start(self._on_adapt, adapting=True)

    @guarded
    def _on_continue(self, *_: object) -> None:
        self._start(self._on_continue, continued=True)

    def _start(self, again: Callable[[], None], *, continued: bool = False, adapting: bool = False) -> None:
        """`again` is called if packages had to be installed first."""
        ui = self.ui
        labels = None if adapting else path_of(ui.labelsPath)
        out, python = path_of(ui.outputPath), path_of(ui.pythonPath)
        if self._process or self._installing or not ((labels or adapting) and out):
            return
        self.say("")
        self._labelling.save()
        # Said now, and not after a download of gigabytes.
        if labels and not labels.exists():
            raise InputError(f"{labels} does not exist. Finish labelling some images first.")
        if watching.state_of(out) == "finished" and not continued:
            further = "" if adapting else ", or press Train further"
            raise InputError(f"{out} already holds a model, and is left as it is. Choose another folder{further}.")
        arguments = self._arguments(labels, out, continued)
        if python:
            arguments = training_setup.in_other_python(python, arguments)
        elif not (self._has_torch() and self.panel.has_packages(again, "train")):
            return
        qt.QSettings().setValue(_PYTHON_SETTING, str(python or ""))
        if out != self._out or watching.state_of(out) != "stopped":
            self._progress, self._phase = watching.Progress(), None
        self._out, self._finished, self._stopping, self._stage = out, None, False, "Starting..."
        self._refusal, self._adapting = "", adapting
        self._progress.start(time.monotonic(), ui.minutesBox.value)
        self._process = Process(arguments, self._on_event, self._on_exit)
        self._clock.start(1000)
        self._show_progress()

    def _has_torch(self) -> bool:
        # The installer lets Slicer take clicks while it runs.
        self._installing = True
        self.panel.refresh()
        try:
            return training_setup.ensure_torch()
        finally:
            self._installing = False

    def _on_event(self, event: Event) -> None:
        if event["event"] == "progress" and "phase" in event:
            self._on_step(event)
        elif event["event"] == "progress" and not self._stopping:
            self._progress.done, self._stage = max(self._progress.done, event["done"]), "Reading the images."
        elif event["event"] == "done":
            self._finished = event
        elif event["event"] == "error":
            self._refusal = event["message"]

    def _on_step(self, event: Event) -> None:
        if (phase := (event["fold"], event["phase"])) != self._phase:
            self._phase = phase
            self._progress.begin_phase()
        self._progress.add(time.monotonic(), event["done"], event["loss"])
        if not self._stopping:
            self._stage = f"Phase {event['phase']}: training the {event['network']} network."
        if size := event.get("reduced_batch_size"):
            self.say(f"Memory ran out, so training goes on with batches of {size}.", DOUBTFUL)

    def _show_progress(self, *_: object) -> None:
        ui, progress = self.ui, self._progress
        ui.progressBar.setValue(progress.done)
        left = watching.time_left_text(progress.seconds_left(time.monotonic()))
        ui.progressBar.setFormat(f"%p%, {left}" if progress.done < watching.WHOLE else "Checking the model")
        self.refresh()
        draw_curves(ui.curveLabel, progress.curves())

    @guarded
    def _on_stop(self, *_: object) -> None:
        if self._process:
            self._stopping, self._stage = True, "Stopping..."
            self._process.stop()

    @guarded
    def _on_exit(self, status: int) -> None:
        process, self._process = self._process, None
        self._clock.stop()
        self._show_progress()
        finished = self._finished
        if finished and finished.get("failure"):
            self.fail(f"{finished['failure']} Press Train further to go on from here.")
        elif finished:
            self.models.add(self._out)
            sound = self._adapting or (
                finished["found"] == finished["held_out"] > 0 and not finished["doubtful_points"]
            )
            colour = GOOD if sound else DOUBTFUL
            self.say(f"{self._out.name} is trained, and listed under Detect. {finished['text']}", colour)
        elif self._refusal:
            self.fail(self._refusal)
        elif not self._stopping:
            self.fail(f"Training ended with status {status}.\n{process.output_tail if process else ''}".strip())
        elif watching.state_of(self._out) == "stopped":
            given = "the films" if self._adapting else "the labels or the recipe"
            self.say(f"Stopped. Resume goes on from the last checkpoint, unless {given} change.")
        elif watching.state_of(self._out) == "finished":
            self.say("Stopped. The model is as it was, and Train further goes on from the last checkpoint.")
        else:
            self.say("Stopped.")

    @guarded
    def _on_use(self, *_: object) -> None:
        self.logic.model_folder = path_of(self.ui.outputPath)
        self.say("Detect, Batch and the guesses for labelling now use this model.")

    def _on_report(self, *_: object) -> None:
        if out := path_of(self.ui.outputPath):
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(watching.page_of(out))))
