"""Run the `study` command on a hospital's export or on Slicer's DICOM database, in a child process."""

from __future__ import annotations

import csv
import tempfile
from pathlib import Path

import slicer

from KneeLandmarksLib.frontend import InputError

from .. import LAUNCHER
from ..background import tasks
from ..background.worker import Request, Worker
from .command import CommandSection
from .folder_options import Field, list_field, switch_field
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
        self._worker = Worker()
        # It holds paths, which may name patients, and is removed when the run ends.
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        choose_new_or_existing_file(ui.keyPath)
        for edit in (ui.manifestPath, ui.keyPath):
            on_path_changed(edit, self.on_option)
        ui.sourceBox.currentIndexChanged.connect(self.on_option)
        for edit in (ui.visitsEdit, ui.carryEdit, ui.withdrawEdit):
            edit.textChanged.connect(self.on_option)
        ui.magnificationBox.toggled.connect(self.on_option)
        ui.readButton.clicked.connect(self._on_read)
        ui.withdrawButton.clicked.connect(self._on_withdraw)

    @property
    def busy(self) -> bool:
        return super().busy or self._worker.busy

    def fields(self) -> dict[str, Field]:
        ui = self.ui
        return {
            "visits_months": list_field(ui.visitsEdit),
            "carry": list_field(ui.carryEdit),
            "file_magnification": switch_field(ui.magnificationBox),
        }

    def cleanup(self) -> None:
        self._worker.stop()
        super().cleanup()

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        ui.inputPath.setVisible(ui.sourceBox.currentIndex == _FOLDER)
        ui.readButton.setEnabled(ui.reportButton.enabled)
        ui.upkeepRow.setVisible(ui.reportButton.enabled)
        ui.withdrawButton.setEnabled(bool(ui.withdrawEdit.text.strip()) and not self.busy)
        if ui.sourceBox.currentIndex == _DATABASE:
            ui.commandRow.setVisible(False)

    def arguments(self) -> list[str]:
        ui = self.ui
        export, out = path_of(ui.inputPath) if ui.sourceBox.currentIndex == _FOLDER else None, path_of(ui.outputPath)
        inputs = [str(path) for path in (export, path_of(ui.manifestPath)) if path]
        if not (out and (inputs or ui.sourceBox.currentIndex == _DATABASE)):
            return []
        return [str(LAUNCHER), "study", "--out", str(out), *self.option_words(), *inputs]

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
    def _on_withdraw(self, *_: object) -> None:
        out, subject = path_of(self.ui.outputPath), self.ui.withdrawEdit.text.strip()
        if not (out and subject and self.panel.has_packages(self._on_withdraw)):
            return
        question = (
            f"Withdraw {subject} from {out.name}? The patient's values and readings are deleted for good, and later "
            "runs leave their films out. The films themselves stay where they are."
        )
        if slicer.util.confirmYesNoDisplay(question, "Knee Landmarks"):
            # Its queue would still list the patient's knees.
            self._review.close()
            self.say("Withdrawing...")
            arguments = out, self.key(), subject
            self._worker.submit(Request(tasks.withdraw_patient, arguments, self._on_withdrawn, self.on_failure))

    @guarded
    def _on_withdrawn(self, notices: list[str]) -> None:
        self.ui.withdrawEdit.setText("")
        self.say("\n".join(notices))

    @guarded
    def _on_read(self, *_: object) -> None:
        if out := path_of(self.ui.outputPath):
            self.ui.group.collapsed = True
            self._reading.offer(out, self.key())
