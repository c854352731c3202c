"""What the margin network learns from in one step: real compartments on other hospitals' films, and phantoms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ...measurement.networks import FAULTS
from ...measurement.views import COMPARTMENT, standardised
from ..losses import cross_entropy_where_known
from ..recipe import Appearance
from ..runner.examples import pick
from ..runner.task import Batch, Objective
from ..transforms import faults
from ..transforms.appearance import vary_appearance
from ..transforms.compartments import ROW_MM, Compartment, narrowed, warped, with_higher_rim
from .examples import MeasuredKnee
from .phantoms import phantom

# Down to about 0.7 mm a pixel.
_COARSEST = 2.3
# For the femoral margin, the tibial margin and the rim, which is softer and need not be as exact.
_TARGET_SD_ROWS = (0.8, 0.8, 1.3)
_CURVE_WEIGHTS = (1.0, 1.0, 0.4)
# Where bone is on bone the margins are taught to overlap by this much, so that no sliver of a gap is left.
_OVERLAP_ROWS = 0.12 / ROW_MM
# Contact is rare, and a network that is unsure of it would rather leave a gap.
_CONTACT_WEIGHT = 2.5
# Marked cells are few, and count this many times.
_MARK_WEIGHT = 5
# A network that halves its view answers otherwise on odd rows than on even ones. So one view in this many is seen
# again a row higher, and its curves must move by just that row.
_TWINNED, _EQUIVARIANCE_WEIGHT = 3, 2.0


def varied(compartment: Compartment, rng: np.random.Generator, appearance: Appearance) -> Compartment:
    """A stored compartment as another knee's on another hospital's film, which may have a fault."""
    compartment = warped(narrowed(compartment, rng) if rng.random() < 0.15 else compartment, rng)
    if not compartment.lateral and rng.random() < 0.14:
        compartment = with_higher_rim(compartment, rng)
    # Motion comes before the film's processing, and the other faults after it.
    if moved := rng.random() < 0.06:
        compartment = faults.with_motion(compartment, rng)
    if rng.random() < 0.85:
        compartment = replace(compartment, view=vary_appearance(compartment.view, rng, appearance, coarsest=_COARSEST))
    if moved or rng.random() < 0.755:
        return compartment
    (fault,) = pick([faults.with_seam, faults.with_drawing, faults.with_window], 1, rng, np.array([0.22, 0.48, 0.3]))
    return fault(compartment, rng)


@dataclass(frozen=True, eq=False)
class MarginObjective(Objective):
    """Real `compartments`, each a knee and a side that is drawn with its chance, and a share of phantoms."""

    compartments: Sequence[tuple[MeasuredKnee, int]]
    chances: np.ndarray
    appearance: Appearance
    phantom_share: float

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        real = pick(self.compartments, size - round(self.phantom_share * size), rng, self.chances)
        drawn = [varied(knee.compartment(side), rng, self.appearance) for knee, side in real]
        drawn += [phantom(rng) for _ in range(size - len(drawn))]
        blank = np.zeros(drawn[0].view.shape, np.float32)
        doubts = np.array([blank[:5] if each.doubts is None else each.doubts for each in drawn])[..., ::2]
        return {
            "views": [standardised(each.view)[None] for each in drawn],
            "lateral": [each.lateral for each in drawn],
            "curves": [each.curves for each in drawn],
            "trust": [each.trust[:, ::2] for each in drawn],
            "faults": [[each.faults.get(name, 0.0) for name in FAULTS] for each in drawn],
            "marks": [[each.marks.get(name, blank) for name in FAULTS[:2]] for each in drawn],
            "target_sds": np.maximum(doubts[:, :3], np.array(_TARGET_SD_ROWS)[:, None]),
            "target_errors": doubts[:, 3:],
            "curve_weights": _CURVE_WEIGHTS,
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """Distance to each curve and of the gap, cross-entropy to a Gaussian, the error's likelihood, and faults."""
        views, lateral = batch["views"], batch["lateral"]
        raised = functional.pad(views[::_TWINNED], (0, 0, -1, 1), mode="replicate")
        answers = network(torch.cat([views, raised]), torch.cat([lateral, lateral[::_TWINNED]]))
        rows, _, errors, named, log_chances, marks = (answer[: len(views)] for answer in answers)
        targets = batch["curves"].unflatten(2, (-1, 2)).mean(dim=3)
        known = (targets > 1) & (targets < COMPARTMENT.rows - 2)
        targets, trust = targets.nan_to_num(), batch["trust"] * known

        gap, true_gap = rows[:, 1] - rows[:, 0], targets[:, 1] - targets[:, 0]
        gap_errors = torch.where(
            true_gap < 0.05, _CONTACT_WEIGHT * (gap + _OVERLAP_ROWS).relu(), (gap - true_gap).abs()
        )
        offsets = torch.arange(COMPARTMENT.rows, device=rows.device) - targets[..., None]
        gaussians = (-0.5 * (offsets / batch["target_sds"][..., None]) ** 2).clamp_min(-40).softmax(dim=-1)
        per_curve = trust * (rows - targets).abs() - 0.5 * trust.clamp_max(1) * (gaussians * log_chances).sum(dim=-1)
        loss = (per_curve * batch["curve_weights"][:, None]).sum(dim=1).mean()
        loss += (trust[:, :2].amin(dim=1) * gap_errors).mean()
        slips = (answers[0][len(views) :] + 1 - rows[::_TWINNED]).abs()
        loss += _EQUIVARIANCE_WEIGHT * (known[::_TWINNED] * slips).sum(dim=1).mean()
        missed = torch.hypot(_above_tibia(rows.detach()) - _above_tibia(targets), batch["target_errors"])
        loss += 0.15 * (known[:, 1:] * known[:, :2] * (missed / errors + errors.log())).sum(dim=1).mean()

        # Faint marks count neither way.
        drawn = functional.max_pool2d(batch["marks"], (2, 4))
        plain = (drawn >= 1).float()
        weights = _MARK_WEIGHT * plain + (functional.max_pool2d(drawn, 3, 1, 1) < 0.1)
        loss += 8 * functional.binary_cross_entropy_with_logits(marks, plain, weights)
        return loss + 4 * cross_entropy_where_known(named, batch["faults"])


def _above_tibia(rows: Tensor) -> Tensor:
    """How far the femoral margin and the rim (B, 2, columns) lie above the tibial margin."""
    return (rows[:, 1:2] - rows[:, ::2]).relu()
