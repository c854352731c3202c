"""What a user says about an image, in a manifest, an option or the panel."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Literal

from .errors import InputError, check_positive

# A knee on the detector is magnified about 1.05 times, and 1.3 times on a table with a short focus distance.
_LARGEST_MAGNIFICATION = 2.0
# A whole leg that was resized to a square has pixels about four times as tall as wide.
_LARGEST_ASPECT = 8.0

# A pixel's width, or its (width, height).
PixelSize = float | tuple[float, float]
Polarity = Literal["bright", "dark"]
POLARITIES: tuple[Polarity, Polarity] = ("bright", "dark")


@dataclass(frozen=True)
class ImageOptions:
    """Each value replaces what the file says, and None leaves that as it is. `calibration.with_options` applies them.

    `spacing_mm` is a pixel's width, or its (width, height). `side` is that of a film with one knee. `magnification`
    divides a pixel size that is not calibrated. `mirrored` says whether a viewer shows the patient's right on the
    viewer's right, and `polarity` whether it shows bone bright or dark.
    """

    spacing_mm: PixelSize | None = None
    side: Literal["left", "right"] | None = None
    magnification: float | None = None
    mirrored: bool | None = None
    polarity: Polarity | None = None

    def __post_init__(self) -> None:
        if self.spacing_mm is not None:
            object.__setattr__(self, "spacing_mm", _checked_size(self.spacing_mm))
        if self.side not in (None, "left", "right"):
            raise InputError(f"side must be 'left' or 'right'; got {self.side!r}.")
        if self.magnification is not None:
            check_magnification(self.magnification)
        if self.mirrored not in (None, True, False):
            raise InputError(f"mirrored must be True or False; got {self.mirrored!r}.")
        if self.polarity not in (None, *POLARITIES):
            raise InputError(f"polarity is that of bone, and must be 'bright' or 'dark'; got {self.polarity!r}.")

    @property
    def sides_mm(self) -> tuple[float | None, float | None]:
        """A pixel's width and height, each None if it was not given."""
        return self.spacing_mm if isinstance(self.spacing_mm, tuple) else (self.spacing_mm, None)

    @property
    def dark_bone(self) -> bool | None:
        """Whether bone is said to be dark. None if no `polarity` was given."""
        return None if self.polarity is None else self.polarity == "dark"

    def before(self, general: ImageOptions) -> ImageOptions:
        """One image's own options, such as a table's, with the gaps filled from those given for all images."""
        own = {name: value for name, value in vars(self).items() if value is not None}
        return replace(general, **own) if own else general


# The keywords by which commands and functions take them.
IMAGE_OPTIONS = tuple(each.name for each in fields(ImageOptions))


def check_magnification(factor: float) -> None:
    """Refuse a factor that no radiograph has, such as a percentage."""
    if not 1 <= factor <= _LARGEST_MAGNIFICATION:
        raise InputError(
            f"A magnification is a factor from 1 to {_LARGEST_MAGNIFICATION:g}, such as 1.08 for 108 %; got {factor:g}."
        )


def _checked_size(given: Any) -> PixelSize:
    """One number or two, from any of the forms in which Python, NumPy and JSON hold them."""
    plain = given.tolist() if hasattr(given, "tolist") else given
    sides = plain if isinstance(plain, list | tuple) else [plain]
    if len(sides) not in (1, 2) or not all(isinstance(each, Real) for each in sides):
        raise InputError(f"spacing_mm must be one number or (x, y); got {given!r}.")
    width, height = float(sides[0]), float(sides[-1])
    check_positive(spacing_x_mm=width, spacing_y_mm=height)
    if max(width, height) > _LARGEST_ASPECT * min(width, height):
        raise InputError(f"A pixel's sides differ by {_LARGEST_ASPECT:g} times at most; got {width:g} x {height:g} mm.")
    return (width, height) if len(sides) == 2 else width
