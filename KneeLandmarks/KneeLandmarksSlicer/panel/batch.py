"""Run the `detect` command on a cohort, in a child process."""

from __future__ import annotations

import qt

from .. import LAUNCHER
from ..background.process import Event, Process, command_line
from .options import SIDES
from .review import ReviewSection
from .section import DOUBTFUL, PanelState, Section, choose_folders, guarded, on_path_changed, path_of


class BatchSection(Section):
    """Builds a `detect` command from the form, shows it for copying, and runs it."""

    form = "Batch"

    def __init__(self, panel: PanelState, review: ReviewSection) -> None:
        super().__init__(panel)
        self._review = review
        ui = self.ui
        self._process: Process | None = None
        self._summary, self._cancelled = "", False
        choose_folders(ui.inputPath, ui.outputPath)
        on_path_changed(ui.inputPath, self._on_option)
        on_path_changed(ui.outputPath, self._on_option)
        ui.spacingBox.valueChanged.connect(self._on_option)
        ui.magnificationBox.valueChanged.connect(self._on_option)
        ui.sideBox.currentIndexChanged.connect(self._on_option)
        ui.jobsBox.valueChanged.connect(self._on_option)
        ui.mirroredBox.toggled.connect(self._on_option)
        ui.anonymousBox.toggled.connect(self._on_option)
        ui.manifestButton.clicked.connect(self._on_manifest)
        ui.runButton.clicked.connect(self._on_run)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.copyButton.clicked.connect(self._on_copy)
        ui.reportButton.clicked.connect(self._on_report)
        ui.reviewButton.clicked.connect(self._on_review)

    def refresh(self) -> None:
        ui, arguments, out = self.ui, self._arguments(), path_of(self.ui.outputPath)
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

    def _arguments(self) -> list[str]:
        ui = self.ui
        images, out = path_of(ui.inputPath), path_of(ui.outputPath)
        if not (images and out):
            return []
        options = {
            "--spacing": ui.spacingBox.value,
            "--magnification": ui.magnificationBox.value > 1 and ui.magnificationBox.value,
            "--side": SIDES[ui.sideBox.currentIndex],
            "--model": self.logic.model_folder,
            "--jobs": ui.jobsBox.value,
        }
        words = [str(word) for name, value in options.items() if value for word in (name, value)]
        switches = {"--mirrored": ui.mirroredBox, "--anonymous": ui.anonymousBox}
        words += [name for name, box in switches.items() if box.checked]
        return [str(LAUNCHER), "detect", str(images), "--out", str(out), *words]

    def _on_option(self, *_: object) -> None:
        self.panel.refresh()

    def _on_manifest(self, *_: object) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Manifest", "", "Tables (*.csv *.tsv *.txt *.xlsx)"):
            self.ui.inputPath.setCurrentPath(path)

    @guarded
    def _on_run(self, *_: object) -> None:
        if self._process is None and self._arguments() and self.panel.has_packages(self._on_run):
            self._summary, self._cancelled = "", False
            self.ui.progressBar.setRange(0, 0)
            self.say("")
            self._process = Process([*self._arguments(), "--progress", "json"], self._on_event, self._on_exit)

    def _on_event(self, event: Event) -> None:
        if event["event"] == "progress":
            self.on_progress(event)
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
        if self._summary:
            self.say(self._summary, DOUBTFUL if status else "")
        elif self._cancelled:
            self.say("Stopped. Finished images are kept, and Run batch does the rest.")
        else:
            self.fail((process and process.last_words) or f"The batch ended without a message ({status}).")

    def _on_copy(self, *_: object) -> None:
        qt.QApplication.clipboard().setText(self.ui.commandEdit.toPlainText())

    def _on_report(self, *_: object) -> None:
        if out := path_of(self.ui.outputPath):
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(out / "report.html")))

    def _on_review(self, *_: object) -> None:
        self.ui.group.collapsed = True
        self._review.open(path_of(self.ui.outputPath))
