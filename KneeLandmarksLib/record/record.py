"""An image's record: its limbs, each with the model's answer and the readings that people added to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, reduce
from itertools import takewhile
from typing import Literal

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee import Knee, Part, ReaderGrade, Reason
from ..core.radiograph import Spacing
from .agreement import Tolerance, disagreements

Verdict = Literal["", "accepted", "rejected"]
# What a reading changed if it brought a knee that the model missed.
ADDED = "added"
# Who made an edit that was found in a file.
OUTSIDE = "markups file"
# Stands for the ordinary reviewers together, where an independent reader has a name.
REVIEW = ""
# These edits state a fact about the film and judge no point, so independent readers start from them.
_PREPARING = frozenset({ADDED, "side", "spacing"})


class Rejection(StrEnum):
    """Why a knee was rejected. The values are the codes of the `rejection` column."""

    NOT_A_KNEE = "not_a_knee"
    BAD_FIT = "bad_fit"
    BAD_FILM = "bad_film"
    REPLACED_JOINT = "replaced_joint"


@dataclass(frozen=True, eq=False)
class Reading:
    """One act of one reader: an edit or a verdict. `when` is in UTC, and empty where it is not known.

    `base` is how many of the limb's readings its author had seen. `knee` is the knee as the reading left it.
    `changed` names what was edited, and `restored` those of them that are back as the model had them. A `verdict` of
    "" withdraws an earlier one. With a `compartment`, the verdict is on that compartment's quantities alone.
    An `independent` reading was made without sight of anybody else's. An ordinary one that continues from such a
    reader's knee names that reader in `taken_from`. `findings` are those that an edit altered or that a verdict is on,
    and `apart` says that the reading concerns nothing else. An edit that only `adds_part` prepares the knee for
    independent readers.

    A later model may place other landmarks. `unseen` are those that `knee` has gained since, and an acceptance has
    `lapsed` while they are in doubt. `shelved` has the points that it has lost, as the reader left them.
    """

    who: str
    when: str
    base: int
    knee: Knee | None
    changed: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
    verdict: Verdict | None = None
    rejection: Rejection | None = None
    compartment: str = ""
    comment: str = ""
    independent: bool = False
    taken_from: str = ""
    findings: tuple[str, ...] = ()
    apart: bool = False
    adds_part: bool = False
    unseen: tuple[str, ...] = ()
    lapsed: bool = False
    shelved: Part | None = None

    @property
    def changed_grades(self) -> tuple[str, ...]:
        """The columns of the grades that it gave or took back."""
        return tuple(column for name in self.findings if (column := f"{name}_grade") in self.changed)

    @property
    def other_changes(self) -> tuple[str, ...]:
        """All else that it changed."""
        return tuple(name for name in self.changed if name not in self.changed_grades)

    def without_grades(self, source: Knee | None) -> Reading:
        """The reading as if nobody had graded the knee. `source` has the model's grades."""
        if not (self.changed_grades or (self.knee and self.knee.reader_grades)):
            return self
        findings = tuple(name for name in self.findings if f"{name}_grade" not in self.changed)
        knee = self.knee and self.knee.ungraded(source)
        return replace(self, knee=knee, changed=self.other_changes, findings=findings)

    @property
    def shelved_edits(self) -> tuple[str, ...]:
        """The points that it moved, and that the present model does not place."""
        return tuple(name for name in self.changed if self.shelved and name in self.shelved.scheme.landmarks)

    @property
    def in_force(self) -> Reading:
        """As much of it as counts under the present model."""
        if not (self.lapsed or self.shelved):
            return self
        changed = tuple(name for name in self.changed if name not in self.shelved_edits)
        return replace(self, changed=changed, verdict="" if self.lapsed else self.verdict)

    @property
    def judges_the_whole(self) -> bool:
        """Whether it gives or withdraws a verdict on the knee itself."""
        return self.verdict is not None and not (self.compartment or self.apart)


@dataclass(frozen=True)
class Decisions:
    """What a limb's readings add up to. `edits` maps what was changed to who changed it.

    `disagreements` names what readers differ in, until that is settled. `independent` says that the verdict is
    independent readers' alone, who may not have known whose film it is, or of which visit. `finding_verdicts` has
    the verdict on a finding and who gave it, and `disputed_findings` are those that readers differ in.
    """

    edits: Mapping[str, str] = field(default_factory=dict)
    verdict: Verdict = ""
    reviewer: str = ""
    rejection: Rejection | None = None
    rejected_compartments: tuple[str, ...] = ()
    comment: str = ""
    disagreements: tuple[str, ...] = ()
    independent: bool = False
    finding_verdicts: Mapping[str, tuple[Verdict, str]] = field(default_factory=dict)
    disputed_findings: tuple[str, ...] = ()

    @property
    def has_verdict(self) -> bool:
        """Whether any stands: on the knee, a compartment or a finding."""
        return bool(self.verdict or self.rejected_compartments or self.finding_verdicts)

    def after(self, reading: Reading) -> Decisions:
        """The decisions once a further reading is counted. An edit ends the acceptance of what it alters."""
        now = replace(self, comment=reading.comment or self.comment)
        if reading.changed:
            edits = {**self.edits, **dict.fromkeys(reading.changed, reading.who)}
            now = replace(now, edits={name: who for name, who in edits.items() if name not in reading.restored})
            now = replace(now, verdict="", reviewer="") if self.verdict == "accepted" and not reading.apart else now
        if reading.findings:
            now = replace(now, finding_verdicts=_finding_verdicts(self.finding_verdicts, reading))
        if reading.compartment:
            others = set(self.rejected_compartments) - {reading.compartment}
            rejected = others | {reading.compartment} if reading.verdict == "rejected" else others
            return replace(now, rejected_compartments=tuple(sorted(rejected)))
        if not reading.judges_the_whole:
            return now
        reviewer = reading.who if reading.verdict else ""
        return replace(now, verdict=reading.verdict or "", reviewer=reviewer, rejection=reading.rejection)


def _finding_verdicts(before: Mapping[str, tuple[Verdict, str]], reading: Reading) -> dict[str, tuple[Verdict, str]]:
    """A rejection lasts until somebody judges or corrects that very finding."""
    kept = {
        name: given
        for name, given in before.items()
        if name not in reading.findings or (given[0] == "rejected" and not reading.apart)
    }
    return kept | (dict.fromkeys(reading.findings, (reading.verdict, reading.who)) if reading.verdict else {})


@dataclass(frozen=True, eq=False)
class Limb:
    """One limb of an image. The model reads it first (`automatic`, None if it missed the knee), and people after it.

    `id` never changes once a person has touched the limb, whereas its number in the tables follows its place across
    the image. Readings are appended and never replaced. Ordinary reviewers build on each other's readings, and each
    independent reader only on their own. `tolerances` says how far readers may differ.
    """

    id: int
    automatic: Knee | None
    readings: tuple[Reading, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()

    @cached_property
    def decisions(self) -> Decisions:
        """What counts of the readings. This and `knee` are the one rule for that: the first of the `opinions` counts.

        Its verdict does not while another opinion disagrees with it in more than a finding.
        """
        if not self.readers:
            return reduce(Decisions.after, (each.in_force for each in self.readings), Decisions())
        first, every = self._counting.decisions, [each.decisions for each in self.opinions.values()]
        found, graders = self._disagreements, {f"{name}_grade": each.who for name, each in self._grades.items()}
        first = replace(
            first,
            edits={**graders, **first.edits},
            disagreements=tuple(found),
            finding_verdicts={name: given for each in every[::-1] for name, given in each.finding_verdicts.items()},
            disputed_findings=tuple(dict.fromkeys(filter(None, found.values()))),
        )
        if "" in found.values():
            rejected = tuple(sorted({name for each in every for name in each.rejected_compartments}))
            return replace(first, verdict="", reviewer="", rejection=None, rejected_compartments=rejected)
        agreeing = [each.reviewer for each in every if each.verdict == first.verdict != ""]
        reviewer = ";".join(dict.fromkeys(agreeing)) or first.reviewer
        return replace(first, reviewer=reviewer, independent=bool(first.verdict) and not self._review[1])

    @cached_property
    def knee(self) -> Knee:
        """The knee that counts: as the first of the `opinions` has it, else as a reviewer or the model left it."""
        if self.readers:
            counting = self._counting.knee.flagged({Reason.READERS_DISAGREE: "" in self._disagreements.values()})
            return counting if Reason.REPLACED_JOINT in counting.reasons else counting.graded(self._grades)
        read = (reading.knee for reading in reversed(self.readings) if reading.knee and self.touched)
        if knee := next(read, self.automatic):
            # A settlement starts from the knee as it was flagged.
            return knee.flagged({Reason.READERS_DISAGREE: False}) if Reason.READERS_DISAGREE in knee.reasons else knee
        raise InputError("A limb needs the model's knee or a reader's.")

    @cached_property
    def readers(self) -> tuple[str, ...]:
        """The independent readers, by name."""
        names = {reader_key(each.who): each.who for each in reversed(self.readings) if each.independent}
        return tuple(names[key] for key in sorted(names))

    @cached_property
    def opinions(self) -> dict[str, Limb]:
        """The views of the knee that have to agree: the ordinary review's under `REVIEW`, then each reader's.

        An ordinary verdict, while it stands, settles all that readers did before it. Readers with a verdict come
        before those without, and then in order of name, so that a knee's visits all get one reader's values.
        An ordinary review that has only graded the knee comes last, since it has no verdict to put in their place.
        """
        review, settled = self._review
        since = {reader_key(each.who) for each in self.readings[settled:] if each.independent}
        views = {name: self.seen_by(name) for name in self.readers if reader_key(name) in since}
        views = dict(sorted(views.items(), key=lambda item: not item[1].decisions.verdict))
        prepared = (*self._leading, *self._preparation)
        views = {REVIEW: review} | views if review._has_opinion(prepared, grades=False) else views | {REVIEW: review}
        return {name: view for name, view in views.items() if view._has_opinion(prepared, grades=True)}

    @property
    def reviewed(self) -> Limb:
        """The limb as the ordinary review alone has it."""
        return self._review[0]

    def seen_by(self, reader: str) -> Limb:
        """The limb as an independent reader has it: the model's answer, its preparation, and their own readings."""
        start = self.automatic if self.automatic or self._preparation else self.readings[0].knee
        return Limb(self.id, start, (*self._preparation, *_own(self.readings, reader)))

    @property
    def touched(self) -> bool:
        """Whether a person's edit or verdict stands, or may again, so that no later run may replace the knee."""
        decisions = self.decisions
        stands = decisions.edits or decisions.has_verdict or decisions.disagreements
        waits = any(each.lapsed or each.shelved_edits for each in self.readings)
        return bool(stands or waits or not self.automatic or (self.readers and self.opinions))

    @property
    def status(self) -> Literal["ok", "review"]:
        """The `status` column. A rejected knee is never `ok`, so that no filter on it takes one in."""
        return "review" if self.decisions.verdict == "rejected" else self.knee.status

    @property
    def usable(self) -> bool:
        """Whether its landmarks and widths may go into an analysis. A replaced joint has no widths to use."""
        return (self.status == "ok" or self.decisions.verdict == "accepted") and not self.replaced

    @property
    def is_real(self) -> bool:
        """Whether there is a knee here, even if its points or its film are of no use."""
        return self.decisions.rejection is not Rejection.NOT_A_KNEE

    @property
    def replaced(self) -> bool:
        """Whether the joint has been replaced, by its flag or by the reason for its rejection."""
        flagged = Reason.REPLACED_JOINT in self.knee.reasons
        flagged = flagged and all(each.replaced for each in (self.opinions.values() if self.readers else ()))
        return self.is_real and (flagged or self.decisions.rejection is Rejection.REPLACED_JOINT)

    def with_reading(self, reading: Reading) -> Limb:
        """The limb with one more reading. An ordinary one continues from the knee that counts, whoever's that is."""
        if self.readers and not (reading.independent or reading.taken_from):
            reading = replace(reading, taken_from=next(iter(self.opinions), REVIEW))
        return replace(self, readings=(*self.readings, reading))

    def mapped(self, action: Callable[[Knee], Knee]) -> Limb:
        """The limb with the same done to the model's knee and to that of every reading."""
        readings = tuple(replace(each, knee=each.knee and action(each.knee)) for each in self.readings)
        return replace(self, automatic=self.automatic and action(self.automatic), readings=readings)

    def without_history(self) -> Limb:
        """For export: who did what stays, but of the knee's states only those that decide what counts."""
        lines = [reader_key(each.who) if each.independent else REVIEW for each in self.readings]
        kept = {line: index for index, line in enumerate(lines)}.values()
        prepared = max((n for n, each in enumerate(self._leading) if each.other_changes and self.readers), default=-1)
        readings = (
            each if n in kept or n == prepared else replace(each, knee=None) for n, each in enumerate(self.readings)
        )
        return replace(self, readings=tuple(readings))

    @property
    def _counting(self) -> Limb:
        return next(iter(self.opinions.values()), self.reviewed)

    @cached_property
    def _disagreements(self) -> dict[str, str]:
        return disagreements(list(self.opinions.values()), self.tolerances)

    @cached_property
    def _grades(self) -> dict[str, ReaderGrade]:
        """Each grade as the first of the `opinions` has it that gives one."""
        views = reversed(self.opinions.values())
        return {name: grade for view in views for name, grade in view.knee.reader_grades.items()}

    @cached_property
    def _review(self) -> tuple[Limb, int]:
        """The limb as ordinary reviewers have it, and how many readings their verdict has settled."""
        readings: list[Reading] = []
        settled = 0
        for index, reading in enumerate(self.readings):
            if reading.taken_from:
                readings, settled = [*self._preparation, *_own(self.readings[:index], reading.taken_from)], 0
            if not reading.independent:
                readings.append(reading)
                settled = index + 1 if reading.judges_the_whole else settled
        review = Limb(self.id, self.automatic, tuple(readings))
        return review, settled if review.decisions.verdict else 0

    @property
    def _leading(self) -> list[Reading]:
        """The readings before the first that is independent, or that moves a point. Grades may come between."""

        def prepares(reading: Reading) -> bool:
            return not reading.independent and (reading.adds_part or set(reading.other_changes) <= _PREPARING)

        return list(takewhile(prepares, self.readings))

    @cached_property
    def _preparation(self) -> tuple[Reading, ...]:
        """What independent readers start from. A grade is an opinion, so it is no part of that."""
        return tuple(
            each.without_grades(self.automatic or self.readings[0].knee) for each in self._leading if each.other_changes
        )

    def _has_opinion(self, preparation: tuple[Reading, ...], *, grades: bool) -> bool:
        """Whether anything stands beyond the preparation. `grades` says whether those count."""
        decisions = self.decisions
        changed = {name for each in self.readings if each not in preparation for name in each.other_changes}
        changed |= {name for each in self.readings if grades for name in each.changed_grades}
        return bool(decisions.has_verdict or changed & decisions.edits.keys())


def reader_key(name: str) -> str:
    """The same text for a reader's name however it is typed."""
    return " ".join(name.casefold().split())


def _own(readings: Iterable[Reading], reader: str) -> list[Reading]:
    """An independent reader's readings, as if nobody else had read."""
    own = (each for each in readings if each.independent and reader_key(each.who) == reader_key(reader))
    return [replace(each, independent=False) for each in own]


@dataclass(frozen=True, eq=False)
class Record:
    """All that is known of one image, with its limbs in order across it.

    `error` is why the image could not be processed; its limbs then only preserve earlier readings. `picture` is the
    digest of the pixels that the record belongs to, whatever file holds them. The fields after it are those of the
    `Radiograph` that was measured; `bilateral` says that two knees were expected.
    """

    limbs: tuple[Limb, ...] = ()
    error: str = ""
    model: str = ""
    examination: str = ""
    picture: str = ""
    spacing: Spacing | None = None
    aspect: float = 1.0
    magnification: float | None = None
    pixel_to_lps: Floats = field(default_factory=lambda: np.eye(4))
    lossy: bool = False
    bilateral: bool = False

    @property
    def shown(self) -> tuple[Limb, ...]:
        """The limbs that go into tables and markups."""
        return () if self.error else self.limbs

    @property
    def knees(self) -> list[Knee]:
        """The knee that counts of each limb."""
        return [limb.knee for limb in self.shown]

    @property
    def landmarks(self) -> set[tuple[str, ...]]:
        """The lists of landmarks that its knees have: one, or none without a knee."""
        return {limb.knee.scheme.landmarks for limb in self.limbs}

    @property
    def touched(self) -> bool:
        """Whether it holds a person's work."""
        return any(limb.touched for limb in self.limbs)

    def limb(self, limb_id: int) -> Limb:
        """The limb that has this id."""
        for limb in self.limbs:
            if limb.id == limb_id:
                return limb
        raise InputError("This knee is no longer among the results.")

    def with_limb(self, limb: Limb) -> Record:
        """The record with this limb in place of the one that has its id."""
        return replace(self, limbs=tuple(limb if old.id == limb.id else old for old in self.limbs))
