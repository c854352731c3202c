"""Stage 2: points on a crop, again on a crop that is aligned by those points, and how far to trust them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..core.filters import without_thin_lines
from ..core.geometry import Floats, Pose, transform
from ..core.sampling import stretch
from .card import Card
from .looks import sight, weigh
from .model import Model
from .networks import ADDED_LOOK, LAST_LOOK
from .prepared_image import PreparedImage
from .proposals import Proposal

# A crop that is off by less than this many widths is as good as the network's training crops.
_ALIGNED = 0.07
# A joint network's first pass stands alone if its crop was off by less than this, and its doubt is under that.
_WELL_ALIGNED, _CLEAR_DOUBT = 0.04, 0.7
# A fit that has not settled by then never does.
_MOST_PASSES = 4
# Logits, about 95 % and 88 %. Below them, trying the other way too is worth its time.
_SURE_OF_SIDE = 3.0
_SURE_OF_POLARITY = 2.0
# Stage 2's vote on the side. A fit with a tenth less expected error counts as one unit of logit, so it takes a
# third less to overrule stage 1 where that is nearly sure.
_LOGIT_PER_COST = 10.0
# A collapsed fit must not shrink the next crop to nothing, so a pass keeps at least this share of the width.
_LEAST_WIDTH_KEPT = 0.5
# Just past the limit, so that a fit is flagged, and is not dropped for that alone.
_JUST_DOUBTFUL = 1.01
# Wires, rulers and drawn lines throw stage 2 off, and look like metal to it. A fit with this much doubt, or with this
# implant logit, is tried again without all that is bright and thinner than this share of the crop, as no implant is.
_THROWN_OFF_DOUBT, _THROWN_OFF_LOGIT, _THIN_SHARE = 1.5, -1.0, 0.03
# That fit is taken if its cost is lower by this much, and overrules an implant only with a logit under this.
_CLEARLY_BETTER, _CLEARLY_NATURAL = 0.15, -3.0


@dataclass(frozen=True, eq=False)
class Fit:
    """All the scheme's points (N, 2) on the film, and their expected errors (N,) in widths of the structure.

    `side_evidence` is a logit for the side that `pose` has. `replaced` is a logit too. `least_doubt` is doubt that
    the errors do not show: that of a fit that needed thin lines taken off the image. `added_doubt` is that of the
    added points, which says nothing about the others. `readings` are stage 2's other outputs by name.
    """

    points: Floats
    errors: Floats
    pose: Pose
    inverted: bool
    replaced: float
    side_evidence: float = 0.0
    least_doubt: float = 0.0
    added_doubt: float = 0.0
    readings: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def is_joint(self) -> bool:
        """Whether a joint network made it, which also says if its crop was `mirrored` or `inverted`."""
        return "inverted" in self.readings

    @property
    def cost(self) -> float:
        """Lower for the better of two fits of one structure."""
        return float(np.log(self.errors).mean())


def doubt_of(fit: Fit, card: Card) -> float:
    """The expected error of the worst landmarks of stage 2, as a share of the model's limit."""
    doubt = worst_error(fit.errors[: card.core_count]) / card.calibration.error_limit
    return max(doubt, fit.least_doubt, _JUST_DOUBTFUL * card.untested)


def worst_error(errors: np.ndarray) -> float:
    """A soft maximum of the landmarks' expected errors: one very unsure point counts, and so do many unsure ones."""
    return float(np.mean(errors**4) ** 0.25)


def _one_pass(film: PreparedImage, model: Model, pose: Pose, inverted: bool, number: int, opened: bool) -> Fit:
    window = model.card.window
    crop, matrix = film.view(window, pose, inverted=inverted)
    if opened:
        crop = stretch(without_thin_lines(crop, 2 * int(_THIN_SHARE * window.columns / 2) + 1))
    points, errors, readings = model.run_placer(crop, early=number % 2 == 0)
    points = transform(matrix, points)
    fitted = model.card.shapes.pose(points, mirrored=pose.mirrored)
    fitted = replace(fitted, width=max(fitted.width, _LEAST_WIDTH_KEPT * pose.width))
    errors = errors * window.span / window.columns * pose.width / fitted.width
    return Fit(points, errors, fitted, inverted, float(readings["implant"]), readings=readings)


def _misalignment(crop: Pose, fitted: Pose) -> float:
    ends = np.array([(-0.5, 0.0), (0.5, 0.0)])
    return float(np.linalg.norm(crop.to_unit(transform(fitted.unit_to_image, ends)) - ends, axis=1).max())


def _converge(film: PreparedImage, model: Model, pose: Pose, inverted: bool, *, opened: bool = False) -> Fit:
    """The mean of the last two passes. Their disagreement is the thesis's equivariance error, and adds to the doubt."""
    passes = [only := _one_pass(film, model, pose, inverted, 0, opened)]
    if only.is_joint and _misalignment(pose, only.pose) < _WELL_ALIGNED and doubt_of(only, model.card) < _CLEAR_DOUBT:
        return only
    while len(passes) < _MOST_PASSES:
        aligned = _misalignment(pose, passes[-1].pose) < _ALIGNED
        pose = passes[-1].pose
        passes.append(_one_pass(film, model, pose, inverted, len(passes), opened))
        if aligned:
            break
    first, second = passes[-2:]
    disagreement = np.linalg.norm(first.points - second.points, axis=1) / second.pose.width
    return replace(
        second,
        points=(first.points + second.points) / 2,
        errors=np.hypot((first.errors + second.errors) / 2, disagreement),
        replaced=(first.replaced + second.replaced) / 2,
        readings={name: (value + second.readings[name]) / 2 for name, value in first.readings.items()},
    )


def place(film: PreparedImage, model: Model, proposal: Proposal) -> Fit:
    """Landmark one structure."""
    return look_closer(film, model, run_stage_2(film, model, proposal))


def look_closer(film: PreparedImage, model: Model, fit: Fit) -> Fit:
    """Complete a fit of stage 2 with the model's last look and its added points, where it has them."""
    card, pose, points, errors, doubt = model.card, fit.pose, fit.points.copy(), fit.errors, 0.0
    if card.look:
        rows = card.scheme.rows(card.look.landmarks)
        guesses = pose.to_unit(points[rows])
        seen = sight(film, pose, fit.inverted, guesses, card.look, partial(model.run_look, LAST_LOOK))
        points[rows] = transform(pose.unit_to_image, weigh(guesses, seen, card.look)[0])
    if added := card.added:
        guesses = added.guess(pose.to_unit(points))
        seen = sight(film, pose, fit.inverted, guesses, added.look, partial(model.run_look, ADDED_LOOK))
        placed, vagueness = weigh(guesses, seen, added.look)
        points = np.insert(points, card.core_count, transform(pose.unit_to_image, placed), axis=0)
        errors = np.insert(errors, card.core_count, added.radii(vagueness) / card.calibration.radius_factor)
        doubt = added.doubt(vagueness)
    return replace(fit, points=points, errors=errors, added_doubt=doubt)


def run_stage_2(film: PreparedImage, model: Model, proposal: Proposal) -> Fit:
    """Stage 2's own points. Where polarity or side is unsure, stage 2 tries both ways and has a vote."""
    stated, inverted = film.dark_bone is not None, _likely_inverted(film, proposal)
    fit = _converge(film, model, proposal.pose, inverted)
    if not stated and _sureness(fit, "inverted", proposal.inverted) < _SURE_OF_POLARITY:
        other = _converge(film, model, proposal.pose, not inverted)
        fit = fit if _vote(fit, other, "inverted") >= 0 else other
    evidence = abs(proposal.mirrored)
    if model.scheme.sided and _sureness(fit, "mirrored", evidence) < _SURE_OF_SIDE:
        other = _converge(film, model, replace(proposal.pose, mirrored=not proposal.pose.mirrored), fit.inverted)
        evidence += _vote(fit, other, "mirrored")
        fit = fit if evidence >= 0 else other
    elif fit.is_joint:
        evidence -= float(fit.readings["mirrored"])
    if model.card.knows_implants and proposal.score > model.card.calibration.sure_score:
        fit = _despite_thin_lines(film, model, proposal, fit)
    return replace(fit, side_evidence=abs(evidence), replaced=max(fit.replaced, proposal.replaced))


def doubt_at_a_glance(film: PreparedImage, model: Model, proposal: Proposal) -> float:
    """The doubt of a single pass of stage 2."""
    return doubt_of(_one_pass(film, model, proposal.pose, _likely_inverted(film, proposal), 0, False), model.card)


def _likely_inverted(film: PreparedImage, proposal: Proposal) -> bool:
    return proposal.inverted > 0 if film.dark_bone is None else film.has_dark_bone(True) == film.dark_bone


def _sureness(fit: Fit, wrong_way: str, first_logit: float) -> float:
    """A logit for a fit's side or polarity being right: a joint network's own, and else that of stage 1."""
    return -float(fit.readings[wrong_way]) if fit.is_joint else abs(first_logit)


def _vote(fit: Fit, other: Fit, wrong_way: str) -> float:
    """A logit for `fit` against the `other` way round."""
    told = float(other.readings[wrong_way] - fit.readings[wrong_way]) / 2 if fit.is_joint else 0.0
    return told + _LOGIT_PER_COST * (other.cost - fit.cost)


def _despite_thin_lines(film: PreparedImage, model: Model, proposal: Proposal, fit: Fit) -> Fit:
    """The fit or, if lines seem to have thrown it off, a better one without them. That one stays doubtful."""
    error = worst_error(fit.errors[: model.card.core_count])
    if error < _THROWN_OFF_DOUBT * model.card.calibration.error_limit and fit.replaced < _THROWN_OFF_LOGIT:
        return fit
    other = _converge(film, model, replace(proposal.pose, mirrored=fit.pose.mirrored), fit.inverted, opened=True)
    if other.cost > fit.cost - _CLEARLY_BETTER:
        return fit
    replaced = other.replaced if other.replaced < _CLEARLY_NATURAL else max(other.replaced, fit.replaced)
    return replace(other, replaced=replaced, least_doubt=_JUST_DOUBTFUL)
