"""`knee-landmarks update`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.update import update_results
from .detect import add_run_options, run_options
from .progress import progress
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a results folder, or a study")
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with progress(arguments.progress, "Updating") as report:
        summary = update_results(arguments.results, progress=report, **run_options(arguments))
    print_summary(summary, arguments.progress)
    return summary.exit_status
