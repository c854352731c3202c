"""The joint network's training, as a task for the runner."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.special import softmax
from torch import nn

from ...core.scheme import Scheme
from ...examinations.knee.grade import KL_GRADE, network_name
from ...inference.model import Model
from ...inference.networks import PLACER, weights_file
from ..grades.calibration import GradeCalibration, grade_figures
from ..landmarks.calibration import calibrated
from ..landmarks.dataset import read_dataset
from ..landmarks.validation import metrics_of, validate_example
from ..model_folder import Exported
from ..runner.examples import digest, pick
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from ..shape_model import own_outlines, with_shape_model
from ..weights import load_matching
from .distilling import spliced, with_graders_opinion
from .example import JointExample
from .exporting import exported
from .knees import LANDMARK_TABLE, gather
from .network import SCHEME, WINDOW, JointNetwork
from .objective import JointObjective
from .recipe import JointPhase, JointRecipe
from .self_labels import answers_of, relabelled
from .validation import held_out_figures

# A spliced knee is seen about so often: too seldom to be learnt by heart.
_DRAWS_OF_A_SPLICE = 4
# The shape score gains little from more knees than these.
_SHAPE_KNEES = 2500


@dataclass
class JointTask(Task[JointExample]):
    """Trains on the project's `data` folder. The model in `teacher` gives the first labels of unlabelled knees.

    Training goes on from its weights. The subjects that are `held_out` are given, and not drawn, so that no stage's
    grades are calibrated on knees that an earlier one has learnt. The mean grade of the teacher and the models in
    `other_graders` is distilled, if there are any.
    """

    data: Path
    teacher: Path
    recipe: JointRecipe
    held_out: Collection[str]
    other_graders: Sequence[Path] = ()
    keeps_checkpoints = True

    def __post_init__(self) -> None:
        self._teacher = Model.load(self.teacher, threads=1)
        self._other_graders = [Model.load(folder, threads=1) for folder in self.other_graders]

    def examples(self, run: Run) -> Sequence[JointExample]:
        return gather(self.data, self._teacher, run)

    def held_out_subjects(self, examples: Sequence[JointExample], seed: int) -> list[set[str]]:
        return [set(self.held_out)]

    def fingerprint(self, fold: Fold[JointExample]) -> str:
        models = [model.identity for model in (self._teacher, *self._other_graders)]
        return digest(models, [example.image for example in fold.training])

    def networks(self, fold: Fold[JointExample]) -> dict[str, nn.Module]:
        network = JointNetwork()
        load_matching(network, weights_file(self.teacher, PLACER))
        if not self._teacher.networks.gives(PLACER, "grades"):
            _take_heatmaps(network, self._teacher.scheme, weights_file(self.teacher, PLACER))
            _take_encoder(network, weights_file(self.teacher, network_name(KL_GRADE.name)))
        if self.recipe.freeze_stem:
            network.encoder.freeze_stem()
        return {PLACER: network}

    def objective(self, fold: Fold[JointExample], phase: JointPhase) -> Objective:
        examples, mean_shape = fold.examples_for(phase), self._teacher.card.shapes.mean
        if phase.relabel:
            network = fold.networks[PLACER]
            examples = [e if e.source.has_points else relabelled(e, network, mean_shape) for e in examples]
        if self._other_graders:
            halves, rng = [each for each in examples if each.source.has_points], np.random.default_rng(0)
            count = math.ceil(phase.shares[-1] * phase.length(len(examples)) * phase.batch_size / _DRAWS_OF_A_SPLICE)
            pairs = [pick(halves, 2, rng) for _ in range(count)]
            examples += [spliced(lateral, medial, fold.run.images) for lateral, medial in pairs]
            examples = [with_graders_opinion(each, [self._teacher, *self._other_graders]) for each in examples]
        return JointObjective(examples, self.recipe, phase)

    def validate(self, fold: Fold[JointExample]) -> Mapping[str, Any]:
        return held_out_figures(fold.networks[PLACER], fold.held_out)

    def export(self, folds: Sequence[Fold[JointExample]]) -> Export:
        (fold,), teacher = folds, self._teacher
        network, rng = fold.networks[PLACER], np.random.default_rng(0)
        graded = [each for each in fold.held_out if each.source.has_grade]
        logits = np.log([answers_of(network, each, [np.eye(3)]).grades[0] + 1e-12 for each in graded])
        ranks = np.array([each.grades.argmax() for each in graded])
        grading = GradeCalibration.of(logits, ranks)
        placer = exported(network, grading, JointObjective(fold.training, self.recipe, self.recipe.phase[-1]))

        card = replace(teacher.card, scheme=SCHEME, window=WINDOW)
        model = Model(card, teacher.networks.graphs | {PLACER: placer.graph}, threads=1)
        held_out = {example.image for example in fold.held_out}
        labelled = [each for each in read_dataset(self.data / LANDMARK_TABLE).labelled if each.image in held_out]
        found = [fit for each in labelled if (fit := validate_example(each, model))]
        about = {
            "terms": card.about["terms"],
            "validation": metrics_of(found, len(labelled)),
            "grade_validation": grade_figures(softmax(logits / grading.temperature, axis=1), grading.cuts, ranks),
        }
        card = calibrated(replace(card, about=about), found, [], inherited=None)
        known = [(each.image, int(each.grades.argmax())) for each in fold.training if each.source.has_grade]
        known = [known[index] for index in rng.permutation(len(known))[:_SHAPE_KNEES]]
        card = with_shape_model(card, *own_outlines(Model(card, model.networks.graphs, threads=1), known))
        # The grade has the graph under its own name too, so that it stays as it is when a user trains stage 2.
        networks = {PLACER: placer, network_name(KL_GRADE.name): Exported(placer.graph)}
        return Export(card, networks, self.teacher)


@torch.no_grad()
def _take_heatmaps(network: JointNetwork, scheme: Scheme, weights: Path) -> None:
    """Start each point that a stage 2 of another `scheme` has too from that one's heatmap."""
    stored = load_file(weights)
    known = dict(zip(scheme.names, stored["lineage"] @ stored["heatmaps"], strict=True))
    wanted = torch.stack([known.get(name, torch.zeros_like(network.heatmaps[0])) for name in SCHEME.names])
    network.heatmaps.copy_(torch.linalg.solve(network.lineage, wanted))


@torch.no_grad()
def _take_encoder(network: JointNetwork, weights: Path) -> None:
    """Take the encoder of a grade network that began as this stage 2's. Points are far quicker to learn than grades."""
    kernels = [each for each in network.encoder.parameters() if each.ndim == 4]
    norms = [kernel.flatten(1).norm(dim=1) for kernel in kernels]
    load_matching(network, weights, only_encoder=True)
    # Batch normalisation cancels a filter's size, but the size sets how far a step turns the filter.
    for kernel, norm in zip(kernels, norms, strict=True):
        kernel.mul_((norm / kernel.flatten(1).norm(dim=1).clamp_min(1e-6))[:, None, None, None])
