"""What readers of one knee disagree about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .record import Limb


@dataclass(frozen=True)
class Tolerance:
    """How far readers may differ in a quantity. The first column of `limits` that any of them has is compared."""

    quantity: str
    limits: Mapping[str, float]
    compartment: str = ""
    finding: str = ""
    is_grade: bool = False

    def is_exceeded_by(self, measurements: Sequence[Mapping[str, float]]) -> bool:
        """Whether two readers' values lie further apart, or one has a value and another has none."""
        for column, limit in self.limits.items():
            if values := [each[column] for each in measurements if column in each]:
                return len(values) < len(measurements) or max(values) - min(values) > limit
        return False


def disagreements(views: Sequence[Limb], tolerances: Sequence[Tolerance]) -> dict[str, str]:
    """What differs between the views of one limb: `verdict`, `side` and so on, quantities, and a finding's verdict.

    Each name has the finding that it concerns, or "" for the knee itself. Two reasons for a rejection differ only if
    the study makes something else of them. Values that anybody has rejected are not compared, and grades only between
    readers who gave one.
    """
    kept = [view for view in views if view.decisions.verdict != "rejected"]
    answers: dict[str, set[object]] = {
        "verdict": {(view in kept, view.is_real) for view in views},
        "replaced_joint": {view.replaced for view in views},
        "compartments": {view.decisions.rejected_compartments for view in kept},
        "side": {view.knee.side for view in kept},
    }
    found = {name: "" for name, given in answers.items() if len(given) > 1}
    refusals = [
        name for view in views for name, given in view.decisions.finding_verdicts.items() if given[0] == "rejected"
    ]
    found |= {name: name for name in refusals if refusals.count(name) < len(views)}
    withheld = {name for view in kept for name in view.decisions.rejected_compartments}
    for each in (each for each in tolerances if each.compartment not in withheld and each.finding not in refusals):
        if each.is_grade:
            compared = [view for view in views if each.quantity in view.knee.reader_grades and not view.replaced]
        elif each.finding:
            compared = [view for view in views if view in kept or each.finding in view.decisions.finding_verdicts]
        else:
            compared = [view for view in kept if not view.replaced]
        if each.is_exceeded_by([view.knee.measurements for view in compared]):
            found[each.quantity] = each.finding
    return found
