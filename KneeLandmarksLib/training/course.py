"""The phases of a recipe, one after another, within the time allowed."""

from __future__ import annotations

import hashlib
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..detection.card import Card
from ..detection.proposals import CLOSE_LOOK
from .dataset import Dataset
from .finder_task import FinderTask
from .layout import shelve
from .loop import Task, fit
from .placer_task import PlacerTask
from .recipe import Phase, Recipe
from .scenes import Shelf
from .self_labelling import SelfLabelled, label_images
from .stages import Stages
from .weights import load_checkpoint

_log = logging.getLogger(__name__)

_LANDMARK_WEIGHT = 2.0
_SELF_LABELLING_SHARE = 0.1
# Time kept back for exporting the networks and validating them.
_CLOSING_SECONDS = 6.0
_SECONDS_PER_VALIDATION = 0.3


class Course:
    """Trains `stages` in place. Creating one caches the labelled images."""

    def __init__(self, recipe: Recipe, data: Dataset, card: Card, stages: Stages, shelf: Shelf, seed: int) -> None:
        self._recipe, self._data, self._card, self._stages, self._shelf = recipe, data, card, stages, shelf
        self._seed = seed
        _log.info("Preparing %d labelled images.", len(data.training) + len(data.outlined))
        self._labelled, labelled_wholes = shelve(data.training, card.scheme, card.shapes, card.window, shelf)
        self._outlined, outlined_wholes = shelve(data.outlined, card.scheme, card.shapes, card.window, shelf)
        self._wholes = labelled_wholes + outlined_wholes
        self._self_labelled: SelfLabelled | None = None

    def follow(self, checkpoints: Path, fingerprint: str, deadline: float, progress: Callable[..., None]) -> None:
        """Run every phase that `checkpoints` does not hold complete. `deadline` is on the monotonic clock."""
        phases = self._recipe.phases
        costs = np.array([self._cost(phase) for phase in phases])
        deadline -= _CLOSING_SECONDS + _SECONDS_PER_VALIDATION * len(self._data.validation)

        def report(index: int, share: float, loss: float) -> None:
            progress(int(1000 * (costs[:index].sum() + share * costs[index]) / costs.sum()), 1000, loss=round(loss, 3))

        for index, phase in enumerate(phases):
            fingerprint = hashlib.sha256(f"{fingerprint}{phase}".encode()).hexdigest()
            checkpoint = checkpoints / f"{index + 1}-{phase.network}-{fingerprint[:10]}.safetensors"
            network = getattr(self._stages, phase.network)
            done = load_checkpoint(network, checkpoint)[1] if checkpoint.exists() else 0.0
            if done >= 1:
                continue
            _log.info("Phase %d of %d: the %s.", index + 1, len(phases), phase.network)
            task = self._task(phase, deadline)
            left = (1 - done) * costs[index]
            seconds = (deadline - time.monotonic()) * left / (left + costs[index + 1 :].sum())
            fit(
                network,
                task,
                phase,
                checkpoint=checkpoint,
                seed=(self._seed, index),
                weight_decay=self._recipe.weight_decay,
                seconds=max(seconds, 1e-3) if math.isfinite(seconds) else None,
                report=partial(report, index),
            )

    def _cost(self, phase: Phase) -> float:
        window = self._card.window if phase.network == "placer" else CLOSE_LOOK
        return phase.steps * phase.batch_size * window.columns * window.rows

    def _task(self, phase: Phase, deadline: float) -> Task:
        recipe, scheme = self._recipe, self._card.scheme
        extra = self._unlabelled(phase, deadline)
        implant_share = recipe.implant_share if self._card.knows_implants else 0.0
        if phase.network == "finder":
            return FinderTask(self._wholes, extra.films, scheme.sided, 2 * implant_share)
        return PlacerTask(
            self._card.window,
            np.array([_LANDMARK_WEIGHT] * len(scheme.landmarks) + [1.0] * len(scheme.outline)),
            self._labelled,
            self._outlined,
            extra.close_ups,
            recipe.jitter,
            phase.outlined_share,
            recipe.unlabelled_share,
            recipe.equivariance_weight,
            implant_share,
        )

    def _unlabelled(self, phase: Phase, deadline: float) -> SelfLabelled:
        """Fresh labels if the phase asks for them, else the latest. Before any, only the images known to be empty."""
        inputs = self._data.unlabelled
        if not phase.relabel:
            if self._self_labelled:
                return self._self_labelled
            inputs = tuple(item for item in inputs if item.columns.get("knees", "").strip() == "0")
            if phase.network == "placer":
                inputs = ()
        if not inputs:
            return SelfLabelled([], [])
        now = time.monotonic()
        shuffled = [inputs[i] for i in np.random.default_rng(self._seed).permutation(len(inputs))]
        model = self._stages.model(self._card)
        labelled = label_images(shuffled, model, self._shelf, now + _SELF_LABELLING_SHARE * (deadline - now))
        if phase.relabel:
            self._self_labelled = labelled
        return labelled
