"""The choices that go with a verdict, in review and in blinded reading."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from KneeLandmarksLib.frontend import LANDMARKS, Limb, Rejection, Verdict, examination_of, findings

from .finding_words import shown_findings, state_cell, title_of
from .section import Section, fill_box, guarded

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

    def connect_verdicts(self, row: Any) -> None:
        """Connect those widgets, and their keys, which work while `row` is offered."""
        keys = self.panel.keys
        self.ui.reasonBox.addItems(_REASON_TEXTS)
        self.ui.acceptButton.clicked.connect(self._on_accept)
        self.ui.rejectButton.clicked.connect(self._on_reject)
        keys.add("A", self._on_accept, row)
        keys.add("X", self._on_reject, row)
        for reason, key in _KEYS.items():
            keys.add(key, partial(self._reject_for, reason), row)

    def judge(self, verdict: Verdict, reason: Rejection | None = None) -> None:
        """Give the verdict on the knee that is on view, if there is one."""
        raise NotImplementedError

    def list_scopes(self, limb: Limb) -> None:
        """Offer what a verdict on this knee can be about: the whole knee, or only one of its findings."""
        box, whole = self.ui.scopeBox, f"Whole {examination_of(limb.knee).noun}"
        texts = [whole, *(f"Only: {title_of(limb, name)}" for name in self._scopes(limb)[1:])]
        fill_box(box, texts, box.currentIndex if 0 <= box.currentIndex < len(texts) else 0)

    def chosen_finding(self, limb: Limb) -> str:
        """The name of the finding that the list shows; empty for the whole knee."""
        return self._scopes(limb)[self.ui.scopeBox.currentIndex]

    def stay_for_more(self, limb: Limb, judged: str) -> bool:
        """After a verdict on a finding or the knee, choose and name what else needs one. False if nothing does."""
        self.list_scopes(limb)
        if judged and not limb.decisions.verdict:
            self.say(f"That verdict was on this alone: {title_of(limb, judged)}. Now give the one on the rest.")
            return True
        scopes, shown = self._scopes(limb), shown_findings(limb, blinded=self.panel.blinded)
        waiting = (name for name in findings.awaiting_review(limb) if name in shown and name != judged)
        if doubted := next(waiting, None):
            self.ui.scopeBox.setCurrentIndex(scopes.index(doubted))
            why = f"{title_of(limb, doubted)}: {state_cell(shown[doubted]).tip}"
            self.say(f"{why} Correct it, accept it (A), reject it (X) or leave it (N).")
        return doubted is not None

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
