"""Names for points that other tools left unnamed or spelt their own way."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..core.geometry import Floats
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from ..core.scheme import name_key

# What Slicer gives new points: the list's name and a count.
_AUTOMATIC = re.compile(r"(.+[-_])?(\d+)")
# Loose bounds on a knee, in plateau widths: a row's travel to and fro over its length, the femur's corners beside the
# tibia's, and any point's distance from the plateau.
_MOST_TRAVEL, _MOST_OFFSET, _MOST_HEIGHT = 1.4, 0.25, 0.4


def knee_spelling(names: Sequence[str]) -> list[str]:
    """KNEEL's names in their own spelling if all are such (`t0`, `F-9`); otherwise the names as they are."""
    tidy = [name_key(name) for name in names]
    # The femur's names alone could be the automatic ones of a Slicer list called F.
    return tidy if set(tidy) <= set(KNEE_LANDMARKS) and set(tidy) & set(KNEE_ROWS["tibia"]) else list(names)


def name_by_order(points: Floats) -> list[str]:
    """Names for (N, 2) points: KNEEL's if there are 16 that lie as those do, otherwise P1, P2 and so on."""
    return list(KNEE_LANDMARKS) if _lie_as_knee(points) else [f"P{index + 1}" for index in range(len(points))]


def name_slicer_points(labels: Sequence[str], points: Floats) -> list[str]:
    """A list's own labels, unless they are Slicer's automatic ones, which differ from file to file."""
    names = knee_spelling(labels)
    counts = [_AUTOMATIC.fullmatch(name) for name in names]
    automatic = all(counts) and len({count[1] for count in counts if count}) == 1
    if not any(names) or (automatic and (_lie_as_knee(points) or re.search(r"-\d+$", names[0]))):
        return name_by_order(points)
    return [name or f"P{index + 1}" for index, name in enumerate(names)]


def knee_rows(points: np.ndarray) -> dict[str, np.ndarray]:
    """Each bone's row of the knee's points, as x + iy with the tibia's corners at 0 and 1. Empty if it lacks one."""
    rows = {bone: points[[KNEE_LANDMARKS.index(name) for name in names]] for bone, names in KNEE_ROWS.items()}
    lateral, *_, medial = rows["tibia"]
    if lateral == medial or not all(np.isfinite(row[0] + row[-1]) for row in rows.values()):
        return {}
    return {bone: (row - lateral) / (medial - lateral) for bone, row in rows.items()}


def _lie_as_knee(points: Floats) -> bool:
    """Whether 16 points are a row along the tibia and then one along the femur, whichever way each row runs."""
    rows = knee_rows(points @ np.array([1, 1j])) if len(points) == len(KNEE_LANDMARKS) else {}
    return bool(rows) and all(
        np.abs(np.diff(row.real)).sum() < _MOST_TRAVEL * abs((row[-1] - row[0]).real)
        and np.abs(np.sort(row.real[[0, -1]]) - (0, 1)).max() < _MOST_OFFSET
        and np.abs(row.imag).max() < _MOST_HEIGHT
        for row in (row[np.isfinite(row)] for row in rows.values())
    )
