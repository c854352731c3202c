"""The distances, angles and ratios that a user names between the chosen model's points."""

from __future__ import annotations

from pathlib import Path

import qt

from KneeLandmarksLib.frontend import MEASUREMENT_KINDS, InputError, parse_measurement, write_measurements

from .section import PanelState, Section, count, fill_box, guarded, show_text
from .table import Cell, Table

# Each kind with each number of points, in the order of the form's list.
_FORMS = [(kind, number) for kind, counts in MEASUREMENT_KINDS.items() for number in counts]
_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx)"


class OwnMeasurementsSection(Section):
    """A change reaches the knees of the scene at once, and the next batch or study."""

    form = "OwnMeasurements"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._table = Table(ui.table, stretching=1)
        self._point_boxes = (ui.point1Box, ui.point2Box, ui.point3Box, ui.point4Box)
        ui.kindBox.addItems([f"{kind.replace('_', ' ').capitalize()}, {number} points" for kind, number in _FORMS])
        for box in (ui.kindBox, *self._point_boxes):
            box.activated.connect(self.on_selector)
        ui.table.itemSelectionChanged.connect(self.on_selector)
        ui.nameEdit.returnPressed.connect(self._on_add)
        ui.addButton.clicked.connect(self._on_add)
        ui.removeButton.clicked.connect(self._on_remove)
        ui.openButton.clicked.connect(self._on_open)
        ui.saveButton.clicked.connect(self._on_save)

    def refresh(self) -> None:
        if not self.panel.shows(self.widget):
            return
        ui = self.ui
        try:
            names, listed, problem = self.logic.scheme.measurable, self.logic.measurements, ""
        except InputError as error:
            names, listed, problem = (), (), str(error)
        kind, number = _FORMS[ui.kindBox.currentIndex]
        for place, box in enumerate(self._point_boxes):
            fill_box(box, names, min(box.currentIndex if box.currentIndex >= 0 else place, len(names) - 1))
            box.setVisible(place < number)
        meaning = MEASUREMENT_KINDS[kind][number].format(*(box.currentText for box in self._point_boxes))
        show_text(ui.meaningLabel, problem or f"This is {meaning}.")
        rows = [[Cell(f"{each.title}  "), Cell(each.quantity.definition.removeprefix("the "))] for each in listed]
        self._table.fill(("Name", "Measures"), rows)
        ui.addButton.setEnabled(bool(names))
        ui.removeButton.setEnabled(0 <= ui.table.currentRow() < len(listed))
        ui.saveButton.setEnabled(bool(listed))

    @guarded
    def _on_add(self, *_: object) -> None:
        kind, number = _FORMS[self.ui.kindBox.currentIndex]
        points = [box.currentText for box in self._point_boxes[:number]]
        self.logic.measurements = [*self.logic.measurements, parse_measurement(self.ui.nameEdit.text, kind, points)]
        self.ui.nameEdit.setText("")
        self._say_changed()

    @guarded
    def _on_remove(self, *_: object) -> None:
        row = self.ui.table.currentRow()
        self.logic.measurements = [each for number, each in enumerate(self.logic.measurements) if number != row]
        self._say_changed()

    @guarded
    def _on_open(self, *_: object) -> None:
        if not self.panel.has_packages(self._on_open):
            return
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Own measurements", "", _TABLES):
            self.logic.measurements = Path(path)
            self._say_changed()

    @guarded
    def _on_save(self, *_: object) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.widget, "Own measurements", "measurements.csv", "CSV (*.csv)"):
            write_measurements(Path(path), self.logic.measurements)
            self.say(f"Wrote {count(len(self.logic.measurements), 'measurement')} to {Path(path).name}.")

    def _say_changed(self) -> None:
        self.say(
            "The folder under review keeps its own list. Run its batch again to give it this one."
            if self.panel.reviewing
            else ""
        )
