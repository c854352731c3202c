"""`knee-landmarks train`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_positive
from ..inference.card import Card
from ..training.landmarks.recipe import parse_pairs
from ..training.watching import finished_fields, summary
from .training_options import add_run_options, run_training

# Nobody should think that one of these had an effect on a grade, or without labels.
_FOR_POINTS = ("outlines", "pairs", "measurements", "continued", "spacing", "bundle")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `train`."""
    parser.add_argument(
        "labels",
        type=Path,
        nargs="?",
        metavar="LABELS",
        help="a table of landmarks, or a folder of markups; without it, a knee model adapts to the --unlabelled films",
    )
    parser.add_argument("--unlabelled", type=Path, nargs="+", default=[], metavar="INPUT", help="images without labels")
    parser.add_argument("--outlines", type=Path, nargs="+", default=[], metavar="TABLE", help="machine-made outlines")
    parser.add_argument("--grades", metavar="COLUMN", help="learn this graded column of a table, and no points")
    parser.add_argument("--pairs", default="", metavar="A=B,C=D", help="points that swap in a mirror")
    parser.add_argument("--measurements", type=Path, metavar="TABLE", help="distances, angles and ratios to report")
    parser.add_argument(
        "--from",
        dest="start",
        metavar="START",
        help="bundled, imagenet, scratch or DIR (default: bundled if the images show knees, else imagenet)",
    )
    parser.add_argument("--continue", dest="continued", action="store_true", help="train the model in --out further")
    parser.add_argument(
        "--spacing", type=float, metavar="MM", help="pixel size of labelled images with none in a table"
    )
    parser.add_argument("--folds", type=int, default=1, metavar="K", help="cross-validate, and average the K models")
    parser.add_argument("--bundle", action="store_true", help="also write a MONAI bundle, to MODEL/bundle")
    add_run_options(parser, "fit the schedule to this time")


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the model does on held-out subjects."""
    if arguments.labels is None:
        return run_training(arguments, _adapt)
    if arguments.grades is not None:
        return run_training(arguments, _train_grade)
    status = run_training(arguments, _train_points, _outcome_of_points)
    if status == 1:
        print("To go on from here, repeat the command with --continue.", file=sys.stderr)
    return status


def _train_points(arguments: argparse.Namespace, **options: Any) -> Card | None:
    check_positive(spacing_mm=arguments.spacing)
    from ..training.run import train

    names = ("unlabelled", "outlines", "recipe", "measurements", "start", "continued", "folds", "bundle")
    options |= {name: getattr(arguments, name) for name in names}
    pairs = parse_pairs(arguments.pairs)
    return train(arguments.labels, arguments.out, pairs=pairs, spacing_mm=arguments.spacing, **options)


def _outcome_of_points(card: Card) -> tuple[Mapping[str, Any], str]:
    fields = finished_fields(card)
    return fields, summary(fields)


def _knee_model(arguments: argparse.Namespace, refusal: str) -> Path | None:
    """The folder to start from, or None for the bundled model. Options that only landmarks' labels use are refused."""
    refused = [f"--{name.replace('continued', 'continue')}" for name in _FOR_POINTS if getattr(arguments, name)]
    refused += ["--folds"] * (arguments.folds != 1)
    refused += [f"--from {arguments.start}"] * (arguments.start in ("imagenet", "scratch"))
    if refused:
        raise InputError(f"{refused[0]} is for training landmarks, and {refusal}.")
    return None if arguments.start in (None, "bundled") else Path(arguments.start)


def _adapt(arguments: argparse.Namespace, **options: Any) -> Card | None:
    if arguments.grades is not None or not arguments.unlabelled:
        raise InputError("Give LABELS to learn from, or only --unlabelled films for a knee model to adapt to.")
    model = _knee_model(arguments, "needs LABELS")
    from ..training.joint.adapting import AdaptingTask
    from ..training.joint.recipe import JointRecipe
    from ..training.runner.run import Options
    from ..training.runner.running import run_task

    task = AdaptingTask(arguments.unlabelled, JointRecipe.read(arguments.recipe), model)
    return run_task(task, arguments.out, Options(**options))


def _train_grade(arguments: argparse.Namespace, **options: Any) -> Card | None:
    model = _knee_model(arguments, "cannot go with --grades")
    from ..training.grades.task import GradeRecipe, GradeTask
    from ..training.runner.run import Options
    from ..training.runner.running import run_task

    recipe = GradeRecipe.read(arguments.recipe)
    task = GradeTask(arguments.labels, arguments.grades, recipe, model, arguments.unlabelled)
    return run_task(task, arguments.out, Options(**options))
