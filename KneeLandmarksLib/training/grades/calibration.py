"""From a grade network's logits to chances that come true, and to grades that are as common as the readers'."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from torch import Tensor

from ...core.geometry import Floats
from ...examinations.knee.grade import is_unsure, reported_rank
from ...study.grade_statistics import calibration_error, weighted_kappa

# The fit is drawn toward a temperature of 1, as by about five more knees, so that a few cannot send it far.
_PULL = 2.5
# Likewise each cut is drawn toward a half, as by this many knees, and stays within these bounds.
_CUT_PULL, _CUTS = 50, (0.2, 0.8)


@dataclass(frozen=True, eq=False)
class GradeCalibration:
    """The divisor of the logits, and the `cuts` of `reported_rank`. Both become part of the network's graph."""

    temperature: float
    cuts: Floats

    @classmethod
    def of(cls, logits: Floats, ranks: np.ndarray) -> GradeCalibration:
        """Fit to held-out knees' (N, grades) logits and true `ranks`.

        The median would count a grade too seldom if many knees have it with a chance just under a half. So each cut
        is where as many knees pass that step of the scale as their chances add up to. The held-out knees' true count
        would be a worse guide: among 500 it is off by two in a hundred by chance alone.
        """
        temperature = fit_temperature(logits, ranks)
        above = 1 - softmax(logits / temperature, axis=1).cumsum(axis=1)[:, :-1]
        matched = np.array([np.quantile(chances, 1 - chances.mean()) for chances in above.T])
        return cls(temperature, 0.5 + (matched.clip(*_CUTS) - 0.5) * len(ranks) / (len(ranks) + _CUT_PULL))

    def outputs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """A graph's `grades` and `grade_cuts`."""
        return logits / self.temperature, logits.new_tensor(self.cuts)[None]


def fit_temperature(logits: Floats, ranks: np.ndarray) -> float:
    """The divisor of (N, grades) logits under which the true `ranks` are likeliest (Guo et al., ICML 2017)."""

    def cost(log_temperature: float) -> float:
        logs = log_softmax(logits / np.exp(log_temperature), axis=1)[np.arange(len(ranks)), ranks]
        return float(_PULL * log_temperature**2 - logs.sum())

    return float(np.exp(minimize_scalar(cost, bounds=(-1.5, 3), method="bounded").x))


def grade_figures(chances: Floats, cuts: Floats, ranks: np.ndarray) -> dict[str, Any]:
    """For a card: how the grades that detection would report from (N, grades) `chances` agree with the true `ranks`."""
    reported = np.array([reported_rank(each, cuts) for each in chances])
    kappa, hits = weighted_kappa(np.column_stack([reported, ranks])), reported == ranks
    return {
        "held_out": len(ranks),
        "kappa": round(kappa, 3) if np.isfinite(kappa) else None,
        "exact_percent": round(100 * float(hits.mean()), 1),
        "unsure_percent": round(100 * float(np.mean(list(map(is_unsure, chances, reported)))), 1),
        "calibration_error": round(calibration_error(chances[np.arange(len(ranks)), reported], hits), 3),
    }
