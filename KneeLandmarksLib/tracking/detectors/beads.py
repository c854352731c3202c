"""Implanted beads: small round spots, whose size and polarity are learned from the labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels
from .candidates import Candidates, Kind
from .images import bilinear, reduce, surroundings, to_points

_SIZES_PX = 0.9 * 2 ** (np.arange(16) / 4)
# A spot's score is its roundness times how far it stands out from the spots that noise makes around it.
# A label lies on a bead from the first score on, and a known bead is still followed down to the second.
_BEAD_SCORE, _WEAKEST = 0.65, 0.3
_RINGS = np.concatenate([radius * np.exp(1j * (np.arange(16) * np.pi / 8 + radius)) for radius in (5, 7, 9)])


@dataclass(frozen=True)
class Spot:
    """A bead under a label: the deviation of its Gaussian profile, +1 if bright or -1 if dark, and its score."""

    size_px: float
    sign: int
    score: float
    offset_px: tuple[float, float]


def find_spots(labelled: Mapping[int, Sequence[tuple[np.ndarray, Floats]]]) -> dict[int, Spot]:
    """The beads under labels, for those points that lie on one. Each point comes with some (frame, label) pairs."""

    def search(points: Iterable[int], kinds: Sequence[tuple[float, int]], least: float) -> dict[int, Spot]:
        found = {point: [s for pair in labelled[point] for s in _spots_at(*pair, kinds)] for point in points}
        best = {point: max(spots, key=lambda spot: spot.score) for point, spots in found.items() if spots}
        return {point: spot for point, spot in best.items() if spot.score > least}

    spots = search(labelled, [(float(size), sign) for size in _SIZES_PX for sign in (-1, 1)], _BEAD_SCORE)
    if 2 * len(spots) > len(labelled):
        # Among beads, a faint spot of their size is a bead too, whatever else is under its label.
        usual = sorted(spots.values(), key=lambda spot: (spot.sign, spot.size_px))[len(spots) // 2]
        for point, spot in search(labelled, [(usual.size_px, usual.sign)], _WEAKEST).items():
            if point not in spots or spot.score > 0.8 * spots[point].score:
                spots[point] = spot
    return dict(sorted(spots.items()))


def _spots_at(frame: np.ndarray, point_px: Floats, kinds: Sequence[tuple[float, int]]) -> Iterator[Spot]:
    for size_px, sign in kinds:
        if size_px < max(3, max(frame.shape) / 150):
            low = np.maximum(np.rint(point_px - 12 * size_px - 6), 0).astype(int)
            high = np.rint(point_px + 12 * size_px + 7).astype(int)
            points, scores = find_beads(frame[low[1] : high[1], low[0] : high[0]], size_px, sign, 8)
            for (x, y), score in zip((point_px - low - points).tolist(), scores.tolist(), strict=True):
                if np.hypot(x, y) <= 2 + 0.7 * size_px:
                    yield Spot(size_px, sign, score, (x, y))


def find_beads(frame: np.ndarray, size_px: float, sign: int, most: int) -> tuple[Floats, Floats]:
    """Centres (beads, 2) and scores of up to `most` spots of about this size, best first."""
    factor = max(1, int(size_px / 1.3))
    image, size = reduce(frame, factor) * np.float32(sign), size_px / factor
    if min(image.shape) < 8:
        return np.zeros((0, 2)), np.zeros(0)
    smooth = ndimage.gaussian_filter(image, size, truncate=3)
    centres = _peaks(smooth, 4 * most)
    offsets, fit, blob_norm = _blob_model(size)
    for _ in range(3):
        height, down_x, down_y = (bilinear(image, centres[:, None] + offsets)[0] @ fit[:, :3]).T
        move = (down_x + 1j * down_y) / np.maximum(height, 1e-9)
        centres = centres + move / np.maximum(np.abs(move) / (0.5 * size), 1)
    values, valid = bilinear(image, centres[:, None] + offsets)
    values -= values.mean(axis=1, keepdims=True)
    remainder = np.linalg.norm(values @ fit[:, 3:], axis=1)
    scores = (values @ fit[:, 0]) * blob_norm / np.maximum(remainder, 1e-9) * (valid.mean(axis=1) > 0.7)
    cross = 1.5 * size * np.array([0, 1, -1, 1j, -1j])
    places = centres[:, None] + np.append(0, size * _RINGS)
    bumps = bilinear(smooth, places[..., None] + cross)[0] @ np.array([4, -1, -1, -1, -1], np.float32)
    noise = np.percentile(np.abs(bumps[:, 1:]), 68, axis=1)
    scores *= bumps[:, 0] ** 2 / (bumps[:, 0] ** 2 + (3 * noise) ** 2 + (0.03 * np.ptp(smooth)) ** 2 + 1e-12)
    order = np.argsort(-scores)[: min(most, (scores > _WEAKEST).sum())]
    twins = np.triu(np.abs(centres[order, None] - centres[order]) < size, 1).any(axis=0)
    return (to_points(centres[order[~twins]]) + 0.5) * factor - 0.5, scores[order[~twins]].astype(np.float64)


def _peaks(smooth: Pixels, most: int) -> np.ndarray:
    """Where the image curves down in every direction, which an edge or a ridge does not, against the local noise."""
    middle = 2 * smooth[1:-1, 1:-1]
    xx, yy = middle - smooth[1:-1, 2:] - smooth[1:-1, :-2], middle - smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    xy = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) / 2
    curve = xx + yy - np.sqrt((xx - yy) ** 2 + xy**2)
    inner = curve[1:-1, 1:-1]
    peak = (inner > 0) & (inner >= curve[1:-1, 2:]) & (inner > curve[1:-1, :-2])
    rows, columns = np.nonzero(peak & (inner >= curve[2:, 1:-1]) & (inner > curve[:-2, 1:-1]))
    noise = surroundings(reduce(np.abs(xx + yy), 8), 5)
    strength = inner[rows, columns] / (noise[rows // 8, columns // 8] + 0.5 * noise.mean() + 1e-9)
    best = np.argsort(-strength)[:most]
    return columns[best] + 2.0 + 1j * (rows[best] + 2.0)


@cache
def _blob_model(size: float) -> tuple[np.ndarray, Pixels, float]:
    """Offsets in a disc, and a matrix whose columns give a blob's height, its height times its x and y offsets, and
    then what a quadratic background leaves; and the norm of what that background leaves of a blob of height 1."""
    radius = 2.8 * size + 1.5
    y, x = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    x, y = x[x * x + y * y <= radius**2], y[x * x + y * y <= radius**2]
    blob = np.exp(-(x * x + y * y) / (2 * size**2))
    # No round term: it would take up much of the blob itself.
    background = np.column_stack([np.ones(len(x)), x, y, x * x - y * y, x * y])
    leave = np.eye(len(x)) - background @ np.linalg.pinv(background)
    terms = leave @ np.column_stack([blob, blob * x / size**2, blob * y / size**2])
    fit = np.column_stack([np.linalg.pinv(terms).T, leave]).astype(np.float32)
    return x + 1j * y, fit, float(np.linalg.norm(terms[:, 0]))


class BeadDetector:
    """Finds beads of one size and polarity. `spots` maps point indices to the beads under their labels."""

    def __init__(self, spots: Mapping[int, Spot], shape: tuple[int, int]) -> None:
        self._size_px = float(np.median([spot.size_px for spot in spots.values()]))
        self._sign = next(iter(spots.values())).sign
        self._most = 60 + 4 * len(spots)
        # Labels may count pixels from 1, or from a corner. Tracks keep the offset that the labels agree on.
        offsets = np.array([spot.offset_px for spot in spots.values()])
        shared = np.median(offsets, axis=0)
        self._offset_px = shared * shared**2 / (shared**2 + (offsets.var(axis=0) + 0.1) / len(offsets))
        members = tuple((point,) for point in spots)
        precision_px = 0.2 + 0.15 * self._size_px
        self.kinds = [Kind(members, precision_px, 1.5 + self._size_px, 0.06 * max(shape), beads=True)]

    def detect(self, index: int, frame: np.ndarray) -> list[Candidates]:
        """The beads in this frame."""
        points, scores = find_beads(frame, self._size_px, self._sign, self._most)
        return [(points[:, None] + self._offset_px, scores)]


def bead_detectors(spots: Mapping[int, Spot], shape: tuple[int, int]) -> Sequence[BeadDetector]:
    """One detector for each polarity and size, where sizes within a factor of two of their median count as one."""
    detectors, left = [], dict(spots)
    while left:
        middle = sorted(left.values(), key=lambda spot: (spot.sign, spot.size_px))[len(left) // 2]
        alike = [p for p, s in left.items() if s.sign == middle.sign and 0.49 < s.size_px / middle.size_px < 2.01]
        detectors.append(BeadDetector({point: left.pop(point) for point in alike}, shape))
    return detectors
