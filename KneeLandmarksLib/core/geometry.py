"""Plane geometry. Points are (..., 2) arrays of (x, y), y down, with (0, 0) at the centre of the first pixel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]


def transform(matrix: Floats, points: ArrayLike) -> Floats:
    """Apply a 3 x 3 affine matrix to (..., 2) points."""
    return np.asarray(points, dtype=np.float64) @ matrix[:2, :2].T + matrix[:2, 2]


def scaling(x: float, y: float, offset: tuple[float, float] = (0.0, 0.0)) -> Floats:
    """The affine matrix that scales each axis and then adds `offset`."""
    return np.array([[x, 0.0, offset[0]], [0.0, y, offset[1]], [0.0, 0.0, 1.0]])


def points_named(points: Mapping[str, ArrayLike], names: Iterable[str]) -> Floats:
    """The (N, 2) array of some of these points, in the order of `names`. One that is not among them is NaN."""
    return np.array([points.get(name, (np.nan, np.nan)) for name in names], np.float64).reshape(-1, 2)


def by_name(names: Iterable[str], points: Floats) -> dict[str, tuple[float, float]]:
    """(N, 2) points under their names, without those that are not placed. The inverse of `points_named`."""
    return {name: (x, y) for name, (x, y) in zip(names, points.tolist(), strict=True) if math.isfinite(x)}


def resized_to_original(shape: tuple[int, ...], original_shape: tuple[int, ...]) -> Floats:
    """The matrix from the pixels of a resized image to those of its original. Shapes are (rows, columns)."""
    x, y = original_shape[1] / shape[1], original_shape[0] / shape[0]
    return scaling(x, y, ((x - 1) / 2, (y - 1) / 2))


@dataclass(frozen=True)
class Pose:
    """Where a structure lies: a similarity from the scheme's unit frame to an image with square pixels.

    In the unit frame the mean shape is centred, upright, one unit across and, if it has sides, a right one.
    `angle` is in radians, clockwise on the screen. `mirrored` marks a left structure.
    """

    x: float
    y: float
    width: float
    angle: float = 0.0
    mirrored: bool = False

    @property
    def unit_to_image(self) -> Floats:
        """The 3 x 3 matrix of this pose."""
        cos, sin = self.width * math.cos(self.angle), self.width * math.sin(self.angle)
        flip = -1.0 if self.mirrored else 1.0
        return np.array([[cos * flip, -sin, self.x], [sin * flip, cos, self.y], [0.0, 0.0, 1.0]])

    def moved(self, similarity: Floats) -> Pose:
        """The same structure after a 3 x 3 similarity, perhaps with a reflection, is applied to the image."""
        (right_x, down_x, x), (right_y, down_y, y), _ = (similarity @ self.unit_to_image).tolist()
        mirrored = right_x * down_y < right_y * down_x
        return Pose(x, y, math.hypot(down_x, down_y), math.atan2(-down_x, down_y), mirrored)

    def to_unit(self, points: ArrayLike) -> Floats:
        """Image points in the unit frame."""
        return (np.asarray(points, np.float64) - (self.x, self.y)) @ self.unit_to_image[:2, :2] / self.width**2


def fit_pose(unit_shape: Floats, points: Floats, *, mirrored: bool) -> Pose:
    """The pose that lays `unit_shape` on `points`, both (N, 2), by least squares. NaN points are left out."""
    known = np.isfinite(points).all(axis=1)
    source, target = unit_shape[known] @ (-1.0 if mirrored else 1.0, 1j), points[known] @ (1.0, 1j)
    source_mean, target_mean = source.sum() / len(source), target.sum() / len(target)
    centred = source - source_mean
    similarity = np.vdot(centred, target - target_mean) / np.vdot(centred, centred)
    centre = target_mean - similarity * source_mean
    return Pose(float(centre.real), float(centre.imag), float(abs(similarity)), float(np.angle(similarity)), mirrored)


@dataclass(frozen=True)
class Window:
    """A network's view of the unit frame: `columns` x `rows` pixels, `span` units across, centred on `centre`."""

    columns: int
    rows: int
    span: float
    centre: tuple[float, float] = (0.0, 0.0)

    @property
    def shape(self) -> tuple[int, int]:
        """The (rows, columns) of the view."""
        return self.rows, self.columns

    @property
    def pixel_to_unit(self) -> Floats:
        """The 3 x 3 matrix from this window's pixels to the unit frame."""
        step = self.span / self.columns
        offset = (self.centre[0] - step * (self.columns - 1) / 2, self.centre[1] - step * (self.rows - 1) / 2)
        return scaling(step, step, offset)


def is_upright(angle: float) -> bool:
    """Whether a structure at this angle stands as it would be hung for reading: within 60 degrees."""
    return math.cos(angle) > 0.5
