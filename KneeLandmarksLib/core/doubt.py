"""Doubts: the reasons not to use a finding. Each is declared once, with its code, its sentence and its place."""

from __future__ import annotations

from enum import StrEnum
from typing import Self

from .knee_scheme import COMPARTMENT_LANDMARKS, KNEE_CORNERS

_DECLARED: dict[str, Doubt] = {}


class Explained(StrEnum):
    """Codes that tables and records hold, each declared with its sentence for the user as `NAME = code, sentence`."""

    explanation: str

    def __new__(cls, code: str, explanation: str = "", *_: str) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.explanation = code, explanation
        return member


class Doubt(Explained):
    """Subclass this to declare doubts, each as `NAME = code, sentence, landmark, ...`.

    `place` names the landmarks at which to look, if the doubt is about one place.
    """

    def __init__(self, code: str, _: str = "", *place: str) -> None:
        self.place, _DECLARED[code] = place, self


def doubt_coded(code: str) -> Doubt | None:
    """The declaration of a stored code. None if this release has none."""
    return _DECLARED.get(code)


class Reason(Doubt):
    """Why a knee needs review: the codes of the `reasons` column."""

    REPLACED_JOINT = "replaced_joint", "The joint looks replaced, so it has no joint-space width."
    CUT_BY_EDGE = "cut_by_edge", "The edge of the image cuts the joint."
    TOO_FEW_PIXELS = "too_few_pixels", "Too few pixels span the knee for a precise measurement."
    IMPLAUSIBLE_SIZE = (
        "implausible_size",
        "At this pixel size the plateau is outside the adult range of 60-100 mm.",
        *KNEE_CORNERS["tibia"],
    )
    STRETCHED = (
        "stretched",
        "The picture seems to have been resized out of shape, which falsifies widths and angles.",
    )
    IMPLAUSIBLE_SHAPE = "implausible_shape", "The points form an unusual shape."
    DOUBTFUL_FIT = "doubtful_fit", "The model is unsure of the points."
    DOUBTFUL_ADDED_POINT = (
        "doubtful_added_point",
        "The model is unsure of a point that was added to it, or the image cuts that off.",
    )
    DOUBTFUL_SIDE = "doubtful_side", "The anatomy or the file's tags leave the side unclear."
    SIDE_CONFLICT = (
        "side_conflict",
        "The stated side or orientation disagrees with the anatomy; the image may be mirrored.",
    )
    DOUBTFUL_MARGIN = "doubtful_margin", "A joint margin is unclear."
    BEAM_MISSES_PLATEAU = (
        "beam_misses_plateau",
        "The beam does not run along the medial plateau: its rim is far above its floor.",
        *COMPARTMENT_LANDMARKS["medial"],
    )
    DRAWN_ON = "drawn_on", "A line, an arrow or text seems to be drawn over the joint."
    CLIPPED = "clipped", "The image's window turns a joint margin white or the gap black."
    BLURRED = "blurred", "The joint is blurred, as by motion."
    SEAM = "seam", "A seam between two stitched exposures seems to cross the joint."
    HARDWARE = "hardware", "There seems to be a plate, a nail, a screw or a staple at the joint."
    GROWTH_PLATES = (
        "growth_plates",
        "The growth plates look open. A child's gap includes cartilage that will turn to bone.",
    )
    READERS_DISAGREE = "readers_disagree", "Readers disagree, and nobody has settled it."
