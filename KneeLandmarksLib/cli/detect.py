"""`knee-landmarks detect`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.run import detect_cohort
from .folder_options import OF_FILMS, OF_RUN, add_options, call
from .progress import add_progress_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a folder, or a CSV with an `image` column")
    add("--out", required=True, type=Path, metavar="DIR", help="the results folder; a run continues what is there")
    add("--anonymous", action="store_true", help="make a folder to share: only its key tells paths and ids")
    add_options(parser, *OF_FILMS, *OF_RUN)
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    return call(detect_cohort, "Detecting", arguments)
