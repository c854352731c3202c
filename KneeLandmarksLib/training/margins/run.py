"""From results folders to a model folder with its own margin network."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ... import bundled
from ...core.errors import InputError
from ...inference.card import read_card
from ...inference.networks import weights_file
from ...measurement.networks import MARGIN_NETWORK, SURROUNDINGS_NETWORK
from ...measurement.views import COMPARTMENT, standardised
from ..distributed import Process
from ..loop import Schedule, Task, fit
from ..model_folder import Exported, write_model
from ..optimiser import Optimiser
from ..weights import compact_weights, load_compact
from .examples import Example, read_examples, read_findings
from .export import margin_graph, surroundings_graph
from .fitting import MarginTask
from .network import MarginNetwork
from .samples import BEARING, ROW_MM, STORED, Sample
from .surroundings import SurroundingsNetwork, SurroundingsTask

_BATCH = 16
# The learning rate from random weights, and from trained ones.
_RATE_ANEW, _RATE_FURTHER = 3e-3, 5e-4
# The last part of the time is spent at a tenth of the rate, with batch normalisation's statistics held.
_SETTLING_SHARE = 0.2
_SURROUNDINGS_SHARE = 0.25
_HELD_OUT_SHARE = 0.15
# However few they are, reviewed compartments get this share of the draws, and real hardware and children that one.
_REVIEWED_SHARE, _REAL_FINDINGS_SHARE = 0.5, 0.12


@dataclass(frozen=True)
class Outcome:
    """The new model's identity, what it learned from, and the mean error of the gap on the held-out compartments.

    The errors are in mm of a typical knee, and None if nothing was held out. They are against reviewed margins if any
    were held out, as `held_out_reviewed` says; else against the margins that the results already had.
    """

    model: str
    compartments: int
    reviewed: int
    held_out: int
    held_out_reviewed: bool
    error_before_mm: float | None
    error_after_mm: float | None


def train_margins(
    results: Sequence[Path],
    out: Path,
    *,
    model: Path | None = None,
    findings: Path | None = None,
    anew: bool = False,
    minutes: float = 10.0,
    seed: int = 0,
    progress: Callable[..., None] = lambda done, total, **extra: None,
) -> Outcome:
    """Write `out`: a copy of `model` (by default the bundled one) with a margin network trained on `results`.

    Training goes on from the model's own network or, with `anew`, starts from random weights. With a table of
    `findings` (`image`, `hardware`, `growth_plates`), the network for the joint's surroundings is trained too.
    """
    model = model or bundled.MODEL
    card = read_card(model)
    if not card.scheme.outline:
        raise InputError(f"The model in {model} has no outline, without which no margins can be found.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Choose a new folder for the model.")
    examples = list(read_examples(results, read_findings(findings) if findings else {}))
    if findings and not any(example.listed for example in examples):
        raise InputError(f"{findings} names no image of these results that has a knee.")
    learned, held_out = _split([example for example in examples if example.samples], seed)
    if not learned:
        raise InputError("These results have no knee with margins that is `ok` or has been accepted.")
    held_out = [example for example in held_out if example.reviewed] or held_out
    samples, held_samples = ([sample for each in part for sample in each.samples] for part in (learned, held_out))
    reviewed = np.array([example.reviewed for example in learned for _ in example.samples])

    torch.manual_seed(seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        trainer = _Trainer(Path(scratch), 60 * minutes, seed, progress)
        rate, share = _RATE_ANEW if anew else _RATE_FURTHER, 1 - _SURROUNDINGS_SHARE * bool(findings)
        network = MarginNetwork()
        load_compact(network, weights_file(card.folder_of(MARGIN_NETWORK, model), MARGIN_NETWORK))
        before_mm = gap_error_mm(network, held_samples)
        network, chances = MarginNetwork() if anew else network, _chances(reviewed, _REVIEWED_SHARE)
        trainer.train(network, MarginTask(samples, chances), (rate, rate / 10), share * (1 - _SETTLING_SHARE))
        trainer.train(network, MarginTask(samples, chances, settling=True), (rate / 10, 0), share * _SETTLING_SHARE)
        trained = {MARGIN_NETWORK: Exported(margin_graph(network), compact_weights(network))}
        if findings:
            other, joints = SurroundingsNetwork(), [example.joint for example in examples]
            if not anew:
                load_compact(other, weights_file(card.folder_of(SURROUNDINGS_NETWORK, model), SURROUNDINGS_NETWORK))
            chances = _chances(np.array([1 in joint.findings for joint in joints]), _REAL_FINDINGS_SHARE)
            trainer.train(other, SurroundingsTask(joints, chances), (rate, 0), 1 - share)
            trained[SURROUNDINGS_NETWORK] = Exported(surroundings_graph(other), compact_weights(other))
    card = write_model(replace(card, name=out.resolve().name), out, trained, base=model)
    counts = len(samples), int(reviewed.sum()), len(held_samples), any(example.reviewed for example in held_out)
    return Outcome(card.identity, *counts, before_mm, gap_error_mm(network, held_samples))


@dataclass
class _Trainer:
    """Phases of training that share `seconds` and one progress bar."""

    scratch: Path
    seconds: float
    seed: int
    progress: Callable[..., None]
    phases: int = 0
    done: float = 0.0

    def train(self, network: nn.Module, task: Task, rates: tuple[float, float], share: float) -> None:
        def report(done: float, **extra: float) -> None:
            self.progress(round(1000 * (self.done + share * done)), 1000, **extra)

        optimiser = Optimiser(network, weight_decay=0.02, dtype=torch.float32, fewest_channels=16)
        schedule = Schedule(1000, rates, _BATCH, (self.seed, self.phases), share * self.seconds)
        fit(optimiser, task, schedule, Process(torch.device("cpu")), self.scratch / f"phase{self.phases}", report)
        self.phases, self.done = self.phases + 1, self.done + share


def _split(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Those to learn from and those to hold out, by image. Reviewed images and others give the same share."""
    rng, held = np.random.default_rng(seed), set()
    reviewed = {example.picture for example in examples if example.reviewed}
    for pictures in (reviewed, {example.picture for example in examples} - reviewed):
        held |= set(rng.permutation(sorted(pictures))[: int(_HELD_OUT_SHARE * len(pictures))])
    return [each for each in examples if each.picture not in held], [each for each in examples if each.picture in held]


def _chances(favoured: np.ndarray, share: float) -> np.ndarray:
    """Equal chances, except that the `favoured` get at least `share` between them."""
    if not 0 < favoured.mean() < share:
        return np.full(len(favoured), 1 / len(favoured))
    return np.where(favoured, share / favoured.sum(), (1 - share) / (~favoured).sum())


@torch.no_grad()
def gap_error_mm(network: MarginNetwork, samples: Sequence[Sample]) -> float | None:
    """The mean error of the gap over the weight-bearing part of stored samples. None without any."""
    top, left = (STORED.rows - COMPARTMENT.rows) // 2, (STORED.columns - COMPARTMENT.columns) // 2
    errors = []
    for sample in samples:
        view = standardised(sample.view[top:-top, left:-left].astype(np.float32))
        rows = network.eval()(torch.from_numpy(view[None, None]), torch.tensor([float(sample.lateral)]))[0][0].numpy()
        gap, true_gap = np.repeat(rows[1] - rows[0], 2), (sample.curves[1] - sample.curves[0])[left:-left]
        errors.append(np.abs(gap.clip(0) - true_gap.clip(0))[BEARING])
    return round(float(np.nanmean(errors)) * ROW_MM, 3) if errors else None
