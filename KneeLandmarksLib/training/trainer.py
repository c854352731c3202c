"""Runs the phases of a recipe one after another, within the time allowed."""

from __future__ import annotations

import copy
import hashlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from ..inference.card import Card
from ..inference.proposals import CLOSE_LOOK
from .dataset import Dataset, Example
from .distributed import Process
from .finder_task import FinderTask
from .kneel_task import KneelTask
from .layout import cache_examples, mirror_partners
from .loop import Schedule, Task, fastest_dtype, fit
from .optimiser import Optimiser
from .placer_task import PlacerTask
from .recipe import Phase, Recipe
from .scenes import Scene, SceneCache
from .self_labelling import SelfLabelled, label_images
from .stages import Stages
from .validation import ValidationFit, validate_example
from .weights import PhaseState, load_checkpoint

_log = logging.getLogger(__name__)

# In the loss, against 1 for an outline point, whose label is machine-made.
_LANDMARK_WEIGHT = 2.0
# The most of the remaining time that one round of self-labelling may take.
_SELF_LABELLING_SHARE = 0.15
# Kept back from the deadline for each held-out example.
_SECONDS_PER_VALIDATION = 0.25


@dataclass(eq=False)
class Trainer:
    """Trains `stages` in place. In the main process, `validation_fits` collects the fits of held-out examples."""

    recipe: Recipe
    data: Dataset
    card: Card
    stages: Stages
    cache: SceneCache
    process: Process
    seed: int
    validation_fits: list[ValidationFit] = field(default_factory=list)
    _self_labelled: SelfLabelled | None = None
    _teacher: torch.nn.Module | None = None

    def run_phases(
        self, checkpoints: Path, fingerprint: str, deadline: float, report: Callable[..., None]
    ) -> list[PhaseState]:
        """Run every phase that `checkpoints` does not hold complete, and give each one's losses.

        `deadline` is on the monotonic clock. `report` gets the share of all work that is done and, by keyword, the
        `phase` (from 1), its `network`, and what `loop.fit` reports.
        """
        phases = self.recipe.phase
        costs = np.array([self._cost(phase) for phase in phases])

        def report_phase(index: int, share: float, **fields: float) -> None:
            done = (costs[:index].sum() + share * costs[index]) / costs.sum()
            report(done, phase=index + 1, network=phases[index].network, **fields)

        states = []
        validation_s = _SECONDS_PER_VALIDATION * len(self.data.validation)
        for index, phase in enumerate(phases):
            if phase.all_labels:
                self._validate()
                validation_s = 0.0
            fingerprint = hashlib.sha256(f"{fingerprint}{phase}".encode()).hexdigest()
            checkpoint = checkpoints / f"{index + 1}-{phase.network}-{fingerprint[:10]}.safetensors"
            network = self.stages.finder if phase.network == "finder" else self.stages.placer
            if phase.hard_share and self._teacher is None:
                # Clipped bone looks like metal, so hard windows could undo what the finder knows of implants.
                self._teacher = copy.deepcopy(network).eval()
                self.stages.finder.encoder.freeze_stem()
            state = load_checkpoint(network, checkpoint) if checkpoint.exists() else PhaseState()
            if state.done < 1:
                _log.info("Phase %d of %d: the %s.", index + 1, len(phases), phase.network)
                task = self._task(index, deadline)
                left = (1 - state.done) * costs[index]
                seconds = (deadline - validation_s - time.monotonic()) * left / (left + costs[index + 1 :].sum())
                steps, limit = phase.length(len(self.data.training)), max(seconds, 1e-3)
                schedule = Schedule(
                    steps, phase.rate, phase.batch_size, (self.seed, index), limit if math.isfinite(limit) else None
                )
                optimiser = Optimiser(
                    network,
                    weight_decay=self.recipe.weight_decay,
                    dtype=fastest_dtype(self.process.device),
                    adam_only=self.recipe.kneel is not None and phase.network != "finder",
                )
                state = fit(optimiser, task, schedule, self.process, checkpoint, partial(report_phase, index))
            states.append(state)
            if phase.keep:
                self.stages.kept.append(copy.deepcopy(self.stages.placer))
        if not phases[-1].all_labels:
            self._validate()
        return states

    def _validate(self) -> None:
        if self.process.is_main:
            model = self.stages.model(self.card)
            self.validation_fits += filter(None, (validate_example(example, model) for example in self.data.validation))

    def _cache_examples(self, examples: Sequence[Example]) -> tuple[list[Scene], list[Scene]]:
        return cache_examples(examples, self.card, self.cache, mirror_partners(self.card.scheme, self.recipe.pairs))

    @cached_property
    def _scenes(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        """Close-ups with labels, close-ups with outlines only, and the whole images of both."""
        _log.info("Preparing %d labelled structures.", len(self.data.training) + len(self.data.outlined))
        labelled, labelled_wholes = self._cache_examples(self.data.training)
        outlined, outlined_wholes = self._cache_examples(self.data.outlined)
        return labelled, outlined, labelled_wholes + outlined_wholes

    def _cost(self, phase: Phase) -> float:
        window = CLOSE_LOOK if phase.network == "finder" else self.card.window
        return phase.length(len(self.data.training)) * phase.batch_size * window.columns * window.rows

    def _task(self, index: int, deadline: float) -> Task:
        recipe, scheme, phase = self.recipe, self.card.scheme, self.recipe.phase[index]
        labelled, outlined, wholes = self._scenes
        if phase.all_labels:
            # Self-made labels would hold the model to what it knew without the held-out ones.
            (close_ups, images), extra = self._cache_examples(self.data.validation), SelfLabelled([], [])
            labelled, wholes = labelled + close_ups, wholes + images
        else:
            extra = self._unlabelled(index, deadline)
        implant_share = recipe.implant_share if self.card.knows_implants else 0.0
        if phase.network == "finder":
            films = extra.films + (extra.rough_films if phase.hard_share else [])
            return FinderTask(wholes, films, scheme, 2 * implant_share, phase.hard_share, self._teacher)
        if recipe.kneel:
            centre = phase.network == "centre"
            scenes = wholes if centre else labelled
            return KneelTask(self.card.window, recipe.kneel, scenes, extra.close_ups, recipe.unlabelled_share, centre)
        return PlacerTask(
            self.card.window,
            recipe,
            np.array([_LANDMARK_WEIGHT] * len(scheme.landmarks) + [1.0] * len(scheme.outline)),
            labelled,
            outlined,
            extra.close_ups,
            phase.outlined_share,
            implant_share,
            self.stages.symmetry,
        )

    def _unlabelled(self, index: int, deadline: float) -> SelfLabelled:
        """Self-label anew if the phase asks, else reuse the last labels. Before any, take only known empty images."""
        phases = self.recipe.phase[: index + 1]
        if self._self_labelled and not phases[-1].relabel:
            return self._self_labelled
        order = np.random.default_rng(self.seed).permutation(len(self.data.unlabelled))
        inputs = [self.data.unlabelled[i] for i in order[self.process.rank :: self.process.world_size]]
        begun = any(phase.relabel for phase in phases)
        if not begun:
            inputs = [i for i in inputs if phases[-1].network == "finder" and i.columns.get("knees", "").strip() == "0"]
        if not inputs:
            return SelfLabelled([], [])
        # More images than the remaining steps can show would only cost time and disk.
        draws = sum(p.length(len(self.data.training)) * p.batch_size for p in self.recipe.phase[index:])
        if math.isinf(deadline):
            inputs = inputs[:draws]
        now, model = time.monotonic(), self.stages.model(self.card, threads=1)
        placer_trained = any(phase.network == "placer" for phase in phases[:-1])
        until, threads = now + _SELF_LABELLING_SHARE * (deadline - now), torch.get_num_threads()
        labelled = label_images(inputs, model, self.cache, until, boxes_only=not placer_trained, threads=threads)
        self._self_labelled = labelled if begun else None
        return labelled
