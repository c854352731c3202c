"""What the runner needs of a task: examples, networks, an objective for each phase, and an export."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ...files.inputs import Input
from ...inference.card import Card
from ..model_folder import Exported
from ..recipe import Phase, Recipe
from .checkpoints import PhaseState
from .examples import AnyExample, digest, held_out_subjects
from .optimiser import Optimiser
from .page import Summary
from .run import Run

Batch = dict[str, Tensor]


class Objective(ABC):
    """What one phase learns: random batches, and a network's loss on them.

    Each worker process gets a pickled copy, so large images belong in `Run.images` and not in the objective itself.
    """

    @abstractmethod
    def batch(self, rng: np.random.Generator, size: int) -> Mapping[str, ArrayLike]:
        """A batch of `size` draws, as arrays or lists of them by name. All that is random must come from `rng`."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """The loss on a batch, whose arrays are now float32 tensors on the network's device.

        It must move no value between the CPU and the device, and pick none by a mask: either would stall a GPU.
        """


@dataclass(eq=False)
class Fold(Generic[AnyExample]):
    """One split of the examples, and the networks that are trained on it. A run has one, unless it cross-validates.

    `number` counts from 0, and `deadline` is on the monotonic clock. `states` has each finished phase's losses, `kept`
    a copy of the network after each phase with `keep`, and `validation` the figures from `Task.validate`.
    """

    run: Run
    number: int
    training: Sequence[AnyExample]
    held_out: Sequence[AnyExample]
    deadline: float = np.inf
    networks: dict[str, nn.Module] = field(default_factory=dict)
    states: list[PhaseState] = field(default_factory=list)
    kept: list[nn.Module] = field(default_factory=list)
    validation: Mapping[str, Any] = field(default_factory=dict)

    @property
    def held_out_subjects(self) -> set[str]:
        """The subjects of the held-out examples."""
        return {example.subject for example in self.held_out}

    def not_held_out(self, inputs: Iterable[Input]) -> list[Input]:
        """The unlabelled images that this fold may learn from: none that is held out, or whose subject is."""
        subjects, images = self.held_out_subjects, {example.image for example in self.held_out}
        return [item for item in inputs if item.subject not in subjects and item.path not in images]

    def examples_for(self, phase: Phase) -> list[AnyExample]:
        """The examples that a phase may learn from."""
        return [*self.training, *(self.held_out if phase.all_labels else ())]


@dataclass(frozen=True)
class Export:
    """A new model: its card, the networks that were trained, and the model folder `base` that has the others.

    The runner names the card after its folder, and notes in it how each of `networks` was trained. `summary` is for
    the run's pages. An ensemble's `members`, one for each fold, are written to `fold-1` and so on in its folder.
    """

    card: Card
    networks: Mapping[str, Exported]
    base: Path | None = None
    summary: Summary = field(default_factory=Summary)
    members: Sequence[Export] = ()


class Task(ABC, Generic[AnyExample]):
    """Something to learn. A task sets `recipe` and has the four abstract methods; the others suit most as they are.

    With several `folds`, each subject is held out of one. A time limit stretches or shortens the recipe's phases,
    but never stretches those of a task that `ends_early`. A task that `keeps_checkpoints` can be run again with
    further phases, and then trains only those.
    """

    recipe: Recipe
    folds = 1
    ends_early = False
    keeps_checkpoints = False

    @abstractmethod
    def examples(self, run: Run) -> Sequence[AnyExample]:
        """All that is labelled, outside any test split."""

    @abstractmethod
    def networks(self, fold: Fold[AnyExample]) -> dict[str, nn.Module]:
        """The networks with their starting weights, by the names that phases give. The runner moves them."""

    @abstractmethod
    def objective(self, fold: Fold[AnyExample], phase: Any) -> Objective:
        """What one of the recipe's phases learns. The fold's networks are as the phases before it left them."""

    @abstractmethod
    def export(self, folds: Sequence[Fold[AnyExample]]) -> Export:
        """The model of the trained folds. Their networks are on the CPU."""

    def validate(self, fold: Fold[AnyExample]) -> Mapping[str, Any]:
        """Figures on the held-out examples, for the card. They are taken before any phase with `all_labels`."""
        return {}

    def held_out_subjects(self, examples: Sequence[AnyExample], seed: int) -> list[set[str]]:
        """The subjects that each fold does not learn from."""
        recipe = self.recipe
        return held_out_subjects(examples, recipe.validation_share, seed, recipe.fewest_held_out, self.folds)

    def begin(self, fold: Fold[AnyExample], phase: Any) -> None:
        """Make a phase's network ready, as by freezing layers. A resumed run does this for finished phases too."""
        return

    def optimiser(self, network: nn.Module, phase: Any) -> Optimiser:
        """What applies a phase's gradients."""
        return Optimiser(network, weight_decay=self.recipe.weight_decay)

    def relative_cost(self, phase: Any) -> float:
        """The work for one draw of a phase, in any unit. It shares out the time and the progress bar."""
        return 1.0

    def validation_seconds(self, fold: Fold[AnyExample]) -> float:
        """What a time limit must leave for `validate`."""
        return 0.0

    def fingerprint(self, fold: Fold[AnyExample]) -> str:
        """What a checkpoint depends on, beside the recipe, the seed and the split. If it changes, a run starts anew."""
        return digest(fold.training, fold.held_out)
