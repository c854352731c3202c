"""What the grading network is scored on: the readers' grades, and giving two looks at one knee the same answer."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .examples import Examples
from .variation import varied_bands

# A grade that is 16 times as rare is drawn twice as often.
_RARITY_POWER = 0.25
_HARD_SHARE, _UNGRADED_SHARE = 0.45, 0.15
# Against the cross-entropy: the cost of being far off, and of two looks that disagree.
_DISTANCE_WEIGHT, _CONSISTENCY_WEIGHT = 1.5, 4.0


class GradeTask:
    """For a scale of `count` grades. `paired` shows each knee twice, and adds some knees that have no grade."""

    def __init__(self, examples: Examples, count: int, *, paired: bool) -> None:
        self._examples, self._paired = examples, paired
        self._ranks = np.array([each.rank for each in examples.training])
        boosts = np.maximum(np.bincount(self._ranks, minlength=count), 1) ** -_RARITY_POWER
        self._chances = boosts[self._ranks] / boosts[self._ranks].sum()
        self._log_boosts = torch.tensor(np.log(boosts), dtype=torch.float32)

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor:
        """The loss of `batch_size` graded knees."""
        chosen, ungraded = rng.choice(len(self._ranks), batch_size, p=self._chances), self._examples.ungraded
        views = [self._examples.training[index].view for index in chosen]
        if self._paired and ungraded:
            views += [ungraded[n] for n in rng.integers(len(ungraded), size=math.ceil(_UNGRADED_SHARE * batch_size))]
        looks = [(False, True) if self._paired else (rng.random() < _HARD_SHARE,) for _ in views]
        bands = np.stack([varied_bands(view, rng, hard) for view, hard in zip(views, looks, strict=True)], axis=1)
        logits = network(torch.from_numpy(bands).flatten(0, 1)[:, None].to(device)).unflatten(0, (len(bands), -1))
        # With the boosts added here, the network's own logits keep to the grades' true frequencies.
        logits = logits + self._log_boosts.to(device)
        at_most = logits.softmax(dim=-1).cumsum(dim=-1)
        ranks = torch.from_numpy(self._ranks[chosen]).to(device)
        true_at_most = functional.one_hot(ranks, logits.shape[-1]).cumsum(dim=-1)
        entropy = functional.cross_entropy(logits[:, :batch_size].flatten(0, 1), ranks.repeat(len(bands)))
        loss = entropy + _DISTANCE_WEIGHT * (at_most[:, :batch_size] - true_at_most).square().sum(dim=-1).mean()
        if not self._paired:
            return loss
        # Without a grade to hold it, the easier look would drift toward the harder one's doubt.
        easier = torch.cat([at_most[0, :batch_size], at_most[0, batch_size:].detach()])
        return loss + _CONSISTENCY_WEIGHT * (easier - at_most[1]).square().sum(dim=-1).mean()
