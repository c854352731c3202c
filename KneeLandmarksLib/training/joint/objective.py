"""What the joint network learns in one step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_OUTLINES
from .. import losses
from ..runner.task import Batch, Objective
from .crops import plain_crop, training_crop
from .example import JointExample, Source
from .network import SCHEME, WINDOW, Answer
from .recipe import JointPhase, JointRecipe

# A grade that is 16 times as rare is drawn twice as often.
_RARITY_POWER = 0.25
# Few knees have landmarks, and the outline far from the joint is measured from by nothing.
_NEAR_OUTLINE = KNEE_OUTLINES["femur"][6:31] + KNEE_OUTLINES["tibia"][8:29]
_POINT_WEIGHTS = np.array([2.5 if n in KNEE_LANDMARKS else 1.0 if n in _NEAR_OUTLINE else 0.4 for n in SCHEME.names])
# A model's own points and grades count for less than the data's.
_SELF_MADE_WEIGHT = 0.4
_HEATMAP_SIGMA_PX, _HEATMAP_WEIGHT = 3.0, 0.5
# Against the grade's cross-entropy: the cost of being far off.
_DISTANCE_WEIGHT = 1.5
# In pixels. On a crop that is the wrong way round, the network need only know that it is at least this far off.
_LOST_PX = 10.0


class JointObjective(Objective):
    """Labelled and self-labelled knees alike are seen through random transforms, and must give their labels back.

    For a self-labelled knee that is the equivariance loss |f(Tx) - T f(x)| of Niemela (2021), with f(x) held fixed.
    Taken from the network as it trains, f(x) drifts: any points at all that move with the image satisfy the loss.
    """

    def __init__(self, examples: Sequence[JointExample], recipe: JointRecipe, phase: JointPhase) -> None:
        self._examples, self._recipe, self._phase = examples, recipe, phase
        grades, sources = np.array([each.grades for each in examples]), np.array([each.source for each in examples])
        read = np.array([each.source.has_grade for each in examples])
        counts = grades[read].sum(axis=0) + 1
        # Among other hospitals' knees, the finer films have more to teach.
        widths_px = np.array([np.linalg.norm(each.unit_to_image[:2, 0]) for each in examples])
        chances = np.where(read, grades @ counts**-_RARITY_POWER, np.minimum(widths_px, 160))
        for source, share in zip(Source, phase.shares, strict=True):
            chances[sources == source] *= share / max(chances[sources == source].sum(), 1e-9)
        self._chances = chances / chances.sum()
        drawn = self._chances[read] @ grades[read] + 1e-6
        self._log_boosts = np.log(drawn / drawn.sum() * counts.sum() / counts)

    def batch(self, rng: np.random.Generator, size: int) -> Mapping[str, ArrayLike]:
        examples = [self._examples[index] for index in rng.choice(len(self._examples), size, p=self._chances)]
        plain = round(self._phase.plain_share * size)
        crops = [plain_crop(example, self._recipe, rng) for example in examples[:plain]]
        crops += [training_crop(example, self._recipe, rng) for example in examples[plain:]]
        batch = {name: np.array([getattr(crop, name) for crop in crops]) for name in vars(crops[0])}
        has_points = np.array([each.source.has_points for each in examples])
        has_grade = np.array([each.source.has_grade for each in examples])
        spliced = np.array([each.source == Source.SPLICED for each in examples])
        own_errors = np.array([0 * each.trust if each.own_errors is None else each.own_errors for each in examples])
        return batch | {
            "label_errors": self._phase.kept_doubt * own_errors * WINDOW.columns / WINDOW.span,
            "image": batch["image"][:, None],
            "trust": batch["trust"] * _POINT_WEIGHTS * np.where(has_points, 1, _SELF_MADE_WEIGHT)[:, None],
            "has_points": has_points,
            "grades": [each.grades for each in examples],
            "gradable": batch["gradable"] * np.where(has_grade | spliced, 1, _SELF_MADE_WEIGHT),
            # With the boosts added in the loss, the network's own logits keep to the grades' true frequencies.
            "log_boosts": has_grade[:, None] * self._log_boosts,
            "stretch_trust": [each.stretch_trust for each in examples],
            "implant_trust": [each.natural for each in examples],
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        answer: Answer = network(batch["image"])
        grade_loss = self._phase.grade_weight * _grade_loss(answer, batch)
        return _point_loss(answer, batch) + _picture_loss(answer, batch) + grade_loss


def _point_loss(answer: Answer, batch: Batch) -> Tensor:
    placed, targets = answer.placed, batch["points"]
    weights = batch["trust"] * losses.inside(targets, WINDOW.shape)
    right_way = ((1 - batch["mirrored"]) * (1 - batch["inverted"]))[:, None]
    distances = losses.distance(placed.points, targets)
    entropies = losses.heatmap_cross_entropy(placed.log_maps, targets, _HEATMAP_SIGMA_PX)
    # A self-made label flatters the network that made it, so it says little of that network's errors.
    judged = weights * (0.2 + 0.8 * right_way) * (0.3 + 0.7 * batch["has_points"][:, None])
    errors = losses.error_likelihood(placed.errors, torch.hypot(distances, batch["label_errors"]).clamp_max(_LOST_PX))
    return losses.weighted_mean(distances + _HEATMAP_WEIGHT * entropies, weights * right_way) + losses.weighted_mean(
        errors, judged
    )


def _picture_loss(answer: Answer, batch: Batch) -> Tensor:
    """Side, polarity, implant and stretch."""
    entropy = functional.binary_cross_entropy_with_logits
    missed = (answer.log_stretch - batch["log_stretch"]).abs()
    stretch = 5 * missed + 0.1 * losses.error_likelihood(answer.stretch_error, missed)
    return (
        0.5 * entropy(answer.placed.mirrored, batch["mirrored"])
        + 0.5 * entropy(answer.inverted, batch["inverted"])
        + 0.5 * entropy(answer.placed.implant, batch["replaced"], batch["implant_trust"])
        + losses.weighted_mean(stretch, batch["stretch_trust"] * (1 - batch["inverted"]))
    )


def _grade_loss(answer: Answer, batch: Batch) -> Tensor:
    logits, grades = answer.grades + batch["log_boosts"], batch["grades"]
    distance = (logits.softmax(dim=1) - grades).cumsum(dim=1).square().sum(dim=1)
    entropy = -(grades * torch.log_softmax(logits, dim=1)).sum(dim=1)
    return losses.weighted_mean(entropy + _DISTANCE_WEIGHT * distance, batch["gradable"])
