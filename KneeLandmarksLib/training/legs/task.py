"""The network that finds hips and ankles, its loss, and the task that trains it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ...examinations.leg import network as legs
from ...examinations.leg.network import ANKLE, CHANNELS, ENDS, HIP, LEG_NETWORK, STRIDE, VIEW_PX, VOTING_PX
from ...inference.card import read_card
from ...inference.networks import graph_file
from ..model_folder import Exported
from ..networks import Encoder, conv_block
from ..quantising import load_from_graph, quantise
from ..recipe import Appearance, Phase, Recipe
from ..runner.batches import make_batch
from ..runner.examples import pick_one
from ..runner.run import Run
from ..runner.task import Batch, Export, Fold, Objective, Task
from ..weights import compact_weights, traced_graph
from .views import LabelledEnd, LegView, background_of, view_of

# Cells beyond this many pixels from a joint's centre must say that it is not there.
_CLEAR_PX = 22
# So many views set the range of the 8-bit values, and test the network on held-out joints.
_TYPICAL_VIEWS = 100
_APPEARANCE = Appearance(
    gamma_share=1, gamma_sd=0.4, window_share=0, shading_share=0, sharpening=2, clipping_share=0.1, jpeg_share=0.5
)


class LegNetwork(nn.Module):
    """(B, 1, H, W) to (B, 2 * CHANNELS, H/8, W/8); `examinations.leg.network` gives their meaning."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder((1, 2, 2))
        self.from_coarse, self.from_middle = conv_block(256, 128, 1), conv_block(128, 128, 1)
        self.output = nn.Conv2d(96, len(ENDS) * CHANNELS, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.head = nn.Sequential(conv_block(128, 96, 3), conv_block(96, 96, 3))

    def forward(self, images: Tensor) -> Tensor:
        _, middle, coarse = self.encoder(images)
        features = self.head(
            self.from_middle(middle) + functional.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        )
        with torch.autocast(images.device.type, enabled=False):
            return self.output(features.float())


@dataclass(frozen=True)
class LegObjective(Objective):
    """Labelled `joints`, and `backgrounds`: films that show neither a hip nor an ankle."""

    joints: Sequence[LabelledEnd]
    backgrounds: Sequence[Path]
    appearance: Appearance

    def draw(self, rng: np.random.Generator) -> LegView:
        """One random view. Hips are the harder, and get the larger share."""
        draw = rng.random()
        if draw < 0.06 and self.backgrounds:
            return background_of(self.backgrounds, rng, self.appearance)
        joints = [each for each in self.joints if each.end == (HIP if draw < 0.66 else ANKLE)]
        return view_of(pick_one(joints or self.joints, rng), rng, self.appearance)

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        views, positions = [self.draw(rng) for _ in range(size)], legs.cell_positions((VIEW_PX // STRIDE,) * 2)
        distances = np.full((size, len(ENDS), *positions.shape[:2]), np.inf)
        targets = np.zeros((*distances.shape, CHANNELS))
        for number, view in enumerate(views):
            if view.end and view.points is not None:
                at = number, ENDS.index(view.end)
                distance = np.linalg.norm(positions - view.end.centre(view.points), axis=-1)
                distances[at] = distance if view.seen else np.maximum(distance, VOTING_PX)
                offsets = (view.points - positions[:, :, None]) / STRIDE
                targets[at][..., legs.OFFSETS] = offsets.reshape(*distance.shape, -1)
                targets[at][..., legs.MIRRORED], targets[at][..., legs.REPLACED] = view.mirrored, view.replaced
        targets[..., legs.PRESENT] = distances < VOTING_PX
        counted = (distances < VOTING_PX) | (distances > _CLEAR_PX)
        return {"views": [each.view[None] for each in views], "targets": targets, "counted": counted}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """Each cell says whether a joint is near, and those that are vote for its points, side, implant and error."""
        cells = network(batch["views"]).unflatten(1, (len(ENDS), CHANNELS)).permute(0, 1, 3, 4, 2)
        targets, near = batch["targets"], batch["targets"][..., legs.PRESENT]
        entropies = functional.binary_cross_entropy_with_logits(cells, targets, reduction="none")
        misses = (cells - targets)[..., legs.OFFSETS].unflatten(-1, (-1, 2))
        centre_miss = _length(
            torch.stack([misses[:, n, ..., : e.centre_points, :].mean(dim=-2) for n, e in enumerate(ENDS)], 1)
        )
        log_error = cells[..., legs.LOG_ERROR] * near
        votes = 3 * centre_miss + 0.8 * _length(misses[..., 1, :] - misses[..., 0, :])
        votes += 0.5 * _length(misses[..., 2:, :]).mean(dim=-1) + entropies[..., legs.MIRRORED]
        votes += 0.3 * (centre_miss.detach() * (-log_error).exp() + log_error) + entropies[..., legs.REPLACED]
        return (entropies[..., legs.PRESENT] * batch["counted"] + votes * near).sum() / near.sum().clamp_min(1)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1) + 1e-4).sqrt()


@dataclass(frozen=True)
class LegRecipe(Recipe):
    """`anew` starts from ImageNet's weights, and not from the model's own network."""

    networks = (LEG_NETWORK,)

    appearance: Appearance = _APPEARANCE
    anew: bool = False


class LegTask(Task[LabelledEnd]):
    """Trains the network for hips and ankles of the model in the folder `model`."""

    recipe: LegRecipe

    def __init__(
        self, joints: Sequence[LabelledEnd], backgrounds: Sequence[Path], recipe: LegRecipe, model: Path
    ) -> None:
        self._joints, self._backgrounds, self.recipe, self._base = joints, backgrounds, recipe, model

    def examples(self, run: Run) -> Sequence[LabelledEnd]:
        return self._joints

    def networks(self, fold: Fold) -> dict[str, nn.Module]:
        network = LegNetwork()
        if self.recipe.anew:
            network.encoder.load_imagenet()
        else:
            load_from_graph(network, graph_file(self._base, LEG_NETWORK))
        return {LEG_NETWORK: network}

    def objective(self, fold: Fold, phase: Phase) -> LegObjective:
        return LegObjective(fold.examples_for(phase), self._backgrounds, self.recipe.appearance)

    def validate(self, fold: Fold) -> Mapping[str, Any]:
        objective = LegObjective(fold.held_out, (), self.recipe.appearance)
        batch = make_batch(objective, [0], _TYPICAL_VIEWS, fold.run.process.device)
        return {"loss": round(objective.loss(fold.networks[LEG_NETWORK], batch).item(), 3)}

    def export(self, folds: Sequence[Fold]) -> Export:
        """The model with an 8-bit graph, which takes one view whose sides are multiples of 16."""
        network, objective = folds[0].networks[LEG_NETWORK], self.objective(folds[0], self.recipe.phase[-1])
        views = make_batch(objective, [0], _TYPICAL_VIEWS, torch.device("cpu"))["views"]
        axes = {"view": {2: "rows", 3: "columns"}, "cells": {2: "cell_rows", 3: "cell_columns"}}
        graph = quantise(traced_graph(network, {"view": views[:1]}, ["cells"], axes), list(views[:, None].numpy()))
        return Export(read_card(self._base), {LEG_NETWORK: Exported(graph, compact_weights(network))}, self._base)
