"""Names for points that other tools left unnamed or spelt their own way."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..core.geometry import Floats
from ..core.scheme import KNEE_LANDMARKS

BONEFINDER_KNEE = tuple(f"{bone}_{index}" for bone in ("femur", "tibia") for index in range(37))
# What Slicer gives new points: the list's name and a count.
_AUTOMATIC = re.compile(r"(.+[-_])?(\d+)")


def knee_spelling(names: Sequence[str]) -> list[str]:
    """KNEEL's names in their own spelling if all are such (`t0`, `F-9`); otherwise the names as they are."""
    tidy = [re.sub(r"[-_ ]", "", name).upper() for name in names]
    return tidy if set(tidy) <= set(KNEE_LANDMARKS) and any(name[0] == "T" for name in tidy) else list(names)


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


def _lie_as_knee(points: Floats) -> bool:
    """Nine points in a row, then seven in a row beside them, whichever way each row runs."""
    if len(points) != len(KNEE_LANDMARKS) or not np.isfinite(points[[0, 8, 9, 15]]).all():
        return False
    plane = points @ np.array([1, 1j])
    if abs(plane[8] - plane[0]) < 1e-6:
        return False
    plane = (plane - plane[0]) / (plane[8] - plane[0])
    rows = [row[np.isfinite(row)].real for row in (plane[:9], plane[9:])]
    straight = all(np.abs(np.diff(row)).sum() < 1.4 * abs(row[-1] - row[0]) for row in rows)
    ends = np.sort(rows[1][[0, -1]])
    return bool(straight and np.abs(ends - (0, 1)).max() < 0.25 and np.nanmax(np.abs(plane.imag)) < 0.4)
