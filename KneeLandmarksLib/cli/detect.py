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
    add("--anonymous", action="store_true", help="make a folder to share: only its key tells paths and ids")
    add_detection_options(parser)


def add_detection_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `detect` and `study` share."""
    add = parser.add_argument
    add("--spacing", type=float, metavar="MM", help="the pixel size, in place of the files' own")
    add("--side", type=str.lower, choices=("left", "right"), help="the side of films that show one knee")
    add("--magnification", type=float, metavar="FACTOR", help="divide pixel sizes that are not calibrated by this")
    add("--mirrored", action="store_const", const=True, help="the films show the patient's right on the right")
    add_measurements_option(parser)
    add("--carry", action="append", metavar="COLUMN", help="share this column too, though it is not plainly harmless")
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that runs a model on a folder's images."""
    add = parser.add_argument
    add("--model", type=Path, metavar="DIR", help="a trained model (default: as before, at first the bundled one)")
    add_key_option(parser)
    add_forget_option(parser)
    add("--jobs", type=int, metavar="N", help=f"worker processes (default here: {default_jobs()})")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--timeout", type=float, default=TIMEOUT_S, metavar="S", help="give up on an image (default: %(default)g s)")
    add_progress_option(parser)


def add_key_option(parser: argparse.ArgumentParser) -> None:
    """Add `--key`."""
    words = "links codes to paths and patients (default: beside the folder, with .key.csv after its name)"
    parser.add_argument("--key", type=Path, metavar="FILE", help=words)


def add_forget_option(parser: argparse.ArgumentParser) -> None:
    """Add `--forget`."""
    words = "drop options that the folder remembers from earlier runs, such as spacing,model or all"
    parser.add_argument(
        "--forget", action="extend", type=lambda text: text.split(","), default=[], metavar="OPTION", help=words
    )


def add_measurements_option(parser: argparse.ArgumentParser) -> None:
    """Add `--measurements`."""
    words = "a table of your own distances, angles and ratios, with the columns name, kind and point_1 to point_4"
    parser.add_argument("--measurements", type=Path, metavar="FILE", help=words)


def detection_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_detection_options`, as keywords of `detect_cohort` and `run_study`."""
    same = {name: getattr(arguments, name) for name in ("side", "magnification", "mirrored", "measurements", "carry")}
    return same | {"spacing_mm": arguments.spacing} | run_options(arguments)


def run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_run_options`, as keywords."""
    same = {name: getattr(arguments, name) for name in ("model", "key", "forget", "jobs", "scheduler")}
    return same | {"timeout_s": arguments.timeout}


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with progress(arguments.progress, "Detecting") as report:
        options = detection_options(arguments)
        summary = detect_cohort(
            arguments.inputs, arguments.out, anonymous=arguments.anonymous, progress=report, **options
        )
    print_summary(summary, arguments.progress)
    return summary.exit_status
