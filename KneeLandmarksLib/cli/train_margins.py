"""`knee-landmarks train-margins`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..inference.card import Card
from .training_options import add_run_options, run_training

_MINUTES = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `train-margins`."""
    parser.add_argument("results", type=Path, nargs="+", metavar="RESULTS", help="results folders, reviewed or not")
    parser.add_argument("--model", type=Path, metavar="DIR", help="the model to start from (default: the bundled one)")
    parser.add_argument("--findings", type=Path, metavar="TABLE", help="the images with hardware or growth plates")
    parser.add_argument("--anew", action="store_true", help="start from random weights")
    add_run_options(parser, "how long to train (default: 10, or the steps of a recipe that you name)")


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the network does on held-out subjects."""
    if arguments.minutes is None and arguments.recipe == "default":
        arguments.minutes = _MINUTES
    return run_training(arguments, _train)


def _train(arguments: argparse.Namespace, **options: Any) -> Card | None:
    from ..training.margins.task import MarginRecipe, MarginTask
    from ..training.runner.run import Options
    from ..training.runner.running import run_task

    recipe = MarginRecipe.read("anew" if arguments.anew and arguments.recipe == "default" else arguments.recipe)
    recipe = replace(recipe, anew=recipe.anew or arguments.anew)
    task = MarginTask(arguments.results, recipe, arguments.model, arguments.findings)
    return run_task(task, arguments.out, Options(**options))
