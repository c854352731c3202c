"""Which visit a film belongs to."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..core.errors import InputError
from .dates import DAYS_A_YEAR

DAYS_A_MONTH = DAYS_A_YEAR / 12
# A film within this many days of another is a recall or a repeat. No joint space changes measurably in that time.
SAME_VISIT_DAYS = 30
_LONGEST_STUDY_MONTHS = 600


@dataclass(frozen=True)
class Schedule:
    """The planned visits, in months from a subject's first frontal knee film. Without any, dates are only grouped.

    A film counts for a visit if it lies within `window_months` of it: by default, a quarter of the way to the nearest
    other visit.
    """

    months: tuple[float, ...] = ()
    window_months: float | None = None

    @classmethod
    def of(cls, months: Iterable[float] | None, window_months: float | None = None) -> Schedule:
        """The schedule of these visits and the baseline, which is always one. Raises InputError."""
        given = [float(month) for month in months or ()]
        if not all(0 <= month <= _LONGEST_STUDY_MONTHS for month in given):
            raise InputError(f"Visits are months from the first film, 0 to {_LONGEST_STUDY_MONTHS}, such as 0,12,24.")
        if window_months is not None and not (given and 0 < window_months < math.inf):
            raise InputError("A window is a number of months above zero, and needs the visits that it lies around.")
        return cls(tuple(sorted({0.0, *given})) if given else (), window_months)

    def window_days(self, month: float) -> float:
        """How far to either side of a planned visit a film may lie."""
        if self.window_months is not None:
            return self.window_months * DAYS_A_MONTH
        gaps = [abs(other - month) for other in self.months if other != month]
        return min(gaps) / 4 * DAYS_A_MONTH if gaps else SAME_VISIT_DAYS

    def visit_at(self, days: float) -> float | None:
        """The month of the nearest planned visit whose window holds the day that is `days` after baseline."""
        apart = {month: abs(days - month * DAYS_A_MONTH) for month in self.months}
        return min(
            (month for month in apart if apart[month] <= self.window_days(month)), key=apart.__getitem__, default=None
        )


def group_days(days: Iterable[int]) -> dict[int, int]:
    """Each day's visit, numbered from 0. A visit is the films within `SAME_VISIT_DAYS` of its first."""
    visits: dict[int, int] = {}
    first, number = -math.inf, -1
    for day in sorted(set(days)):
        if day - first > SAME_VISIT_DAYS:
            first, number = day, number + 1
        visits[day] = number
    return visits
