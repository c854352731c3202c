"""Which findings a study needs, and so what a reader is asked about a knee. An empty `needed` stands for all."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from ..core.doubt import Reason
from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, Finding
from ..core.quantity import Quantity


def needed_findings(names: str | Iterable[str], quantities: Iterable[Quantity]) -> tuple[str, ...]:
    """The findings of these quantities that a user has named, in a list or with commas between them.

    `joint` is the landmarks' finding, which covers both compartments, and `widths` are those two. `grades` is every
    grade. `all` gives an empty tuple.
    """
    quantities = tuple(quantities)
    known = dict.fromkeys((LANDMARKS, *(each.finding for each in quantities)))
    grades = [each.finding for each in quantities if each.kind == "grade"]
    words = {"joint": [LANDMARKS], "widths": [name for name in COMPARTMENTS if name in known], "grades": grades}
    words = {word: found for word, found in words.items() if found} | {name.casefold(): [name] for name in known}
    given = re.findall(r"[^,;\s]+", (names if isinstance(names, str) else ",".join(names)).casefold())
    if unknown := [word for word in given if word not in (*words, "all")]:
        raise InputError(f"There is no finding {unknown[0][:40]!r}. Name some of: {', '.join(words)}; or all.")
    return () if "all" in given else tuple(name for name in known if any(name in words[word] for word in given))


def is_needed(name: str, needed: Collection[str]) -> bool:
    """Whether a finding matters to a study that needs these."""
    return not needed or name in needed or (name in JOINT_FINDINGS and LANDMARKS in needed)


def questions(findings: Mapping[str, Finding], needed: Collection[str] = ()) -> tuple[str, ...]:
    """The fewest findings on which verdicts answer every doubt that matters. `findings` are a limb's `findings_of`.

    A joint that looks replaced is always asked about, since that flag takes away its widths and its grade.
    """
    waiting = [
        name
        for name, each in findings.items()
        if each.awaits_review and not each.verdict
        if is_needed(name, needed) or (name == LANDMARKS and Reason.REPLACED_JOINT in each.doubts)
    ]
    return tuple(name for name in waiting if name == LANDMARKS or not (name in JOINT_FINDINGS and LANDMARKS in waiting))


def to_accept(findings: Mapping[str, Finding], needed: Collection[str] = ()) -> tuple[str, ...]:
    """What one acceptance of a knee covers: the joint, as far as it is needed, and each other finding in question."""
    joint = (LANDMARKS,) if is_needed(LANDMARKS, needed) else (name for name in JOINT_FINDINGS if name in needed)
    unjudged = (name for name in joint if name in findings and not findings[name].verdict)
    return tuple(dict.fromkeys((*unjudged, *questions(findings, needed))))
