"""What people do to an image's limbs, and how that outlives a new detection. Nothing here touches a file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.geometry import Floats
from ..core.knee import MAIN_PART, Knee, Reason
from ..core.radiograph import Spacing, same_picture
from ..record.record import ADDED, Limb, Reading, Record, Rejection, Verdict
from . import examination_of, grades, quantities_of
from .differences import changes, curve_names, merge
from .other_landmarks import are_related, in_common, restated, with_landmarks
from .own import with_measurements, with_own_values

# Two knees closer than this share of their width are the same knee.
_SAME_KNEE = 0.4
# A scheme of one point has no extent, and gets this one.
_LEAST_WIDTH_PX = 20.0
# Measuring a stored knee again moves a value by less than this, in any unit.
_SAME_VALUE = 1e-4


class CollisionError(InputError):
    """Somebody else has changed the same thing meanwhile. Nothing was saved."""


def measured(knee: Knee, aspect: float) -> Knee:
    """The knee measured and checked again, with its scheme's measurements and its readers' grades."""
    return grades.with_grades_that_count(with_own_values(examination_of(knee).measure(knee, aspect), aspect))


def with_part_at(knee: Knee, name: str, at_px: ArrayLike, aspect: float) -> Knee:
    """The knee with one of its examination's `further_parts` where a person clicked, whether or not it had one."""
    return examination_of(knee).add_part(knee, name, np.asarray(at_px, np.float64), aspect)


def followed(before: Knee, marked: Knee, aspect: float) -> Knee:
    """`marked`, in which points were dragged one by one, with all that its moved landmarks take along.

    Where a curve was dragged too, it stays where it was put.
    """
    dragged = replace(before.parts[MAIN_PART], points_px=marked.points_px)
    along = examination_of(before).move_landmarks(before, marked.points_px, aspect)
    return merge(before.with_part(MAIN_PART, dragged), marked, along)[0]


def edit(limb: Limb, edited: Knee, who: str, *, aspect: float = 1.0, base: Knee | None = None) -> Limb:
    """The limb with a reading that makes the changes from `base` to `edited`, measured again.

    `base` is the state that the edit began from, if that may no longer be the limb's. What others changed since then
    stays, and a change to the same point raises `CollisionError`.
    """
    current = limb.knee
    if edited.scheme != current.scheme:
        raise InputError("An edited knee must have the landmarks of the knee that it replaces.")
    edited = grades.claimed(base or current, edited)
    knee, collisions = merge(base or current, edited, current)
    if collisions:
        people = ", ".join(dict.fromkeys(limb.decisions.edits.get(name, "a new run") for name in collisions))
        raise CollisionError(
            f"{', '.join(collisions)} of this knee changed meanwhile, by {people}. The edit was not saved: load the "
            "knee again, and repeat it."
        )
    if not (changed := changes(current, knee)):
        return limb
    restored = set(changed) - set(changes(limb.automatic, knee)) if limb.automatic else set()
    seen = _readings_up_to(limb, base or current)
    signed = {name: replace(grade, who=grade.who or who) for name, grade in knee.reader_grades.items()}
    knee = _with_doubts_of(_with_doubts_of(knee, edited), limb.automatic)
    knee = measured(grades.with_models_grades(knee.graded(signed), limb.automatic, edited, current), aspect)
    findings, apart = _concerned(current, knee)
    reading = Reading(who, _now(), seen, knee, (*changed,), (*sorted(restored),), findings=findings, apart=apart)
    return limb.with_reading(replace(reading, adds_part=_only_adds_parts(reading.other_changes, current, knee)))


def judge(
    limb: Limb,
    verdict: Verdict,
    who: str,
    *,
    reason: str | None = None,
    compartment: str = "",
    finding: str = "",
    comment: str = "",
    aspect: float = 1.0,
) -> Limb:
    """The limb, or one compartment or finding of it, accepted, rejected for a `Rejection`, or with "" neither."""
    if verdict not in ("", "accepted", "rejected"):
        raise InputError(f"A verdict is 'accepted', 'rejected' or ''; got {verdict!r}.")
    if finding in JOINT_FINDINGS:
        compartment, finding = "" if finding == LANDMARKS else finding, ""
    code = reason and "_".join(reason.lower().split())
    if code and (verdict != "rejected" or code not in tuple(Rejection)):
        raise InputError(f"A rejection's reason is one of {', '.join(Rejection)}; got {reason!r}.")
    compartments = {quantity.compartment for quantity in quantities_of(limb.knee)} - {""}
    if compartment and compartment not in compartments:
        raise InputError(f"The compartments are {', '.join(sorted(compartments)) or 'none'}; got {compartment!r}.")
    reading = Reading(who, _now(), len(limb.readings), limb.knee, verdict=verdict, comment=comment)
    if finding:
        if compartment or finding not in limb.knee.findings:
            known = ", ".join(limb.knee.findings) or "none"
            raise InputError(f"Judge a compartment, or one of this knee's findings ({known}); got {finding!r}.")
        if verdict == "accepted" and any(each.finding == finding for each in grades.grades_of(limb.knee)):
            # To accept a grade is to give it, so that no later model's can take its place under that verdict.
            limb = limb.with_reading(replace(reading, verdict="", findings=(finding,), apart=True))
            value = limb.knee.measurements.get(grades.grade_named(limb.knee, finding).column().name)
            return edit(limb, grades.with_grade(limb.knee, value, finding), who, aspect=aspect)
        return limb.with_reading(replace(reading, findings=(finding,), apart=True))
    return limb.with_reading(replace(reading, rejection=Rejection(code) if code else None, compartment=compartment))


def remark(limb: Limb, text: str, who: str) -> Limb:
    """The limb with a comment that leaves its verdict as it is."""
    return limb.with_reading(Reading(who, _now(), len(limb.readings), limb.knee, comment=text))


def add(record: Record, knee: Knee, who: str) -> Record:
    """The record with a knee that the model missed, measured at the image's pixel size. Its id is the highest."""
    if not np.isfinite(knee.points_px).any():
        raise InputError("A knee needs at least one placed point.")
    if nearest(knee, [limb for limb in record.limbs if limb.decisions.verdict != "rejected"]):
        raise InputError("This image already has a knee there. Edit that one, or reject it first.")
    if record.limbs:
        scheme = record.limbs[0].knee.scheme
        knee = with_landmarks(knee, scheme.landmarks) if are_related(knee.scheme, scheme) else knee
        knee = with_measurements(knee, scheme.measurements, record.aspect)
    knee = measured(replace(knee, spacing=knee.spacing or record.spacing), record.aspect)
    limb = Limb(
        max((limb.id for limb in record.limbs), default=0) + 1, None, (Reading(who, _now(), 0, knee, (ADDED,)),)
    )
    return replace(record, limbs=_across([*record.limbs, limb]))


def at_pixel_size(limb: Limb, spacing: Spacing | None, aspect: float) -> Limb:
    """The limb, with the model's answer and every reading, measured at another pixel size. That is no edit."""
    return limb.mapped(lambda knee: measured(replace(knee, spacing=spacing), aspect))


def can_carry_over(old: Record, new: Record) -> bool:
    """Whether readings of `old` still mean something for `new`: the same picture, and the same structure."""
    related = all(are_related(was.knee.scheme, now.knee.scheme) for was in old.limbs for now in new.limbs)
    return bool(new.error) or (same_picture(old.picture, new.picture) and related)


def carry_over(old: Record, new: Record) -> Record:
    """A new result for a picture, in which every knee that a person touched stays as they left it."""
    if new.error:
        return replace(old, error=new.error, model=new.model)
    unclaimed, limbs = list(new.limbs), []
    # A knee that replaced a rejected one has the first claim.
    for limb in sorted(
        (limb for limb in old.limbs if limb.readings), key=lambda limb: limb.decisions.verdict == "rejected"
    ):
        if match := nearest(limb.automatic or limb.knee, unclaimed):
            unclaimed.remove(match)
        if match or limb.touched:
            limbs.append(_updated(limb, match.knee if match else None, new))
    free_ids = [n for n in range(1, len(limbs) + len(unclaimed) + 1) if all(n != limb.id for limb in limbs)]
    fresh = [replace(limb, id=id_) for limb, id_ in zip(unclaimed, free_ids, strict=False)]
    return replace(new, limbs=_across([*limbs, *fresh])) if limbs else new


def nearest(knee: Knee, limbs: Iterable[Limb]) -> Limb | None:
    """The limb that lies where `knee` does, if any."""
    pairs = {limb: in_common(limb.knee, knee) for limb in limbs}
    distances = {limb: float(np.linalg.norm(_centre(its) - _centre(ours))) for limb, (its, ours) in pairs.items()}
    close = [limb for limb, distance in distances.items() if distance <= _SAME_KNEE * _width(pairs[limb][0])]
    return min(close, key=distances.__getitem__, default=None)


def _updated(limb: Limb, automatic: Knee | None, record: Record) -> Limb:
    """People's points under the new run's pixel size, side and flags, where no person has set those."""
    readings = limb.readings
    if limb.readers and limb.automatic and not automatic:
        # Further independent readers need a knee to start from that is nobody's work.
        readings = (Reading(limb.automatic.model, "", 0, limb.automatic, (ADDED,)), *readings)
    answers = [automatic if automatic and each.knee and _is_alike(each.knee, automatic) else None for each in readings]
    if record.limbs:
        readings = tuple(restated(readings, record.limbs[0].knee.scheme.landmarks, answers))

    def update(knee: Knee, reading: Reading, automatic: Knee | None) -> Knee:
        decisions = (limb.seen_by(reading.who) if reading.independent else limb.reviewed).decisions
        edits = decisions.edits
        if record.limbs:
            scheme = record.limbs[0].knee.scheme
            knee = with_measurements(knee, scheme.measurements, record.aspect)
            knee = replace(knee, scheme=replace(knee.scheme, grades=scheme.grades))
        knee = knee if "spacing" in edits else replace(knee, spacing=record.spacing)
        if automatic:
            own = {flag: flag in knee.reasons for flag in examination_of(knee).flags if flag in edits}
            if not curve_names(automatic):
                # The run has not looked at the curves of a knee whose flag a reader cleared, so their doubts stay.
                doubts = set(knee.reasons if curve_names(knee) else ()) - {Reason.DOUBTFUL_ADDED_POINT}
                own = dict.fromkeys(doubts, True) | own
            side = knee.side if "side" in edits else automatic.side
            knee = replace(knee, side=side, reasons=automatic.reasons, doubt=automatic.doubt).flagged(own)
            # A verdict on a finding is about the parts that the reader saw.
            if not decisions.finding_verdicts:
                knee = replace(
                    _with_doubts_of(knee, automatic), other_parts={**automatic.other_parts, **knee.other_parts}
                )
            knee = grades.with_models_grades(knee, automatic, knee)
        return measured(knee, record.aspect)

    updated = tuple(
        replace(each, knee=each.knee and update(each.knee, each, answer))
        for each, answer in zip(readings, answers, strict=True)
    )
    return replace(limb, automatic=automatic, readings=updated)


def _is_alike(knee: Knee, automatic: Knee) -> bool:
    """A fit that swaps medial and lateral says nothing about the person's knee."""
    knee, automatic = in_common(knee, automatic)
    return bool(np.nanmedian(np.linalg.norm(automatic.points_px - knee.points_px, axis=1)) < _width(knee) / 4)


def _concerned(before: Knee, after: Knee) -> tuple[tuple[str, ...], bool]:
    """The findings that an edit has altered, and whether it has left the rest of the knee as it was."""
    altered = {
        quantity.finding
        for quantity in quantities_of(after)
        for column in quantity.value_columns
        if _is_altered(before.measurements.get(column.name), after.measurements.get(column.name))
    }
    altered |= {name for name, doubts in after.findings.items() if doubts != before.findings.get(name)}
    grade_names = {*before.reader_grades, *after.reader_grades}
    altered |= {name for name in grade_names if before.reader_grades.get(name) != after.reader_grades.get(name)}
    own_part = replace(after, other_parts=before.other_parts, reader_grades=before.reader_grades)
    return tuple(sorted(altered - {""})), "" not in altered and not changes(before, own_part)


def _only_adds_parts(changed: Iterable[str], before: Knee, after: Knee) -> bool:
    examination = examination_of(after)
    added = [
        after.parts[name] for name in examination.placed_parts(after) if name not in examination.placed_parts(before)
    ]
    return bool(added) and set(changed) <= {name for part in added for name in (*part.scheme.landmarks, *part.curves)}


def _with_doubts_of(knee: Knee, other: Knee | None) -> Knee:
    """The knee with another state's doubts too. Some were read off the image, and measuring drops those that are past.

    So a doubtful point that is moved, and then moved back, is doubtful again.
    """
    findings = dict(knee.findings)
    for name, doubts in other.findings.items() if other else ():
        findings[name] = tuple(dict.fromkeys((*findings.get(name, ()), *doubts)))
    return replace(knee, findings=findings)


def _is_altered(before: float | None, after: float | None) -> bool:
    return before != after if before is None or after is None else abs(after - before) > _SAME_VALUE


def _readings_up_to(limb: Limb, knee: Knee) -> int:
    """How many readings it takes to reach this state."""
    counts = range(len(limb.readings), 0, -1)
    return next((n for n in counts if (state := limb.readings[n - 1].knee) and not changes(state, knee)), 0)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _placed(knee: Knee) -> Floats:
    points = knee.points_px[np.isfinite(knee.points_px).all(axis=1)]
    return points if len(points) else np.zeros((1, 2))


def _centre(knee: Knee) -> Floats:
    return _placed(knee).mean(axis=0)


def _width(knee: Knee) -> float:
    return max(float(np.linalg.norm(np.ptp(_placed(knee), axis=0))), _LEAST_WIDTH_PX)


def _across(limbs: Iterable[Limb]) -> tuple[Limb, ...]:
    return tuple(sorted(limbs, key=lambda limb: _centre(limb.knee)[0]))
