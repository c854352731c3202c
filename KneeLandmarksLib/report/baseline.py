"""The baseline table, in `baseline.csv` and the report: each knee once, at its subject's first visit.

Each figure is given over the usable values, and again over all that were measured, to show what unread flags do.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.finding import grade_column
from ..core.quantity import Column
from ..files.cells import category_key, category_spellings, is_missing, parse_number
from ..files.inputs import IMAGE_COLUMNS
from ..files.tables import column_key, write_table
from ..study import statistics
from ..study.change import times_of
from ..study.pseudonyms import fold, is_person_id
from ..study.rows import Row, is_time_column
from ..study.selection import Selection, as_used
from ..study.statistics import Estimate
from ..study.visits import BASELINE
from . import summary

# From this Kellgren-Lawrence grade on, a knee has definite osteoarthritis.
DEFINITE_GRADE = 2
# A manifest's column is counted by value if it has few, and else has a mean if they are numbers.
_MOST_NUMBERED_LEVELS, _MOST_LEVELS = 5, 12
_COLUMNS = (
    *("group", "measure", "unit", "level", "per", "values", "patients", "knees", "n"),
    *("mean", "mean_low", "mean_high", "sd", "median", "q1", "q3", "count", "share", "share_low", "share_high"),
)


class _Value(NamedTuple):
    person: Hashable
    number: float
    usable: bool


@dataclass(frozen=True)
class Figure:
    """The mean of `n` values of so many `people` or, with a `count`, the share of them that hold."""

    n: int
    people: int
    estimate: Estimate
    sd: float = math.nan
    quartiles: tuple[float, ...] = (math.nan,) * 3
    count: int | None = None


@dataclass(frozen=True)
class Measure:
    """A row of the table. A `level` is counted, and anything else has a mean. A manifest's has no `column`."""

    name: str
    title: str
    column: Column | None = None
    level: str = ""
    per: str = "knee"


@dataclass(frozen=True)
class Figures:
    """One measure in one group: over the `usable` values, and over all that were `measured`."""

    usable: Figure
    measured: Figure

    @property
    def differ(self) -> bool:
        """Whether the flagged values move the figure enough to matter."""
        return statistics.differ(self.usable.estimate.value, self.measured.estimate.value, self.measured.sd)


class Size(NamedTuple):
    """How many people and knees a group has, and how many of the knees are replaced."""

    people: int
    knees: int
    replaced: int


@dataclass(frozen=True)
class Baseline:
    """`sizes` and each measure's `figures` go by group, with everybody first, under "".

    `knees` has the rows of each knee's first visit. Without a `subject`, each image stands for a person.
    """

    knees: list[list[Row]]
    sizes: dict[str, Size] = field(default_factory=dict)
    figures: dict[Measure, dict[str, Figures]] = field(default_factory=dict)


def baseline_of(rows: Sequence[Row], group_by: str | None = None, selection: Selection | None = None) -> Baseline:
    """The table of a cohort's rows or, with its `selection`, a study's. `group_by` is a manifest's column."""
    knees: dict[Hashable, list[Row]] = defaultdict(list)
    for row in _first_visits(rows, selection):
        knees[_person(row), row.side if row.subject and row.side else row.number].append(row)
    baseline, found = Baseline(list(knees.values())), [row for knee in knees.values() for row in knee]
    names = dict.fromkeys(name for row in found for name in row.columns)
    grouping = next((name for name in names if group_by and column_key(name) == column_key(group_by)), None)
    groups = {"": baseline.knees} | (_groups(baseline.knees, grouping) if grouping else {})
    counted = {name: _levels(name, found) for name in names if name != grouping and _describes_people(name)}
    lasting = {name for name in counted if _lasts(name, baseline.knees)}
    columns = summary.present(summary.columns(found, main=True), found)
    for group, members in groups.items():
        people, replaced = {_person(knee[0]) for knee in members}, sum(knee[0].replaced for knee in members)
        baseline.sizes[group] = Size(len(people), len(members), replaced)
        samples = [each for name, levels in counted.items() for each in _own(name, levels, members, name in lasting)]
        for measure, values in (*samples, *(each for column in columns for each in _measured(column, members))):
            baseline.figures.setdefault(measure, {})[group] = _figures(measure, values)
    return baseline


def write_baseline(path: Path, baseline: Baseline) -> None:
    """Write a row for each group and measure, once for the `usable` values and once for `all_measured`."""

    def lines() -> Iterator[Sequence[object]]:
        for group, size in baseline.sizes.items():
            yield group, "filmed", "", "", "knee", "", size.people, size.knees, size.knees, *[None] * 11
            for measure, by_group in baseline.figures.items():
                both = {"usable": by_group[group].usable, "all_measured": by_group[group].measured}
                for which, figure in both.items() if measure.column else [("", by_group[group].measured)]:
                    about = measure.name, measure.column and measure.column.unit, measure.level, measure.per, which
                    sizes = figure.people, figure.n if measure.per == "knee" else None, figure.n
                    first, median, third = figure.quartiles
                    spread = *figure.estimate, figure.sd, median, first, third, *[None] * 4
                    yield (
                        group,
                        *about,
                        *sizes,
                        *((*[None] * 7, figure.count, *figure.estimate) if measure.level else spread),
                    )

    write_table(path, _COLUMNS, lines(), decimals=5)


def flagged_by_grade(baseline: Baseline, scale: str, finding: str) -> dict[int, tuple[int, int]]:
    """For each grade of a `scale`, flagged or not: how many knees have a finding flagged, and how many have it."""
    counts: dict[int, list[bool]] = defaultdict(list)
    for knee in baseline.knees:
        graded, row = _chosen(knee, scale, grade_column(scale)), _chosen(knee, finding)
        if graded and row and not row.replaced:
            counts[round(graded.measurements[grade_column(scale)])].append(not row.trusts(finding))
    return {grade: (sum(counts[grade]), len(counts[grade])) for grade in sorted(counts)}


def _person(row: Row) -> Hashable:
    return fold(row.subject) if row.subject else (row.image,)


def _first_visits(rows: Sequence[Row], selection: Selection | None) -> list[Row]:
    """The knees of each subject's first visit. One that was missed there is not taken from a later visit."""
    if selection:
        first = (row for row in rows if (place := selection.places.get(row.image)) and place.visit == 0)
        used = as_used(selection, [row for row in first if row.found and row.is_real])
        return [row for row in used if row.replaced or row.findings.keys() - row.unused.keys()]
    visits = times_of(rows)[1] or [None] * len(rows)
    firsts: dict[Hashable, tuple[bool, float]] = {}
    # A visit that is called the baseline comes before one for screening.
    ranks = [(visit != BASELINE, visit.order if visit else math.inf) for visit in visits]
    for row, rank in zip(rows, ranks, strict=True):
        firsts[_person(row)] = min(rank, firsts.get(_person(row), rank))
    return [
        row for row, rank in zip(rows, ranks, strict=True) if row.found and row.is_real and rank == firsts[_person(row)]
    ]


def _cell(knee: Sequence[Row], name: str) -> str:
    return next((text for row in knee if not is_missing(text := row.columns.get(name, "").strip())), "")


def _groups(knees: Sequence[list[Row]], name: str) -> dict[str, list[list[Row]]]:
    spellings, members = category_spellings(texts := [_cell(knee, name) for knee in knees]), defaultdict(list)
    for knee, text in zip(knees, texts, strict=True):
        members[spellings[text]].append(knee)
    return {f"{name} = {text or '(empty)'}": members[text] for text in summary.in_order(name, list(members))}


def _describes_people(name: str) -> bool:
    return not (name in IMAGE_COLUMNS or is_person_id(name) or is_time_column(name))


def _levels(name: str, rows: Sequence[Row]) -> list[str] | None:
    """The values by which a manifest's column is counted. None if it has a mean, and empty if it is free text."""
    texts = list(set(category_spellings(filter(None, (_cell([row], name) for row in rows))).values()))
    with suppress(ValueError):
        if len({parse_number(text) for text in texts}) > _MOST_NUMBERED_LEVELS:
            return [] if summary.names_sites(name) else None
    return summary.in_order(name, sorted(texts)) if len(texts) <= min(_MOST_LEVELS, max(len(rows) / 2, 2)) else []


def _lasts(name: str, knees: Sequence[Sequence[Row]]) -> bool:
    """Whether a manifest's column says the same of both knees of everybody."""
    cells = {(_person(knee[0]), category_key(text)) for knee in knees if (text := _cell(knee, name))}
    return len(cells) == len({person for person, _ in cells})


def _own(
    name: str, levels: list[str] | None, knees: Sequence[Sequence[Row]], per_person: bool
) -> Iterator[tuple[Measure, list[_Value]]]:
    """A manifest's column, such as the age or the sex."""
    cells, per = [(_person(knee[0]), text) for knee in knees if (text := _cell(knee, name))], "knee"
    if per_person:
        cells, per = list(dict(cells).items()), "person"
    if levels is None:
        yield Measure(name, name, per=per), [_Value(person, parse_number(text), True) for person, text in cells]
    keys = {text: category_key(text) for text in {*(levels or ()), *(text for _, text in cells)}}
    for level in levels or ():
        values = [_Value(person, keys[text] == keys[level], True) for person, text in cells]
        yield Measure(name, f"{name}: {level}", level=level, per=per), values


def _chosen(knee: Sequence[Row], finding: str, column: str = "") -> Row | None:
    """Of a knee's films at one visit, one with a finding's values, or with this column's; a usable one if there is."""
    able = [
        row
        for row in knee
        if finding in row.findings and finding not in row.unused
        if (column in row.measurements if column else row.findings[finding].values)
    ]
    return min(able, key=lambda row: (not row.trusts(finding), row.whole_limb)) if able[1:] else next(iter(able), None)


def _measured(column: Column, knees: Sequence[Sequence[Row]]) -> Iterator[tuple[Measure, list[_Value]]]:
    quantity, name, title = column.quantity, column.name, summary.title(column)
    rows = filter(None, (_chosen(knee, quantity.finding, name) for knee in knees))
    values = [_Value(_person(row), row.measurements[name], row.trusts(quantity.finding)) for row in rows]
    if quantity.kind != "grade":
        yield Measure(quantity.name, title, column), values
    for grade in quantity.grades:
        counted = [_Value(person, number == grade, usable) for person, number, usable in values]
        yield Measure(quantity.name, f"{title} {grade}", column, str(grade)), counted
    if DEFINITE_GRADE in quantity.grades:
        counted = [_Value(person, number >= DEFINITE_GRADE, usable) for person, number, usable in values]
        for per in ("knee", "person"):
            words = f"{title} {DEFINITE_GRADE} or more, by {per}"
            yield Measure(quantity.name, words, column, f"{DEFINITE_GRADE} or more", per), counted


def _figures(measure: Measure, values: Sequence[_Value]) -> Figures:
    usable = [each for each in values if each.usable]
    measured = _figure(measure, values)
    return Figures(_figure(measure, usable) if len(usable) < len(values) else measured, measured)


def _figure(measure: Measure, values: Sequence[_Value]) -> Figure:
    """A person has the greater of their knees' values."""
    people, numbers = [each.person for each in values], np.array([each.number for each in values], float)
    if measure.per == "person":
        greatest: Mapping[Hashable, float] = {
            each.person: each.number for each in sorted(values, key=lambda v: v.number)
        }
        people, numbers = list(greatest), np.array(list(greatest.values()), float)
    if not people:
        return Figure(0, 0, Estimate(), count=0 if measure.level else None)
    sizes, sd = (len(people), len(set(people))), float(numbers.std(ddof=1)) if len(people) > 1 else math.nan
    if not measure.level:
        return Figure(
            *sizes, statistics.mean(numbers, people), sd, tuple(np.percentile(numbers, [25, 50, 75]).tolist())
        )
    is_clustered = sizes[0] > sizes[1]
    share = (
        statistics.proportion(numbers, people)
        if is_clustered
        else statistics.wilson(float(numbers.mean()), len(people))
    )
    return Figure(*sizes, share, sd, count=int(numbers.sum()))
