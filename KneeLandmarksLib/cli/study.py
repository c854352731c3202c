"""`knee-landmarks study`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.study_run import run_study
from .folder_options import OF_FILMS, OF_RUN, add_options, call
from .progress import add_progress_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an export's folder, a file, or a manifest")
    add("--out", required=True, type=Path, metavar="DIR", help="the results folder; a run continues what is there")
    add("--anonymous", action="store_true", help="has no effect, since a study always is")
    add_options(parser, "visits_months", "window_months", "file_magnification", "progression_mm")
    add_options(parser, *OF_FILMS, *OF_RUN)
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    del arguments.anonymous
    return call(run_study, "Study", arguments)
