"""Progress of long commands: a bar for people, JSON lines for programs."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

STYLES = ("bar", "json", "none")


class Report(Protocol):
    """Told how many steps of the total are done. `extra` values must be JSON numbers, text, lists or dicts."""

    def __call__(self, done: int, total: int, **extra: Any) -> None: ...


def add_progress_option(parser: argparse.ArgumentParser) -> None:
    """Add `--progress`, whose value is the `style` of `progress`."""
    parser.add_argument(
        "--progress",
        choices=STYLES,
        default="bar",
        help="bar: on standard error (default); json: one object a line on standard output; none",
    )


def print_event(event: str, **fields: Any) -> None:
    """Print one JSON line. It is plain ASCII, and so valid UTF-8 whatever the console's code page is."""
    print(json.dumps({"event": event, **fields}), flush=True)


@contextmanager
def progress(style: str, description: str) -> Iterator[Report]:
    """Yield a function `(done, total, **extra)` that shows progress in the given style.

    A JSON line reads `{"event": "progress", "description": ..., "done": 3, "total": 10, ...extra}`.
    """
    if style == "json":
        yield lambda done, total, **extra: print_event(
            "progress", description=description, done=done, total=total, **extra
        )
    elif style == "none":
        yield lambda done, total, **extra: None
    else:
        with _bar(description) as report:
            yield report


@contextmanager
def _bar(description: str) -> Iterator[Report]:
    bar = None

    def report(done: int, total: int, **extra: Any) -> None:
        nonlocal bar
        if bar is None:
            from tqdm import tqdm

            # Made at the first report, so that work done in an earlier run does not count toward the rate.
            # A log file gets a line now and then, and not ten a second.
            interval_s = 0.1 if getattr(sys.stderr, "isatty", bool)() else 30
            bar = tqdm(desc=description, initial=done, total=total, mininterval=interval_s, unit="")
        if done < bar.n:  # Another stage has begun, with a count of its own.
            bar.initial = bar.n = bar.last_print_n = done
        bar.total = total
        bar.set_postfix({name: value for name, value in extra.items() if isinstance(value, int | float)}, refresh=False)
        bar.update(done - bar.n)
        if "stage" in extra:
            bar.set_postfix_str(extra["stage"])

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
