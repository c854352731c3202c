"""`knee-landmarks train --grades`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from ..core.errors import InputError
from .progress import print_event, progress

_USED = ("labels", "grades", "out", "unlabelled", "recipe", "start", "minutes", "device", "seed", "progress")
_LEFT_OUT_SHOWN = 10
# Landis and Koch's (1977) "substantial" agreement begins here.
_FAIR_KAPPA = 0.6


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the network grades held-out subjects."""
    defaults = _refuse_options_for_points(arguments)
    try:
        from ..training.grades.run import train_grades
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}. Install the package with its `train` extra.") from error

    with progress(arguments.progress, "Training") as report:
        outcome = train_grades(
            arguments.labels,
            arguments.grades,
            arguments.out,
            model=None if arguments.start in (defaults["start"], "bundled") else Path(arguments.start),
            unlabelled=arguments.unlabelled,
            recipe=arguments.recipe,
            minutes=arguments.minutes,
            device=arguments.device,
            seed=arguments.seed,
            progress=report,
        )
    held, left_out = outcome.validation, outcome.left_out
    if left_out:
        print(f"{len(left_out):,} row(s) or image(s) could not be used:", file=sys.stderr)
        shown = [f"  {path}: {why}" for path, why in left_out[:_LEFT_OUT_SHOWN]]
        print(*shown, *["  ..."][: len(left_out) > len(shown)], sep="\n", file=sys.stderr)
    if arguments.progress == "json":
        print_event("done", model=outcome.model, column=outcome.column, left_out=len(left_out), **asdict(held))
        return 0
    print(f"Wrote {outcome.model} to {arguments.out}. It gives {outcome.column}, learnt from {outcome.learnt:,} knees.")
    kappa = "no kappa" if held.kappa is None else f"quadratic kappa {held.kappa:.2f}"
    print(
        f"On {held.held_out:,} held-out knees: {kappa}, the same grade in {held.exact_percent:.0f} %, and "
        f"{held.unsure_percent:.0f} % marked as unsure."
    )
    if held.kappa is None or held.kappa < _FAIR_KAPPA:
        print("That is too little agreement to rely on. More graded knees help most.")
    return 0


def _refuse_options_for_points(arguments: argparse.Namespace) -> dict[str, object]:
    """Nobody should think that such an option had an effect. Returns the defaults of `train`."""
    from .train import add_arguments

    parser = argparse.ArgumentParser()
    add_arguments(parser)
    defaults = vars(parser.parse_args(["table", "--out", "model"]))
    given = [name for name, value in defaults.items() if name not in _USED and getattr(arguments, name) != value]
    if given or arguments.start == "scratch":
        option = f"--{given[0].replace('_', '-')}" if given else "--from scratch"
        raise InputError(f"{option} is for training landmarks, and cannot go with --grades.")
    return defaults
