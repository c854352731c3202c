"""What goes into tracking and what comes out. Frames and views count from 0; points are (x, y) in pixels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import InputError
from ..core.geometry import Floats
from .cameras import Camera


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


@dataclass(frozen=True, eq=False)
class Mesh:
    """The surface of a bone or an implant, in millimetres.

    `vertices_mm` is (n, 3), and `triangles` holds (m, 3) indices into it. `points_mm` gives the (x, y, z) of at least
    three of the bone's labelled points, by name, in the same coordinates.
    """

    vertices_mm: Floats
    triangles: NDArray[np.integer]
    points_mm: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Skeleton:
    """The points of each bone, and of the torso, by name. Bones may share a point: a joint.

    `meshes` has the surfaces of some of the bones, by the bone's name.
    """

    bones: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    torso: tuple[str, ...] = ()
    meshes: Mapping[str, Mesh] = field(default_factory=dict)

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
        for bone, mesh in self.meshes.items():
            if bone not in self.bones:
                raise InputError(f"There is a mesh for {bone!r}, which is no bone. Bones: {', '.join(self.bones)}.")
            if unknown := [point for point in mesh.points_mm if point not in self.bones[bone]]:
                raise InputError(f"The mesh of {bone!r} places {', '.join(unknown)}, which that bone does not list.")


class State(IntEnum):
    """How a point got its position in a frame."""

    LOST = 0
    INFERRED = 1
    SEEN = 2


@dataclass(frozen=True, eq=False)
class BonePoses:
    """A rigid bone in every frame. Its values are NaN where its state is lost.

    `matrices` (frames, 4, 4) take the bone's own coordinates to the calibration's, both in the calibration's units, of
    which a millimetre is `units_per_mm` (NaN without a mesh). The bone's coordinates are those of its mesh. Without one
    they have the calibration's axes and the middle of the bone's points as they lie in its first labelled frame.
    `states` and `error_px`, the largest expected error of its points, are (frames,). For each frame and view,
    `support` is the share of the bone's edges that were found in place, and `residual_px` their RMS distance. Both
    are NaN for a bone whose points are beads.
    """

    matrices: Floats
    units_per_mm: float
    states: NDArray[np.uint8]
    error_px: Floats
    support: Floats
    residual_px: Floats


@dataclass(frozen=True, eq=False)
class Tracks:
    """Every point in every frame.

    `estimates_px` is (frames, views, points, 2) and holds the best guess even for a lost point; `points_px` does
    not. `states` (values of `State`), `confidence` (0 to 1) and `labelled` are (frames, views, points).
    With calibration, `points_3d` is (frames, points, 3), in the calibration's units, and `reprojection_px` is
    (frames, points). `measurements` has a row for each knee in each frame when the knee network did the detecting.
    `poses` has each bone that was tracked as a rigid body, by name, and `cameras` the calibration.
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
    poses: Mapping[str, BonePoses] = field(default_factory=dict)
    cameras: tuple[Camera, ...] = ()

    @property
    def points_px(self) -> Floats:
        """(frames, views, points, 2), NaN where a point is lost."""
        return np.where((self.states == State.LOST)[..., None], np.nan, self.estimates_px)

    def least_certain_frames(self) -> list[int]:
        """The frames without a label, the one that most needs a look first."""
        doubt = ((1 - self.confidence) ** 2).sum(axis=(1, 2))
        unlabelled = np.asarray(~self.labelled.any(axis=(1, 2)))
        return [int(frame) for frame in np.argsort(-doubt, kind="stable") if unlabelled[frame]]
