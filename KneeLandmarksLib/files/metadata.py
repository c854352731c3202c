"""What an image file says about its pixels."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ..core.radiograph import ImageProperties, Radiograph
from .formats import Format
from .raw_films import LinearResponse


@dataclass(frozen=True, eq=False)
class Metadata(ImageProperties):
    """All that is known of an image file without decoding it. `shape` is (rows, columns), as stored.

    `exif_orientation` (1 to 8) is the turn or flip that a viewer which obeys EXIF, or TIFF's Orientation tag, gives the
    stored pixels. `raw_in_slicer` is set for a raw film, and describes the values that Slicer reads from the file.
    """

    format: Format
    shape: tuple[int, int]
    frames: int = 1
    exif_orientation: int = 1
    raw_in_slicer: LinearResponse | None = None

    def radiograph(self, pixels: np.ndarray) -> Radiograph:
        """The radiograph of these grey, bone-bright pixels."""
        return Radiograph(pixels, **{each.name: getattr(self, each.name) for each in fields(ImageProperties)})
