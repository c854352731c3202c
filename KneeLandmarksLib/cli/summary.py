"""The summary that a command prints when it has written a results folder."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import Any

from ..cohort.summary import Summary
from ..files.result_names import REPORT_FILE
from .progress import print_event

_ERRORS_SHOWN = 5


def print_summary(summary: Summary, style: str) -> None:
    """Say what became of a run's inputs, in a `style` of progress."""
    fields = asdict(summary) | {"folder": str(summary.folder), "errors": summary.errors[:_ERRORS_SHOWN]}
    print_done(_lines(summary), style, **fields)


def print_done(lines: list[str], style: str, **fields: Any) -> None:
    """A command's last lines or, in the `json` style, a `done` event with these `fields`, and the lines as `text`."""
    if style == "json":
        print_event("done", **fields, text="\n".join(lines))
    else:
        # Whatever letters the console has. The standard output of Slicer's console has no such attribute.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _lines(summary: Summary) -> list[str]:
    ok, review, empty, failed = (summary.counts.get(status, 0) for status in ("ok", "review", "no_knee", "error"))
    parts = [f"{count(ok + review, 'knee')} ({ok:,} ok, {review:,} to review)"]
    parts += [f"{missing:,} missing"] if (missing := summary.counts.get("missing")) else []
    parts += [f"{count(empty, 'image')} with no knee"] if empty else []
    parts += [f"{failed:,} failed"] if failed else []
    reused = f" ({summary.reused:,} already done)" if summary.reused else ""
    lines = [f"{count(summary.images, 'image')}{reused}: {', '.join(parts)}."]
    if summary.doubted:
        doubted = (f"{name} on {count(number, 'knee')}" for name, number in summary.doubted.items())
        lines.append(f"Findings to review: {', '.join(doubted)}.")
    lines += [f"  {image}: {message}" for image, message in summary.errors[:_ERRORS_SHOWN]]
    if len(summary.errors) > _ERRORS_SHOWN:
        lines.append(f"  The other {len(summary.errors) - _ERRORS_SHOWN:,} are in knees.csv.")
    report = f"; start with {REPORT_FILE}" if (summary.folder / REPORT_FILE).is_file() else ""
    return [*lines, *summary.notices, f"The results are in {summary.folder}{report}."]


def count(number: int, noun: str) -> str:
    """Such as "1 knee" or "1,200 knees"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
