"""A labelled structure, as every reader of labels gives it, and how points that were clicked get their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.geometry import by_name
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from ..core.options import ImageOptions
from ..core.radiograph import Side
from .images import read_metadata
from .label_frames import ToolWindow, clicked_to_stored
from .limits import MAX_PIXELS
from .metadata import Metadata
from .point_names import knee_spelling, name_by_order

Points = dict[str, tuple[float, float]]

# Each word for a bone, and the letter with which its landmarks start.
BONE_LETTERS = {word: bone[0].upper() for bone in KNEE_ROWS for word in (bone, bone[0])}
_NAME_ATTRIBUTES = ("landmark", "name", "label", "point", "keypoint")


@dataclass(frozen=True)
class Labelled:
    """The placed points of one structure, in the pixels of its image as stored, and the file that they came from.

    `options` are what the label table, or an images.csv beside the labels, says about the image. `view` is set only
    while the image could not be read, and the points are still as they were clicked: see `on_image`. An image is
    not `complete` if it shows a further structure that has no label, which must then not be learned as background.
    """

    image: Path
    knee: int | None
    side: Side | None
    points_px: Mapping[str, tuple[float, float]]
    source: Path
    options: ImageOptions = field(default_factory=ImageOptions)
    view: ToolWindow | None = None
    complete: bool = True

    def on_image(self, image: Path) -> Labelled:
        """This label with its points in the stored pixels of `image`, its own or a copy, if that can be read."""
        if self.view is None:
            return self
        try:
            metadata = read_metadata(image)
        except InputError:
            return self
        clicked = np.array(list(self.points_px.values()))
        stored = clicked_to_stored(clicked, self.view, metadata, f"{self.source}: {self.image.name}")
        return replace(self, points_px=by_name(self.points_px, stored), view=None)

    def is_mirrored(self, metadata: Metadata) -> bool:
        """Whether the stored pixels show the patient's right on the right, by the tables or else the image's file."""
        if self.options.mirrored is None:
            return metadata.mirrored
        # The table speaks of the picture as shown, so a flip that viewers make still counts.
        return metadata.viewers_flip != self.options.mirrored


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


def from_clicks(clicks: Sequence[Click], image: Path, side: Side | None, source: Path, view: ToolWindow) -> Labelled:
    """The structure of these clicks, named by an attribute, by KNEEL's `Bone` attribute, or else by their order."""
    names = _names(clicks)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source}: the point {repeated[0]} of {image.name} is duplicated. "
            "If the image shows two structures, give each its side."
        )
    points_px = {name: click.point for name, click in zip(names, clicks, strict=True)}
    return Labelled(image, None, side, points_px, source, view=view)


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
