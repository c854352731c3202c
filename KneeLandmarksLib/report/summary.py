"""A cohort in figures: what `report.html` shows above its gallery."""

from __future__ import annotations

import fnmatch
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.quantity import Column, Quantity
from ..study.rows import Row, examinations_of

_MOST_BINS = 28
_MOST_GROUPS = 12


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


def title(column: Column) -> str:
    """A column's name and unit as the page shows them. Shares become percentages."""
    return column.title.replace("share of", "% of")


def values(column: Column, knees: Sequence[Row]) -> np.ndarray:
    """The values of the knees that have one, as the page shows them."""
    return (
        np.array([knee.measurements[column.name] for knee in knees if column.name in knee.measurements])
        * column.shown_as[0]
    )


def quantities(knees: Sequence[Row], *, main: bool = False) -> list[Quantity]:
    """The quantities of these knees' examinations: all, or those that have a short title."""
    declared = dict.fromkeys(quantity for each in examinations_of(knees) for quantity in each.quantities)
    return [quantity for quantity in declared if quantity.short_title or not main]


def columns(knees: Sequence[Row], *, main: bool = False) -> list[Column]:
    """Each quantity's best column and, if some knee has no pixel size, the one that needs none."""
    sized = sorted({knee.spacing is not None for knee in knees if knee.measurements}, reverse=True)
    return list(
        dict.fromkeys(each.column(sized=has_size) for has_size in sized for each in quantities(knees, main=main))
    )


def common_columns(knees: Sequence[Row]) -> list[Column]:
    """The main quantities in a unit that every measured knee has."""
    sized = all(knee.spacing for knee in knees if knee.measurements)
    return [quantity.column(sized=sized) for quantity in quantities(knees, main=True)]


def reason_counts(knees: Sequence[Row]) -> list[tuple[str, str, int]]:
    """Each reason's code, explanation and number of knees, commonest first."""
    counts = Counter(reason for knee in knees for reason in knee.reasons)
    return [(reason.value, reason.explanation, count) for reason, count in counts.most_common()]


def histograms(knees: Sequence[Row]) -> list[Histogram]:
    """The distributions of the main quantities."""
    trusted, waiting = [k for k in knees if k.usable], [k for k in knees if k.state == "review"]
    samples = [(column, values(column, trusted), values(column, waiting)) for column in columns(knees, main=True)]
    return [_histogram(*sample) for sample in samples if len(sample[1]) + len(sample[2])]


def _histogram(column: Column, trusted: np.ndarray, waiting: np.ndarray) -> Histogram:
    # One knee with a wrong pixel size must not squeeze the others into a single bar.
    both = np.concatenate([trusted, waiting])
    first, third = np.percentile(both, [25, 75])
    reach = 5 * max(third - first, 2.0)
    low, high = max(both.min(), first - reach), min(both.max(), third + reach)
    low, high = (low - 2, high + 2) if column.quantity.kind == "angle" else (min(low, 0.0), high + 1)
    step, tick = _round_step((high - low) / _MOST_BINS), _round_step((high - low) / 7)
    edges = np.arange(math.floor(low / step), math.floor(high / step) + 2) * step
    ticks = np.arange(math.ceil(edges[0] / tick), math.floor(edges[-1] / tick) + 1) * tick
    counts = [np.histogram(np.clip(part, edges[0], edges[-1]), edges)[0].tolist() for part in (trusted, waiting)]
    return Histogram(title(column), edges.tolist(), counts[0], counts[1], ticks.tolist())


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def describe(name: str, values: np.ndarray) -> Statistics:
    """The statistics of at least one value."""
    low, median, high = np.percentile(values, [5, 50, 95]).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return Statistics(name, len(values), float(values.mean()), sd, median, (low, high))


def statistics(knees: Sequence[Row]) -> list[Statistics]:
    """Every quantity over the usable knees."""
    usable = [knee for knee in knees if knee.usable]
    return [describe(title(column), found) for column in columns(knees) if len(found := values(column, usable))]


def groups(knees: Sequence[Row]) -> dict[str, list[Group]]:
    """The knees by each column that sorts them into a few groups, such as a grade or a site.

    This shows whether the flags fall mostly on one group, so that leaving them out would bias a study.
    """
    result, measures = {}, common_columns(knees)
    for column in dict.fromkeys(name for knee in knees for name in knee.columns if name != "subject"):
        members: dict[str, list[Row]] = defaultdict(list)
        for knee in knees:
            members[knee.columns.get(column, "")].append(knee)
        if 2 <= len(members) <= min(_MOST_GROUPS, len(knees) / 3):
            # Grades go by number; names, such as visits, stay in the order of the manifest.
            ordered = sorted(members, key=lambda value: int(value) if value.isdecimal() else math.inf)
            result[column] = [_group(value, members[value], measures) for value in ordered]
    return result


def _group(value: str, knees: list[Row], measures: list[Column]) -> Group:
    usable = [knee for knee in knees if knee.usable]
    means = [float(found.mean()) if len(found := values(column, usable)) else None for column in measures]
    return Group(value, len(knees), sum(bool(knee.reasons) for knee in knees), means)


def methods(knees: Sequence[Row]) -> list[str]:
    """What each examination did, leaving out whatever gave no knee a value."""
    texts = []
    for examination in examinations_of(knees):
        names = set().union(*(knee.measurements for knee in knees if knee.examination == examination))
        measuring = examination.measuring_methods.items()
        texts += [examination.methods, *(text for pattern, text in measuring if fnmatch.filter(names, pattern))]
    return list(dict.fromkeys(texts))
