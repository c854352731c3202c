"""A knee: the parts of its limb, and the findings that were made on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite, nan
from typing import Any, Literal

import numpy as np

from .crop import PIXELS, SIZE_MM, Crop, cut_crop
from .doubt import Reason
from .errors import InputError
from .finding import ADDED_POINTS, COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, MEDIAL, Finding, grade_column
from .geometry import Floats, Pose
from .part import Part
from .plateau import PlateauFrame
from .quantity import Column
from .radiograph import Radiograph, Side, Spacing
from .scheme import Scheme

MAIN_PART = "knee"
FEMORAL_MARGIN, TIBIAL_MARGIN, RIM = "femoral_margin", "tibial_margin", "rim"
_NO_FINDING = Finding()
# Severe disease makes single points unsure. Up to this doubt, the medial margins of such knees look as sound as others,
# and two models agree on them as well. The lateral ones do not.
_SLIGHT_DOUBT = 1.5


@dataclass(frozen=True, eq=False)
class Margins:
    """The two joint margins as (N, 2) control points of smooth curves, from lateral to medial, in pixels."""

    femur_px: Floats
    tibia_px: Floats


@dataclass(frozen=True)
class ReaderGrade:
    """A grade that a person gave."""

    value: int
    who: str = ""


@dataclass(frozen=True, eq=False)
class Knee:
    """One knee, or one structure of another scheme. Points are (x, y), with (0, 0) at the first pixel's centre.

    `parts` has the knee itself first, as `MAIN_PART`, and then the rest of its limb. All share one pixel shape, which
    is that of `spacing` if there is one. `recorded` has each finding with only the doubts that are its own; `judged`
    is the view to read. `doubt` ranks knees for review: higher is less trustworthy, and 1 is the threshold of
    `doubtful_fit` and of `doubtful_added_point`. It is `recognised` if the model had no other cause to doubt its fit.
    `examination` is empty for the scheme's usual one.

    A method that changes a knee does not measure it again: `measurement.measure.remeasure` does.
    """

    parts: Mapping[str, Part]
    side: Side | None = None
    spacing: Spacing | None = None
    recorded: Mapping[str, Finding] = field(default_factory=dict)
    doubt: float = 0.0
    examination: str = ""
    recognised: bool = False

    def __post_init__(self) -> None:
        aspect = self.spacing.aspect if self.spacing else self.aspect
        if any(part.aspect != aspect for part in self.parts.values()):
            object.__setattr__(self, "parts", {name: replace(part, aspect=aspect) for name, part in self.parts.items()})

    @classmethod
    def of(cls, scheme: Scheme, side: Side | None, points_px: Floats, *, spacing: Spacing | None = None) -> Knee:
        """A knee that has nothing but its (N, 2) landmarks."""
        return cls({MAIN_PART: Part(scheme, points_px)}, side, spacing)

    @property
    def main(self) -> Part:
        """The knee's own part."""
        return self.parts[MAIN_PART]

    @property
    def other_parts(self) -> dict[str, Part]:
        """The rest of the limb."""
        return {name: part for name, part in self.parts.items() if name != MAIN_PART}

    @property
    def scheme(self) -> Scheme:
        """The names of the knee's points."""
        return self.main.scheme

    @property
    def model(self) -> str:
        """The identity of the model that placed its points and margins, or ""."""
        return self.main.model

    @property
    def pose(self) -> Pose | None:
        """Where the model saw the knee, in square pixels."""
        return self.main.pose

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.main.aspect

    @property
    def stretch(self) -> float:
        """The picture's height over its true height, as the anatomy tells it. 1 once a pixel's two sides are given."""
        return 1.0 if self.spacing and self.spacing.both_sides else self.main.stretch

    @property
    def points_px(self) -> Floats:
        """The (N, 2) landmarks, in the order of `scheme.landmarks`."""
        return self.main.points_px

    @property
    def uncertainty_px(self) -> Floats | None:
        """For each landmark, the radius that holds the true point nine times in ten."""
        return self.main.uncertainty_px

    @property
    def outline_px(self) -> Floats | None:
        """The points of `scheme.outline`."""
        return self.main.outline_px

    @property
    def landmarks_px(self) -> dict[str, tuple[float, float]]:
        """The landmarks by name."""
        return {name: (x, y) for name, (x, y) in zip(self.scheme.landmarks, self.points_px.tolist(), strict=True)}

    @property
    def points_mm(self) -> Floats | None:
        """The landmarks in millimetres from the first pixel's centre, or None without a pixel size."""
        return self.points_px * (self.spacing.x_mm, self.spacing.y_mm) if self.spacing else None

    @property
    def margins(self) -> Margins | None:
        """The joint margins, if they were found."""
        curves = self.main.curves
        return Margins(curves[FEMORAL_MARGIN], curves[TIBIAL_MARGIN]) if FEMORAL_MARGIN in curves else None

    @property
    def curves(self) -> dict[str, Floats]:
        """The knee's curves beside its margins, such as the rim."""
        return {name: curve for name, curve in self.main.curves.items() if name not in (FEMORAL_MARGIN, TIBIAL_MARGIN)}

    @cached_property
    def reasons(self) -> tuple[Reason, ...]:
        """The doubts about its landmarks, its added points or either compartment."""
        return self.reasons_in(*JOINT_FINDINGS)

    @property
    def status(self) -> Literal["ok", "review"]:
        """`review` if the knee has any `reasons`."""
        return "review" if self.reasons else "ok"

    @property
    def message(self) -> str:
        """The reasons in words."""
        return " ".join(reason.explanation for reason in self.reasons)

    @property
    def replaced(self) -> bool:
        """Whether it is flagged as a joint replacement."""
        return Reason.REPLACED_JOINT in self.finding(LANDMARKS).doubts

    @cached_property
    def judged(self) -> dict[str, Finding]:
        """Every finding that it has, with its model and all that casts doubt on it. Readers' verdicts are the limb's.

        The compartments and the added points rest on the landmarks, and share their doubts. Only the medial
        compartment stays clear when the fit `is_slightly_unsure`. The landmarks' own values, such as the convergence
        angle, span the joint, and so share everybody's. A replaced joint has no compartments and no grade.
        """
        limb_models = ";".join(sorted({part.model for part in self.parts.values()} - {""}))
        always = dict.fromkeys((LANDMARKS, ADDED_POINTS) if self.scheme.added else (LANDMARKS,), _NO_FINDING)
        judged = {}
        for name, finding in {**always, **self.recorded}.items():
            is_empty = name in JOINT_FINDINGS and name not in always and not (finding.values or finding.doubts)
            if is_empty or (self.replaced and (finding.is_grade or name in COMPARTMENTS)):
                continue
            if name in JOINT_FINDINGS:
                doubts = self.reasons if name == LANDMARKS else self.reasons_in(LANDMARKS, name)
                if name == MEDIAL and self.is_slightly_unsure():
                    doubts = tuple(each for each in doubts if each is not Reason.DOUBTFUL_FIT)
                judged[name] = replace(finding, doubts=doubts, model=finding.model or self.model)
            else:
                judged[name] = finding if finding.is_grade else replace(finding, model=limb_models)
        return judged

    @cached_property
    def measurements(self) -> dict[str, float]:
        """The values of all its findings by column. What could not be measured is left out."""
        return {column: value for finding in self.judged.values() for column, value in finding.values.items()}

    @property
    def findings(self) -> dict[str, tuple[str, ...]]:
        """The codes of each finding's doubts, but for the landmarks', which are `reasons`. An empty tuple is ok."""
        return {name: tuple(map(str, each.doubts)) for name, each in self.judged.items() if name != LANDMARKS}

    @property
    def given_grades(self) -> dict[str, Finding]:
        """The grades that are a reader's and not the model's."""
        return {name: each for name, each in self.recorded.items() if each.is_grade and each.author is not None}

    @property
    def reader_grades(self) -> dict[str, ReaderGrade]:
        """The value of each grade that a reader gave, and who that was."""
        given = self.given_grades.items()
        return {name: ReaderGrade(int(each.values[grade_column(name)]), each.author or "") for name, each in given}

    @property
    def plateau_frame(self) -> PlateauFrame:
        """The frame of its crop and its regions. Raises `InputError` if the landmarks give none."""
        return PlateauFrame.of(self.main, self.spacing, self.measurements.get("femoral_width_px"), self.stretch)

    def crop(
        self, image: Radiograph | np.ndarray, *, size_mm: float = SIZE_MM, pixels: int = PIXELS, bits: int = 8
    ) -> Crop:
        """A square round the joint's centre, with bone bright and the plateau level. A left knee is mirrored.

        Args:
            image: What the knee was found on: the result of `read_radiograph`, or a (rows, columns) array.
            size_mm: The square's side. Without a pixel size, the femur is taken to be as wide as a typical one.
            pixels: The square's side in pixels.
            bits: With 8, the greys are clipped at their 5th and 99th percentiles. With 16, none is clipped.
        """
        film = image.pixels if isinstance(image, Radiograph) else image
        if not (isinstance(film, np.ndarray) and film.ndim == 2 and film.dtype.kind in "uif"):
            raise InputError("image must be a (rows, columns) array of greys. For a file, pass read_radiograph(path).")
        return cut_crop(film, self.plateau_frame, size_mm, pixels, bits, dark_bone=bool(self.main.dark_bone))

    def points_named(self, names: Iterable[str]) -> Floats:
        """(N, 2) square pixels of any of its parts' landmarks or its outline's points. NaN for one that it lacks."""
        known = {} if self.outline_px is None else dict(zip(self.scheme.outline, self.outline_px, strict=True))
        for part in reversed(list(self.parts.values())):
            known |= zip(part.scheme.landmarks, part.points_px, strict=True)
        return self.main.to_square(np.array([known.get(name, (nan, nan)) for name in names]))

    def finding(self, name: str) -> Finding:
        """A finding as it is `recorded`, or an empty one."""
        return self.recorded.get(name, _NO_FINDING)

    def is_slightly_unsure(self, limit: float = _SLIGHT_DOUBT) -> bool:
        """Whether its fit is doubtful only because `doubt` is over 1, and that is under `limit`."""
        return self.recognised and 1 < self.doubt < limit

    def reasons_in(self, *findings: str) -> tuple[Reason, ...]:
        """The reasons that are these findings' own."""
        codes = {code for name in findings for code in self.finding(name).doubts}
        return tuple(reason for reason in Reason if reason in codes) if codes else ()

    def with_part(self, name: str, part: Part) -> Knee:
        """The knee with one of its `parts` replaced or added."""
        return replace(self, parts={**self.parts, name: replace(part, aspect=self.aspect)})

    def with_main(self, **changes: Any) -> Knee:
        """The knee with some fields of its own `Part` replaced."""
        return replace(self, parts={**self.parts, MAIN_PART: replace(self.main, **changes)})

    def with_findings(self, findings: Mapping[str, Finding | None]) -> Knee:
        """The knee with these findings in place of those of the same names. None takes one away."""
        return replace(self, recorded={name: each for name, each in {**self.recorded, **findings}.items() if each})

    def with_values(self, columns: Mapping[str, Column], values: Mapping[str, float]) -> Knee:
        """The knee with `values` for some `columns`, each in its quantity's finding. One without a number is empty."""
        by_finding = {
            name: {column: value for column, value in finding.values.items() if column not in columns}
            for name, finding in self.recorded.items()
        }
        for name, column in columns.items():
            if isfinite(value := values.get(name, nan)):
                by_finding.setdefault(column.quantity.finding, {})[name] = value
        return self.with_findings({name: replace(self.finding(name), values=own) for name, own in by_finding.items()})

    def with_doubts(self, name: str, *codes: str) -> Knee:
        """The knee with further doubts about one finding."""
        finding = self.finding(name)
        return self.with_findings({name: replace(finding, doubts=tuple(dict.fromkeys((*finding.doubts, *codes))))})

    def flagged(self, reasons: Mapping[Reason, bool], *findings: str) -> Knee:
        """The knee with each of these reasons raised or cleared, in some `JOINT_FINDINGS` or else where it belongs."""
        changed = {}
        for name in findings or JOINT_FINDINGS:
            old = self.finding(name)
            raised = {each for each in reasons if reasons[each] and (findings or name in self._concerned_by(each))}
            if (codes := set(old.doubts) - set(reasons) | raised) != set(old.doubts):
                changed[name] = replace(old, doubts=tuple(reason for reason in Reason if reason in codes))
        return self.with_findings(changed) if changed else self

    def with_models_grades(self, *sources: Knee | None) -> Knee:
        """The knee with each grade that no reader has given as the first of `sources` has it from a model, or none."""
        grades: dict[str, Finding | None] = {name: None for name, each in self.recorded.items() if each.is_grade}
        for source in filter(None, reversed(sources)):
            grades |= {name: each for name, each in source.recorded.items() if each.is_grade and each.author is None}
        return self.with_findings({**grades, **self.given_grades})

    def _concerned_by(self, reason: Reason) -> tuple[str, ...]:
        if reason is Reason.DOUBTFUL_MARGIN:
            return COMPARTMENTS
        return (ADDED_POINTS if reason is Reason.DOUBTFUL_ADDED_POINT and self.scheme.added else LANDMARKS,)
