"""Finding the hip and the ankle where the knee's axes lead. Lengths are in plateau widths, in the bone's own frame."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.filters import local_maxima
from ...core.geometry import Floats, Pose, Window, scaling, transform
from ...inference.model import Networks
from . import network
from .network import ENDS, PIXELS_PER_PLATEAU, STRIDE, VIEW_PX, End, network_input, sample_view

_CLOSE = Window(VIEW_PX, VIEW_PX, VIEW_PX / PIXELS_PER_PLATEAU)
# Wide enough for a bone that leans 17 degrees from where its joint line points.
_SURVEY = Window(224, VIEW_PX, 224 / PIXELS_PER_PLATEAU)
_SURVEY_STEP = 1.4
# The SD of that lean in radians, with room for severe disease. It only breaks ties, as with the other leg's ankle.
_LEAN_SD = 0.1
_WORTH_A_LOOK, _MOST_CANDIDATES = -2.5, 3
# The close looks that are averaged: a shift in x and y, a turn and a scale. Each meets the network's cells differently.
_LOOKS = ((0.0, 0.0, 0.0, 1.0), (0.07, -0.07, 0.06, 0.93), (-0.07, 0.2, -0.06, 1.07), (-0.21, -0.15, 0.0, 1.0))
# A pixel this close to a view's darkest, as a share of its range, is a border. The brightest is often the head itself.
_BLANK = 0.03


@dataclass(frozen=True, eq=False)
class Found:
    """A hip or an ankle. `pose` lies at its centre, in square pixels, and is as wide as its head or plafond.

    `points` are the five of its `End`.
    `present`, `mirrored` and `replaced` are logits; `mirrored` says that it is not of the knee's side. `error` is the
    expected error of its centre in square pixels, and `hidden` the share of it that the film does not show.
    """

    pose: Pose
    points: Floats
    present: float
    mirrored: float
    replaced: float
    error: float
    hidden: float = 0.0


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one `end` of a bone, in an image with bright bone."""

    pixels: np.ndarray
    aspect: float
    networks: Networks
    bone: Pose
    end: End

    def reaches(self, distance: float) -> bool:
        """Whether the film shows anything that far along the bone."""
        line = np.stack([np.linspace(-1.5, 1.5, 31), np.full(31, self.end.towards * distance)], axis=1)
        columns, rows = np.rint(transform(self._to_image(self.bone), line)).astype(int).T
        inside = (columns >= 0) & (rows >= 0) & (columns < self.pixels.shape[1]) & (rows < self.pixels.shape[0])
        return len(set(self.pixels[rows[inside], columns[inside]].tolist())) > 3

    def find(self) -> Found | None:
        """The likeliest candidate, however poor. None if there is none."""
        nearest, furthest = self.end.distances
        if not self.reaches(nearest - _SURVEY_STEP / 4):
            return None
        candidates = []
        for distance in np.arange(nearest + _SURVEY_STEP / 4, furthest + _SURVEY_STEP / 2, _SURVEY_STEP):
            if self.reaches(distance - _SURVEY_STEP / 2):
                candidates += self._survey(float(distance))
        looked: list[Found] = []
        for candidate in sorted(candidates, key=self._merit, reverse=True):
            fresh = all(math.dist(_centre(candidate), _centre(each)) > 0.4 * self.bone.width for each in looked)
            if fresh and len(looked) < _MOST_CANDIDATES:
                looked.append(self._inspect(candidate))
        return max(looked, key=self._merit, default=None)

    def _merit(self, found: Found) -> float:
        x, y = self.bone.to_unit(_centre(found))
        return found.present - 2 * max(found.mirrored, 0) - 0.5 * (math.atan2(x, abs(y)) / _LEAN_SD) ** 2

    def _survey(self, distance: float) -> list[Found]:
        cells, to_film = self._answer(self.bone, replace(_SURVEY, centre=(0.0, self.end.towards * distance)))
        present = cells[..., network.PRESENT]
        peaks = np.argwhere((present == local_maxima(present, 5, 5)) & (present > _WORTH_A_LOOK))
        return [self._vote(cells, STRIDE * peak[::-1].astype(float), to_film) for peak in peaks]

    def _inspect(self, candidate: Found) -> Found:
        """The mean of several close looks, along the line from the knee. Their disagreement adds to the error."""
        looks = [candidate]
        for number, (x, y, turn, scale) in enumerate([_LOOKS[0], *_LOOKS]):
            seen = looks[min(number, 1)]
            along = self.end.towards * (_centre(seen) - (self.bone.x, self.bone.y))
            # Between the size that the knee suggests and the size that the joint seems to have.
            width = scale * math.sqrt(self.bone.width * seen.pose.width / self.end.breadth)
            pose = Pose(seen.pose.x, seen.pose.y, width, math.atan2(-along[0], along[1]) + turn, self.bone.mirrored)
            cells, to_film = self._answer(pose, replace(_CLOSE, centre=(x, y)))
            looks.append(self._vote(cells, transform(np.linalg.inv(to_film), _centre(seen)), to_film))
        centres = np.array([_centre(look) for look in looks[2:]])
        breadth, present, mirrored, replaced, error = np.mean(
            [(look.pose.width, look.present, look.mirrored, look.replaced, look.error) for look in looks[2:]], axis=0
        ).tolist()
        x, y = centres.mean(axis=0).tolist()
        pose = replace(pose, x=x, y=y, width=breadth)
        spread = float(np.linalg.norm(centres.std(axis=0, ddof=1)))
        points = np.mean([look.points for look in looks[2:]], axis=0)
        return Found(pose, points, present, mirrored, replaced, math.hypot(error, spread), self._hidden(pose))

    def _answer(self, pose: Pose, window: Window) -> tuple[Floats, Floats]:
        """The network's (rows, columns, channels) for this end, and the matrix from its view to square pixels."""
        view, inside = sample_view(self.pixels, self._to_image(pose) @ window.pixel_to_unit, window.shape)
        (cells,) = self.networks.run(network.LEG_NETWORK, {"view": network_input(view, inside)[None, None]})
        own = cells.reshape(len(ENDS), network.CHANNELS, *cells.shape[2:])[ENDS.index(self.end)]
        return np.moveaxis(own, 0, -1).astype(np.float64), pose.unit_to_image @ window.pixel_to_unit

    def _vote(self, cells: Floats, near: Floats, to_film: Floats) -> Found:
        """What the cells round a place of the view say, each weighted by how sure it is."""
        positions = network.cell_positions(cells.shape)
        distances = np.linalg.norm(positions - near, axis=-1)
        voting = distances < distances.min() + network.VOTING_PX - STRIDE / 2
        votes, positions = cells[voting], positions[voting]
        log_weights = -np.logaddexp(0, -votes[:, network.PRESENT]) - 2 * votes[:, network.LOG_ERROR]
        weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
        mean = weights @ votes
        points = transform(to_film, weights @ positions + STRIDE * mean[network.OFFSETS].reshape(-1, 2))
        x, y = self.end.centre(points).tolist()
        error = STRIDE * math.exp(mean[network.LOG_ERROR]) * float(np.linalg.norm(to_film[:2, 0]))
        present, mirrored, replaced = mean[[network.PRESENT, network.MIRRORED, network.REPLACED]].tolist()
        return Found(Pose(x, y, max(self.end.breadth_of(points), 1.0)), points, present, mirrored, replaced, error)

    def _hidden(self, pose: Pose) -> float:
        """The share of the circle round the head or the plafond that is outside the image, or black."""
        window = Window(48, 48, 3.0)
        view, inside = sample_view(self.pixels, self._to_image(pose) @ window.pixel_to_unit, window.shape)
        shown = inside & (view > view.min() + _BLANK * np.ptp(view))
        joint = np.hypot(*np.mgrid[-23.5:24, -23.5:24]) < 8
        return 1 - float(shown[joint].mean())

    def _to_image(self, pose: Pose) -> Floats:
        return scaling(1, 1 / self.aspect) @ pose.unit_to_image


def _centre(found: Found) -> Floats:
    return np.array([found.pose.x, found.pose.y])
