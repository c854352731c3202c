"""First use: name the missing packages, ask once, and install them in the background."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import slicer

from .. import packages
from ..background.process import Event, Process, command_line
from .section import PanelState, Section, guarded, show_text


class SetupSection(Section):
    """Shown only while something is missing."""

    form = "Setup"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        self._missing = packages.missing()
        self._pip: Process | None = None
        self._calls: list[list[str]] = []
        self._then: Callable[[], None] | None = None
        self._extra = self._manual = ""
        self.ui.installButton.clicked.connect(self._on_install)

    def is_ready(self, then: Callable[[], None], extra: str = "") -> bool:
        """True if the packages are there. Otherwise offer to install them, and call `then` afterwards."""
        if self._pip:
            self._then = then
            return False
        if not (extra or self._missing) or not (missing := packages.missing(extra)):
            self._missing, self._manual = [], ""
            return True
        names = ", ".join(each.name for each in missing)
        question = f"Knee Landmarks needs these Python packages:\n\n{names}\n\nDownload and install them now?"
        if slicer.util.confirmOkCancelDisplay(question, "Knee Landmarks"):
            self._install(extra, then)
        return False

    def refresh(self) -> None:
        ui, names = self.ui, ", ".join(each.name for each in self._missing)
        self.widget.setVisible(bool(self._missing))
        show_text(ui.neededLabel, f"These Python packages are needed, once: {names}. Slicer's own stay as they are.")
        ui.installButton.setEnabled(self._pip is None)
        ui.progressBar.setVisible(self._pip is not None)
        ui.manualRow.setVisible(bool(self._manual))

    def cleanup(self) -> None:
        # pip runs on: stopping it halfway would leave a broken package.
        if self._pip:
            self._pip.abandon()

    @guarded
    def _on_install(self, *_: object) -> None:
        self._install(self._extra, None)

    def _install(self, extra: str, then: Callable[[], None] | None) -> None:
        self._missing, self._extra, self._then, self._manual = packages.missing(extra), extra, then, ""
        if self._missing:
            self._calls = packages.pip_calls(self._missing, Path(slicer.app.temporaryPath))
            self._run_next()
            self.say("Installing...")

    def _run_next(self) -> None:
        self.ui.commandEdit.setPlainText("\n".join(map(command_line, self._calls)))
        self._pip = Process(self._calls.pop(0), self._on_output, self._on_exit)

    def _on_output(self, event: Event) -> None:
        self.say(event.get("text", "").strip()[:120])

    @guarded
    def _on_exit(self, status: int) -> None:
        pip, self._pip = self._pip, None
        if self._calls and not status:
            self._run_next()
            return
        then, self._then = self._then, None
        self._missing = packages.missing(self._extra)
        if self._missing:
            self._manual = self.ui.commandEdit.toPlainText()
            self.fail(f"The installation failed. pip said:\n{pip.output_tail if pip else status}")
            return
        self.say("")
        if then:
            # What follows may open a dialog.
            self.panel.refresh()
            then()
