"""The network that finds hips and ankles, its loss, and its training."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...examinations.leg import network as legs
from ...examinations.leg.network import CHANNELS, ENDS, STRIDE, VIEW_PX, VOTING_PX
from ..loop import fastest_dtype
from ..networks import Encoder, conv_block
from ..optimiser import Optimiser
from ..quantising import quantise
from ..weights import PhaseState, load_checkpoint, save_checkpoint, traced_graph
from .samples import Example, Sample, background_of, sample_of

_BATCH_SIZE = 24
_PEAK_RATE = 3e-3
_WARM_UP_STEPS = 30
_CHECKPOINT_STEPS = 100
# Cells beyond this many pixels from a joint's centre must say that it is not there.
_CLEAR_PX = 22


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
class LegData:
    """The labelled joints, and films that show neither a hip nor an ankle."""

    hips: Sequence[Example]
    ankles: Sequence[Example]
    backgrounds: Sequence[Path]

    def sample(self, rng: np.random.Generator) -> Sample:
        """Hips are the harder, and get the larger share."""
        draw = rng.random()
        if draw < 0.06 and self.backgrounds:
            return background_of(self.backgrounds, rng)
        examples = self.hips if draw < 0.66 else self.ankles
        return sample_of(examples[int(rng.integers(len(examples)))], rng)


def loss_of(cells: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Each cell says whether a joint is near, and those that are vote for its points, side, implant and error."""
    cells = cells.unflatten(1, (len(ENDS), CHANNELS)).permute(0, 1, 3, 4, 2)
    positions = legs.cell_positions(cells.shape[2:4])
    distances = np.full(cells.shape[:4], np.inf)
    targets = np.zeros(cells.shape, np.float32)
    for number, sample in enumerate(batch):
        if sample.end and sample.points is not None:
            at = number, ENDS.index(sample.end)
            distance = np.linalg.norm(positions - sample.end.centre(sample.points), axis=-1)
            distances[at] = distance if sample.seen else np.maximum(distance, VOTING_PX)
            targets[at][..., legs.OFFSETS] = (sample.points - positions[:, :, None]).reshape(
                *distance.shape, -1
            ) / STRIDE
            targets[at][..., legs.MIRRORED], targets[at][..., legs.REPLACED] = sample.mirrored, sample.replaced
    near, counted = torch.from_numpy(distances < VOTING_PX), (distances < VOTING_PX) | (distances > _CLEAR_PX)
    present = functional.binary_cross_entropy_with_logits(cells[..., legs.PRESENT], near.float(), reduction="none")
    voters = near.sum().clamp_min(1)
    loss = (present * torch.from_numpy(counted)).sum() / voters

    votes, wanted = cells[near], torch.from_numpy(targets)[near]
    misses = (votes - wanted)[:, legs.OFFSETS].unflatten(1, (-1, 2))
    of_hip = near.nonzero()[:, 1:2] == 0
    centre_miss = _length(torch.where(of_hip, misses[:, 0], misses[:, :2].mean(dim=1)))
    log_error = votes[:, legs.LOG_ERROR]
    losses = 3 * centre_miss + 0.8 * _length(misses[:, 1] - misses[:, 0]) + 0.5 * _length(misses[:, 2:]).mean(dim=1)
    losses = losses + 0.3 * (centre_miss.detach() * (-log_error).exp() + log_error)
    for channel in (legs.MIRRORED, legs.REPLACED):
        losses = losses + functional.binary_cross_entropy_with_logits(
            votes[:, channel], wanted[:, channel], reduction="none"
        )
    return loss + losses.sum() / voters


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1) + 1e-4).sqrt()


def train(
    network: LegNetwork, data: LegData, steps: int, checkpoint: Path, report: Callable[[int, float], None]
) -> None:
    """Train on the CPU, or go on from `checkpoint`. `report` gets the number of each step and its loss."""
    losses = list(load_checkpoint(network, checkpoint).losses) if checkpoint.exists() else []
    dtype, first = fastest_dtype(torch.device("cpu")), len(losses)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, weight_decay=0.05, dtype=dtype)
    for step in range(first, steps):
        rng = np.random.default_rng([steps, step])
        batch = [data.sample(rng) for _ in range(_BATCH_SIZE)]
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            cells = network.train()(torch.from_numpy(np.stack([sample.view for sample in batch]))[:, None])
        network.zero_grad()
        (loss := loss_of(cells, batch)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step(_PEAK_RATE * min(1.0, (step + 1 - first) / _WARM_UP_STEPS, 1.4 * (1 - step / steps)))
        losses.append(loss.item())
        report(step + 1, losses[-1])
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            save_checkpoint(network, checkpoint, PhaseState((step + 1) / steps, tuple(losses)))
    network.eval()


def leg_graph(network: LegNetwork, data: LegData, views: int = 100) -> bytes:
    """The network as 8-bit ONNX, for one view whose sides are multiples of 16, scaled on this many `views`."""
    axes = {"view": {2: "rows", 3: "columns"}, "cells": {2: "cell_rows", 3: "cell_columns"}}
    graph = traced_graph(network, {"view": torch.rand(1, 1, VIEW_PX, VIEW_PX)}, ["cells"], axes)
    rng = np.random.default_rng(0)
    return quantise(graph, [data.sample(rng).view[None, None] for _ in range(views)])
