"""One X-ray image, with what its file says about it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .errors import InputError
from .geometry import Floats

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Spacing:
    """The true size of a pixel. `source` is the `spacing_source` column, which says where the size came from.

    `calibrated` says that the size holds at the knee, so that no magnification is left to take out.
    """

    x_mm: float
    y_mm: float
    source: str = "user"
    calibrated: bool = False

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) and value > 0 for value in (self.x_mm, self.y_mm)):
            raise InputError(f"A pixel size must be above zero; got {self.x_mm} x {self.y_mm} mm.")


@dataclass(frozen=True)
class Orientation:
    """Which way up a file's tags say that its picture belongs.

    `down` is the (x, y) unit vector of the stored pixels that points to the bottom of the upright picture.
    `anatomical` says that the tags name the patient's feet and left, as DICOM's do, and not only a way to show the
    picture. `doubtful` says that they leave open whether it is mirrored: they disagree, or only some viewers obey them.
    """

    down: tuple[float, float] = (0.0, 1.0)
    anatomical: bool = False
    doubtful: bool = False


def _default_geometry() -> Floats:
    return np.eye(4)


@dataclass(frozen=True, eq=False)
class Radiograph:
    """Pixels as stored, (rows, columns), in any real dtype, with bone bright as far as the file tells.

    `spacing` is the true pixel size, if known. `pixel_aspect` (height over width of a pixel) serves when only the
    shape of a pixel is known. `side` is the side that the file's tags state. `magnification` is the file's own
    estimate, which is reported and never applied. `pixel_to_lps` is the 4 x 4 geometry that Slicer gives the same
    file: it places markups and is no calibration. `mirrored` says that the file is meant to be displayed as the mirror
    image of its pixels (by its tags or its axes), which swaps left and right. Without an `orientation`, the picture is
    upright as Slicer shows it. `lossy` says that compression has changed the pixels.
    """

    pixels: np.ndarray
    spacing: Spacing | None = None
    side: Side | None = None
    magnification: float | None = None
    pixel_aspect: float = 1.0
    pixel_to_lps: Floats = field(default_factory=_default_geometry)
    mirrored: bool = False
    orientation: Orientation | None = None
    lossy: bool = False

    @property
    def aspect(self) -> float:
        """Height over width of a pixel."""
        return self.spacing.y_mm / self.spacing.x_mm if self.spacing else self.pixel_aspect
