"""A limb's axes as it stands now, with any edits, and the alignment that follows from them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...core.knee import Knee, Reason
from ..alignment import Axes
from ..frame import medial_direction
from ..joint import Joint
from .doubts import doubts_of
from .points import ANKLE, FEMORAL_SHAFT, HIP, TIBIAL_SHAFT, UNKNOWN, distal_direction, knee_centres, point_of
from .quantities import ALIGNMENT, COLUMNS


def axes_of(knee: Knee) -> Axes:
    """The axes of a knee that has the 16 landmarks. Its tangents touch the margins, unless those are in doubt."""
    hip, femoral_shaft, tibial_shaft, ankle = (
        point_of(knee, name) for name in (HIP, FEMORAL_SHAFT, TIBIAL_SHAFT, ANKLE)
    )
    # On coarse strips, a margin that jumps to the rim put the plateau 6 degrees off, and the landmarks 1.5 at most.
    if {Reason.DOUBTFUL_MARGIN, Reason.TOO_FEW_PIXELS} & set(knee.reasons):
        knee = knee.with_main(curves={})
    tangents = Joint.of(knee).tangents() if np.isfinite([hip, ankle]).any() and not knee.replaced else (None, None)
    condyles, plateau = (UNKNOWN if axes is None else axes[0] for axes in tangents)
    medial, distal = medial_direction(knee), distal_direction(knee)
    return Axes(hip, femoral_shaft, *knee_centres(knee), tibial_shaft, ankle, condyles, plateau, medial, distal)


def with_alignment(knee: Knee) -> Knee:
    """The knee with its alignment and the doubts about it, or without if its film shows too little of the leg."""
    finding = None
    if knee.other_parts:
        # A wrong pixel size leaves the angles right, so it costs the lengths and not the status.
        pixel_mm = knee.spacing.x_mm if knee.spacing and Reason.IMPLAUSIBLE_SIZE not in knee.reasons else math.nan
        axes = axes_of(knee)
        values = {f"{name}_deg": value for name, value in axes.angles_deg().items()}
        values |= {f"{name}_mm": value * pixel_mm for name, value in axes.lengths_px().items()}
        values = {name: values[name] for name in COLUMNS if math.isfinite(values[name])}
        if values or knee.parts.keys() & {HIP, ANKLE}:
            finding = replace(knee.finding(ALIGNMENT), values=values, doubts=doubts_of(knee, axes))
    return knee.with_findings({ALIGNMENT: finding})
