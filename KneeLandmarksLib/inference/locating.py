"""Both stages together: which structures a film holds, and where their points are."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.geometry import Pose, is_upright
from .model import Model
from .networks import PLACER
from .placing import Fit, doubt_at_a_glance, doubt_of, look_closer, run_stage_2
from .prepared_image import PreparedImage
from .proposals import Proposal
from .searching import find, guesses_at, overlap

# A fit with this much doubt is of something else, unless stage 1 finds it likely. Where stage 1 thinks that
# there is nothing, it takes a good fit to overrule it.
_HOPELESS = 1.5
# What stage 1 thinks is nothing, and a joint network doubts this much at once, is not worth a dozen further passes.
# Of 235 weak candidates on training films, none ever became a knee.
_NOTHING_LIKE_IT = 2.5
# Of the sure logit. On held-out films, hips and hands stayed below this, and the worst knees reached 0.8.
_LIKELY_SHARE = 0.6
# A logit: about one pair in twenty is not a right and a left in their usual order.
_PAIR_EVIDENCE = 3.0
# A pair is side by side if the line through it has less than this slope, about 35 degrees.
_STEEPEST_PAIR = 0.7
# Of one's width over the other's. It allows for a poor fit, as on an implant.
_UNEQUAL_PAIR = 1.5


def as_pair(proposals: list[Proposal], sure_score: float) -> list[Proposal]:
    """Two sure, upright structures side by side are usually a right and a left. Clear anatomy still overrules that."""
    sure = [p for p in proposals if p.score > sure_score]
    if len(sure) != 2:
        return proposals
    first, second = sorted(sure, key=lambda p: p.pose.x)
    level = abs(second.pose.y - first.pose.y) < _STEEPEST_PAIR * (second.pose.x - first.pose.x)
    if not (level and is_upright(first.pose.angle) and is_upright(second.pose.angle)):
        return proposals
    logits = {first: first.mirrored - _PAIR_EVIDENCE, second: second.mirrored + _PAIR_EVIDENCE}
    return [
        replace(p, mirrored=logits[p], pose=replace(p.pose, mirrored=logits[p] > 0)) if p in logits else p
        for p in proposals
    ]


def _may_be_pair(pose: Pose, sure: Pose) -> bool:
    """Whether a structure lies beside a sure one, however the film is turned, and is about as large."""
    across, along = abs(sure.to_unit(np.array([pose.x, pose.y])))
    return bool(along < _STEEPEST_PAIR * across and 1 / _UNEQUAL_PAIR < pose.width / sure.width < _UNEQUAL_PAIR)


def locate(film: PreparedImage, model: Model, *, paired: bool) -> list[tuple[Fit, float]]:
    """Each structure's fit and stage-1 logit, from the left of the image. `paired` applies `as_pair`."""
    proposals, sure_score = find(film, model), model.card.calibration.sure_score
    located: list[tuple[Fit, float]] = []
    is_joint = model.networks.gives(PLACER, "inverted")
    for proposal in as_pair(proposals, sure_score) if paired else proposals:
        if proposal.score < 0 and is_joint and doubt_at_a_glance(film, model, proposal) > _NOTHING_LIKE_IT:
            continue
        fit = run_stage_2(film, model, proposal)
        # Beside a sure knee, one that cannot be its partner is more often a hip or an ankle.
        stray = paired and any(score > sure_score and not _may_be_pair(fit.pose, each.pose) for each, score in located)
        likely = proposal.score > sure_score * (1 if stray else _LIKELY_SHARE)
        credible = likely or doubt_of(fit, model.card) < (_HOPELESS if proposal.score > 0 else 1.0)
        if credible and not any(overlap(fit.pose, other.pose) for other, _ in located):
            located.append((look_closer(film, model, fit), proposal.score))
    return sorted(located, key=lambda item: item[0].pose.x)


def locate_at(film: PreparedImage, model: Model, x: float, y: float) -> tuple[Fit, float]:
    """The best fit round a point that a user chose, however poor. The user's word stands in for stage 1's logit."""
    fits = []
    for guess in guesses_at(film, model, x, y):
        fits.append(run_stage_2(film, model, guess))
        if doubt_of(fits[-1], model.card) < 1 and overlap(fits[-1].pose, Pose(x, y, 0.0)):
            break
    there = [fit for fit in fits if overlap(fit.pose, Pose(x, y, 0.0))]
    return look_closer(film, model, min(there or fits, key=lambda fit: fit.cost)), math.inf if there else -math.inf
