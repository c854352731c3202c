"""The task that trains a model's own landmark networks by the phases of a recipe, once or for each fold."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from ...core.errors import InputError
from ...core.knee_scheme import KNEE_LANDMARKS
from ...files.atomic import write_bytes
from ...inference.card import Calibration, Card
from ...inference.networks import FINDER, LAST_LOOK, PLACER, weights_file
from ...inference.proposals import CLOSE_LOOK
from ..companion_tables import structure_count
from ..folders import Folders
from ..model_folder import Exported
from ..runner.examples import digest
from ..runner.optimiser import Optimiser
from ..runner.run import Run
from ..runner.running import checkpoints_of
from ..runner.task import Export, Fold, Objective, Task
from .basis import Basis
from .calibration import calibrated
from .dataset import LabelledPoints
from .fold import LandmarkFold
from .last_look import choose_look, planned_look, why_no_look
from .layout import fit_frame, infer_polarity
from .migration import rename_released_checkpoints
from .recipe import LandmarkPhase, LandmarkRecipe
from .stages import Stages, exported
from .summary import summary_of
from .validation import metrics_of, verdict

# Kept back from the deadline for each image that the model is validated or calibrated on.
_SECONDS_PER_VALIDATION = 0.2


class LandmarkTask(Task[LabelledPoints]):
    """Fits the model's frame to the labels that the `seed` leaves for training, and the recipe to their number."""

    recipe: LandmarkRecipe

    def __init__(self, basis: Basis, *, folds: int, seed: int) -> None:
        data, recipe, parent = basis.data, basis.recipe, basis.parent
        if folds > 1:
            recipe = replace(recipe, phase=tuple(replace(phase, all_labels=False) for phase in recipe.phase))
        self.recipe, self.folds = recipe, folds
        held = self.held_out_subjects(data.labelled, seed)
        training = [each for each in data.labelled if each.subject not in held[0]]
        recipe = recipe.for_labels(len(training))
        # The members of an ensemble must share one frame.
        framed = data.labelled if folds > 1 else training
        shapes, window = (parent.shapes, parent.window) if parent else fit_frame(framed, data.scheme, recipe)
        # Implants are painted in the frame of these points, which any further point would shift.
        implants = data.scheme.landmarks == KNEE_LANDMARKS and recipe.implant_share > 0
        card = Card("", replace(data.scheme, shape=None), window, shapes, knows_implants=implants)
        # A shape model holds only for the stage 2 whose outlines it was fitted to.
        if parent and not recipe.trains(PLACER):
            card = replace(card, scheme=data.scheme, shape_modes=parent.shape_modes)
        held_out = sum(each.subject in subjects for subjects in held for each in data.labelled)
        if recipe.trains(LAST_LOOK) and (reason := why_no_look(card, data.labelled, held_out)):
            if all(phase.network == LAST_LOOK for phase in recipe.phase):
                raise InputError(f"A last look cannot be trained: {reason}.")
            recipe = recipe.without(LAST_LOOK)
        self.recipe, self._basis = recipe, replace(basis, recipe=recipe)
        self._card = replace(card, look=parent.look) if parent and not recipe.trains(LAST_LOOK) else card
        inherited = [FINDER, PLACER, *self._card.looks] if parent else []
        self._kept = [name for name in inherited if not recipe.trains(name)]
        self._folds: list[LandmarkFold] = []

    def examples(self, run: Run) -> Sequence[LabelledPoints]:
        return infer_polarity(self._basis.data.labelled, self._card)

    def networks(self, fold: Fold) -> dict[str, nn.Module]:
        start, scheme = self._basis.start, self._card.scheme
        stages = replace(Stages.untrained(scheme, self.recipe), kept=fold.kept)
        folder = start.weights_folder(fold.run.folders, fold.number)
        stages.start_from(start, folder, scheme, freeze_stem=self.recipe.freeze_stem)
        unchanged = {name: Exported.read(start.folder, name) for name in self._kept if start.folder}
        self._folds.append(LandmarkFold(fold, self._basis, self._card, stages, unchanged))
        if fold.run.process.is_main:
            rename_released_checkpoints(self._folds[-1], checkpoints_of(self, fold))
        fold.run.process.wait_for_all()
        networks = {FINDER: stages.finder, PLACER: stages.placer, "centre": stages.placer, LAST_LOOK: stages.look}
        return {name: network for name, network in networks.items() if network}

    def begin(self, fold: Fold, phase: LandmarkPhase) -> None:
        self._folds[fold.number].begin(phase)

    def objective(self, fold: Fold, phase: LandmarkPhase) -> Objective:
        return self._folds[fold.number].objective(phase)

    def optimiser(self, network: nn.Module, phase: LandmarkPhase) -> Optimiser:
        adam_only = self.recipe.kneel is not None and phase.network != FINDER
        return Optimiser(network, weight_decay=self.recipe.weight_decay, adam_only=adam_only)

    def relative_cost(self, phase: LandmarkPhase) -> float:
        look = planned_look(self._card, self.recipe.look_zoom)
        return math.prod({FINDER: CLOSE_LOOK, LAST_LOOK: look.window}.get(phase.network, self._card.window).shape)

    def validation_seconds(self, fold: Fold) -> float:
        return _SECONDS_PER_VALIDATION * (len(fold.held_out) + len(self._folds[fold.number].for_calibration))

    def fingerprint(self, fold: Fold) -> str:
        own, scheme = self._folds[fold.number], self._card.scheme
        unlabelled = [(item.path, structure_count(item)) for item in own.unlabelled]
        return digest(super().fingerprint(fold), self._basis.start.name, scheme.names, own.outlined, unlabelled)

    def validate(self, fold: Fold) -> Mapping[str, Any]:
        (own := self._folds[fold.number]).validate()
        return metrics_of(own.held_out_fits, len(fold.held_out))

    def export(self, folds: Sequence[Fold]) -> Export:
        members = [self._export([each]) for each in self._folds if len(folds) > 1]
        return replace(self._export(self._folds), members=members)

    def keep_validated(self, card: Card, folders: Folders) -> None:
        """Keep the weights of the finished model `card` as they were before they learnt the held-out labels."""
        folders.forget_validated()
        for name, network in self._folds[0].validated.items():
            if self.recipe.phase[-1].all_labels and network.weights:
                write_bytes(weights_file(folders.validated(card), name), network.weights)

    def _export(self, parts: Sequence[LandmarkFold]) -> Export:
        """The model of these folds together, calibrated on their held-out fits."""
        basis, card, first, run = self._basis, self._card, parts[0], parts[0].fold.run
        found = [fit for part in parts for fit in part.held_out_fits]
        if self.recipe.trains(LAST_LOOK):
            look, found = choose_look(planned_look(card, self.recipe.look_zoom), found)
            card = replace(card, look=look)
        held_out = [example for part in parts for example in part.fold.held_out]
        # With nothing held out, a model must at least find what it has learnt.
        tested = (found, len(held_out)) if held_out else (first.training_fits, len(first.fold.training))
        learnt_before = basis.start.has_learnt_held_out(run.folders)
        counts = {"training": first.fold.training, "outlined": first.outlined, "unlabelled": first.unlabelled}
        about = {
            "fine_tuned": basis.fine_tuning,
            "kept": self._kept,
            "folds": len(parts),
            "training_data": {name: len(items) for name, items in counts.items()},
            "unlabelled_read": sum(part.images_read for part in parts),
            "validation": metrics_of(found, len(held_out)),
            "held_out_learnt_after_validation": self.recipe.phase[-1].all_labels,
            **({"held_out_learnt_before": True} if learnt_before else {}),
            **verdict(*tested, [part.fold for part in parts], self.recipe),
        }
        # The parent's calibration serves where held-out labels are too few, or not new.
        inherits = basis.fine_tuning or learnt_before
        others = [fit for part in parts for fit in part.unlabelled_fits]
        card = calibrated(card, found, others, _calibration_of(basis.parent) if inherits else None)
        if basis.parent and {FINDER, PLACER} <= set(self._kept):
            # Only a look was trained, and the flags do not go by that.
            about["parent"] = basis.parent.about.get("parent", dict(basis.parent.about))
            card = replace(basis.parent, look=card.look)
        card = replace(card, untested=card.untested or "failure" in about)
        trained = [name for name in (FINDER, PLACER, *card.looks) if name not in self._kept]
        networks = {name: exported(name, [part.stages for part in parts], card) for name in trained}
        return basis.export(card, about, networks, summary_of(about, card, card.scheme.landmarks, found, held_out))


def _calibration_of(parent: Card | None) -> Calibration | None:
    """A model's calibration, if held-out labels have tested it."""
    if parent and not parent.untested and parent.about.get("validation", {}).get("found"):
        return parent.calibration
    return None
