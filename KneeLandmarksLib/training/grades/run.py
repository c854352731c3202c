"""From a table with a graded column to a model folder that gives that grade."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ... import bundled
from ...core.errors import InputError
from ...core.geometry import Floats
from ...core.knee_scheme import KNEE_LANDMARKS
from ...examinations.knee.grade import network_name
from ...examinations.knee.joint_view import BAND
from ...files.grades import KL
from ...inference.model import Model
from ...inference.networks import PLACER, weights_file
from ..distributed import Process, process_group
from ..loop import Schedule, fastest_dtype, fit
from ..machine import memory_format, tuned_for_training
from ..model_folder import Exported
from ..optimiser import Optimiser
from ..quantising import quantise
from ..weights import compact_weights, load_matching, traced_graph
from .calibration import Validation, calibrate, validate
from .examples import Example, Examples, gather
from .folder import check_grade_name, unfinished, write_graded_model
from .labels import GradedColumn, read_graded
from .network import Grader
from .task import GradeTask
from .variation import varied_bands

_WEIGHT_DECAY = 0.1
_FEWEST_STEPS = 100
# The share of the progress bar that finding the joints gets.
_FINDING_SHARE = 0.1
# Of `minutes`, for calibrating and quantising.
_CLOSING_SECONDS = 10.0
# So many knees, of every grade in turn, set the range of the 8-bit values.
_TYPICAL_KNEES = 40


@dataclass(frozen=True)
class _Phase:
    """`passes` is how often a knee is drawn, on average. The learning rate moves between the two `rates`."""

    passes: float
    rates: tuple[float, float]
    paired: bool

    @property
    def batch_size(self) -> int:
        return 16 if self.paired else 32

    @property
    def work(self) -> float:
        return self.passes * (2 if self.paired else 1)


# The default goes on from a grading network. The bundled network began as stage 2's encoder.
_RECIPES = {
    "default": (_Phase(8, (8e-4, 0.0), paired=True),),
    "bundled": (_Phase(18, (4e-3, 1.8e-3), paired=False), _Phase(7, (1.8e-3, 0.0), paired=True)),
}


@dataclass(frozen=True)
class Outcome:
    """The new model's identity, its column in results, how many knees it `learnt` from, and what was unusable."""

    model: str
    column: str
    learnt: int
    left_out: tuple[tuple[Path, str], ...]
    validation: Validation


def train_grades(
    table: Path,
    column: str,
    out: Path,
    *,
    model: Path | None = None,
    unlabelled: Sequence[Path] = (),
    recipe: str = "default",
    minutes: float | None = None,
    device: str | None = None,
    seed: int = 0,
    progress: Callable[..., None] = lambda done, total, **extra: None,
) -> Outcome:
    """Write `out`: a copy of `model` (by default the bundled one) that also gives the grade in a table's `column`.

    The same call continues a run that was stopped. `unlabelled` images teach the network to give a knee one grade
    however its film looks. `minutes` shortens the run if need be. `progress` gets thousandths done, 1000 and, by
    keyword, the `loss`.
    """
    deadline = None if minutes is None else time.monotonic() + 60 * minutes - _CLOSING_SECONDS
    if recipe not in _RECIPES:
        raise InputError(f"The recipe for a grade is one of {', '.join(_RECIPES)}; got {recipe!r}.")
    model, graded = model or bundled.MODEL, read_graded(table, column)
    finder = Model.load(model, threads=torch.get_num_threads())
    if not finder.scheme.has(KNEE_LANDMARKS):
        raise InputError(f"The model in {model} does not place the knee's 16 landmarks, which a grade is read by.")
    check_grade_name(graded, finder.scheme)

    with tuned_for_training(), process_group(device) as process:
        if process.world_size > 1:
            raise InputError("A grade is trained by one process. Run the command without torchrun.")
        with unfinished(out) as work:
            finding = _part_of(progress, 0, _FINDING_SHARE)
            examples = gather(graded, unlabelled, finder, work, seed=seed, report=finding)
            torch.manual_seed(seed)
            bands = _typical_bands(examples.training, seed)
            network = _starting_network(graded, model, anew=recipe == "bundled")
            stem = work / hashlib.sha256(repr((examples.digest, finder.identity, recipe, seed)).encode()).hexdigest()
            _train(network, examples, _RECIPES[recipe], process, stem, seed, deadline, progress)
            calibrate(network.cpu(), examples.held_out)
            graph = traced_graph(network, {"band": torch.rand(1, 1, *BAND.shape)}, ["logits"])
            graph = quantise(graph, list(bands[:, None, None]))
            validation = validate(graph, examples.held_out)
            counts = {"graded": len(examples.training), "unlabelled": len(examples.ungraded)}
            about = {"recipe": recipe, "seed": seed, "training_data": counts, "validation": asdict(validation)}
            card = write_graded_model(Exported(graph, compact_weights(network)), graded, about, model, out)
    return Outcome(card.identity, f"{graded.name}_grade", len(examples.training), examples.left_out, validation)


def _train(
    network: Grader,
    examples: Examples,
    phases: Sequence[_Phase],
    process: Process,
    stem: Path,
    seed: int,
    deadline: float | None,
    progress: Callable[..., None],
) -> None:
    """Go through the phases, or through what the checkpoints beside `stem` say is left of them."""
    network.to(process.device, memory_format=memory_format(process.device))  # type: ignore[call-overload]
    optimiser = Optimiser(network, weight_decay=_WEIGHT_DECAY, dtype=fastest_dtype(process.device))
    work = np.cumsum([0, *(phase.work for phase in phases)])
    ends = np.interp(work, (0, work[-1]), (_FINDING_SHARE, 1))
    for number, phase in enumerate(phases):
        steps = max(math.ceil(phase.passes * len(examples.training) / phase.batch_size), _FEWEST_STEPS)
        seconds = deadline and max((deadline - time.monotonic()) * phase.work / (work[-1] - work[number]), 1.0)
        fit(
            optimiser,
            GradeTask(examples, network.grades.out_features, paired=phase.paired),
            Schedule(steps, phase.rates, phase.batch_size, (seed, number), seconds, ends_early=True),
            process,
            stem.with_suffix(f".{number}.safetensors"),
            _part_of(progress, ends[number], ends[number + 1]),
        )


def _part_of(progress: Callable[..., None], start: float, end: float) -> Callable[..., None]:
    """Takes the share that is done of one part of the run."""
    return lambda done, **extra: progress(int(1000 * (start + done * (end - start))), 1000, **extra)


def _typical_bands(examples: Sequence[Example], seed: int) -> Floats:
    """(N, rows, columns): both looks at some knees of every grade."""
    rng = np.random.default_rng(seed)
    ranks = np.array([each.rank for each in examples])
    chances = 1 / np.bincount(ranks)[ranks]
    chosen = rng.choice(len(examples), min(_TYPICAL_KNEES, len(examples)), replace=False, p=chances / chances.sum())
    return np.concatenate([varied_bands(examples[index].view, rng, (False, True)) for index in chosen])


def _starting_network(graded: GradedColumn, model: Path, *, anew: bool) -> Grader:
    """The model's KL network, with a new last layer for any other grade; or, `anew`, stage 2's encoder."""
    network = Grader(len(graded.scale))
    # Version 0.2.0 kept no weights of a user's own KL network, so the bundled one stands in for those.
    own, shipped = (weights_file(folder, network_name(KL)) for folder in (model, bundled.MODEL))
    start = weights_file(bundled.MODEL, PLACER) if anew else own if own.exists() else shipped
    load_matching(network, start, only_encoder=anew)
    if graded.name != KL:
        network.grades.reset_parameters()
    return network
