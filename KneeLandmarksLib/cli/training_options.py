"""What the commands that train have in common: the options of a run, and how its end is told."""

from __future__ import annotations

import argparse
import logging
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_positive
from ..inference.card import Card
from ..training.folders import CASES_PAGE, Folders, Paused
from .extras import needs_train_extra
from .progress import add_progress_option, print_event, progress

# The exit status of a run that has paused, and that the same command resumes.
PAUSED = 3


def add_run_options(parser: argparse.ArgumentParser, minutes_help: str) -> None:
    """The options that every kind of training has."""
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    parser.add_argument("--recipe", default="default", metavar="NAME", help="a recipe's name, or a TOML file")
    parser.add_argument("--minutes", type=float, metavar="M", help=minutes_help)
    parser.add_argument("--pause-after", type=float, metavar="M", help="stop after M minutes; the same command resumes")
    parser.add_argument(
        "--private", type=Path, metavar="DIR", help="for checkpoints and held-out overlays (default: MODEL.private)"
    )
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:1, mps ... (default: the fastest)")
    parser.add_argument("--workers", type=int, metavar="N", help="processes that make batches (default: by the cores)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seed of the split and of every draw")
    add_progress_option(parser)


def _outcome_of_last_run(card: Card) -> tuple[Mapping[str, Any], str]:
    """The held-out figures and the summary of the networks that were trained last."""
    facts = list(card.about["training"].values())[-1]
    return facts["validation"][0], facts["summary"]


def run_training(
    arguments: argparse.Namespace,
    train: Callable[..., Card | None],
    outcome: Callable[[Card], tuple[Mapping[str, Any], str]] = _outcome_of_last_run,
) -> int:
    """Call `train(arguments, **options)`, and tell its `outcome`: the `done` event's fields, and the same in words.

    The status is 1 if the model does not work. With JSON progress, a refusal is an `error` event too.
    """
    as_json, started = arguments.progress == "json", time.monotonic()
    logging.getLogger("KneeLandmarksLib.training").setLevel("WARNING" if arguments.progress == "none" else "INFO")
    logging.basicConfig(format="%(message)s")
    options = {name: getattr(arguments, name) for name in ("seed", "minutes", "private", "device", "workers")}
    try:
        check_positive(minutes=arguments.minutes, pause_after=arguments.pause_after)
        page = Folders.of(arguments.out, arguments.private).private / CASES_PAGE
        with needs_train_extra(), progress(arguments.progress, "Training") as report:
            card = train(arguments, **options, pause_minutes=arguments.pause_after, progress=report, started=started)
    except InputError as error:
        if as_json:
            print_event("error", message=str(error))
        raise
    except Paused:
        if as_json:
            print_event("paused")
        print("Paused. The same command goes on from here.", file=sys.stderr)
        return PAUSED
    if card is None:
        return 0
    fields, words = outcome(card)
    if as_json:
        print_event("done", **{"model": card.identity, **fields, "text": words})
    else:
        print(f"Wrote {card.identity} to {arguments.out}. {words}")
        print(f"Curves, errors and any worst cases are in {page}, so the model itself shows no patient.")
    if fields.get("failure"):
        print(f"knee-landmarks train: {fields['failure']}", file=sys.stderr)
    return 1 if fields.get("failure") else 0
