"""What one reader did to a limb, and what several such readings add up to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from ..core.finding import COMPARTMENTS, LANDMARKS, Verdict, grade_column
from ..core.knee import Knee, Part
from ..core.osteotomy import Osteotomy

# What an edit changed if it brought a knee that the model missed.
ADDED = "added"
# Who made an edit that was found in a file.
OUTSIDE = "markups file"


class Rejection(StrEnum):
    """Why a knee was rejected. The values are the codes of the `rejection` column."""

    NOT_A_KNEE = "not_a_knee"
    BAD_FIT = "bad_fit"
    BAD_FILM = "bad_film"
    REPLACED_JOINT = "replaced_joint"


@dataclass(frozen=True)
class Edit:
    """`changed` names what was edited, as the `edited` column does, and `restored` those that are the model's again.

    `findings` are those that it altered. One that only `adds_part` prepares the knee for independent readers.
    """

    changed: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
    findings: tuple[str, ...] = (LANDMARKS,)
    adds_part: bool = False

    @property
    def grades(self) -> tuple[str, ...]:
        """The columns of the grades that the edit gave or took back."""
        return tuple(column for name in self.findings if (column := grade_column(name)) in self.changed)

    @property
    def others(self) -> tuple[str, ...]:
        """What the edit changed, apart from grades."""
        return tuple(name for name in self.changed if name not in self.grades)


@dataclass(frozen=True)
class Judgement:
    """A verdict on one finding, which for the landmarks is one on the knee. A verdict of "" withdraws an earlier one.

    An acceptance is `superseded` once another model's values have taken the place of those that the reader saw, and
    they need a look of their own. `reviewer` is filled in by `Decisions`.
    """

    verdict: Verdict = ""
    finding: str = LANDMARKS
    rejection: Rejection | None = None
    superseded: bool = False
    reviewer: str = ""


@dataclass(frozen=True, eq=False)
class OtherLandmarks:
    """How a reading stands under a later model that places other landmarks.

    `unseen` are those that its knee has gained, and they may be `in_doubt`. `shelved` has the points that its knee has
    lost, as the reader left them.
    """

    unseen: tuple[str, ...] = ()
    in_doubt: bool = False
    shelved: Part | None = None


@dataclass(frozen=True, eq=False)
class Reading:
    """One act of one reader: an `edit`, a `judgement`, a `plan` or a `comment`. `knee` is the knee as it left it.

    `when` is in UTC, and empty where it is not known. An `independent` reading was made without sight of anybody
    else's. An ordinary one that continues from such a reader's knee names that reader in `taken_from`.
    """

    who: str
    when: str
    knee: Knee | None
    edit: Edit = field(default_factory=Edit)
    judgement: Judgement | None = None
    comment: str = ""
    independent: bool = False
    taken_from: str = ""
    other_landmarks: OtherLandmarks = field(default_factory=OtherLandmarks)
    plan: Osteotomy | Literal["withdrawn"] | None = None

    @property
    def judges_the_knee(self) -> bool:
        """Whether the reading gives or withdraws a verdict on the knee itself."""
        return self.judgement is not None and self.judgement.finding == LANDMARKS

    @property
    def lapsed(self) -> bool:
        """Whether the reading is an acceptance that does not cover what a later model has brought."""
        if not (self.judgement and self.judgement.verdict == "accepted"):
            return False
        return self.judgement.superseded or (self.judges_the_knee and self.other_landmarks.in_doubt)

    @property
    def shelved_edits(self) -> tuple[str, ...]:
        """The points that the reading moved, and that the present model does not place."""
        shelved = self.other_landmarks.shelved
        return tuple(name for name in self.edit.changed if name in shelved.scheme.landmarks) if shelved else ()

    @property
    def in_force(self) -> Reading:
        """The reading without what no longer counts under the present model: a lapsed acceptance, or shelved edits."""
        if self.judgement and self.lapsed:
            return replace(self, judgement=Judgement("", self.judgement.finding))
        changed = tuple(name for name in self.edit.changed if name not in self.shelved_edits)
        return self if changed == self.edit.changed else replace(self, edit=replace(self.edit, changed=changed))

    def without_grades(self, source: Knee | None) -> Reading:
        """The reading as if nobody had graded the knee. `source` has the model's grades."""
        knee, edit = self.knee, self.edit
        if not (edit.grades or (knee and knee.given_grades)):
            return self
        knee = knee and knee.with_findings(dict.fromkeys(knee.given_grades)).with_models_grades(knee, source)
        findings = tuple(name for name in edit.findings if grade_column(name) not in edit.changed)
        return replace(self, knee=knee, edit=replace(edit, changed=edit.others, findings=findings))


@dataclass(frozen=True)
class Decisions:
    """What a limb's readings add up to. `edits` maps what was changed to who changed it.

    `verdicts` has those that stand, by finding. `disagreements` names what readers differ in, until that is settled,
    and `disputed` the findings that this concerns. `independent` says that the knee's verdict is independent readers'
    alone, who may not have known whose film it is, or of which visit.
    """

    edits: Mapping[str, str] = field(default_factory=dict)
    verdicts: Mapping[str, Judgement] = field(default_factory=dict)
    comment: str = ""
    disagreements: tuple[str, ...] = ()
    disputed: tuple[str, ...] = ()
    independent: bool = False

    def on(self, finding: str) -> Judgement:
        """The verdict on one finding, which is empty if nobody has given one."""
        return self.verdicts.get(finding) or Judgement("", finding)

    @property
    def verdict(self) -> Verdict:
        """The verdict on the knee."""
        return self.on(LANDMARKS).verdict

    @property
    def reviewer(self) -> str:
        """Who gave the verdict on the knee."""
        return self.on(LANDMARKS).reviewer

    @property
    def rejection(self) -> Rejection | None:
        """Why the knee was rejected, if the reviewer said."""
        return self.on(LANDMARKS).rejection

    @property
    def rejected_compartments(self) -> tuple[str, ...]:
        """The compartments whose widths a reader has rejected."""
        return tuple(name for name in sorted(COMPARTMENTS) if self.on(name).verdict == "rejected")

    def after(self, reading: Reading) -> Decisions:
        """The decisions once a further reading is counted.

        An edit ends the acceptance of what it alters. It ends a rejection only if it leaves the knee's own part alone,
        since it is then meant to correct that very finding.
        """
        edit, judgement = reading.edit, reading.judgement
        edits = {**self.edits, **dict.fromkeys(edit.changed, reading.who)}
        altered = edit.findings if edit.changed else ()
        verdicts = {
            name: given
            for name, given in self.verdicts.items()
            if name not in altered or (given.verdict == "rejected" and LANDMARKS in altered)
        }
        verdicts |= {judgement.finding: replace(judgement, reviewer=reading.who)} if judgement else {}
        return Decisions(
            {name: who for name, who in edits.items() if name not in edit.restored},
            {name: given for name, given in verdicts.items() if given.verdict},
            reading.comment or self.comment,
        )
