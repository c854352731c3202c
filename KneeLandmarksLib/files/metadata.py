"""What an image file says about its pixels."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

import numpy as np

from ..core.geometry import Floats
from ..core.radiograph import Orientation, Radiograph, Side, Spacing
from .formats import Format
from .raw_films import LinearResponse


@dataclass(frozen=True, eq=False)
class Metadata:
    """The fields of a `Radiograph` without its pixels. `shape` is (rows, columns), as stored.

    `exif_orientation` (1 to 8) is the turn or flip that a viewer which obeys EXIF, or TIFF's Orientation tag, gives the
    stored pixels. `raw_in_slicer` is set for a raw film, and describes the values that Slicer reads from the file.
    `raw_picture` stays empty until the pixels are read.
    """

    format: Format
    shape: tuple[int, int]
    frames: int = 1
    spacing: Spacing | None = None
    side: Side | None = None
    magnification: float | None = None
    pixel_aspect: float = 1.0
    pixel_to_lps: Floats = field(default_factory=lambda: np.eye(4))
    mirrored: bool = False
    orientation: Orientation = field(default_factory=Orientation)
    exif_orientation: int = 1
    lossy: bool = False
    bilateral: bool = False
    raw_picture: str = ""
    raw_in_slicer: LinearResponse | None = None

    @property
    def aspect(self) -> float:
        """Height over width of a pixel."""
        return self.spacing.y_mm / self.spacing.x_mm if self.spacing else self.pixel_aspect

    def radiograph(self, pixels: np.ndarray) -> Radiograph:
        """The radiograph of these grey, bone-bright pixels."""
        shared = {each.name for each in fields(Radiograph)} & vars(self).keys()
        return Radiograph(pixels, **{name: getattr(self, name) for name in shared})
