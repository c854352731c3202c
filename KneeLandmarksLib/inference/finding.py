"""Stage 1: a survey of the whole film, then close looks at whatever might be a structure."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.geometry import Pose, scaling
from .model import Model
from .prepared_image import PreparedImage
from .proposals import CLOSE_LOOK, FINDER_STRIDE, Proposal, decode

# The survey sees the film at two sizes: a knee on a long-leg film is in range at one, a tight crop at the other.
_SURVEY_SIDE_PX = 256
_OVERVIEW_LENGTH_PX = 92
_LONGEST_SURVEY_PX = 1024
_MOST_CANDIDATES = 8
_WORTH_A_LOOK = -2.0


def survey(film: PreparedImage, model: Model) -> list[Proposal]:
    """Candidates anywhere on the film, best first."""
    fine = max(math.sqrt(film.size.prod()) / _SURVEY_SIDE_PX, film.size.max() / _LONGEST_SURVEY_PX)
    proposals = []
    for step in (fine, film.size.max() / _OVERVIEW_LENGTH_PX):
        size = np.maximum(np.ceil(film.size / step / FINDER_STRIDE) * FINDER_STRIDE, CLOSE_LOOK.columns).astype(int)
        origin = (film.size - 1) / 2 - step * (size - 1) / 2
        matrix = scaling(step, step, (origin[0], origin[1]))
        proposals += decode(model.run_finder(film.render(matrix, (size[1], size[0]))), matrix)
    return distinct([p for p in proposals if p.score > _WORTH_A_LOOK])[:_MOST_CANDIDATES]


def distinct(proposals: list[Proposal]) -> list[Proposal]:
    """The best of each group of proposals that lie on one place, best first."""
    kept: list[Proposal] = []
    for proposal in sorted(proposals, key=lambda p: -p.score):
        if not any(overlap(proposal.pose, other.pose) for other in kept):
            kept.append(proposal)
    return kept


def overlap(first: Pose, second: Pose) -> bool:
    """Whether two poses are too close to be two structures."""
    return math.hypot(first.x - second.x, first.y - second.y) < 0.6 * max(first.width, second.width)


def _look(film: PreparedImage, model: Model, pose: Pose, inverted: bool) -> Proposal | None:
    image, matrix = film.view(CLOSE_LOOK, pose, inverted=inverted)
    found = next((p for p in decode(model.run_finder(image), matrix) if overlap(p.pose, pose)), None)
    return replace(found, inverted=-found.inverted) if found and inverted else found


def inspect(film: PreparedImage, model: Model, candidate: Proposal) -> Proposal | None:
    """Look at a candidate upright and at the best size, as it is and mirrored. None if it is nothing after all."""
    first = _look(film, model, candidate.pose, candidate.inverted > 0)
    if first and abs(math.remainder(first.pose.angle - candidate.pose.angle, math.tau)) > 0.3:
        candidate, first = first, _look(film, model, first.pose, first.inverted > 0)
    if first is None:
        return None
    # A network's bias toward one side cancels between an image and its mirror image.
    other_way = replace(first.pose, mirrored=model.scheme.sided and not candidate.pose.mirrored)
    second = _look(film, model, other_way, first.inverted > 0)
    if second is None:
        return None
    mirrored = (first.mirrored + second.mirrored) / 2
    return Proposal(
        replace(second.pose, mirrored=model.scheme.sided and mirrored > 0),
        (first.score + second.score) / 2,
        mirrored,
        (first.inverted + second.inverted) / 2,
        (first.replaced + second.replaced) / 2,
    )


def find(film: PreparedImage, model: Model) -> list[Proposal]:
    """Every candidate that outlasts a close look, best first."""
    inspected = (inspect(film, model, candidate) for candidate in survey(film, model))
    return distinct([p for p in inspected if p and film.depth(np.array([p.pose.x, p.pose.y])) > 0])


def guesses_at(film: PreparedImage, model: Model, x: float, y: float) -> list[Proposal]:
    """Poses to try where a user says that there is a structure: what the finder sees there, and a range of sizes."""
    widths = np.geomspace(0.06, 0.85, 9) * math.sqrt(film.size.prod())
    blind = [Proposal(Pose(x, y, float(width)), -math.inf, 0.0, -film.sign, -math.inf) for width in widths]
    seen = [found for guess in blind[::2] if (found := inspect(film, model, guess))]
    return distinct([p for p in seen if overlap(p.pose, Pose(x, y, 0.0))]) + blind
