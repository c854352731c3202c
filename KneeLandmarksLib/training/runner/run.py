"""The options of a run, and what a task can use of one while it lasts."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ..folders import Folders
from .devices import Process

_Item = TypeVar("_Item")

# Of the progress bar, for a task that is slow to gather its examples.
_GATHERING_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to run any task.

    Attributes:
        seed: Sets the split, the starting weights and every draw.
        minutes: Fits the schedule to this time. Without it the schedule goes by steps, however busy the machine is.
        pause_minutes: Stops after this time by raising `Paused`, and leaves the schedule as it is.
        device: `cpu`, `cuda`, `cuda:1`, `mps` or the like; by default the fastest one present.
        workers: The processes that make batches; by default as many as suit the device and the cores.
        threads: torch's threads on the CPU; by default torch's own choice.
        private: The folder for checkpoints and for all that shows patients; by default `MODEL.private`.
        continued: Allows the model folder to hold a finished model, which the new one replaces.
        progress: Gets thousandths done, 1000 and, by keyword, `fold` and `phase` (from 1), `network`, `loss` and, once
            memory has run out, `reduced_batch_size`.
        started: When the minutes began, on the monotonic clock.
    """

    seed: int = 0
    minutes: float | None = None
    pause_minutes: float | None = None
    device: str | None = None
    workers: int | None = None
    threads: int | None = None
    private: str | Path | None = None
    continued: bool = False
    progress: Callable[..., None] = lambda done, total, **extra: None
    started: float = field(default_factory=time.monotonic)

    def time_after(self, minutes: float | None) -> float:
        """The monotonic clock so long after the start. Without `minutes`, it is infinite."""
        return math.inf if minutes is None else self.started + 60 * minutes


@dataclass(eq=False)
class Run:
    """A run in progress. Its task may keep images in the folder `images`, which is deleted whenever the run stops.

    What is slow to make, and should outlast a stop, belongs in `folders.checkpoints`.
    """

    options: Options
    folders: Folders
    process: Process
    images: Path
    _gathered: float = 0.0

    def gathering(self, items: Sequence[_Item]) -> Iterator[_Item]:
        """The items that a task is slow to turn into examples, with the progress bar following them."""
        for done, item in enumerate(items, 1):
            yield item
            self._gathered = _GATHERING_SHARE * done / len(items)
            self.report(0.0)

    def report(self, share: float, **fields: object) -> None:
        """Tell what share of the training is done."""
        if self.process.is_main:
            self.options.progress(int(1000 * (self._gathered + (1 - self._gathered) * share)), 1000, **fields)
