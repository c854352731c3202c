"""The interface between the detectors and the linking: kinds of object, and their candidates in each frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...core.geometry import Floats

Candidates = tuple[Floats, ...]
"""One frame's candidates for one kind of thing: points (candidates, points, 2) and scores (candidates,), 1 at best.

A wide part adds where its pose alone puts the points, and how well each one's own window matched (candidates, points).
"""


@dataclass(frozen=True)
class Kind:
    """A kind of thing that a detector finds, and the labelled things of that kind.

    `members` lists, for each thing, the indices of its points: one bone has one member, while all beads of a size
    share a kind. `precision_px` is the error of a clear detection. Two detections within `same_px` of each other at
    every point are one thing. Nothing moves farther than `reach_px` from one frame to the next.
    `clear_score` is the score of a clear view, unless that is learned from the labels.
    A `wide` part has three or more points, which shift against each other as it turns.
    """

    members: tuple[tuple[int, ...], ...]
    precision_px: float
    same_px: float
    reach_px: float
    beads: bool = False
    clear_score: float | None = None
    wide: bool = False


class Detector(Protocol):
    """Finds candidates in the frames of one view, which it is given in order."""

    @property
    def kinds(self) -> Sequence[Kind]:
        """What it finds."""

    def detect(self, index: int, frame: np.ndarray) -> list[Candidates]:
        """The candidates of each kind in this frame."""


@dataclass(frozen=True, eq=False)
class Detections:
    """The candidates of one kind in a whole view, by rising frame. Frame t has rows starts[t]:starts[t + 1]."""

    kind: Kind
    starts: np.ndarray
    points_px: Floats
    scores: Floats
    posed_px: Floats | None = None
    matches: Floats | None = None

    @classmethod
    def gather(cls, kind: Kind, frames: Sequence[Candidates | None], points: int) -> Detections:
        """Join the frames' candidates, of `points` points each. None stands for a frame that could not be read."""
        nothing: Candidates = (np.zeros((0, points, 2)), np.zeros(0))
        if kind.wide:
            nothing += (np.zeros((0, points, 2)), np.zeros((0, points)))
        columns = list(zip(*(found or nothing for found in frames), strict=True))
        starts = np.cumsum([0, *map(len, columns[0])])
        return cls(kind, starts, *(np.concatenate(column, dtype=float) for column in columns))

    @property
    def frames(self) -> np.ndarray:
        """The frame of each row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def rows(self, first: int, last: int | None = None) -> np.ndarray:
        """The rows of one frame, or of the frames from `first` to `last` inclusive."""
        return np.arange(self.starts[first], self.starts[(first if last is None else last) + 1])
