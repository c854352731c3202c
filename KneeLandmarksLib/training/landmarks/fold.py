"""What one fold of a landmark model learns in each phase: its cached scenes, and the labels that it gives itself."""

from __future__ import annotations

import copy
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...files.inputs import Input
from ...inference.card import Card
from ...inference.looks import Look
from ...inference.model import Model
from ...inference.networks import FINDER, LAST_LOOK, PLACER
from ..companion_tables import structure_count
from ..model_folder import Exported
from ..networks import ResNetPlacer
from ..runner.task import Fold, Objective
from .basis import Basis
from .calibration import ENOUGH_FITS, unlabelled_fits
from .dataset import LabelledPoints
from .finder import FinderObjective
from .kneel import KneelObjective
from .last_look import planned_look
from .layout import bright_square_pixels, by_image, cache_examples, mirror_partners
from .look import LookObjective, MeanLook, Patch, cache_patches
from .matching import matched
from .placer import PlacerObjective
from .recipe import LandmarkPhase
from .scenes import Scene, SceneCache
from .self_labelling import SelfLabelled, label_images
from .stages import Stages, exported
from .steady_labels import steady_labels
from .validation import validate_example

_log = logging.getLogger(__name__)

# In the loss, against 1 for an outline point, whose label is machine-made.
_LANDMARK_WEIGHT = 2.0
# The most of the remaining time that reading the unlabelled images may take, and that labelling them again may.
_READING_SHARE, _ROUND_SHARE = 0.15, 0.3


@dataclass(eq=False)
class LandmarkFold:
    """Gives the objectives of the `stages`. `unchanged` has the parent's networks that no phase trains."""

    fold: Fold[LabelledPoints]
    basis: Basis
    card: Card
    stages: Stages
    unchanged: Mapping[str, Exported]

    def __post_init__(self) -> None:
        self.recipe, self.images_read = self.basis.recipe, 0
        self.outlined = [each for each in self.basis.data.outlined if each.subject not in self.fold.held_out_subjects]
        self.unlabelled = self.fold.not_held_out(self.basis.data.unlabelled)
        self._cache, self._seed = SceneCache(self.fold.run.images), self.fold.run.options.seed + self.fold.number
        self._self_labelled: SelfLabelled | None = None
        self._teacher: torch.nn.Module | None = None

    def begin(self, phase: LandmarkPhase) -> None:
        """Make a phase's network ready."""
        stages = self.stages
        if phase.network == LAST_LOOK and all(each.network != LAST_LOOK for each in self._finished_phases):
            assert stages.look
            assert isinstance(stages.placer, ResNetPlacer)
            stages.look.start_from(stages.placer)
        if phase.hard_share and self._teacher is None:
            # Clipped bone looks like metal, so hard windows could undo what the finder knows of implants.
            self._teacher = copy.deepcopy(stages.finder).eval()
            stages.finder.encoder.freeze_stem()

    def objective(self, phase: LandmarkPhase) -> Objective:
        """What the next phase learns."""
        recipe, scheme, window = self.recipe, self.card.scheme, self.card.window
        if phase.network == LAST_LOOK:
            return LookObjective(self._look, self._patches(self.fold.examples_for(phase)), recipe.appearance)
        labelled, outlined, wholes = self._scenes
        if phase.all_labels:
            labelled, wholes = labelled + self._held_out_scenes[0], wholes + self._held_out_scenes[1]
        # Points that the model gave itself without the held-out labels would hold it to what it knew then.
        stale = phase.all_labels and phase.network != FINDER and not (phase.relabel or phase.label_views)
        own = SelfLabelled([], []) if stale else self._own_labels(phase, labelled)
        implants = recipe.implant_share if self.card.knows_implants else 0.0
        if phase.network == FINDER:
            films = own.films + (own.rough_films if phase.hard_share else [])
            return FinderObjective(
                wholes, films, scheme, 2 * implants, phase.hard_share, self._teacher, recipe.appearance
            )
        if recipe.kneel:
            centre = phase.network == "centre"
            scenes = wholes if centre else labelled
            return KneelObjective(window, recipe.kneel, scenes, own.close_ups, recipe.unlabelled_share, centre)
        weights = np.array([_LANDMARK_WEIGHT] * len(scheme.landmarks) + [1.0] * len(scheme.outline))
        mixture = labelled, outlined, own.close_ups, phase.outlined_share
        return PlacerObjective(window, recipe, weights, *mixture, implants, self.stages.symmetry)

    def validate(self) -> None:
        """Collect the fits of the held-out examples, or else of the training ones, and of a few unlabelled images."""
        fold, network, self.validated = self.fold, self.stages.look, self._networks()
        graphs = {name: each.graph for name, each in self.validated.items()}
        model = Model(self.card, graphs, threads=torch.get_num_threads())
        on_trial = (self._look, MeanLook([network], range(self.card.core_count)).on_arrays()) if network else None
        fits = [fit for each in fold.held_out or fold.training if (fit := validate_example(each, model, on_trial))]
        self.held_out_fits, self.training_fits = (fits, []) if fold.held_out else ([], fits)
        self.unlabelled_fits = unlabelled_fits(self.for_calibration if self.held_out_fits else [], model)

    @cached_property
    def for_calibration(self) -> list[Input]:
        """Enough unlabelled images to make up for few held-out ones: those that are least likely to be learnt."""
        inputs = [item for item in self._reading_order[::-1] if structure_count(item) != 0]
        return inputs[: max(ENOUGH_FITS - len(self.fold.held_out), 0)]

    def _networks(self) -> dict[str, Exported]:
        """Both stages as they are now, and any look that is unchanged."""
        trained = [name for name in (FINDER, PLACER) if name not in self.unchanged]
        return {**self.unchanged, **{name: exported(name, [self.stages], self.card) for name in trained}}

    @property
    def _finished_phases(self) -> Sequence[LandmarkPhase]:
        return self.recipe.phase[: len(self.fold.states)]

    @property
    def _look(self) -> Look:
        return planned_look(self.card, self.recipe.look_zoom)

    @cached_property
    def _reading_order(self) -> list[Input]:
        return [self.unlabelled[i] for i in np.random.default_rng(self._seed).permutation(len(self.unlabelled))]

    def _cache_examples(self, examples: Sequence[LabelledPoints]) -> tuple[list[Scene], list[Scene]]:
        return cache_examples(examples, self.card, self._cache, mirror_partners(self.card.scheme, self.recipe.pairs))

    @cached_property
    def _scenes(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        """Close-ups with labels, close-ups with outlines only, and the whole images of both."""
        _log.info("Preparing %d labelled structures.", len(self.fold.training) + len(self.outlined))
        labelled, labelled_wholes = self._cache_examples(self.fold.training)
        outlined, outlined_wholes = self._cache_examples(self.outlined)
        return labelled, outlined, labelled_wholes + outlined_wholes

    @cached_property
    def _held_out_scenes(self) -> tuple[list[Scene], list[Scene]]:
        return self._cache_examples(self.fold.held_out)

    def _patches(self, examples: Sequence[LabelledPoints]) -> list[Patch]:
        patches, count = [], self.card.core_count
        for group in by_image(examples):
            pixels, shapes = bright_square_pixels(group)
            for example, points in zip(group, shapes, strict=True):
                pose = self.card.shapes.pose(points[:count], mirrored=example.mirrored)
                labels = np.where(np.isnan(example.points_px[:count]), np.nan, points[:count])
                patches += cache_patches(pixels, pose, labels, self._look, self._cache)
        return patches

    def _own_labels(self, phase: LandmarkPhase, by_people: Sequence[Scene]) -> SelfLabelled:
        """Self-label anew if the phase asks, else reuse the last labels. Before any, take only known empty images."""
        begun = any(each.relabel or each.label_views for each in (*self._finished_phases, phase))
        labelled = self._self_labelled
        if labelled is None or phase.relabel:
            labelled = self._read_unlabelled(phase, only_empty=not begun)
        if phase.label_views and labelled.candidates:
            rng, until = np.random.default_rng([self._seed, len(self.fold.states)]), self._time_for(_ROUND_SHARE)
            steady = steady_labels(labelled.candidates, self.stages, self.card, phase.label_views, rng, until)
            _log.info("Labelled the close-ups again, and kept %d of %d.", len(steady), len(labelled.candidates))
            labelled = replace(labelled, close_ups=matched(steady, by_people, self.card.window))
        self._self_labelled = labelled if begun else None
        return labelled

    def _read_unlabelled(self, phase: LandmarkPhase, *, only_empty: bool) -> SelfLabelled:
        recipe, fold, process = self.recipe, self.fold, self.fold.run.process
        inputs = self._reading_order[: recipe.most_unlabelled or None][process.rank :: process.world_size]
        if only_empty:
            inputs = [item for item in inputs if phase.network == FINDER and structure_count(item) == 0]
        if not inputs:
            return SelfLabelled([], [])
        if math.isinf(fold.deadline) and not recipe.most_unlabelled:
            # More images than the remaining steps can show would only cost time and disk.
            remaining = recipe.phase[len(fold.states) :]
            inputs = inputs[: sum(each.length(len(fold.training)) * each.batch_size for each in remaining)]
        model = Model(self.card, {name: each.graph for name, each in self._networks().items()}, threads=1)
        # A resumed run does not ask stage 2 if the phase that first read these images could not.
        read_in = max((n for n, each in enumerate((*self._finished_phases, phase)) if each.relabel), default=None)
        placed = PLACER in self.unchanged or any(each.network == PLACER for each in self._finished_phases[:read_in])
        until, threads = self._time_for(_READING_SHARE), torch.get_num_threads()
        labelled = label_images(inputs, model, self._cache, until, boxes_only=not placed, threads=threads)
        self.images_read = max(self.images_read, labelled.read)
        return labelled

    def _time_for(self, share: float) -> float:
        """The monotonic clock once a share of the fold's remaining time has passed."""
        now = time.monotonic()
        return now + share * (self.fold.deadline - now)
