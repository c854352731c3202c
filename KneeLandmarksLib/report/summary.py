"""A cohort in figures: what `report.html` shows above its gallery."""

from __future__ import annotations

import fnmatch
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.quantity import Column, Quantity
from ..examinations.findings import explanation, finding_title
from ..files.cells import category_spellings, is_missing, parse_number
from ..study.pseudonyms import is_person_id
from ..study.rows import Row, examinations_of, is_main, is_time_column, quantities_in
from ..study.statistics import differ
from ..study.visits import read_visits

_MOST_BINS = 28
# A column of numbers with more values than this is a measure, such as an age, unless it is named for the sites.
_MOST_NUMBERED_GROUPS, _MOST_GROUPS = 12, 200
_SITES = re.compile("site|cent(er|re)|hospital|clinic|institution", re.IGNORECASE)
# What a quantity's sign means, wherever it is shown.
SIGNS = {
    **dict.fromkeys(("hka", "ahka", "fta"), "varus is negative"),
    "mad": "varus is positive",
    "jlca": "positive where the joint lines converge medially",
}
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Histogram:
    """Counts between `edges`, of trusted knees and of those that wait for review. Far values join the end bins."""

    title: str
    edges: list[float]
    trusted: list[int]
    waiting: list[int]
    ticks: list[float]
    column: Column


@dataclass(frozen=True)
class Statistics:
    """One measure over some knees. `sd` needs two knees; `range` is the 5th and 95th percentile.

    `all_count` and `all_mean` take in the flagged values too, and it `differs` if that moves the mean enough to matter.
    """

    title: str
    count: int
    mean: float
    sd: float | None
    median: float
    range: tuple[float, float]
    column: Column
    all_count: int
    all_mean: float
    differs: bool


@dataclass(frozen=True)
class Group:
    """The knees, found or missing, that share a value in one of the manifest's columns.

    `means` has the mean of each main quantity, with the number of knees that went into it, and `grades` how many
    knees have each value of each grade.
    """

    value: str
    found: int
    missing: int
    flagged: int
    usable: int
    means: list[tuple[float | None, int]]
    grades: list[dict[int, int]]


@dataclass(frozen=True)
class Distribution:
    """How many trusted knees have each value of a grade. `by_readers` are those among them that a person graded."""

    title: str
    counts: dict[int, int]
    by_readers: int
    waiting: int


@dataclass(frozen=True)
class FindingCounts:
    """How many knees have a finding, and on how many it is usable or waits for review.

    `reasons` has each doubt's code, explanation and number of knees, commonest first.
    """

    name: str
    title: str
    knees: int
    usable: int
    waiting: int
    reasons: list[tuple[str, str, int]]
    flagged_by_model: int


def title(column: Column) -> str:
    """A column's name and unit as the page shows them. Shares become percentages."""
    return column.title.replace("share of", "% of").removesuffix(" (grade)").removesuffix(" (ratio)")


def values(column: Column, knees: Sequence[Row], *, trusted: bool = True) -> np.ndarray:
    """The trusted values of a column, or those that wait for review, as the page shows them."""
    name, finding = column.name, column.quantity.finding
    counted = (knee for knee in knees if name in knee.measurements and finding not in knee.unused)
    chosen = (knee for knee in counted if knee.trusts(finding) == trusted)
    return np.array([knee.measurements[name] for knee in chosen]) * column.shown_as[0]


def quantities(knees: Sequence[Row], *, main: bool = False) -> list[Quantity]:
    """The quantities of these knees: all, or only the main ones."""
    return [quantity for quantity in quantities_in(knees) if is_main(quantity) or not main]


def columns(knees: Sequence[Row], *, main: bool = False) -> list[Column]:
    """Each quantity's best column and, if some knee has no pixel size, the one that needs none."""
    sized = sorted({knee.spacing is not None for knee in knees if knee.measurements}, reverse=True)
    return list(
        dict.fromkeys(each.column(sized=has_size) for has_size in sized for each in quantities(knees, main=main))
    )


def usual_columns(knees: Sequence[Row]) -> list[Column]:
    """The main quantities that some knee has: in millimetres, unless most knees have no pixel size."""
    sizes = Counter(knee.spacing is not None for knee in knees if knee.measurements)
    return present([each.column(sized=sizes[True] >= sizes[False]) for each in quantities(knees, main=True)], knees)


def present(wanted: Sequence[Column], knees: Sequence[Row]) -> list[Column]:
    """The columns in which some knee has a value."""
    named = {column.name: column for column in wanted}
    return [column for name, column in named.items() if any(name in knee.measurements for knee in knees)]


def sources(knees: Sequence[Row]) -> list[tuple[str, int]]:
    """Each source of a pixel size with its number of knees. Those that differ only in a factor or a size are one."""
    counts = Counter(knee.spacing.source for knee in knees if knee.spacing)
    kinds: dict[str, list[str]] = defaultdict(list)
    for source, _ in counts.most_common():
        kinds[_NUMBER.sub("", source)].append(source)
    return [(_with_ranges(alike), sum(counts[source] for source in alike)) for alike in kinds.values()]


def _with_ranges(texts: list[str]) -> str:
    """One text for several that differ only in their numbers."""
    pieces = (set(piece) for piece in zip(*map(_NUMBER.split, texts), strict=True))
    return "".join(
        each.pop() if len(each) == 1 else f"{min(each, key=float)} to {max(each, key=float)}" for each in pieces
    )


def reason_counts(knees: Sequence[Row]) -> list[tuple[str, str, int]]:
    """Each reason's code, explanation and number of knees, commonest first."""
    counts = Counter(reason for knee in knees for reason in knee.reasons)
    return [(reason.value, reason.explanation, count) for reason, count in counts.most_common()]


def finding_counts(knees: Sequence[Row]) -> list[FindingCounts]:
    """Each finding that some knee has. The landmarks' counts are the knees' own, and are left out."""
    declared, counted = quantities(knees), []
    for name in dict.fromkeys(name for knee in knees for name in knee.findings if name != LANDMARKS):
        having = [knee for knee in knees if name in knee.findings]
        waiting = [knee for knee in having if knee.findings[name].awaits_review]
        codes = Counter(code for knee in waiting for code in knee.findings[name].doubts)
        reasons = [(code, explanation(code), count) for code, count in codes.most_common()]
        usable = sum(knee.trusts(name) for knee in having)
        answers = ((knee.automatic or knee).findings.get(name) for knee in having)
        flagged = sum(bool(each and each.doubts) for each in answers)
        counted.append(
            FindingCounts(name, finding_title(name, declared), len(having), usable, len(waiting), reasons, flagged)
        )
    return counted


def histograms(knees: Sequence[Row]) -> list[Histogram]:
    """The distributions of the main quantities."""
    samples = [(each, values(each, knees), values(each, knees, trusted=False)) for each in columns(knees, main=True)]
    return [_histogram(*sample) for sample in samples if len(sample[1]) + len(sample[2])]


def _histogram(column: Column, trusted: np.ndarray, waiting: np.ndarray) -> Histogram:
    both = np.concatenate([trusted, waiting])
    if column.quantity.kind == "grade":
        ticks = np.array(_grade_range(column, both))
        edges = np.append(ticks, ticks[-1] + 1) - 0.5
    else:
        # A tenth of a ratio matters as much as a millimetre or a degree.
        factor = 10 if column.quantity.kind == "ratio" else 1
        scaled = _edges_and_ticks(both * factor, from_zero=column.quantity.kind == "length")
        edges, ticks = (each / factor for each in scaled)
    counts = [np.histogram(np.clip(part, edges[0], edges[-1]), edges)[0].tolist() for part in (trusted, waiting)]
    return Histogram(title(column), edges.tolist(), counts[0], counts[1], ticks.tolist(), column)


def _grade_range(column: Column, found: np.ndarray) -> range:
    every = [*(column.quantity.grades or (0,)), *np.rint(found).astype(int).tolist()]
    return range(min(every), max(every) + 1)


def grade_counts(column: Column, knees: Sequence[Row]) -> dict[int, int]:
    """How many trusted knees have each value of a grade, in order."""
    found = values(column, knees)
    return {grade: int((found == grade).sum()) for grade in _grade_range(column, found)}


def distributions(knees: Sequence[Row]) -> list[Distribution]:
    """Each grade that some knee has. Grades are ranks, and have no mean."""
    return [
        Distribution(
            title(column),
            grade_counts(column, knees),
            len(values(column, [knee for knee in knees if knee.judged_by(column.quantity.finding)])),
            len(values(column, knees, trusted=False)),
        )
        for column in usual_columns(knees)
        if column.quantity.kind == "grade"
    ]


def _edges_and_ticks(values: np.ndarray, *, from_zero: bool) -> tuple[np.ndarray, np.ndarray]:
    # One knee with a wrong pixel size must not squeeze the others into a single bar.
    first, third = np.percentile(values, [25, 75])
    reach = 5 * max(third - first, 2.0)
    low, high = max(values.min(), first - reach), min(values.max(), third + reach)
    # A joint space is seen against zero. A bone's length is far from it, and would fill a single bar.
    low, high = (min(low, 0.0), high + 1) if from_zero and first < reach else (low - 2, high + 2)
    step, tick = _round_step((high - low) / _MOST_BINS), _round_step((high - low) / 7)
    edges = np.arange(math.floor(low / step), math.floor(high / step) + 2) * step
    return edges, np.arange(math.ceil(edges[0] / tick), math.floor(edges[-1] / tick) + 1) * tick


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def describe(name: str, column: Column, values: np.ndarray, flagged: np.ndarray) -> Statistics:
    """The statistics of at least one usable value of a column."""
    low, median, high = np.percentile(values, [5, 50, 95]).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    mean, both = float(values.mean()), np.concatenate([values, flagged])
    differs = len(flagged) > 0 and differ(mean, float(both.mean()), float(both.std(ddof=1)))
    return Statistics(name, len(values), mean, sd, median, (low, high), column, len(both), float(both.mean()), differs)


def statistics(knees: Sequence[Row]) -> list[Statistics]:
    """Every quantity but the grades, over its trusted values."""
    return _described(columns(knees), knees)


def finding_statistics(knees: Sequence[Row]) -> dict[str, list[Statistics]]:
    """The same for each finding beyond the joint that has such quantities, by its title."""
    further: dict[str, list[Column]] = defaultdict(list)
    for column in (each for each in columns(knees) if each.quantity.finding not in JOINT_FINDINGS):
        further[finding_title(column.quantity.finding, [column.quantity])].append(column)
    return {heading: rows for heading, wanted in further.items() if (rows := _described(wanted, knees))}


def _described(wanted: Sequence[Column], knees: Sequence[Row]) -> list[Statistics]:
    measured = (column for column in wanted if column.quantity.kind not in ("grade", "class"))
    return [
        describe(title(column), column, found, values(column, knees, trusted=False))
        for column in measured
        if len(found := values(column, knees))
    ]


def groups(knees: Sequence[Row], measures: Sequence[Column]) -> dict[str, list[Group]]:
    """The found and missing knees by each column that sorts them into a few groups, such as a grade or a site.

    This shows whether flags and losses fall mostly on one group, so that leaving them out would bias a study.
    """
    by_column = grouped(knees).items()
    return {column: [_group(*group, measures) for group in members.items()] for column, members in by_column}


def grouped(knees: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    """For each such column, its values in order, each with its knees."""
    result = {}
    for column in dict.fromkeys(name for knee in knees for name in knee.columns if name != "subject"):
        spellings = category_spellings(texts := [knee.columns.get(column, "") for knee in knees])
        members: dict[str, list[Row]] = defaultdict(list)
        for knee, text in zip(knees, texts, strict=True):
            members[spellings[text]].append(knee)
        if _sorts_into_groups(column, list(members), len(knees)):
            result[column] = {text: members[text] for text in in_order(column, list(members))}
    return result


def names_sites(column: str) -> bool:
    """Whether a manifest's column is named for the places where the films were taken."""
    return bool(_SITES.search(column))


def _sorts_into_groups(column: str, texts: Sequence[str], knees: int) -> bool:
    if len(texts) <= _MOST_NUMBERED_GROUPS or names_sites(column):
        return 2 <= len(texts) <= min(_MOST_GROUPS, knees / (1 if texts[_MOST_NUMBERED_GROUPS:] else 3))
    is_measure = all(_NUMBER.fullmatch(text.replace(",", ".").lstrip("-")) for text in texts if not is_missing(text))
    return len(texts) <= min(_MOST_GROUPS, knees / 3) and not (
        is_measure or is_time_column(column) or is_person_id(column)
    )


def in_order(column: str, texts: list[str]) -> list[str]:
    """A column's values: numbers by size, then names in order of time or as they come, then blanks."""
    times, numbers = {}, {}
    if names_sites(column):
        texts = sorted(texts, key=lambda text: _NUMBER.sub(lambda number: number[0].zfill(12), text.casefold()))
    with suppress(InputError):
        visits = read_visits([{column: text} for text in texts], [column]) or [None] * len(texts)
        times = {text: visit.order for text, visit in zip(texts, visits, strict=True) if visit}
    for text in texts:
        with suppress(ValueError):
            if math.isfinite(number := parse_number(text)):
                numbers[text] = number
    return sorted(texts, key=lambda text: (not text, numbers.get(text, math.inf), times.get(text, math.inf)))


def _group(value: str, knees: list[Row], measures: Sequence[Column]) -> Group:
    samples = (values(measure, knees) for measure in measures if measure.quantity.kind != "grade")
    return Group(
        value,
        found=sum(knee.found for knee in knees),
        missing=sum(not knee.found for knee in knees),
        flagged=sum(bool(knee.reasons) for knee in knees),
        usable=sum(knee.usable for knee in knees),
        means=[(float(sample.mean()) if len(sample) else None, len(sample)) for sample in samples],
        grades=[grade_counts(measure, knees) for measure in measures if measure.quantity.kind == "grade"],
    )


def methods(knees: Sequence[Row]) -> list[str]:
    """What each examination did, leaving out whatever gave no knee a value."""
    texts = []
    for examination in examinations_of(knees):
        names = set().union(*(knee.measurements for knee in knees if knee.examination == examination))
        measuring = examination.measuring_methods.items()
        texts += [examination.methods, *(text for pattern, text in measuring if fnmatch.filter(names, pattern))]
    own = dict.fromkeys(each for some in dict.fromkeys(knee.own for knee in knees) for each in some)
    texts += [f"{each.title} was {each.definition}." for each in own if each.definition]
    return list(dict.fromkeys(texts))
