"""A section that runs commands of the library in a child process."""

from __future__ import annotations

from typing import Any

from ..background.process import Event, Process
from .section import DOUBTFUL, PanelState, Section, guarded


class CommandSection(Section):
    """Its form has a progress bar and Cancel, and its message is the command's summary."""

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        self._process: Process | None = None
        self._summary, self._cancelled = "", False
        self._button = self.ui.runButton
        self.ui.cancelButton.clicked.connect(self._on_cancel)

    @property
    def busy(self) -> bool:
        """Whether a command is at work."""
        return self._process is not None

    def start(self, arguments: list[str], button: Any) -> None:
        """Run Python with these arguments. `button` is the one that goes on with a run that was cancelled."""
        self._summary, self._cancelled, self._button = "", False, button
        self.ui.progressBar.setRange(0, 0)
        self.say("")
        self._process = Process([*arguments, "--progress", "json"], self._on_event, self._on_exit)

    def after_run(self, finished_by: Any) -> None:
        """The command has ended. `finished_by` is the button that began it, or None if it did not finish."""

    def refresh(self) -> None:
        self.ui.busyRow.setVisible(self._process is not None)
        self.ui.cancelButton.setEnabled(not self._cancelled)

    def cleanup(self) -> None:
        if self._process:
            self._process.abandon()

    def _on_event(self, event: Event) -> None:
        if event["event"] == "progress":
            self.on_progress({**event, "description": str(event.get("stage", event["description"])).capitalize()})
        elif event["event"] == "done":
            self._summary = event["text"]

    @guarded
    def _on_cancel(self, *_: object) -> None:
        if self._process:
            self._cancelled = True
            self._process.stop()
            self.say("Stopping...")

    @guarded
    def _on_exit(self, status: int) -> None:
        process, self._process = self._process, None
        self.after_run(self._button if self._summary else None)
        if self._summary:
            self.say(self._summary, DOUBTFUL if status else "")
        elif self._cancelled:
            self.say(f"Stopped. Finished images are kept, and {self._button.text} does the rest.")
        else:
            self.fail((process and process.output_tail) or f"The run ended without a message ({status}).")
