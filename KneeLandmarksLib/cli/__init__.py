"""The command line. Each command is a module with `add_arguments` and `run`, imported only when it is called."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
import threading
from collections.abc import Sequence

from .. import __version__
from ..core.errors import InputError
from .progress import print_event

__all__ = ["accept_interrupts", "main", "print_event"]

_COMMANDS = {
    "demo": "run the whole pipeline on a synthetic sample",
    "detect": "find, landmark and measure the knees of radiographs",
    "study": "from a hospital's export to each knee's change and a paper's statistics",
    "review": "take in a table of verdicts and grades, or say which findings matter",
    "update": "put all of a folder's images on one model, and keep people's edits",
    "withdraw": "delete patients from a study and its key, and keep their films out",
    "measure": "recompute the measurements from markups or a table of landmarks",
    "export": "write a folder's reviewed knees as files for other programs and people",
    "evaluate": "compare landmarks or widths with a reference",
    "train": "train a model on your own labels",
    "train-margins": "train the margin network on reviewed results",
    "track": "follow landmarks through X-ray video",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 if all inputs were processed, 1 if some failed, and 2 for a wrong call."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="knee-landmarks", description="Landmarks and joint space from radiographs.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    try:
        arguments = parser.parse_args(argv)
    except SystemExit as ending:
        # After --help or a wrong option. Raised in Slicer's console, it would close the application.
        return int(ending.code or 0)
    accept_interrupts()
    try:
        return int(arguments.run(arguments))
    except (InputError, OSError) as error:
        print(f"knee-landmarks {arguments.command}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to finish.", file=sys.stderr)
        return 130


def accept_interrupts() -> None:
    """Let SIGINT stop this process, even if a script started it in the background, where the signal is ignored."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
