"""A small read-only table that is exactly as tall as its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import qt

from .keys import NoTypeAhead


class Cell(NamedTuple):
    """What a cell shows."""

    text: str
    colour: str = ""
    tip: str = ""
    bold: bool = False


class Table:
    """Items are kept and spare rows only hidden: PythonQt and Qt disagree about who deletes an item."""

    def __init__(self, widget: Any, *, stretching: int) -> None:
        self._widget, self._stretching = widget, stretching
        self._filter = NoTypeAhead(widget)
        self._items: dict[tuple[int, int], Any] = {}
        self._fonts = {bold: qt.QFont(widget.font) for bold in (False, True)}
        self._fonts[True].setBold(True)
        self._row_px = widget.fontMetrics().height() + 7
        widget.verticalHeader().setVisible(False)
        widget.verticalHeader().setMinimumSectionSize(self._row_px)
        widget.verticalHeader().setDefaultSectionSize(self._row_px)
        widget.horizontalHeader().setFixedHeight(self._row_px + 2)
        widget.horizontalHeader().setHighlightSections(False)
        widget.horizontalHeader().setDefaultAlignment(qt.Qt.AlignLeft | qt.Qt.AlignVCenter)

    def fill(self, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        """Show these rows, or nothing if there are none."""
        widget = self._widget
        widget.setVisible(bool(rows))
        widget.setRowCount(max(widget.rowCount, len(rows)))
        widget.setColumnCount(max(widget.columnCount, len(header)))
        widget.setHorizontalHeaderLabels(list(header))
        for column in range(widget.columnCount):
            widget.setColumnHidden(column, column >= len(header))
            mode = qt.QHeaderView.Stretch if column == self._stretching else qt.QHeaderView.ResizeToContents
            widget.horizontalHeader().setSectionResizeMode(column, mode)
        for row in range(widget.rowCount):
            widget.setRowHidden(row, row >= len(rows))
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if (row, column) not in self._items:
                    self._items[row, column] = qt.QTableWidgetItem()
                    widget.setItem(row, column, self._items[row, column])
                item = self._items[row, column]
                item.setText(cell.text)
                item.setFont(self._fonts[cell.bold])
                item.setToolTip(cell.tip or cell.text)
                item.setForeground(qt.QBrush(qt.QColor(cell.colour)) if cell.colour else qt.QBrush())
        widget.setFixedHeight(self._row_px * (len(rows) + 1) + 2 + 2 * widget.frameWidth)
