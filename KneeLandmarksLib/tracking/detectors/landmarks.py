"""Refinement of each landmark of a part that has more than two.

A pose places them only roughly: as a torso turns out of the image plane, its landmarks shift against each other.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.sampling import Pixels
from .images import bilinear

# In pixels of the reduced image: half a window's side, and how far it is searched for.
_HALF, _REACH = 6, 8
# Correlation that a shift to the edge of the search must gain, and the least that is believed at all.
_SHIFT_COST = 0.25
_LEAST_MATCH = 0.5


def _windows(image: Pixels, positions: np.ndarray, pose: np.ndarray, half: int) -> Pixels:
    y, x = np.ogrid[-half : half + 1, -half : half + 1]
    return bilinear(image, positions[:, None, None] + (x + 1j * y) * _direction(pose))[0]


def _direction(pose: np.ndarray) -> complex:
    return (pose[1] - pose[0]) / abs(pose[1] - pose[0])


class LandmarkRefiner:
    """Matches a small window about each landmark. `examples` are (image, pose, landmark positions)."""

    def __init__(self, examples: Sequence[tuple[Pixels, np.ndarray, np.ndarray]]) -> None:
        y, x = np.ogrid[-_HALF : _HALF + 1, -_HALF : _HALF + 1]
        self._weights = np.exp(-(x * x + y * y) / _HALF**2).astype(np.float32).ravel()
        windows = np.mean([_windows(image, positions, pose, _HALF) for image, pose, positions in examples], axis=0)
        flat = windows.reshape(len(windows), -1)
        self._templates = flat * self._weights / np.sqrt(flat**2 @ self._weights + 1e-20)[:, None]
        y, x = np.ogrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
        self._costs = _SHIFT_COST * (x * x + y * y) / _REACH**2
        # Landmarks that lie on each other, like the hips from the side, share a window. It matches either of them.
        apart = np.mean([np.abs(positions[:, None] - positions) for _, _, positions in examples], axis=0)
        self._alone = (apart < _REACH).sum(axis=1) == 1

    def __call__(self, image: Pixels, pose: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The landmarks, each moved to its best match nearby if it has a good one, and the correlations there.

        The correlation is 0 where it does not tell a landmark from its neighbour.
        """
        size, each = 2 * _HALF + 1, np.arange(len(positions))
        patches = sliding_window_view(_windows(image, positions, pose, _HALF + _REACH), (size, size), axis=(1, 2))
        patches = patches.reshape(*patches.shape[:3], -1)
        match = (patches @ self._templates[:, None, :, None])[..., 0] / np.sqrt(patches**2 @ self._weights + 1e-20)
        inner = (match - self._costs)[:, 1:-1, 1:-1]
        row, column = np.add(np.divmod(inner.reshape(len(each), -1).argmax(axis=1), inner.shape[2]), 1)
        peak = match[each, row, column]

        def vertex(before: np.ndarray, after: np.ndarray) -> np.ndarray:
            return np.clip((after - before) / np.maximum(4 * peak - 2 * before - 2 * after, 1e-6), -0.5, 0.5)

        across = column - _REACH + vertex(match[each, row, column - 1], match[each, row, column + 1])
        down = row - _REACH + vertex(match[each, row - 1, column], match[each, row + 1, column])
        return positions + (peak > _LEAST_MATCH) * (across + 1j * down) * _direction(pose), peak * self._alone
