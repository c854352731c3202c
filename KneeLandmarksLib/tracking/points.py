"""What goes into tracking and what comes out. Frames and views count from 0; points are (x, y) in pixels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import InputError
from ..core.geometry import Floats


@dataclass(frozen=True, eq=False)
class Labels:
    """Known positions. `frames` maps a frame's index to (views, points, 2), with NaN where a point has no label."""

    names: tuple[str, ...]
    frames: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def from_array(cls, names: Sequence[str], points_px: Floats) -> Labels:
        """The labels in a (frames, views, points, 2) array that is NaN elsewhere."""
        labelled = np.flatnonzero(np.isfinite(points_px).any(axis=(1, 2, 3)))
        return cls(tuple(names), {int(frame): points_px[frame].copy() for frame in labelled})

    def with_frame(self, frame: int, points_px: ArrayLike) -> Labels:
        """These labels and a corrected frame, (views, points, 2). Its NaN points keep the label that they had."""
        points = np.array(points_px, dtype=np.float64)
        if frame in self.frames:
            points = np.where(np.isfinite(points), points, self.frames[frame])
        return Labels(self.names, {**self.frames, frame: points})

    def as_array(self, count: int, views: int) -> Floats:
        """(frames, views, points, 2), NaN where there is no label."""
        points = np.full((count, views, len(self.names), 2), np.nan)
        for frame, labelled in self.frames.items():
            points[frame] = labelled
        points[~np.isfinite(points).all(axis=-1)] = np.nan
        return points


@dataclass(frozen=True)
class Skeleton:
    """The points of each bone, and of the torso, by name. Bones may share a point: a joint."""

    bones: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    torso: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, tuple[str, ...]]:
        """Everything that gets a detector of its own: the bones and the torso."""
        return {**self.bones, **({"torso": self.torso} if self.torso else {})}

    def check(self, names: Sequence[str]) -> None:
        """Refuse points that the labels do not have."""
        for part, points in self.parts.items():
            if not points or len(set(points)) < len(points):
                raise InputError(f"The bone {part!r} must list at least one point, and each point once.")
            if unknown := [point for point in points if point not in names]:
                raise InputError(
                    f"The bone {part!r} lists {', '.join(unknown)}, which the labels do not have. "
                    f"They have: {', '.join(names)}."
                )


class State(IntEnum):
    """How a point got its position in a frame."""

    LOST = 0
    INFERRED = 1
    SEEN = 2


@dataclass(frozen=True, eq=False)
class Tracks:
    """Every point in every frame.

    `estimates_px` is (frames, views, points, 2) and holds the best guess even for a lost point; `points_px` does
    not. `states` (values of `State`), `confidence` (0 to 1) and `labelled` are (frames, views, points).
    With calibration, `points_3d` is (frames, points, 3), in the calibration's units, and `reprojection_px` is
    (frames, points). `measurements` has a row for each knee in each frame when the knee network did the detecting.
    `notes` are sentences that the user should read.
    """

    names: tuple[str, ...]
    estimates_px: Floats
    states: NDArray[np.uint8]
    confidence: Floats
    labelled: NDArray[np.bool_]
    points_3d: Floats | None = None
    reprojection_px: Floats | None = None
    measurements: tuple[Mapping[str, float | str], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def points_px(self) -> Floats:
        """(frames, views, points, 2), NaN where a point is lost."""
        return np.where((self.states == State.LOST)[..., None], np.nan, self.estimates_px)

    def least_certain_frames(self) -> list[int]:
        """The frames without a label, the one that most needs a look first."""
        doubt = ((1 - self.confidence) ** 2).sum(axis=(1, 2))
        unlabelled = np.asarray(~self.labelled.any(axis=(1, 2)))
        return [int(frame) for frame in np.argsort(-doubt, kind="stable") if unlabelled[frame]]
