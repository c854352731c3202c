"""Step through a results folder by keyboard. Edits are saved as they are made."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer

from KneeLandmarksLib.frontend import InputError, Limb, Radiograph, Rejection, Verdict, grades

from ..background.table_writer import TableWriter
from ..scene import edits, knees, markups, views, visibility
from ..scene.doubt_marks import DoubtMarks
from ..scene.planes import Plane
from ..scene.reviewed import ReviewedImage
from .detect import DetectSection
from .finding_words import in_sentences, title_of
from .questions import Questions
from .review_pictures import ReviewPictures
from .review_queue import FILTERS, SAMPLED, ReviewQueue
from .section import DOUBTFUL, PanelState, guarded, show_text
from .tabs import Tabs
from .verdicts import VerdictSection

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# How long after the last change the edit is saved, and the tables are written.
_SAVE_MS, _TABLES_MS = 200, 3000


class ReviewSection(VerdictSection):
    """Images are read, and tables written, by workers of their own, so that neither holds up a key press."""

    form = "Review"

    def __init__(self, panel: PanelState, detect: DetectSection) -> None:
        super().__init__(panel)
        ui = self.ui
        self._detect, self._queue = detect, ReviewQueue(ui.queueList)
        self._review: Review | None = None
        self._key: Path | None = None
        self._image: ReviewedImage | None = None
        self._loading = self._is_first_knee = False
        self._progress, self._marks = "", DoubtMarks()
        # The knee that the comment field is about.
        self._commented: tuple[ReviewedImage, int] | None = None
        self._pictures, self._writer = ReviewPictures(self._on_picture), TableWriter(self._tell, self._tell_failure)
        self._save_timer, self._tables_timer = qt.QTimer(), qt.QTimer()
        self._save_timer.setSingleShot(True)
        self._save_timer.timeout.connect(self._on_save_due)
        self._tables_timer.setSingleShot(True)
        self._tables_timer.timeout.connect(self._on_tables_due)
        self._show_timer = qt.QTimer()
        self._show_timer.setSingleShot(True)
        self._show_timer.timeout.connect(self._on_picture)
        self._closing_tag = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._save_now)
        self._tools = Tabs(panel.refresh)
        self.leg_page = self._tools.add("Leg")
        self.correct_page, self.values_page = self._tools.add("Correct"), self._tools.add("Values")
        self._queue_page = self._tools.add("Queue")
        self._queue_page.add(ui.queuePage, fills=True)
        self.widget.layout().addWidget(self._tools.holder, 1)
        ui.filterBox.addItems(list(FILTERS))
        ui.stopButton.clicked.connect(self._on_stop)
        ui.addButton.clicked.connect(self._on_add)
        ui.queueBox.currentIndexChanged.connect(self._on_queue)
        ui.sampleBox.valueChanged.connect(self._on_queue)
        ui.searchEdit.textChanged.connect(self._on_search)
        ui.filterBox.currentIndexChanged.connect(self._on_search)
        ui.queueList.currentRowChanged.connect(self._on_row)
        ui.previousButton.clicked.connect(self._on_previous)
        ui.nextButton.clicked.connect(self._on_next)
        ui.commentEdit.textChanged.connect(self._on_comment)
        for edit in (ui.searchEdit, ui.commentEdit):
            edit.returnPressed.connect(self._focus_queue)
        for box in (ui.queueBox, ui.filterBox, ui.reasonBox, ui.scopeBox):
            box.activated.connect(self._focus_queue)
        self.connect_verdicts(ui.steppingRow)
        panel.keys.add("P", self._on_previous, ui.steppingRow)
        panel.keys.add("N", self._on_next, ui.steppingRow)

    @property
    def plane(self) -> Plane | None:
        """The image under review."""
        return self._image.plane if self._image else None

    @property
    def loading(self) -> bool:
        """Whether the queue's image is still being read."""
        return self._loading

    @property
    def is_open(self) -> bool:
        """Whether a folder is under review."""
        return self._review is not None

    def open(self, review: Review, key: Path | None) -> None:
        """Start on a folder, which `close` releases. `key` is a study's, if that is not in its usual place."""
        self.ui.searchEdit.setText("")
        self._review, self._key, self.needed, self._is_first_knee = review, key, review.findings, True
        self._tables_timer.start(0)
        self._on_queue()
        self._focus_queue()

    def refresh(self) -> None:
        ui, queue, limb = self.ui, self._queue, self._limb_on_view()
        ui.sampleBox.setVisible(ui.queueBox.currentIndex == SAMPLED)
        ui.addButton.setVisible(self.panel.reviewing and not self.panel.record.limbs)
        doubts = self.questions(limb).doubts if limb else []
        show_text(ui.kneeLabel, self._knee_text(limb))
        show_text(ui.doubtLabel, in_sentences(doubts), DOUBTFUL)
        if limb and self.plane:
            self._marks.show(self.plane, [each for doubt in doubts for each in doubt.places_px], limb.knee.points_px)
        elif not self._loading:
            self._marks.clear()
        ui.steppingRow.setVisible(bool(queue.entries))
        ui.previousButton.setEnabled(queue.position > 0)
        ui.nextButton.setEnabled(queue.position < len(queue.entries) - 1)
        for widget in (ui.acceptButton, ui.rejectButton, ui.commentEdit):
            widget.setEnabled(limb is not None)
        if limb:
            self.list_scopes(limb)
            ui.commentEdit.setPlaceholderText(limb.decisions.comment or "Comment")
        hidden = f" ({queue.total:,} in all)" if queue.total != len(queue.entries) else ""
        ui.progressLabel.setText(f"{queue.position + 1:,} of {len(queue.entries):,}{hidden}. {self._progress}")
        if self._image and not self._save_timer.isActive():
            self._save_timer.start(_SAVE_MS)

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing_tag)
        self._pictures.stop()
        self._save_all()
        for timer in (self._save_timer, self._tables_timer, self._show_timer):
            timer.stop()
        self._marks.remove()
        review, self._review, self._image = self._review, None, None
        self._writer.finish()
        if review:
            review.close()

    def close(self) -> None:
        """End the review, if there is one."""
        self._leave_image()
        self._on_tables_due()
        if self._review:
            self._review.close(write_tables=False)
            visibility.show_lines(True)
        self._review, self._loading = None, False
        self._queue.load(None)
        self._queue.narrow("", self.ui.filterBox.currentText)
        self._pictures.stop()
        self.say("")

    def _knee_text(self, limb: Limb | None) -> str:
        """Which knee is on view, with its verdict and its grades, whose buttons may lie behind another tab."""
        if not (limb and self.plane):
            return str(self._queue.current or "")
        knee, verdict = limb.knee, limb.decisions.verdict
        text = f"{self.plane.name}, {knee.side or 'no side'}{f', {verdict}' if verdict else ''}."
        for each in grades.grades_of(knee):
            if (value := knee.measurements.get(each.column().name)) is not None:
                whose = "" if each.name in knee.reader_grades else " (model)"
                text += f" {title_of(limb, each.finding)}: {value:g}{whose}."
        return text

    def _count(self) -> None:
        self._progress = f"{sum(entry.waiting for entry in self._queue.entries):,} to go."
        if self._review and self.ui.queueBox.currentIndex == SAMPLED:
            self._progress += f" {self._review.quality(self.ui.sampleBox.value)}"

    def _go(self, position: int) -> None:
        if not 0 <= position < len(self._queue.entries):
            return
        try:
            self._save_all()
            self._queue.position = position
        finally:
            self._queue.move_to(self._queue.position)
        self.say("")
        self._reset_choices()
        self._show_current()

    def _show_current(self) -> None:
        entry, image = self._queue.current, self._image
        if not (entry and self._review):
            return
        self._loading = not (image and image.film_id == entry.film_id and image.plane.exists)
        self._pictures.want(self._review.path, self._key, self._queue.film_ids)
        if self._loading or not image:
            # Keys that were pressed before the next image is drawn must find no knee to judge.
            self._show_timer.start(0)
            return
        limb = next((limb for limb in image.record.limbs if limb.id == entry.limb_id), None)
        if limb and self._is_first_knee:
            self._is_first_knee = False
            visibility.show_lines(not self.questions(limb).is_grading)
        with slicer.util.RenderBlocker():
            views.show(image.plane, self.questions(limb).view_px if limb else None)
            self._detect.choose(image.plane.volume, limb.id if limb else 0)

    def look_at(self, asked: Questions) -> None:
        if self.plane:
            views.show(self.plane, asked.view_px)

    def _on_picture(self, *_: object) -> None:
        if self._loading and (entry := self._queue.current) and entry.film_id in self._pictures.read:
            self._show_picture(entry.film_id, entry.name)

    @guarded
    def _show_picture(self, film_id: int, name: str) -> None:
        self._loading, picture = False, self._pictures.read[film_id]
        if isinstance(picture, str):
            del self._pictures.read[film_id]
            self._leave_image()
            self.fail(picture)
        elif self._review:
            self._save_all()
            # Otherwise the view is drawn again after every few nodes.
            with slicer.util.RenderBlocker():
                self._put_in_scene(self._review, film_id, picture, name)
                self._show_current()
                visibility.follow_views()
            self._tell(self._review.take_notices())

    def _put_in_scene(self, review: Review, film_id: int, radiograph: Radiograph, name: str) -> None:
        markups.stop_placing()
        last = self._image
        mode = knees.drag_mode(last.plane.volume) if last else "landmarks"
        # An answer that is still to come was asked for the last image, and must find that gone.
        if not (last and last.can_pass_on) or self.panel.worker.busy or self._detect.correcting.busy:
            self._leave_image()
        volume = self._image.plane.volume if self._image else None
        self._image = ReviewedImage(review, film_id, radiograph, name, _prefers_own_edit, volume)
        if volume is None:
            knees.set_drag_mode(self._image.plane.volume, mode)

    def _leave_image(self) -> None:
        self._save_all()
        image, self._image = self._image, None
        self._marks.remove()
        if image:
            image.remove()

    def _save(self) -> bool:
        """Save the edits. Returns whether there were any."""
        if edited := bool(self._image and self._image.save()):
            self._after_saving()
        return edited

    def _save_all(self) -> None:
        """Save the edits, and a comment that no verdict has taken along."""
        self._save()
        if self._commented and (text := self.ui.commentEdit.text.strip()):
            image, limb_id = self._commented
            image.comment(limb_id, text)
            self.ui.commentEdit.setText("")
            self._after_saving()

    def _after_saving(self) -> None:
        if self._image:
            self._queue.update(self._image.film_id, self._image.record, self.needed)
        self._count()
        self._tables_timer.start(_TABLES_MS)

    def _limb_on_view(self) -> Limb | None:
        """The selected knee, once the queue's image is on the screen. It is the queue's unless another was clicked."""
        entry = self._queue.current
        on_screen = entry and self._image and self._image.film_id == entry.film_id and self.panel.reviewing
        return self._detect.selected() if on_screen else None

    def judge(self, verdict: Verdict, reason: Rejection | None = None) -> None:
        ui, limb, image = self.ui, self._limb_on_view(), self._image
        if not (limb and image):
            return
        # An edit withdraws verdicts, and may raise doubts or answer them.
        limb = edits.record_of(image.plane).limb(limb.id)
        finding, comment = self.chosen_finding(limb), ui.commentEdit.text.strip()
        if names := self.findings_to_judge(limb, verdict, image.plane):
            try:
                image.judge(limb.id, verdict, reason, names, comment)
            finally:
                self._after_saving()
            ui.commentEdit.setText("")
        self._reset_choices()
        entry, position = self._queue.current, self._queue.position
        if self.stay_for_more(knees.stored_record(image.plane).limb(limb.id), finding):
            return
        if entry and limb.id != entry.limb_id:
            self._go(position)
        elif position < len(self._queue.entries) - 1:
            self._go(position + 1)
        else:
            self.say("That was the last knee of the queue.")

    def _reset_choices(self) -> None:
        """A reason or a finding is chosen for one verdict, and must not pass to the next."""
        self.ui.reasonBox.setCurrentIndex(0)
        self.ui.scopeBox.setCurrentIndex(0)

    def _on_save_due(self, *_: object) -> None:
        # A drag is saved whole, when it ends.
        if not edits.is_dragging():
            self._save_now()

    def _save_now(self, *_: object) -> None:
        # Not guarded, since a refresh would start the timer again.
        try:
            if self._save():
                self.panel.refresh()
        except (InputError, OSError) as error:
            self.fail(f"The last edit is not saved. {error}")

    def _on_tables_due(self, *_: object) -> None:
        self._tables_timer.stop()
        if self._review and not self._review.tables_are_current:
            self._writer.write(self._review.path, self._key)

    def _tell(self, notices: list[str]) -> None:
        if notices:
            (self.say if self.is_open else self.say_afterwards)("\n".join(notices), DOUBTFUL)

    def _tell_failure(self, message: str) -> None:
        self._tell([message])

    def _focus_queue(self, *_: object) -> None:
        """A text field or an open list would take the keys for itself."""
        (self.ui.queueList if self._queue_page.is_chosen else self.ui.steppingRow).setFocus()

    @guarded
    def _on_stop(self, *_: object) -> None:
        self.close()
        self.panel.refresh()
        # The view has gone back to another film, but is still aimed at the reviewed knee.
        if self.panel.plane:
            views.show(self.panel.plane)

    def _on_add(self, *_: object) -> None:
        self._detect.add_missed_knee()

    def _on_comment(self, *_: object) -> None:
        if not self.ui.commentEdit.text:
            self._commented = None
        elif self._image and (limb := self._limb_on_view()):
            self._commented = self._image, limb.id

    @guarded
    def _on_queue(self, *_: object) -> None:
        self._save_all()
        self._queue.load(self._review, self.ui.queueBox.currentIndex, self.ui.sampleBox.value)
        self._on_search()

    @guarded
    def _on_search(self, *_: object) -> None:
        if not self._review:
            return
        self._save_all()
        self._queue.narrow(self.ui.searchEdit.text, self.ui.filterBox.currentText)
        self._count()
        if self._queue.entries:
            self._go(self._queue.position)
        else:
            self._leave_image()
            self._queue_page.choose()
            self.say("Nothing matches the search and the filter." if self._queue.total else "Nothing is in this queue.")

    @guarded
    def _on_row(self, *_: object) -> None:
        self._go(self.ui.queueList.currentRow)

    @guarded
    def _on_previous(self, *_: object) -> None:
        self._go(self._queue.position - 1)

    @guarded
    def _on_next(self, *_: object) -> None:
        self._go(self._queue.position + 1)


def _prefers_own_edit(collision: str) -> bool:
    question = (
        f"{collision}\n\nDo that now, in place of their change? If not, theirs is shown, and Redo brings yours back."
    )
    return bool(slicer.util.confirmYesNoDisplay(question, "Knee Landmarks"))
