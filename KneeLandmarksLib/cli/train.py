"""`knee-landmarks train`."""

from __future__ import annotations

import argparse
import logging
import sys
import time
from pathlib import Path

from ..core.errors import InputError, check_positive
from ..labelling.runs import finished_fields, summary
from ..training.recipe import parse_pairs
from .extras import needs_train_extra
from .progress import add_progress_option, print_event, progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `train`."""
    parser.add_argument("labels", type=Path, metavar="LABELS", help="a table of landmarks, or a folder of markups")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    parser.add_argument("--unlabelled", type=Path, nargs="+", default=[], metavar="INPUT", help="images without labels")
    parser.add_argument("--outlines", type=Path, nargs="+", default=[], metavar="TABLE", help="machine-made outlines")
    parser.add_argument("--grades", metavar="COLUMN", help="learn this graded column of a table, and no points")
    parser.add_argument("--recipe", default="default", metavar="NAME", help="a recipe's name, or a TOML file")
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
    parser.add_argument("--minutes", type=float, metavar="M", help="fit the schedule to this time")
    parser.add_argument("--folds", type=int, default=1, metavar="K", help="cross-validate, and average the K models")
    parser.add_argument("--bundle", action="store_true", help="also write a MONAI bundle, to MODEL/bundle")
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:1, mps ... (default: the fastest)")
    parser.add_argument("--workers", type=int, metavar="N", help="processes that make batches (default: by the cores)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seed of the split and of every draw")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the model does on held-out subjects. The status is 1 if it does not work.

    With JSON progress, a refusal is an `error` event too.
    """
    try:
        return _train(arguments)
    except InputError as error:
        if arguments.progress == "json":
            print_event("error", message=str(error))
        raise


def _train(arguments: argparse.Namespace) -> int:
    check_positive(spacing_mm=arguments.spacing, minutes=arguments.minutes)
    if arguments.grades is not None:
        from .train_grades import run as train_grades

        return train_grades(arguments)
    started = time.monotonic()
    with needs_train_extra():
        from ..training.run import train

    log = logging.getLogger("KneeLandmarksLib.training")
    log.setLevel(logging.WARNING if arguments.progress == "none" else logging.INFO)
    logging.basicConfig(format="%(message)s")
    with progress(arguments.progress, "Training") as report:
        card = train(
            arguments.labels,
            arguments.out,
            unlabelled=arguments.unlabelled,
            outlines=arguments.outlines,
            recipe=arguments.recipe,
            pairs=parse_pairs(arguments.pairs),
            measurements=arguments.measurements,
            start=arguments.start,
            continued=arguments.continued,
            spacing_mm=arguments.spacing,
            minutes=arguments.minutes and arguments.minutes - (time.monotonic() - started) / 60,
            folds=arguments.folds,
            bundle=arguments.bundle,
            device=arguments.device,
            workers=arguments.workers,
            seed=arguments.seed,
            progress=report,
        )
    if card is None:
        return 0
    finished = finished_fields(card)
    if arguments.progress == "json":
        print_event("done", **finished)
    else:
        print(f"Wrote {card.identity} to {arguments.out}. {summary(finished)}")
        print(f"Curves, errors and the worst cases are in {arguments.out / 'training.html'}.")
    if failure := finished["failure"]:
        print(
            f"knee-landmarks train: {failure}\nTo go on from here, repeat the command with --continue.", file=sys.stderr
        )
    return 1 if failure else 0
