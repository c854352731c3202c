"""An image's record: its limbs, each with the model's answer and the readings that people added to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee import Knee, Reason
from ..core.radiograph import Spacing

Verdict = Literal["", "accepted", "rejected"]
# What a reading changed if it brought a knee that the model missed.
ADDED = "added"
# Who made an edit that was found in a file.
OUTSIDE = "markups file"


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


@dataclass(frozen=True)
class Decisions:
    """What a limb's readings add up to. `edits` maps what was changed to who changed it."""

    edits: Mapping[str, str] = field(default_factory=dict)
    verdict: Verdict = ""
    reviewer: str = ""
    rejection: Rejection | None = None
    rejected_compartments: tuple[str, ...] = ()
    comment: str = ""

    def after(self, reading: Reading) -> Decisions:
        """The decisions once a further reading is counted. An edit ends an acceptance of the knee as it stood."""
        now = replace(self, comment=reading.comment or self.comment)
        if reading.changed:
            edits = {**self.edits, **dict.fromkeys(reading.changed, reading.who)}
            now = replace(now, edits={name: who for name, who in edits.items() if name not in reading.restored})
            now = replace(now, verdict="", reviewer="") if self.verdict == "accepted" else now
        if reading.compartment:
            others = set(self.rejected_compartments) - {reading.compartment}
            rejected = others | {reading.compartment} if reading.verdict == "rejected" else others
            return replace(now, rejected_compartments=tuple(sorted(rejected)))
        if reading.verdict is None:
            return now
        reviewer = reading.who if reading.verdict else ""
        return replace(now, verdict=reading.verdict, reviewer=reviewer, rejection=reading.rejection)


@dataclass(frozen=True, eq=False)
class Limb:
    """One limb of an image. The model reads it first (`automatic`, None if it missed the knee), and people after it.

    `id` never changes once a person has touched the limb, whereas its number in the tables follows its place across
    the image. Readings are appended and never replaced.
    """

    id: int
    automatic: Knee | None
    readings: tuple[Reading, ...] = ()

    @cached_property
    def decisions(self) -> Decisions:
        """What counts of the readings. This is the one rule for that."""
        decisions = Decisions()
        for reading in self.readings:
            decisions = decisions.after(reading)
        return decisions

    @property
    def touched(self) -> bool:
        """Whether a person's edit or verdict stands, so that no later run may replace the knee."""
        decisions = self.decisions
        return bool(decisions.edits or decisions.verdict or decisions.rejected_compartments or not self.automatic)

    @property
    def knee(self) -> Knee:
        """The knee that counts: as the last reader left it, else the model's."""
        read = (reading.knee for reading in reversed(self.readings) if reading.knee and self.touched)
        if knee := next(read, self.automatic):
            return knee
        raise InputError("A limb needs the model's knee or a reader's.")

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
        return self.is_real and (flagged or self.decisions.rejection is Rejection.REPLACED_JOINT)

    def with_reading(self, reading: Reading) -> Limb:
        """The limb with one more reading."""
        return replace(self, readings=(*self.readings, reading))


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
