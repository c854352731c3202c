"""`knee-landmarks update`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.update import update_results
from .folder_options import OF_RUN, add_options, call
from .progress import add_progress_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("folder", type=Path, metavar="RESULTS", help="a results folder, or a study")
    add_options(parser, *OF_RUN)
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    return call(update_results, "Updating", arguments)
