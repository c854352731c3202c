"""Label images point by point, from the model's guess, in the order that active learning chooses."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from KneeLandmarksLib.frontend import InputError, Radiograph, Scheme, Side, read_card
from KneeLandmarksLib.labelling import ImageScore, Input, LabelFolder, Queue, Structure, parse_scheme

from ..background import labelling_tasks
from ..background.worker import Request, Worker
from ..scene.labelled import LabelledImage
from . import labelling_words as words
from .section import (
    DOUBTFUL,
    GOOD,
    PanelState,
    Section,
    choose_folders,
    fill_box,
    guarded,
    on_path_changed,
    path_of,
    show_text,
)

# In the order of the form's list.
_BUNDLED, _MODELS, _OWN = range(3)
# Images in one request, behind which the next image to label may have to wait.
_AT_A_TIME = 3
_SAVE_AFTER_MS = 300


class LabellingSection(Section):
    """While a folder is open, its worker scores the unlabelled images whenever it is idle."""

    form = "Labelling"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self.folder: LabelFolder | None = None
        self.image: LabelledImage | None = None
        # Told the table of labels and the images when a folder is opened.
        self.on_opened: Callable[[Path, Path | None], None] = lambda table, images: None
        self._worker, self._queue = Worker(), Queue([])
        self._model: Path | None = None
        self._loading: Path | None = None
        self._wants_next = self._stalled = False
        self._why, self._listed = "", list[Path]()
        self._saver = qt.QTimer()
        self._saver.setSingleShot(True)
        self._saver.timeout.connect(self._on_save)
        choose_folders(ui.imagesPath, ui.folderPath)
        on_path_changed(ui.imagesPath, self.on_option)
        on_path_changed(ui.folderPath, self.on_option)
        ui.schemeBox.currentIndexChanged.connect(self.on_option)
        ui.manifestButton.clicked.connect(self._on_manifest)
        ui.openButton.clicked.connect(self._on_open)
        ui.nextButton.clicked.connect(self._on_next)
        ui.skipButton.clicked.connect(self._on_skip)
        ui.fileButton.clicked.connect(self._on_file)
        ui.imageBox.activated.connect(self._on_revisit)
        ui.structureBox.activated.connect(self._on_structure)
        ui.addButton.clicked.connect(self._on_add)
        ui.addLeftButton.clicked.connect(self._on_add_left)
        ui.swapButton.clicked.connect(self._on_swap)
        ui.removeButton.clicked.connect(self._on_remove)
        ui.pointBox.activated.connect(self._on_point)
        ui.confirmButton.clicked.connect(self._on_confirm)
        ui.placeButton.clicked.connect(self._on_place)
        ui.hiddenButton.clicked.connect(self._on_hidden)
        ui.confirmAllButton.clicked.connect(self._on_confirm_all)
        panel.keys.add("C", self._on_confirm, ui.pointsBox, judges=True)

    def refresh(self) -> None:
        ui, folder = self.ui, self.folder
        self._follow_scene()
        self._continue_scoring()
        is_open, idle = bool(folder) or self._worker.busy, not (self._loading or self._wants_next)
        ui.setupBox.setVisible(folder is None)
        ui.setupBox.setEnabled(not is_open)
        for widget in (ui.namesLabel, ui.namesEdit, ui.sidedBox):
            widget.setVisible(ui.schemeBox.currentIndex == _OWN)
        ui.openButton.setText("Close" if is_open else "Start labelling")
        ui.openButton.setEnabled(is_open or bool(path_of(ui.imagesPath) and path_of(ui.folderPath)))
        ui.progressBar.setVisible(not idle or (is_open and not folder))
        ui.workBox.setVisible(folder is not None)
        ui.workBox.setEnabled(idle)
        show_text(ui.statusLabel, words.status(folder, self._queue) if folder else "")
        if folder:
            self._show_image(folder)

    def cleanup(self) -> None:
        self._worker.stop()
        self._on_save()

    def save(self) -> None:
        """Write the shown image's changes now."""
        self._saver.stop()
        if self.folder and (image := self.image) and image.unsaved:
            try:
                self.folder.save(image.path, image.structures)
            except OSError as error:
                raise InputError(f"The labels are not saved: {error}. Does another program have them open?") from error
            image.unsaved = False
            faults = self.folder.faults_of(image.path)
            self.say(" ".join(["Training would refuse this image:", *faults]) if faults else "", DOUBTFUL)

    def _show_image(self, folder: LabelFolder) -> None:
        ui, image = self.ui, self.image
        self._listed = list(dict.fromkeys([*folder.seen, *([image.path] if image else [])]))
        index = self._listed.index(image.path) if image else -1
        fill_box(ui.imageBox, [words.image_entry(path, folder) for path in self._listed], index)
        ui.skipButton.setEnabled(bool(image and not image.is_finished))
        ui.pointsBox.setVisible(image is not None)
        if image is None:
            return
        structure, sided = image.structure, folder.scheme.sided
        show_text(ui.whyLabel, "" if image.is_finished else self._why)
        fill_box(ui.structureBox, words.structure_entries(image.structures), image.current)
        fill_box(ui.pointBox, words.point_entries(structure, folder.scheme), image.point)
        show_text(ui.promptLabel, words.prompt(image), GOOD if image.is_finished else "")
        ui.addButton.setText("Add right" if sided else "Add")
        ui.addLeftButton.setVisible(sided)
        ui.swapButton.setVisible(sided)
        for widget in (ui.swapButton, ui.removeButton, ui.placeButton, ui.hiddenButton):
            widget.setEnabled(structure is not None)
        ui.confirmButton.setEnabled(bool(structure and structure.placed[image.point] and not image.is_finished))
        ui.confirmAllButton.setEnabled(bool(structure and "guess" in structure.states))

    def _follow_scene(self) -> None:
        if not (image := self.image):
            return
        if not image.plane.exists:
            self._on_save()
            # If saving failed, the labels stay here for the next try.
            if not image.unsaved:
                self._close_image()
        elif image.take_edits():
            self._saver.start(_SAVE_AFTER_MS)

    def _continue_scoring(self) -> None:
        if not self.folder or self._worker.busy:
            return
        if self._model != self.logic.model_folder:
            self._model, self._queue, self._stalled = self.logic.model_folder, Queue(self._queue.inputs), False
        if self._stalled:
            return
        if self._wants_next and self._queue.is_ready(self.folder.seen):
            self._wants_next = False
            if best := self._queue.take_next(self.folder.seen):
                self._load(best.image, words.why(best, self.folder))
                return
            self.say("No unlabelled image is left.")
        if inputs := self._queue.to_look_at(self.folder.seen)[:_AT_A_TIME]:
            self._submit(labelling_tasks.score, (inputs, self.folder.scheme, self._model), self._on_scored)

    def _submit(self, task: Any, arguments: tuple[Any, ...], on_answer: Any) -> None:
        self._worker.submit(Request(task, arguments, on_answer, self._on_failure))

    @guarded
    def _on_failure(self, message: str) -> None:
        # Until the next button, or the same request would fail again and again.
        self._loading, self._wants_next, self._stalled = None, False, True
        self.fail(message)

    def _on_manifest(self, *_: object) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Manifest", "", "Tables (*.csv *.tsv *.txt *.xlsx)"):
            self.ui.imagesPath.setCurrentPath(path)

    def _scheme(self) -> Scheme:
        ui = self.ui
        if ui.schemeBox.currentIndex == _OWN:
            return parse_scheme(ui.namesEdit.text, sided=ui.sidedBox.checked)
        scheme = read_card(self.logic.model_folder if ui.schemeBox.currentIndex == _MODELS else None).scheme
        return Scheme(scheme.landmarks, sided=scheme.sided)

    @guarded
    def _on_open(self, *_: object) -> None:
        images, path = path_of(self.ui.imagesPath), path_of(self.ui.folderPath)
        if self.folder or self._worker.busy:
            self._close()
        elif images and path and self.panel.has_packages(self._on_open):
            self.say("")
            self._submit(labelling_tasks.open_folder, (images, path, self._scheme()), self._on_opened)

    def _close(self) -> None:
        try:
            self._close_image()
        except InputError as error:
            if not (self.image and slicer.util.confirmYesNoDisplay(f"{error}\n\nClose anyway?", "Knee Landmarks")):
                raise
            self.image.remove()
        self._worker.stop()
        self.folder, self.image, self._loading, self._wants_next = None, None, None, False
        self.say("")

    @guarded
    def _on_opened(self, answer: tuple[LabelFolder, list[Input]]) -> None:
        self.folder, inputs = answer
        self._queue, self._wants_next, self._stalled = Queue(inputs), True, False
        self.on_opened(self.folder.table, path_of(self.ui.imagesPath))
        if self.folder.scheme != self._scheme():
            self.say(f"This folder keeps its own points: {', '.join(self.folder.scheme.landmarks)}.", DOUBTFUL)
        if begun := [path for path in self.folder.drafts if path not in self.folder.skipped]:
            self._wants_next = False
            self._load(begun[-1], "You left this image unfinished.")

    @guarded
    def _on_scored(self, scores: list[ImageScore]) -> None:
        self._queue.scores.update({each.image: each for each in scores})

    @guarded
    def _on_next(self, *_: object) -> None:
        self._close_image()
        self.say("")
        self._wants_next, self._stalled = True, False

    @guarded
    def _on_skip(self, *_: object) -> None:
        if self.folder and self.image:
            self.folder.skip(self.image.path)
            self._on_next()

    @guarded
    def _on_file(self, *_: object) -> None:
        if self.folder and (text := qt.QFileDialog.getOpenFileName(self.widget, "Image to label", "", "All files (*)")):
            self._load(self.folder.known_as(Path(text)), "")

    @guarded
    def _on_revisit(self, *_: object) -> None:
        self._load(self._listed[self.ui.imageBox.currentIndex], "")

    def _load(self, path: Path, why: str) -> None:
        self._close_image()
        if folder := self.folder:
            self._loading, self._why, self._stalled = path, why, False
            item = next((item for item in self._queue.inputs if item.path == path), Input(path))
            arguments = (item, folder.scheme, self.logic.model_folder, not folder.structures_of(path))
            self._submit(labelling_tasks.read, arguments, self._on_read)

    @guarded
    def _on_read(self, answer: tuple[Radiograph, list[Structure]]) -> None:
        (radiograph, guesses), path, self._loading = answer, self._loading, None
        if (folder := self.folder) and path:
            blank = [] if folder.scheme.sided else [Structure.blank(folder.scheme, None)]
            self.image = LabelledImage(path, radiograph, folder.scheme, folder.structures_of(path) or guesses or blank)

    def _close_image(self) -> None:
        """Raises, and leaves the image shown, if it cannot be saved."""
        if image := self.image:
            if image.plane.exists:
                image.take_edits()
            self.save()
            self.image = None
            image.remove()

    @guarded
    def _on_save(self, *_: object) -> None:
        self.save()

    def _shown(self) -> tuple[LabelledImage, Structure]:
        if not (self.image and self.image.plane.exists and self.image.structure):
            raise InputError("There are no points to work on.")
        if not self.image.is_shown:
            self.image.select(self.image.current)
            raise InputError("Another image was in view, so nothing was changed. Try again.")
        self._saver.start(0)
        return self.image, self.image.structure

    @guarded
    def _on_structure(self, *_: object) -> None:
        self._shown()[0].select(self.ui.structureBox.currentIndex)

    @guarded
    def _on_point(self, *_: object) -> None:
        self._shown()[0].turn_to(self.ui.pointBox.currentIndex)

    def _on_add(self, *_: object) -> None:
        self._add("right" if self.folder and self.folder.scheme.sided else None)

    def _on_add_left(self, *_: object) -> None:
        self._add("left")

    @guarded
    def _add(self, side: Side | None) -> None:
        if self.image and self.image.plane.exists:
            self.image.add(side)
            self._saver.start(0)

    @guarded
    def _on_swap(self, *_: object) -> None:
        self._shown()[0].swap_side()

    @guarded
    def _on_remove(self, *_: object) -> None:
        question = "Delete these points, with those that you confirmed?"
        if not self._shown()[1].settled.any() or slicer.util.confirmYesNoDisplay(question, "Knee Landmarks"):
            self._shown()[0].drop()

    @guarded
    def _on_confirm(self, *_: object) -> None:
        image, structure = self._shown()
        if structure.placed[image.point]:
            image.change(structure.with_point(image.point, structure.points_px[image.point], settled=True))

    @guarded
    def _on_confirm_all(self, *_: object) -> None:
        image, structure = self._shown()
        image.change(structure.with_guesses_confirmed())

    @guarded
    def _on_place(self, *_: object) -> None:
        image, structure = self._shown()
        image.change(structure.with_point(image.point, settled=False))

    @guarded
    def _on_hidden(self, *_: object) -> None:
        image, structure = self._shown()
        image.change(structure.with_point(image.point, settled=True))
