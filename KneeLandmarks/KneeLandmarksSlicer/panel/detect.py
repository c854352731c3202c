"""Choose an image, press one button, and see each knee's status."""

from __future__ import annotations

import numpy as np
import slicer

from KneeLandmarksLib.frontend import ADDED, InputError, Limb, Record

from ..background import tasks
from ..background.worker import Request
from ..scene import knees, planes, results, sources, views, visibility
from ..scene.doubt_marks import DoubtMarks
from ..scene.planes import Node, Plane
from ..scene.pointer import Pointer
from .correcting import CorrectingSection
from .finding_words import doubts_in_words, in_sentences, in_short
from .findings import points_to_show, surroundings
from .section import BAD, DOUBTFUL, GOOD, PanelState, Section, count, guarded, show_text
from .table import Cell, Table

# How far the view of a doubt's place reaches beyond it, as a share of the knee's width.
_DOUBT_REACH = 0.1


class DetectSection(Section):
    """The image selector and the red view always show the same volume."""

    form = "KneeLandmarks"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._table = Table(ui.kneeTable, stretching=2)
        self._asked: Plane | None = None
        self._about: Plane | None = None
        self._pointer: Pointer | None = None
        self._background: Node = None
        self._marks = DoubtMarks()
        # The limb whose row the next refresh selects, or 0.
        self._chosen_limb = 0
        self.correcting = CorrectingSection(panel, self.selected, self._look_at)
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.volumeSelector.currentNodeIDChanged.connect(self.on_selector)
        ui.volumeSelector.nodeActivated.connect(self._on_picked)
        ui.sampleButton.clicked.connect(self._on_sample)
        ui.detectButton.clicked.connect(self.detect)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.kneeTable.cellClicked.connect(self._on_row)
        ui.addButton.clicked.connect(self.add_missed_knee)
        ui.kneeTable.itemSelectionChanged.connect(self._on_selection)

    def chosen_volume(self) -> Node:
        """The selector's volume, after taking over one that the red view has begun to show."""
        logic = views.red_logic()
        background_id = logic.GetSliceCompositeNode().GetBackgroundVolumeID() if logic else None
        # The node and not its id is compared: a scene that replaces the last one uses the same ids again.
        volume = slicer.mrmlScene.GetNodeByID(background_id) if background_id else None
        if volume is not self._background:
            self._background = volume
            if volume:
                # The selector would report this as the user's pick, and the views be rearranged for any volume loaded.
                self.ui.volumeSelector.blockSignals(True)
                self.ui.volumeSelector.setCurrentNode(volume)
                self.ui.volumeSelector.blockSignals(False)
        return self.ui.volumeSelector.currentNode()

    def choose(self, volume: Node, limb_id: int = 0) -> None:
        """Make a volume the one that the panel is about, and select a knee's row. The view stays as it is."""
        selector, self._chosen_limb = self.ui.volumeSelector, limb_id
        selector.blockSignals(True)
        selector.setCurrentNode(volume)
        selector.blockSignals(False)
        self.panel.refresh()

    def select(self, limb_id: int) -> None:
        """Select a knee's row, and centre the view on it."""
        for row, limb in enumerate(self.panel.record.limbs):
            if limb.id == limb_id and self.panel.plane:
                self.ui.kneeTable.selectRow(row)
                views.show(self.panel.plane, limb.knee.points_px)

    def show_doubt(self, limb: Limb, finding: str) -> None:
        """Select a knee, and centre the view on the place of a finding's doubts if they have one."""
        self.select(limb.id)
        places = [each for doubt in doubts_in_words(limb) if finding in doubt.findings for each in doubt.places_px]
        if self.panel.plane and places:
            views.show(self.panel.plane, surroundings(limb, np.vstack(places), _DOUBT_REACH))

    def _look_at(self, part: str) -> None:
        if self.panel.plane and (limb := self.selected()):
            views.show(self.panel.plane, points_to_show(limb, part))

    def refresh(self) -> None:
        ui, plane, record = self.ui, self.panel.plane, self.panel.record
        if plane != self._about:
            self._about = plane
            ui.kneeTable.setCurrentCell(-1, -1)
            self.say("")
        self._follow_pointer()
        ui.pixelSizeLabel.setText(_pixel_size_text(plane, record) if plane else "")
        stack = plane and plane.count > 1 and f"Slice {plane.index + 1} of {plane.count}. Scroll the view for another."
        show_text(ui.sliceLabel, stack or "")
        self._table.fill(("Knee", "Status", "Reason"), [_row(n, limb) for n, limb in enumerate(record.limbs, 1)])
        chosen, self._chosen_limb = self._chosen_limb, 0
        if chosen in (ids := [limb.id for limb in record.limbs]):
            ui.kneeTable.selectRow(ids.index(chosen))
        elif record.limbs and not 0 <= ui.kneeTable.currentRow() < len(record.limbs):
            ui.kneeTable.selectRow(0)
        doubts = doubts_in_words(limb) if (limb := self.selected()) else []
        places_px = [each for doubt in doubts for each in doubt.places_px]
        # A review marks only the doubts that it asks about.
        if plane and limb and places_px and not self.panel.reviewing:
            self._marks.show(plane, places_px, limb.knee.points_px)
        else:
            self._marks.remove()
        if plane and (problem := _problem(plane, record)):
            show_text(ui.reasonLabel, problem, BAD)
        else:
            show_text(ui.reasonLabel, in_sentences(doubts), DOUBTFUL)
        idle = self._asked is None
        ui.busyRow.setVisible(not idle)
        ui.detectButton.setEnabled(bool(plane) and idle and not self.panel.reviewing)
        ui.sampleButton.setEnabled(idle)
        ui.addButton.setEnabled(bool(plane) and idle)
        ui.addButton.setChecked(self._pointer is not None)
        self.correcting.refresh()

    def cleanup(self) -> None:
        self._marks.remove()
        self.correcting.cleanup()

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
            arguments = (*self.logic.detection_arguments(plane), near_px)
            self._asked = plane
            on_answer = self._on_found if near_px is None else self._on_found_one
            self.panel.worker.submit(Request(tasks.detect, arguments, on_answer, self._on_failure))

    def _take_asked(self) -> Plane:
        plane, self._asked = self._asked, None
        if plane is None or not plane.exists:
            raise InputError("The image was closed before its result came.")
        return plane

    @guarded
    def _on_found(self, found: Record) -> None:
        plane = self._take_asked()
        discard = results.would_lose_edits(plane, found)
        question = "The image or the model's landmarks have changed, so your edits cannot be kept. Discard them?"
        if discard and not (slicer.util.confirmYesNoDisplay(question, "Knee Landmarks") and plane.exists):
            return
        record = results.show_detection(plane, found, discard_edits=discard)
        if plane != self.panel.plane:
            return
        visibility.show_lines(True)
        if not record.limbs:
            self.say("No frontal knee was found. If there is one, press Add missed knee and click it.", DOUBTFUL)
            return
        self.panel.refresh()
        self.select((self.selected() or record.limbs[0]).id)
        if kept := sum(limb.touched for limb in record.limbs):
            self.say(f"Kept {count(kept, 'knee')} as you left {'it' if kept == 1 else 'them'}. Reset discards edits.")

    @guarded
    def _on_found_one(self, found: Record) -> None:
        plane = self._take_asked()
        limb = results.add_knee(plane, found)
        self.panel.refresh()
        if plane == self.panel.plane:
            self.select(limb.id)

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
        if limb := self.selected():
            self.select(limb.id)

    @guarded
    def add_missed_knee(self, *_: object) -> None:
        """Wait for a click on a knee, or stop waiting."""
        if self._pointer:
            self._pointer.take(None)
        elif self.panel.plane and self.panel.has_packages(self.add_missed_knee):
            views.show(self.panel.plane)
            self._pointer = Pointer("Middle of the knee")
            self.say("Click the middle of the joint.")

    def _follow_pointer(self) -> None:
        """Once the click has come, or the user has left place mode, the pointer is removed."""
        pointer, plane = self._pointer, self.panel.plane
        if pointer is None or pointer.waiting:
            return
        self._pointer = None
        self.say("")
        if click := pointer.take(plane):
            self._on_click(*click)

    @guarded
    def _on_click(self, x: float, y: float) -> None:
        self._ask((x, y))

    def selected(self) -> Limb | None:
        """The knee of the selected row."""
        limbs, row = self.panel.record.limbs, self.ui.kneeTable.currentRow()
        return limbs[row] if 0 <= row < len(limbs) else None


def _problem(plane: Plane, record: Record) -> str:
    """Why the picture's knees cannot be used as they are shown, if there is a reason."""
    if unreadable := knees.unreadable_knees(plane.volume):
        return "\n".join(unreadable)
    if plane.volume.GetAttribute(planes.OF_A_FOLDER):
        copy = "This is a scene's copy of a results folder's image. To change the folder, open it under Reading."
        return copy if plane.volume.GetSaveWithScene() else ""
    try:
        outdated = results.is_outdated(plane, record)
    except ModuleNotFoundError as error:
        # After an upgrade, a saved scene may open before a new package is installed.
        return f"These knees cannot be checked against the image without the package {error.name}. Press Install."
    return "The image has changed since these knees were found. Detect again." if outdated else ""


def _row(number: int, limb: Limb) -> list[Cell]:
    knee, decisions = limb.knee, limb.decisions
    change = "added" if ADDED in decisions.edits else "edited" if decisions.edits else ""
    status = ", ".join(filter(None, (knee.status, change, decisions.verdict)))
    colour = BAD if decisions.verdict == "rejected" else GOOD if knee.status == "ok" or decisions.verdict else DOUBTFUL
    acts = (*decisions.edits.items(), (decisions.verdict, decisions.reviewer))
    doubts, rejection = doubts_in_words(limb), (decisions.rejection or "").replace("_", " ")
    reasons = filter(None, (rejection, in_short(doubts)))
    return [
        Cell(f"{number} {knee.side or ''}  "),
        Cell(f"{status}  ", colour, "\n".join(f"{name}: {person}" for name, person in acts if name)),
        Cell("; ".join(reasons), tip=in_sentences(doubts)),
    ]


def _pixel_size_text(plane: Plane, record: Record) -> str:
    radiograph = sources.describe(plane)
    spacing = record.limbs[0].knee.spacing if record.limbs else radiograph.spacing
    if spacing is None:
        return "unknown, so no millimetres. Set one under Options."
    size = f"{spacing.x_mm:.4g}" + ("" if np.isclose(spacing.x_mm, spacing.y_mm) else f" x {spacing.y_mm:.4g}")
    text = f"{size} mm ({spacing.source})"
    if radiograph.magnification:
        text += f". The file estimates a magnification of {radiograph.magnification:g}"
    if not np.allclose(plane.step_mm, (spacing.x_mm, spacing.y_mm), rtol=1e-3):
        text += f". Slicer's own rulers assume {plane.step_mm[0]:.4g} mm"
    return text
