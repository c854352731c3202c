"""A cohort in figures: what `report.html` shows above its gallery."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.knee import Reason
from ..measurement.columns import MAIN_WIDTHS, WIDTHS, title
from .results import Result

_MOST_BINS = 28
_MOST_GROUPS = 12


@dataclass(frozen=True)
class Measure:
    """A column as the page shows it. Shares become percentages."""

    column: str

    @property
    def title(self) -> str:
        """Its name with its unit."""
        return title(self.column).replace("share of", "% of")

    def of(self, knees: Sequence[Result]) -> np.ndarray:
        """The values of the knees that have one."""
        values = np.array([knee.measurements[self.column] for knee in knees if self.column in knee.measurements])
        return values * 100 if self.column.endswith("_share") else values


@dataclass(frozen=True)
class Histogram:
    """Counts between `edges`, of trusted knees and of those that wait for review. Far values join the end bins."""

    title: str
    edges: list[float]
    trusted: list[int]
    waiting: list[int]
    ticks: list[float]


@dataclass(frozen=True)
class Statistics:
    """One measure over some knees. `sd` needs two knees; `range` is the 5th and 95th percentile."""

    title: str
    count: int
    mean: float
    sd: float | None
    median: float
    range: tuple[float, float]


@dataclass(frozen=True)
class Group:
    """The knees that share a value in one of the manifest's columns, with a mean for each main width."""

    value: str
    count: int
    flagged: int
    means: list[float | None]


def width_units(knees: Sequence[Result]) -> list[str]:
    """`mm`, `share` or both: shares are shown when some knee has no pixel size."""
    sized = {"plateau_width_mm" in knee.measurements for knee in knees if knee.measurements}
    return [unit for unit, needed in (("mm", True in sized), ("share", False in sized)) if needed]


def reason_counts(knees: Sequence[Result]) -> list[tuple[str, str, int]]:
    """Each reason's code, explanation and number of knees, commonest first."""
    explanations = {reason.value: reason.explanation for reason in Reason}
    counts = Counter(reason for knee in knees for reason in knee.reasons)
    return [(code, explanations.get(code, ""), count) for code, count in counts.most_common()]


def histograms(knees: Sequence[Result]) -> list[Histogram]:
    """The distributions of the main measures."""
    names = ("jsw_x250", "jsw_min_medial", "jsw_x800", "jsw_min_lateral")
    columns = [f"{name}_{unit}" for unit in width_units(knees) for name in names] + ["jlca_deg", "femoral_width_mm"]
    trusted, waiting = [k for k in knees if k.trusted], [k for k in knees if k.state == "review"]
    measures = [Measure(column) for column in columns]
    samples = [(measure, measure.of(trusted), measure.of(waiting)) for measure in measures]
    return [_histogram(*sample) for sample in samples if len(sample[1]) + len(sample[2])]


def _histogram(measure: Measure, trusted: np.ndarray, waiting: np.ndarray) -> Histogram:
    # One knee with a wrong pixel size must not squeeze the others into a single bar.
    values = np.concatenate([trusted, waiting])
    first, third = np.percentile(values, [25, 75])
    reach = 5 * max(third - first, 2.0)
    low, high = max(values.min(), first - reach), min(values.max(), third + reach)
    low, high = (0.0, max(high, 8.0)) if measure.column.startswith("jsw") else (low - 2, high + 2)
    step, tick = _round_step((high - low) / _MOST_BINS), _round_step((high - low) / 7)
    edges = np.arange(math.floor(low / step), math.floor(high / step) + 2) * step
    ticks = np.arange(math.ceil(edges[0] / tick), math.floor(edges[-1] / tick) + 1) * tick
    counts = [np.histogram(np.clip(part, edges[0], edges[-1]), edges)[0].tolist() for part in (trusted, waiting)]
    return Histogram(measure.title, edges.tolist(), counts[0], counts[1], ticks.tolist())


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def describe(name: str, values: np.ndarray) -> Statistics:
    """The statistics of at least one value."""
    low, median, high = np.percentile(values, [5, 50, 95]).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return Statistics(name, len(values), float(values.mean()), sd, median, (low, high))


def statistics(knees: Sequence[Result]) -> list[Statistics]:
    """Every measure over the trusted knees."""
    columns = [f"{name}_{unit}" for unit in width_units(knees) for name in WIDTHS]
    measures = map(Measure, [*columns, "femoral_width_mm", "plateau_width_mm", "jlca_deg"])
    trusted = [knee for knee in knees if knee.trusted]
    return [describe(measure.title, values) for measure in measures if len(values := measure.of(trusted))]


def main_measures(knees: Sequence[Result]) -> list[Measure]:
    """The main widths in a unit that every measured knee has."""
    return [Measure(f"{name}_{unit}") for unit in width_units(knees)[-1:] for name in MAIN_WIDTHS]


def groups(knees: Sequence[Result], columns: Sequence[str]) -> dict[str, list[Group]]:
    """The knees by each column that sorts them into a few groups, such as a grade or a site.

    This shows whether the flags fall mostly on one group, so that leaving them out would bias a study.
    """
    result, measures = {}, main_measures(knees)
    for column in columns:
        members: dict[str, list[Result]] = defaultdict(list)
        for knee in knees:
            members[knee.record.text(column)].append(knee)
        if 2 <= len(members) <= min(_MOST_GROUPS, len(knees) / 3):
            # Grades go by number; names, such as visits, stay in the order of the manifest.
            ordered = sorted(members, key=lambda value: int(value) if value.isdecimal() else math.inf)
            result[column] = [_group(value, members[value], measures) for value in ordered]
    return result


def _group(value: str, knees: list[Result], measures: list[Measure]) -> Group:
    trusted = [knee for knee in knees if knee.trusted]
    means = [float(values.mean()) if len(values := measure.of(trusted)) else None for measure in measures]
    return Group(value, len(knees), sum(bool(knee.reasons) for knee in knees), means)
