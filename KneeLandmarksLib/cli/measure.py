"""`knee-landmarks measure`."""

from __future__ import annotations

import argparse
from pathlib import Path

from .detect import add_forget_option, add_measurements_option
from .progress import add_progress_option, progress
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="MARKUPS_OR_TABLE", help="markups, a folder of them, or a CSV")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or the results folder that was edited")
    add("--spacing", type=float, metavar="MM", help="the pixel size, in place of the saved one")
    add("--magnification", type=float, metavar="FACTOR", help="divide pixel sizes that are not calibrated by this")
    add("--unit", type=float, metavar="MM", help="for another tool's markups without an image: the length of one unit")
    add_measurements_option(parser)
    add_forget_option(parser)
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    from ..cohort.remeasure import measure_saved

    with progress(arguments.progress, "Measuring") as report:
        summary = measure_saved(
            arguments.sources,
            arguments.out,
            spacing_mm=arguments.spacing,
            magnification=arguments.magnification,
            unit_mm=arguments.unit,
            measurements=arguments.measurements,
            forget=arguments.forget,
            progress=report,
        )
    print_summary(summary, arguments.progress)
    return summary.exit_status
