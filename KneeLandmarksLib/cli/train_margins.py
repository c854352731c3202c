"""`knee-landmarks train-margins`."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from ..core.errors import check_positive
from .extras import needs_train_extra
from .progress import add_progress_option, print_event, progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `train-margins`."""
    parser.add_argument("results", type=Path, nargs="+", metavar="RESULTS", help="results folders, reviewed or not")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the new model folder")
    parser.add_argument("--model", type=Path, metavar="DIR", help="the model to start from (default: the bundled one)")
    parser.add_argument("--findings", type=Path, metavar="TABLE", help="the images with hardware or growth plates")
    parser.add_argument("--anew", action="store_true", help="start from random weights")
    parser.add_argument("--minutes", type=float, default=10.0, metavar="M", help="how long to train (default: 10)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seed of the split and of every draw")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train, and say how the network does on held-out images."""
    check_positive(minutes=arguments.minutes)
    with needs_train_extra():
        from ..training.margins.run import train_margins

    with progress(arguments.progress, "Training") as report:
        outcome = train_margins(
            arguments.results,
            arguments.out,
            model=arguments.model,
            findings=arguments.findings,
            anew=arguments.anew,
            minutes=arguments.minutes,
            seed=arguments.seed,
            progress=report,
        )
    if arguments.progress == "json":
        print_event("done", **asdict(outcome))
        return 0
    print(f"Wrote {outcome.model} to {arguments.out}, from {outcome.compartments} compartments.")
    print(f"Of those, {outcome.reviewed} were reviewed.")
    if outcome.held_out:
        reference = "reviewed margins" if outcome.held_out_reviewed else "the results' own margins"
        print(
            f"On {outcome.held_out} held-out compartments, the gap differs from {reference} by "
            f"{outcome.error_after_mm} mm on average; before training, by {outcome.error_before_mm} mm."
        )
    else:
        print("There were too few images to hold any out, so nothing shows that the new network is better.")
    return 0
