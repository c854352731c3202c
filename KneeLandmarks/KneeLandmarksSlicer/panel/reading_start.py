"""The Reading page until somebody begins: a review, blinded reading, settling, or taking in a table of verdicts."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from KneeLandmarksLib.frontend import InputError

from ..scene import edits
from .reading import ReadingSection
from .results_field import ResultsField
from .review import ReviewSection
from .section import PanelState, Section, guarded

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review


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
        review.say_afterwards = reading.say_afterwards = self.say
        ui.reviewButton.clicked.connect(self.review)
        ui.readButton.clicked.connect(self._on_read)
        ui.settleButton.clicked.connect(self._on_settle)

    def refresh(self) -> None:
        self.ui.readerEdit.setPlaceholderText(f"Your name or initials (last review: {edits.reviewer()})")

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
