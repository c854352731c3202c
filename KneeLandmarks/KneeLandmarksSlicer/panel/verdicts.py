"""The choices that go with a verdict, in review and in blinded reading."""

from __future__ import annotations

from typing import Any

from KneeLandmarksLib.frontend import Limb, Rejection, Verdict, examination_of

from .section import Section, add_shortcut, guarded

_REASONS = (None, *Rejection)
# With the key that rejects for that reason.
_REASON_TEXTS = [
    "No reason given",
    *(f"{reason.replace('_', ' ').capitalize()} ({key})" for key, reason in enumerate(Rejection, 1)),
]


class VerdictSection(Section):
    """A section whose form has Accept, Reject and a list of reasons."""

    def connect_verdicts(self, row: Any) -> list[Any]:
        """Connect those, and return the keys for them, which work while `row` is visible."""
        self.ui.reasonBox.addItems(_REASON_TEXTS)
        self.ui.acceptButton.clicked.connect(self._on_accept)
        self.ui.rejectButton.clicked.connect(self._on_reject)
        return [
            add_shortcut(row, "A", self._on_accept),
            add_shortcut(row, "X", self._on_reject),
            add_shortcut(row, "1", self._on_not_a_knee),
            add_shortcut(row, "2", self._on_bad_fit),
            add_shortcut(row, "3", self._on_bad_film),
            add_shortcut(row, "4", self._on_replaced),
        ]

    def judge(self, verdict: Verdict, reason: Rejection | None = None) -> None:
        """Give the verdict on the knee that is on view, if there is one."""
        raise NotImplementedError

    @guarded
    def _on_accept(self, *_: object) -> None:
        self.judge("accepted")

    @guarded
    def _on_reject(self, *_: object) -> None:
        self.judge("rejected", _REASONS[self.ui.reasonBox.currentIndex])

    @guarded
    def _on_not_a_knee(self, *_: object) -> None:
        self.judge("rejected", Rejection.NOT_A_KNEE)

    @guarded
    def _on_bad_fit(self, *_: object) -> None:
        self.judge("rejected", Rejection.BAD_FIT)

    @guarded
    def _on_bad_film(self, *_: object) -> None:
        self.judge("rejected", Rejection.BAD_FILM)

    @guarded
    def _on_replaced(self, *_: object) -> None:
        self.judge("rejected", Rejection.REPLACED_JOINT)


def compartments(limb: Limb) -> list[str]:
    """Those that can have a verdict of their own."""
    return list(dict.fromkeys(each.compartment for each in examination_of(limb.knee).quantities if each.compartment))


def compartment_texts(limb: Limb) -> list[str]:
    """What a verdict can be about: the whole, or one of the `compartments`."""
    return [f"Whole {examination_of(limb.knee).noun}", *(f"Only {name}" for name in compartments(limb))]
