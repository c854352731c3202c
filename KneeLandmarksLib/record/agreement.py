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

    def is_exceeded_by(self, measurements: Sequence[Mapping[str, float]]) -> bool:
        """Whether two readers' values lie further apart, or one has a value and another has none."""
        for column, limit in self.limits.items():
            if values := [each[column] for each in measurements if column in each]:
                return len(values) < len(measurements) or max(values) - min(values) > limit
        return False


def disagreements(views: Sequence[Limb], tolerances: Sequence[Tolerance]) -> tuple[str, ...]:
    """The names of what differs between the views of one limb: `verdict`, `side`, and so on, and quantities.

    Two reasons for a rejection differ only if the study makes something else of them. Values that anybody has rejected
    are not compared.
    """
    kept = [view for view in views if view.decisions.verdict != "rejected"]
    answers: dict[str, set[object]] = {
        "verdict": {(view in kept, view.is_real) for view in views},
        "replaced_joint": {view.replaced for view in views},
        "compartments": {view.decisions.rejected_compartments for view in kept},
        "side": {view.knee.side for view in kept},
    }
    withheld = {name for view in kept for name in view.decisions.rejected_compartments}
    values = [view.knee.measurements for view in kept if not view.replaced]
    return (
        *(name for name, given in answers.items() if len(given) > 1),
        *(each.quantity for each in tolerances if each.compartment not in withheld and each.is_exceeded_by(values)),
    )
