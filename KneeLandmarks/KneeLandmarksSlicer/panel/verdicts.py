"""The choices that go with a verdict, in review and in blinded reading."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from KneeLandmarksLib.frontend import LANDMARKS, Limb, Rejection, Verdict, examination_of

from ..scene import views, visibility
from ..scene.planes import Plane
from .finding_words import shown_findings, title_of
from .questions import Questions
from .section import DOUBTFUL, Section, fill_box, guarded

# The key that rejects for each reason. The digits are for grades.
_KEYS = {Rejection.NOT_A_KNEE: "K", Rejection.BAD_FIT: "B", Rejection.BAD_FILM: "I", Rejection.REPLACED_JOINT: "J"}
_REASONS = (None, *_KEYS)
_REASON_TEXTS = [
    "No reason given",
    *(f"{reason.replace('_', ' ').capitalize()} ({key})" for reason, key in _KEYS.items()),
]


class VerdictSection(Section):
    """A section whose form has Accept, Reject, and the lists of reasons and of scopes."""

    # Shows a message, in a colour, on the form that takes this one's place when the work ends.
    say_afterwards: Callable[[str, str], None]
    # The findings that matter to the open folder's study. Empty if all do.
    needed: tuple[str, ...] = ()

    def connect_verdicts(self, row: Any) -> None:
        """Connect those widgets, and their keys, which work while `row` is offered."""
        keys = self.panel.keys
        self.ui.reasonBox.addItems(_REASON_TEXTS)
        self.ui.acceptButton.clicked.connect(self._on_accept)
        self.ui.rejectButton.clicked.connect(self._on_reject)
        keys.add("A", self._on_accept, row, judges=True)
        keys.add("X", self._on_reject, row, judges=True)
        for reason, key in _KEYS.items():
            keys.add(key, partial(self._reject_for, reason), row, judges=True)

    def judge(self, verdict: Verdict, reason: Rejection | None = None) -> None:
        """Give the verdict on the knee that is on view, if there is one."""
        raise NotImplementedError

    def look_at(self, asked: Questions) -> None:
        """Bring the first look at a knee's doubts into view."""
        raise NotImplementedError

    def questions(self, limb: Limb) -> Questions:
        """What this reader is asked about a knee."""
        return Questions(limb, self.needed, self.panel.blinded)

    def list_scopes(self, limb: Limb) -> None:
        """Offer what a verdict can be about: all that is shown of the knee, or only one of its findings."""
        box, whole = self.ui.scopeBox, f"Whole {examination_of(limb.knee).noun}"
        texts = [whole, *(f"Only: {title_of(limb, name)}" for name in self._scopes(limb)[1:])]
        fill_box(box, texts, box.currentIndex if 0 <= box.currentIndex < len(texts) else 0)

    def chosen_finding(self, limb: Limb) -> str:
        """The name of the finding that the list shows; empty for the whole knee."""
        return self._scopes(limb)[self.ui.scopeBox.currentIndex]

    def findings_to_judge(self, limb: Limb, verdict: Verdict, plane: Plane, view: str = "Red") -> list[str]:
        """What a verdict is on. An acceptance leaves out each finding with a doubt that this view does not show."""
        asked, chosen = self.questions(limb), self.chosen_finding(limb)
        if verdict != "accepted":
            return [chosen or LANDMARKS]
        has_lines = visibility.lines_are_shown() or asked.is_grading
        unseen = {
            name
            for doubt in asked.doubts
            if not views.are_in_view(plane, asked.points_to_see(doubt), view)
            or not (has_lines or asked.is_about_grades(doubt))
            for name in doubt.findings
        }
        return [name for name in ([chosen] if chosen else asked.to_accept) if name not in unseen]

    def stay_for_more(self, limb: Limb, chosen: str) -> bool:
        """After a verdict, on the `chosen` finding if any, show what else needs one. False if nothing does."""
        asked = self.questions(limb)
        if chosen and asked.unanswered and limb.decisions.on(chosen).verdict:
            self.say(f"That verdict was on this alone: {title_of(limb, chosen)}. Now give the one on the rest.")
        elif asked.doubts:
            self.say("This still needs a look, and is in view now. Accept it (A), or go on without (N).", DOUBTFUL)
        else:
            return False
        if asked.doubts:
            if not asked.is_grading:
                visibility.show_lines(True)
            self.look_at(asked)
        return True

    def _scopes(self, limb: Limb) -> list[str]:
        """The verdict on the landmarks is the one on the knee."""
        return ["", *(name for name in shown_findings(limb, blinded=self.panel.blinded) if name != LANDMARKS)]

    @guarded
    def _on_accept(self, *_: object) -> None:
        self.judge("accepted")

    @guarded
    def _on_reject(self, *_: object) -> None:
        self.judge("rejected", _REASONS[self.ui.reasonBox.currentIndex])

    @guarded
    def _reject_for(self, reason: Rejection) -> None:
        self.judge("rejected", reason)
