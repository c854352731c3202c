"""The parts of a limb: named points and curves, together with the shape of the pixels that they lie in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .errors import InputError
from .geometry import Floats, Pose
from .scheme import Scheme

# Far finer than any measurement, and too few digits to look like a date or an id to whoever checks a shared folder.
DECIMALS = 7


@dataclass(frozen=True, eq=False)
class Part:
    """One part of a limb, such as its knee or its hip. Points are (x, y) in the pixels of the image as stored.

    `points_px` and `uncertainty_px` follow `scheme.landmarks`; a point that is not placed is NaN. The uncertainty
    is the radius of the circle that holds the true point nine times in ten. `outline_px` follows `scheme.outline`.
    `curves` are the (N, 2) control points of smooth curves. No two landmarks or curves of one limb share a name.

    `aspect` is a pixel's height over its width. Geometry is done in square pixels, which are as wide as the stored
    ones, and `pose` is where `model` saw the part in those. `true_aspect` is what the anatomy says of a picture that
    was resized out of shape. `dark_bone` is the polarity that the part was read with, if that is on record.
    """

    scheme: Scheme
    points_px: Floats
    uncertainty_px: Floats | None = None
    outline_px: Floats | None = None
    curves: Mapping[str, Floats] = field(default_factory=dict)
    pose: Pose | None = None
    model: str = ""
    aspect: float = 1.0
    true_aspect: float | None = None
    dark_bone: bool | None = None

    def __post_init__(self) -> None:
        count, outline_px, uncertainty_px = len(self.scheme.landmarks), self.outline_px, self.uncertainty_px
        if (
            self.points_px.shape != (count, 2)
            or (uncertainty_px is not None and uncertainty_px.shape != (count,))
            or (outline_px is not None and outline_px.shape != (len(self.scheme.outline), 2))
            or any(curve.shape[1:] != (2,) for curve in self.curves.values())
        ):
            raise InputError(f"The points do not fit their scheme, which has {count} landmarks.")

    @property
    def stretch(self) -> float:
        """The picture's height in square pixels over its true height. It is 1 unless the picture is out of shape."""
        return self.aspect / self.true_aspect if self.true_aspect else 1.0

    def to_square(self, points_px: Floats) -> Floats:
        """Stored pixels to square ones."""
        return points_px * (1, self.aspect)

    def to_stored(self, points: Floats) -> Floats:
        """Square pixels to stored ones, rounded as a record keeps them, so that measuring again changes no digit."""
        return (points / (1, self.aspect)).round(DECIMALS)

    def landmarks(self, names: Iterable[str]) -> Floats:
        """The named landmarks in square pixels."""
        return self.to_square(self.points_px[self.scheme.rows(names)])

    def outline(self, names: tuple[str, ...]) -> Floats | None:
        """The named points of the outline in square pixels, or None if any is missing."""
        if self.outline_px is None or not set(names) <= set(self.scheme.outline):
            return None
        points_px = self.outline_px[[self.scheme.outline.index(name) for name in names]]
        return self.to_square(points_px) if np.isfinite(points_px).all() else None
