"""Long work on the scene, which only Slicer's own thread may touch, done a little at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator

import qt

from .process import Event

# Yields (description, done, total) after each small piece.
Steps = Generator[tuple[str, int, int], None, None]
_TURN_S = 0.03


class Stepper:
    """Runs one generator between Qt's events."""

    def __init__(self, on_progress: Callable[[Event], None], on_failure: Callable[[str], None]) -> None:
        self._on_progress, self._on_failure = on_progress, on_failure
        self._running: tuple[Steps, Callable[[], None]] | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._take_turn)

    @property
    def busy(self) -> bool:
        """Whether steps remain."""
        return self._running is not None

    def start(self, steps: Steps, on_done: Callable[[], None]) -> None:
        """Run the steps, and then `on_done`."""
        self._running = steps, on_done
        self._timer.start(0)

    def stop(self) -> None:
        """Drop the remaining steps."""
        running, self._running = self._running, None
        if running:
            running[0].close()

    def _take_turn(self, *_: object) -> None:
        if self._running is None:
            return
        (steps, on_done), deadline = self._running, time.monotonic() + _TURN_S
        try:
            while (step := next(steps, None)) and time.monotonic() < deadline:
                pass
        except Exception as error:
            self._running = None
            self._on_failure(str(error) or type(error).__name__)
            return
        if step:
            self._on_progress(dict(zip(("description", "done", "total"), step, strict=True)))
            self._timer.start(0)
        else:
            self._running = None
            on_done()
