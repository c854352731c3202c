"""One X-ray image, with what its file says about it."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .errors import InputError
from .geometry import Floats

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("right", "left")


@dataclass(frozen=True)
class Spacing:
    """The true size of a pixel. `source` is the `spacing_source` column, which says where the size came from.

    `calibrated` says that the size holds at the knee, so that no magnification is left to take out. Without
    `both_sides`, only a pixel's width was given, and the picture may yet be found stretched.
    """

    x_mm: float
    y_mm: float
    source: str = "user"
    calibrated: bool = False
    both_sides: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) and value > 0 for value in (self.x_mm, self.y_mm)):
            raise InputError(f"A pixel size must be above zero; got {self.x_mm} x {self.y_mm} mm.")

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.y_mm / self.x_mm

    @property
    def is_users(self) -> bool:
        """Whether a person typed this size or measured it on a marker. An option for all images does not replace it."""
        return self.source.startswith(("user", "marker"))


@dataclass(frozen=True)
class Orientation:
    """How a file's tags say that its picture lies.

    `down` is the (x, y) unit vector of the stored pixels that points to the bottom of the upright picture; without it,
    the picture is upright as Slicer shows it. `anatomical` says that the tags name the patient's feet and left, and not
    only a way to show the picture. `doubtful` says that they leave open whether it is mirrored: they disagree, or only
    some viewers obey them. `mirrored_as_shown` says that the patient is mirrored in what viewers show.
    """

    down: tuple[float, float] | None = None
    anatomical: bool = False
    doubtful: bool = False
    mirrored_as_shown: bool = False


def pixel_digest(pixels: np.ndarray) -> str:
    """The identity of a picture, whatever file holds it: `WIDTHxHEIGHT-SAMPLE-HASH`.

    HASH is 128 bits of the BLAKE3 hash of all the pixels. What comes before it is the `sampled_digest`.
    """
    from blake3 import blake3  # Late, so that the Slicer module can offer to install it.

    sample, whole = zlib.crc32(pixels[::8].tobytes()), blake3(np.ascontiguousarray(pixels).view(np.uint8).data)
    return f"{pixels.shape[1]}x{pixels.shape[0]}-{sample:08x}-{whole.hexdigest(16)}"


def sampled_digest(picture: str) -> str:
    """All that formats 1 and 2 stored of a `pixel_digest`: the size, and a CRC32 of every eighth row.

    Among many pictures two may share it, so it never serves to look a picture up.
    """
    return "-".join(picture.split("-")[:2])


def same_picture(one: str, other: str) -> bool:
    """Whether two digests agree, if either may be a `sampled_digest`. For a record and the image that it is tied to."""
    return one in (other, sampled_digest(other)) or other == sampled_digest(one)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageProperties:
    """What a file says about its pixels.

    `spacing` is the true pixel size, if known. `pixel_aspect` (height over width of a pixel) serves when only the
    shape of a pixel is known. `side` is the side that the file's tags state. `magnification` is the file's own
    estimate, which is reported and never applied. `pixel_to_lps` is the 4 x 4 geometry that Slicer gives the same
    file: it places markups and is no calibration. `mirrored` says that the stored pixels are the mirror image of the
    usual frontal view, whether viewers undo that (EXIF, a volume's axes) or not, which swaps left and right. `lossy`
    says that compression has changed the pixels, and `bilateral` that the file claims to show both knees. A raw film's
    pixels are the logarithm of its values, and `raw_picture` is the digest of those values once they have been read.
    """

    spacing: Spacing | None = None
    side: Side | None = None
    magnification: float | None = None
    pixel_aspect: float = 1.0
    pixel_to_lps: Floats = field(default_factory=lambda: np.eye(4))
    mirrored: bool = False
    orientation: Orientation = field(default_factory=Orientation)
    lossy: bool = False
    bilateral: bool = False
    raw_picture: str = ""

    @property
    def aspect(self) -> float:
        """Height over width of a pixel."""
        return self.spacing.aspect if self.spacing else self.pixel_aspect

    @property
    def viewers_flip(self) -> bool:
        """Whether viewers show the mirror image of the stored pixels, as EXIF or a volume's axes may ask."""
        return self.mirrored != self.orientation.mirrored_as_shown


@dataclass(frozen=True, eq=False)
class Radiograph(ImageProperties):
    """Pixels as stored, (rows, columns), in any real dtype, with bone bright as far as the file tells.

    `dark_bone` is what a person has stated of these pixels. Without that, the model decides for each knee.
    """

    pixels: np.ndarray
    dark_bone: bool | None = field(default=None, kw_only=True)

    @property
    def picture(self) -> str:
        """The `pixel_digest` that ties a result to this picture. For a raw film, it is that of the linear values."""
        return self.raw_picture or pixel_digest(self.pixels)
