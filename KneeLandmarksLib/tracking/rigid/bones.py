"""Which bones are tracked as rigid bodies, and their shapes in 3D."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ..cameras import Camera, triangulate
from ..points import Mesh, Skeleton
from .poses import Pose, PoseEstimate, fit_to_points
from .surface import Surface

LABEL_ERROR_PX = 0.7
# Points that are less wide than this share of their length leave the turn about their line open.
_LEAST_WIDTH = 0.08
# A calibration may be in millimetres, centimetres, inches or metres.
_UNITS_PER_MM = np.array([1, 0.1, 1 / 25.4, 0.001])
# Labels that are farther than this share of a bone's length from its shape are of something else.
_LARGEST_MISFIT = 0.06


@dataclass(frozen=True, eq=False)
class RigidBone:
    """A bone's `points`, as indices into the labels, and their (points, 3) `shape` about their middle.

    `surface` is in the same coordinates, and `middle` is their origin in the mesh's. All are in the calibration's
    units. `misfit` is the RMS distance of the triangulated labels from the shape.
    """

    name: str
    points: list[int]
    shape: Floats
    misfit: float
    middle: Floats
    surface: Surface | None = None
    units_per_mm: float = np.nan

    @cached_property
    def length(self) -> float:
        """The largest distance between two of the points."""
        return _length(self.shape)

    def matrix(self, pose: Pose) -> Floats:
        """A pose as the 4 x 4 matrix from the bone's own coordinates, those of its mesh if it has one, to the world."""
        return np.vstack([np.column_stack([pose.rotation, pose.to_world(-self.middle)]), [0, 0, 0, 1]])

    def pose_from(self, points_px: Floats, cameras: Sequence[Camera]) -> PoseEstimate | None:
        """The pose that (views, points, 2) labels give; None unless three, not in a line, are in both views."""
        world = triangulate(cameras, points_px[None])[0][0]
        known = np.isfinite(world[:, 0])
        if not _spans_a_plane(self.shape[known]):
            return None
        start = Pose.aligning(self.shape[known], world[known])
        return fit_to_points(self.shape, points_px, cameras, start, LABEL_ERROR_PX)


def rigid_bones(
    skeleton: Skeleton, names: Sequence[str], labels_px: Floats, cameras: Sequence[Camera]
) -> list[RigidBone]:
    """The bones that have three points, not in a line, labelled in both calibrated views of one frame.

    `labels_px` is (frames, views, points, 2). A bone with a mesh must be such a bone.
    """
    if not cameras:
        if skeleton.meshes:
            raise InputError("Meshes are fitted to two calibrated views. Give both views and their calibrations.")
        return []
    world, bones = triangulate(cameras, labels_px)[0], []
    for name, listed in skeleton.bones.items():
        points, mesh = np.array([names.index(point) for point in listed]), skeleton.meshes.get(name)
        placed = np.array([mesh.points_mm.get(point, [np.nan] * 3) if mesh else [0] * 3 for point in listed], float)
        frames = [
            frame
            for frame in world[np.isfinite(world[:, points, 0]).any(axis=1)][:, points]
            if _spans_a_plane(frame[np.isfinite(frame + placed)[:, 0]])
        ]
        if frames:
            bones.append(_with_mesh(name, points, frames, mesh, placed) if mesh else _from_labels(name, points, frames))
        elif mesh:
            raise InputError(
                f"The mesh of {name!r} needs three points that are not in a line, each with its place on the mesh and "
                "labelled in both views of one frame."
            )
    return bones


def _from_labels(name: str, points: np.ndarray, frames: list[Floats]) -> RigidBone:
    shape, misfit = _mean_shape(frames[0], frames)
    known = np.isfinite(shape[:, 0])
    return RigidBone(name, points[known].tolist(), shape[known] - shape[known].mean(axis=0), misfit, np.zeros(3))


def _with_mesh(name: str, points: np.ndarray, frames: list[Floats], mesh: Mesh, placed_mm: Floats) -> RigidBone:
    both = np.isfinite(frames[0] + placed_mm)[:, 0]
    ratio = _length(frames[0][both]) / max(_length(placed_mm[both]), 1e-9)
    scale = float(_UNITS_PER_MM[np.abs(np.log(ratio / _UNITS_PER_MM)).argmin()])
    placed = placed_mm * scale
    shape = np.where(np.isfinite(placed), placed, _mean_shape(placed, frames)[0])
    misfit = float(np.sqrt(np.nanmean(np.sum((_laid_on(shape, frames) - shape) ** 2, axis=-1))))
    if misfit > _LARGEST_MISFIT * _length(frames[0][both]):
        raise InputError(
            f"The labels of {name!r} lie {misfit / scale:.1f} mm from their places on its mesh. Is the mesh that of "
            "the other knee or of another size, is it in millimetres, or are two points swapped?"
        )
    known = np.isfinite(shape[:, 0])
    middle = shape[known].mean(axis=0)
    surface = Surface(np.asarray(mesh.vertices_mm, float) * scale - middle, np.asarray(mesh.triangles))
    return RigidBone(name, points[known].tolist(), shape[known] - middle, misfit, middle, surface, scale)


def _mean_shape(shape: Floats, frames: list[Floats]) -> tuple[Floats, float]:
    """The mean of some frames' (points, 3) points, each laid on `shape`, and their RMS distance from it."""
    laid = np.ma.masked_invalid(_laid_on(shape, frames))
    return laid.mean(axis=0).filled(np.nan), float(np.sqrt(laid.var(axis=0).sum(axis=-1).mean()))


def _laid_on(shape: Floats, frames: list[Floats]) -> Floats:
    shared = [(frame, np.isfinite(frame + shape)[:, 0]) for frame in frames]
    return np.array([Pose.aligning(frame[at], shape[at]).to_world(frame) for frame, at in shared if at.sum() >= 3])


def _length(points: Floats) -> float:
    return float(np.linalg.norm(points[:, None] - points, axis=-1).max())


def _spans_a_plane(points: Floats) -> bool:
    if len(points) < 3:
        return False
    extents = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(extents[1] > _LEAST_WIDTH * extents[0])
