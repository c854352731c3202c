"""The options of the commands that write a results folder. Each is a keyword of the function that does the work."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..cohort.pool import default_jobs
from ..cohort.run import TIMEOUT_S
from ..cohort.summary import Summary
from ..core.options import IMAGE_OPTIONS, PixelSize
from ..results.options import OPTIONS
from .progress import progress
from .summary import print_summary

# What is said of the films, and how the work is done.
OF_FILMS = (*IMAGE_OPTIONS, "measurements", "carry", "findings", "group_by")
OF_RUN = ("model", "key", "forget", "jobs", "scheduler", "timeout_s")


def _months(text: str) -> list[float]:
    try:
        return [float(month) for month in re.split(r"[,;\s]+", text.strip(", "))]
    except ValueError:
        raise argparse.ArgumentTypeError("give months with commas between them, such as 0,12,24") from None


def _pixel_size(text: str) -> PixelSize:
    width, times, height = text.lower().replace("\N{MULTIPLICATION SIGN}", "x").partition("x")
    try:
        return (float(width), float(height)) if times else float(width)
    except ValueError:
        raise argparse.ArgumentTypeError("give a pixel's width, such as 0.3, or width and height: 0.3x0.43") from None


# By keyword: the type, what stands for the value, and the help. An option without a type is a switch.
_OPTIONS: dict[str, tuple[Callable[[str], Any] | None, str, str]] = {
    "spacing_mm": (_pixel_size, "MM", "a pixel's width, or WIDTHxHEIGHT, in place of the files' own"),
    "side": (str.lower, "left|right", "the side of films that show one knee"),
    "magnification": (float, "FACTOR", "divide pixel sizes that are not calibrated by this"),
    "mirrored": (None, "", "the films show the patient's right on the right"),
    "polarity": (str.lower, "bright|dark", "how the films show bone (default: the model decides for each knee)"),
    "measurements": (Path, "FILE", "your own distances, angles and ratios: a table of name, kind, point_1 to point_4"),
    "carry": (str, "COLUMN", "share this column of a manifest although it is not plainly harmless; may be repeated"),
    "unit_mm": (float, "MM", "for another tool's markups without an image: the length of one unit"),
    "visits_months": (_months, "0,12,24", "months from each patient's first knee film"),
    "window_months": (
        float,
        "MONTHS",
        "how far a film may lie from its visit (default: a quarter of the way to the next)",
    ),
    "file_magnification": (None, "", "apply each film's own magnification tag, where it has one"),
    "progression_mm": (float, "MM", "the narrowing that counts as progression (default: the smallest detectable)"),
    "group_by": (str, "COLUMN", "also give the statistics for each value of this column of a manifest"),
    "findings": (str, "NAMES", "ask and report only these: joint, medial, lateral, kl, alignment, with commas; or all"),
    "model": (Path, "DIR", "a trained model (default: as in the last run, and at first the bundled one)"),
    "key": (Path, "FILE", "links codes to paths and patients (default: FOLDER.key.csv, beside the results folder)"),
    "forget": (str, "OPTION", "drop options that the folder remembers from earlier runs: spacing,model say, or all"),
    "jobs": (int, "N", f"worker processes (default here: {default_jobs()})"),
    "scheduler": (str, "ADDRESS", "run on the workers of this Dask scheduler"),
    "timeout_s": (float, "S", f"give up on an image (default: {TIMEOUT_S:g} s)"),
}


def add_options(parser: argparse.ArgumentParser, *keywords: str) -> None:
    """Add these options. One that is not given is not passed on."""
    for keyword in keywords:
        kind, value, words = _OPTIONS[keyword]
        action = "append" if keyword in ("carry", "findings", "forget") else "store"
        how: dict[str, Any] = {"action": action, "type": kind, "metavar": value} if kind else {"action": "store_true"}
        name = OPTIONS.get(keyword) or keyword.removesuffix("_s")
        parser.add_argument(f"--{name}", dest=keyword, default=argparse.SUPPRESS, help=words, **how)


def call(function: Callable[..., Summary], description: str, arguments: argparse.Namespace) -> int:
    """Call a function with a command's arguments, show its progress and its summary, and return the exit status."""
    keywords = {name: value for name, value in vars(arguments).items() if name not in ("command", "run", "progress")}
    with progress(arguments.progress, description) as report:
        summary = function(**keywords, progress=report)
    print_summary(summary, arguments.progress)
    return summary.exit_status
