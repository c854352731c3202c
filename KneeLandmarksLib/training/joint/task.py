"""The joint network's training, as a task for the runner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...inference.model import Model
from ...inference.networks import PLACER
from ..landmarks.calibration import calibrated
from ..landmarks.dataset import read_dataset
from ..landmarks.validation import metrics_of, validate_example
from ..model_folder import Exported
from ..quantising import quantise
from ..runner.examples import digest
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from ..weights import compact_weights, traced_graph
from .knees import LANDMARK_TABLE, JointExample, gather
from .network import SCHEME, WINDOW, Answer, JointNetwork
from .objective import JointObjective
from .recipe import JointPhase, JointRecipe
from .self_labels import relabelled
from .validation import held_out_figures

_TYPICAL_CROPS = 48


@dataclass
class JointTask(Task[JointExample]):
    """Trains on the project's `data` folder. The model in `teacher` gives the first labels of unlabelled knees."""

    data: Path
    teacher: Path
    recipe: JointRecipe
    keeps_checkpoints = True

    def __post_init__(self) -> None:
        self._teacher = Model.load(self.teacher, threads=1)

    def examples(self, run: Run) -> Sequence[JointExample]:
        return gather(self.data, self._teacher, run)

    def fingerprint(self, fold: Fold[JointExample]) -> str:
        return digest(self._teacher.identity, [example.image for example in fold.training])

    def networks(self, fold: Fold[JointExample]) -> dict[str, nn.Module]:
        network = JointNetwork()
        network.encoder.load_imagenet()
        return {PLACER: network}

    def objective(self, fold: Fold[JointExample], phase: JointPhase) -> Objective:
        examples, mean_shape = fold.examples_for(phase), self._teacher.card.shapes.mean
        if phase.relabel:
            network = fold.networks[PLACER]
            examples = [e if e.source.has_points else relabelled(e, network, mean_shape) for e in examples]
        return JointObjective(examples, self.recipe, phase)

    def validate(self, fold: Fold[JointExample]) -> Mapping[str, Any]:
        return held_out_figures(fold.networks[PLACER], fold.held_out)

    def export(self, folds: Sequence[Fold[JointExample]]) -> Export:
        (fold,), teacher = folds, self._teacher
        network, rng = fold.networks[PLACER], np.random.default_rng(0)
        # Training's own crops have the rare cases, such as metal, that the 8-bit values must reach.
        typical = JointObjective(fold.training, self.recipe, self.recipe.phase[-1]).batch(rng, _TYPICAL_CROPS)["image"]
        graph = traced_graph(_Outputs(network), {"image": torch.rand(1, 1, *WINDOW.shape)}, list(_Outputs.names))
        graph = quantise(graph, list(np.asarray(typical, np.float32)[:, None]))

        card = replace(teacher.card, scheme=SCHEME, window=WINDOW, about={"terms": teacher.card.about["terms"]})
        model = Model(card, teacher.networks.graphs | {PLACER: graph}, threads=1)
        held_out = {example.image for example in fold.held_out}
        labelled = [each for each in read_dataset(self.data / LANDMARK_TABLE).labelled if each.image in held_out]
        found = [fit for each in labelled if (fit := validate_example(each, model))]
        card = replace(card, about={**card.about, "validation": metrics_of(found, len(labelled))})
        card = calibrated(card, found, [], inherited=None)
        return Export(card, {PLACER: Exported(graph, compact_weights(network))}, self.teacher)


class _Outputs(nn.Module):
    """The network's answer as a graph gives it: first what any stage 2 gives, and then the rest."""

    names = ("points", "errors", "implant", "mirrored", "inverted", "log_stretch", "stretch_error", "grades")

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        answer: Answer = self.network(images)
        return (*answer.placed[:4], *answer[1:])
