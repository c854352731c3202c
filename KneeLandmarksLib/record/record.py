"""An image's record: its limbs, each with the model's answer and the readings that people added to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import takewhile
from typing import Literal

import numpy as np

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, LANDMARKS, Finding, grade_column
from ..core.geometry import Floats
from ..core.knee import Knee, Reason
from ..core.osteotomy import Osteotomy
from ..core.radiograph import Spacing
from .agreement import Opinion, Tolerance, disagreements
from .reading import ADDED, Decisions, Reading, Rejection

# Stands for the ordinary reviewers together, where an independent reader has a name.
REVIEW = ""
# These edits state a fact about the film and judge no point, so independent readers start from them.
_PREPARING = frozenset({ADDED, "side", "spacing"})


@dataclass(frozen=True, eq=False)
class Limb:
    """One limb of an image. The model reads it first (`automatic`, None if it missed the knee), and people after it.

    `id` never changes once a person has touched the limb, whereas its number in the tables follows its place across
    the image. Readings are appended and never replaced. Ordinary reviewers build on each other's readings, and each
    independent reader only on their own. `tolerances` says how far readers may differ. `original` is the answer from
    which the readings began, once `automatic` is a later model's.
    """

    id: int
    automatic: Knee | None
    readings: tuple[Reading, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()
    original: Knee | None = None

    @cached_property
    def decisions(self) -> Decisions:
        """What counts of the readings. This and `knee` are the one rule for that: the first of the `opinions` counts.

        Its verdict on the knee does not count while another opinion disagrees with it about the joint.
        """
        if not self.readers:
            return reduce(Decisions.after, (each.in_force for each in self.readings), Decisions())
        first, every = self._counting.decisions, [each.decisions for each in self.opinions.values()]
        disputed = tuple(dict.fromkeys(finding for _, finding in self._disagreements))
        verdicts = {name: given for each in every[::-1] for name, given in each.verdicts.items() if name != LANDMARKS}
        if in_question := set(JOINT_FINDINGS if LANDMARKS in disputed else disputed).intersection(JOINT_FINDINGS):
            verdicts = {
                name: each for name, each in verdicts.items() if name not in in_question or each.verdict == "rejected"
            }
        elif first.verdict:
            agreeing = ";".join(dict.fromkeys(each.reviewer for each in every if each.verdict == first.verdict))
            verdicts[LANDMARKS] = replace(first.on(LANDMARKS), reviewer=agreeing or first.reviewer)
        return Decisions(
            {**{grade_column(name): each.author or "" for name, each in self._grades.items()}, **first.edits},
            verdicts,
            first.comment,
            tuple(dict.fromkeys(name for name, _ in self._disagreements)),
            disputed,
            independent=LANDMARKS in verdicts and not self._review[1],
        )

    @cached_property
    def knee(self) -> Knee:
        """The knee that counts: as the first of the `opinions` has it, else as a reviewer or the model left it."""
        read = (reading.knee for reading in reversed(self.readings) if reading.knee and self.touched)
        knee = self._counting.knee if self.readers else next(read, self.automatic)
        if knee is None:
            raise InputError("A limb needs the model's knee or a reader's.")
        # A settlement starts from the knee as it was flagged.
        knee = knee.flagged({Reason.READERS_DISAGREE: False})
        if disputed := [name for name in self.decisions.disputed if name in JOINT_FINDINGS]:
            knee = knee.flagged({Reason.READERS_DISAGREE: True}, *disputed)
        return knee.with_findings(self._grades) if self.readers and not knee.replaced else knee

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

    def view_of(self, reading: Reading) -> Limb:
        """The limb as the author of one of its readings has it."""
        return self.seen_by(reading.who) if reading.independent else self.reviewed

    @property
    def planning(self) -> Reading | None:
        """The last reading that planned an osteotomy, or withdrew one."""
        return next((each for each in reversed(self.readings) if each.plan), None)

    @property
    def plan(self) -> Osteotomy | None:
        """The osteotomy that is planned on this leg, if any."""
        plan = self.planning and self.planning.plan
        return plan if isinstance(plan, Osteotomy) else None

    @property
    def touched(self) -> bool:
        """Whether a person's edit, verdict or plan stands, or may again, so that no later run may replace the knee."""
        decisions = self.decisions
        stands = decisions.edits or decisions.verdicts or decisions.disagreements or self.plan
        waits = any(each.lapsed or each.shelved_edits for each in self.readings)
        return bool(stands or waits or not self.automatic or (self.readers and self.opinions))

    @property
    def status(self) -> Literal["ok", "review"]:
        """The `status` column. A rejected knee is never `ok`, so that no filter on it takes one in."""
        return "review" if self.decisions.verdict == "rejected" else self.knee.status

    @property
    def waiting_reasons(self) -> tuple[Reason, ...]:
        """The knee's reasons that no acceptance has answered. None answers a joint replacement."""
        if self.decisions.verdict == "accepted":
            return (Reason.REPLACED_JOINT,) if self.replaced else ()
        return self.knee.reasons_in(*(name for name in JOINT_FINDINGS if self.decisions.on(name).verdict != "accepted"))

    @property
    def usable(self) -> bool:
        """Whether its landmarks and the widths of both compartments may go into an analysis."""
        return self.decisions.verdict != "rejected" and not self.waiting_reasons

    @property
    def is_real(self) -> bool:
        """Whether there is a knee here, even if its points or its film are of no use."""
        return self.decisions.rejection is not Rejection.NOT_A_KNEE

    @property
    def replaced(self) -> bool:
        """Whether the joint has been replaced, by its flag or by the reason for its rejection."""
        flagged = self.knee.replaced and all(each.replaced for each in (self.opinions.values() if self.readers else ()))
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
        """The limb for export. It keeps who did what, but only those states of the knee that decide what counts."""
        lines = [reader_key(each.who) if each.independent else REVIEW for each in self.readings]
        kept = {line: index for index, line in enumerate(lines)}.values()
        prepared = max((n for n, each in enumerate(self._leading) if each.edit.others and self.readers), default=-1)
        readings = (
            each if n in kept or n == prepared else replace(each, knee=None) for n, each in enumerate(self.readings)
        )
        return replace(self, readings=tuple(readings), original=None)

    @property
    def _counting(self) -> Limb:
        return next(iter(self.opinions.values()), self.reviewed)

    @cached_property
    def _disagreements(self) -> list[tuple[str, str]]:
        return disagreements(
            [Opinion(each.knee, each.decisions, each.replaced) for each in self.opinions.values()], self.tolerances
        )

    @cached_property
    def _grades(self) -> dict[str, Finding]:
        """Each grade as the first of the `opinions` has it that gives one."""
        views = reversed(self.opinions.values())
        return {name: grade for view in views for name, grade in view.knee.given_grades.items()}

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
                settled = index + 1 if reading.judges_the_knee else settled
        review = Limb(self.id, self.automatic, tuple(readings))
        return review, settled if review.decisions.verdict else 0

    @property
    def _leading(self) -> list[Reading]:
        """The readings before the first that is independent, or that moves a point. Grades may come between."""

        def prepares(reading: Reading) -> bool:
            return not reading.independent and (reading.edit.adds_part or set(reading.edit.others) <= _PREPARING)

        return list(takewhile(prepares, self.readings))

    @cached_property
    def _preparation(self) -> tuple[Reading, ...]:
        """What independent readers start from. A grade is an opinion, so it is no part of that."""
        return tuple(
            each.without_grades(self.automatic or self.readings[0].knee) for each in self._leading if each.edit.others
        )

    def _has_opinion(self, preparation: tuple[Reading, ...], *, grades: bool) -> bool:
        """Whether anything stands beyond the preparation. `grades` says whether those count."""
        decisions = self.decisions
        changed = {name for each in self.readings if each not in preparation for name in each.edit.others}
        changed |= {name for each in self.readings if grades for name in each.edit.grades}
        return bool(decisions.verdicts or changed & decisions.edits.keys())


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
        """Whether any limb holds a person's work."""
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
