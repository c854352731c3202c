"""The knee's examination, carried on along the leg. Stored records call it `knee`, as they always have.

Whatever needs scipy is imported where it is used, as in the knee's own.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from ...core.geometry import Floats
from ...core.knee import Knee, Reason
from ...core.radiograph import Radiograph
from ...inference.model import Networks
from ...measurement.joint import aspect_of
from ..examination import Line
from ..knee import KneeExamination
from .axes import LINE_STYLES, axes_of, leg_lines
from .points import ANKLE, HIP, PARTS, landmark_of, one_point
from .quantities import ALIGNMENT, COLUMNS, QUANTITIES
from .words import EXPLANATIONS, MEASURING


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
    finding_explanations: ClassVar[Mapping[str, str]] = {**KneeExamination.finding_explanations, **EXPLANATIONS}
    line_styles = (*KneeExamination.line_styles, *LINE_STYLES)  # type: ignore[assignment]
    measuring_methods: ClassVar[dict[str, str]] = {**KneeExamination.measuring_methods, **MEASURING}

    def read_image(self, knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
        from .reading import read_leg

        return read_leg(super().read_image(knee, radiograph, networks), radiograph, networks)

    def add_part(self, knee: Knee, name: str, at_px: Floats, aspect: float) -> Knee:
        if name not in self.further_parts:
            return super().add_part(knee, name, at_px, aspect)
        known = knee.other_parts.get(name)
        return knee.with_part(name, one_point(name, at_px, pose=known.pose if known else None))

    def measure(self, knee: Knee, aspect: float) -> Knee:
        from .doubts import doubts_of

        knee, aspect = super().measure(knee, aspect), aspect_of(knee, aspect)
        values = {name: value for name, value in knee.measurements.items() if name not in COLUMNS}
        findings = {name: codes for name, codes in knee.findings.items() if name != ALIGNMENT}
        if knee.other_parts:
            # A wrong pixel size leaves the angles right, so it costs the lengths and not the status.
            pixel_mm = knee.spacing.x_mm if knee.spacing and Reason.IMPLAUSIBLE_SIZE not in knee.reasons else math.nan
            axes = axes_of(knee, aspect)
            ours = {f"{name}_deg": value for name, value in axes.angles_deg().items()}
            ours |= {f"{name}_mm": value * pixel_mm for name, value in axes.lengths_px().items()}
            ours = {name: ours[name] for name in COLUMNS if math.isfinite(ours[name])}
            if ours or knee.other_parts.keys() & self.further_parts:
                values |= ours
                findings[ALIGNMENT] = doubts_of(knee, knee.findings.get(ALIGNMENT, ()), axes, aspect)
        return replace(knee, measurements=values, findings=findings)

    def lines(self, knee: Knee, aspect: float) -> list[Line]:
        own = leg_lines(knee, aspect_of(knee, aspect)) if knee.other_parts else []
        return [*super().lines(knee, aspect), *own]
