"""The measurements of each knee, which follow every edit."""

from __future__ import annotations

from KneeLandmarksLib.cohort.film import Entry
from KneeLandmarksLib.measurement.quantities import MAIN_WIDTHS, MINIMA, WIDTHS, title

from ..scene import knees
from .section import PanelState, Section, guarded, show_text
from .table import Cell, Table

_DECIMALS = {"mm": 2, "share": 4, "px": 1, "deg": 1, "x": 3}


class MeasurementsSection(Section):
    """A column a knee. An edited value has the model's beside it."""

    form = "Measurements"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        self._table = Table(self.ui.table, stretching=0)
        self.ui.everyWidthBox.clicked.connect(self._on_every_width)

    def refresh(self) -> None:
        plane, entries = self.panel.plane, self.panel.film.entries
        measured = any(entry.knee.scheme.is_knee for entry in entries)
        self.widget.setVisible(measured)
        if not (plane and measured):
            return
        every = knees.shows_every_width(plane.volume)
        self.ui.everyWidthBox.setChecked(every)
        in_mm = all(entry.knee.spacing for entry in entries)
        width, length = ("mm", "mm") if in_mm else ("share", "px")
        columns = [f"{name}_{width}" for name in dict.fromkeys((*MINIMA, *(WIDTHS if every else MAIN_WIDTHS)))]
        columns += [f"{name}_x" for name in MINIMA if every]
        columns += [f"femoral_width_{length}", f"plateau_width_{length}", "jlca_deg"]
        rows = [[Cell(_title(column)), *(_cell(entry, column) for entry in entries)] for column in columns]
        self._table.fill(["", *(f"{n} {entry.knee.side or ''}" for n, entry in enumerate(entries, 1))], rows)
        notes = [] if in_mm else ["Widths are shares of the femoral width."]
        notes += ["The model's own values are in brackets."] * any("(" in cell.text for row in rows for cell in row[1:])
        show_text(self.ui.noteLabel, " ".join(notes))

    @guarded
    def _on_every_width(self, *_: object) -> None:
        if self.panel.plane:
            knees.show_every_width(self.panel.plane, self.ui.everyWidthBox.checked)


def _title(column: str) -> str:
    return title(column).replace(" width at", " at").replace(" (share of femoral width)", "")


def _cell(entry: Entry, column: str) -> Cell:
    stem, _, unit = column.rpartition("_")

    def text(value: float | None) -> str:
        return "-" if value is None else f"{value:.{_DECIMALS[unit]}f}"

    values = entry.knee.measurements
    shown, automatic = text(values.get(column)), text((entry.automatic or entry.knee).measurements.get(column))
    if shown != automatic:
        shown += f" ({automatic})"
    elif (uncertainty := values.get(f"{stem}_uncertainty_{unit}")) is not None:
        shown += f" ± {text(uncertainty)}"
    return Cell(f"{shown} ")
