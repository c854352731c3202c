"""Runs the phases of a recipe one after another, within the time allowed."""

from __future__ import annotations

import copy
import hashlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from ..files.inputs import Input
from ..inference.card import Card
from ..inference.looks import Look
from ..inference.networks import LAST_LOOK
from ..inference.placing import Fit
from ..inference.proposals import CLOSE_LOOK
from .batches import BatchedTask
from .calibration import ENOUGH_FITS, unlabelled_fits
from .dataset import Dataset, Example
from .distributed import Process
from .finder_task import FinderTask
from .kneel_task import KneelTask
from .last_look import planned_look
from .layout import bright_square_pixels, by_image, cache_examples, mirror_partners
from .look_task import LookTask, Patch, cache_patches
from .looker import Sighter
from .loop import Schedule, fastest_dtype, fit
from .matching import matched
from .networks import ResNetPlacer
from .optimiser import Optimiser
from .placer_task import PlacerTask
from .recipe import Phase, Recipe
from .scenes import Scene, SceneCache
from .self_labelling import SelfLabelled, label_images
from .stages import Stages
from .starting_point import VALIDATED
from .steady_labels import steady_labels
from .validation import ValidationFit, validate_example
from .weights import PhaseState, load_checkpoint

_log = logging.getLogger(__name__)

# In the loss, against 1 for an outline point, whose label is machine-made.
_LANDMARK_WEIGHT = 2.0
# The most of the remaining time that reading the unlabelled images may take, and that labelling them again may.
_READING_SHARE, _ROUND_SHARE = 0.15, 0.3
# Kept back from the deadline for each image that the model is validated or calibrated on.
_SECONDS_PER_VALIDATION = 0.2


@dataclass(eq=False)
class Trainer:
    """Trains `stages` in place. `states` gets each phase's losses.

    The main process collects the fits of held-out examples, of a few unlabelled images and, only if nothing is held
    out, of the training examples.
    """

    recipe: Recipe
    data: Dataset
    card: Card
    stages: Stages
    cache: SceneCache
    process: Process
    seed: int
    states: list[PhaseState] = field(default_factory=list)
    validation_fits: list[ValidationFit] = field(default_factory=list)
    training_fits: list[ValidationFit] = field(default_factory=list)
    unlabelled_fits: list[tuple[Fit, float]] = field(default_factory=list)
    images_read: int = 0
    _self_labelled: SelfLabelled | None = None
    _teacher: torch.nn.Module | None = None

    def run_phases(self, out: Path, fingerprint: str, deadline: float, report: Callable[..., None]) -> None:
        """Run every phase that the checkpoints in `out` do not hold complete.

        `deadline` is on the monotonic clock. `report` gets the share of all work that is done and, by keyword, the
        `phase` (from 1), its `network`, and what `loop.fit` reports.
        """
        phases = self.recipe.phase
        costs = np.array([self._cost(phase) for phase in phases])

        def report_phase(index: int, share: float, **fields: float) -> None:
            done = (costs[:index].sum() + share * costs[index]) / costs.sum()
            report(done, phase=index + 1, network=phases[index].network, **fields)

        validated = False
        validation_s = _SECONDS_PER_VALIDATION * (len(self.data.validation) + len(self._for_calibration))
        for index, phase in enumerate(phases):
            if phase.all_labels and not validated:
                self._validate(out / VALIDATED)
                validated, validation_s = True, 0.0
            fingerprint = hashlib.sha256(f"{fingerprint}{phase}".encode()).hexdigest()
            checkpoint = out / "checkpoints" / f"{index + 1}-{phase.network}-{fingerprint[:10]}.safetensors"
            network = self._network(index)
            state = load_checkpoint(network, checkpoint) if checkpoint.exists() else PhaseState()
            if state.done < 1:
                also = ", with the held-out labels too" if phase.all_labels else ""
                _log.info("Phase %d of %d: the %s%s.", index + 1, len(phases), phase.network, also)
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
            self.states.append(state)
            if phase.keep:
                self.stages.kept.append(copy.deepcopy(self.stages.placer))
        if not validated:
            self._validate(None)

    def _network(self, index: int) -> torch.nn.Module:
        """The network of a phase, made ready for it."""
        phase, stages = self.recipe.phase[index], self.stages
        if phase.network == LAST_LOOK:
            assert stages.look
            assert isinstance(stages.placer, ResNetPlacer)
            if all(earlier.network != LAST_LOOK for earlier in self.recipe.phase[:index]):
                stages.look.start_from(stages.placer)
            return stages.look
        if phase.hard_share and self._teacher is None:
            # Clipped bone looks like metal, so hard windows could undo what the finder knows of implants.
            self._teacher = copy.deepcopy(stages.finder).eval()
            stages.finder.encoder.freeze_stem()
        return stages.finder if phase.network == "finder" else stages.placer

    def _validate(self, keep_in: Path | None) -> None:
        if not self.process.is_main:
            return
        model, looker = self.stages.model(self.card), self.stages.look
        on_trial = (self._look, Sighter([looker], range(self.card.core_count)).on_arrays()) if looker else None
        self.validation_fits += filter(None, (validate_example(e, model, on_trial) for e in self.data.validation))
        if not self.data.validation:
            self.training_fits += filter(None, (validate_example(example, model) for example in self.data.training))
        if self.validation_fits:
            self.unlabelled_fits += unlabelled_fits(self._for_calibration, model)
        if keep_in:
            self.stages.save_weights(keep_in)

    @cached_property
    def _unlabelled_inputs(self) -> list[Input]:
        """In the order in which they are read."""
        return [
            self.data.unlabelled[i] for i in np.random.default_rng(self.seed).permutation(len(self.data.unlabelled))
        ]

    @cached_property
    def _for_calibration(self) -> list[Input]:
        """Enough unlabelled images to make up for few held-out ones: those that are least likely to be learnt."""
        inputs = [item for item in self._unlabelled_inputs[::-1] if not _is_empty(item)]
        return inputs[: max(ENOUGH_FITS - len(self.data.validation), 0)]

    @property
    def _look(self) -> Look:
        return planned_look(self.card, self.recipe.look_zoom)

    def _cache_examples(self, examples: Sequence[Example]) -> tuple[list[Scene], list[Scene]]:
        return cache_examples(examples, self.card, self.cache, mirror_partners(self.card.scheme, self.recipe.pairs))

    @cached_property
    def _scenes(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        """Close-ups with labels, close-ups with outlines only, and the whole images of both."""
        _log.info("Preparing %d labelled structures.", len(self.data.training) + len(self.data.outlined))
        labelled, labelled_wholes = self._cache_examples(self.data.training)
        outlined, outlined_wholes = self._cache_examples(self.data.outlined)
        return labelled, outlined, labelled_wholes + outlined_wholes

    @cached_property
    def _held_out_scenes(self) -> tuple[list[Scene], list[Scene]]:
        return self._cache_examples(self.data.validation)

    def _patches(self, examples: Sequence[Example]) -> list[Patch]:
        patches, count = [], self.card.core_count
        for group in by_image(examples):
            pixels, shapes = bright_square_pixels(group)
            for example, points in zip(group, shapes, strict=True):
                pose = self.card.shapes.pose(points[:count], mirrored=example.mirrored)
                labels = np.where(np.isnan(example.points_px[:count]), np.nan, points[:count])
                patches += cache_patches(pixels, pose, labels, self._look, self.cache)
        return patches

    def _cost(self, phase: Phase) -> float:
        window = {"finder": CLOSE_LOOK, LAST_LOOK: self._look.window}.get(phase.network, self.card.window)
        return phase.length(len(self.data.training)) * phase.batch_size * window.columns * window.rows

    def _task(self, index: int, deadline: float) -> BatchedTask:
        recipe, scheme, phase = self.recipe, self.card.scheme, self.recipe.phase[index]
        if phase.network == LAST_LOOK:
            examples = self.data.training + (self.data.validation if phase.all_labels else ())
            return LookTask(self._look, self._patches(examples), recipe.appearance)
        labelled, outlined, wholes = self._scenes
        if phase.all_labels:
            labelled, wholes = labelled + self._held_out_scenes[0], wholes + self._held_out_scenes[1]
        # Points that the model gave itself without the held-out labels would hold it to what it knew then.
        stale = phase.all_labels and phase.network != "finder" and not (phase.relabel or phase.label_views)
        extra = SelfLabelled([], []) if stale else self._unlabelled(index, deadline, labelled)
        implant_share = recipe.implant_share if self.card.knows_implants else 0.0
        if phase.network == "finder":
            films = extra.films + (extra.rough_films if phase.hard_share else [])
            return FinderTask(
                wholes, films, scheme, 2 * implant_share, phase.hard_share, self._teacher, recipe.appearance
            )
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

    def _unlabelled(self, index: int, deadline: float, by_people: Sequence[Scene]) -> SelfLabelled:
        """Self-label anew if the phase asks, else reuse the last labels. Before any, take only known empty images."""
        phase = self.recipe.phase[index]
        begun = any(each.relabel or each.label_views for each in self.recipe.phase[: index + 1])
        labelled = self._self_labelled
        if labelled is None or phase.relabel:
            labelled = self._read_unlabelled(index, deadline, only_empty=not begun)
        if phase.label_views and labelled.candidates:
            rng = np.random.default_rng([self.seed, index])
            steady = steady_labels(
                labelled.candidates, self.stages, self.card, phase.label_views, rng, _until(deadline, _ROUND_SHARE)
            )
            _log.info("Labelled the close-ups again, and kept %d of %d.", len(steady), len(labelled.candidates))
            labelled = replace(labelled, close_ups=matched(steady, by_people, self.card.window))
        self._self_labelled = labelled if begun else None
        return labelled

    def _read_unlabelled(self, index: int, deadline: float, *, only_empty: bool) -> SelfLabelled:
        recipe, process = self.recipe, self.process
        inputs = self._unlabelled_inputs[: recipe.most_unlabelled or None][process.rank :: process.world_size]
        if only_empty:
            inputs = [item for item in inputs if recipe.phase[index].network == "finder" and _is_empty(item)]
        if not inputs:
            return SelfLabelled([], [])
        if math.isinf(deadline) and not recipe.most_unlabelled:
            # More images than the remaining steps can show would only cost time and disk.
            inputs = inputs[: sum(p.length(len(self.data.training)) * p.batch_size for p in recipe.phase[index:])]
        model, threads = self.stages.model(self.card, threads=1), torch.get_num_threads()
        placed = "placer" in self.stages.unchanged or any(p.network == "placer" for p in recipe.phase[:index])
        labelled = label_images(
            inputs, model, self.cache, _until(deadline, _READING_SHARE), boxes_only=not placed, threads=threads
        )
        self.images_read = max(self.images_read, labelled.read)
        return labelled


def _is_empty(item: Input) -> bool:
    return item.columns.get("knees", "").strip() == "0"


def _until(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)
