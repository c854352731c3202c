"""What a reader is asked about one knee, what one acceptance covers, and what must be in sight for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from KneeLandmarksLib.frontend import (
    JOINT_FINDINGS,
    LANDMARKS,
    Finding,
    Floats,
    Limb,
    findings,
    grades,
    questions,
)

from .finding_words import DoubtInWords, doubts_in_words, shown_findings


@dataclass(frozen=True)
class Questions:
    """About a limb, in a study that has said which findings are `needed`; none stands for all."""

    limb: Limb
    needed: tuple[str, ...] = ()
    blinded: bool = False

    @property
    def is_grading(self) -> bool:
        """Whether only grades are needed."""
        return bool(self.needed) and set(self.needed) <= {each.finding for each in grades.grades_of(self.limb.knee)}

    @property
    def doubts(self) -> list[DoubtInWords]:
        """Those that matter, and that no verdict has answered."""
        asked = set(questions.questions(self._findings, self._needed))
        return [each for each in doubts_in_words(self.limb, blinded=self.blinded) if asked & set(each.findings)]

    @property
    def unanswered(self) -> tuple[str, ...]:
        """The findings that still want a verdict."""
        return questions.to_accept(self._findings, self._needed)

    @property
    def to_accept(self) -> tuple[str, ...]:
        """What Accept covers: the knee, if that is needed or was rejected, and all else that is unanswered.

        Where that is nothing, as with a grade that is not in doubt, it is what the study needs.
        """
        found, decisions = self._findings, self.limb.decisions
        whole = LANDMARKS in found and questions.is_needed(LANDMARKS, self._needed)
        whole |= decisions.verdict == "rejected" or bool(self.blinded and decisions.disagreements)
        names = tuple(dict.fromkeys((*[LANDMARKS] * whole, *self.unanswered)))
        return names or tuple(
            name for name, each in found.items() if questions.is_needed(name, self._needed) and not each.verdict
        )

    @property
    def is_read(self) -> bool:
        """Whether a blinded reader has finished with the limb."""
        decisions = self.limb.decisions
        if self.is_grading:
            return bool(decisions.verdict) or set(self.needed) <= self.limb.knee.reader_grades.keys()
        return bool(decisions.verdict or (LANDMARKS not in self._findings and decisions.verdicts))

    def is_about_grades(self, doubt: DoubtInWords) -> bool:
        """Whether a doubt holds back only grades, which are judged on the bare film."""
        return set(doubt.findings) <= {each.finding for each in grades.grades_of(self.limb.knee)}

    def points_to_see(self, doubt: DoubtInWords) -> Floats:
        """The (N, 2) points that must be on screen: the middle of each of a doubt's places, or of what it is about."""
        knee = self.limb.knee
        if doubt.places_px:
            groups = list(doubt.places_px)
        else:
            groups = [knee.points_px] if self._is_at_joint(doubt) else [each.points_px for each in knee.parts.values()]
        placed = (points[np.isfinite(points).all(axis=1)] for points in groups)
        return np.reshape([points.mean(axis=0) for points in placed if len(points)], (-1, 2))

    @property
    def first_look(self) -> Sequence[DoubtInWords]:
        """The doubts for one view. A view of a whole leg is too small to judge its joint, which so comes first."""
        return [each for each in self.doubts if self._is_at_joint(each)] or self.doubts

    @property
    def looks_at_limb(self) -> bool:
        """Whether the `first_look` goes beyond the joint."""
        return not all(map(self._is_at_joint, self.first_look))

    @property
    def view_px(self) -> Floats:
        """The (N, 2) points that the view of the `first_look` holds."""
        return np.vstack([self.limb.knee.points_px, *map(self.points_to_see, self.first_look)])

    @property
    def _needed(self) -> tuple[str, ...]:
        """Readers' agreement goes by their verdicts on the whole joint, so a blinded reader of widths gives one."""
        return (LANDMARKS, *self.needed) if self.blinded and self.needed and not self.is_grading else self.needed

    @property
    def _findings(self) -> dict[str, Finding]:
        shown = shown_findings(self.limb, blinded=self.blinded)
        return {name: each for name, each in findings.reviewable(self.limb).items() if name in shown}

    def _is_at_joint(self, doubt: DoubtInWords) -> bool:
        return any(name in JOINT_FINDINGS or self.limb.knee.finding(name).is_grade for name in doubt.findings)
