"""A section that runs a command of the library in a child process, to fill a results folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import qt

from .. import LAUNCHER
from ..background.process import Event, Process, command_line
from .folder_options import Field, FolderOptions
from .review import ReviewSection
from .section import DOUBTFUL, PanelState, Section, choose_folders, guarded, on_path_changed, path_of


class CommandSection(Section):
    """Shows the command that a subclass builds from its form, runs it, and leads on to its results."""

    def __init__(self, panel: PanelState, review: ReviewSection) -> None:
        super().__init__(panel)
        ui, self._review = self.ui, review
        self._process: Process | None = None
        self._summary, self._cancelled = "", False
        self._button = ui.runButton
        self.options = FolderOptions(self.fields())
        self.options.model_box.toggled.connect(self.on_option)
        ui.body.layout().insertWidget(ui.body.layout().indexOf(ui.runButton), self.options.model_box)
        choose_folders(ui.inputPath, ui.outputPath)
        on_path_changed(ui.inputPath, self.on_option)
        on_path_changed(ui.outputPath, self.on_option)
        ui.runButton.clicked.connect(self._on_run)
        ui.updateButton.clicked.connect(self._on_update)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.copyButton.clicked.connect(self._on_copy)
        ui.reportButton.clicked.connect(self._on_report)
        ui.reviewButton.clicked.connect(self._on_review)

    @property
    def busy(self) -> bool:
        """Whether the folder is being changed."""
        return self._process is not None

    def fields(self) -> Mapping[str, Field]:
        """The form's fields for options that a folder remembers, by the library's keywords."""
        raise NotImplementedError

    def arguments(self) -> list[str]:
        """Python's arguments for the form as it stands; none while something is missing."""
        raise NotImplementedError

    def option_words(self) -> list[str]:
        """The arguments for those fields, the model and the own measurements, and for the key."""
        model = self.logic.model_folder
        # They are defined on the chosen model's points.
        table = self.logic.measurements_file() if self.options.uses(model) else None
        return [*self.options.words(), *[f"--measurements={table}"] * bool(table), *self._model_and_key()]

    def key(self) -> Path | None:
        """The results folder's key, if the user has named one."""
        return None

    def begin(self) -> list[str]:
        """Prepare a run, and return its arguments."""
        return self.arguments()

    def end(self) -> None:
        """Clear away what `begin` has made."""

    def refresh(self) -> None:
        ui, out = self.ui, path_of(self.ui.outputPath)
        self.options.refresh(out, self.key(), self.logic.model_folder)
        arguments = self.arguments()
        command = command_line(arguments) if arguments else ""
        if ui.commandEdit.toPlainText() != command:
            ui.commandEdit.setPlainText(command)
        ui.commandRow.setVisible(bool(arguments))
        ui.runButton.setEnabled(bool(arguments) and not self.busy)
        ui.busyRow.setVisible(self._process is not None)
        ui.cancelButton.setEnabled(not self._cancelled)
        finished = out is not None and (out / "report.html").is_file()
        ui.reportButton.setEnabled(finished)
        ui.reviewButton.setEnabled(finished)
        ui.updateButton.setEnabled(finished and not self.busy)

    def cleanup(self) -> None:
        if self._process:
            self._process.abandon()
        self.end()

    def on_option(self, *_: object) -> None:
        """A field of the form has changed."""
        self.panel.refresh()

    @guarded
    def _on_run(self, *_: object) -> None:
        if not self.busy and self.arguments() and self.panel.has_packages(self._on_run):
            self._start(self.begin(), self.ui.runButton)

    @guarded
    def _on_update(self, *_: object) -> None:
        if not self.busy and (out := path_of(self.ui.outputPath)) and self.panel.has_packages(self._on_update):
            self._start([str(LAUNCHER), "update", str(out), *self._model_and_key()], self.ui.updateButton)

    def _model_and_key(self) -> list[str]:
        return [*self.options.model_words(self.logic.model_folder), *[f"--key={self.key()}"] * bool(self.key())]

    def _start(self, arguments: list[str], button: Any) -> None:
        self._summary, self._cancelled, self._button = "", False, button
        self.ui.progressBar.setRange(0, 0)
        self.say("")
        self._process = Process([*arguments, "--progress", "json"], self._on_event, self._on_exit)

    def _on_event(self, event: Event) -> None:
        if event["event"] == "progress":
            self.on_progress({**event, "description": str(event.get("stage", event["description"])).capitalize()})
        elif event["event"] == "done":
            self._summary = event["text"]

    @guarded
    def _on_cancel(self, *_: object) -> None:
        if self._process:
            self._cancelled = True
            self._process.stop()
            self.say("Stopping...")

    @guarded
    def _on_exit(self, status: int) -> None:
        process, self._process = self._process, None
        self.end()
        self.options.after_run(finished=bool(self._summary) and self._button is self.ui.runButton)
        if self._summary:
            self.say(self._summary, DOUBTFUL if status else "")
        elif self._cancelled:
            self.say(f"Stopped. Finished images are kept, and {self._button.text} does the rest.")
        else:
            self.fail((process and process.output_tail) or f"The run ended without a message ({status}).")

    def _on_copy(self, *_: object) -> None:
        qt.QApplication.clipboard().setText(self.ui.commandEdit.toPlainText())

    def _on_report(self, *_: object) -> None:
        if out := path_of(self.ui.outputPath):
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(out / "report.html")))

    def _on_review(self, *_: object) -> None:
        self.ui.group.collapsed = True
        self._review.open(path_of(self.ui.outputPath), self.key())
