"""What the held-out knees are for: making the probabilities honest, and telling how good the grades are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ...core.geometry import Floats
from ...examinations.knee.grade import is_unsure, reported_rank
from ...inference.networks import import_runtime
from ...study.grade_statistics import calibration_error, weighted_kappa
from .examples import Example
from .network import Grader
from .variation import plain_bands

# The fit is drawn toward a temperature of 1, as by about five more knees, so that a few cannot send it far.
_PULL = 2.5


@dataclass(frozen=True)
class Validation:
    """How the finished network grades the held-out knees. `kappa` is None if they all have one and the same grade."""

    held_out: int
    kappa: float | None
    exact_percent: float
    unsure_percent: float
    calibration_error: float


@torch.no_grad()
def calibrate(network: Grader, held_out: Sequence[Example]) -> None:
    """Scale the last layer, so that the logits give the held-out knees' grades their true chances."""
    logits = torch.stack([network(torch.from_numpy(plain_bands(each.view))).mean(dim=0) for each in held_out])
    temperature = fit_temperature(logits.numpy(), np.array([each.rank for each in held_out]))
    for parameter in network.grades.parameters():
        parameter.div_(temperature)


def fit_temperature(logits: Floats, ranks: np.ndarray) -> float:
    """The divisor of (N, grades) logits under which the true `ranks` are likeliest (Guo et al., ICML 2017)."""

    def cost(log_temperature: float) -> float:
        logs = log_softmax(logits / np.exp(log_temperature), axis=1)[np.arange(len(ranks)), ranks]
        return float(_PULL * log_temperature**2 - logs.sum())

    return float(np.exp(minimize_scalar(cost, bounds=(-1.5, 3), method="bounded").x))


def validate(graph: bytes, held_out: Sequence[Example]) -> Validation:
    """Grade the held-out knees with the 8-bit graph, by detection's own rules."""
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    logits = [[session.run(None, {"band": band[None]})[0][0] for band in plain_bands(each.view)] for each in held_out]
    chances = softmax(np.mean(logits, axis=1), axis=1)
    pairs = np.array([(reported_rank(own), each.rank) for own, each in zip(chances, held_out, strict=True)])
    stated, hits = chances[np.arange(len(pairs)), pairs[:, 0]], pairs[:, 0] == pairs[:, 1]
    kappa = weighted_kappa(pairs)
    return Validation(
        len(held_out),
        round(kappa, 3) if math.isfinite(kappa) else None,
        round(100 * float(hits.mean()), 1),
        round(100 * float(np.mean([is_unsure(each) for each in chances])), 1),
        round(calibration_error(stated, hits), 3),
    )
