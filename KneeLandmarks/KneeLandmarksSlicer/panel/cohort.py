"""Fill a results folder: run `detect` on a cohort, or `study` on a hospital's export, in a child process."""

from __future__ import annotations

import csv
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from KneeLandmarksLib.frontend import InputError

from .. import LAUNCHER
from ..background import tasks
from ..background.process import command_line
from ..background.worker import Request, Worker
from .command import CommandSection
from .folder_options import FolderOptions, entry_field, list_field, switch_field
from .options import OptionsSection
from .results_field import ResultsField
from .review import ReviewSection
from .section import PanelState, choose_folders, guarded, on_path_changed, path_of
from .tabs import Page, Tabs

_ONLY_OF_STUDIES = ("visits_months", "carry", "file_magnification")


class CohortSection(CommandSection):
    """Builds the command from the form, runs it, and leads on to its results. `on_review` begins their review."""

    form = "Cohort"
    _results_page: Page | None = None

    def __init__(
        self,
        panel: PanelState,
        results: ResultsField,
        film_options: OptionsSection,
        review: ReviewSection,
        on_review: Callable[[], None],
    ) -> None:
        super().__init__(panel)
        ui, self._results, self._review, self._begin_review = self.ui, results, review, on_review
        self._worker = Worker()
        self._about: Path | None = None
        # It holds paths, which may name patients, and is removed when the run ends.
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self.options = FolderOptions(
            {
                **{keyword: entry_field(film_options.of_cohort, keyword) for keyword in film_options.of_cohort},
                "visits_months": list_field(ui.visitsEdit),
                "carry": list_field(ui.carryEdit),
                "file_magnification": switch_field(ui.magnificationBox),
            }
        )
        layout = self.widget.layout()
        layout.insertWidget(layout.indexOf(ui.runButton), self.options.model_box)
        self.tabs = Tabs(panel.refresh)
        self._results_page = self.tabs.add("Results", ui.resultsPage)
        self.options_page = self.tabs.add("Pixel size and model")
        self.tabs.add("More", ui.morePage)
        layout.addWidget(self.tabs.holder, 1)
        choose_folders(ui.inputPath)
        for edit in (ui.inputPath, ui.manifestPath):
            on_path_changed(edit, self.on_option)
        for box in (ui.studyBox, ui.databaseBox, ui.anonymousBox, ui.magnificationBox, self.options.model_box):
            box.toggled.connect(self.on_option)
        for edit in (ui.visitsEdit, ui.carryEdit, ui.withdrawEdit):
            edit.textChanged.connect(self.on_option)
        ui.jobsBox.valueChanged.connect(self.on_option)
        ui.manifestButton.clicked.connect(self._on_manifest)
        ui.runButton.clicked.connect(self._on_run)
        ui.updateButton.clicked.connect(self._on_update)
        ui.copyButton.clicked.connect(self._on_copy)
        ui.reportButton.clicked.connect(self._on_report)
        ui.reviewButton.clicked.connect(self._on_review)
        ui.withdrawButton.clicked.connect(self._on_withdraw)

    @property
    def busy(self) -> bool:
        return super().busy or self._worker.busy

    def say(self, text: str, colour: str = "") -> None:
        super().say(text, colour)
        if text and self._results_page:
            self._results_page.choose()

    def arguments(self) -> list[str]:
        """Python's arguments for the form as it stands; none while something is missing."""
        ui, out, model = self.ui, self._results.folder, self.logic.model_folder
        is_study = ui.studyBox.checked
        edits = [ui.inputPath] * (not ui.databaseBox.checked) + [ui.manifestPath] * is_study
        inputs = [str(path) for path in map(path_of, edits) if path]
        if not (out and (inputs or ui.databaseBox.checked)):
            return []
        words = self.options.words(without=() if is_study else _ONLY_OF_STUDIES)
        # They are defined on the chosen model's points.
        if self.options.uses(model) and (table := self.logic.measurements_file()):
            words.append(f"--measurements={table}")
        words += [f"--jobs={ui.jobsBox.value}"] * bool(ui.jobsBox.value)
        words += ["--anonymous"] * (ui.anonymousBox.checked and not is_study)
        command = "study" if is_study else "detect"
        return [str(LAUNCHER), command, "--out", str(out), *words, *self._model_and_key(), *inputs]

    def refresh(self) -> None:
        super().refresh()
        ui, out = self.ui, self._results.folder
        if out != self._about and not self.busy:
            self._about = out
            self.say("")
            if out and self._results.has_results:
                ui.studyBox.setChecked((out / "study.csv").is_file())
        self.options.refresh(out, self._results.key, self.logic.model_folder)
        is_study, arguments = ui.studyBox.checked, self.arguments()
        command = command_line(arguments) if arguments and not ui.databaseBox.checked else ""
        if ui.commandEdit.toPlainText() != command:
            ui.commandEdit.setPlainText(command)
        ui.commandRow.setVisible(bool(command))
        for widget in (ui.inputPath, ui.manifestButton):
            widget.setEnabled(not ui.databaseBox.checked)
        ui.visitsEdit.setEnabled(is_study)
        ui.studyRows.setVisible(is_study)
        ui.anonymousBox.setVisible(not is_study)
        ui.runButton.setText("Run study" if is_study else "Run batch")
        ui.runButton.setEnabled(bool(arguments) and not self.busy)
        finished = out is not None and (out / "report.html").is_file()
        ui.reportButton.setEnabled(finished)
        ui.reviewButton.setEnabled(finished)
        ui.updateButton.setEnabled(finished and not self.busy)
        ui.withdrawRow.setVisible(finished)
        ui.withdrawButton.setEnabled(bool(ui.withdrawEdit.text.strip()) and not self.busy)

    def cleanup(self) -> None:
        self._worker.stop()
        super().cleanup()
        self._remove_scratch()

    def after_run(self, finished_by: Any) -> None:
        self._remove_scratch()
        self.options.after_run(finished=finished_by is self.ui.runButton)

    def _model_and_key(self) -> list[str]:
        return [*self.options.model_words(self.logic.model_folder), *self._results.key_words()]

    def _list_database(self) -> str:
        """The DICOM database's files are too many for a command line, so the command gets a manifest of them."""
        database = getattr(slicer, "dicomDatabase", None)
        files = [name for name in database.allFiles() if name] if database is not None and database.isOpen else []
        if not files:
            raise InputError("Slicer's DICOM database is empty. Import the films in the DICOM module first.")
        self._scratch = tempfile.TemporaryDirectory(prefix="KneeLandmarks-")
        manifest = Path(self._scratch.name) / "database.csv"
        with manifest.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([name] for name in ("image", *files))
        return str(manifest)

    def _remove_scratch(self) -> None:
        scratch, self._scratch = self._scratch, None
        if scratch:
            scratch.cleanup()

    def _on_manifest(self, *_: object) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Manifest", "", "Tables (*.csv *.tsv *.txt *.xlsx)"):
            self.ui.inputPath.setCurrentPath(path)

    @guarded
    def _on_run(self, *_: object) -> None:
        if not self.busy and self.arguments() and self.panel.has_packages(self._on_run):
            listed = [self._list_database()] if self.ui.databaseBox.checked else []
            self.start([*self.arguments(), *listed], self.ui.runButton)

    @guarded
    def _on_update(self, *_: object) -> None:
        if not self.busy and (out := self._results.folder) and self.panel.has_packages(self._on_update):
            self.start([str(LAUNCHER), "update", str(out), *self._model_and_key()], self.ui.updateButton)

    def _on_copy(self, *_: object) -> None:
        qt.QApplication.clipboard().setText(self.ui.commandEdit.toPlainText())

    def _on_report(self, *_: object) -> None:
        if out := self._results.folder:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(out / "report.html")))

    def _on_review(self, *_: object) -> None:
        self._begin_review()

    @guarded
    def _on_withdraw(self, *_: object) -> None:
        out, subject = self._results.folder, self.ui.withdrawEdit.text.strip()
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
            arguments = out, self._results.key, subject
            self._worker.submit(Request(tasks.withdraw_patient, arguments, self._on_withdrawn, self.on_failure))

    @guarded
    def _on_withdrawn(self, notices: list[str]) -> None:
        self.ui.withdrawEdit.setText("")
        self.say("\n".join(notices))
