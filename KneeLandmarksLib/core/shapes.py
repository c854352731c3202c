"""A point distribution model (Cootes et al. 1995): the mean shape and the ways in which shapes vary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .geometry import Floats, Pose, fit_pose

_MOST_MODES = 8


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """`mean` (N, 2) defines the unit frame. Each row of `modes` (K, 2N) is one standard deviation of one mode.

    Points after the first N, such as added landmarks or an outline, have no say in a pose or a shape.
    """

    mean: Floats
    modes: Floats

    def pose(self, points: Floats, *, mirrored: bool) -> Pose:
        """Where a structure with these (N, 2) landmarks lies."""
        return fit_pose(self.mean, points[: len(self.mean)], mirrored=mirrored)

    def residual(self, points: Floats, *, mirrored: bool) -> float:
        """How far the worst landmark lies from the nearest shape within three deviations of each mode, in widths."""
        offsets = (self.pose(points, mirrored=mirrored).to_unit(points[: len(self.mean)]) - self.mean).ravel()
        amounts = np.clip(self.modes @ offsets / np.square(self.modes).sum(axis=1), -3, 3)
        return float(np.linalg.norm((offsets - amounts @ self.modes).reshape(-1, 2), axis=1).max())


def fit_shape_model(shapes: Sequence[Floats], mirrored: Sequence[bool]) -> ShapeModel:
    """Align (N, 2) shapes, which may have NaN points, by generalised Procrustes analysis, and take their modes."""
    upright = np.array([s * (-1 if m else 1, 1) for s, m in zip(shapes, mirrored, strict=True)])
    centred = upright - np.nanmean(upright, axis=1, keepdims=True)
    aligned = centred / np.sqrt(np.nanmean(np.square(centred), axis=(1, 2), keepdims=True))
    for _ in range(4):
        mean = np.nanmean(aligned, axis=0)
        mean = (mean - mean.mean(axis=0)) / np.ptp(mean, axis=0).max()
        aligned = np.array([fit_pose(mean, shape, mirrored=False).to_unit(shape) for shape in upright])
    _, sizes, directions = np.linalg.svd(np.nan_to_num(aligned - mean).reshape(len(shapes), -1), full_matrices=False)
    modes = directions * (sizes / np.sqrt(len(shapes)))[:, None]
    return ShapeModel(mean, modes[sizes / np.sqrt(len(shapes)) > 1e-3][:_MOST_MODES])
