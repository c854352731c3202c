"""`knee-landmarks evaluate`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..core.errors import InputError
from ..evaluation.compare import evaluate
from ..evaluation.output import summary_text, write_evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("predicted", type=Path, metavar="PREDICTED", help="a results folder, or a table of landmarks or readings")
    add(
        "reference",
        type=Path,
        nargs="?",
        metavar="REFERENCE",
        help="labels in any format, your own readings or grades, or the OAI's table",
    )
    add("--spacing", type=float, metavar="MM", help="a pixel's width, for images that have none in a table")
    add("--split", metavar="NAME", help="only the reference images with this value in their `split` column")
    add("--by", metavar="COLUMN", help="also give the landmark figures for each value of this column, such as a grade")
    add("--readers", nargs=2, metavar="NAME", help="compare two independent readers; REFERENCE can then be left out")
    add("--corrected", action="store_true", help="compare PREDICTED as its readers left it, not the model's answers")
    add("--out", type=Path, metavar="DIR", help="also write evaluation.json, tables and plots here")


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if not (arguments.reference or arguments.readers):
        raise InputError("Give a REFERENCE to compare with, or two --readers of the folder.")
    evaluation = evaluate(
        arguments.predicted,
        arguments.reference or arguments.predicted,
        spacing_mm=arguments.spacing,
        split=arguments.split,
        by=arguments.by,
        readers=arguments.readers and tuple(arguments.readers),
        corrected=arguments.corrected,
    )
    print(summary_text(evaluation.summary))
    if arguments.out:
        names, notices = write_evaluation(evaluation, arguments.out)
        print(f"Wrote {', '.join(names)} in {arguments.out}.", *notices, sep="\n")
    return 0
