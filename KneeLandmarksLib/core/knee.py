"""A detected knee, its measurements, and the reasons not to trust it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from .geometry import Floats
from .radiograph import Side, Spacing
from .scheme import Scheme


class Reason(StrEnum):
    """Why a knee needs review. The values are the fixed codes of the `reasons` column."""

    REPLACED_JOINT = "replaced_joint"
    CUT_BY_EDGE = "cut_by_edge"
    TOO_FEW_PIXELS = "too_few_pixels"
    IMPLAUSIBLE_SIZE = "implausible_size"
    IMPLAUSIBLE_SHAPE = "implausible_shape"
    DOUBTFUL_FIT = "doubtful_fit"
    DOUBTFUL_SIDE = "doubtful_side"
    SIDE_CONFLICT = "side_conflict"
    DOUBTFUL_MARGIN = "doubtful_margin"

    @property
    def explanation(self) -> str:
        """One sentence for the user."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.REPLACED_JOINT: "The joint looks replaced, so it has no joint-space width.",
    Reason.CUT_BY_EDGE: "The edge of the image cuts the joint.",
    Reason.TOO_FEW_PIXELS: "Too few pixels span the knee for a precise measurement.",
    Reason.IMPLAUSIBLE_SIZE: "At this pixel size the plateau is outside the adult range of 60-100 mm.",
    Reason.IMPLAUSIBLE_SHAPE: "The points form an unusual shape.",
    Reason.DOUBTFUL_FIT: "The model is unsure of the points.",
    Reason.DOUBTFUL_SIDE: "The anatomy does not show clearly which side is lateral.",
    Reason.SIDE_CONFLICT: "The stated side disagrees with the anatomy; the image may be mirrored.",
    Reason.DOUBTFUL_MARGIN: "A joint margin is unclear.",
}


@dataclass(frozen=True, eq=False)
class Margins:
    """The two joint margins as (N, 2) control points of smooth curves, from lateral to medial, in pixels."""

    femur_px: Floats
    tibia_px: Floats


@dataclass(frozen=True, eq=False)
class Knee:
    """One knee (or one structure of another scheme). Points are (x, y) in the pixels of the image as stored.

    `points_px` and `uncertainty_px` follow `scheme.landmarks`; a point that is not placed is NaN. The uncertainty
    is the radius of the circle that holds the true point nine times in ten. `outline_px` follows `scheme.outline`.
    `doubt` ranks knees for review: higher is less trustworthy, and 1 is the threshold of `doubtful_fit`.
    `measurements` maps column names to values and leaves out what could not be measured.
    """

    scheme: Scheme
    side: Side | None
    points_px: Floats
    uncertainty_px: Floats | None = None
    outline_px: Floats | None = None
    spacing: Spacing | None = None
    doubt: float = 0.0
    reasons: tuple[Reason, ...] = ()
    margins: Margins | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Literal["ok", "review"]:
        """`review` if there is any reason for doubt."""
        return "review" if self.reasons else "ok"

    @property
    def message(self) -> str:
        """The reasons in words."""
        return " ".join(reason.explanation for reason in self.reasons)

    @property
    def landmarks_px(self) -> dict[str, tuple[float, float]]:
        """The points by name."""
        return {name: (x, y) for name, (x, y) in zip(self.scheme.landmarks, self.points_px.tolist(), strict=True)}

    @property
    def points_mm(self) -> Floats | None:
        """The points in millimetres from the first pixel's centre, or None without a pixel size."""
        return self.points_px * (self.spacing.x_mm, self.spacing.y_mm) if self.spacing else None
