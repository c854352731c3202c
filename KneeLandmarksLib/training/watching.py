"""A training run as seen from outside its process: its folder, its curve and its time left."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..inference.card import CARD_FILE, Card
from .folders import CASES_PAGE, PAGE, Folders

# `train` reports in thousandths.
WHOLE = 1000


def state_of(folder: Path) -> Literal["new", "stopped", "finished"]:
    """What `train` will find in a model folder. In one that cannot be read, such as a lost share, nothing."""
    try:
        if (folder / CARD_FILE).exists():
            return "finished"
        return "stopped" if Folders.of(folder).has_checkpoints else "new"
    except OSError:
        return "new"


def page_of(folder: Path) -> Path:
    """The page of a model's training: the one with the held-out cases, if that is still beside its folder."""
    private = Folders.of(folder).private / CASES_PAGE
    return private if private.is_file() else folder / PAGE


def finished_fields(card: Card) -> dict[str, Any]:
    """What the `done` event says of a new model."""
    about = card.about
    return {
        "model": card.identity,
        **about["validation"],
        "steps": about["steps"],
        "failure": about.get("failure"),
        "added_points": about.get("added_points", []),
        "doubtful_points": about.get("doubtful_points", []),
    }


def summary(finished: Mapping[str, Any]) -> str:
    """The `done` event in words, but for its `failure`."""
    added, doubtful = ", ".join(finished["added_points"]), ", ".join(finished["doubtful_points"])
    text = f"It keeps the knee's landmarks and widths, and adds {added}. " if added else ""
    if not finished["held_out"]:
        return f"{text}One subject cannot test a model, so all its results will need review. Label a second."
    text += f"It found {finished['found']} of {finished['held_out']} held-out labels"
    if not finished["found"]:
        return f"{text}."
    millimetres = f" ({finished['mean_error_mm']:.2f} mm)" if finished["mean_error_mm"] is not None else ""
    text += f", with a mean error of {finished['mean_error_px']:.2f} px{millimetres}."
    return f"{text} Most results will need review for {doubtful}: label that on more knees." if doubtful else text


@dataclass
class Progress:
    """Follows a run through its stops. Times are seconds on one monotonic clock.

    `phases` holds each phase's losses by thousandth. They are kept apart because each network has its own loss.
    """

    phases: list[dict[int, list[float]]] = field(default_factory=list)
    done: int = 0
    _deadline_s: float | None = None
    _first: tuple[float, int] | None = None

    def start(self, now_s: float, minutes: float | None) -> None:
        """The process has been started, or started again."""
        self._deadline_s, self._first = now_s + 60 * minutes if minutes else None, None

    def begin_phase(self) -> None:
        """The next losses are another network's."""
        self.phases.append({})

    def add(self, now_s: float, done: int, loss: float) -> None:
        """Take one report."""
        if self._first is None:
            self._first = now_s, done
            # A resumed run goes back to its last checkpoint.
            self.phases = [{at: losses for at, losses in phase.items() if at < done} for phase in self.phases] or [{}]
        self.done = done
        if math.isfinite(loss):
            self.phases[-1].setdefault(done, []).append(loss)

    def curves(self) -> list[list[tuple[float, float]]]:
        """Each phase's (share done, mean loss)."""
        return [[(at / WHOLE, sum(v) / len(v)) for at, v in phase.items()] for phase in self.phases if phase]

    def seconds_left(self, now_s: float) -> float | None:
        """At the pace so far, but at most to the deadline. None until there is either."""
        estimates = [] if self._deadline_s is None else [max(self._deadline_s - now_s, 0.0)]
        if self._first and self.done > self._first[1]:
            estimates.append((now_s - self._first[0]) * (WHOLE - self.done) / (self.done - self._first[1]))
        return min(estimates, default=None)


def time_left_text(seconds: float | None) -> str:
    """Such as "12 min left"."""
    if seconds is None:
        return "estimating the time"
    if seconds < 60:
        return "under a minute left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min left" if hours else f"{minutes} min left"
