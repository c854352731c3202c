"""The knee's examination, carried on along the leg. Stored records call it `knee`, as they always have.

Whatever needs scipy is imported where it is used, as in the knee's own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from ...core.finding import ALIGNMENT, JOINT_FINDINGS, Finding
from ...core.geometry import Floats
from ...core.knee import Knee, Reason
from ...core.knee_scheme import PLAFOND_ENDS
from ...core.radiograph import Radiograph
from ...inference.model import Networks
from ...measurement.leg.points import ANKLE, HIP, PARTS, PLAFOND, landmark_of, one_point
from ...measurement.leg.quantities import LEG_LENGTH, LENGTH_DIFFERENCE, QUANTITIES
from ..examination import Line
from ..knee import KneeExamination
from .lines import LINE_STYLES, leg_lines
from .methods import MEASURING


class LegExamination(KneeExamination):
    """The usual examination of any model that places KNEEL's 16 landmarks. It adds the leg's alignment."""

    # A change to either examination gives another sum.
    version = KneeExamination.version + 3
    further_parts: ClassVar[Mapping[str, str]] = {
        HIP: "the centre of the femoral head",
        ANKLE: "the centre of the ankle's plafond",
    }
    part_landmarks: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{name: (landmark_of(name),) for name in PARTS},
        PLAFOND: PLAFOND_ENDS,
    }
    quantities = (*KneeExamination.quantities, *QUANTITIES)
    line_styles = (*KneeExamination.line_styles, *LINE_STYLES)  # type: ignore[assignment]
    written_at_corners: ClassVar[Mapping[str, float]] = {"hka": 0.0, "mldfa": 0.9, "mpta": -0.9, "ldta": 0.5}
    measuring_methods: ClassVar[dict[str, str]] = {**KneeExamination.measuring_methods, **MEASURING}

    def read_image(self, knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
        from .reading import read_leg

        return read_leg(super().read_image(knee, radiograph, networks), radiograph, networks)

    def add_part(self, knee: Knee, name: str, at_px: Floats) -> Knee:
        if name not in self.further_parts:
            return super().add_part(knee, name, at_px)
        known = knee.other_parts.get(name)
        return knee.with_part(name, one_point(name, at_px, pose=known.pose if known else None))

    def compared(self, own: Mapping[str, Finding], other: Mapping[str, Finding]) -> dict[str, Finding]:
        """The difference in length, unless the other leg is in doubt: this one's status would not show that."""
        ours, theirs = (findings.get(ALIGNMENT, Finding()) for findings in (own, other))
        length = LEG_LENGTH.column().name
        if theirs.doubts or not (length in ours.values and length in theirs.values):
            return dict(own)
        difference = {LENGTH_DIFFERENCE.column().name: ours.values[length] - theirs.values[length]}
        return {**own, ALIGNMENT: replace(ours, values={**ours.values, **difference})}

    def beyond_the_film(self, knee: Knee) -> tuple[str, ...]:
        """A long-leg film is taken for its angles, and is often too coarse for the joint's widths and grades."""
        if Reason.TOO_FEW_PIXELS not in knee.reasons or not knee.parts.keys() >= {HIP, ANKLE}:
            return ()
        return tuple(name for name, each in knee.judged.items() if name in JOINT_FINDINGS or each.is_grade)

    def lines(self, knee: Knee) -> list[Line]:
        return [*super().lines(knee), *(leg_lines(knee) if knee.other_parts else ())]
