"""Step through a results folder by keyboard. Edits are saved as they are made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer

from KneeLandmarksLib.cohort.film import Verdict
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.radiograph import Radiograph

from ..background import tasks
from ..background.worker import Request, Worker
from ..scene import knees, views
from ..scene.planes import Plane
from ..scene.reviewed import ReviewedImage
from .detect import DetectSection
from .section import DOUBTFUL, PanelState, Section, choose_folders, count, guarded, path_of

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review


_EVERY, _SAMPLED, _EMPTY = range(3)
_SAVE_MS, _TABLES_MS = 200, 3000


@dataclass(frozen=True)
class _Stop:
    """A place in the queue: a knee, or an image without one."""

    film_id: int
    entry_id: int | None
    name: str
    about: str
    verdict: Verdict = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.about}{f' [{self.verdict}]' if self.verdict else ''}"


class ReviewSection(Section):
    """Images are read, and tables written, by workers of their own, so that neither holds up a key press."""

    form = "Review"

    def __init__(self, panel: PanelState, detect: DetectSection) -> None:
        super().__init__(panel)
        self._detect = detect
        ui = self.ui
        self._review: Review | None = None
        self._image: ReviewedImage | None = None
        self._stops: list[_Stop] = []
        self._position, self._reading, self._progress = 0, 0, ""
        self._unwritten: list[Path] = []
        self._reader, self._writer = Worker(), Worker()
        self._save_timer, self._tables_timer = qt.QTimer(), qt.QTimer()
        self._save_timer.setSingleShot(True)
        self._save_timer.timeout.connect(self._on_save_due)
        self._tables_timer.setSingleShot(True)
        self._tables_timer.timeout.connect(self._on_tables_due)
        self._closing_tag = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._on_save_due)
        choose_folders(ui.folderPath)
        ui.reviewerEdit.setText(knees.reviewer())
        ui.reviewerEdit.textChanged.connect(self._on_reviewer)
        ui.openButton.clicked.connect(self._on_open)
        ui.queueBox.currentIndexChanged.connect(self._on_queue)
        ui.sampleBox.valueChanged.connect(self._on_queue)
        ui.queueList.currentRowChanged.connect(self._on_row)
        ui.previousButton.clicked.connect(self._on_previous)
        ui.acceptButton.clicked.connect(self._on_accept)
        ui.rejectButton.clicked.connect(self._on_reject)
        ui.nextButton.clicked.connect(self._on_next)
        # A shortcut works anywhere in the window while its parent is visible and enabled. Not the buttons, then: the
        # key of a disabled one would reach the queue, which jumps to the next name with that initial.
        self._shortcuts = {key: qt.QShortcut(ui.steppingRow) for key in "PAXN"}
        for key, shortcut in self._shortcuts.items():
            shortcut.setKey(qt.QKeySequence(key))
            # A key that is held must not judge knees unseen.
            shortcut.setAutoRepeat(False)
        self._shortcuts["P"].activated.connect(self._on_previous)
        self._shortcuts["A"].activated.connect(self._on_accept)
        self._shortcuts["X"].activated.connect(self._on_reject)
        self._shortcuts["N"].activated.connect(self._on_next)

    @property
    def plane(self) -> Plane | None:
        """The image under review."""
        return self._image.plane if self._image else None

    @guarded
    def open(self, folder: Path | None) -> None:
        """Start to review a folder."""
        self._close()
        self.ui.group.collapsed = False
        if folder is None:
            raise InputError("Choose a results folder.")
        self.ui.folderPath.setCurrentPath(str(folder))
        if self.panel.has_packages(self._on_open):
            from KneeLandmarksLib.cohort.review import Review

            self._review = Review(folder, reviewer=knees.reviewer())
            self._tables_timer.start(0)
            self._make_queue()
            self.panel.refresh()
            # A text field would take the keys for typing.
            self.ui.queueList.setFocus()

    def refresh(self) -> None:
        ui, is_open = self.ui, self._review is not None
        ui.openButton.setText("Close" if is_open else "Open")
        ui.folderPath.setEnabled(not is_open)
        ui.sampleBox.setVisible(ui.queueBox.currentIndex == _SAMPLED)
        ui.steppingRow.setVisible(bool(self._stops))
        ui.previousButton.setEnabled(self._position > 0)
        ui.nextButton.setEnabled(self._position < len(self._stops) - 1)
        ui.acceptButton.setEnabled(self._judged_id() is not None)
        ui.rejectButton.setEnabled(self._judged_id() is not None)
        ui.progressLabel.setText(f"{self._position + 1:,} of {len(self._stops):,}. {self._progress}")
        if self._image and not self._save_timer.isActive():
            self._save_timer.start(_SAVE_MS)

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing_tag)
        self._save_timer.stop()
        self._tables_timer.stop()
        self._reader.stop()
        self._writer.stop()
        review, image, self._review, self._image = self._review, self._image, None, None
        if image:
            image.save()
        if review:
            review.close()
        for folder in set(self._unwritten) - {review and review.path}:
            tasks.write_tables(folder)

    def _close(self) -> None:
        self._leave_image()
        self._on_tables_due()
        if self._review:
            self._review.close(write_tables=False)
        self._review, self._stops, self._reading = None, [], 0
        self._reader.stop()
        self.say("")

    def _make_queue(self) -> None:
        ui, review = self.ui, self._review
        if review is None:
            return
        self._save()
        if ui.queueBox.currentIndex == _EMPTY:
            self._stops = [_Stop(film_id, None, name, "no knee") for film_id, name in review.empty_films()]
        else:
            items = review.items() if ui.queueBox.currentIndex == _EVERY else review.queue(sample=ui.sampleBox.value)
            self._stops = [
                _Stop(*item.key, item.name, f"knee {item.number}, {_words(item.reasons)}", item.verdict)
                for item in items
            ]
        self._list_stops()
        if self._stops:
            self._go(next((index for index, stop in enumerate(self._stops) if not stop.verdict), 0))
        else:
            self._leave_image()
            self.say("Nothing is in this queue.")

    def _list_stops(self) -> None:
        queue = self.ui.queueList
        queue.blockSignals(True)
        queue.clear()
        queue.addItems([str(stop) for stop in self._stops])
        queue.blockSignals(False)
        self._count()

    def _count(self) -> None:
        self._progress = f"{count(sum(bool(stop.verdict) for stop in self._stops), 'verdict')} so far."
        if self._review and self.ui.queueBox.currentIndex == _SAMPLED:
            self._progress += f" {self._review.quality(self.ui.sampleBox.value)}"

    def _go(self, position: int) -> None:
        if not 0 <= position < len(self._stops):
            return
        try:
            self._save()
            self._position = position
        finally:
            self._mark_position()
        self.say("")
        self._show_stop()

    def _mark_position(self) -> None:
        self.ui.queueList.blockSignals(True)
        self.ui.queueList.setCurrentRow(self._position)
        self.ui.queueList.blockSignals(False)

    def _show_stop(self) -> None:
        stop, image = self._stops[self._position], self._image
        if image and image.film_id == stop.film_id and image.plane.exists:
            views.show(image.plane)
            self._detect.choose(image.plane.volume)
            self._detect.select(stop.entry_id or 0)
        elif self._review and not self._reading:
            self._reading = stop.film_id
            arguments = (self._review.path, stop.film_id)
            self._reader.submit(Request(tasks.read_for_review, arguments, self._on_read, self._on_unreadable))

    @guarded
    def _on_read(self, radiograph: Radiograph) -> None:
        film_id, self._reading = self._reading, 0
        if self._review and self._stops:
            if (stop := self._stops[self._position]).film_id == film_id:
                margins = bool(self.plane and knees.drags_margins(self.plane.volume))
                self._leave_image()
                self._image = ReviewedImage(self._review, film_id, radiograph, stop.name)
                knees.drag_margins(self._image.plane.volume, margins)
            self._show_stop()
            self._tell(self._review.take_notices())

    @guarded
    def _on_unreadable(self, message: str) -> None:
        film_id, self._reading = self._reading, 0
        if self._stops and self._stops[self._position].film_id != film_id:
            self._show_stop()
        else:
            self._leave_image()
            self.fail(message)

    def _leave_image(self) -> None:
        self._save()
        image, self._image = self._image, None
        if image:
            image.remove()

    def _save(self) -> bool:
        """Save the edits, and let the queue show what follows from them."""
        image = self._image
        known = {entry.id for entry in image.film.entries} if image else set()
        if not (image and image.save()):
            return False
        here = self._stops[self._position] if self._stops else None
        added = [entry.id for entry in image.film.entries if entry.id not in known]
        if added and here and here.film_id == image.film_id:
            new = [replace(here, entry_id=entry_id, about="added knee", verdict="") for entry_id in added]
            self._position += here.entry_id is not None
            self._stops[self._position : self._position + (here.entry_id is None)] = new
            self._list_stops()
            self._mark_position()
        self._saved(image)
        return True

    def _saved(self, image: ReviewedImage) -> None:
        verdicts = {(image.film_id, entry.id): entry.verdict for entry in image.film.entries}
        for row, stop in enumerate(self._stops):
            if (verdict := verdicts.get((stop.film_id, stop.entry_id or 0), stop.verdict)) != stop.verdict:
                self._stops[row] = replace(stop, verdict=verdict)
                self.ui.queueList.item(row).setText(str(self._stops[row]))
                self._count()
        self._tables_timer.start(_TABLES_MS)

    def _judged_id(self) -> int | None:
        """The selected knee, once the queue's image is on the screen. It is the queue's unless another was clicked."""
        stop = self._stops[self._position] if self._stops else None
        on_screen = stop and self._image and self._image.film_id == stop.film_id and self.panel.reviewing
        entry = self._detect.selected() if on_screen else None
        return entry.id if entry else None

    def _judge(self, verdict: Verdict) -> None:
        self._save()
        if (entry_id := self._judged_id()) is not None and self._image:
            self._image.judge(entry_id, verdict)
            self._saved(self._image)
            if entry_id != self._stops[self._position].entry_id:
                self._go(self._position)
            elif self._position < len(self._stops) - 1:
                self._go(self._position + 1)
            else:
                self.say("That was the last knee of the queue.")

    def _on_save_due(self, *_: object) -> None:
        # Not guarded, since a refresh would start the timer again.
        try:
            if self._save():
                self.panel.refresh()
        except (InputError, OSError) as error:
            self.fail(f"The last edit is not saved. {error}")

    def _on_tables_due(self, *_: object) -> None:
        self._tables_timer.stop()
        # A folder waits at most once behind the write in progress, however large it is.
        if self._review and not self._review.tables_are_current and self._review.path not in self._unwritten[1:]:
            self._unwritten.append(self._review.path)
            self._writer.submit(Request(tasks.write_tables, (self._review.path,), self._on_written, self._on_unwritten))

    def _on_written(self, notices: list[str]) -> None:
        del self._unwritten[0]
        self._tell(notices)

    def _on_unwritten(self, message: str) -> None:
        del self._unwritten[0]
        self.fail(f"Your edits are saved, but the tables are not up to date. {message}")

    def _tell(self, notices: list[str]) -> None:
        if notices:
            self.say("\n".join(notices), DOUBTFUL)

    @guarded
    def _on_open(self, *_: object) -> None:
        if self._review:
            self._close()
        else:
            self.open(path_of(self.ui.folderPath))

    def _on_reviewer(self, *_: object) -> None:
        qt.QSettings().setValue(knees.REVIEWER_SETTING, self.ui.reviewerEdit.text.strip())

    @guarded
    def _on_queue(self, *_: object) -> None:
        self._make_queue()

    @guarded
    def _on_row(self, *_: object) -> None:
        self._go(self.ui.queueList.currentRow)

    @guarded
    def _on_previous(self, *_: object) -> None:
        self._go(self._position - 1)

    @guarded
    def _on_next(self, *_: object) -> None:
        self._go(self._position + 1)

    @guarded
    def _on_accept(self, *_: object) -> None:
        self._judge("accepted")

    @guarded
    def _on_reject(self, *_: object) -> None:
        self._judge("rejected")


def _words(reasons: tuple[str, ...]) -> str:
    return ", ".join(reasons).replace("_", " ") or "ok"
