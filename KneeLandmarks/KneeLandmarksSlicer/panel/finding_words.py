"""How the panel names a knee's findings, and words their state and their doubts, whatever their kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from KneeLandmarksLib.frontend import (
    JOINT_FINDINGS,
    LANDMARKS,
    REJECTED,
    Finding,
    Floats,
    Limb,
    examination_of,
    findings,
    quantities_of,
)

from .section import BAD, DOUBTFUL, GOOD
from .table import Cell


class DoubtInWords(NamedTuple):
    """A doubt that waits for review, and holds back `findings`. `about` names them, unless it is the whole knee's."""

    about: str
    short: str
    sentence: str
    findings: tuple[str, ...]
    places_px: tuple[Floats, ...]


def shown_findings(limb: Limb, *, blinded: bool = False) -> dict[str, Finding]:
    """The findings by name. A blinded reader sees no model's grade, and only the film round the limb's parts."""
    sees_limb = bool(examination_of(limb.knee).placed_parts(limb.knee))
    return {
        name: finding
        for name, finding in findings.findings_of(limb).items()
        if not blinded or name in JOINT_FINDINGS or (sees_limb and not finding.is_grade)
    }


def title_of(limb: Limb, name: str) -> str:
    """What people call one of a limb's findings."""
    return findings.finding_title(name, quantities_of(limb.knee))


def doubts_in_words(limb: Limb, *, blinded: bool = False) -> list[DoubtInWords]:
    """Each of a limb's doubts that waits for review, and that the reader may know of."""
    shown, doubts = shown_findings(limb, blinded=blinded), []
    whole = shown.keys() & set(JOINT_FINDINGS)
    for doubt in findings.standing_doubts(limb):
        if names := tuple(name for name in doubt.findings if name in shown):
            titles = [] if whole <= set(names) else [title_of(limb, name) for name in names if name != LANDMARKS]
            about = f"{', '.join(titles)}: " if titles else ""
            doubts.append(DoubtInWords(about, doubt.code.replace("_", " "), doubt.explanation, names, doubt.places_px))
    return doubts


def in_short(doubts: Sequence[DoubtInWords]) -> str:
    """For a table's cell, such as "doubtful fit; Medial widths: doubtful margin, drawn on"."""
    return "; ".join(about + ", ".join(each.short for each in group) for about, group in _grouped(doubts))


def in_sentences(doubts: Sequence[DoubtInWords]) -> str:
    """The explanations, on a line for the whole knee and one for each finding."""
    lines = (about + " ".join(dict.fromkeys(each.sentence for each in group)) for about, group in _grouped(doubts))
    return "\n".join(lines)


def _grouped(doubts: Sequence[DoubtInWords]) -> Iterator[tuple[str, list[DoubtInWords]]]:
    for about in sorted(dict.fromkeys(each.about for each in doubts), key=bool):
        yield about, [each for each in doubts if each.about == about]


def state_cell(finding: Finding) -> Cell:
    """`ok`, `review`, `accepted` or `rejected`, in its colour. The tip gives the doubts, or the reviewer."""
    if finding.awaits_review:
        return Cell("review", DOUBTFUL, " ".join(map(findings.explanation, finding.doubts)))
    if REJECTED in finding.doubts:
        return Cell("rejected", BAD, f"Rejected by {finding.reviewer}.")
    by = f"{'Set' if finding.author else 'Accepted'} by {finding.reviewer}." if finding.verdict else ""
    return Cell(finding.verdict or "ok", GOOD, by)
