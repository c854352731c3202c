"""The joint network as a model folder keeps it."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from ..grades.calibration import GradeCalibration
from ..model_folder import Exported
from ..quantising import quantise
from ..weights import compact_weights, traced_graph
from .network import WINDOW, Answer
from .objective import JointObjective

_TYPICAL_CROPS = 48


def exported(network: nn.Module, grading: GradeCalibration, objective: JointObjective) -> Exported:
    """Its weights and its 8-bit graph, whose range the `objective`'s crops set: they have rare cases, such as metal."""
    typical = objective.batch(np.random.default_rng(0), _TYPICAL_CROPS)["image"]
    graph = traced_graph(_Outputs(network, grading), {"image": torch.rand(1, 1, *WINDOW.shape)}, list(_Outputs.names))
    return Exported(quantise(graph, list(np.asarray(typical, np.float32)[:, None])), compact_weights(network))


class _Outputs(nn.Module):
    """The network's answer as a graph gives it: first what any stage 2 gives, and then the rest."""

    names = (
        *("points", "errors", "implant"),
        *("mirrored", "inverted", "log_stretch", "stretch_error", "grades", "grade_cuts"),
    )

    def __init__(self, network: nn.Module, grading: GradeCalibration) -> None:
        super().__init__()
        self.network, self._grading = network, grading

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        answer: Answer = self.network(images)
        return (*answer.placed[:4], *answer[1:-1], *self._grading.outputs(answer.grades))
