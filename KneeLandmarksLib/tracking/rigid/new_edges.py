"""Picks the edges in an image that are likely a bone's own, when there is no mesh to say."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..detectors.images import bilinear
from .edges import falls_at, falls_of, find_steps, ridges, spread_out

# The least distance between two edges, and the distance within which an edge is likely cast by a labelled point.
_GAP, AT_A_POINT = 5, 6
# A step this much smaller than the bone's strong ones is noise.
_FAINTEST = 0.15


def pick_edges(
    image: Pixels, points: np.ndarray, other_bones: Sequence[np.ndarray], taken: np.ndarray, margin: float, most: int
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """The positions, unit normals and steps of up to `most` edges within `margin` of the hull of a bone's `points`.

    `other_bones` holds the points of each other bone, and `taken` the edges that the bone has. Positions are complex.
    """
    left, top = (max(int(values.min() - margin), 0) for values in (points.real, points.imag))
    box = image[top : max(int(points.imag.max() + margin), 0), left : max(int(points.real.max() + margin), 0)]
    if min(box.shape) < 4:
        return np.zeros(0, complex), np.zeros(0, complex), np.zeros(0)
    positions = ridges(falls_of(box)) + complex(left, top)
    falls = falls_at(image, positions)
    steps = np.abs(falls) + 1e-12
    normals = falls / steps
    behind = positions - 2 * normals
    distances = _distances_from_hull(behind, normals, points)
    own = distances < margin
    for other in other_bones:
        own &= distances <= _distances_from_hull(behind, normals, other)
    strong = np.percentile(steps[own], 90) if own.any() else np.inf
    # The skin has a strong edge too, but behind it lies less matter than at the bone's points.
    own &= (steps > _FAINTEST * strong) & (bilinear(image, behind)[0] > bilinear(image, points)[0].min() - strong / 2)
    own &= np.abs(positions[:, None] - taken).min(axis=1, initial=np.inf) > _GAP
    at_a_point = np.exp(-((np.abs(positions[:, None] - points).min(axis=1) / AT_A_POINT) ** 2))
    # Soft tissue falls off slowly, so a step counts as far as it stands out of the slope on either side.
    flanks = np.minimum(*((falls_at(image, positions + side * normals) * normals.conj()).real for side in (-3, 3)))
    scores = own * np.clip(steps - flanks, 0, strong) * np.exp(-((distances / margin) ** 2)) * (1 + at_a_point)
    chosen = spread_out(positions, scores, _GAP, most)
    moves, sizes = find_steps(image, positions[chosen], normals[chosen], 1)
    best = np.arange(len(chosen)), sizes.argmax(axis=1)
    clear = sizes[best] > 0
    return (positions[chosen] + moves[best] * normals[chosen])[clear], normals[chosen][clear], sizes[best][clear]


def _distances_from_hull(positions: np.ndarray, normals: np.ndarray, points: np.ndarray) -> Floats:
    """How far each edge lies outside the convex hull of `points`; infinite if it has its thin side toward the hull."""
    first, second = np.triu_indices(len(points), 1)
    runs, offsets = points[second] - points[first], positions[:, None] - points[first]
    offsets = offsets - runs * np.clip((offsets * runs.conj()).real / (np.abs(runs) ** 2 + 1e-9), 0, 1)
    nearest = offsets[np.arange(len(positions)), np.abs(offsets).argmin(axis=1)]
    angles = np.sort(np.angle(points - positions[:, None]), axis=1)
    outside = np.diff(angles, append=angles[:, :1] + 2 * np.pi).max(axis=1) >= np.pi
    distances = outside * np.abs(nearest)
    return np.where((distances < 2) | ((nearest * normals.conj()).real > 0), distances, np.inf)
