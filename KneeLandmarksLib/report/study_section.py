"""A study's part of `report.html`: the flow of exclusions, the statistics, and a methods text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

from ..core.finding import LANDMARKS
from ..core.quantity import Quantity
from ..examinations.examination import Examination
from ..examinations.findings import finding_title
from ..study import change, outcomes
from ..study.outcomes import Result, Stage
from ..study.rows import Row
from ..study.schedule import DAYS_A_MONTH, SAME_VISIT_DAYS
from ..study.selection import Exclusion, Observation, Selection
from .summary import grade_counts

_STAGES = {
    "in_export": "In the export",
    "with_knee_film": "With a knee radiograph",
    "usable_at_baseline": "Usable at baseline",
    "usable_at_follow_up": "Usable at a follow-up visit",
    "analysed": "Analysed",
}
# A reason without words here is shown as its code.
_REASONS = {
    "no_knee_film": "no knee radiograph",
    "no_film": "no frontal film in the window",
    "side_not_filmed": "only the other knee was filmed",
    "not_found": "knee not found on its film",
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
    "not_measured": "no width",
}


def study_context(
    selection: Selection, examination: Examination, stages: Sequence[Stage], results: Sequence[Result]
) -> dict[str, Any]:
    """What `templates/study.html` shows."""
    study, observations = selection.study, [each for knee in selection.knees for each in knee]
    sized = any(result.column.unit == "mm" for result in results)
    shown = [result for result in results if result.column == result.column.quantity.column(sized=sized)]
    unflagged = [result for result in shown if result.pairs == outcomes.UNFLAGGED]
    schedule, declared = study.schedule, {each.name: each for each in selection.quantities}
    used = [film.row for each in observations if not each.exclusion and (film := each.of(LANDMARKS).film)]
    visits: dict[str, Counter[Exclusion | None]] = defaultdict(Counter)
    for observation in sorted(observations, key=lambda each: each.visit):
        visits[observation.name][observation.exclusion] += 1
    given = dict.fromkeys(name for each in observations for name in each.findings if name != LANDMARKS)
    uncertainties = {
        quantity.title: median(values)
        for quantity in selection.quantities
        if (values := [value for row in used if (value := row.measurements.get(f"{quantity.name}_uncertainty_mm"))])
    }
    return {
        "grades": _grades(observations, selection.quantities),
        "findings": [finding_title(name, selection.quantities) for name in given],
        "stages": [(_STAGES[stage.remaining.name], stage.remaining, stage.lost) for stage in stages],
        "reasons": _REASONS,
        "files": len(study.entries),
        "uses": Counter(use for use, _ in selection.uses.values()).most_common(),
        "windows": [(month, schedule.window_days(month) / DAYS_A_MONTH) for month in schedule.months],
        "same_visit_days": SAME_VISIT_DAYS,
        "results": unflagged,
        "with_flagged": [result for result in shown if result.pairs == outcomes.WITH_FLAGGED],
        "detectable": {result.column: result.detectable for result in shown if result.detectable},
        "fewest_retests": outcomes.FEWEST_RETESTS,
        "reference": examination.follow_up_source,
        "progression_mm": study.progression_mm,
        "scale_percent": change.LARGEST_WIDTH_CHANGE_PERCENT,
        "limits": {declared[name].title: each for name, each in examination.follow_up.items() if name in declared},
        "uncertainties": uncertainties,
        "remarks": {name: f" ({each.remark})" for name, each in examination.follow_up.items() if each.remark},
        "visits": visits,
        "exclusions": [None, *(each for each in Exclusion if any(counts[each] for counts in visits.values()))],
    }


def _grades(
    observations: Sequence[Observation], quantities: Sequence[Quantity]
) -> dict[str, dict[str, dict[int, int]]]:
    """How many knees have each value of each grade at each visit."""
    grades = {}
    for quantity in (each for each in quantities if each.kind == "grade"):
        visits: dict[str, list[Row]] = defaultdict(list)
        for each in sorted(observations, key=lambda each: each.visit):
            choice = each.of(quantity.finding)
            visits[each.name] += [choice.film.row] if choice.film and not choice.exclusion else []
        if any(visits.values()):
            grades[quantity.title] = {name: grade_counts(quantity.column(), rows) for name, rows in visits.items()}
    return grades
