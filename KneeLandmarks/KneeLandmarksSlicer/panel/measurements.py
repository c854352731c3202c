"""The quantities that each knee's examination declares, which follow every edit."""

from __future__ import annotations

from KneeLandmarksLib.frontend import (
    COMPARTMENTS,
    JOINT_FINDINGS,
    REJECTED,
    Column,
    Finding,
    Limb,
    Quantity,
    findings,
    quantities_of,
)

from ..scene import edits, knees
from .section import BAD, DOUBTFUL, PanelState, Section, guarded, show_text
from .table import Cell, Table


class MeasurementsSection(Section):
    """A column a knee. An edited value has the model's beside it."""

    form = "Measurements"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        self._table = Table(self.ui.table, stretching=0)
        self.ui.everyWidthBox.clicked.connect(self._on_every_width)

    def refresh(self) -> None:
        plane, limbs = self.panel.plane, self.panel.record.limbs
        quantities = list(dict.fromkeys(each for limb in limbs for each in quantities_of(limb.knee)))
        self.widget.setVisible(bool(quantities))
        if not (plane and quantities):
            return
        every = knees.shows_every_line(plane.volume)
        self.ui.everyWidthBox.setChecked(every)
        sized = all(limb.knee.spacing for limb in limbs)
        columns = [column for each in quantities for column in _columns(each, sized=sized, every=every)]
        known = {name for limb in limbs for knee in (limb.knee, limb.automatic) if knee for name in knee.measurements}
        columns = [column for column in columns if column.name in known]
        judged = [(limb, findings.findings_of(limb)) for limb in limbs]
        rows = [[Cell(_title(each), tip=each.title), *(_cell(*knee, each) for knee in judged)] for each in columns]
        self._table.fill(["", *(f"{n} {limb.knee.side or ''}" for n, limb in enumerate(limbs, 1))], rows)
        notes = [] if sized else ["Without a pixel size, lengths are in pixels or relative to the knee's size."]
        if any("(" in cell.text for row in rows for cell in row[1:]):
            notes.append("The model's own values are in brackets.")
        show_text(self.ui.noteLabel, " ".join(notes))

    @guarded
    def _on_every_width(self, *_: object) -> None:
        if self.panel.plane:
            edits.take_edits(self.panel.plane)
            knees.show_every_line(self.panel.plane, self.ui.everyWidthBox.checked)


def _columns(quantity: Quantity, *, sized: bool, every: bool) -> list[Column]:
    """Of a compartment's many quantities only the main ones are shown, unless `every` is asked for."""
    if not every:
        return [quantity.column(sized=sized)] if quantity.short_title or quantity.finding not in COMPARTMENTS else []
    others = [each for each in quantity.columns if each not in quantity.value_columns and not each.is_uncertainty]
    return [quantity.column(sized=sized), *others]


def _title(column: Column) -> str:
    symbol = column.shown_as[1]
    return f"{column.quantity.title} ({symbol})" if symbol else column.quantity.title


def _text(column: Column, value: float | None) -> str:
    """A decimal fewer than the tables keep, and two fewer again for a percentage."""
    factor = column.shown_as[0]
    return "-" if value is None else f"{factor * value:z.{max(column.decimals - len(str(factor)), 0)}f}"


def _cell(limb: Limb, standing: dict[str, Finding], column: Column) -> Cell:
    quantity, knee = column.quantity, limb.knee
    finding = standing.get(quantity.finding, Finding())
    doubts, who = ((), "") if quantity.finding in JOINT_FINDINGS else (finding.doubts, finding.reviewer)
    if quantity.finding in limb.decisions.rejected_compartments or REJECTED in doubts:
        return Cell("rejected ", BAD)
    shown, automatic = (_text(column, each.measurements.get(column.name)) for each in (knee, limb.automatic or knee))
    if shown != automatic or quantity.name in knee.reader_grades:
        shown += f" ({automatic})"
    elif (uncertainty := knee.measurements.get(column.uncertainty.name)) is not None:
        shown += f" ± {_text(column, uncertainty)}"
    if doubts and column.name in knee.measurements:
        words = " ".join(findings.explanation(code) for code in doubts)
        return Cell(f"{shown}, review ", DOUBTFUL, words)
    return Cell(f"{shown} ", tip=f"{'Set' if quantity.kind == 'grade' else 'Accepted'} by {who}." if who else "")
