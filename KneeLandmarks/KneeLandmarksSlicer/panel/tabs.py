"""Tabs whose pages scroll by themselves, so that no page changes the size of Slicer's panel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt

from .keys import KEEPS_KEYS

# Of nested tabs, which show their bar and one row of controls, and of the panel's own.
_LEAST_NESTED_PX, _LEAST_PX = 66, 300
_SPACING_PX = 4


class Page:
    """One tab's widgets, from the top down."""

    def __init__(self, tabs: Any, title: str, *, side_margin_px: int) -> None:
        self._tabs, self._title, self.area, self._contents = tabs, title, qt.QScrollArea(), qt.QWidget()
        self._layout = qt.QVBoxLayout(self._contents)
        self._layout.setContentsMargins(side_margin_px, _SPACING_PX, side_margin_px, 0)
        self._layout.setSpacing(_SPACING_PX)
        self._layout.addStretch(0)
        self.area.setFrameShape(qt.QFrame.NoFrame)
        self.area.setFocusPolicy(qt.Qt.NoFocus)
        self.area.setWidgetResizable(True)
        self.area.setWidget(self._contents)
        tabs.addTab(self.area, title)

    @property
    def is_chosen(self) -> bool:
        """Whether its tab is the chosen one of its row."""
        return bool(self._tabs.currentIndex == self._tabs.indexOf(self.area))

    def choose(self) -> None:
        """Turn to this page."""
        self._tabs.setCurrentWidget(self.area)

    def offer_first(self, offered: bool) -> None:
        """Take the tab out of its row, or put it at the row's head and turn to it."""
        index = self._tabs.indexOf(self.area)
        if offered and index < 0:
            self._tabs.insertTab(0, self.area, self._title)
            self.choose()
        elif index >= 0 and not offered:
            self._tabs.removeTab(index)

    def add(self, widget: Any, *, fills: bool = False) -> None:
        """Put a widget below the others. One that `fills` gets all the height that is left."""
        self._layout.insertWidget(self._layout.count() - 1, widget, int(fills))

    def take(self, widget: Any) -> None:
        """Move a widget that several pages share to the top of this one."""
        if self._layout.indexOf(widget) < 0:
            self._layout.insertWidget(0, widget)
            widget.show()


class Tabs:
    """A row of tabs. The keys of a page work only while it is chosen, unless the tabs are `nested` in another page.

    `widget` is Qt's tab widget, and `holder` is what goes into a layout.
    """

    def __init__(self, on_change: Callable[[], None], *, nested: bool = True) -> None:
        self._on_change, self._nested = on_change, nested
        self._pages: list[Page] = []
        self.widget = qt.QTabWidget()
        self.widget.setDocumentMode(not nested)
        self.widget.setTabBarAutoHide(nested)
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        self.widget.currentChanged.connect(self._on_chosen)
        # A scroll area with wrapped text overlooks the minimum height of a widget whose size is ignored, and cuts the
        # text off to make room for it. It does count a strut.
        self.holder = qt.QWidget()
        layout = qt.QHBoxLayout(self.holder)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addStrut(_LEAST_NESTED_PX if nested else _LEAST_PX)
        layout.addWidget(self.widget)

    def add(self, title: str, *widgets: Any) -> Page:
        """A new page with these widgets."""
        page = Page(self.widget, title, side_margin_px=_SPACING_PX * self._nested)
        page.area.setObjectName(KEEPS_KEYS if self._nested else title)
        for widget in widgets:
            page.add(widget)
        self._pages.append(page)
        return page

    def _on_chosen(self, *_: object) -> None:
        self._on_change()
