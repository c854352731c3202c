"""`knee-landmarks study`."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from ..cohort.study_run import run_study
from .detect import add_detection_options, detection_options
from .progress import progress
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an export's folder, a file, or a manifest")
    add("--out", required=True, type=Path, metavar="DIR", help="the results folder; a run continues what is there")
    add("--visits", type=_months, metavar="0,12,24", help="months from each patient's first knee film")
    add(
        "--window",
        type=float,
        metavar="MONTHS",
        help="how far a film may lie from its visit (default: a quarter of the way to the nearest other)",
    )
    add(
        "--file-magnification",
        action="store_const",
        const=True,
        help="apply each film's own magnification tag, where it has one",
    )
    add(
        "--progression",
        type=float,
        metavar="MM",
        help="the narrowing that counts as progression (default: the smallest detectable change)",
    )
    add("--group-by", metavar="COLUMN", help="also give the statistics for each value of this column of a manifest")
    add("--anonymous", action="store_true", help="has no effect, since a study always is")
    add_detection_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with progress(arguments.progress, "Study") as report:
        summary = run_study(
            arguments.inputs,
            arguments.out,
            visits_months=arguments.visits,
            window_months=arguments.window,
            file_magnification=arguments.file_magnification,
            progression_mm=arguments.progression,
            group_by=arguments.group_by,
            progress=report,
            **detection_options(arguments),
        )
    print_summary(summary, arguments.progress)
    return summary.exit_status


def _months(text: str) -> list[float]:
    try:
        return [float(month) for month in re.split(r"[,;\s]+", text.strip(", "))]
    except ValueError:
        raise argparse.ArgumentTypeError("give months with commas between them, such as 0,12,24") from None
