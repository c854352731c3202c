"""The knee's examination, carried on along the leg. Stored records call it `knee`, as they always have.

Whatever needs scipy is imported where it is used, as in the knee's own.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.radiograph import Radiograph
from ...inference.model import Networks
from ...measurement.leg.points import ANKLE, HIP, PARTS, landmark_of, one_point
from ...measurement.leg.quantities import QUANTITIES
from ..examination import Line
from ..knee import KneeExamination
from .lines import LINE_STYLES, leg_lines
from .methods import MEASURING


class LegExamination(KneeExamination):
    """The usual examination of any model that places KNEEL's 16 landmarks. It adds the leg's alignment."""

    # A change to either examination gives another sum.
    version = KneeExamination.version + 1
    further_parts: ClassVar[Mapping[str, str]] = {
        HIP: "the centre of the femoral head",
        ANKLE: "the centre of the ankle's plafond",
    }
    part_landmarks: ClassVar[Mapping[str, tuple[str, ...]]] = {name: (landmark_of(name),) for name in PARTS}
    quantities = (*KneeExamination.quantities, *QUANTITIES)
    line_styles = (*KneeExamination.line_styles, *LINE_STYLES)  # type: ignore[assignment]
    measuring_methods: ClassVar[dict[str, str]] = {**KneeExamination.measuring_methods, **MEASURING}

    def read_image(self, knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
        from .reading import read_leg

        return read_leg(super().read_image(knee, radiograph, networks), radiograph, networks)

    def add_part(self, knee: Knee, name: str, at_px: Floats) -> Knee:
        if name not in self.further_parts:
            return super().add_part(knee, name, at_px)
        known = knee.other_parts.get(name)
        return knee.with_part(name, one_point(name, at_px, pose=known.pose if known else None))

    def lines(self, knee: Knee) -> list[Line]:
        return [*super().lines(knee), *(leg_lines(knee) if knee.other_parts else ())]
