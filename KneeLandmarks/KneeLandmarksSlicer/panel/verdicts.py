"""The choices that go with a verdict, in review and in blinded reading."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from KneeLandmarksLib.frontend import COMPARTMENTS, JOINT_FINDINGS, Limb, Rejection, Verdict, examination_of, findings

from .findings import judged_quantities
from .section import Section, fill_box, guarded

# The key that rejects for each reason. The digits are for grades.
_KEYS = {Rejection.NOT_A_KNEE: "K", Rejection.BAD_FIT: "B", Rejection.BAD_FILM: "I", Rejection.REPLACED_JOINT: "J"}
_REASONS = (None, *_KEYS)
_REASON_TEXTS = [
    "No reason given",
    *(f"{reason.replace('_', ' ').capitalize()} ({key})" for reason, key in _KEYS.items()),
]


class Scope(NamedTuple):
    """What a verdict is about: the whole knee, unless it names a compartment or a finding."""

    title: str
    compartment: str = ""
    finding: str = ""

    @property
    def is_whole(self) -> bool:
        """Whether it names neither."""
        return not (self.compartment or self.finding)


class VerdictSection(Section):
    """A section whose form has Accept, Reject, and the lists of reasons and of scopes."""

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
        """Offer what a verdict on this knee can be about."""
        box, scopes = self.ui.compartmentBox, self._scopes(limb)
        texts = [f"{'Whole' if each.is_whole else 'Only'} {each.title}" for each in scopes]
        fill_box(box, texts, box.currentIndex if 0 <= box.currentIndex < len(texts) else 0)

    def chosen_scope(self, limb: Limb) -> Scope:
        """The one that the list shows."""
        return self._scopes(limb)[self.ui.compartmentBox.currentIndex]

    def stay_for_more(self, limb: Limb, judged: Scope) -> bool:
        """After a verdict, choose and name what else of the knee needs one. False if the reader may go on."""
        scopes, waiting = self._scopes(limb), findings.awaiting_review(limb)
        self.list_scopes(limb)
        if judged.compartment or not (judged.is_whole or limb.decisions.verdict):
            self.say(f"That verdict was on this alone: {judged.title}. Now give the one on the rest.")
            return True
        if doubted := next((each for each in scopes if each.finding in waiting and each != judged), None):
            self.ui.compartmentBox.setCurrentIndex(scopes.index(doubted))
            self.say(f"The {doubted.title} is in doubt. Correct it, accept it (A), reject it (X) or leave it (N).")
        return doubted is not None

    def _scopes(self, limb: Limb) -> list[Scope]:
        knee = limb.knee
        declared = judged_quantities(limb, blinded=self.panel.blinded)
        compartments = dict.fromkeys(each.finding for each in declared if each.finding in COMPARTMENTS)
        titles = {each.finding: each.title if each.name == each.finding else each.finding for each in declared}
        return [
            Scope(examination_of(knee).noun),
            *(Scope(name, compartment=name) for name in compartments),
            *(
                Scope(title, finding=name)
                for name, title in titles.items()
                if name in knee.findings.keys() - set(JOINT_FINDINGS)
            ),
        ]

    @guarded
    def _on_accept(self, *_: object) -> None:
        self.judge("accepted")

    @guarded
    def _on_reject(self, *_: object) -> None:
        self.judge("rejected", _REASONS[self.ui.reasonBox.currentIndex])

    @guarded
    def _reject_for(self, reason: Rejection) -> None:
        self.judge("rejected", reason)
