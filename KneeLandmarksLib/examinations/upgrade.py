"""Putting a reviewed knee on a later model, so that it can be compared with the knees that this model has read.

A new run leaves such a knee as its readers left it, with the earlier model's points and margins. Here those give way
to the later model's, except where a person has put them.
"""

from __future__ import annotations

from dataclasses import replace

from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.knee import Knee, Reason
from ..record.reading import Reading
from ..record.record import Limb, Record
from . import quantities_of
from .differences import curve_names, merge
from .editing import is_alike, measured
from .independent import tolerances
from .other_landmarks import POINTS_IN_DOUBT, with_landmarks, with_outline_of


def on_new_model(record: Record) -> Record:
    """The record with each reviewed knee on the model of its latest run. `editing.carry_over` brings that run in.

    Each point that a person moved stays, and so do their sides, flags, grades, comments and rejections. An acceptance
    stays too, unless the new values are in doubt or lie further from the accepted ones than two readers' may.
    """
    return replace(record, limbs=tuple(map(_on_new_model, record.limbs)))


def on_earlier_model(record: Record) -> list[Limb]:
    """The limbs whose knee another model than the record's has read.

    After `on_new_model`, these are knees that the new model does not find, fits quite differently, or takes for
    replaced against a reader's word.
    """
    return [limb for limb in record.shown if limb.knee.model not in ("", record.model)]


def _on_new_model(limb: Limb) -> Limb:
    automatic, states = limb.automatic, [each.knee for each in limb.readings if each.knee]
    earlier = [knee for knee in states if automatic and knee.model not in ("", automatic.model)]
    if not (automatic and earlier and all(is_alike(knee, automatic) for knee in earlier)):
        return limb
    if curve_names(limb.knee) and not (curve_names(automatic) or limb.knee.replaced):
        return limb
    readings = (_renewed(limb, each, automatic) if each.knee in earlier else each for each in limb.readings)
    return replace(limb, readings=tuple(readings), original=None)


def _renewed(limb: Limb, reading: Reading, automatic: Knee) -> Reading:
    old = reading.knee or automatic
    edits = limb.view_of(reading).decisions.edits
    # Without the answer that the reader began from, a curve that they corrected anywhere stays whole.
    base = with_landmarks(limb.original, old.scheme.landmarks) if limb.original else automatic
    knee, _ = merge(with_outline_of(base, old), old, automatic, only=edits)
    knee = knee.with_findings(old.given_grades)
    authors = {name: each.author for name, each in old.recorded.items() if name in knee.recorded and not each.is_grade}
    knee = measured(
        knee.with_findings({name: replace(knee.finding(name), author=who) for name, who in authors.items()})
    )
    judgement = reading.judgement
    if judgement and judgement.verdict == "accepted" and _needs_a_look(judgement.finding, old, knee):
        judgement = replace(judgement, superseded=True)
    return replace(reading, knee=knee, judgement=judgement)


def _needs_a_look(accepted: str, old: Knee, new: Knee) -> bool:
    """Whether the acceptance of a finding cannot pass to the new model's values."""
    covered = JOINT_FINDINGS if accepted == LANDMARKS else (accepted,)
    doubts = set(new.judged[accepted].doubts if accepted in new.judged else ())
    if accepted in JOINT_FINDINGS:
        # A reader who accepted, say, a film with a screw has answered that doubt for any model.
        doubts -= set(old.reasons) - {*POINTS_IN_DOUBT, Reason.DOUBTFUL_MARGIN}
    limits = (each for each in tolerances(quantities_of(new)) if each.finding in covered)
    return bool(doubts) or any(each.is_exceeded_by([old.measurements, new.measurements]) for each in limits)
