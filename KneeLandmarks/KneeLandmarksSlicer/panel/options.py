"""Calibration, side, mirroring and polarity, of one film or of all a cohort's, and the model."""

from __future__ import annotations

from typing import Any

import numpy as np
import qt
import slicer

from KneeLandmarksLib.frontend import IMAGE_OPTIONS, POLARITIES, Side

from ..scene import edits, markups, sources, visibility
from ..scene.planes import Node
from .detect import DetectSection
from .section import PanelState, Section, choose_folders, guarded, on_path_changed, path_of

# In the order of the form's lists.
_MODES = ("file", "typed", "line", "volume")
_SIDES: tuple[Side | None, ...] = (None, "left", "right")
_POLARITIES = (None, *POLARITIES)


class OptionsSection(Section):
    """A film's new pixel size changes its measurements at once.

    While `is_for_cohort`, the same controls show and set `of_cohort`, by the library's keywords, and touch no film.
    """

    form = "Options"

    def __init__(self, panel: PanelState, detect: DetectSection) -> None:
        super().__init__(panel)
        self._detect = detect
        ui = self.ui
        self._shown: tuple[Node, sources.Options] | None = None
        self._line: Node = None
        self._line_state: object = None
        self._filling = self.is_for_cohort = False
        self.of_cohort: dict[str, Any] = dict.fromkeys(IMAGE_OPTIONS)
        choose_folders(ui.modelPath)
        ui.lineSelector.setMRMLScene(slicer.mrmlScene)
        ui.modeBox.currentIndexChanged.connect(self._on_pixel_size)
        ui.typedBox.valueChanged.connect(self._on_pixel_size)
        ui.typedBox.findChild(qt.QLineEdit).textEdited.connect(self.on_option)
        ui.heightBox.valueChanged.connect(self._on_pixel_size)
        ui.lengthBox.valueChanged.connect(self._on_pixel_size)
        ui.lineSelector.currentNodeIDChanged.connect(self.on_selector)
        ui.drawButton.clicked.connect(self._on_draw)
        ui.magnificationBox.valueChanged.connect(self._on_magnification)
        ui.sideBox.currentIndexChanged.connect(self._on_side)
        ui.mirroredBox.clicked.connect(self._on_mirrored)
        ui.polarityBox.currentIndexChanged.connect(self._on_polarity)
        on_path_changed(ui.modelPath, self._on_model)

    def refresh(self) -> None:
        ui, for_cohort = self.ui, self.is_for_cohort
        if path_of(ui.modelPath) != self.logic.model_folder:
            self._filling = True
            ui.modelPath.setCurrentPath(str(self.logic.model_folder or ""))
            self._filling = False
        for widget in (ui.modeLabel, ui.modeBox):
            widget.setVisible(not for_cohort)
        # Setting this text wipes a number that is half typed.
        if ui.typedBox.specialValueText != (unset := "from the files" if for_cohort else "not set"):
            ui.typedBox.setSpecialValueText(unset)
        ui.mirroredBox.setText("The films are mirrored" if for_cohort else "The film is mirrored")
        if for_cohort:
            self._refresh_cohort()
        else:
            self._refresh_film()

    def _refresh_cohort(self) -> None:
        ui, values = self.ui, self.of_cohort
        self._filling, self._shown = True, None
        size = values["spacing_mm"]
        width_mm, height_mm = size if isinstance(size, list) else (size or 0.0, 0.0)
        # Only a new value is written, so that a number which is half typed stays.
        for box, value in (
            (ui.typedBox, width_mm),
            (ui.heightBox, height_mm),
            (ui.magnificationBox, values["magnification"] or 1.0),
        ):
            if box.value != round(value, box.decimals):
                box.setValue(value)
        ui.sideBox.setCurrentIndex(_SIDES.index(values["side"]))
        ui.mirroredBox.setChecked(bool(values["mirrored"]))
        ui.polarityBox.setCurrentIndex(_POLARITIES.index(values["polarity"]))
        self._filling = False
        self.say("")
        self._show_rows_of("typed")
        for widget in (ui.magnificationBox, ui.sideBox, ui.mirroredBox, ui.polarityBox):
            widget.setEnabled(True)

    def _show_rows_of(self, mode: str) -> None:
        ui = self.ui
        # By the text and not the value: Tab chooses the next field before the typed width becomes the value.
        ui.heightBox.setEnabled(ui.typedBox.text != ui.typedBox.specialValueText)
        for widget in (ui.typedLabel, ui.typedBox, ui.heightLabel, ui.heightBox):
            widget.setVisible(mode == "typed")
        for widget in (ui.lineLabel, ui.lineRow, ui.lengthLabel, ui.lengthBox):
            widget.setVisible(mode == "line")

    def _set_for_cohort(self, keyword: str, value: object) -> None:
        if self.is_for_cohort and not self._filling:
            self.of_cohort[keyword] = value or None

    def _refresh_film(self) -> None:
        ui, volume = self.ui, self._volume()
        self._fill(volume)
        if self._line and not slicer.mrmlScene.IsNodePresent(self._line):
            # The selector has moved on to a neighbour, which is no line of this length.
            ui.lineSelector.setCurrentNodeID("")
        self._line = ui.lineSelector.currentNode()
        mode = _MODES[ui.modeBox.currentIndex]
        if mode == "line" and self._line_state != self._state_of_line():
            self._on_pixel_size()
        self._show_rows_of(mode)
        ui.modeBox.setEnabled(bool(volume))
        ui.magnificationBox.setEnabled(bool(volume))
        for widget in (ui.sideBox, ui.mirroredBox, ui.polarityBox):
            widget.setEnabled(bool(volume) and not self.panel.reviewing and not self.panel.worker.busy)
        plane = self.panel.plane if volume else None
        ui.mirroredBox.setChecked(bool(plane and sources.describe(plane).orientation.mirrored_as_shown))

    def _volume(self) -> Node:
        """The film that the controls are about, if they are about one."""
        plane = None if self.is_for_cohort else self.panel.plane
        return plane.volume if plane and plane.exists else None

    def _fill(self, volume: Node) -> None:
        """Only when the scene differs from what was last shown, so that a choice which is half made stays."""
        ui, options = self.ui, sources.options_of(volume) if volume else sources.Options()
        self._filling = True
        if self._shown is None or self._shown[0] is not volume:
            # One image's marker says nothing about the next.
            ui.lineSelector.setCurrentNodeID("")
            self._line_state = self._state_of_line()
            self.say("")
        if self._shown != (volume, options):
            self._shown = volume, options
            ui.modeBox.setCurrentIndex(_MODES.index(options.mode))
            typed = options.spacing if options.mode == "typed" else None
            ui.typedBox.setValue(typed.x_mm if typed else 0.0)
            ui.heightBox.setValue(typed.y_mm if typed and typed.both_sides else 0.0)
            ui.magnificationBox.setValue(options.magnification or 1.0)
            ui.sideBox.setCurrentIndex(_SIDES.index(options.side))
            ui.polarityBox.setCurrentIndex(_POLARITIES.index(options.polarity))
        self._filling = False

    def _state_of_line(self) -> object:
        line = self.ui.lineSelector.currentNode()
        return line and markups.read_ras(line).tobytes()

    @guarded
    def _on_pixel_size(self, *_: object) -> None:
        ui, volume = self.ui, self._volume()
        width_mm, height_mm = ui.typedBox.value or None, ui.heightBox.value or None
        self._set_for_cohort("spacing_mm", [width_mm, height_mm] if width_mm and height_mm else width_mm)
        if self._filling or not volume:
            return
        mode, line = _MODES[ui.modeBox.currentIndex], ui.lineSelector.currentNode()
        self._line_state = self._state_of_line()
        self.say("")
        aspects = self._aspects()
        if mode == "volume":
            self.logic.use_volume_spacing(volume)
        elif mode != "line":
            self.logic.set_pixel_size(volume, width_mm if mode == "typed" else None, height_mm)
        elif line and line.GetNumberOfDefinedControlPoints() == 2 and ui.lengthBox.value:
            self.logic.calibrate(volume, line, ui.lengthBox.value)
        elif sources.options_of(volume).mode != "line":
            self.say("Draw a line across the marker, and give its true length.")
        self._shown = volume, sources.options_of(volume)
        if not (self.panel.reviewing or np.allclose(aspects, self._aspects(), rtol=0.01)):
            self._detect_again(volume)

    def _aspects(self) -> list[float]:
        """The shape of a pixel with which the networks are to see each knee."""
        knees = edits.record_of(self.panel.plane).knees if self.panel.plane else []
        return [knee.aspect / knee.stretch for knee in knees]

    @guarded
    def _on_draw(self, *_: object) -> None:
        line = markups.add_markups("Line", slicer.mrmlScene.GenerateUniqueName("Marker"), (1.0, 1.0, 1.0))
        if volume := self._volume():
            visibility.tie(line, volume)
        self.ui.lineSelector.setCurrentNode(line)
        markups.start_placing(line)

    @guarded
    def _on_magnification(self, *_: object) -> None:
        factor = self.ui.magnificationBox.value if self.ui.magnificationBox.value > 1 else None
        self._set_for_cohort("magnification", factor)
        if not self._filling and (volume := self._volume()):
            self.logic.set_magnification(volume, factor)
            self._shown = volume, sources.options_of(volume)

    @guarded
    def _on_side(self, *_: object) -> None:
        self._set_for_cohort("side", _SIDES[self.ui.sideBox.currentIndex])
        if not self._filling and (volume := self._volume()):
            self.logic.set_side(volume, _SIDES[self.ui.sideBox.currentIndex])
            self._detect_again(volume)

    @guarded
    def _on_mirrored(self, *_: object) -> None:
        self._set_for_cohort("mirrored", self.ui.mirroredBox.checked)
        if volume := self._volume():
            self.logic.set_mirrored(volume, self.ui.mirroredBox.checked)
            self._detect_again(volume)

    @guarded
    def _on_polarity(self, *_: object) -> None:
        polarity = _POLARITIES[self.ui.polarityBox.currentIndex]
        self._set_for_cohort("polarity", polarity)
        if not self._filling and (volume := self._volume()):
            self.logic.set_polarity(volume, polarity)
            self._detect_again(volume)

    def _detect_again(self, volume: Node) -> None:
        """For an option that changes what the networks see, or that is checked against the anatomy."""
        self._shown = volume, sources.options_of(volume)
        if self.panel.record.limbs:
            self._detect.detect()

    @guarded
    def _on_model(self, *_: object) -> None:
        if not self._filling:
            self.logic.model_folder = path_of(self.ui.modelPath)
