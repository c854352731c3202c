"""A section that runs a command of the library in a child process, to fill a results folder."""

from __future__ import annotations

from pathlib import Path

import qt

from ..background.process import Event, Process, command_line
from .review import ReviewSection
from .section import DOUBTFUL, PanelState, Section, choose_folders, guarded, on_path_changed, path_of


class CommandSection(Section):
    """Shows the command that a subclass builds from its form, runs it, and leads on to its results."""

    def __init__(self, panel: PanelState, review: ReviewSection) -> None:
        super().__init__(panel)
        ui, self._review = self.ui, review
        self._process: Process | None = None
        self._summary, self._cancelled = "", False
        choose_folders(ui.inputPath, ui.outputPath)
        on_path_changed(ui.inputPath, self.on_option)
        on_path_changed(ui.outputPath, self.on_option)
        ui.runButton.clicked.connect(self._on_run)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.copyButton.clicked.connect(self._on_copy)
        ui.reportButton.clicked.connect(self._on_report)
        ui.reviewButton.clicked.connect(self._on_review)

    def arguments(self) -> list[str]:
        """Python's arguments for the form as it stands; none while something is missing."""
        raise NotImplementedError

    def key(self) -> Path | None:
        """The results folder's key, if the user has named one."""
        return None

    def begin(self) -> list[str]:
        """Prepare a run, and return its arguments."""
        return self.arguments()

    def end(self) -> None:
        """Clear away what `begin` has made."""

    def refresh(self) -> None:
        ui, arguments, out = self.ui, self.arguments(), path_of(self.ui.outputPath)
        command = command_line(arguments) if arguments else ""
        if ui.commandEdit.toPlainText() != command:
            ui.commandEdit.setPlainText(command)
        ui.commandRow.setVisible(bool(arguments))
        ui.runButton.setEnabled(bool(arguments) and self._process is None)
        ui.busyRow.setVisible(self._process is not None)
        ui.cancelButton.setEnabled(not self._cancelled)
        finished = out is not None and (out / "report.html").is_file()
        ui.reportButton.setEnabled(finished)
        ui.reviewButton.setEnabled(finished)

    def cleanup(self) -> None:
        if self._process:
            self._process.abandon()
        self.end()

    def on_option(self, *_: object) -> None:
        """A field of the form has changed."""
        self.panel.refresh()

    @guarded
    def _on_run(self, *_: object) -> None:
        if self._process is None and self.arguments() and self.panel.has_packages(self._on_run):
            self._summary, self._cancelled = "", False
            self.ui.progressBar.setRange(0, 0)
            self.say("")
            self._process = Process([*self.begin(), "--progress", "json"], self._on_event, self._on_exit)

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
        if self._summary:
            self.say(self._summary, DOUBTFUL if status else "")
        elif self._cancelled:
            self.say(f"Stopped. Finished images are kept, and {self.ui.runButton.text} does the rest.")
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
