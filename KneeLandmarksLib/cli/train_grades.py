"""`knee-landmarks train --grades`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from ..core.errors import InputError
from .extras import needs_train_extra
from .progress import print_event, progress

_USED = ("labels", "grades", "out", "unlabelled", "recipe", "start", "minutes", "device", "seed", "progress")
_LEFT_OUT_SHOWN = 10
# Landis and Koch's (1977) "moderate" agreement begins here.
_LEAST_KAPPA = 0.4


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the network grades held-out subjects. The status is 1 if it does not work."""
    _refuse_options_for_points(arguments)
    with needs_train_extra():
        from ..training.grades.run import train_grades

    with progress(arguments.progress, "Training") as report:
        outcome = train_grades(
            arguments.labels,
            arguments.grades,
            arguments.out,
            model=None if arguments.start in (None, "bundled") else Path(arguments.start),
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
    works = held.kappa is not None and held.kappa >= _LEAST_KAPPA
    failure = "" if works else "The grades agree too little with the held-out ones to be used. Grade more knees."
    if arguments.progress == "json":
        fields = {"model": outcome.model, "column": outcome.column, "left_out": len(left_out), "failure": failure}
        print_event("done", **fields, **asdict(held))
    else:
        kappa = "no kappa" if held.kappa is None else f"quadratic kappa {held.kappa:.2f}"
        print(
            f"Wrote {outcome.model} to {arguments.out}. It gives {outcome.column}, learnt from {outcome.learnt:,} "
            f"knees.\nOn {held.held_out:,} held-out knees: {kappa}, the same grade in {held.exact_percent:.0f} %, and "
            f"{held.unsure_percent:.0f} % marked as unsure."
        )
    if failure:
        print(f"knee-landmarks train: {failure}", file=sys.stderr)
    return 1 if failure else 0


def _refuse_options_for_points(arguments: argparse.Namespace) -> None:
    """Nobody should think that such an option had an effect."""
    from .train import add_arguments

    parser = argparse.ArgumentParser()
    add_arguments(parser)
    defaults = vars(parser.parse_args(["table", "--out", "model"]))
    given = [name for name, value in defaults.items() if name not in _USED and getattr(arguments, name) != value]
    if given or arguments.start in ("imagenet", "scratch"):
        option = f"--{given[0].replace('continued', 'continue')}" if given else f"--from {arguments.start}"
        raise InputError(f"{option} is for training landmarks, and cannot go with --grades.")
