"""Run the `study` command on a hospital's export or on Slicer's DICOM database, in a child process."""

from __future__ import annotations

import csv
import tempfile
from pathlib import Path

import slicer

from KneeLandmarksLib.frontend import InputError

from .. import LAUNCHER
from .command import CommandSection
from .reading import ReadingSection
from .review import ReviewSection
from .section import PanelState, choose_new_or_existing_file, guarded, on_path_changed, path_of

# In the order of the form's list.
_FOLDER, _DATABASE = range(2)


class StudySection(CommandSection):
    """The database's files are too many for a command line, so the command gets a manifest of them."""

    form = "Study"

    def __init__(self, panel: PanelState, review: ReviewSection, reading: ReadingSection) -> None:
        super().__init__(panel, review)
        ui, self._reading = self.ui, reading
        # It holds paths, which may name patients, and is removed when the run ends.
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        choose_new_or_existing_file(ui.keyPath)
        for edit in (ui.manifestPath, ui.keyPath):
            on_path_changed(edit, self.on_option)
        ui.sourceBox.currentIndexChanged.connect(self.on_option)
        ui.visitsEdit.textChanged.connect(self.on_option)
        ui.magnificationBox.toggled.connect(self.on_option)
        ui.readButton.clicked.connect(self._on_read)

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        ui.inputPath.setVisible(ui.sourceBox.currentIndex == _FOLDER)
        ui.readButton.setEnabled(ui.reportButton.enabled)
        if ui.sourceBox.currentIndex == _DATABASE:
            ui.commandRow.setVisible(False)

    def arguments(self) -> list[str]:
        ui = self.ui
        export, out = path_of(ui.inputPath) if ui.sourceBox.currentIndex == _FOLDER else None, path_of(ui.outputPath)
        inputs = [str(path) for path in (export, path_of(ui.manifestPath)) if path]
        if not (out and (inputs or ui.sourceBox.currentIndex == _DATABASE)):
            return []
        options = {
            "--visits": ui.visitsEdit.text.strip(),
            "--key": self.key(),
            "--model": self.logic.model_folder,
            "--measurements": self.logic.measurements_file(),
        }
        words = [f"{name}={value}" for name, value in options.items() if value]
        words += ["--file-magnification"] if ui.magnificationBox.checked else []
        return [str(LAUNCHER), "study", "--out", str(out), *words, *inputs]

    def key(self) -> Path | None:
        return path_of(self.ui.keyPath)

    def begin(self) -> list[str]:
        if self.ui.sourceBox.currentIndex != _DATABASE:
            return self.arguments()
        database = getattr(slicer, "dicomDatabase", None)
        files = [name for name in database.allFiles() if name] if database is not None and database.isOpen else []
        if not files:
            raise InputError("Slicer's DICOM database is empty. Import the films in the DICOM module first.")
        self._scratch = tempfile.TemporaryDirectory(prefix="KneeLandmarks-")
        manifest = Path(self._scratch.name) / "database.csv"
        with manifest.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([name] for name in ("image", *files))
        return [*self.arguments(), str(manifest)]

    def end(self) -> None:
        scratch, self._scratch = self._scratch, None
        if scratch:
            scratch.cleanup()

    @guarded
    def _on_read(self, *_: object) -> None:
        if out := path_of(self.ui.outputPath):
            self.ui.group.collapsed = True
            self._reading.offer(out, self.key())
