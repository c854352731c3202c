"""The task that adds a grade to a model: from a table with a graded column to a calibrated 8-bit network."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from ... import bundled
from ...core.errors import InputError
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.scheme import Grading
from ...examinations.knee.grade import network_name
from ...files.grades import KL
from ...files.inputs import file_key
from ...inference.model import Model
from ...inference.networks import PLACER, Networks, weights_file
from ..companion_tables import CompanionTables, structure_count
from ..model_folder import Exported
from ..quantising import quantise
from ..recipe import Appearance, Jitter, Phase, Recipe
from ..runner.examples import StoredImage, digest, held_out_subjects
from ..runner.page import Summary
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from ..weights import compact_weights, load_matching, traced_graph
from .calibration import GradeCalibration, grade_figures
from .joints import graded_joint, joints_of, plain_crop, varied_crops
from .labels import check_grade_name, read_graded
from .network import GradedJoint, GradeObjective, Grader

_log = logging.getLogger(__name__)

_FEWEST_SUBJECTS = 8
# So many knees, of every grade in turn, set the range of the 8-bit values.
_TYPICAL_KNEES = 40
# Landis and Koch's (1977) "moderate" agreement begins here.
_LEAST_KAPPA = 0.4
_LEFT_OUT_SHOWN = 10
_PLACEMENT = Jitter(turn_deg=1.6, scale=0.016, stretch=0.03, shear=0.04, shift=0.013)
_OTHER_HOSPITALS = Appearance(
    gamma_share=0.6,
    gamma_sd=0.5,
    window_share=0.0,
    shading_share=1.0,
    shading_sd=0.1,
    sharpening_share=0.4,
    sharpening=2.0,
    equalising_share=0.2,
    clipping_share=0.3,
    coarse_share=0.7,
    noise_sd=0.025,
    jpeg_share=0.4,
)


@dataclass(frozen=True)
class GradePhase(Phase):
    """A `paired` phase shows each knee on a film like its own and on another hospital's, and the two must agree."""

    paired: bool = True


@dataclass(frozen=True)
class GradeRecipe(Recipe):
    """`appearance` is that of other hospitals' films."""

    networks = ("grade",)
    shipped = Path(__file__).with_name("recipes")

    phase: tuple[GradePhase, ...]
    validation_share: float = 0.1
    fewest_held_out: int = 100
    weight_decay: float = 0.1
    jitter: Jitter = _PLACEMENT
    appearance: Appearance = _OTHER_HOSPITALS


class GradeTask(Task[GradedJoint]):
    """Adds the grade in a table's `column` to the model in the folder `model`, by default the bundled one.

    `unlabelled` images teach the network to give a knee one grade however its film looks.
    """

    recipe: GradeRecipe
    ends_early = True

    def __init__(
        self, table: Path, column: str, recipe: GradeRecipe, model: Path | None = None, unlabelled: Sequence[Path] = ()
    ) -> None:
        self.recipe, self._base, self._column = recipe, model or bundled.MODEL, read_graded(table, column)
        self.network_name, self._model = network_name(self._column.name), Model.load(self._base)
        if not self._model.scheme.has(KNEE_LANDMARKS):
            raise InputError(f"The model in {model} does not place the knee's 16 landmarks, which a grade is read by.")
        check_grade_name(self._column, self._model.scheme)
        if (subjects := len({row.subject for row in self._column.knees})) < _FEWEST_SUBJECTS:
            raise InputError(
                f"{self._column.title!r} grades the knees of {subjects} subject(s). Training needs {_FEWEST_SUBJECTS} "
                "at the very least, and a few hundred knees to be of use."
            )
        graded = {file_key(row.image.path) for row in self._column.knees}
        others = CompanionTables([self._column.table, *unlabelled]).unlabelled(unlabelled)
        self._others = [item for item in others if structure_count(item) != 0 and file_key(item.path) not in graded]
        self._ungraded: dict[Path, list[StoredImage]] = {}
        self._left_out: list[str] = []

    def examples(self, run: Run) -> Sequence[GradedJoint]:
        column, examples = self._column, []
        for image, row in run.gathering([*((r.image, r) for r in column.knees), *((i, None) for i in self._others)]):
            try:
                joints = joints_of(image, self._model)
                if row:
                    view = StoredImage.keep(graded_joint(image, joints).view, run.images)
                    examples.append(GradedJoint(image.path, row.subject, view, column.scale.index(row.grade)))
                else:
                    sure = [joint.view for joint in joints if not joint.doubtful]
                    self._ungraded[image.path] = [StoredImage.keep(view, run.images) for view in sure]
            except InputError as error:
                self._left_out.append(f"{image.path}: {error}")
        if self._left_out:
            shown = self._left_out[:_LEFT_OUT_SHOWN] + ["..."] * (len(self._left_out) > _LEFT_OUT_SHOWN)
            _log.warning("%d row(s) or image(s) could not be used:\n  %s", len(self._left_out), "\n  ".join(shown))
        (held,) = self.held_out_subjects(examples, run.options.seed) if examples else [set()]
        ranks_learnt = {each.rank for each in examples if each.subject not in held}
        if 2 * len(examples) < len(column.knees) or len(ranks_learnt) < 2 or not held:
            raise InputError(
                f"Too few knees, or too few of some grades, to learn from: {len(column.knees) - len(examples):,} of "
                f"the {len(column.knees):,} graded ones cannot be used."
            )
        return examples

    def held_out_subjects(self, examples: Sequence[GradedJoint], seed: int) -> list[set[str]]:
        """Calibration needs many held-out subjects, but gets no more than a quarter of them."""
        fewest = min(self.recipe.fewest_held_out, math.ceil(len({each.subject for each in examples}) / 4))
        return held_out_subjects(examples, self.recipe.validation_share, seed, fewest)

    def networks(self, fold: Fold) -> dict[str, nn.Module]:
        """The model's KL network, with a new last layer for any other grade."""
        self._network, own = Grader(len(self._column.scale)), weights_file(self._base, network_name(KL))
        # The bundled KL network is part of the bundled stage 2. It also stands in for one of version 0.2.0.
        has_own = own.exists() and "band" not in self._model.networks.inputs(network_name(KL))
        load_matching(self._network, own if has_own else weights_file(bundled.MODEL, PLACER))
        if self._column.name != KL:
            self._network.grades.reset_parameters()
        return {"grade": self._network}

    def objective(self, fold: Fold, phase: GradePhase) -> Objective:
        count = len(self._column.scale)
        return GradeObjective(fold.examples_for(phase), self._ungraded_of(fold), count, self.recipe, phase.paired)

    def relative_cost(self, phase: GradePhase) -> float:
        return 2 if phase.paired else 1

    def validation_seconds(self, fold: Fold) -> float:
        return 4 + 0.02 * len(fold.held_out)

    def fingerprint(self, fold: Fold) -> str:
        return digest(super().fingerprint(fold), self._model.identity, [item.path for item in self._others])

    def validate(self, fold: Fold[GradedJoint]) -> Mapping[str, Any]:
        """Calibrate the network on the held-out knees, and grade them as detection will."""
        crops = [plain_crop(each.view.greys)[None] for each in fold.held_out]
        ranks = np.array([each.rank for each in fold.held_out])
        logits = torch.cat([self._network(torch.from_numpy(each).to(fold.run.process.device)) for each in crops])
        self._calibration = GradeCalibration.of(logits.cpu().numpy(), ranks)
        self._graph = self._quantised(fold)
        runtime = Networks({"grade": self._graph}, threads=1)
        chances = softmax([runtime.run_named("grade", {"image": each})["grades"] for each in crops], axis=1)
        figures = grade_figures(chances, self._calibration.cuts, ranks)
        failure = "The grades agree too little with the held-out ones to be used. Grade more knees."
        return {
            "column": f"{self._column.name}_grade",
            "left_out": len(self._left_out),
            "unlabelled": len(self._ungraded_of(fold)),
            **figures,
            "failure": "" if (figures["kappa"] or 0) >= _LEAST_KAPPA else failure,
        }

    def export(self, folds: Sequence[Fold]) -> Export:
        (fold,), column, card = folds, self._column, self._model.card
        grades, held = {each.name: each for each in card.scheme.grades}, fold.validation
        if column.name != KL:
            grades[column.name] = Grading(column.name, column.scale, column.title)
        graph = self._quantised(fold) if self.recipe.phase[-1].all_labels else self._graph
        kappa = "no kappa" if held["kappa"] is None else f"quadratic kappa {held['kappa']:.2f}"
        sentences = [
            f"It gives {held['column']}, learnt from {len(fold.training):,} knees.",
            f"On {held['held_out']:,} held-out knees: {kappa}, the same grade in {held['exact_percent']:.0f} %, and "
            f"{held['unsure_percent']:.0f} % marked as unsure.",
        ]
        card = replace(card, scheme=replace(card.scheme, grades=tuple(grades.values())))
        networks = {self.network_name: Exported(graph, compact_weights(self._network))}
        return Export(card, networks, self._base, Summary(sentences))

    def _ungraded_of(self, fold: Fold) -> list[StoredImage]:
        return [view for item in fold.not_held_out(self._others) for view in self._ungraded.get(item.path, ())]

    def _quantised(self, fold: Fold[GradedJoint]) -> bytes:
        """The network's 8-bit graph, scaled for both looks at some knees of every grade."""
        rng, ranks = np.random.default_rng(fold.run.options.seed), np.array([each.rank for each in fold.training])
        chances = 1 / np.bincount(ranks)[ranks]
        chosen = rng.choice(len(ranks), min(_TYPICAL_KNEES, len(ranks)), replace=False, p=chances / chances.sum())
        views = [fold.training[index].view.greys for index in chosen]
        crops = np.concatenate([varied_crops(view, rng, self.recipe, (False, True)) for view in views])
        network, example = _Outputs(self._network, self._calibration), {"image": torch.from_numpy(crops[:1])}
        return quantise(traced_graph(network, example, ["grades", "grade_cuts"]), list(crops[:, None]))


class _Outputs(nn.Module):
    """The network as its graph has it."""

    def __init__(self, network: nn.Module, calibration: GradeCalibration) -> None:
        super().__init__()
        self.network, self._calibration = network, calibration

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self._calibration.outputs(self.network(images))
