"""The report's CPAK plots: each usable leg's aHKA against its JLO, with the share of each of the nine types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from ..core.finding import ALIGNMENT
from ..measurement.leg.cpak import AHKA_LIMITS_DEG, JLO_LIMITS_DEG, NUMERALS
from ..study.rows import Row
from .summary import grouped

# The plot's width and height, and the angles at its edges. As in the paper, the JLO grows downward.
WIDTH, HEIGHT = 300, 270
_AHKA_DEG, _JLO_DEG = (-12.0, 12.0), (165.0, 192.0)


@dataclass(frozen=True)
class Cell:
    """One type's rectangle in the plot, and how many legs have that type."""

    numeral: str
    count: int
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class CpakPlot:
    """`dots` are the legs' places, of which far ones lie on the edge. `near` of the legs are close to a boundary."""

    title: str
    legs: int
    near: int
    cells: list[Cell]
    dots: list[tuple[float, float]]


def cpak_plots(knees: Sequence[Row]) -> dict[str, list[CpakPlot]]:
    """Under "" the plot of all legs, and then a plot for each group, by the column that makes the groups."""
    if not (legs := [knee for knee in knees if "cpak" in knee.measurements and knee.trusts(ALIGNMENT)]):
        return {}
    plots = {"": [_plot("All legs", legs)]}
    for column, groups in grouped(legs).items():
        plots[column] = [_plot(f"{column}: {value or '(empty)'}", members) for value, members in groups.items()]
    return plots


def ticks() -> tuple[list[tuple[float, float]], ...]:
    """The (angle, place) of the marks along the aHKA's axis and along the JLO's."""
    across, down = (-10, -6, *AHKA_LIMITS_DEG, 6, 10), (168, 172, *JLO_LIMITS_DEG, 188)
    return [(angle, _x(angle)) for angle in across], [(angle, _y(angle)) for angle in down]


def _plot(title: str, legs: Sequence[Row]) -> CpakPlot:
    values = [leg.measurements for leg in legs]
    counts = Counter(int(each["cpak"]) for each in values)
    columns, rows = pairwise((0, *map(_x, AHKA_LIMITS_DEG), WIDTH)), pairwise((0, *map(_y, JLO_LIMITS_DEG), HEIGHT))
    cells = [
        Cell(NUMERALS[index], counts[index + 1], left, top, right - left, bottom - top)
        for index, ((top, bottom), (left, right)) in enumerate(product(rows, columns))
    ]
    dots = dict.fromkeys((_x(each["ahka_deg"]), _y(each["jlo_deg"])) for each in values)
    return CpakPlot(title, len(legs), sum("cpak_near" in each for each in values), cells, list(dots))


def _x(ahka_deg: float) -> float:
    return round(float(np.interp(ahka_deg, _AHKA_DEG, (0, WIDTH))), 1)


def _y(jlo_deg: float) -> float:
    return round(float(np.interp(jlo_deg, _JLO_DEG, (0, HEIGHT))), 1)
