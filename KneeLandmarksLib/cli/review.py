"""`knee-landmarks review`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cohort.review import Review
from ..cohort.verdicts import take_verdicts
from ..core.errors import InputError
from .folder_options import add_options
from .progress import add_progress_option, progress
from .summary import count, print_done


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a results folder, or a study")
    add(
        "table",
        nargs="?",
        type=Path,
        metavar="VERDICTS",
        help="from the report's grid, a reading pack or a spreadsheet",
    )
    add("--reader", metavar="NAME", help="who gave the rows that name no reader")
    add("--independent", action="store_true", help="they saw nobody else's work, as in a reading pack")
    add_options(parser, "findings", "key")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command. Its exit status is 1 if a row was refused."""
    key, findings, lines, refused = getattr(arguments, "key", None), getattr(arguments, "findings", None), [], 0
    if not (arguments.table or findings):
        raise InputError("Give a table of verdicts to take in, or --findings.")
    with Review(arguments.results, key=key) as review, progress(arguments.progress, "Taking in") as report:
        if findings:
            review.set_findings(findings)
        if arguments.table:
            who = {"reader": arguments.reader, "independent": arguments.independent}
            outcome = take_verdicts(review.path, arguments.table, key=key, write_tables=False, progress=report, **who)
            lines = [str(outcome), *(f"  {each.message}" for each in outcome.refused), *outcome.notices]
            refused = len(outcome.refused)
        items = review.items()
        scope = f" for {', '.join(review.findings)}" if review.findings else ""
        lines.append(f"Waiting for review{scope}: {count(sum(bool(item.questions) for item in items), 'knee')}.")
        if disputed := sum(bool(item.disagreements) for item in items):
            lines.append(f"Readers differ on {count(disputed, 'knee')}. readings.csv says in what.")
    print_done([*lines, *review.take_notices()], arguments.progress, refused=refused)
    return int(refused > 0)
