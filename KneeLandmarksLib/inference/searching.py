"""Stage 1: a survey of the whole film, then close looks at whatever might be a structure."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.geometry import Pose, scaling
from .model import Model
from .prepared_image import PreparedImage
from .proposals import CLOSE_LOOK, FINDER_STRIDE, SAME_PLACE, Proposal, decode

# The finder knows structures of 18 to 90 pixels, so a film is surveyed at several sizes. The usual one suits a knee
# film, the overview a tight crop, and the finest a long-leg film, on which a knee spans 4 % of the length.
_USUAL_SIDE_PX = 208
_OVERVIEW_LENGTH_PX = 92
_FINEST_LENGTH_PX = 640
_LONGEST_SURVEY_PX = 1024
# Sizes further apart than this leave structures that neither shows well. Closer than this, one is redundant.
_WIDEST_GAP, _NARROWEST_GAP = 3.2, 1.25
# If a survey shows its structures at this width, it shows any fellow of theirs well too.
_WELL_SEEN_PX = (26, 72)
_MOST_CANDIDATES = 8
# A logit: a survey's view of a structure is oblique and off-size, so even one chance in eight earns a close look.
_WORTH_A_LOOK = -2.0
# The least and the greatest width to try where a user points, as shares of the film's side.
_GUESSED_WIDTHS = (0.06, 0.85)
# Radians. A close look that was turned by more than this is repeated upright.
_ASKEW = 0.3
# Logits of side, polarity and implant beyond this are not changed by a second look.
_BEYOND_DOUBT = 4.0


def _survey_steps(film: PreparedImage) -> list[float]:
    """The pixel size of each survey in film coordinates, the likeliest to succeed first."""
    size = np.ptp(film.corners, axis=0)
    usual = max(math.sqrt(size.prod()) / _USUAL_SIDE_PX, size.max() / _LONGEST_SURVEY_PX)
    overview, finest = size.max() / _OVERVIEW_LENGTH_PX, max(size.max() / _FINEST_LENGTH_PX, 1.0)
    steps = [usual, overview]
    if overview / usual > _WIDEST_GAP:
        steps.append(math.sqrt(usual * overview))
    if usual / finest > _NARROWEST_GAP:
        steps.append(finest)
    return steps


def _survey_at(film: PreparedImage, model: Model, step: float) -> list[Proposal]:
    cells = np.ceil(np.ptp(film.corners, axis=0) / step / FINDER_STRIDE)
    size = np.maximum(cells * FINDER_STRIDE, CLOSE_LOOK.columns).astype(int)
    origin = film.corners.mean(axis=0) - step * (size - 1) / 2
    matrix = scaling(step, step, (origin[0], origin[1]))
    proposals = decode(model.run_finder(film.render(matrix, (size[1], size[0]))), matrix)
    return [p for p in proposals if p.score > _WORTH_A_LOOK][:_MOST_CANDIDATES]


def survey(film: PreparedImage, model: Model) -> list[Proposal]:
    """Candidates anywhere on the film, from the surveys of every size, best first."""
    return distinct([p for step in _survey_steps(film) for p in _survey_at(film, model, step)])[:_MOST_CANDIDATES]


def distinct(proposals: list[Proposal]) -> list[Proposal]:
    """The best of each group of proposals that lie on one place, best first."""
    kept: list[Proposal] = []
    for proposal in sorted(proposals, key=lambda p: -p.score):
        if not any(overlap(proposal.pose, other.pose) for other in kept):
            kept.append(proposal)
    return kept


def overlap(first: Pose, second: Pose) -> bool:
    """Whether two poses are too close to be two structures."""
    return math.hypot(first.x - second.x, first.y - second.y) < SAME_PLACE * max(first.width, second.width)


def _look(film: PreparedImage, model: Model, pose: Pose, inverted: bool) -> Proposal | None:
    image, matrix = film.view(CLOSE_LOOK, pose, inverted=inverted)
    found = next((p for p in decode(model.run_finder(image), matrix) if overlap(p.pose, pose)), None)
    return replace(found, inverted=-found.inverted) if found and inverted else found


def inspect(film: PreparedImage, model: Model, candidate: Proposal) -> Proposal | None:
    """Look at a candidate upright and at the best size, and mirrored if in doubt. None if it is nothing."""
    first = _look(film, model, candidate.pose, candidate.inverted > 0)
    if first and abs(math.remainder(first.pose.angle - candidate.pose.angle, math.tau)) > _ASKEW:
        candidate, first = first, _look(film, model, first.pose, first.inverted > 0)
    if first is None:
        return None
    clear = min(abs(first.mirrored), abs(first.inverted), -first.replaced) > _BEYOND_DOUBT
    if clear and first.score > model.card.calibration.sure_score and model.scheme.sided:
        return first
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
    """Every candidate that outlasts a close look, best first. Surveys end with one that sees its structures well."""
    found: list[Proposal] = []
    sure: list[Pose] = []
    for step in _survey_steps(film):
        fresh = [p for p in _survey_at(film, model, step) if not any(overlap(p.pose, pose) for pose in sure)]
        inspected = (inspect(film, model, candidate) for candidate in fresh)
        found = distinct(found + [p for p in inspected if p and film.depth(np.array([p.pose.x, p.pose.y])) > 0])
        sure = [p.pose for p in found if p.score > model.card.calibration.sure_score]
        widths_px = [pose.width / step for pose in sure]
        if sure and _WELL_SEEN_PX[0] <= min(widths_px) and max(widths_px) <= _WELL_SEEN_PX[1]:
            break
    return found[:_MOST_CANDIDATES]


def guesses_at(film: PreparedImage, model: Model, x: float, y: float) -> list[Proposal]:
    """Poses to try where a user says that there is a structure: what the finder sees there, and a range of sizes."""
    widths = np.geomspace(*_GUESSED_WIDTHS, 9) * math.sqrt(film.size.prod())
    blind = [Proposal(Pose(x, y, float(width)), -math.inf, 0.0, -film.sign, -math.inf) for width in widths]
    seen = [found for guess in blind[::2] if (found := inspect(film, model, guess))]
    return distinct([p for p in seen if overlap(p.pose, Pose(x, y, 0.0))]) + blind
