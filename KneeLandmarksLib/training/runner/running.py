"""Runs any task: splits it by subject, takes it through its phases in the time allowed, and writes its model."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ... import __version__
from ...inference.card import Card
from ..folders import CASES_PAGE, PAGE, Folders
from ..model_folder import write_model
from ..transforms.appearance import check_appearance
from .batches import Workers
from .checkpoints import load_checkpoint, read_state
from .devices import memory_format, training_process
from .examples import digest
from .loop import Length, Loop
from .page import write_pages
from .run import Options, Run
from .task import Export, Fold, Task

_log = logging.getLogger(__name__)

# Of a time limit, for exporting each fold's networks and writing the pages.
_CLOSING_SECONDS = 6.0


def run_task(task: Task, out: Path, options: Options) -> Card | None:
    """Train a task, and write its model to the folder `out`. The same call resumes a run that was stopped.

    Gives the new model's card. Under `torchrun`, all processes but the first give None.
    """
    folders = Folders.of(out, options.private)
    check_appearance(task.recipe.appearance)
    with (
        training_process(options.device, options.workers, options.threads) as process,
        folders.in_use(process.rank, continued=options.continued) as images,
    ):
        process.wait_for_all()
        with closing(Workers(process, images)) as workers:
            folds = _train_folds(task, Run(options, folders, process, images), workers)
        # No process may still be reading a checkpoint when the first one deletes it.
        process.wait_for_all()
        if not process.is_main:
            return None
        export, name = task.export(folds), out.resolve().name
        for number, member in enumerate(export.members, 1):
            _write(task, member, folds[number - 1 : number], out / f"fold-{number}", f"{name}-fold-{number}")
        card = _write(task, export, folds, out, name)
        networks = [phase.network for phase in task.recipe.phase]
        curves = [[state.losses for state in fold.states] for fold in folds]
        write_pages(out / PAGE, folders.private / CASES_PAGE, card, networks, curves, export.summary)
        if not task.keeps_checkpoints:
            folders.forget_checkpoints()
    return card


def _train_folds(task: Task, run: Run, workers: Workers) -> list[Fold]:
    """Train each fold in turn, in an equal share of the time."""
    examples, options, device, folds = task.examples(run), run.options, run.process.device, []
    for number, held in enumerate(task.held_out_subjects(examples, options.seed)):
        training, held_out = ([each for each in examples if (each.subject in held) == out] for out in (False, True))
        now = time.monotonic()
        deadline = now + (options.time_after(options.minutes) - now) / (task.folds - number) - _CLOSING_SECONDS
        folds.append(fold := Fold(run, number, training, held_out, deadline))
        torch.manual_seed(options.seed + number)
        fold.networks = task.networks(fold)
        for network in fold.networks.values():
            network.eval().to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        _train_phases(task, fold, workers)
        for network in (*fold.networks.values(), *fold.kept):
            network.cpu()
    return folds


def checkpoints_of(task: Task, fold: Fold) -> list[Path]:
    """Each phase's checkpoint. Its name stands for all that came before, so later phases may change freely."""
    settings, paths = [value for name, value in vars(task.recipe).items() if name not in ("name", "phase")], []
    key = digest(settings, fold.run.options.seed, sorted(fold.held_out_subjects), task.fingerprint(fold))
    for number, phase in enumerate(task.recipe.phase, 1):
        key = digest(key, phase)
        paths.append(fold.run.folders.checkpoints / f"{number}-{phase.network}-{key[:10]}.safetensors")
    return paths


def _train_phases(task: Task, fold: Fold, workers: Workers) -> None:
    """Run every phase that the checkpoints do not hold complete, and validate before any held-out label is learnt."""
    run, options, phases = fold.run, fold.run.options, task.recipe.phase
    steps = [phase.length(len(fold.training)) for phase in phases]
    costs = np.array([phase.batch_size * task.relative_cost(phase) for phase in phases]) * steps
    unseen = sum(not phase.all_labels for phase in phases)

    def report(index: int, share: float, **fields: float) -> None:
        done = (fold.number + (costs[:index].sum() + share * costs[index]) / costs.sum()) / task.folds
        run.report(done, fold=fold.number + 1, phase=index + 1, network=phases[index].network, **fields)

    def train(index: int, checkpoint: Path) -> None:
        task.begin(fold, phase := phases[index])
        network, state = fold.networks[phase.network], read_state(checkpoint)
        if state.done >= 1:
            load_checkpoint(checkpoint, network)
        else:
            also = ", with the held-out labels too" * phase.all_labels
            also += f", from its checkpoint at {100 * state.done:.0f} %" * bool(state.done)
            _log.info("Phase %d of %d: the %s%s.", index + 1, len(phases), phase.network, also)
            objective, left = task.objective(fold, phase), (1 - state.done) * costs[index]
            spare_s = fold.deadline - task.validation_seconds(fold) * (index < unseen) - time.monotonic()
            seconds = max(spare_s * left / (left + costs[index + 1 :].sum()), 1e-3)
            length = Length(steps[index], seconds, task.ends_early, options.time_after(options.pause_minutes))
            seed, optimiser = (options.seed + fold.number, index), task.optimiser(network, phase)
            loop = Loop(optimiser, objective, phase, length, seed, run.process, workers, checkpoint)
            state = loop.run(partial(report, index))
        fold.states.append(state)
        if phase.keep:
            fold.kept.append(copy.deepcopy(network))

    checkpoints = list(enumerate(checkpoints_of(task, fold)))
    for index, checkpoint in checkpoints[:unseen]:
        train(index, checkpoint)
    if run.process.is_main:
        with torch.no_grad():
            fold.validation = task.validate(fold)
    for index, checkpoint in checkpoints[unseen:]:
        train(index, checkpoint)


def _write(task: Task, export: Export, folds: Sequence[Fold], out: Path, name: str) -> Card:
    """Write a model folder, whose card tells under `training` how each trained network came about, in order."""
    facts = {
        "made_with": f"KneeLandmarks {__version__}",
        "recipe": task.recipe.name,
        "seed": folds[0].run.options.seed,
        "steps": sum(len(state.losses) for fold in folds for state in fold.states),
        "examples": len(folds[0].training),
        "subjects": len({example.subject for example in folds[0].training}),
        "held_out_subjects": sum(len(fold.held_out_subjects) for fold in folds),
        "validation": [dict(fold.validation) for fold in folds],
        "summary": " ".join(export.summary.sentences),
    }
    training = {key: each for key, each in export.card.about.get("training", {}).items() if key not in export.networks}
    training |= dict.fromkeys(export.networks, facts)
    card = replace(export.card, name=name, about={**export.card.about, "training": training})
    return write_model(card, out, export.networks, base=export.base)
