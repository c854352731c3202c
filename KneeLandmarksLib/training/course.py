"""The phases of a recipe, one after another, within the time allowed."""

from __future__ import annotations

import copy
import hashlib
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ..detection.card import Card
from ..detection.proposals import CLOSE_LOOK
from .dataset import Dataset
from .finder_task import FinderTask
from .kneel_task import KneelTask
from .layout import partners_of, shelve
from .loop import Schedule, Task, fastest_dtype, fit
from .optimiser import Optimiser
from .placer_task import PlacerTask
from .recipe import Phase, Recipe
from .scenes import Scene, Shelf
from .self_labelling import SelfLabelled, label_images
from .stages import Stages
from .team import Team
from .weights import Position, load_checkpoint

_log = logging.getLogger(__name__)

_LANDMARK_WEIGHT = 2.0
_SELF_LABELLING_SHARE = 0.1


@dataclass(eq=False)
class Course:
    """Trains `stages` in place."""

    recipe: Recipe
    data: Dataset
    card: Card
    stages: Stages
    shelf: Shelf
    team: Team
    seed: int
    _self_labelled: SelfLabelled | None = None

    def follow(
        self, checkpoints: Path, fingerprint: str, deadline: float, report: Callable[[float, float], None]
    ) -> list[Position]:
        """Run every phase that `checkpoints` does not hold complete, and give each one's losses.

        `deadline` is on the monotonic clock. `report` gets the share of all work that is done, and the latest loss.
        """
        phases = self.recipe.phase
        costs = np.array([self._cost(phase) for phase in phases])

        def report_phase(index: int, share: float, loss: float) -> None:
            report((costs[:index].sum() + share * costs[index]) / costs.sum(), loss)

        positions = []
        for index, phase in enumerate(phases):
            fingerprint = hashlib.sha256(f"{fingerprint}{phase}".encode()).hexdigest()
            checkpoint = checkpoints / f"{index + 1}-{phase.network}-{fingerprint[:10]}.safetensors"
            network = self.stages.finder if phase.network == "finder" else self.stages.placer
            position = load_checkpoint(network, checkpoint) if checkpoint.exists() else Position()
            if position.done < 1:
                _log.info("Phase %d of %d: the %s.", index + 1, len(phases), phase.network)
                task = self._task(index, deadline)
                left = (1 - position.done) * costs[index]
                seconds = (deadline - time.monotonic()) * left / (left + costs[index + 1 :].sum())
                steps, limit = phase.length(len(self.data.training)), max(seconds, 1e-3)
                schedule = Schedule(
                    steps, phase.rate, phase.batch_size, (self.seed, index), limit if math.isfinite(limit) else None
                )
                optimiser = Optimiser(
                    network,
                    weight_decay=self.recipe.weight_decay,
                    dtype=fastest_dtype(self.team.device),
                    adam_only=self.recipe.kneel is not None and phase.network != "finder",
                )
                position = fit(optimiser, task, schedule, self.team, checkpoint, partial(report_phase, index))
            positions.append(position)
            if phase.keep:
                self.stages.kept.append(copy.deepcopy(self.stages.placer))
        return positions

    @cached_property
    def _scenes(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        """Close-ups with labels, close-ups with outlines only, and the whole images of both."""
        _log.info("Preparing %d labelled structures.", len(self.data.training) + len(self.data.outlined))
        partners = partners_of(self.card.scheme, self.recipe.pairs)
        labelled, labelled_wholes = shelve(self.data.training, self.card, self.shelf, partners)
        outlined, outlined_wholes = shelve(self.data.outlined, self.card, self.shelf, partners)
        return labelled, outlined, labelled_wholes + outlined_wholes

    def _cost(self, phase: Phase) -> float:
        window = CLOSE_LOOK if phase.network == "finder" else self.card.window
        return phase.length(len(self.data.training)) * phase.batch_size * window.columns * window.rows

    def _task(self, index: int, deadline: float) -> Task:
        recipe, scheme, phase = self.recipe, self.card.scheme, self.recipe.phase[index]
        (labelled, outlined, wholes), extra = self._scenes, self._unlabelled(index, deadline)
        implant_share = recipe.implant_share if self.card.knows_implants else 0.0
        if phase.network == "finder":
            return FinderTask(wholes, extra.films, scheme.sided, 2 * implant_share)
        if recipe.kneel:
            centre = phase.network == "centre"
            scenes = wholes if centre else labelled
            return KneelTask(self.card.window, recipe.kneel, scenes, extra.close_ups, recipe.unlabelled_share, centre)
        return PlacerTask(
            self.card.window,
            np.array([_LANDMARK_WEIGHT] * len(scheme.landmarks) + [1.0] * len(scheme.outline)),
            labelled,
            outlined,
            extra.close_ups,
            recipe.jitter,
            phase.outlined_share,
            recipe.unlabelled_share,
            recipe.equivariance_weight,
            implant_share,
        )

    def _unlabelled(self, index: int, deadline: float) -> SelfLabelled:
        """Fresh labels if the phase asks for them, else the latest. Before any, only the images known to be empty."""
        phases = self.recipe.phase[: index + 1]
        if self._self_labelled and not phases[-1].relabel:
            return self._self_labelled
        order = np.random.default_rng(self.seed).permutation(len(self.data.unlabelled))
        inputs = [self.data.unlabelled[i] for i in order[self.team.rank :: self.team.size]]
        begun = any(phase.relabel for phase in phases)
        if not begun:
            inputs = [i for i in inputs if phases[-1].network == "finder" and i.columns.get("knees", "").strip() == "0"]
        if not inputs:
            return SelfLabelled([], [])
        now, model = time.monotonic(), self.stages.model(self.card)
        placer_trained = any(phase.network == "placer" for phase in phases[:-1])
        labelled = label_images(
            inputs, model, self.shelf, now + _SELF_LABELLING_SHARE * (deadline - now), boxes_only=not placer_trained
        )
        self._self_labelled = labelled if begun else None
        return labelled
