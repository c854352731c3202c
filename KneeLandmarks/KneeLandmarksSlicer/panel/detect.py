"""Choose an image, press one button, and see each knee's status."""

from __future__ import annotations

import numpy as np
import qt
import slicer

from KneeLandmarksLib.cohort.film import Entry, FilmResult
from KneeLandmarksLib.core.errors import InputError

from ..background import tasks
from ..background.worker import Request
from ..scene import knees, markups, planes, results, sources, views
from ..scene.planes import Node, Plane
from .section import BAD, DOUBTFUL, GOOD, PanelState, Section, count, guarded, show_text
from .table import Cell, Table


class DetectSection(Section):
    """Its image follows the red view, and the view follows its image."""

    form = "KneeLandmarks"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._table = Table(ui.kneeTable, stretching=2)
        self._asked: Plane | None = None
        self._about: Plane | None = None
        self._pointer: Node = None
        self._background_id: str | None = None
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.volumeSelector.currentNodeIDChanged.connect(self.on_selector)
        ui.volumeSelector.nodeActivated.connect(self._on_picked)
        ui.sampleButton.clicked.connect(self._on_sample)
        ui.detectButton.clicked.connect(self.detect)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.kneeTable.cellClicked.connect(self._on_row)
        ui.addButton.clicked.connect(self._on_add)
        ui.swapButton.clicked.connect(self._on_swap)
        ui.resetButton.clicked.connect(self._on_reset)
        ui.removeButton.clicked.connect(self._on_remove)
        ui.kneeTable.itemSelectionChanged.connect(self._on_selection)
        ui.landmarksButton.clicked.connect(self._on_drag_choice)
        ui.marginsButton.clicked.connect(self._on_drag_choice)
        self._switch = qt.QShortcut(ui.dragRow)
        self._switch.setKey(qt.QKeySequence("M"))
        self._switch.activated.connect(self._on_drag_switch)

    def chosen_volume(self) -> Node:
        """The selector's volume, after taking over one that the red view has begun to show."""
        logic = views.red_logic()
        background_id = logic.GetSliceCompositeNode().GetBackgroundVolumeID() if logic else None
        if background_id != self._background_id:
            self._background_id = background_id
            if background_id and (volume := slicer.mrmlScene.GetNodeByID(background_id)):
                # The selector would report this as the user's pick, and the views be rearranged for any volume loaded.
                self.ui.volumeSelector.blockSignals(True)
                self.ui.volumeSelector.setCurrentNode(volume)
                self.ui.volumeSelector.blockSignals(False)
        return self.ui.volumeSelector.currentNode()

    def choose(self, volume: Node) -> None:
        """Make a volume the one that the panel is about."""
        self.ui.volumeSelector.setCurrentNode(volume)
        self.panel.refresh()

    def select(self, entry_id: int) -> None:
        """Select a knee's row, and centre the view on it."""
        for row, entry in enumerate(self.panel.film.entries):
            if entry.id == entry_id and self.panel.plane:
                self.ui.kneeTable.selectRow(row)
                views.show(self.panel.plane, entry.knee.points_px)

    def refresh(self) -> None:
        ui, plane, film = self.ui, self.panel.plane, self.panel.film
        if plane != self._about:
            self._about = plane
            ui.kneeTable.setCurrentCell(-1, -1)
            self.say("")
        self._follow_pointer()
        ui.pixelSizeLabel.setText(_pixel_size_text(plane, film) if plane else "")
        stack = plane and plane.count > 1 and f"Slice {plane.index + 1} of {plane.count}. Scroll the view for another."
        show_text(ui.sliceLabel, stack or "")
        self._table.fill(("Knee", "Status", "Reason"), [_row(n, entry) for n, entry in enumerate(film.entries, 1)])
        if film.entries and not 0 <= ui.kneeTable.currentRow() < len(film.entries):
            ui.kneeTable.selectRow(0)
        reasons = dict.fromkeys(reason.explanation for entry in film.entries for reason in entry.knee.reasons)
        if plane and results.is_outdated(plane, film):
            show_text(ui.reasonLabel, "The image has changed since these knees were found. Detect again.", BAD)
        else:
            show_text(ui.reasonLabel, " ".join(reasons), DOUBTFUL)
        ui.dragRow.setVisible(any(entry.knee.margins for entry in film.entries))
        (ui.marginsButton if plane and knees.drags_margins(plane.volume) else ui.landmarksButton).setChecked(True)
        entry, idle = self.selected(), self._asked is None
        ui.busyRow.setVisible(not idle)
        ui.detectButton.setEnabled(bool(plane) and idle and not self.panel.reviewing)
        ui.sampleButton.setEnabled(idle)
        ui.addButton.setEnabled(bool(plane) and idle)
        ui.addButton.setChecked(self._pointer is not None)
        ui.swapButton.setEnabled(bool(entry and entry.knee.side))
        ui.resetButton.setEnabled(bool(entry and entry.edits and entry.automatic))
        ui.removeButton.setEnabled(bool(entry) and not self.panel.reviewing)

    @guarded
    def detect(self, *_: object) -> None:
        """Start detection on the chosen picture."""
        if self.panel.has_packages(self.detect):
            self._ask(None)

    def _ask(self, near_px: tuple[float, float] | None) -> None:
        plane = self.panel.plane
        if plane is None or not plane.exists:
            raise InputError("Choose an image first.")
        if self._asked is None:
            self.say("")
            question = results.question(plane, self.logic.model_folder, near_px)
            self._asked = plane
            on_answer = self._on_found if near_px is None else self._on_found_one
            self.panel.worker.submit(Request(tasks.detect, (question,), on_answer, self._on_failure))

    def _take_asked(self) -> Plane:
        plane, self._asked = self._asked, None
        if plane is None or not plane.exists:
            raise InputError("The image was closed before its result came.")
        return plane

    @guarded
    def _on_found(self, found: FilmResult) -> None:
        plane = self._take_asked()
        discard = results.would_lose_edits(plane, found)
        question = "The image or the model's landmarks have changed, so your edits cannot be kept. Discard them?"
        if discard and not (slicer.util.confirmYesNoDisplay(question, "Knee Landmarks") and plane.exists):
            return
        film = results.show_detection(plane, found, discard_edits=discard)
        if plane != self.panel.plane:
            return
        if not film.entries:
            self.say("No frontal knee was found. If there is one, press Add missed knee and click it.", DOUBTFUL)
            return
        self.panel.refresh()
        self.select((self.selected() or film.entries[0]).id)
        if kept := sum(entry.kept is not None for entry in film.entries):
            self.say(f"Kept {count(kept, 'knee')} as you left {'it' if kept == 1 else 'them'}. Reset discards edits.")

    @guarded
    def _on_found_one(self, found: FilmResult) -> None:
        plane = self._take_asked()
        entry = results.add_knee(plane, found)
        self.panel.refresh()
        if plane == self.panel.plane:
            self.select(entry.id)

    @guarded
    def _on_failure(self, message: str) -> None:
        self._asked = None
        self.fail(message)

    @guarded
    def _on_cancel(self, *_: object) -> None:
        self.panel.worker.stop()
        self._asked = None

    @guarded
    def _on_sample(self, *_: object) -> None:
        if self.panel.has_packages(self._on_sample):
            self.choose(self.logic.load_sample())
            self._ask(None)

    def _on_selection(self, *_: object) -> None:
        self.panel.refresh()

    @guarded
    def _on_picked(self, *_: object) -> None:
        if planes.has_pixels(volume := self.ui.volumeSelector.currentNode()):
            views.show(views.shown_plane(volume))

    @guarded
    def _on_row(self, *_: object) -> None:
        if entry := self.selected():
            self.select(entry.id)

    @guarded
    def _on_add(self, *_: object) -> None:
        if self._pointer:
            markups.stop_placing()
        elif self.panel.plane and self.panel.has_packages(self._on_add):
            views.show(self.panel.plane)
            self._pointer = markups.add_markups("Fiducial", "Middle of the knee", (1.0, 1.0, 1.0))
            self._pointer.SetSaveWithScene(False)
            markups.start_placing(self._pointer)
            self.say("Click the middle of the joint.")

    def _follow_pointer(self) -> None:
        """Once the click has come, or the user has left place mode, the pointer has done its job."""
        pointer, plane = self._pointer, self.panel.plane
        if pointer is None or (markups.is_placing(pointer) and not pointer.GetNumberOfDefinedControlPoints()):
            return
        self._pointer = None
        self.say("")
        if slicer.mrmlScene.IsNodePresent(pointer):
            clicks = markups.read_pixels(pointer, plane).tolist() if plane else []
            slicer.mrmlScene.RemoveNode(pointer)
            if clicks:
                self._on_click(*clicks[0])

    @guarded
    def _on_click(self, x: float, y: float) -> None:
        self._ask((x, y))

    @guarded
    def _on_drag_choice(self, *_: object) -> None:
        if self.panel.plane:
            knees.drag_margins(self.panel.plane.volume, self.ui.marginsButton.checked)

    @guarded
    def _on_drag_switch(self, *_: object) -> None:
        if self.panel.plane:
            knees.drag_margins(self.panel.plane.volume, not self.ui.marginsButton.checked)

    @guarded
    def _on_swap(self, *_: object) -> None:
        if (entry := self.selected()) and self.panel.plane:
            results.swap_side(self.panel.plane, entry.id)

    @guarded
    def _on_reset(self, *_: object) -> None:
        entry, plane = self.selected(), self.panel.plane
        if entry and plane and slicer.util.confirmYesNoDisplay("Discard the edits of this knee?", "Knee Landmarks"):
            results.reset(plane, entry.id)
            self.say("")

    @guarded
    def _on_remove(self, *_: object) -> None:
        entry, plane, question = self.selected(), self.panel.plane, "Delete this knee, with its edits?"
        if entry and plane and (not entry.edits or slicer.util.confirmYesNoDisplay(question, "Knee Landmarks")):
            results.remove(plane, entry.id)

    def selected(self) -> Entry | None:
        """The knee of the selected row."""
        entries, row = self.panel.film.entries, self.ui.kneeTable.currentRow()
        return entries[row] if 0 <= row < len(entries) else None


def _row(number: int, entry: Entry) -> list[Cell]:
    knee = entry.knee
    change = "added" if "added" in entry.edits else "edited" if entry.edits else ""
    status = ", ".join(filter(None, (knee.status, change, entry.verdict)))
    colour = BAD if entry.verdict == "rejected" else GOOD if knee.status == "ok" or entry.verdict else DOUBTFUL
    who = [f"{name}: {person}" for name, person in (*entry.edits.items(), (entry.verdict, entry.reviewer)) if name]
    return [
        Cell(f"{number} {knee.side or ''}  "),
        Cell(f"{status}  ", colour, "\n".join(who)),
        Cell(", ".join(reason.replace("_", " ") for reason in knee.reasons), tip=knee.message),
    ]


def _pixel_size_text(plane: Plane, film: FilmResult) -> str:
    radiograph = sources.describe(plane)
    spacing = film.entries[0].knee.spacing if film.entries else radiograph.spacing
    if spacing is None:
        return "unknown, so no millimetres. Set one below."
    size = f"{spacing.x_mm:.4g}" + ("" if np.isclose(spacing.x_mm, spacing.y_mm) else f" x {spacing.y_mm:.4g}")
    text = f"{size} mm ({spacing.source})"
    if radiograph.magnification:
        text += f". The file estimates a magnification of {radiograph.magnification:g}"
    if not np.allclose(plane.step_mm, (spacing.x_mm, spacing.y_mm), rtol=1e-3):
        text += f". Slicer's own rulers assume {plane.step_mm[0]:.4g} mm"
    return text
