"""Findings, such as a grade or alignment, are judged apart from the landmarks and from each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, LATERAL, MEDIAL, REJECTED, Finding
from ..core.geometry import Floats
from ..core.knee import Reason
from ..core.quantity import Quantity
from ..record.record import Limb, Rejection
from . import examination_of, quantities_of
from .examination import Examination

_EXPLANATIONS = {
    **{reason.value: reason.explanation for reason in Reason},
    Reason.REPLACED_JOINT.value: "The joint has been replaced.",
    REJECTED: "A reader rejected it.",
}


_TITLES = {MEDIAL: "Medial widths", LATERAL: "Lateral widths"}


class StandingDoubt(NamedTuple):
    """A doubt that waits for review. `place_px` has (N, 2) points round its place on the image; N is 0 without one."""

    findings: tuple[str, ...]
    code: str
    explanation: str
    place_px: Floats


def findings_of(limb: Limb) -> dict[str, Finding]:
    """Each of a limb's findings by name, once its readers have had their say."""
    knee, decisions, (values, apart, reviewers) = limb.knee, limb.decisions, standing(limb)
    found, quantities = {}, quantities_of(knee)
    for name in (LANDMARKS, *(COMPARTMENTS if knee.margins and not limb.replaced else ()), *apart):
        own = [each for each in quantities if (each.finding or each.compartment or LANDMARKS) == name]
        given = {each.name: values[each.name] for quantity in own for each in quantity.columns if each.name in values}
        verdict, who = decisions.finding_verdicts.get(name, ("", reviewers.get(name, "")))
        doubts = apart.get(name, tuple(map(str, knee.reasons)))
        if name in JOINT_FINDINGS:
            verdict, who = (
                "rejected" if name in decisions.rejected_compartments else decisions.verdict,
                decisions.reviewer,
            )
            doubts = (REJECTED,) if verdict == "rejected" else () if limb.usable else doubts
        author = knee.reader_grades[name].who if name in knee.reader_grades else None
        model, is_grade = knee.model if author is None else "", any(each.kind == "grade" for each in own)
        found[name] = Finding(given, doubts, model, author, is_grade, verdict=verdict, reviewer=who)
    return found


def standing_doubts(limb: Limb) -> list[StandingDoubt]:
    """Each doubt that waits for review, once, with the findings that it holds back."""
    waiting = {name: each.doubts for name, each in findings_of(limb).items() if each.awaits_review}
    return [
        StandingDoubt(
            tuple(name for name in waiting if code in waiting[name]),
            code,
            explanation(examination_of(limb.knee), code),
            np.empty((0, 2)),
        )
        for code in dict.fromkeys(code for doubts in waiting.values() for code in doubts)
    ]


def finding_title(name: str, quantities: Iterable[Quantity]) -> str:
    """What people call a finding. One that is a single one of these quantities, as a grade is, has its title."""
    titles = _TITLES | {each.name: each.title for each in quantities if each.name == each.finding}
    return titles.get(name) or name.replace("_", " ").capitalize()


class Standing(NamedTuple):
    """What counts of a limb once its readers have had their say.

    `measurements` leaves out what they rejected. `findings` has the doubts that still stand, and none for a finding
    that may be used. `reviewers` says who set, accepted or rejected a finding.
    """

    measurements: Mapping[str, float]
    findings: Mapping[str, tuple[str, ...]]
    reviewers: Mapping[str, str]


def standing(limb: Limb) -> Standing:
    """A verdict on the whole knee vouches for no finding. Its rejection spares those that a reader vouched for."""
    knee, decisions = limb.knee, limb.decisions
    if not limb.readings:
        return Standing(knee.measurements, knee.findings, {})
    quantities, rejected = quantities_of(knee), decisions.verdict == "rejected"
    graded = {quantity.finding for quantity in quantities if quantity.kind == "grade"}
    verdicts = {name: ("accepted", grade.who) for name, grade in knee.reader_grades.items()}
    verdicts |= decisions.finding_verdicts
    findings = {}
    for name, doubts in knee.findings.items() if limb.is_real else ():
        verdict = verdicts.get(name, ("", ""))[0]
        if limb.replaced and name in graded:
            continue
        if name in decisions.disputed_findings:
            findings[name] = (*doubts, Reason.READERS_DISAGREE.value)
        elif verdict:
            findings[name] = () if verdict == "accepted" else (REJECTED,)
        elif decisions.rejection is Rejection.REPLACED_JOINT:
            findings[name] = tuple(dict.fromkeys((*doubts, Reason.REPLACED_JOINT.value)))
        elif not rejected:
            findings[name] = (*doubts, *_dispute_over_the_whole(limb, is_grade=name in graded))

    def is_withheld(quantity: Quantity) -> bool:
        if quantity.finding in knee.findings:
            return REJECTED in findings.get(quantity.finding, (REJECTED,))
        return rejected or quantity.compartment in decisions.rejected_compartments

    withheld = {column.name for quantity in filter(is_withheld, quantities) for column in quantity.columns}
    values = {name: value for name, value in knee.measurements.items() if name not in withheld}
    reviewers = {name: who for name, (_, who) in verdicts.items() if name in findings}
    return Standing(values if findings or not rejected else {}, findings, reviewers)


def awaiting_review(limb: Limb) -> tuple[str, ...]:
    """The findings that are in doubt, and that nobody has accepted, corrected or rejected."""
    return tuple(name for name, doubts in standing(limb).findings.items() if doubts and REJECTED not in doubts)


def finding_titles(quantities: Iterable[Quantity]) -> dict[str, str]:
    """What people call each finding of some quantities, by its name. One that is a single quantity has its title."""
    return {
        each.finding: each.title if each.name == each.finding else each.finding.replace("_", " ").capitalize()
        for each in quantities
        if each.finding
    }


def explanation(examination: Examination, code: str) -> str:
    """One sentence for a doubt about a finding."""
    known = examination.finding_explanations.get(code) or _EXPLANATIONS.get(code)
    return known or f"{code.replace('_', ' ').capitalize()}."


def _dispute_over_the_whole(limb: Limb, *, is_grade: bool) -> tuple[str, ...]:
    """A finding that one reader's verdict would take away is in doubt for as long as that verdict is."""
    about = {"verdict", "side", *(["replaced_joint"] if is_grade else [])}
    return (Reason.READERS_DISAGREE.value,) if about & set(limb.decisions.disagreements) else ()
