"""`knee-landmarks demo`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from .. import bundled
from ..cohort.run import detect_cohort
from ..core.errors import InputError
from ..files.atomic import write_bytes
from ..files.inputs import is_image, walk_files
from ..files.result_names import DATABASE_FILE, KNEES_FILE, MARKUPS, OVERLAYS, default_key
from .progress import progress
from .summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--out", type=Path, default=Path("knee-landmarks-demo"), metavar="DIR", help="default: %(default)s")
    other = parser.add_mutually_exclusive_group().add_argument
    other("--study", action="store_true", help="make a study of a made-up hospital export instead")
    other("--tracking", action="store_true", help="track a simulated X-ray video instead")


def run(arguments: argparse.Namespace) -> int:
    """Run the real pipeline on a copy of the sample, which stays beside its markups for a look in Slicer."""
    if arguments.tracking:
        return _track(arguments.out / "tracking")
    if arguments.study:
        return _study(arguments.out)
    sample, content = arguments.out / bundled.SAMPLE.name, bundled.SAMPLE.read_bytes()
    if not (sample.is_file() and sample.read_bytes() == content):
        _refuse_if_any(arguments.out, [sample.name, DATABASE_FILE, KNEES_FILE, MARKUPS, OVERLAYS])
        _refuse_films(arguments.out)
        write_bytes(sample, content)
    print("The sample is synthetic: an average of many knees, and nobody's radiograph.")
    summary = detect_cohort(sample, arguments.out)
    print_summary(summary, "bar")
    return summary.exit_status


def _refuse_if_any(folder: Path, names: Iterable[str]) -> None:
    """Made-up results must neither join real ones nor replace a file of the user's."""
    for name in names:
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already holds {name}, which is not the demo's. Give --out a new folder.")


def _refuse_films(folder: Path) -> None:
    """The next `detect` on a folder of real films would take the made-up ones for real too."""
    if folder.is_dir():
        files = walk_files(folder, [os.path.realpath(folder / name) for name in ("export", "study", "tracking")])
        if image := next((file for file in files if file != folder / bundled.SAMPLE.name and is_image(file)), None):
            _refuse_if_any(folder, [str(image.relative_to(folder))])


def _study(folder: Path) -> int:
    from ..cohort.study_run import run_study
    from ..study.example.export import NOTICE, NOTICE_FILE, VISITS_MONTHS, write_export

    export, results = folder / "export", folder / "study"
    if not ((export / NOTICE_FILE).is_file() and (export / NOTICE_FILE).read_bytes() == NOTICE):
        _refuse_if_any(folder, [export.name, results.name, default_key(results).name])
        _refuse_films(folder)
    print(NOTICE.decode().strip())
    with progress("bar", "Making the export") as report:
        write_export(export, progress=report)
    with progress("bar", "Study") as report:
        summary = run_study(export, results, visits_months=VISITS_MONTHS, progress=report)
    print_summary(summary, "bar")
    return summary.exit_status


def _track(folder: Path) -> int:
    from ..tracking.formats.results import FILES
    from ..tracking.simulation.demo import run_demo
    from .track import staged_progress

    if not all((folder / "clip" / name).is_file() for name in ("truth.csv", "bones.json", "labels.csv")):
        _refuse_if_any(folder, ["clip", *FILES])
    print("The video is simulated: a walking two-legged animal in two X-ray views.")
    with staged_progress("bar") as report:
        run_demo(folder, progress=report)
    print(f"The clip, its labels and the tracks are in {folder}.")
    return 0
