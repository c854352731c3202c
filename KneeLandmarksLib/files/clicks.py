"""What the readers of other tools' labels give, and how their points get names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from ..core.radiograph import Side
from .label_frames import View
from .limits import MAX_PIXELS
from .point_names import knee_spelling, name_by_order

Points = dict[str, tuple[float, float]]

# Each word for a bone, and the letter with which its landmarks start.
BONE_LETTERS = {word: bone[0].upper() for bone in KNEE_ROWS for word in (bone, bone[0])}
_NAME_ATTRIBUTES = ("landmark", "name", "label", "point", "keypoint")


class Structure(NamedTuple):
    """The points of one structure, in the coordinates of `view`; without one, in stored pixels."""

    image: Path
    number: int | None
    side: Side | None
    points: Points
    view: View | None = None


class Click(NamedTuple):
    """A point, and what the labeller noted about it."""

    point: tuple[float, float]
    attributes: Mapping[str, str]


def as_point(x: Any, y: Any) -> tuple[float, float]:
    """Two JSON values as a point. Raises TypeError or ValueError."""
    point = float(str(x)), float(str(y))
    if not all(abs(value) < MAX_PIXELS for value in point):
        raise ValueError(f"({x}, {y}) is no place in an image")
    return point


def name_clicks(clicks: Sequence[Click], source: Path, image: Path) -> Points:
    """Points named by an attribute, by KNEEL's `Bone` attribute, or else by their order."""
    names = _names(clicks)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source}: the point {repeated[0]} of {image.name} is duplicated. "
            "If the image shows two structures, give each its side."
        )
    return {name: click.point for name, click in zip(names, clicks, strict=True)}


def _names(clicks: Sequence[Click]) -> list[str]:
    keys = [key for key in (clicks[0].attributes if clicks else ()) if all(key in c.attributes for c in clicks)]
    values = {key: [click.attributes[key] for click in clicks] for key in keys}
    distinct = [key for key in keys if len(set(values[key])) == len(clicks) and key != "bone"]
    if naming := [key for key in _NAME_ATTRIBUTES if key in keys] + distinct:
        return knee_spelling(values[naming[0]])
    if "bone" not in keys:
        return name_by_order(np.reshape([click.point for click in clicks], (-1, 2)))
    bones = [BONE_LETTERS.get(bone.lower(), bone) for bone in values["bone"]]
    # KNEEL counts on from the tibia's points through the femur's.
    counts = Counter({BONE_LETTERS[bone]: KNEE_LANDMARKS.index(row[0]) for bone, row in KNEE_ROWS.items()})
    if not set(bones) <= counts.keys():
        counts.clear()
    names = []
    for bone in bones:
        names.append(f"{bone}{counts[bone]}")
        counts[bone] += 1
    return names
