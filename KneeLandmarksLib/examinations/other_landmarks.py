"""How readings go on under a model that places more landmarks than the one that was reviewed, or fewer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.finding import ADDED_POINTS
from ..core.geometry import Floats, by_name, points_named
from ..core.knee import Knee, Part, Reason
from ..core.scheme import Scheme
from ..record.reading import OtherLandmarks, Reading
from ..record.record import REVIEW, reader_key
from . import examination_for

# With one of these, the model does not vouch for a point that no reader has seen.
POINTS_IN_DOUBT = {Reason.CUT_BY_EDGE, Reason.IMPLAUSIBLE_SHAPE, Reason.DOUBTFUL_FIT, Reason.DOUBTFUL_ADDED_POINT}


class _Point(NamedTuple):
    at_px: Floats
    uncertainty_px: float


_UNPLACED = _Point(np.full(2, np.nan), np.nan)


def are_related(first: Scheme, second: Scheme) -> bool:
    """Whether two schemes are of one structure: both have an examination's landmarks, or one has all of the other's."""
    examination = examination_for(first)
    nested = first.has(second.landmarks) or second.has(first.landmarks)
    return examination == examination_for(second) and (nested or bool(examination.landmarks))


def with_landmarks(knee: Knee, landmarks: Sequence[str]) -> Knee:
    """The knee with just these landmarks. Those that it lacked are not placed. It is not measured again."""
    return _with_points(knee, landmarks, _points_of(knee.main))


def with_outline_of(knee: Knee, other: Knee) -> Knee:
    """The knee with the points of another model's outline: its own where it has them, and else the `other` knee's."""
    if knee.outline_px is None or other.outline_px is None:
        return knee
    known = by_name(other.scheme.outline, other.outline_px) | by_name(knee.scheme.outline, knee.outline_px)
    scheme = replace(knee.scheme, outline=other.scheme.outline)
    return knee.with_main(scheme=scheme, outline_px=points_named(known, scheme.outline))


def in_common(first: Knee, second: Knee) -> tuple[Knee, Knee]:
    """Two knees with only the landmarks that both have, in one order. If there are none, as they are."""
    shared = [name for name in first.scheme.landmarks if name in second.scheme.landmarks]
    if not shared or first.scheme.landmarks == second.scheme.landmarks:
        return first, second
    return with_landmarks(first, shared), with_landmarks(second, shared)


def restated(readings: Iterable[Reading], landmarks: Sequence[str], answers: Iterable[Knee | None]) -> list[Reading]:
    """A limb's readings with a new run's landmarks. `answers` has, for each, the model's knee if it fits the reader's.

    A point that a reading lacks lies where an earlier one put it, else where the model does, else nowhere. One that
    the model lacks is shelved, and returns with a model that has it.
    """
    # By reader, since independent ones build only on their own work.
    corrected: dict[str, dict[str, _Point]] = {}
    result = []
    for reading, answer in zip(readings, answers, strict=True):
        if reading.knee is None:
            result.append(reading)
            continue
        line = reader_key(reading.who) if reading.independent else REVIEW
        earlier = corrected.get(reader_key(reading.taken_from) or line, {})
        own = _points_of(reading.knee.main)
        was = reading.other_landmarks
        known = earlier | _points_of(was.shelved) | {name: own[name] for name in own if name not in was.unseen}
        moved = {*earlier, *reading.edit.changed} - set(reading.edit.restored)
        corrected[line] = {name: point for name, point in known.items() if name in moved}
        unseen = tuple(name for name in landmarks if name not in known)
        spare = [name for name in known if name not in landmarks]
        in_doubt = bool(unseen and answer and POINTS_IN_DOUBT & set(answer.reasons))
        knee = _with_points(reading.knee, landmarks, _points_of(answer.main if answer else None) | known)
        if knee.scheme.added and answer and set(knee.scheme.added) <= set(unseen):
            knee = knee.with_findings({ADDED_POINTS: replace(knee.finding(ADDED_POINTS), model=answer.model)})
        now = OtherLandmarks(unseen, in_doubt, _part(spare, known) if spare else None)
        result.append(replace(reading, knee=knee, other_landmarks=now))
    return result


def _points_of(part: Part | None) -> dict[str, _Point]:
    if part is None:
        return {}
    radii = np.full(len(part.points_px), np.nan) if part.uncertainty_px is None else part.uncertainty_px
    return dict(zip(part.scheme.landmarks, map(_Point, part.points_px, radii), strict=True))


def _part(landmarks: Sequence[str], points: Mapping[str, _Point]) -> Part:
    points_px, radii = map(np.array, zip(*(points.get(name, _UNPLACED) for name in landmarks), strict=True))
    return Part(Scheme(tuple(landmarks)), points_px, radii)


def _with_points(knee: Knee, landmarks: Sequence[str], points: Mapping[str, _Point]) -> Knee:
    part = _part(landmarks, points)
    unknown = knee.uncertainty_px is None and np.isnan(np.asarray(part.uncertainty_px)).all()
    return knee.with_main(
        scheme=replace(knee.scheme, landmarks=part.scheme.landmarks),
        points_px=part.points_px,
        uncertainty_px=None if unknown else part.uncertainty_px,
    )
