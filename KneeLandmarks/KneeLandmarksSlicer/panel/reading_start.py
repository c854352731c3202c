"""The Reading page until somebody begins: a review, blinded reading, settling, or taking in a table of verdicts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from KneeLandmarksLib.frontend import InputError, remembered_options

from ..background import tasks
from ..background.worker import Request, Worker
from ..scene import edits
from .reading import ReadingSection
from .results_field import ResultsField
from .review import ReviewSection
from .section import DOUBTFUL, PanelState, Section, guarded

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# The lines of refusals and notices that the page has room for.
_MOST_LINES = 6


class ReadingStartSection(Section):
    """Opens the results folder and hands it on. `turn_here` chooses the Reading page."""

    form = "ReadingStart"

    def __init__(
        self,
        panel: PanelState,
        results: ResultsField,
        review: ReviewSection,
        reading: ReadingSection,
        turn_here: Callable[[], None],
    ) -> None:
        super().__init__(panel)
        ui, self._results, self._turn_here = self.ui, results, turn_here
        self._review, self._reading = review, reading
        self._worker = Worker()
        # The folder that the list of findings shows, and the text that it was filled with.
        self._about: Path | None = None
        self._findings = ""
        ui.findingsBox.activated.connect(self._on_findings)
        ui.findingsBox.lineEdit().returnPressed.connect(self._on_findings)
        ui.verdictsButton.clicked.connect(self._on_verdicts)
        review.say_afterwards = reading.say_afterwards = self.say
        ui.reviewButton.clicked.connect(self.review)
        ui.readButton.clicked.connect(self._on_read)
        ui.settleButton.clicked.connect(self._on_settle)

    @property
    def busy(self) -> bool:
        """Whether the folder is being changed."""
        return self._worker.busy

    def refresh(self) -> None:
        ui, results = self.ui, self._results
        ui.readerEdit.setPlaceholderText(f"Name or initials (last review: {edits.reviewer()})")
        folder = results.folder if results.has_results else None
        if folder != self._about:
            self._about, self._findings = folder, "all"
            # Opening the folder says what is wrong with it.
            with suppress(InputError, OSError, ModuleNotFoundError):
                needed = remembered_options(folder, results.key).get("findings") if folder else None
                self._findings = ", ".join(needed or ["all"])
            ui.findingsBox.setEditText(self._findings)
        ui.findingsBox.setEnabled(folder is not None)
        for button in (ui.reviewButton, ui.readButton, ui.settleButton, ui.verdictsButton):
            button.setEnabled(not self.busy)

    def cleanup(self) -> None:
        self._worker.stop()

    @guarded
    def review(self, *_: object) -> None:
        """Begin an ordinary review, under the name that was typed or else the last review's."""
        self._turn_here()
        if self.panel.has_packages(self.review):
            if name := self.ui.readerEdit.text.strip():
                qt.QSettings().setValue(edits.REVIEWER_SETTING, name)
            self._review.open(self._open(edits.reviewer()), self._results.key)
            self.ui.readerEdit.setText("")

    @guarded
    def _on_read(self, *_: object) -> None:
        if self.panel.has_packages(self._on_read):
            self._read_blinded(independent=True)

    @guarded
    def _on_settle(self, *_: object) -> None:
        if self.panel.has_packages(self._on_settle):
            self._read_blinded(independent=False)

    @guarded
    def _on_findings(self, *_: object) -> None:
        if (text := self.ui.findingsBox.currentText) != self._findings and self.panel.has_packages(self._on_findings):
            self._findings = text
            self._submit(tasks.set_findings, text)

    @guarded
    def _on_verdicts(self, *_: object) -> None:
        folder, kinds = self._folder(), "Tables (*.csv *.tsv *.txt *.xlsx)"
        if not self.panel.has_packages(self._on_verdicts):
            return
        if path := qt.QFileDialog.getOpenFileName(self.widget, f"Verdicts for {folder.name}", "", kinds):
            reader, independent = self.ui.readerEdit.text.strip(), self.ui.independentBox.checked
            self._submit(tasks.take_in_verdicts, Path(path), reader, independent)

    def _submit(self, task: Callable[..., list[str]], *arguments: object) -> None:
        self.say("Writing the folder...")
        arguments = self._folder(), self._results.key, *arguments
        self._worker.submit(Request(task, arguments, self._on_written, self._on_unwritten))

    @guarded
    def _on_written(self, lines: list[str]) -> None:
        self._about = None
        if len(lines) > _MOST_LINES:
            print(*lines, sep="\n")
            lines = [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES:,} more, which the Python console lists."]
        self.say("\n".join(lines), DOUBTFUL if len(lines) > 1 else "")

    def _on_unwritten(self, message: str) -> None:
        self._about = None
        self.on_failure(message)

    def _read_blinded(self, *, independent: bool) -> None:
        if not (name := self.ui.readerEdit.text.strip()):
            raise InputError("Give your name or initials.")
        self._reading.open(self._open(name, independent=independent), self._results.key)
        self._results.remember()
        # The next person at this computer must not read on under this name.
        self.ui.readerEdit.setText("")

    def _folder(self) -> Path:
        if (folder := self._results.folder) is None:
            raise InputError("Choose a results folder.")
        return folder

    def _open(self, name: str, *, independent: bool = False) -> Review:
        """The folder, with the findings that the list shows."""
        review = self._open_with_key(name, independent=independent)
        try:
            if (text := self.ui.findingsBox.currentText) != self._findings:
                review.set_findings(text)
                self._about = None
        except InputError:
            review.close(write_tables=False)
            raise
        return review

    def _open_with_key(self, name: str, *, independent: bool) -> Review:
        """Ask where the key of a study or an anonymous folder is, if it is not in its place."""
        from KneeLandmarksLib.cohort.review import Review

        folder = self._folder()
        self._review.close()
        self.say("")
        while True:
            review = Review(folder, reviewer=name, key=self._results.key, independent=independent)
            try:
                review.check_key()
            except InputError:
                review.close(write_tables=False)
                caption = f"Where is the key of {folder.name}?"
                chosen = qt.QFileDialog.getOpenFileName(self.widget, caption, str(folder.parent), "Keys (*.csv)")
                if not chosen or Path(chosen) == self._results.key:
                    raise
                self._results.choose(folder, Path(chosen))
            else:
                return review
