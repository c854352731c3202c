"""A knee with the other parts of its limb, its measurements, and the reasons not to trust it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from .errors import InputError
from .geometry import Floats, Pose
from .radiograph import Side, Spacing
from .scheme import Scheme

MAIN_PART = "knee"
FEMORAL_MARGIN, TIBIAL_MARGIN, RIM = "femoral_margin", "tibial_margin", "rim"


class Reason(StrEnum):
    """Why a knee needs review. The values are the fixed codes of the `reasons` column."""

    REPLACED_JOINT = "replaced_joint"
    CUT_BY_EDGE = "cut_by_edge"
    TOO_FEW_PIXELS = "too_few_pixels"
    IMPLAUSIBLE_SIZE = "implausible_size"
    IMPLAUSIBLE_SHAPE = "implausible_shape"
    DOUBTFUL_FIT = "doubtful_fit"
    DOUBTFUL_ADDED_POINT = "doubtful_added_point"
    DOUBTFUL_SIDE = "doubtful_side"
    SIDE_CONFLICT = "side_conflict"
    DOUBTFUL_MARGIN = "doubtful_margin"
    BEAM_MISSES_PLATEAU = "beam_misses_plateau"
    DRAWN_ON = "drawn_on"
    CLIPPED = "clipped"
    BLURRED = "blurred"
    SEAM = "seam"
    HARDWARE = "hardware"
    GROWTH_PLATES = "growth_plates"
    READERS_DISAGREE = "readers_disagree"

    @property
    def explanation(self) -> str:
        """One sentence for the user."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.READERS_DISAGREE: "Readers disagree, and nobody has settled it.",
    Reason.REPLACED_JOINT: "The joint looks replaced, so it has no joint-space width.",
    Reason.CUT_BY_EDGE: "The edge of the image cuts the joint.",
    Reason.TOO_FEW_PIXELS: "Too few pixels span the knee for a precise measurement.",
    Reason.IMPLAUSIBLE_SIZE: "At this pixel size the plateau is outside the adult range of 60-100 mm.",
    Reason.IMPLAUSIBLE_SHAPE: "The points form an unusual shape.",
    Reason.DOUBTFUL_FIT: "The model is unsure of the points.",
    Reason.DOUBTFUL_ADDED_POINT: "The model is unsure of a point that was added to it, or the image cuts that off.",
    Reason.DOUBTFUL_SIDE: "The anatomy or the file's tags leave the side unclear.",
    Reason.SIDE_CONFLICT: "The stated side or orientation disagrees with the anatomy; the image may be mirrored.",
    Reason.DOUBTFUL_MARGIN: "A joint margin is unclear.",
    Reason.BEAM_MISSES_PLATEAU: "The beam does not run along the medial plateau: its rim is far above its floor.",
    Reason.DRAWN_ON: "A line, an arrow or text seems to be drawn over the joint.",
    Reason.CLIPPED: "The image's window turns a joint margin white or the gap black.",
    Reason.BLURRED: "The joint is blurred, as by motion.",
    Reason.SEAM: "A seam between two stitched exposures seems to cross the joint.",
    Reason.HARDWARE: "There seems to be a plate, a nail, a screw or a staple at the joint.",
    Reason.GROWTH_PLATES: "The growth plates look open. A child's gap includes cartilage that will turn to bone.",
}


@dataclass(frozen=True, eq=False)
class Margins:
    """The two joint margins as (N, 2) control points of smooth curves, from lateral to medial, in pixels."""

    femur_px: Floats
    tibia_px: Floats


@dataclass(frozen=True, eq=False)
class Part:
    """One part of a limb, such as its knee or its hip. Points are (x, y) in the pixels of the image as stored.

    `points_px` and `uncertainty_px` follow `scheme.landmarks`; a point that is not placed is NaN. The uncertainty
    is the radius of the circle that holds the true point nine times in ten. `outline_px` follows `scheme.outline`.
    `curves` are the (N, 2) control points of smooth curves. `pose` is where `model` saw the part, in square pixels.
    No two landmarks or curves of one limb share a name.
    """

    scheme: Scheme
    points_px: Floats
    uncertainty_px: Floats | None = None
    outline_px: Floats | None = None
    curves: Mapping[str, Floats] = field(default_factory=dict)
    pose: Pose | None = None
    model: str = ""

    def __post_init__(self) -> None:
        count, outline_px, uncertainty_px = len(self.scheme.landmarks), self.outline_px, self.uncertainty_px
        if (
            self.points_px.shape != (count, 2)
            or (uncertainty_px is not None and uncertainty_px.shape != (count,))
            or (outline_px is not None and outline_px.shape != (len(self.scheme.outline), 2))
            or any(curve.shape[1:] != (2,) for curve in self.curves.values())
        ):
            raise InputError(f"The points do not fit their scheme, which has {count} landmarks.")


@dataclass(frozen=True)
class ReaderGrade:
    """A grade that a person gave."""

    value: int
    who: str = ""


@dataclass(frozen=True, eq=False)
class Knee:
    """One knee, or one structure of another scheme, and what was found from it.

    The points and curves are those of a `Part`, of which `margins` are two more curves. `other_parts` are the rest of
    the limb. `doubt` ranks knees for review: higher is less trustworthy, and 1 is the threshold of `doubtful_fit`
    and of `doubtful_added_point`.
    `measurements` maps column names to values and leaves out what could not be measured. `findings` gives, for each
    finding that is judged for itself, the reasons to doubt it. `examination` is empty for the scheme's usual one.
    `reader_grades` has, by name, the grades in `measurements` that are a person's and not the model's.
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
    curves: Mapping[str, Floats] = field(default_factory=dict)
    pose: Pose | None = None
    model: str = ""
    other_parts: Mapping[str, Part] = field(default_factory=dict)
    findings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    examination: str = ""
    reader_grades: Mapping[str, ReaderGrade] = field(default_factory=dict)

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

    @property
    def parts(self) -> dict[str, Part]:
        """Every part of the limb by name, this one first, as `MAIN_PART`."""
        margins = {FEMORAL_MARGIN: self.margins.femur_px, TIBIAL_MARGIN: self.margins.tibia_px} if self.margins else {}
        curves = {**margins, **self.curves}
        own = Part(self.scheme, self.points_px, self.uncertainty_px, self.outline_px, curves, self.pose, self.model)
        return {MAIN_PART: own, **self.other_parts}

    def with_part(self, name: str, part: Part) -> Knee:
        """The knee with one of its `parts` replaced or added. It is not measured again."""
        if name != MAIN_PART:
            return replace(self, other_parts={**self.other_parts, name: part})
        curves = dict(part.curves)
        margins = Margins(curves.pop(FEMORAL_MARGIN), curves.pop(TIBIAL_MARGIN)) if FEMORAL_MARGIN in curves else None
        return replace(replace(self, **vars(part)), curves=curves, margins=margins)

    def graded(self, grades: Mapping[str, ReaderGrade]) -> Knee:
        """The knee with people's grades in place of those that it has, and without the model's probability or doubt."""
        models = {f"{name}_probability" for name in grades}
        values = {column: value for column, value in self.measurements.items() if column not in models}
        return replace(
            self,
            measurements=values | {f"{name}_grade": float(grade.value) for name, grade in grades.items()},
            findings={**self.findings, **dict.fromkeys(grades, ())},
            reader_grades={**self.reader_grades, **grades},
        )

    def ungraded(self, source: Knee | None) -> Knee:
        """The knee without its readers' grades, and with the model's as `source` has them, if it does."""
        names = self.reader_grades.keys()
        columns = {f"{name}_{unit}": name for name in names for unit in ("grade", "probability")}
        values = {column: value for column, value in self.measurements.items() if column not in columns}
        findings = {name: doubts for name, doubts in self.findings.items() if name not in names}
        if source:
            models = names - source.reader_grades.keys()
            values |= {column: value for column, value in source.measurements.items() if columns.get(column) in models}
            findings |= {name: doubts for name, doubts in source.findings.items() if name in models}
        return replace(self, measurements=values, findings=findings, reader_grades={})

    def flagged(self, reasons: Mapping[Reason, bool]) -> Knee:
        """The knee with each of these reasons raised or cleared."""
        return replace(self, reasons=tuple(each for each in Reason if reasons.get(each, each in self.reasons)))
