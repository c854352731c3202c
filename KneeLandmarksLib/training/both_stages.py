"""A run that trains a model's own networks by the phases of a recipe, once or for each fold."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from ..core.errors import InputError
from ..core.knee_scheme import KNEE_LANDMARKS
from ..inference.card import Calibration, Card
from ..inference.networks import LAST_LOOK
from .basis import Basis
from .calibration import calibrated
from .dataset import Dataset, split
from .last_look import choose_look, planned_look, why_no_look
from .layout import fit_frame
from .outcome import verdict
from .page import write_page
from .polarity import infer_polarity
from .session import CLOSING_SECONDS, Session
from .stages import Stages, export_stages
from .trainer import Trainer
from .validation import ValidationFit, metrics_of


@dataclass(frozen=True)
class Plan:
    """A run as it is about to start: its basis with the final recipe, its unfinished card, and each fold's data."""

    basis: Basis
    card: Card
    parts: Sequence[Dataset]

    @classmethod
    def of(cls, basis: Basis, name: str, *, folds: int, seed: int) -> Plan:
        """Split the data, and fit the model's frame to it."""
        data, recipe, parent = basis.data, basis.recipe, basis.parent
        if folds > 1:
            recipe = replace(recipe, phase=tuple(replace(phase, all_labels=False) for phase in recipe.phase))
        parts = split(
            data, folds=folds, validation_share=recipe.validation_share, seed=seed, fewest=recipe.fewest_held_out
        )
        recipe = recipe.for_labels(len(parts[0].training))
        # The members of an ensemble must share one frame.
        framed = data.training if folds > 1 else parts[0].training
        shapes, window = (parent.shapes, parent.window) if parent else fit_frame(framed, data.scheme, recipe)
        # Implants are painted in the frame of these points, which any further point would shift.
        implants = data.scheme.landmarks == KNEE_LANDMARKS and recipe.implant_share > 0
        card = Card(name, data.scheme, window, shapes, knows_implants=implants)
        held_out = sum(len(part.validation) for part in parts)
        if recipe.trains(LAST_LOOK) and (reason := why_no_look(card, data.training, held_out)):
            if all(phase.network == LAST_LOOK for phase in recipe.phase):
                raise InputError(f"A last look cannot be trained: {reason}.")
            recipe = recipe.without(LAST_LOOK)
        if parent and not recipe.trains(LAST_LOOK):
            card = replace(card, look=parent.look)
        with_polarity = dict(zip(data.training, infer_polarity(data.training, card), strict=True)).__getitem__
        parts = [
            replace(
                part,
                training=tuple(map(with_polarity, part.training)),
                validation=tuple(map(with_polarity, part.validation)),
            )
            for part in parts
        ]
        return cls(replace(basis, recipe=recipe), card, parts)


@dataclass(frozen=True)
class StagesRun:
    """Trains each fold in turn, in an equal share of the time."""

    plan: Plan
    session: Session

    def train(self) -> Card | None:
        """Write the model. Only the main process returns its card."""
        session, basis, parts = self.session, self.plan.basis, self.plan.parts
        trainers = [self._train_fold(fold) for fold in range(len(parts))]
        if not session.process.is_main:
            return None
        members = [trainer.stages for trainer in trainers]
        card, found = self._finished_card(trainers)
        for fold, trainer in enumerate(trainers if len(parts) > 1 else (), 1):
            own = replace(self._finished_card([trainer])[0], name=f"{card.name}-fold-{fold}")
            session.write(own, export_stages([trainer.stages], own), basis, subfolder=f"fold-{fold}")
        card = session.write(card, export_stages(members, card), basis)
        placed = {fit.example for fit in found}
        missed = [example for data in parts for example in data.validation if example not in placed]
        networks = [phase.network for phase in basis.recipe.phase]
        write_page(session.out, card, card.scheme.landmarks, networks, [t.states for t in trainers], found, missed)
        return card

    @property
    def _kept(self) -> list[str]:
        """The parent's networks that no phase trains."""
        basis = self.plan.basis
        networks = ["finder", "placer", *[LAST_LOOK] * bool(self.plan.card.look)] if basis.parent else []
        return [network for network in networks if not basis.recipe.trains(network)]

    def _train_fold(self, fold: int) -> Trainer:
        session, basis, card, folds = self.session, self.plan.basis, self.plan.card, len(self.plan.parts)
        data, recipe = self.plan.parts[fold], basis.recipe
        torch.manual_seed(session.seed + fold)
        stages = Stages.untrained(data.scheme, recipe, session.process.device)
        basis.start.load_into(stages, data.scheme, freeze_stem=recipe.freeze_stem, fold=fold)
        if basis.start.folder:
            stages.unchanged.update(dict.fromkeys(self._kept, basis.start.folder))
        now = time.monotonic()
        deadline = now + (session.deadline - now) / (folds - fold) - CLOSING_SECONDS

        def report(share: float, **fields: object) -> None:
            session.report((fold + share) / folds, fold=fold + 1, **fields)

        with session.scene_cache() as cache:
            trainer = Trainer(recipe, data, card, stages, cache, session.process, session.seed + fold)
            trainer.run_phases(session.out, session.fingerprint(replace(basis, data=data)), deadline, report)
        return trainer

    def _finished_card(self, trainers: Sequence[Trainer]) -> tuple[Card, list[ValidationFit]]:
        """The card of these folds together, and their held-out fits."""
        basis, card, data = self.plan.basis, self.plan.card, trainers[0].data
        found = [fit for trainer in trainers for fit in trainer.validation_fits]
        if basis.recipe.trains(LAST_LOOK):
            look, found = choose_look(planned_look(card, basis.recipe.look_zoom), found)
            card = replace(card, look=look)
        held_out = sum(len(trainer.data.validation) for trainer in trainers)
        # With nothing held out, a model must at least find what it has learnt.
        tested = (found, held_out) if held_out else (trainers[0].training_fits, len(data.training))
        states = [state for trainer in trainers for state in trainer.states]
        planned = sum(phase.length(len(each.data.training)) for each in trainers for phase in basis.recipe.phase)
        about = self.session.about(basis) | {
            "fine_tuned": basis.fine_tuning,
            "kept": self._kept,
            "folds": len(trainers),
            "training_data": {name: len(getattr(data, name)) for name in ("training", "outlined", "unlabelled")},
            "unlabelled_read": sum(trainer.images_read for trainer in trainers),
            "validation": metrics_of(found, held_out),
            "held_out_learnt_after_validation": basis.recipe.phase[-1].all_labels,
            **({"held_out_learnt_before": True} if basis.start.has_learnt_held_out else {}),
            **verdict(*tested, states, planned, timed=math.isfinite(self.session.deadline)),
        }
        others = [fit for trainer in trainers for fit in trainer.unlabelled_fits]
        card = calibrated(replace(card, about=about), found, others, self._inherited)
        if basis.parent and {"finder", "placer"} <= set(self._kept):
            # Only a look was trained, and the flags do not go by that.
            parent = basis.parent
            about["parent"] = parent.about.get("parent", dict(parent.about))
            card = replace(parent, name=card.name, look=card.look, about=about)
        return replace(card, untested=card.untested or "failure" in about), found

    @property
    def _inherited(self) -> Calibration | None:
        """The parent's calibration, where this run's own held-out labels are too few or no longer new to it."""
        basis = self.plan.basis
        if not basis.parent or basis.parent.untested or not basis.parent.about.get("validation", {}).get("found"):
            return None
        return basis.parent.calibration if basis.fine_tuning or basis.start.has_learnt_held_out else None
