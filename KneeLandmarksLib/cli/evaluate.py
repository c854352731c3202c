"""`knee-landmarks evaluate`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..evaluation.compare import evaluate
from ..evaluation.output import summary_text, write_evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("predicted", type=Path, metavar="PREDICTED", help="a results folder, or a table of landmarks or measurements")
    add("reference", type=Path, metavar="REFERENCE", help="labels in any format, your own readings, or the OAI's table")
    add("--spacing", type=float, metavar="MM", help="a pixel's width, for images that have none in a table")
    add("--split", metavar="NAME", help="only the reference images with this value in their `split` column")
    add("--by", metavar="COLUMN", help="also give the landmark figures for each value of this column, such as a grade")
    add("--out", type=Path, metavar="DIR", help="also write evaluation.json, tables and plots here")


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    evaluation = evaluate(
        arguments.predicted, arguments.reference, spacing_mm=arguments.spacing, split=arguments.split, by=arguments.by
    )
    print(summary_text(evaluation.summary))
    if arguments.out:
        names, notices = write_evaluation(evaluation, arguments.out)
        print(f"Wrote {', '.join(names)} in {arguments.out}.", *notices, sep="\n")
    return 0
