"""The panel's keyboard shortcuts, each of which works on the page of its task."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import qt

# The name of a page whose keys work also while a neighbouring tab is chosen.
KEEPS_KEYS = "keepsKeys"
# X11 repeats a held key as a release and a press, and on a busy computer Qt takes these for real ones.
_REPEAT_MS = 60
# No keyboard repeats sooner than this.
_HELD_S = 0.15


class _Key:
    """One key, with each action that it stands for and the widget which that action belongs to."""

    def __init__(self, key: str, module_widget: Any, *, judges: bool) -> None:
        self._release = KeyRelease() if judges else None
        self.actions: list[tuple[Any, Callable[[], None]]] = []
        self._chosen: Callable[[], None] | None = None
        self.shortcut = qt.QShortcut(module_widget)
        self.shortcut.setKey(qt.QKeySequence(key))
        self.shortcut.setAutoRepeat(False)
        self.shortcut.activated.connect(self._on_pressed)

    def choose(self, action: Callable[[], None] | None) -> None:
        """Without an action, the key is left to Slicer."""
        self._chosen = action
        self.shortcut.setEnabled(action is not None)

    def _on_pressed(self, *_: object) -> None:
        if self._chosen and not (self._release and self._release.may_be_repeating):
            self._chosen()
        if self._release:
            self._release.wait()


class Keys:
    """Shortcuts that work anywhere in Slicer's window while the module is selected. Holding a key does not repeat it.

    They belong to the module's widget, since Qt disables the shortcuts of the widgets that another tab hides.
    """

    def __init__(self, module_widget: Any) -> None:
        self._module_widget = module_widget
        self._keys: dict[str, _Key] = {}

    def add(self, key: str, action: Callable[[], None], widget: Any, *, judges: bool = False) -> None:
        """Let a key run an action while `widget` is enabled, and shown or only on a page that keeps its keys.

        A key that `judges` knees drops any press that may be a repeat, even one that Qt takes for real.
        """
        if key not in self._keys:
            self._keys[key] = _Key(key, self._module_widget, judges=judges)
        self._keys[key].actions.append((widget, action))

    def refresh(self) -> None:
        """Follow the widgets' present state."""
        for key in self._keys.values():
            key.choose(next((action for widget, action in key.actions if self._is_offered(widget)), None))

    def remove(self) -> None:
        """Give the keys up. The module's widget outlives a Reload, and Qt ignores a key that has two shortcuts."""
        while self._keys:
            self._keys.popitem()[1].choose(None)

    def _is_offered(self, widget: Any) -> bool:
        if not widget.enabled:
            return False
        while widget is not None and widget != self._module_widget:
            if widget.isHidden() and widget.objectName != KEEPS_KEYS:
                return False
            widget = widget.parentWidget()
        return True


class KeyRelease(qt.QObject):
    """Tells when the key of a shortcut is let go, which the shortcut itself does not."""

    def __init__(self, on_release: Callable[[], None] | None = None) -> None:
        qt.QObject.__init__(self)
        self._on_release = on_release
        self._pressed_s, self._was_held = 0.0, False
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._on_still_released)

    @property
    def may_be_repeating(self) -> bool:
        """Whether the key was held, and has only just been let go."""
        return self._was_held and self._timer.isActive()

    def wait(self) -> None:
        """Call when the key has been pressed. Losing the keyboard counts as letting go."""
        if not self.may_be_repeating:
            self._pressed_s = time.monotonic()
        self._timer.stop()
        if widget := qt.QApplication.focusWidget() or qt.QApplication.activeWindow():
            widget.installEventFilter(self)

    def eventFilter(self, widget: Any, event: Any) -> bool:
        """False lets the event pass."""
        kind = event.type()
        let_go = kind == qt.QEvent.KeyRelease and not event.isAutoRepeat()
        if let_go or kind in (qt.QEvent.FocusOut, qt.QEvent.WindowDeactivate):
            widget.removeEventFilter(self)
            self._was_held = let_go and time.monotonic() - self._pressed_s > _HELD_S
            self._timer.start(_REPEAT_MS)
        return False

    def _on_still_released(self, *_: object) -> None:
        if self._on_release:
            self._on_release()


class NoTypeAhead(qt.QObject):
    """Keeps letters and digits from a list or table, which would jump to the next row that starts with them.

    A mistyped key would then change the knee that the next key judges. Keep a reference for as long as it is to work.
    """

    def __init__(self, view: Any) -> None:
        qt.QObject.__init__(self)
        view.installEventFilter(self)

    def eventFilter(self, view: Any, event: Any) -> bool:
        """True swallows the event."""
        return bool(event.type() == qt.QEvent.KeyPress and event.text().strip() and event.text().isprintable())
