"""`knee-landmarks detect`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ..cohort.pool import default_jobs
from ..cohort.run import TIMEOUT_S, detect_cohort
from .progress import add_progress_option, progress
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a folder, or a CSV with an `image` column")
    add("--out", required=True, type=Path, metavar="DIR", help="the results folder; a run continues what is there")
    add("--anonymous", action="store_true", help="replace paths by codes; only key.csv tells them")
    add_detection_options(parser)


def add_detection_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `detect` and `study` share."""
    add = parser.add_argument
    add("--spacing", type=float, metavar="MM", help="the pixel size, in place of the files' own")
    add("--side", type=str.lower, choices=("left", "right"), help="the side of films that show one knee")
    add("--magnification", type=float, metavar="FACTOR", help="divide pixel sizes that are not calibrated by this")
    add("--mirrored", action="store_const", const=True, help="the films show the patient's right on the right")
    add("--model", type=Path, metavar="DIR", help="a trained model (default: the bundled one)")
    add_measurements_option(parser)
    add("--jobs", type=int, metavar="N", help=f"worker processes (default here: {default_jobs()})")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--timeout", type=float, default=TIMEOUT_S, metavar="S", help="give up on an image (default: %(default)g s)")
    add_progress_option(parser)


def add_measurements_option(parser: argparse.ArgumentParser) -> None:
    """Add `--measurements`."""
    words = "a table of your own distances, angles and ratios, with the columns name, kind and point_1 to point_4"
    parser.add_argument("--measurements", type=Path, metavar="FILE", help=words)


def detection_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as keywords of `detect_cohort` and `run_study`."""
    names = ("side", "magnification", "mirrored", "model", "measurements", "jobs", "scheduler")
    same = {name: getattr(arguments, name) for name in names}
    return same | {"spacing_mm": arguments.spacing, "timeout_s": arguments.timeout}


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with progress(arguments.progress, "Detecting") as report:
        options = detection_options(arguments)
        summary = detect_cohort(
            arguments.inputs, arguments.out, anonymous=arguments.anonymous, progress=report, **options
        )
    print_summary(summary, arguments.progress)
    return summary.exit_status
