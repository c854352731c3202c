"""Blinded reading of one knee's visits side by side, and the settling of what readers disagree about."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer

from KneeLandmarksLib.frontend import MAIN_PART, Floats, InputError, Limb, Record, Rejection, Verdict, pixel_sizes_mm

from ..background.table_writer import TableWriter
from ..scene import edits, knees, visibility
from ..scene.blinded import BlindedFilm
from ..scene.doubt_marks import DoubtMarks
from ..scene.planes import Plane
from ..scene.side_by_side import SideBySide, letter, view_name
from . import reading_words
from .correcting import CorrectingSection
from .findings import WHOLE, points_to_show
from .questions import Questions
from .reading_queue import ReadingQueue
from .review_queue import FILTERS
from .section import DOUBTFUL, PanelState, guarded, show_text
from .table import Table
from .tabs import Tabs
from .verdicts import VerdictSection

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# How long after the last change the edit is saved.
_SAVE_MS = 200


class _CurrentFilm:
    """The panel as the correcting tools see it during reading: its picture is the film that the keys act on."""

    reviewing = blinded = True
    awaiting_image = False

    def __init__(self, panel: PanelState) -> None:
        self._panel, self.logic, self.worker, self.keys = panel, panel.logic, panel.worker, panel.keys
        self.plane: Plane | None = None
        self.record = Record()

    def has_packages(self, then: Callable[[], None], extra: str = "") -> bool:
        return self._panel.has_packages(then, extra)

    def shows(self, widget: Any) -> bool:
        return self._panel.shows(widget)

    def refresh(self) -> None:
        self._panel.refresh()

    def limb(self) -> Limb | None:
        return next(iter(self.record.limbs), None)


class ReadingSection(VerdictSection):
    """While it is `blinded` the panel hides every other page, and what would name a film waits until the end."""

    form = "Reading"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._review: Review | None = None
        self._queue: ReadingQueue | None = None
        self._key: Path | None = None
        # By view, of which one whose image cannot be read has none. They show the queue's knee at `_shown`.
        self._films: dict[int, BlindedFilm] = {}
        self._shown: int | None = None
        self._current, self._marks, self._is_first_knee = 0, DoubtMarks(), False
        self._drag_mode: knees.DragMode = "landmarks"
        self._notices: list[str] = []
        self._views, self._writer = SideBySide(), TableWriter(self._tell, self._tell_failure)
        self._film_table, self._reader_table = Table(ui.filmTable, stretching=2), Table(ui.readerTable, stretching=1)
        self._tools = _CurrentFilm(panel)
        self.correcting = CorrectingSection(self._tools, self._tools.limb, self._look_at)
        self._tabs = Tabs(panel.refresh)
        self._tabs.add("Correct", self.correcting.widget, ui.toolsPage)
        ui.readingRows.layout().addWidget(self._tabs.holder, 1)
        self._save_timer = qt.QTimer()
        self._save_timer.setSingleShot(True)
        self._save_timer.timeout.connect(self._on_save_due)
        self._closing_tag = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)
        ui.filterBox.addItems(list(FILTERS))
        ui.stopButton.clicked.connect(self._on_stop)
        ui.filmTable.cellClicked.connect(self._on_film_row)
        ui.readerTable.itemSelectionChanged.connect(self.on_selector)
        ui.takeButton.clicked.connect(self._on_take)
        ui.acceptAllButton.clicked.connect(self._on_accept_all)
        ui.previousButton.clicked.connect(self._on_previous)
        ui.nextButton.clicked.connect(self._on_next)
        ui.filterBox.currentIndexChanged.connect(self._on_filter)
        ui.numberBox.valueChanged.connect(self._on_number)
        ui.commentEdit.returnPressed.connect(self._take_focus)
        for box in (ui.filterBox, ui.reasonBox, ui.scopeBox):
            box.activated.connect(self._take_focus)
        self.connect_verdicts(ui.readingRows)
        panel.keys.add("Space", self._on_accept_all, ui.readingRows, judges=True)
        panel.keys.add("T", self._on_take, ui.readingRows, judges=True)
        panel.keys.add("F", self._on_next_film, ui.readingRows)
        panel.keys.add("P", self._on_previous, ui.readingRows)
        panel.keys.add("N", self._on_next, ui.readingRows)

    @property
    def blinded(self) -> bool:
        """Whether somebody is reading or settling."""
        return self._review is not None

    def open(self, review: Review, key: Path | None) -> None:
        """Start to read a folder or, unless the review is `independent`, to settle it. Stop releases the folder."""
        try:
            queue = ReadingQueue(review, key, self._on_pictures)
            if not queue.knees:
                raise InputError(
                    "This folder has no knee." if review.independent else "There is no disagreement to settle."
                )
        except Exception:
            review.close(write_tables=False)
            raise
        self.ui.filterBox.setCurrentIndex(0)
        self.ui.numberBox.setMaximum(len(queue.knees))
        self._review, self._queue, self._key = review, queue, key
        self.needed, self._is_first_knee = review.findings, True
        self._go(queue.position)

    def refresh(self) -> None:
        ui, review, queue = self.ui, self._review, self._queue
        if review and queue:
            self._follow_edits()
            self._refresh_film()
            ui.progressLabel.setText(reading_words.progress(review, queue.done, len(queue.knees)))
            ui.acceptAllButton.setVisible(review.independent)
            ui.previousButton.setEnabled(queue.neighbour(-1) is not None)
            ui.nextButton.setEnabled(queue.neighbour(1) is not None)
            if not self._save_timer.isActive():
                self._save_timer.start(_SAVE_MS)

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing_tag)
        self.correcting.cleanup()
        try:
            self._stop()
        finally:
            if self._queue:
                self._queue.stop()
            self._writer.finish()

    @property
    def _film(self) -> BlindedFilm | None:
        """The film that the keys act on, once the queue's knee is on the screen."""
        film = self._films.get(self._current) if self._queue and self._shown == self._queue.position else None
        return film if film and film.plane.exists else None

    def _refresh_film(self) -> None:
        ui, film, tools = self.ui, self._film, self._tools
        tools.plane, tools.record = (film.plane, knees.stored_record(film.plane)) if film else (None, Record())
        self.correcting.refresh()
        count = len(self._queue.knees[self._shown]) if self._queue and self._shown is not None else 0
        limbs = [self._films[index].limb if index in self._films else None for index in range(count)]
        self._film_table.fill(*reading_words.film_table({letter(n): limb for n, limb in enumerate(limbs)}, self.needed))
        ui.filmTable.selectRow(self._current)
        self._views.mark(self._current)
        colours = film.reader_colours if film else {}
        self._reader_table.fill(*reading_words.reader_table(film.limb, colours) if film and colours else ((), ()))
        show_text(ui.doubtLabel, reading_words.doubts(self.questions(film.limb)) if film else "", DOUBTFUL)
        ui.takeButton.setVisible(bool(colours))
        ui.takeButton.setEnabled(0 <= ui.readerTable.currentRow() < len(colours))
        for widget in (ui.acceptButton, ui.rejectButton, ui.acceptAllButton, ui.commentEdit):
            widget.setEnabled(film is not None)
        if not film:
            self._marks.clear()
        else:
            places_px = [each for doubt in self.questions(film.limb).doubts for each in doubt.places_px]
            self._marks.show(film.plane, places_px, film.limb.knee.points_px)
            self.list_scopes(film.limb)
            ui.commentEdit.setPlaceholderText(film.limb.decisions.comment or "Comment")

    def _follow_edits(self) -> None:
        """The film that is being edited becomes the current one, and all films share its way of dragging."""
        if self._film:
            self._drag_mode = knees.drag_mode(self._film.plane.volume)
        for index, film in self._films.items():
            if film.plane.exists and knees.drag_mode(film.plane.volume) != self._drag_mode:
                knees.set_drag_mode(film.plane.volume, self._drag_mode)
            if film.was_edited() and index != self._current:
                self._choose(index)

    def _stop(self) -> None:
        review, queue = self._review, self._queue
        if not (review and queue):
            return
        self._save_all()
        self._review, self._queue, self._shown = None, None, None
        self._save_timer.stop()
        queue.stop()
        self._views.close()
        self._marks.remove()
        visibility.show_lines(True)
        while self._films:
            self._films.popitem()[1].remove()
        self.say_afterwards(reading_words.progress(review, queue.done, len(queue.knees)), "")
        self._tell(review.take_notices())
        if not review.tables_are_current:
            self._writer.write(review.path, self._key)
        review.close(write_tables=False)

    def _step(self, position: int | None) -> None:
        if position is not None and self._is_free():
            self._save_all()
            self._go(position)

    def _go(self, position: int) -> None:
        """Show a knee now, or when its pictures come. All must have been saved."""
        if self._queue:
            self._queue.move_to(position)
            self.ui.numberBox.blockSignals(True)
            self.ui.numberBox.setValue(position + 1)
            self.ui.numberBox.blockSignals(False)
            self.say("Reading the films...")
            with slicer.util.RenderBlocker():
                self._show()

    def _show(self) -> None:
        review, queue = self._review, self._queue
        if not (review and queue) or (cutouts := queue.cutouts) is None:
            return
        keys, self._shown = queue.knees[queue.position], None
        cases = {key: review.load(key) for key in cutouts}
        sizes_mm = dict(zip(cutouts, pixel_sizes_mm(list(cutouts.values())), strict=True))
        for index in [index for index in self._films if index >= len(keys) or keys[index] not in cutouts]:
            self._films.pop(index).remove()
        for index, key in ((index, key) for index, key in enumerate(keys) if key in cutouts):
            if index in self._films:
                self._films[index].show(cases[key], cutouts[key], sizes_mm[key])
            else:
                self._films[index] = BlindedFilm(review, index, cases[key], cutouts[key], sizes_mm[key])
            knees.set_drag_mode(self._films[index].plane.volume, self._drag_mode)
            queue.update(key, cases[key].limb)
        films = [self._films.get(index) for index in range(len(keys))]
        self._views.show([_framed(film, MAIN_PART) if film else None for film in films])
        if self._is_first_knee and cases:
            self._is_first_knee, limb = False, next(iter(cases.values())).limb
            visibility.show_lines(not self.questions(limb).is_grading)
        self._shown = queue.position
        self._choose(next(iter(self._waiting() or sorted(self._films)), 0))
        if len(cutouts) < len(keys):
            self.fail("A film cannot be read: its file is out of reach, or has changed. Next goes on without it.")
        else:
            self.say("")

    def _waiting(self) -> list[int]:
        """The views whose films still need something."""
        pending = self._queue.pending if self._queue else set()
        return [index for index, film in sorted(self._films.items()) if film.case.key in pending]

    def _choose(self, index: int) -> None:
        """Make a film the current one. A reason, a finding or a comment is for one film, and must not pass on."""
        self._save_comment()
        self._current = index
        self.ui.reasonBox.setCurrentIndex(0)
        self.ui.scopeBox.setCurrentIndex(0)
        self.ui.readerTable.setCurrentCell(-1, -1)
        self._take_focus()

    def _is_free(self) -> bool:
        """The next knee takes over the markups, so nothing may still be on its way to them."""
        return not (edits.is_dragging() or self.correcting.busy)

    def _save(self) -> bool:
        """Save the edits. Returns whether there were any."""
        edited = [film for film in self._films.values() if film.save()]
        self._count()
        return bool(edited)

    def _save_comment(self) -> None:
        if (film := self._films.get(self._current)) and (text := self.ui.commentEdit.text.strip()):
            film.comment(text)
        self.ui.commentEdit.setText("")

    def _save_all(self) -> None:
        self._save()
        self._save_comment()

    def _count(self) -> None:
        if self._queue:
            for film in self._films.values():
                self._queue.update(film.case.key, film.limb)

    def judge(self, verdict: Verdict, reason: Rejection | None = None) -> None:
        if (film := self._film) and self._is_free():
            self._save()
            finding, comment = self.chosen_finding(film.limb), self.ui.commentEdit.text.strip()
            for name in self.findings_to_judge(film.limb, verdict, film.plane, view_name(self._current)):
                film.judge(verdict, reason, finding=name, comment=comment)
                self.ui.commentEdit.setText(comment := "")
            self._count()
            self._choose(self._current)
            if not self.stay_for_more(film.limb, finding):
                self._go_on()

    def look_at(self, asked: Questions) -> None:
        self._look_at(WHOLE if asked.looks_at_limb else MAIN_PART)

    def _look_at(self, part: str) -> None:
        """Show the same part on every film."""
        count = len(self._queue.knees[self._shown]) if self._queue and self._shown is not None else 0
        films = [self._films.get(index) for index in range(count)]
        self._views.show([_framed(film, part) if film else None for film in films])

    def _go_on(self) -> None:
        self.ui.commentEdit.setText("")
        self._count()
        self.say("")
        waiting = self._waiting()
        self._choose(waiting[0] if waiting else self._current)
        if waiting and self.questions(self._films[waiting[0]].limb).is_grading:
            self.say(f"Give film {letter(waiting[0])} its grade, or reject it.")
        if self._queue and not waiting:
            if upcoming := self._queue.upcoming():
                self._go(upcoming[0])
            else:
                self.say("That was the last knee. Stop writes the tables.")

    def _on_save_due(self, *_: object) -> None:
        # Not guarded, since a refresh would start the timer again. A drag is saved whole, when it ends.
        try:
            if not all(film.plane.exists for film in self._films.values()):
                self._on_stop()
            elif self._queue and self._shown != self._queue.position and self._queue.cutouts is not None:
                # The pictures came during a drag on the last knee.
                self._on_pictures()
            elif not edits.is_dragging() and self._save():
                self.panel.refresh()
        except (InputError, OSError) as error:
            self.fail(str(error))

    def _on_scene_closing(self, *_: object) -> None:
        """Save while the nodes are still there. The reading ends once they are gone."""
        try:
            self._save_all()
        except (InputError, OSError) as error:
            self.fail(str(error))

    def _tell(self, notices: list[str]) -> None:
        self._notices += notices
        if self._notices and not self.blinded:
            self.say_afterwards("\n".join(self._notices), DOUBTFUL)
            self._notices = []

    def _tell_failure(self, message: str) -> None:
        self._tell([message])

    def _take_focus(self, *_: object) -> None:
        """A text field or an open list would take the keys for itself. The arrow keys choose a reader."""
        (self.ui.readerTable if self._film and self._film.reader_colours else self.ui.readingRows).setFocus()

    @guarded
    def _on_pictures(self) -> None:
        if self._is_free():
            self._save_all()
            with slicer.util.RenderBlocker():
                self._show()

    @guarded
    def _on_stop(self, *_: object) -> None:
        self._stop()

    @guarded
    def _on_film_row(self, *_: object) -> None:
        self._save()
        self._choose(self.ui.filmTable.currentRow())

    @guarded
    def _on_next_film(self, *_: object) -> None:
        self._save()
        self._choose(
            min((index for index in self._films if index > self._current), default=min(self._films, default=0))
        )

    @guarded
    def _on_previous(self, *_: object) -> None:
        self._step(self._queue.neighbour(-1) if self._queue else None)

    @guarded
    def _on_next(self, *_: object) -> None:
        self._step(self._queue.neighbour(1) if self._queue else None)

    @guarded
    def _on_number(self, *_: object) -> None:
        self._step(self.ui.numberBox.value - 1)

    @guarded
    def _on_filter(self, *_: object) -> None:
        if self._queue:
            self._queue.filter = self.ui.filterBox.currentText
            self._step(first := self._queue.first())
            if first is None:
                self.say("No knee has such a film.")

    @guarded
    def _on_take(self, *_: object) -> None:
        film, row = self._film, self.ui.readerTable.currentRow()
        if film and self._is_free() and 0 <= row < len(film.reader_colours):
            self._save()
            film.take(list(film.reader_colours)[row], self.ui.commentEdit.text.strip())
            self._go_on()

    @guarded
    def _on_accept_all(self, *_: object) -> None:
        if self._film and self._is_free() and self._review and self._review.independent:
            self._save_all()
            flagged = [index for index in self._waiting() if self.questions(self._films[index].limb).doubts]
            for index in (index for index in self._waiting() if index not in flagged):
                for name in self.questions(self._films[index].limb).to_accept:
                    self._films[index].judge("accepted", finding=name)
            self._go_on()
            if flagged:
                self.say("A flagged film needs a verdict of its own.", DOUBTFUL)


def _framed(film: BlindedFilm, part: str) -> tuple[Plane, Floats]:
    return film.plane, film.points_px if part == MAIN_PART else points_to_show(film.limb, part)
