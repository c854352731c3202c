"""What a user says about an image, in a manifest, an option or the panel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from .errors import InputError, check_positive

# A knee on the detector is magnified about 1.05 times, and 1.3 times on a table with a short focus distance.
_LARGEST_MAGNIFICATION = 2.0


@dataclass(frozen=True)
class ImageOptions:
    """Each value replaces what the file says, and None leaves that as it is. `calibration.with_options` applies them.

    `spacing_mm` is a pixel's width. `side` is that of a film with one knee. `magnification` divides a pixel size that
    is not calibrated. `mirrored` says whether a viewer shows the patient's right on the viewer's right.
    """

    spacing_mm: float | None = None
    side: Literal["left", "right"] | None = None
    magnification: float | None = None
    mirrored: bool | None = None

    def __post_init__(self) -> None:
        check_positive(spacing_mm=self.spacing_mm)
        if self.side not in (None, "left", "right"):
            raise InputError(f"side must be 'left' or 'right'; got {self.side!r}.")
        if self.magnification is not None:
            check_magnification(self.magnification)

    def before(self, general: ImageOptions) -> ImageOptions:
        """One image's own options, such as a table's, with the gaps filled from those given for all images."""
        own = {name: value for name, value in vars(self).items() if value is not None}
        return replace(general, **own) if own else general


def check_magnification(factor: float) -> None:
    """Refuse a factor that no radiograph has, such as a percentage."""
    if not 1 <= factor <= _LARGEST_MAGNIFICATION:
        raise InputError(
            f"A magnification is a factor from 1 to {_LARGEST_MAGNIFICATION:g}, such as 1.08 for 108 %; got {factor:g}."
        )
