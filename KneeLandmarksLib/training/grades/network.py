"""The grading network, and what it learns: the readers' grades, and giving two looks at one knee the same answer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ..networks import Encoder
from ..recipe import Recipe
from ..runner.examples import Example, StoredImage, pick
from ..runner.task import Batch, Objective
from .joints import varied_bands

# A compartment's columns of the band. Both have the tibial spines.
_HALF_COLUMNS = 144
_FEATURES = 96
# A grade that is 16 times as rare is drawn twice as often.
_RARITY_POWER = 0.25
_HARD_SHARE, _UNGRADED_SHARE = 0.45, 0.15
# Against the cross-entropy: the cost of being far off, and of two looks that disagree.
_DISTANCE_WEIGHT, _CONSISTENCY_WEIGHT = 1.5, 4.0


class Grader(nn.Module):
    """(B, 1, H, W) equalised bands to (B, count) logits, one for each grade.

    The medial half is mirrored, so that an osteophyte looks alike on both sides (Tiulpin et al., Sci Rep 8:1727, 2018).
    """

    def __init__(self, count: int) -> None:
        super().__init__()
        self.encoder = Encoder((1, 2, 2))
        self.compartment = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * 256, _FEATURES), nn.ReLU())
        self.grades = nn.Linear(3 * _FEATURES, count)

    def forward(self, bands: Tensor) -> Tensor:
        halves = torch.cat([bands[..., :_HALF_COLUMNS], bands[..., -_HALF_COLUMNS:].flip(3)])
        features = self.encoder(halves)[2]
        with torch.autocast(bands.device.type, enabled=False):
            features = features.float()
            pooled = torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3)) / 4], dim=1)
            lateral, medial = self.compartment(pooled).chunk(2)
            # The worse compartment sets most grades.
            return self.grades(torch.cat([lateral, medial, torch.maximum(lateral, medial)], dim=1))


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
        bands = [varied_bands(view.greys, rng, self.recipe, hard) for view, hard in zip(views, looks, strict=True)]
        return {"bands": np.stack(bands, axis=1), "grades": np.eye(self.count)[ranks[chosen]], "boosts": boosts}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        bands, grades, size = batch["bands"], batch["grades"], len(batch["grades"])
        # With the boosts added here, the network's own logits keep to the grades' true frequencies.
        logits = network(bands.flatten(0, 1)).unflatten(0, (len(bands), -1)) + batch["boosts"].log()
        at_most = logits.softmax(dim=-1).cumsum(dim=-1)
        entropy = functional.cross_entropy(logits[:, :size].flatten(0, 1), grades.repeat(len(bands), 1))
        loss = entropy + _DISTANCE_WEIGHT * (at_most[:, :size] - grades.cumsum(dim=-1)).square().sum(dim=-1).mean()
        if not self.paired:
            return loss
        # Without a grade to hold it, the easier look would drift toward the harder one's doubt.
        easier = torch.cat([at_most[0, :size], at_most[0, size:].detach()])
        return loss + _CONSISTENCY_WEIGHT * (easier - at_most[1]).square().sum(dim=-1).mean()
