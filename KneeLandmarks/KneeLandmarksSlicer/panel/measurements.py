"""Each knee's findings, with the quantities that its examination declares for them. They follow every edit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from KneeLandmarksLib.frontend import (
    COMPARTMENTS,
    JOINT_FINDINGS,
    Column,
    Limb,
    Quantity,
    examination_of,
    quantities_of,
)

from ..scene import edits, knees
from .finding_words import shown_findings, state_cell, title_of
from .section import BAD, DOUBTFUL, PanelState, Section, guarded, show_text
from .table import Cell, Table


class MeasurementsSection(Section):
    """A column a knee, and for each finding its state and then its values. An edited one has the model's beside it.

    A click calls `show_doubt` with the knee and the finding's name.
    """

    form = "Measurements"

    def __init__(self, panel: PanelState, show_doubt: Callable[[Limb, str], None]) -> None:
        super().__init__(panel)
        self._show_doubt = show_doubt
        self._finding_of_row: list[str] = []
        self.ui.table.cellClicked.connect(self._on_cell)
        self._table = Table(self.ui.table, stretching=0)
        self.ui.everyWidthBox.clicked.connect(self._on_every_width)

    def refresh(self) -> None:
        if not self.panel.shows(self.widget):
            return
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
        listed = list(_rows(limbs, columns))
        self._finding_of_row, rows = [name for name, _ in listed], [row for _, row in listed]
        self._table.fill(["", *(f"{n} {limb.knee.side or ''}" for n, limb in enumerate(limbs, 1))], rows)
        notes = [] if sized else ["Without a pixel size, lengths are in pixels or relative to the knee's size."]
        if any("(" in cell.text for row in rows for cell in row[1:]):
            notes.append("The model's own values are in brackets.")
        show_text(self.ui.noteLabel, " ".join(notes))

    @guarded
    def _on_cell(self, *_: object) -> None:
        row, number = self.ui.table.currentRow(), self.ui.table.currentColumn()
        if 0 <= row < len(self._finding_of_row) and 1 <= number <= len(self.panel.record.limbs):
            self._show_doubt(self.panel.record.limbs[number - 1], self._finding_of_row[row])

    @guarded
    def _on_every_width(self, *_: object) -> None:
        if self.panel.plane:
            edits.take_edits(self.panel.plane)
            knees.show_every_line(self.panel.plane, self.ui.everyWidthBox.checked)


def _rows(limbs: Sequence[Limb], columns: Sequence[Column]) -> Iterator[tuple[str, list[Cell]]]:
    """The table's rows, each with the name of its finding. One that is a single quantity, as a grade is, takes one."""
    judged = [shown_findings(limb) for limb in limbs]
    names = list(dict.fromkeys([*(each.quantity.finding for each in columns), *(n for each in judged for n in each)]))
    if any(examination_of(limb.knee).placed_parts(limb.knee) for limb in limbs):
        # A film of whole legs is taken for what lies beyond the joint.
        names.sort(key=lambda name: name in JOINT_FINDINGS or limbs[0].knee.finding(name).is_grade)
    for name in names:
        own = [each for each in columns if each.quantity.finding == name]
        states = [
            state_cell(each[name]) if name in each else _absent(limb) for limb, each in zip(limbs, judged, strict=True)
        ]
        is_single = any(each.quantity.name == name for each in own)
        if not is_single:
            yield name, [Cell(title_of(limbs[0], name), bold=True), *states]
        for column in own:
            cells = (
                _value_cell(limb, column, state, with_state=is_single)
                for limb, state in zip(limbs, states, strict=True)
            )
            yield name, [Cell(_title(column), tip=column.title, bold=is_single), *cells]


def _absent(limb: Limb) -> Cell:
    """The state of a finding that a knee lacks, or that has gone with the knee's rejection."""
    return Cell("rejected", BAD) if limb.decisions.verdict == "rejected" else Cell("-")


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


def _value_cell(limb: Limb, column: Column, state: Cell, *, with_state: bool) -> Cell:
    """A value in the colour of its finding's `state`. Without a row of its own, that state stands beside it."""
    knee = limb.knee
    if state.colour == BAD:
        return state
    shown, automatic = (_text(column, each.measurements.get(column.name)) for each in (knee, limb.automatic or knee))
    if shown != automatic or column.quantity.name in knee.reader_grades:
        shown += f" ({automatic})"
    elif (uncertainty := knee.measurements.get(column.uncertainty.name)) is not None:
        shown += f" ± {_text(column, uncertainty)}"
    if state.colour == DOUBTFUL and column.name in knee.measurements:
        return state._replace(text=f"{shown}, {state.text} " if with_state else f"{shown} ")
    return Cell(f"{shown} ", tip=state.tip)
