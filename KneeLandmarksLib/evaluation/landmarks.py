"""Predicted points against reference points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats, points_named
from ..core.knee_scheme import KNEE_LANDMARKS
from ..files.labelled import Labelled
from ..files.labels import point_names
from . import statistics
from .matching import match_structures
from .sources import Annotations, Counterparts, by_image, subject_of

Outcome = Literal["found", "outlier", "wrong_side", "missed"]


@dataclass(frozen=True, eq=False)
class KneeErrors:
    """One reference knee. `errors` is infinite for a missed knee or a wrong side; `status` is the prediction's."""

    label: Labelled
    subject: str
    outcome: Outcome
    status: str
    errors: Floats


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    """The errors of every reference knee that was looked for. `extra` counts predictions that the reference lacks."""

    names: tuple[str, ...]
    unit: Literal["mm", "px"]
    knees: Sequence[KneeErrors]
    extra: int = 0

    @property
    def errors(self) -> Floats:
        """(knees, landmarks), as the functions of `statistics` take it."""
        return np.reshape([knee.errors for knee in self.knees], (-1, len(self.names)))

    @property
    def has_corner_score(self) -> bool:
        """Whether these are the knee's 16 points, in millimetres."""
        return self.names == KNEE_LANDMARKS and self.unit == "mm"

    def restricted_to(self, knees: Sequence[KneeErrors]) -> LandmarkErrors:
        """The same comparison for some of the knees."""
        return replace(self, knees=knees, extra=0)


def compare_landmarks(
    predicted: Annotations,
    reference: Annotations,
    images: Counterparts,
    spacings_mm: Mapping[Path, tuple[float, float]] | None,
) -> LandmarkErrors:
    """Errors on the reference images in `images`, which gives each one's predicted counterpart, if it has one."""
    wanted, found = by_image(reference.labels or ()), by_image(predicted.labels or ())
    names = point_names(reference.labels or ())
    if offered := point_names(predicted.labels or ()):
        if not set(names) & set(offered):
            raise InputError(
                f"The two have no landmark's name in common: the reference has {', '.join(names[:3])} ..., "
                f"and the prediction {', '.join(offered[:3])} ..."
            )
        names = tuple(name for name in names if name in offered)
    statuses = {(reading.image, reading.knee): reading.status for reading in predicted.readings or ()}
    knees, extra = [], 0
    for image, counterpart in images.items():
        labels = [label for label in wanted.get(image, ()) if label.points_px.keys() & names]
        answers = found.get(counterpart, []) if counterpart and labels else []
        pairs = match_structures(labels, answers)
        extra += len(answers) - len(pairs)
        for index, label in enumerate(labels):
            answer = answers[pairs[index]] if index in pairs else None
            outcome, errors = _judge(label, answer, names, spacings_mm[image] if spacings_mm else None)
            status = statuses.get((answer.image, answer.knee), "") if answer else ""
            knees.append(KneeErrors(label, subject_of(image, images, predicted, reference), outcome, status, errors))
    return LandmarkErrors(names, "mm" if spacings_mm else "px", knees, extra)


def summarise_landmarks(result: LandmarkErrors, *, per_landmark: bool = True) -> dict[str, Any]:
    """The counts of failures, and each figure of the errors with its 95 % interval over subjects."""
    unit, errors = result.unit, result.errors

    def figures(errors: Floats) -> dict[str, float]:
        found = {f"mean_{unit}": statistics.mean_error(errors), f"median_{unit}": statistics.median_error(errors)}
        for limit in statistics.THRESHOLDS_MM if unit == "mm" else ():
            found[f"points_within_{limit:g}_mm_percent"] = statistics.percent_within(errors, limit)
            if result.has_corner_score:
                found[f"corner_score_{limit:g}_mm_percent"] = statistics.corner_score(errors, limit)
        for index, column in enumerate(errors.T if per_landmark else ()):
            found[str(index)] = statistics.mean_error(column)
        return found

    subjects = [knee.subject for knee in result.knees]
    estimates = statistics.estimates(errors, subjects, figures)
    outcomes = Counter(knee.outcome for knee in result.knees)
    statuses = Counter((knee.status, knee.outcome != "found") for knee in result.knees)
    has_statuses = any(knee.status for knee in result.knees)
    summary: dict[str, Any] = {
        "unit": unit,
        "knees": len(result.knees),
        "subjects": len(set(subjects)),
        "missed": outcomes["missed"],
        "wrong_side": outcomes["wrong_side"],
        "outliers": outcomes["outlier"] if unit == "mm" else None,
        "failed": len(result.knees) - outcomes["found"],
        "failed_with_status_ok": statuses["ok", True] if has_statuses else None,
        "review": statuses["review", True] + statuses["review", False] if has_statuses else None,
        "extra": result.extra,
        **{name: estimate for name, estimate in estimates.items() if not name.isdigit()},
    }
    if per_landmark:
        summary["per_landmark"] = {
            name: {f"mean_{unit}": estimates[str(index)], f"median_{unit}": statistics.median_error(errors[:, index])}
            for index, name in enumerate(result.names)
        }
    return summary


def _judge(
    label: Labelled, answer: Labelled | None, names: tuple[str, ...], spacing_mm: tuple[float, float] | None
) -> tuple[Outcome, Floats]:
    truth = points_named(label.points_px, names)
    failure = np.where(np.isnan(truth[:, 0]), np.nan, np.inf)
    if answer is None:
        return "missed", failure
    if label.side and answer.side and label.side != answer.side:
        return "wrong_side", failure
    distances = np.linalg.norm((points_named(answer.points_px, names) - truth) * (spacing_mm or 1), axis=1)
    errors = np.where(np.isnan(distances), failure, distances)
    return "outlier" if spacing_mm and statistics.is_outlier(errors[None])[0] else "found", errors
