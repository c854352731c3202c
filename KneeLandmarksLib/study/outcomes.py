"""A study's results: who was excluded and why, and how the knees that remain have changed."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import linear_regression

import numpy as np

from ..core.finding import LANDMARKS
from ..core.quantity import Column, Quantity
from ..examinations.examination import Examination
from ..files.cells import category_spellings
from . import statistics
from .change import EXPLANATIONS, Change
from .entries import Use
from .rows import is_main
from .selection import Exclusion, Observation, Selection
from .statistics import Estimate

# With fewer repeated knees, the SD of their differences is uncertain by more than a quarter.
FEWEST_RETESTS = 30
# Over a shorter time, a rate is mostly the measurement's error, magnified.
SHORTEST_RATE_YEARS = 0.4
LAST_VISIT, UNFLAGGED, WITH_FLAGGED = "last", "unflagged", "with_flagged"

# A patient who loses both knees at one stage of the flow gets the first of their reasons in this order.
_MOST_TELLING = (*Exclusion, *EXPLANATIONS)

_UNKNOWN = Estimate()

Knee = Sequence[Observation]


@dataclass(frozen=True)
class Count:
    """Patients and knees. `knees` is None before any film has been looked at."""

    name: str
    patients: int
    knees: int | None


@dataclass(frozen=True)
class Stage:
    """A box of the flow diagram, with those who were lost on the way to it. A patient is lost with their last knee."""

    remaining: Count
    lost: tuple[Count, ...] = ()


@dataclass(frozen=True)
class Detectable:
    """A measure's smallest detectable change. `retests` is how many of the study's knees gave it, or 0 for none."""

    change: float
    retests: int


@dataclass(frozen=True)
class Result:
    """A row of `statistics.csv`: one measure's change in a set of knees, up to one visit or to their last.

    The `rate` is of those knees that were followed for long enough, and at known times. Grades have no mean, but only
    progressors, whose grade rose by at least the threshold. The `measured` figures take in all that is flagged.
    """

    group: str
    pairs: str
    column: Column
    visit: str
    patients: int
    knees: int
    detectable: Detectable | None
    threshold: float | None
    replaced: int
    progressors: int | None = None
    progressor_share: Estimate = _UNKNOWN
    change: Estimate = _UNKNOWN
    sd: float = math.nan
    rate: Estimate = _UNKNOWN
    rate_patients: int = 0
    rate_knees: int = 0
    response_mean: Estimate = _UNKNOWN
    measured_knees: int = 0
    measured_change: Estimate = _UNKNOWN
    measured_progressor_share: Estimate = _UNKNOWN

    @property
    def flags_matter(self) -> bool:
        """Whether the mean change, or a grade's share of progressors, is another over all measured knees."""
        if self.column.quantity.kind != "grade":
            return statistics.differ(self.change.value, self.measured_change.value, self.sd)
        share = self.measured_progressor_share.value
        return statistics.differ(self.progressor_share.value, share, math.sqrt(share * (1 - share)))


def flow(selection: Selection, finding: str = LANDMARKS) -> list[Stage]:
    """From the export to the knees that a finding's statistics are about; by default, those of the whole joint."""
    knees, entries = selection.filmed, [entry for entry in selection.study.entries if entry.subject]
    everyone = {entry.subject for entry in entries}
    without = everyone - {knee[0].subject for knee in knees}
    left_out = without & {entry.subject for entry in entries if entry.unused is Use.LEFT_OUT}
    absent = Count("no_knee_film", len(without - left_out), None), Count(Use.LEFT_OUT, len(left_out), None)
    stages = [
        Stage(Count("in_export", len(everyone), None)),
        Stage(_count("with_knee_film", knees), tuple(each for each in absent if each.patients)),
    ]
    steps: dict[str, Callable[[Knee, str], str | None]] = {
        "usable_at_baseline": lambda knee, finding: knee[0].of(finding).exclusion,
        "usable_at_follow_up": _why_no_follow_up,
        "analysed": _why_flagged,
    }
    if selection.is_cross_sectional:
        steps = {"usable_at_baseline": steps["usable_at_baseline"], "analysed": lambda *_: None}
    for name, why_lost in steps.items():
        reasons = [why_lost(knee, finding) for knee in knees]
        lost = [(knee[0].subject, str(reason)) for knee, reason in zip(knees, reasons, strict=True) if reason]
        knees = [knee for knee, reason in zip(knees, reasons, strict=True) if not reason]
        staying = {knee[0].subject for knee in knees}
        leaving = dict(sorted(lost, key=lambda each: -_MOST_TELLING.index(each[1])))
        patients = Counter(reason for subject, reason in leaving.items() if subject not in staying)
        counts = Counter(reason for _, reason in lost).most_common()
        stages.append(Stage(_count(name, knees), tuple(Count(reason, patients[reason], n) for reason, n in counts)))
    return stages


def flows(selection: Selection) -> dict[str, list[Stage]]:
    """The flow of the whole joint, under the landmarks' name, and then that of each finding that has a change."""
    followed = {each.finding for each in selection.quantities if each.over_time == "change"}
    names = (name for knee in selection.filmed for each in knee for name in each.findings if name in followed)
    return {name: flow(selection, name) for name in dict.fromkeys((LANDMARKS, *names))}


def results(selection: Selection, examination: Examination) -> list[Result]:
    """The statistics of each main measure: for all knees and each group, without and with the flagged pairs."""
    study = selection.study
    groups: dict[str, list[Knee]] = defaultdict(list, {"": list(selection.filmed)})
    if study.group_by:
        texts = [knee[0].columns.get(study.group_by, "").strip() for knee in selection.filmed]
        spellings = category_spellings(texts)
        for knee, text in zip(selection.filmed, texts, strict=True):
            groups[f"{study.group_by} = {spellings[text] or '(empty)'}"].append(knee)
    visits = [*study.schedule.months[1:], *([math.inf] if len(study.schedule.months) != 2 else [])]
    found: list[Result] = []
    for column in main_columns(examination, selection.quantities):
        detectable, finding = _detectable(selection, examination, column), column.quantity.finding
        threshold = detectable.change if detectable and column.quantity.name in examination.follow_up else None
        if threshold and column.unit == "mm":
            threshold = study.progression_mm or threshold
        threshold = 1 if column.quantity.kind == "grade" else threshold
        for group, pairs in product(sorted(groups), (UNFLAGGED, WITH_FLAGGED)):
            followed = [(knee, _changes(knee, finding, pairs)) for knee in groups[group]]
            for visit in visits:
                found += _result(followed, group, pairs, column, visit, detectable, threshold)
    return found


def main_columns(examination: Examination, quantities: Iterable[Quantity]) -> list[Column]:
    """The columns whose change a study reports."""
    main = (each for each in quantities if is_main(each) or examination.change_sd_mm(each.name))
    return [column for each in main if each.over_time == "change" for column in each.value_columns]


def _count(name: str, knees: Sequence[Knee]) -> Count:
    return Count(name, len({knee[0].subject for knee in knees}), len(knees))


def _changes(knee: Knee, finding: str, pairs: str) -> list[Change]:
    """A finding's changes that can be analysed. One with a value that needs review never can."""
    changes = (change for each in knee[1:] if (change := each.of(finding).change) and change.numbers)
    sound = (each for each in changes if each.film.trusts(finding))
    return [each for each in sound if pairs == WITH_FLAGGED or each.status == "ok"]


def _why_no_follow_up(knee: Knee, finding: str) -> str | None:
    exclusions = {each.of(finding).exclusion for each in knee[1:]}
    return None if None in exclusions else next((each for each in Exclusion if each in exclusions), Exclusion.NO_FILM)


def _why_flagged(knee: Knee, finding: str) -> str | None:
    if _changes(knee, finding, UNFLAGGED):
        return None
    usable = (choice.change for each in knee[1:] if not (choice := each.of(finding)).exclusion)
    return next((reason for change in usable if change for reason in change.reasons), Exclusion.NOT_MEASURED)


def _detectable(selection: Selection, examination: Examination, column: Column) -> Detectable | None:
    if column.quantity.kind == "grade":
        return None
    choices = (each.of(column.quantity.finding) for knee in selection.knees for each in knee)
    takes = ([film.row.measurements for film in (each.films[0], *each.retests)] for each in choices if each.retests)
    values = ([each[column.name] for each in group if column.name in each] for group in takes)
    repeats = [group for group in values if len(group) > 1]
    if len(repeats) >= FEWEST_RETESTS:
        return Detectable(statistics.smallest_detectable_change(statistics.retest_difference_sd(repeats)), len(repeats))
    sd = examination.change_sd_mm(column.quantity.name) if column.unit == "mm" else None
    return Detectable(statistics.smallest_detectable_change(sd), 0) if sd else None


def _result(
    followed: Sequence[tuple[Knee, Sequence[Change]]],
    group: str,
    pairs: str,
    column: Column,
    visit: float,
    detectable: Detectable | None,
    threshold: float | None,
) -> Iterator[Result]:
    """Nothing if no knee has this change. An infinite `visit` is each knee's last, with a rate over all its visits."""
    name, finding, is_grade = column.named("change"), column.quantity.finding, column.quantity.kind == "grade"
    subjects, changes, rates, timed, replaced = [], [], [], [], 0
    all_subjects, all_changes = [], []
    for knee, own in followed:
        measured = (each.of(finding).measured for each in knee[1:] if visit in (each.visit, math.inf))
        if found := [each[name] for each in measured if name in each]:
            all_subjects.append(knee[0].subject)
            all_changes.append(found[-1])
        if ended := [each.visit for each in knee if each.exclusion is Exclusion.REPLACED_JOINT]:
            replaced += 0 < ended[0] <= visit and not knee[0].of(finding).exclusion
        if numbers := [each.numbers for each in own if visit in (each.film.visit, math.inf) and name in each.numbers]:
            subjects.append(knee[0].subject)
            changes.append(numbers[-1][name])
            years, values = zip(
                (0, 0), *((each["years"], each[name]) for each in numbers if "years" in each), strict=True
            )
            if max(years) >= SHORTEST_RATE_YEARS:
                rates.append(linear_regression(years, values).slope)
                timed.append(knee[0].subject)
    if not changes:
        return
    when = LAST_VISIT if math.isinf(visit) else f"{visit:g}"
    result = Result(group, pairs, column, when, len(set(subjects)), len(changes), detectable, threshold, replaced)
    result = replace(result, measured_knees=len(all_changes))
    if threshold:
        progressed, of_all = (
            [change >= threshold if is_grade else change < -threshold for change in some]
            for some in (changes, all_changes)
        )
        result = replace(
            result,
            progressors=sum(progressed),
            progressor_share=statistics.proportion(progressed, subjects),
            measured_progressor_share=statistics.proportion(of_all, all_subjects),
        )
    if not is_grade:
        result = replace(
            result,
            change=statistics.mean(changes, subjects),
            measured_change=statistics.mean(all_changes, all_subjects),
            sd=float(np.std(changes, ddof=1)) if len(changes) > 1 else math.nan,
            rate=statistics.mean(rates, timed),
            rate_patients=len(set(timed)),
            rate_knees=len(timed),
            response_mean=statistics.standardised_response_mean(changes, subjects),
        )
    yield result
