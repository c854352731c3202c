"""What readers of one knee disagree about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS
from ..core.knee import Knee
from .reading import Decisions, Rejection


class Opinion(NamedTuple):
    """A knee as one reader has it, what they decided, and whether they hold the joint to be `replaced`."""

    knee: Knee
    decisions: Decisions
    replaced: bool


@dataclass(frozen=True)
class Tolerance:
    """How far readers may differ in a quantity. The first column of `limits` that any of them has is compared."""

    quantity: str
    limits: Mapping[str, float]
    finding: str = LANDMARKS
    is_grade: bool = False

    def is_exceeded_by(self, measurements: Sequence[Mapping[str, float]]) -> bool:
        """Whether two readers' values lie further apart, or one has a value and another has none."""
        for column, limit in self.limits.items():
            if values := [each[column] for each in measurements if column in each]:
                return len(values) < len(measurements) or max(values) - min(values) > limit
        return False


def disagreements(views: Sequence[Opinion], tolerances: Sequence[Tolerance]) -> list[tuple[str, str]]:
    """What differs between the views of one limb, such as `verdict`, `side` or a quantity, and in which finding.

    Two reasons for a rejection differ only if the study makes something else of them. Values that anybody has rejected
    are not compared, and grades only between readers who gave one.
    """
    kept = [view for view in views if view.decisions.verdict != "rejected"]
    answers: dict[str, set[object]] = {
        "verdict": {(view in kept, view.decisions.rejection is Rejection.NOT_A_KNEE) for view in views},
        "replaced_joint": {view.replaced for view in views},
        "side": {view.knee.side for view in kept},
    }
    found, refused = [(name, LANDMARKS) for name, given in answers.items() if len(given) > 1], set()
    for name in dict.fromkeys(name for view in views for name in view.decisions.verdicts if name != LANDMARKS):
        refusals = {view.decisions.on(name).verdict == "rejected" for view in (kept if name in COMPARTMENTS else views)}
        refused |= {name} if True in refusals else set()
        found += [("compartments" if name in COMPARTMENTS else name, name)] if len(refusals) > 1 else []
    for each in (each for each in tolerances if each.finding not in refused):
        if each.is_grade:
            compared = [view for view in views if each.finding in view.knee.given_grades and not view.replaced]
        elif each.finding in JOINT_FINDINGS:
            compared = [view for view in kept if not view.replaced]
        else:
            compared = [view for view in views if view in kept or each.finding in view.decisions.verdicts]
        definitions = {each.quantity in view.knee.finding(each.finding).outdated for view in compared}
        if len(definitions) == 1 and each.is_exceeded_by([view.knee.measurements for view in compared]):
            found.append((each.quantity, each.finding))
    return found
