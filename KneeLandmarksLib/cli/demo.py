"""`knee-landmarks demo`."""

from __future__ import annotations

import argparse
from pathlib import Path

from .. import bundled
from ..cohort.run import detect_cohort
from ..files.atomic import write_bytes
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--out", type=Path, default=Path("knee-landmarks-demo"), metavar="DIR", help="default: %(default)s")
    add("--tracking", action="store_true", help="track a simulated X-ray video instead")


def run(arguments: argparse.Namespace) -> int:
    """Run the real pipeline on a copy of the sample, which stays beside its markups for a look in Slicer."""
    if arguments.tracking:
        return _track(arguments.out / "tracking")
    print("The sample is synthetic: an average of many knees, and nobody's radiograph.")
    sample, content = arguments.out / bundled.SAMPLE.name, bundled.SAMPLE.read_bytes()
    if not sample.is_file() or sample.read_bytes() != content:
        write_bytes(sample, content)
    summary = detect_cohort(sample, arguments.out)
    print_summary(summary, "bar")
    return summary.exit_status


def _track(folder: Path) -> int:
    from ..tracking.simulation.demo import run_demo
    from .track import staged_progress

    print("The video is simulated: a walking two-legged animal in two X-ray views.")
    with staged_progress("bar") as report:
        run_demo(folder, progress=report)
    print(f"The clip, its labels and the tracks are in {folder}.")
    return 0
