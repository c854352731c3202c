"""Batches and the loss of the margin network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...measurement.networks import FAULTS
from ...measurement.views import COMPARTMENT, standardised
from . import films
from .phantoms import phantom
from .samples import ROW_MM, Sample, narrowed, warped, with_higher_rim

_PHANTOM_SHARE, _PHANTOM_SHARE_SETTLING = 0.2, 0.4
# For the femoral margin, the tibial margin and the rim, which is softer and need not be as exact.
_TARGET_SD_ROWS = torch.tensor([0.8, 0.8, 1.3])[:, None, None]
_CURVE_WEIGHTS = torch.tensor([1.0, 1.0, 0.4])[:, None]
# Where bone is on bone the margins are taught to overlap by this much, so that no sliver of a gap is left.
_OVERLAP_ROWS = 0.12 / ROW_MM
# Contact is rare, and a network that is unsure of it would rather leave a gap.
_CONTACT_WEIGHT = 2.5
# Marked cells are few, and count this many times.
_MARK_WEIGHT = 5
# From the femoral margin to the tibial is down, and from there to the rim is up.
_DOWN = torch.tensor([1.0, -1.0])[:, None]


def varied(sample: Sample, rng: np.random.Generator) -> Sample:
    """A stored sample as another knee on another hospital's film."""
    sample = replace(sample, view=sample.view.astype(np.float32))
    sample = warped(narrowed(sample, rng) if rng.random() < 0.15 else sample, rng)
    if not sample.lateral and rng.random() < 0.14:
        sample = with_higher_rim(sample, rng)
    fault = rng.choice(["none", "motion", "seam", "drawing", "window"], p=[0.71, 0.06, 0.05, 0.11, 0.07])
    if fault == "motion":
        sample = films.with_motion(sample, rng)
    if rng.random() < 0.85:
        sample = films.processed(sample, rng)
    if fault == "window":
        sample = films.with_window(sample, rng)
    if fault == "seam":
        sample = films.with_seam(sample, rng)
    return films.with_drawing(sample, rng) if fault == "drawing" else sample


@dataclass(frozen=True, eq=False)
class MarginTask:
    """Batches of real compartments, each drawn with its chance, and of phantoms.

    With `settling`, batch normalisation keeps its statistics: their jitter from batch to batch costs precision.
    """

    samples: Sequence[Sample]
    chances: np.ndarray
    settling: bool = False

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor:
        """The loss of one random batch."""
        phantoms = round((_PHANTOM_SHARE_SETTLING if self.settling else _PHANTOM_SHARE) * batch_size)
        drawn = rng.choice(len(self.samples), batch_size - phantoms, p=self.chances)
        batch = [varied(self.samples[index], rng) for index in drawn] + [phantom(rng) for _ in range(phantoms)]
        return _loss(network.train(not self.settling), batch)


def _loss(network: nn.Module, batch: Sequence[Sample]) -> Tensor:
    """Distance to each curve and of the gap, cross-entropy to a Gaussian, the error's likelihood, and the faults."""
    views = _stacked([standardised(sample.view)[None] for sample in batch])
    rows, _, errors, faults, log_chances, marks = network(views, _stacked([sample.lateral for sample in batch]))
    targets = _stacked([sample.curves for sample in batch]).unflatten(2, (-1, 2)).mean(dim=3)
    known = (targets > 1) & (targets < COMPARTMENT.rows - 2)
    targets = targets.nan_to_num()
    trust = _stacked([sample.trust[:, ::2] for sample in batch]) * known

    gap, true_gap = rows[:, 1] - rows[:, 0], targets[:, 1] - targets[:, 0]
    closed = true_gap < 0.05
    gap_errors = torch.where(closed, _CONTACT_WEIGHT * (gap + _OVERLAP_ROWS).relu(), (gap - true_gap).abs())
    distances = (rows - targets).abs()
    offsets = (torch.arange(COMPARTMENT.rows) - targets[..., None]) / _TARGET_SD_ROWS
    gaussians = (-0.5 * offsets**2).clamp_min(-40).softmax(dim=-1)
    cross_entropy = -(gaussians * log_chances).sum(dim=-1)
    loss = ((trust * distances + 0.5 * trust.clamp_max(1) * cross_entropy) * _CURVE_WEIGHTS).sum(dim=1).mean()
    loss += (trust[:, :2].amin(dim=1) * gap_errors).mean()
    missed = ((rows[:, 1:] - rows[:, :2]).detach() * _DOWN).relu() - ((targets[:, 1:] - targets[:, :2]) * _DOWN).relu()
    loss += 0.15 * (known[:, 1:] * known[:, :2] * (missed.abs() / errors + errors.log())).sum(dim=1).mean()

    return loss + _fault_loss(faults, marks, batch)


def _fault_loss(faults: Tensor, marks: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Cross-entropy for each view's faults and for each cell's marks. Faint marks count neither way."""
    stated = _stacked([[sample.faults.get(name, 0.0) for name in FAULTS] for sample in batch])
    named = functional.binary_cross_entropy_with_logits(faults, stated.nan_to_num(), stated.isfinite().float())
    blank = np.zeros(batch[0].view.shape, np.float32)
    drawn = _stacked([[sample.marks.get(name, blank) for name in FAULTS[:2]] for sample in batch])
    drawn = functional.max_pool2d(drawn, (2, 4))
    plain = (drawn >= 1).float()
    weights = _MARK_WEIGHT * plain + (functional.max_pool2d(drawn, 3, 1, 1) < 0.1)
    return 4 * named + 8 * functional.binary_cross_entropy_with_logits(marks, plain, weights)


def _stacked(values: Sequence) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))
