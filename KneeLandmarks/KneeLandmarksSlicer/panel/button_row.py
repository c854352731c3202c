"""Buttons whose number and words depend on what an examination declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import qt


class Choice(NamedTuple):
    """What a button shows. `value` is passed on when it is pressed."""

    value: Any
    text: str
    tip: str = ""
    checked: bool = False


class _Slot:
    """PythonQt connects only bound methods, so each button has an object that knows its value."""

    def __init__(self, action: Callable[[Any], None], row: Any) -> None:
        self._action = action
        self.value: Any = None
        self.button = qt.QToolButton()
        self.button.setCheckable(True)
        # The keys stay with the queue or the table that has them.
        self.button.setFocusPolicy(qt.Qt.NoFocus)
        self.button.clicked.connect(self._on_chosen)
        row.layout().addWidget(self.button)

    def _on_chosen(self, *_: object) -> None:
        self._action(self.value)


class ButtonRow:
    """Fills a widget that has a layout. `action` gets the value of the button that was pressed."""

    def __init__(self, row: Any, action: Callable[[Any], None]) -> None:
        self._row, self._action = row, action
        self._slots: list[_Slot] = []

    def button(self, value: Any) -> Any:
        """The button that has a value."""
        return next(slot.button for slot in self._slots if slot.value == value)

    def fill(self, choices: Sequence[Choice]) -> None:
        """Show these buttons. Spare ones are only hidden."""
        while len(self._slots) < len(choices):
            self._slots.append(_Slot(self._action, self._row))
        for number, slot in enumerate(self._slots):
            slot.button.setVisible(number < len(choices))
        for slot, choice in zip(self._slots, choices, strict=False):
            slot.value = choice.value
            slot.button.setText(choice.text)
            slot.button.setToolTip(choice.tip)
            slot.button.setChecked(choice.checked)
