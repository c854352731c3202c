"""What people do to an image's limbs, and how that outlives a new detection. Nothing here touches a file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, Finding, Verdict, grade_column
from ..core.geometry import Floats
from ..core.knee import MAIN_PART, Knee, Reason
from ..core.osteotomy import Osteotomy
from ..core.radiograph import Spacing, same_picture
from ..record.reading import ADDED, Edit, Judgement, Reading, Rejection
from ..record.record import Limb, Record
from . import examination_of, grades, quantities_of
from .differences import changes, curve_names, merge
from .other_landmarks import are_related, in_common, restated, with_landmarks, with_outline_of
from .own import with_measurements

# Two knees closer than this share of their width are the same knee.
_SAME_KNEE = 0.4
# A scheme of one point has no extent, and gets this one.
_LEAST_WIDTH_PX = 20.0
# Measuring a stored knee again moves a value by less than this, in any unit.
_SAME_VALUE = 1e-4


class CollisionError(InputError):
    """Somebody else has changed the same thing meanwhile. Nothing was saved."""


def measured(knee: Knee) -> Knee:
    """The knee measured and checked again by its examination."""
    return examination_of(knee).measure(knee)


def with_part_at(knee: Knee, name: str, at_px: ArrayLike) -> Knee:
    """The knee with one of its examination's `further_parts` where a person clicked, whether or not it had one."""
    return examination_of(knee).add_part(knee, name, np.asarray(at_px, np.float64))


def followed(before: Knee, marked: Knee) -> Knee:
    """`marked`, in which points were dragged one by one, with all that its moved landmarks take along.

    Where a curve was dragged too, it stays where it was put.
    """
    along = examination_of(before).move_landmarks(before, marked.points_px)
    return merge(before.with_main(points_px=marked.points_px), marked, along)[0]


def edit(limb: Limb, edited: Knee, who: str, *, base: Knee | None = None) -> Limb:
    """The limb with a reading that makes the changes from `base` to `edited`, measured again.

    `base` is the state that the edit began from, if that may no longer be the limb's. What others changed since then
    stays, and a change to the same point raises `CollisionError`.
    """
    current, automatic = limb.knee, limb.automatic
    if edited.scheme != current.scheme:
        raise InputError("An edited knee must have the landmarks of the knee that it replaces.")
    knee, collisions = merge(base or current, edited, current)
    if collisions:
        people = ", ".join(dict.fromkeys(limb.decisions.edits.get(name, "a new run") for name in collisions))
        raise CollisionError(
            f"{', '.join(collisions)} of this knee changed meanwhile, by {people}. The edit was not saved: load the "
            "knee again, and repeat it."
        )
    if not (changed := changes(current, knee)):
        return limb
    restored = set(changed) - set(changes(automatic, knee)) if automatic else set()
    knee = measured(_with_doubts_of(knee, edited, automatic).with_models_grades(automatic, edited, current))
    altered = _altered(current, knee)
    knee = knee.with_findings({name: _signed(knee, name, who, automatic) for name in altered if name in knee.recorded})
    made = Edit(tuple(changed), tuple(sorted(restored)), altered)
    made = replace(made, adds_part=_only_adds_parts(made.others, current, knee))
    return limb.with_reading(Reading(who, _now(), knee, made))


def judge(
    limb: Limb, verdict: Verdict, who: str, *, finding: str = "", reason: str | None = None, comment: str = ""
) -> Limb:
    """The limb with the knee, or one `finding` of it, accepted, rejected or, with "", neither.

    `reason` is the `Rejection` of a knee.
    """
    if verdict not in ("", "accepted", "rejected"):
        raise InputError(f"A verdict is 'accepted', 'rejected' or ''; got {verdict!r}.")
    code, finding, knee = reason and "_".join(reason.lower().split()), finding or LANDMARKS, limb.knee
    if code and (verdict != "rejected" or code not in tuple(Rejection)):
        raise InputError(f"A rejection's reason is one of {', '.join(Rejection)}; got {reason!r}.")
    known = [*knee.judged, *(each.finding for each in quantities_of(knee) if each.finding in COMPARTMENTS)]
    if finding not in known:
        raise InputError(f"This knee's findings are {', '.join(dict.fromkeys(known))}; got {finding!r}.")
    # To accept a grade is to give it, so that no later model's can take its place under that verdict.
    gives = verdict == "accepted" and knee.finding(finding).is_grade
    rejection = Rejection(code) if code and finding == LANDMARKS else None
    judgement = Judgement("" if gives else verdict, finding, rejection)
    limb = limb.with_reading(Reading(who, _now(), knee, judgement=judgement, comment=comment))
    if gives:
        return edit(limb, grades.with_grade(limb.knee, knee.measurements[grade_column(finding)], finding), who)
    return limb


def remark(limb: Limb, text: str, who: str) -> Limb:
    """The limb with a comment that leaves its verdict as it is."""
    return limb.with_reading(Reading(who, _now(), limb.knee, comment=text))


def planned(limb: Limb, plan: Osteotomy | None, who: str) -> Limb:
    """The limb with an osteotomy planned on it or, with None, without. Its values and verdicts stay as they are."""
    from ..measurement.leg.osteotomy import plan_osteotomy

    if plan == limb.plan:
        return limb
    if plan:
        plan_osteotomy(limb.knee, plan)  # It refuses what cannot be worked out.
    return limb.with_reading(Reading(who, _now(), limb.knee, plan=plan or "withdrawn"))


def add(record: Record, knee: Knee, who: str) -> Record:
    """The record with a knee that the model missed, measured at the image's pixel size. Its id is the highest."""
    if not np.isfinite(knee.points_px).any():
        raise InputError("A knee needs at least one placed point.")
    if nearest(knee, [limb for limb in record.limbs if limb.decisions.verdict != "rejected"]):
        raise InputError("This image already has a knee there. Edit that one, or reject it first.")
    if record.limbs:
        scheme = record.limbs[0].knee.scheme
        knee = with_landmarks(knee, scheme.landmarks) if are_related(knee.scheme, scheme) else knee
        knee = with_measurements(knee, scheme.measurements)
    reading = Reading(who, _now(), _sized(knee, knee.spacing or record.spacing, record.aspect), Edit((ADDED,)))
    limb = Limb(max((limb.id for limb in record.limbs), default=0) + 1, None, (reading,))
    return replace(record, limbs=_across([*record.limbs, limb]))


def at_pixel_size(limb: Limb, spacing: Spacing | None, aspect: float) -> Limb:
    """The limb, with the model's answer and every reading, measured at another pixel size. That is no edit.

    `aspect` is a pixel's height over its width, for when there is no `spacing`.
    """
    return limb.mapped(lambda knee: _sized(knee, spacing, aspect))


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
    """People's points under the new run's pixel size, polarity, side and flags, where no person has set those."""
    readings = limb.readings
    if limb.readers and limb.automatic and not automatic:
        # Further independent readers need a knee to start from that is nobody's work.
        readings = (Reading(limb.automatic.model, "", limb.automatic, Edit((ADDED,))), *readings)
    answers = [automatic if automatic and each.knee and is_alike(each.knee, automatic) else None for each in readings]
    if record.limbs:
        readings = tuple(restated(readings, record.limbs[0].knee.scheme.landmarks, answers))

    def update(knee: Knee, reading: Reading, automatic: Knee | None) -> Knee:
        decisions = limb.view_of(reading).decisions
        if record.limbs:
            scheme = record.limbs[0].knee.scheme
            knee = with_measurements(knee, scheme.measurements)
            knee = knee.with_main(scheme=replace(knee.scheme, grades=scheme.grades))
        if automatic:
            knee = with_outline_of(knee, automatic)
            side = knee.side if "side" in decisions.edits else automatic.side
            own = {flag: flag in knee.reasons for flag in examination_of(knee).flags if flag in decisions.edits}
            knee = replace(_with_reasons_of(knee, automatic).flagged(own), side=side, doubt=automatic.doubt)
            knee = replace(knee, recognised=automatic.recognised and knee.model == automatic.model)
            knee = knee.with_main(dark_bone=automatic.main.dark_bone, true_aspect=automatic.main.true_aspect)
            # A verdict on a finding is about the parts that the reader saw.
            if decisions.verdicts.keys() <= set(JOINT_FINDINGS):
                knee = replace(_with_doubts_of(knee, automatic), parts={**automatic.parts, **knee.parts})
            knee = knee.with_models_grades(automatic, knee)
        return _sized(knee, knee.spacing if "spacing" in decisions.edits else record.spacing, record.aspect)

    updated = tuple(
        replace(each, knee=each.knee and update(each.knee, each, answer))
        for each, answer in zip(readings, answers, strict=True)
    )
    original = limb.original or limb.automatic or limb.readings[0].knee
    is_earlier = original and original.model != record.model
    return replace(limb, automatic=automatic, readings=updated, original=original if is_earlier else None)


def _with_reasons_of(knee: Knee, automatic: Knee) -> Knee:
    """A reviewed knee with a new run's reasons, except where that run has not looked at what the knee holds."""
    unseen = not curve_names(automatic) and bool(curve_names(knee))
    for name in JOINT_FINDINGS:
        own, new = set(knee.reasons_in(name)), set(automatic.reasons_in(name))
        if unseen:
            # The run reads no margins on a knee whose flag a reader cleared.
            new |= own - {Reason.DOUBTFUL_ADDED_POINT}
        elif knee.model != automatic.model:
            # Each model's doubts are about its own points and margins.
            new |= own & {Reason.IMPLAUSIBLE_SHAPE, Reason.DOUBTFUL_FIT, Reason.DOUBTFUL_MARGIN}
        knee = knee.flagged({reason: reason in new for reason in own | new}, name)
    return knee


def _sized(knee: Knee, spacing: Spacing | None, aspect: float) -> Knee:
    return measured(replace(knee, spacing=spacing).with_main(aspect=aspect))


def is_alike(knee: Knee, automatic: Knee) -> bool:
    """Whether a model's answer fits a person's knee. One that swaps medial and lateral says nothing about it."""
    knee, automatic = in_common(knee, automatic)
    return bool(np.nanmedian(np.linalg.norm(automatic.points_px - knee.points_px, axis=1)) < _width(knee) / 4)


def _altered(before: Knee, after: Knee) -> tuple[str, ...]:
    """The findings that an edit has altered. Any change to the knee's own part alters its landmarks."""
    own_part = replace(after, parts={**before.parts, MAIN_PART: after.main}, recorded=before.recorded)
    moved = bool(changes(before, own_part)) or before.replaced != after.replaced
    names = (name for name in {**before.recorded, **after.recorded} if moved or name not in JOINT_FINDINGS)
    altered = {name for name in names if _differ(before.finding(name), after.finding(name))}
    return tuple(sorted(altered | {LANDMARKS} if moved else altered))


def _differ(old: Finding, new: Finding) -> bool:
    if (old.values.keys(), old.doubts) != (new.values.keys(), new.doubts) or (
        new.is_grade and old.author != new.author
    ):
        return True
    return any(abs(value - old.values[column]) > _SAME_VALUE for column, value in new.values.items())


def _signed(knee: Knee, name: str, who: str, automatic: Knee | None) -> Finding:
    """An altered finding with its author, who is nobody once it is the model's again."""
    finding = knee.finding(name)
    if finding.is_grade:
        return finding if finding.author is None else replace(finding, author=finding.author or who)
    is_models = automatic is not None and not _differ(automatic.finding(name), finding)
    return replace(finding, author=None if is_models else who)


def _only_adds_parts(changed: Iterable[str], before: Knee, after: Knee) -> bool:
    examination = examination_of(after)
    added = [
        after.parts[name] for name in examination.placed_parts(after) if name not in examination.placed_parts(before)
    ]
    return bool(added) and set(changed) <= {name for part in added for name in (*part.scheme.landmarks, *part.curves)}


def _with_doubts_of(knee: Knee, *others: Knee | None) -> Knee:
    """The knee with other states' doubts about the rest of its limb. Measuring drops those that are past.

    Some were read off the image, so this is what makes a doubtful hip that is moved, and moved back, doubtful again.
    """
    for name, finding in (item for other in others if other for item in other.recorded.items()):
        if finding.doubts and not (finding.is_grade or name in JOINT_FINDINGS):
            knee = knee.with_doubts(name, *finding.doubts)
    return knee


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
