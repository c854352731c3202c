"""Finds a body's edges in the images, and the pose that puts them there.

An edge tells where the body is across it, and nothing along it. So each gives one equation, along its normal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..cameras import Camera
from ..detectors.images import bilinear, to_complex
from .poses import Pose, PoseEstimate

# Lengths are in pixels of the reduced images, in which a body is about a hundred pixels long.
_BLUR = 0.8
# The error of an edge's position, and the distance within which an edge counts as found in place.
_EDGE_ERROR, _IN_PLACE = 0.4, 1.0
# The odds that an edge is hidden, against 1 for a step of just the expected size in just the expected place.
_ODDS_OF_NONE = 0.2
_NEIGHBOURS, _AROUND = np.array([1, -1, 1j, -1j]), np.array([0, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
_ALONG_THE_EDGE = np.array([-1.5j, 0, 1.5j])[:, None]


def edge_image(attenuation: Pixels) -> Pixels:
    """A reduced image of attenuation, smoothed so that its steps can be located."""
    return ndimage.gaussian_filter(attenuation, _BLUR, truncate=2.5)


@dataclass(frozen=True, eq=False)
class Edges:
    """The edges that one view should show of a body.

    `points` (n, 3) are in the body's frame. `normals` are unit complex numbers in the image, toward the side of less
    attenuation. `steps` is the expected fall in attenuation over two pixels. `tolerance` is the standard deviation
    of the logarithm of a found step over the expected one.
    """

    points: Floats
    normals: np.ndarray
    steps: Floats
    tolerance: float

    def project(self, pose: Pose, camera: Camera) -> tuple[np.ndarray, Floats]:
        """The edges' complex positions, and the slopes (n, 6) of their moves along the normals."""
        pixels, slopes = pose.project(camera, self.points)
        return to_complex(pixels), self.normals.real[:, None] * slopes[:, 0] + self.normals.imag[:, None] * slopes[:, 1]


def find_steps(image: Pixels, positions: np.ndarray, normals: np.ndarray, reach: int) -> tuple[Floats, Floats]:
    """The falls in attenuation along each normal: their distances (n, 2 * reach + 1), and their sizes, 0 for none."""
    along = np.arange(-reach - 2, reach + 3)
    values, valid = bilinear(image, positions[:, None, None] + normals[:, None, None] * (along + _ALONG_THE_EDGE))
    profile = values.mean(axis=1)
    falls = (profile[:, :-2] - profile[:, 2:]) * (valid[:, 1, :-2] & valid[:, 1, 2:])
    before, here, after = falls[:, :-2], falls[:, 1:-1], falls[:, 2:]
    peaks = (here > 0) & (here >= before) & (here > after)
    return along[2:-2] + _vertex(before, here, after), here * peaks


def falls_at(image: Pixels, positions: np.ndarray) -> np.ndarray:
    """The fall in attenuation over two pixels at complex positions, as complex numbers that point downhill."""
    values = bilinear(image, positions[:, None, None] + _NEIGHBOURS[:, None] + _AROUND)[0].mean(axis=-1)
    return -(values @ _NEIGHBOURS)


def falls_of(image: Pixels) -> np.ndarray:
    """The fall in attenuation at every pixel, as complex numbers that point downhill."""
    return -np.gradient(image, axis=1) - 1j * np.gradient(image, axis=0)


def ridges(falls: np.ndarray) -> np.ndarray:
    """The complex positions, to a fraction of a pixel, at which an image of complex `falls` is steepest across them."""
    size = np.abs(falls).astype(np.float32)
    rows, columns = np.nonzero(size > 0.05 * size.max(initial=0))
    positions, here = columns + 1j * rows, size[rows, columns]
    normals = falls[rows, columns] / here
    before, after = (bilinear(size, positions + side * normals)[0] for side in (-1, 1))
    return (positions + _vertex(before, here, after) * normals)[(here >= before) & (here > after)]


def spread_out(positions: np.ndarray, scores: Floats, gap: float, most: int) -> list[int]:
    """The indices of up to `most` positions with a positive score, best first, that lie at least `gap` apart."""
    chosen: list[int] = []
    while len(chosen) < most and scores.max(initial=0) > 0:
        chosen.append(int(scores.argmax()))
        scores = scores * (np.abs(positions - positions[chosen[-1]]) > gap)
    return chosen


@dataclass(frozen=True, eq=False)
class Matches:
    """For each edge of one view: how far along its normal it was found, its step, and the chance that it is right."""

    distances: Floats
    steps: Floats
    chances: Floats

    @property
    def in_place(self) -> np.ndarray:
        """Which edges were found where the pose puts them."""
        return (self.chances > 0.3) & (np.abs(self.distances) < _IN_PLACE)


@dataclass(frozen=True, eq=False)
class EdgeFit:
    """A pose fitted to each view's `edges`, their `matches`, and the (6, 6) `information` that the images gave."""

    pose: Pose
    information: Floats
    edges: Sequence[Edges]
    matches: Sequence[Matches]

    @property
    def support(self) -> Floats:
        """For each view, the share of the edges that were found in place."""
        return np.array([view.in_place.sum() / max(len(view.steps), 1) for view in self.matches])

    @property
    def residuals(self) -> Floats:
        """For each view, the root mean square distance of the edges that were found in place; NaN if none was."""
        found = [view.distances[view.in_place] for view in self.matches]
        return np.array([np.sqrt(np.mean(distances**2)) if len(distances) else np.nan for distances in found])


def fit_to_edges(
    edges: Sequence[Edges],
    images: Sequence[Pixels],
    cameras: Sequence[Camera],
    expected: PoseEstimate,
    reaches: Sequence[int] = (9, 4, 3),
) -> EdgeFit:
    """The pose, near the `expected` one, that puts each view's edges on steps in its image.

    Steps are looked for within each of `reaches` in turn. An edge takes the one that is most like it and nearest,
    where "near" means ever less as the pose settles.
    """
    pose, prior = expected.pose, np.linalg.inv(expected.covariance)
    for reach in reaches:
        found = []
        for view, image, camera in zip(edges, images, cameras, strict=True):
            positions, slopes = view.project(pose, camera)
            distances, steps = find_steps(image, positions, view.normals, reach)
            alike = np.exp(-0.5 * (np.log((steps + 1e-9) / view.steps[:, None]) / view.tolerance) ** 2)
            found.append((distances, steps, alike, slopes))
        distances, steps, alike, jacobian = map(np.concatenate, zip(*found, strict=True))
        rows, change, pull = np.arange(len(steps)), np.zeros(6), prior @ expected.pose.change_from(pose)
        for spread in reach * np.array([0.7, 0.4, 0.2, 0.1]):
            residuals = distances - (jacobian @ change)[:, None]
            odds = alike * np.exp(-0.5 * residuals**2 / (spread**2 + 4 * _EDGE_ERROR**2))
            best = odds.argmax(axis=1)
            chances = odds[rows, best] / (odds.sum(axis=1) + _ODDS_OF_NONE)
            weighted = jacobian.T * (chances / (_EDGE_ERROR**2 + spread**2 / 4))
            information = weighted @ jacobian
            change = np.linalg.solve(information + prior, weighted @ distances[rows, best] + pull)
        pose = pose.moved(change)
    columns = (distances[rows, best] - jacobian @ change, steps[rows, best], chances)
    by_view = (np.split(column, np.cumsum([len(view.points) for view in edges])[:-1]) for column in columns)
    return EdgeFit(pose, information, edges, [Matches(*view) for view in zip(*by_view, strict=True)])


def _vertex(before: Floats, here: Floats, after: Floats) -> Floats:
    """Where the parabola through three neighbouring values peaks, from the middle one."""
    return np.clip((after - before) / np.maximum(4 * here - 2 * before - 2 * after, 1e-9), -0.5, 0.5)
