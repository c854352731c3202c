"""The form in which a scene holds a knee, and the way from earlier forms to it.

The point list's attribute is the limb's record, in the library's codec, with the scene's own format version beside it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from KneeLandmarksLib.frontend import (
    Floats,
    InputError,
    Record,
    codec,
    editing,
    examination_of,
    migration,
)

# Format 1 stated no version, and named a knee's other nodes by bone or by width. Until format 3, the nodes of all films
# had the same names.
SCENE_FORMAT = 3
FIRST_FORMAT_WITH_OWN_FILES = 3


@dataclass(frozen=True, eq=False)
class Stored:
    """`record` holds one limb, the image's `number`th, on slice `index` along `axis` of its volume.

    The slice had this `geometry` when the limb was drawn on it, and the name `film`. `frame` is the plane's, or None if
    the scene does not say.
    """

    record: Record
    number: int
    axis: int
    index: int
    geometry: Floats
    film: str = ""
    scene_format: int = SCENE_FORMAT
    frame: str | None = None

    def to_text(self) -> str:
        """The attribute's text. It is written at every step of a drag, so it holds only the knee's last state."""
        record = replace(self.record, limbs=tuple(limb.without_history() for limb in self.record.limbs))
        place = {"number": self.number, "axis": self.axis, "index": self.index, "geometry": self.geometry}
        return codec.encode(record, decimals=None, scene_format=SCENE_FORMAT, film=self.film, frame=self.frame, **place)


@lru_cache(maxsize=256)
def read_stored(text: str) -> Stored:
    """What any release has written into the attribute. Raises `InputError` if that cannot be used here."""
    try:
        record, notes = codec.decode(text)
    except ModuleNotFoundError as error:
        raise InputError(f"The package {error.name} is missing. Press Install.") from None
    if (version := notes.get("scene_format", 1)) > SCENE_FORMAT:
        raise InputError(f"It has format {version}, and needs a newer KneeLandmarks.")
    try:
        (limb,) = record.limbs
        place = notes["number"], notes["axis"], notes["index"], np.array(notes["geometry"], float).reshape(4, 4)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("The stored record is damaged.") from error
    examination_of(limb.knee)
    if version < SCENE_FORMAT:
        # Measured again, so that the values are those of the lines that are drawn now.
        record = record.with_limb(editing.at_pixel_size(limb, limb.knee.spacing, record.aspect))
    return Stored(record, *place, notes.get("film", ""), version, notes.get("frame"))


def role_of_format_1(name: str) -> str:
    """The role of a curve or line, given the name that format 1 had for it."""
    curves = migration.CURVES_OF_VERSION_1
    return f"curve:{curves[name]}" if name in curves else f"line:{name}"
