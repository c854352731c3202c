"""What the report's grid asks about each knee, and what it may accept without a look at that knee alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.doubt import Reason
from ..core.finding import JOINT_FINDINGS
from ..examinations.questions import is_needed, questions, to_accept
from ..study.rows import Row, quantities_in

# An anonymous folder's blurred strip shows the margins, and nothing by which to judge these.
_BEYOND_THE_STRIP = {
    *(Reason.REPLACED_JOINT, Reason.HARDWARE, Reason.GROWTH_PLATES, Reason.DRAWN_ON, Reason.BLURRED, Reason.SEAM),
    *(Reason.DOUBTFUL_SIDE, Reason.SIDE_CONFLICT, Reason.DOUBTFUL_ADDED_POINT),
}


def grid_data(rows: Sequence[Row], needed: tuple[str, ...], *, anonymous: bool) -> dict[str, Any]:
    """The grades that can be given, and whether the lines are on at first: they are not where only grades matter.

    `elsewhere` is how many knees wait for a verdict that an anonymous folder's pictures do not allow.
    """
    scales = [each for each in quantities_in(rows) if each.kind == "grade"]
    return {
        "grades": {
            each.finding: {"title": each.short_title or each.title, "values": each.grades or tuple(range(10))}
            for each in scales
            if is_needed(each.finding, needed) and not anonymous
        },
        "lines": not needed or not {each.finding for each in scales} >= set(needed),
        "anonymous": anonymous,
        "elsewhere": sum(bool(row.doubted) for row in rows) if anonymous else 0,
    }


def grid_entries(row: Row, *, anonymous: bool) -> dict[str, Any]:
    """For a card: whether the knee `waits`, what one key `accepts`, and why it must be seen `alone`."""
    if not row.found:
        return {}
    findings = {
        name: each
        for name, each in row.findings.items()
        if name not in row.beyond_the_film and (name in JOINT_FINDINGS or not anonymous)
    }
    asked = questions(findings, row.needed)
    doubts, alone = {code for name in asked for code in findings[name].doubts}, ""
    if Reason.READERS_DISAGREE in doubts:
        alone = "Readers differ: settle it in Slicer, which shows each one's knee."
    elif anonymous and doubts & _BEYOND_THE_STRIP:
        alone = "This doubt cannot be judged on an anonymous strip."
    accepts = to_accept(findings, row.needed) or [
        name for name in row.needed if name in findings and findings[name].is_grade
    ]
    return {
        "revision": row.revision,
        "replaced": row.replaced,
        "waits": bool(asked),
        "accepts": accepts,
        "alone": alone,
    }
