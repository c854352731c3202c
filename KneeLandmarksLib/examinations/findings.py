"""What counts of a limb's findings once its readers have had their say, and what still waits for them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.doubt import Reason, doubt_coded
from ..core.finding import ADDED_POINTS, COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, LATERAL, MEDIAL, REJECTED, Finding
from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.knee_scheme import COMPARTMENT_LANDMARKS
from ..core.quantity import Quantity
from ..record.reading import Judgement, Rejection
from ..record.record import Limb
from . import examination_of

_TITLES = {MEDIAL: "Medial widths", LATERAL: "Lateral widths"}


class StandingDoubt(NamedTuple):
    """A doubt that waits for review. `places_px` has (N, 2) points of the image for each place that it is about."""

    findings: tuple[str, ...]
    code: str
    explanation: str
    places_px: tuple[Floats, ...]


def findings_of(limb: Limb) -> dict[str, Finding]:
    """Each of a limb's findings by name, with its verdict and the doubts that still stand.

    A verdict on the knee is one on each of the `JOINT_FINDINGS`, and vouches for no other. A rejected finding has no
    values. The other findings of a rejected knee are left out, but for those that a reader has vouched for.
    """
    if not limb.readings:
        return limb.knee.judged
    found = {}
    for name, finding in limb.knee.judged.items():
        given = _verdict_on(limb, name, finding)
        if (doubts := _doubts_after(limb, name, finding, given)) is not None:
            values = {} if REJECTED in doubts else finding.values
            found[name] = replace(finding, values=values, doubts=doubts, verdict=given.verdict, reviewer=given.reviewer)
    return found


def findings_beside(limb: Limb, limbs: Iterable[Limb]) -> dict[str, Finding]:
    """As `findings_of`, with the values that need the other side too. `limbs` are those of the limb's film."""
    side = limb.knee.side
    others = [each for each in limbs if side and each.knee.side not in (side, None) and each.is_real]
    if len(others) != 1:
        return findings_of(limb)
    return examination_of(limb.knee).compared(findings_of(limb), findings_of(others[0]))


def beyond_the_film(limb: Limb) -> tuple[str, ...]:
    """The findings whose doubts put no limb in the review's queue, such as the widths of a coarse long-leg film."""
    return tuple(
        name for name in examination_of(limb.knee).beyond_the_film(limb.knee) if name not in limb.decisions.disputed
    )


def reviewable(limb: Limb) -> dict[str, Finding]:
    """The `findings_of` a limb that a reader is asked about: all but those `beyond_the_film`."""
    beyond = beyond_the_film(limb)
    return {name: each for name, each in findings_of(limb).items() if name not in beyond}


def awaiting_review(limb: Limb) -> tuple[str, ...]:
    """The findings that wait for a verdict of their own, since none on the knee would cover them."""
    return tuple(name for name, each in reviewable(limb).items() if each.awaits_review and name not in JOINT_FINDINGS)


def standing_doubts(limb: Limb) -> list[StandingDoubt]:
    """Each doubt that waits for review, once, with the findings that it holds back.

    Findings that are `beyond_the_film` come last, with that as their one doubt.
    """
    waiting = {name: each.doubts for name, each in findings_of(limb).items() if each.awaits_review}
    coarse = {name: (Reason.TOO_FEW_PIXELS,) for name in beyond_the_film(limb) if waiting.pop(name, None)}
    waiting, doubts = waiting | coarse, []
    for code in dict.fromkeys(code for codes in waiting.values() for code in codes):
        names = tuple(name for name in waiting if code in waiting[name])
        doubts.append(StandingDoubt(names, str(code), explanation(code), _places_px(limb.knee, code, names)))
    return doubts


def finding_title(name: str, quantities: Iterable[Quantity]) -> str:
    """What people call a finding. One that is a single one of these quantities, as a grade is, has its title."""
    titles = _TITLES | {each.name: each.title for each in quantities if each.name == each.finding}
    return titles.get(name) or name.replace("_", " ").capitalize()


def explanation(code: str) -> str:
    """One sentence for a doubt's code."""
    if declared := doubt_coded(code):
        return declared.explanation
    return "A reader rejected it." if code == REJECTED else f"{code.replace('_', ' ').capitalize()}."


def _verdict_on(limb: Limb, name: str, finding: Finding) -> Judgement:
    own, whole = limb.decisions.on(name), limb.decisions.on(LANDMARKS)
    if name in JOINT_FINDINGS:
        return own if own.verdict and whole.verdict != "rejected" else whole
    # To give a grade is to vouch for it.
    is_given = finding.is_grade and finding.author is not None and not own.verdict
    return Judgement("accepted", name, reviewer=finding.author or "") if is_given else own


def _doubts_after(limb: Limb, name: str, finding: Finding, given: Judgement) -> tuple[str, ...] | None:
    """A finding's doubts under a verdict, or None if it has gone with its knee."""
    decisions = limb.decisions
    if name not in JOINT_FINDINGS:
        if not limb.is_real or (finding.is_grade and limb.replaced):
            return None
        if name in decisions.disputed:
            return *finding.doubts, Reason.READERS_DISAGREE
    if given.verdict == "rejected":
        return (REJECTED,)
    if name == LANDMARKS:
        return limb.waiting_reasons
    if given.verdict or name in JOINT_FINDINGS:
        return () if given.verdict else finding.doubts
    if decisions.rejection is Rejection.REPLACED_JOINT:
        return tuple(dict.fromkeys((*finding.doubts, Reason.REPLACED_JOINT)))
    if decisions.verdict == "rejected":
        return None
    # A finding that one reader's verdict would take away is in doubt for as long as that verdict is.
    at_stake = {"verdict", "side", *(["replaced_joint"] if finding.is_grade else [])} & set(decisions.disagreements)
    return (*finding.doubts, Reason.READERS_DISAGREE) if at_stake else finding.doubts


def _places_px(knee: Knee, code: str, findings: Iterable[str]) -> tuple[Floats, ...]:
    """For each finding whose own a doubt is: where the model saw it, or else the doubt's or the finding's landmarks."""
    declared = doubt.place if (doubt := doubt_coded(code)) else ()
    landmarks = {**COMPARTMENT_LANDMARKS, ADDED_POINTS: knee.scheme.added}
    own = [name for name in findings if code in knee.finding(name).doubts]
    seen = {
        name: _across_joint(knee, name, np.array(points))
        for name in own
        if (points := knee.finding(name).places_px.get(code))
    }
    named = dict.fromkeys(declared or landmarks.get(name, ()) for name in own if name not in seen)
    return tuple(each for each in (*seen.values(), *(_placed_px(knee, names) for names in named)) if len(each))


def _across_joint(knee: Knee, finding: str, points_px: Floats) -> Floats:
    """A compartment's place with the nearest points of both margins, so that a box round it runs along neither."""
    if finding not in COMPARTMENTS or not (margins := knee.margins):
        return points_px
    curves = (curve for curve in (margins.femur_px, margins.tibia_px) if len(curve))
    nearest = (curve[np.linalg.norm(points_px[:, None] - curve, axis=2).argmin(axis=1)] for curve in curves)
    return np.vstack([points_px, *nearest])


def _placed_px(knee: Knee, names: tuple[str, ...]) -> Floats:
    points_px = np.vstack([part.points_px[np.isin(part.scheme.landmarks, names)] for part in knee.parts.values()])
    return points_px[np.isfinite(points_px).all(axis=1)]
