"""`knee-landmarks withdraw`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..results.withdrawal import withdraw
from .folder_options import add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a study, or an anonymous results folder")
    parser.add_argument("subjects", nargs="+", metavar="SUBJECT", help="a code such as subject_0007, or a patient's id")
    add_options(parser, "key")


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    print(*withdraw(arguments.results, arguments.subjects, key=getattr(arguments, "key", None)), sep="\n")
    return 0
