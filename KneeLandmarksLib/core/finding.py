"""Findings: all that is judged on a limb, such as its landmarks, one compartment's widths, a grade or its alignment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["", "accepted", "rejected"]

LANDMARKS, ADDED_POINTS, MEDIAL, LATERAL = "landmarks", "added_points", "medial", "lateral"
ALIGNMENT = "alignment"
COMPARTMENTS = (MEDIAL, LATERAL)
# A user's measurements between a knee's own landmarks, which a doubt about a margin does not touch.
OWN_MEASUREMENTS = "own_measurements"
# These make up a knee's `status`, and a verdict on the knee is a verdict on each of them. Any other finding, such as a
# grade, is judged for itself alone.
JOINT_FINDINGS = (LANDMARKS, ADDED_POINTS, *COMPARTMENTS, OWN_MEASUREMENTS)
# The one doubt of a finding that a reader has rejected.
REJECTED = "rejected"


def grade_column(name: str) -> str:
    """The column that holds a grade, given its finding's name."""
    return f"{name}_grade"


@dataclass(frozen=True)
class Finding:
    """Values that are trusted, doubted or rejected together.

    `values` maps column names to numbers, and `doubts` are the codes of the reasons not to use them. `model` made the
    values, or the points and margins behind them; `author` is the reader who last corrected them or, with a grade, gave
    it in the model's place. `outdated` names the quantities whose values follow an earlier release's definition,
    and so cannot be compared with today's. `reviewer` gave the `verdict`. `places_px` has, by a doubt's code, the
    (x, y) points of the image at which the model saw cause for it.
    """

    values: Mapping[str, float] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    model: str = ""
    author: str | None = None
    is_grade: bool = False
    outdated: tuple[str, ...] = ()
    verdict: Verdict = ""
    reviewer: str = ""
    places_px: Mapping[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)

    @property
    def status(self) -> Literal["ok", "review"]:
        """`review` if there is any doubt."""
        return "review" if self.doubts else "ok"

    @property
    def is_readers_grade(self) -> bool:
        """Whether it is a grade that a reader gave in the model's place."""
        return self.is_grade and self.author is not None

    @property
    def awaits_review(self) -> bool:
        """Whether the finding is in doubt, and nobody has rejected it."""
        return bool(self.doubts) and REJECTED not in self.doubts
