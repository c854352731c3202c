"""The baseline's part of `report.html`: its table, and what leaving the flags unread does to it."""

from __future__ import annotations

from typing import Any

from ..core.finding import LANDMARKS
from ..examinations.findings import finding_title
from ..examinations.questions import is_needed
from .baseline import DEFINITE_GRADE, Baseline, flagged_by_grade

# Flagged shares of knees with and without osteoarthritis are told apart from this gap on, if both have enough knees.
_TELLING_GAP, _FEWEST_KNEES = 0.1, 10


def baseline_context(baseline: Baseline, needed: tuple[str, ...]) -> dict[str, Any]:
    """What `templates/baseline.html` shows: the manifest's columns, and the findings that matter."""
    columns = dict.fromkeys(measure.column for measure in baseline.figures if measure.column)
    figures = {
        measure: by_group
        for measure, by_group in baseline.figures.items()
        if not measure.column or is_needed(measure.column.quantity.finding, needed)
    }
    shown = [column for column in columns if is_needed(column.quantity.finding, needed)]
    declared = [column.quantity for column in columns]
    findings = dict.fromkeys(column.quantity.finding for column in shown)
    titles = {name: "The joint as a whole" if name == LANDMARKS else finding_title(name, declared) for name in findings}
    scale = next((each for each in declared if DEFINITE_GRADE in each.grades), None)
    flagged = (
        {title: flagged_by_grade(baseline, scale.finding, name) for name, title in titles.items()} if scale else {}
    )
    return {
        "sizes": baseline.sizes,
        "figures": figures,
        "has_subjects": any(knee[0].subject for knee in baseline.knees),
        "differing": [
            (measure, group, each)
            for measure, by_group in figures.items()
            for group, each in by_group.items()
            if each.differ and not measure.level.isdigit()
        ],
        "has_flags": any(each[""].usable.n < each[""].measured.n for each in figures.values()),
        "scale": scale,
        "definite_grade": DEFINITE_GRADE,
        "flagged": flagged,
        "uneven": {title: shares for title, counts in flagged.items() if (shares := _uneven(counts))},
    }


def _uneven(counts: dict[int, tuple[int, int]]) -> list[float]:
    """The flagged shares of the knees without and with osteoarthritis, or nothing if they are alike."""
    halves = ([each for grade, each in counts.items() if (grade >= DEFINITE_GRADE) == ill] for ill in (False, True))
    totals = [(sum(flagged for flagged, _ in half), sum(knees for _, knees in half)) for half in halves]
    shares = [flagged / knees for flagged, knees in totals if knees >= _FEWEST_KNEES]
    return shares if len(shares) > 1 and abs(shares[1] - shares[0]) >= _TELLING_GAP else []
