"""Sequences of frames, wherever they are kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..core.errors import InputError
from ..core.radiograph import Radiograph, Spacing

MOST_FRAMES = 50_000
MOST_PIXELS = 40_000_000
# The detectors' smallest patches need about this much.
_SMALLEST_SIDE_PX = 32
NO_PIXELS = np.empty((0, 0))

Progress = Callable[[str, int, int], None]
"""Told (stage, done, total), always on the caller's thread. Raise from it to stop."""


def quiet(stage: str, done: int, total: int) -> None:
    """A `Progress` that does nothing."""


class Frames(Protocol):
    """One view: `count` grey frames of `shape` (rows, columns). Frames are read on the caller's thread only.

    A view may also have `describe(index)` and `failure`, as those of `open_frames` do.
    """

    @property
    def name(self) -> str:
        """What messages call this view."""

    @property
    def count(self) -> int:
        """The number of frames."""

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""

    @property
    def spacing(self) -> Spacing | None:
        """The true pixel size, if known."""

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these rising indices, one at a time; None for one that cannot be decoded."""


@dataclass(frozen=True, eq=False)
class ArrayFrames:
    """Frames that the caller holds: a (frames, rows, columns) array or any sequence of 2D arrays, lazy or not."""

    arrays: Sequence[np.ndarray] | np.ndarray
    name: str = "the sequence"
    spacing: Spacing | None = None

    @property
    def count(self) -> int:
        """The number of frames."""
        return len(self.arrays)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        shape = np.shape(self.arrays[0]) if self.count else ()
        if len(shape) != 2:
            raise InputError(f"{self.name} must hold grey frames of (rows, columns); its first has shape {shape}.")
        return shape[0], shape[1]

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these indices."""
        return (self.arrays[index] for index in indices)


def check_size(name: str, count: int, shape: tuple[int, int]) -> None:
    """Refuse a sequence past the stated limits, before it is decoded."""
    if count > MOST_FRAMES:
        raise InputError(f"{name} has {count:,} frames; the limit is {MOST_FRAMES:,}. Cut it into parts.")
    if shape[0] * shape[1] > MOST_PIXELS:
        raise InputError(f"{name} has frames of {shape[1]} x {shape[0]} pixels; the limit is {MOST_PIXELS:,} pixels.")
    if min(shape) < _SMALLEST_SIDE_PX:
        raise InputError(f"{name} has frames of {shape[1]} x {shape[0]} pixels, too small to track.")


def check_views(views: Sequence[Frames]) -> None:
    """Refuse views that cannot be one recording."""
    if len(views) not in (1, 2):
        raise InputError(f"Tracking takes one or two views; got {len(views)}.")
    for view in views:
        if view.count < 2:
            raise InputError(f"{view.name} is not a sequence: it has {view.count} frame(s).")
        check_size(view.name, view.count, view.shape)
    if views[0].count != views[-1].count:
        raise InputError(
            f"The views differ in length: {views[0].name} has {views[0].count} frames and {views[1].name} has "
            f"{views[1].count}. Both must show the same instants."
        )


def read_checked(view: Frames, indices: Sequence[int]) -> Iterator[np.ndarray | None]:
    """`view.read`, with every frame of the view's shape and finite."""
    shape = view.shape
    for index, frame in zip(indices, view.read(indices), strict=True):
        if frame is not None and frame.shape != shape:
            raise InputError(f"Frame {index + 1} of {view.name} has shape {frame.shape}, and the first has {shape}.")
        if frame is not None and frame.dtype.kind == "f":
            frame = np.nan_to_num(frame, posinf=0, neginf=0)
        yield frame


def radiograph_of(view: Frames, index: int, pixels: np.ndarray) -> Radiograph:
    """One frame with all that its view says about it: at least the pixel size."""
    if hasattr(view, "describe"):
        return replace(view.describe(index), pixels=pixels)
    return Radiograph(pixels, spacing=view.spacing)


def with_cause(sentence: str, view: Frames) -> str:
    """A sentence on frames that cannot be decoded, followed by the cause if the view knows it."""
    return f"{sentence} {getattr(view, 'failure', '')}".strip()


def inside(points_px: np.ndarray, shape: tuple[int, int], margin_px: float = 0.0) -> np.ndarray:
    """Which of (..., 2) points lie on a frame of `shape`, grown by the margin. NaN does not."""
    return ((points_px >= -0.5 - margin_px) & (points_px <= np.array(shape[::-1]) - 0.5 + margin_px)).all(axis=-1)
