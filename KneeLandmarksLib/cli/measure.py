"""`knee-landmarks measure`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.remeasure import measure_saved
from .folder_options import add_options, call
from .progress import add_progress_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="MARKUPS_OR_TABLE", help="markups, a folder of them, or a CSV")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or the results folder that was edited")
    add_options(parser, "spacing_mm", "magnification", "unit_mm", "measurements", "forget", "key")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    return call(measure_saved, "Measuring", arguments)
