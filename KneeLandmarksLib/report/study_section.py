"""A study's part of `report.html`: the flow of exclusions, the statistics, and a methods text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from ..core.finding import LANDMARKS
from ..core.quantity import Column
from ..examinations.examination import Examination
from ..examinations.findings import finding_title
from ..examinations.questions import is_needed
from ..files.cells import category_spellings
from ..files.result_names import BASELINE_FILE
from ..study import change, outcomes
from ..study.outcomes import Result, Stage
from ..study.schedule import DAYS_A_MONTH, SAME_VISIT_DAYS
from ..study.selection import Exclusion, Observation, Selection

_STAGES = {
    "in_export": "In the export",
    "with_knee_film": "With a frontal knee radiograph",
    "usable_at_baseline": "Usable at baseline",
    "usable_at_follow_up": "Usable at a follow-up visit",
    "analysed": "Analysed",
}
# A reason without words here is shown as its code.
_REASONS = {
    "no_knee_film": "no frontal knee radiograph",
    "left_out_by_manifest": "left out by the manifest",
    "no_film": "no frontal film in the window",
    "side_not_filmed": "only the other knee was filmed",
    "not_found": "knee not found on its film",
    "repeat": "further film of a visit",
    "duplicate": "copy of another film",
    "outside_windows": "film outside every window",
    "no_date": "film without a date",
    "other_view": "not a frontal view",
    "error": "film could not be processed",
    "needs_review": "flagged, and not accepted",
    "rejected": "rejected by a reader",
    "replaced_joint": "joint replacement",
    "other_person": "shape of another person's knee",
    "other_side": "shape of the other knee",
    "shared_picture": "picture also filed under another patient",
    "implausible_change": "implausible change",
    "spacing_source_differs": "pixel sizes from different sources",
    "femoral_width_differs": "magnification or rotation differs",
    "position_differs": "beam angle differs",
    "view_differs": "view differs",
    "model_differs": "measured by different models",
    "not_measured": "not measured",
    "replaced_between": "joint replaced between the visits",
}


def study_context(
    selection: Selection,
    examination: Examination,
    flows: Mapping[str, Sequence[Stage]],
    results: Sequence[Result],
    needed: tuple[str, ...] = (),
) -> dict[str, Any]:
    """What `templates/study.html` shows. Its counts are of the knees that were filmed.

    It has only the `needed` findings, unless that is empty.
    """
    results = [each for each in results if is_needed(each.column.quantity.finding, needed)]
    study, observations = selection.study, [each for knee in selection.filmed for each in knee]
    schedule, declared, shown = study.schedule, {each.name: each for each in selection.quantities}, _shown(results)
    spellings = category_spellings(each.name for each in observations)
    visits: dict[str, list[Observation]] = defaultdict(list)
    for observation in sorted(observations, key=lambda each: each.visit):
        visits[spellings[observation.name]].append(observation)
    exclusions = {name: Counter(each.exclusion for each in there) for name, there in visits.items()}
    uncertainties = {
        quantity.title: median(values)
        for quantity in selection.quantities
        if quantity.uncertain
        and is_needed(quantity.finding, needed)
        and (values := _usable_values(observations, quantity.column().uncertainty))
    }
    grades = {
        quantity: {name: Counter(_usable_values(there, quantity.column())) for name, there in visits.items()}
        for quantity in selection.quantities
        if quantity.kind == "grade"
        and is_needed(quantity.finding, needed)
        and _usable_values(observations, quantity.column())
    }
    return {
        "grades": grades,
        "selection": selection,
        "stages": flows[LANDMARKS],
        "whole": is_needed(LANDMARKS, needed),
        "flows": {
            finding_title(name, declared.values()): each
            for name, each in flows.items()
            if name != LANDMARKS and is_needed(name, needed)
        },
        "stage_titles": _STAGES,
        "reasons": _REASONS,
        "files": len(study.entries),
        "uses": Counter(use for use, _ in selection.uses.values()).most_common(),
        "windows": [(month, schedule.window_days(month) / DAYS_A_MONTH) for month in schedule.months],
        "same_visit_days": SAME_VISIT_DAYS,
        "results": [result for result in shown if result.pairs == outcomes.UNFLAGGED],
        "with_flagged": [result for result in shown if result.pairs == outcomes.WITH_FLAGGED],
        "detectable": {result.column: result.detectable for result in shown if result.detectable},
        "fewest_retests": outcomes.FEWEST_RETESTS,
        "shortest_rate_years": outcomes.SHORTEST_RATE_YEARS,
        "reference": examination.follow_up_source,
        "progression_mm": study.progression_mm,
        "scale_percent": change.LARGEST_WIDTH_CHANGE_PERCENT,
        "limits": {declared[name].title: each for name, each in examination.follow_up.items() if name in declared},
        "uncertainties": uncertainties,
        "remarks": {name: f" ({each.remark})" for name, each in examination.follow_up.items() if each.remark},
        "visits": exclusions,
        "exclusions": [None, *(each for each in Exclusion if any(counts[each] for counts in exclusions.values()))],
    }


def overview(selection: Selection, flows: Mapping[str, Sequence[Stage]]) -> str:
    """The number of a study's files and what became of them, for the end of a command."""
    filmed, analysed = flows[LANDMARKS][1].remaining, {name: each[-1].remaining.knees for name, each in flows.items()}
    visits = [not each.exclusion for knee in selection.filmed for each in knee]
    whole = analysed.pop(LANDMARKS)
    others = ", ".join(f"{name} {knees:,}" for name, knees in analysed.items() if knees != whole)
    what = (
        f"One visit, so no change: {BASELINE_FILE} has the figures. Knees"
        if selection.is_cross_sectional
        else "Knees with a change"
    )
    return (
        f"{len(selection.study.entries):,}. Patients with knee films: {filmed.patients:,}. Usable knee visits: "
        f"{sum(visits):,} of {len(visits):,}. {what} to analyse: {whole:,}{others and f' ({others})'}."
    )


def _shown(results: Sequence[Result]) -> list[Result]:
    """Each measure in its best unit and, if more knees have that, in the one that needs no pixel size."""
    knees: Counter[Column] = Counter()
    for result in results:
        knees[result.column] += result.knees
    best = {column: column.quantity.column() for column in knees}
    return [
        each for each in results if each.column == best[each.column] or knees[each.column] > knees[best[each.column]]
    ]


def _usable_values(observations: Sequence[Observation], column: Column) -> list[float]:
    choices = (each.of(column.quantity.finding) for each in observations)
    used = (choice.film.row.measurements for choice in choices if choice.film and not choice.exclusion)
    return [values[column.name] for values in used if column.name in values]
