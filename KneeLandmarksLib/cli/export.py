"""`knee-landmarks export KIND`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from ..core.crop import PIXELS, SIZE_MM
from ..export.exporter import Exporter
from ..export.folder import ExportSummary, export_folder, left_out_file
from .folder_options import add_options
from .progress import add_progress_option, progress
from .summary import count, print_done

_LEFT_OUT_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    described: dict[str, str] = {}
    parser.set_defaults(kinds=described)

    def add_kind(name: str, words: str, exporter: Callable[[argparse.Namespace], Exporter]) -> argparse.ArgumentParser:
        """`exporter` makes the kind's `Exporter` from the arguments. Add its own options to what is returned."""
        described[name] = words
        kind = kinds.add_parser(name, help=words, description=f"Export {words}.")
        kind.add_argument("results", type=Path, metavar="RESULTS", help="a results folder, or a study")
        kind.add_argument("--out", required=True, type=Path, metavar="DIR", help="a folder outside any results folder")
        add_options(kind, "key", "jobs")
        add_progress_option(kind)
        kind.set_defaults(exporter=exporter)
        return kind

    crops = add_kind("crops", "the standard crop of each knee as a PNG, with a table of them", _crops)
    crops.add_argument(
        "--size", type=float, default=SIZE_MM, metavar="MM", help=f"a crop's side (default: {SIZE_MM:g})"
    )
    crops.add_argument("--pixels", type=int, default=PIXELS, metavar="N", help=f"and in pixels (default: {PIXELS})")
    crops.add_argument("--bits", type=int, choices=(8, 16), default=8, help="16 clips no grey (default: 8)")
    crops.add_argument("--patches", action="store_true", help="also write the medial and the lateral patch")
    add_kind("regions", "masks of each knee's bones and joint spaces, with its texture and shape", _regions)
    add_kind("reading", "a blinded pack of the joints, to send to a reader who has only a browser", _reading)
    add_kind("dicom", "a measurement report and the overlays of each DICOM film, for a hospital's archive", _dicom)


def described_kinds() -> dict[str, str]:
    """What each kind of export holds, by its name, for a front end to list."""
    add_arguments(parser := argparse.ArgumentParser())
    return dict(parser.get_default("kinds"))


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    how = {name: value for name, value in vars(arguments).items() if name in ("key", "jobs")}
    exporter = arguments.exporter(arguments)
    with progress(arguments.progress, "Exporting") as report:
        summary = export_folder(exporter, arguments.results, arguments.out, **how, progress=report)
    fields = asdict(summary) | {"folder": str(summary.folder), "left_out": len(summary.left_out)}
    print_done(_lines(summary, exporter), arguments.progress, **fields)
    return int(any(each.failed for each in summary.left_out))


def _crops(arguments: argparse.Namespace) -> Exporter:
    from ..export.crops import CropExporter

    return CropExporter(arguments.size, arguments.pixels, arguments.bits, arguments.patches)


def _regions(_: argparse.Namespace) -> Exporter:
    from ..export.regions import RegionExporter

    return RegionExporter()


def _reading(_: argparse.Namespace) -> Exporter:
    from ..export.reading import ReadingExporter

    return ReadingExporter()


def _dicom(_: argparse.Namespace) -> Exporter:
    from ..export.dicom import DicomExporter

    return DicomExporter()


def _lines(summary: ExportSummary, exporter: Exporter) -> list[str]:
    reused = f" ({summary.reused:,} already done)" if summary.reused else ""
    lines = [f"Exported {count(summary.knees, 'knee')} of {count(summary.images, 'image')}{reused}."]
    if summary.left_out:
        lines.append("Left out:" if exporter.blinded else f"Left out, and listed in {left_out_file(exporter.kind)}:")
    shown = len(summary.left_out) if exporter.blinded else _LEFT_OUT_SHOWN
    for each in sorted(summary.left_out, key=lambda each: not each.failed)[:shown]:
        knee = f", knee {each.knee}{f' ({each.side})' if each.side else ''}" if each.knee else ""
        lines.append(f"  {each.image}{knee}: {each.reason}")
    if len(summary.left_out) > shown:
        lines.append(f"  And {len(summary.left_out) - shown:,} more.")
    advice = " Open index.html and look through the pictures for text before you send it." * exporter.blinded
    private = " They hold patient details." if exporter.private and summary.knees else ""
    return [*lines, *summary.notices, f"The files are in {summary.folder}.{private}{advice}"]
