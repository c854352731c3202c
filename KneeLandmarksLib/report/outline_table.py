"""The rows of `outlines.csv`, which has the columns of `landmarks.csv`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..core.geometry import Floats
from ..examinations.differences import moved_points
from ..measurement.outline import through_landmarks
from ..record.record import ADDED, Decisions
from ..study.rows import Sheet


def outline_rows(sheet: Sheet) -> Iterator[Iterator[tuple[object, ...]]]:
    """The rows of each of an image's knees that has an outline. Until they are read, they hold only one small array."""
    for number, limb in sheet.numbered():
        knee, automatic = limb.knee, limb.automatic
        if (points_px := through_landmarks(knee.main).outline_px) is None:
            continue
        automatic_px = np.full_like(points_px, np.nan)
        if automatic and automatic.scheme.outline == knee.scheme.outline:
            automatic_px[:] = through_landmarks(automatic.main).outline_px
        size_mm = (knee.spacing.x_mm, knee.spacing.y_mm) if knee.spacing else np.nan
        values = np.hstack([points_px, points_px * size_mm, automatic_px])
        edits = limb.decisions.edits.items()
        movers = dict.fromkeys(who for name, who in edits if name in (*knee.scheme.landmarks, "outline", ADDED))
        yield _rows((sheet.image, number, knee.side), knee.scheme.outline, values, limb.decisions, ";".join(movers))


def _rows(
    knee: tuple[object, ...], names: Sequence[str], values: Floats, decisions: Decisions, movers: str
) -> Iterator[tuple[object, ...]]:
    review = decisions.verdict, decisions.reviewer, decisions.rejection
    moved = moved_points(values[:, :2], values[:, 4:]).tolist()
    for name, numbers, is_moved in zip(names, values.tolist(), moved, strict=True):
        yield *knee, name, *numbers[:4], None, *review, movers * is_moved, *numbers[4:]
