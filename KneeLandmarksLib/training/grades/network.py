"""The grading network, and what it learns: the readers' grades, and giving two looks at one knee the same answer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ..networks import Encoder, conv_block, pooled
from ..recipe import Recipe
from ..runner.examples import Example, StoredImage, pick
from ..runner.task import Batch, Objective
from .joints import varied_crops

# The rows of the coarsest features that a grade is read from, and the columns of each compartment with the spines.
_JOINT_ROWS, _COMPARTMENTS = slice(5, 12), (slice(0, 8), slice(6, 14))
_CHANNELS, _FEATURES = 128, 96
# A grade that is 16 times as rare is drawn twice as often.
_RARITY_POWER = 0.25
_HARD_SHARE, _UNGRADED_SHARE = 0.45, 0.15
# Against the cross-entropy: the cost of being far off, and of two looks that disagree.
_DISTANCE_WEIGHT, _CONSISTENCY_WEIGHT = 1.5, 4.0


def grade_layers(count: int) -> dict[str, nn.Module]:
    """The layers that `read_grade` runs, for a scale of `count` grades."""
    return {
        "band": conv_block(256, _CHANNELS, 3),
        "compartment": nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * _CHANNELS, _FEATURES), nn.ReLU()),
        "grades": nn.Linear(3 * _FEATURES, count),
    }


def read_grade(layers: Any, coarse: Tensor) -> Tensor:
    """Logits (B, count) from the encoder's coarsest features, by a module that has the `grade_layers` as attributes."""
    band = layers.band(coarse[:, :, _JOINT_ROWS])
    with torch.autocast(coarse.device.type, enabled=False):
        lateral, medial = (layers.compartment(pooled(band[..., columns])) for columns in _COMPARTMENTS)
        # The worse compartment sets most grades.
        return layers.grades(torch.cat([lateral, medial, torch.maximum(lateral, medial)], dim=1))


class Grader(nn.Module):
    """The part of the joint network that reads a grade: (B, 1, 224, 224) crops to (B, count) logits."""

    grades: nn.Linear

    def __init__(self, count: int) -> None:
        super().__init__()
        self.encoder = Encoder((1, 2, 2))
        for name, layer in grade_layers(count).items():
            self.add_module(name, layer)

    def forward(self, images: Tensor) -> Tensor:
        return read_grade(self, self.encoder(images)[2])


@dataclass(frozen=True, eq=False)
class GradedJoint(Example):
    """A joint's stored view, and its grade's place in the scale."""

    view: StoredImage
    rank: int


@dataclass(frozen=True, eq=False)
class GradeObjective(Objective):
    """For a scale of `count` grades. `paired` shows each knee twice, and adds some of the `ungraded` ones."""

    graded: Sequence[GradedJoint]
    ungraded: Sequence[StoredImage]
    count: int
    recipe: Recipe
    paired: bool

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        ranks = np.array([each.rank for each in self.graded])
        boosts = np.maximum(np.bincount(ranks, minlength=self.count), 1) ** -_RARITY_POWER
        chosen = rng.choice(len(ranks), size, p=boosts[ranks] / boosts[ranks].sum())
        views = [self.graded[index].view for index in chosen]
        views += pick(self.ungraded, math.ceil(_UNGRADED_SHARE * size) * self.paired, rng)
        looks = [(False, True) if self.paired else (rng.random() < _HARD_SHARE,) for _ in views]
        crops = [varied_crops(view.greys, rng, self.recipe, hard) for view, hard in zip(views, looks, strict=True)]
        return {"crops": np.stack(crops, axis=1), "grades": np.eye(self.count)[ranks[chosen]], "boosts": boosts}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        crops, grades, size = batch["crops"], batch["grades"], len(batch["grades"])
        # With the boosts added here, the network's own logits keep to the grades' true frequencies.
        logits = network(crops.flatten(0, 1)).unflatten(0, (len(crops), -1)) + batch["boosts"].log()
        at_most = logits.softmax(dim=-1).cumsum(dim=-1)
        entropy = functional.cross_entropy(logits[:, :size].flatten(0, 1), grades.repeat(len(crops), 1))
        loss = entropy + _DISTANCE_WEIGHT * (at_most[:, :size] - grades.cumsum(dim=-1)).square().sum(dim=-1).mean()
        if not self.paired:
            return loss
        # Without a grade to hold it, the easier look would drift toward the harder one's doubt.
        easier = torch.cat([at_most[0, :size], at_most[0, size:].detach()])
        return loss + _CONSISTENCY_WEIGHT * (easier - at_most[1]).square().sum(dim=-1).mean()
