"""The task that gives a model a margin network of its own, trained on results folders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ... import bundled
from ...core.errors import InputError
from ...inference.card import read_card
from ...inference.networks import weights_file
from ...measurement.networks import MARGIN_NETWORK, SURROUNDINGS_NETWORK
from ...measurement.views import COMPARTMENT, SURROUNDINGS, standardised
from ..model_folder import Exported
from ..recipe import Appearance, Phase, Recipe
from ..runner.examples import digest
from ..runner.optimiser import Optimiser
from ..runner.page import Summary
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from ..transforms.compartments import BEARING, ROW_MM, STORED
from ..weights import compact_weights, load_matching, traced_graph, with_half_kernels
from .examples import MeasuredKnee, read_examples, read_findings
from .network import MarginNetwork
from .objective import MarginObjective
from .own_labels import with_own_labels
from .surroundings import SurroundingsNetwork, SurroundingsObjective

# However few they are, reviewed compartments get this share of the draws, and real hardware and children that one.
_REVIEWED_SHARE, _REAL_FINDINGS_SHARE = 0.5, 0.12
_PHANTOM_SHARE, _PHANTOM_SHARE_SETTLING = 0.2, 0.4
# No film is clipped here, since that is a fault which the network must name.
_OTHER_HOSPITALS = Appearance(
    gamma_share=0.6,
    gamma_sd=0.45,
    window_share=0.25,
    shading_share=0.0,
    sharpening_share=0.3,
    sharpening=1.3,
    equalising_share=0.28,
    coarse_share=0.35,
    noise_share=0.6,
    noise_sd=0.04,
)
# For each network: its class, the shapes of its graph's inputs, and the names of its outputs.
_NETWORKS: dict[str, tuple[type[nn.Module], dict[str, tuple[int, ...]], list[str]]] = {
    MARGIN_NETWORK: (
        MarginNetwork,
        {"views": (2, 1, COMPARTMENT.rows, COMPARTMENT.columns), "lateral": (2,)},
        ["rows", "spreads", "errors", "faults"],
    ),
    SURROUNDINGS_NETWORK: (
        SurroundingsNetwork,
        {"views": (1, 1, SURROUNDINGS.rows, SURROUNDINGS.columns)},
        ["findings"],
    ),
}


@dataclass(frozen=True)
class MarginRecipe(Recipe):
    """`anew` starts from random weights, and not from the model's own networks."""

    networks = tuple(_NETWORKS)
    shipped = Path(__file__).with_name("recipes")

    weight_decay: float = 0.02
    appearance: Appearance = _OTHER_HOSPITALS
    anew: bool = False


class MarginTask(Task[MeasuredKnee]):
    """Trains the margin network of the model in the folder `model`, by default the bundled one.

    With a table of `findings` (`image`, `hardware`, `growth_plates`), that for the joint's surroundings is trained too.
    """

    recipe: MarginRecipe

    def __init__(
        self, results: Sequence[Path], recipe: MarginRecipe, model: Path | None = None, findings: Path | None = None
    ) -> None:
        self._results, self._base, self._table = results, model or bundled.MODEL, findings
        self._card, self._labelled = read_card(self._base), dict[MeasuredKnee, MeasuredKnee]()
        if not self._card.scheme.outline:
            raise InputError(f"The model in {model} has no outline, without which no margins can be found.")
        if not recipe.trains(MARGIN_NETWORK):
            raise InputError(f"The recipe {recipe.name} has no phase of the network {MARGIN_NETWORK}.")
        self.recipe = replace(recipe, phase=tuple(p for p in recipe.phase if findings or p.network == MARGIN_NETWORK))

    def examples(self, run: Run) -> Sequence[MeasuredKnee]:
        findings = read_findings(self._table) if self._table else {}
        knees = list(read_examples(self._results, findings, run))
        if self._table and not any(knee.image.resolve() in findings for knee in knees):
            raise InputError(f"{self._table} names no image of these results that has a knee.")
        if not _compartments(knees):
            raise InputError("These results have no knee with margins that is fit to learn from. Review some first.")
        return knees

    def held_out_subjects(self, examples: Sequence[MeasuredKnee], seed: int) -> list[set[str]]:
        """Hold out only subjects with a usable compartment, since no others can test the network."""
        return super().held_out_subjects([knee for knee in examples if knee.sides], seed)

    def networks(self, fold: Fold) -> dict[str, nn.Module]:
        names = [name for name in _NETWORKS if self.recipe.trains(name)]
        return {name: _NETWORKS[name][0]() if self.recipe.anew else self._starting_network(name) for name in names}

    def objective(self, fold: Fold[MeasuredKnee], phase: Phase) -> Objective:
        knees, appearance = fold.examples_for(phase), self.recipe.appearance
        if phase.network == SURROUNDINGS_NETWORK:
            chances = _chances([1 in knee.findings for knee in knees], _REAL_FINDINGS_SHARE)
            return SurroundingsObjective(knees, chances, appearance)
        teacher, rng = self._starting_network(MARGIN_NETWORK), np.random.default_rng(0)
        for knee in knees:
            self._labelled[knee] = self._labelled.get(knee) or with_own_labels(knee, teacher, rng)
        compartments = _compartments([self._labelled[knee] for knee in knees])
        chances = _chances([knee.reviewed for knee, _ in compartments], _REVIEWED_SHARE)
        phantom_share = _PHANTOM_SHARE_SETTLING if phase.settling else _PHANTOM_SHARE
        return MarginObjective(compartments, chances, appearance, phantom_share)

    def optimiser(self, network: nn.Module, phase: Phase) -> Optimiser:
        return Optimiser(network, weight_decay=self.recipe.weight_decay, fewest_channels=16)

    def fingerprint(self, fold: Fold) -> str:
        return digest(super().fingerprint(fold), self._card.identity)

    def validate(self, fold: Fold[MeasuredKnee]) -> Mapping[str, Any]:
        """The errors are against reviewed margins if any are held out; else against those that the results had."""
        reviewed = [knee for knee in fold.held_out if knee.reviewed and knee.sides]
        held_out, learnt = reviewed or fold.held_out, _compartments(fold.training)
        return {
            "compartments": len(learnt),
            "reviewed": sum(knee.reviewed for knee, _ in learnt),
            "held_out": len(_compartments(held_out)),
            "held_out_reviewed": bool(reviewed),
            "error_before_mm": gap_error_mm(self._starting_network(MARGIN_NETWORK), held_out),
            "error_after_mm": gap_error_mm(fold.networks[MARGIN_NETWORK], held_out),
        }

    def export(self, folds: Sequence[Fold]) -> Export:
        (fold,), networks = folds, {}
        for name, network in fold.networks.items():
            _, shapes, outputs = _NETWORKS[name]
            graph = traced_graph(network, {key: torch.rand(shape) for key, shape in shapes.items()}, outputs)
            networks[name] = Exported(with_half_kernels(graph).SerializeToString(), compact_weights(network))
        held = fold.validation
        reference = "reviewed margins" if held["held_out_reviewed"] else "the results' own margins"
        sentences = [
            f"It learnt from {held['compartments']} compartments, of which {held['reviewed']} were reviewed.",
            f"On {held['held_out']} compartments of held-out subjects, the gap differs from {reference} by "
            f"{held['error_after_mm']} mm on average; before training, by {held['error_before_mm']} mm."
            if held["held_out"]
            else "There were too few subjects to hold any out, so nothing shows that the new network is better.",
        ]
        return Export(self._card, networks, self._base, Summary(sentences))

    def _starting_network(self, name: str) -> nn.Module:
        load_matching(network := _NETWORKS[name][0](), weights_file(self._card.folder_of(name, self._base), name))
        return network


def _compartments(knees: Sequence[MeasuredKnee]) -> list[tuple[MeasuredKnee, int]]:
    return [(knee, side) for knee in knees for side in knee.sides]


def _chances(favoured: Sequence[bool], share: float) -> np.ndarray:
    """Equal chances, except that the `favoured` get at least `share` between them."""
    count, total = sum(favoured), len(favoured)
    if not 0 < count < share * total:
        return np.full(total, 1 / total)
    return np.where(favoured, share / count, (1 - share) / (total - count))


@torch.no_grad()
def gap_error_mm(network: nn.Module, knees: Sequence[MeasuredKnee]) -> float | None:
    """The gap's mean error over the weight-bearing part, in mm of a typical knee. None without a usable compartment."""
    top, left = (STORED.rows - COMPARTMENT.rows) // 2, (STORED.columns - COMPARTMENT.columns) // 2
    errors, as_tensor = [], next(network.parameters()).new_tensor
    for knee, side in _compartments(knees):
        stored = knee.compartment(side)
        view = standardised(stored.view[top:-top, left:-left])
        rows = network.eval()(as_tensor(view[None, None]), as_tensor([side]))[0][0].cpu().numpy()
        gap, true_gap = np.repeat(rows[1] - rows[0], 2), (stored.curves[1] - stored.curves[0])[left:-left]
        errors.append(np.abs(gap.clip(0) - true_gap.clip(0))[BEARING])
    return round(float(np.nanmean(errors)) * ROW_MM, 3) if errors else None
