"""The tools that correct the selected knee."""

from __future__ import annotations

from collections.abc import Callable

import qt
import slicer

from KneeLandmarksLib.frontend import InputError, Knee, Limb, Reason, curve_names, examination_of

from ..background import tasks
from ..background.worker import Request, Worker
from ..scene import edits, knees, results, sources, visibility
from ..scene.planes import Plane
from .findings import FindingsSection
from .keys import KeyRelease
from .section import KneeSection, PanelState, guarded


class CorrectingSection(KneeSection):
    """`selected` gives the knee that the buttons act on, and `look_at` shows one of its parts."""

    form = "Correcting"

    def __init__(self, panel: PanelState, selected: Callable[[], Limb | None], look_at: Callable[[str], None]) -> None:
        super().__init__(panel, selected)
        ui = self.ui
        self._worker = Worker()
        self.findings = FindingsSection(panel, selected, look_at)
        self.widget.layout().insertWidget(self.widget.layout().indexOf(ui.messageLabel), self.findings.widget)
        self._flag_boxes: dict[Reason, qt.QCheckBox] = {}
        # The plane, limb id and state of the knee whose curves are being read off the image.
        self._rereading: tuple[Plane, int, Knee] | None = None
        self._about: Plane | None = None
        self._modes: dict[knees.DragMode, qt.QRadioButton] = {
            "landmarks": ui.landmarksButton,
            "stretches": ui.marginsButton,
            "points": ui.pointsButton,
        }
        for button in self._modes.values():
            button.clicked.connect(self._on_drag_choice)
        ui.undoButton.clicked.connect(self._on_undo)
        ui.redoButton.clicked.connect(self._on_redo)
        ui.swapButton.clicked.connect(self._on_swap)
        ui.resetButton.clicked.connect(self._on_reset)
        ui.removeButton.clicked.connect(self._on_remove)
        ui.linesBox.clicked.connect(self._on_lines)
        self._release = KeyRelease(self._on_let_go)
        panel.keys.add("H", self._on_hold, ui.linesBox)
        panel.keys.add("M", self._on_drag_switch, ui.dragRow)
        panel.keys.add("Ctrl+Z", self._on_undo, ui.actionRow)
        panel.keys.add("Ctrl+Y", self._on_redo, ui.actionRow)

    @property
    def busy(self) -> bool:
        """Whether a knee is being measured anew."""
        return self._worker.busy

    def refresh(self) -> None:
        ui, plane, limb = self.ui, self.panel.plane, self._selected()
        if plane != self._about:
            self._about = plane
            self.say("")
        self.findings.refresh()
        self.widget.setVisible(bool(plane and limb))
        if not (plane and limb):
            return
        ui.dragRow.setVisible(any(map(curve_names, self.panel.record.knees)))
        self._modes[knees.drag_mode(plane.volume)].setChecked(True)
        ui.linesBox.setChecked(visibility.lines_are_shown())
        ui.undoButton.setEnabled(edits.can_undo(plane))
        ui.redoButton.setEnabled(edits.can_redo(plane))
        ui.swapButton.setEnabled(bool(limb.knee.side))
        ui.resetButton.setEnabled(bool(limb.decisions.edits and limb.automatic))
        ui.removeButton.setEnabled(not self.panel.reviewing)
        flags = examination_of(limb.knee).flags
        for flag in flags:
            if flag not in self._flag_boxes:
                self._flag_boxes[flag] = box = qt.QCheckBox(flag.replace("_", " ").capitalize())
                box.setToolTip(f"Tick or clear this if the model is wrong about it. {flag.explanation}")
                box.clicked.connect(self._on_flag)
                ui.flagRow.layout().addWidget(box)
        for flag, box in self._flag_boxes.items():
            box.setVisible(flag in flags)
            box.setChecked(flag in limb.knee.reasons)
            box.setEnabled(not self._worker.busy)

    def cleanup(self) -> None:
        self._worker.stop()

    @guarded
    def _on_lines(self, *_: object) -> None:
        visibility.show_lines(self.ui.linesBox.checked)

    def _on_hold(self) -> None:
        if not edits.is_dragging():
            self._release.wait()
            visibility.hold_lines(True)

    @guarded
    def _on_let_go(self) -> None:
        visibility.hold_lines(False)

    @guarded
    def _on_drag_choice(self, *_: object) -> None:
        mode = next(mode for mode, button in self._modes.items() if button.checked)
        knees.set_drag_mode(self._target()[0].volume, mode)

    @guarded
    def _on_drag_switch(self, *_: object) -> None:
        knees.set_drag_mode(self._target()[0].volume, "stretches" if self.ui.landmarksButton.checked else "landmarks")

    @guarded
    def _on_undo(self, *_: object) -> None:
        edits.undo(self._target()[0])

    @guarded
    def _on_redo(self, *_: object) -> None:
        edits.redo(self._target()[0])

    @guarded
    def _on_swap(self, *_: object) -> None:
        plane, limb = self._target()
        results.swap_side(plane, limb.id)

    @guarded
    def _on_reset(self, *_: object) -> None:
        plane, limb = self._target()
        if slicer.util.confirmYesNoDisplay("Discard the edits of this knee?", "Knee Landmarks"):
            results.reset(plane, limb.id)

    @guarded
    def _on_remove(self, *_: object) -> None:
        plane, limb = self._target()
        if not limb.touched or slicer.util.confirmYesNoDisplay("Delete this knee, with its edits?", "Knee Landmarks"):
            results.remove(plane, limb.id)

    @guarded
    def _on_flag(self, *_: object) -> None:
        plane, limb = self._target()
        for flag, box in self._flag_boxes.items():
            if box.checked == (flag in limb.knee.reasons):
                continue
            if cleared := results.set_flag(plane, limb.id, flag, box.checked):
                self._rereading = plane, limb.id, limb.knee
                self.say("Measuring the knee...")
                arguments = (cleared, sources.with_pixels(plane), examination_of(cleared), self.logic.model_folder)
                self._worker.submit(Request(tasks.read_again, arguments, self._on_read_again, self.on_failure))

    @guarded
    def _on_read_again(self, knee: Knee) -> None:
        self.say("")
        if self._rereading:
            (plane, limb_id, before), self._rereading = self._rereading, None
            if not plane.exists:
                raise InputError("The image was closed before the knee was measured, so its flag stays.")
            edits.change(plane, limb_id, before, knee)
