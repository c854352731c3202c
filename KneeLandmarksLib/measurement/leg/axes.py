"""A limb's axes as it stands now, with any edits, and the alignment that follows from them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...core.finding import ALIGNMENT
from ...core.geometry import Floats
from ...core.knee import Knee, Reason
from ...core.knee_scheme import KNEE_CORNERS, PLAFOND_ENDS
from ..alignment import Axes
from ..frame import PLATEAUS, medial_direction
from ..joint import Joint
from .cpak import cpak_values
from .doubts import doubts_of
from .points import ANKLE, FEMORAL_SHAFT, HIP, TIBIAL_SHAFT, UNKNOWN, distal_direction, knee_centres, point_of
from .quantities import COLUMNS


def axes_of(knee: Knee) -> Axes:
    """The axes of a knee that has the 16 landmarks. Its tangents touch the margins, unless those are in doubt."""
    hip, femoral_shaft, tibial_shaft, ankle = (
        point_of(knee, name) for name in (HIP, FEMORAL_SHAFT, TIBIAL_SHAFT, ANKLE)
    )
    # On coarse strips, a margin that jumps to the rim put the plateau 6 degrees off, and the landmarks 1.5 at most.
    if {Reason.DOUBTFUL_MARGIN, Reason.TOO_FEW_PIXELS} & set(knee.reasons):
        knee = knee.with_main(curves={})
    joint = Joint.of(knee) if np.isfinite([hip, ankle]).any() and not knee.replaced else None
    tangents = joint.tangents() if joint else (None, None)
    ends = _plateau_ends(joint, tangents[1]) if joint and tangents[1] is not None else np.array([UNKNOWN, UNKNOWN])
    condyles, plateau = (UNKNOWN if axes is None else axes[0] for axes in tangents)
    medial, distal = medial_direction(knee), distal_direction(knee)
    points = hip, femoral_shaft, *knee_centres(knee), tibial_shaft, ankle
    return Axes(*points, condyles, plateau, medial, distal, ends, _plafond(knee, ankle))


def values_of(axes: Axes, pixel_mm: float) -> dict[str, float]:
    """All that can be measured on one leg's axes, by column. `pixel_mm` is NaN without a pixel size."""
    values = {f"{name}_deg": value for name, value in axes.angles_deg().items()}
    values |= {f"{name}_mm": value * pixel_mm for name, value in axes.lengths_px().items()}
    values |= {"wbl_share": axes.weight_bearing_share(), **cpak_values(values["ahka_deg"], values["jlo_deg"])}
    return {name: values[name] for name in COLUMNS if math.isfinite(values.get(name, math.nan))}


def pixel_width_mm(knee: Knee) -> float:
    """NaN if unknown. A wrong pixel size leaves the angles right, so it costs the lengths and not the status."""
    return knee.spacing.x_mm if knee.spacing and Reason.IMPLAUSIBLE_SIZE not in knee.reasons else math.nan


def with_alignment(knee: Knee) -> Knee:
    """The knee with its alignment and the doubts about it, or without if its film shows too little of the leg."""
    finding = None
    if knee.other_parts:
        axes = axes_of(knee)
        values = values_of(axes, pixel_width_mm(knee))
        if values or knee.parts.keys() & {HIP, ANKLE}:
            finding = replace(knee.finding(ALIGNMENT), values=values, doubts=doubts_of(knee, axes))
    return knee.with_findings({ALIGNMENT: finding})


def _plateau_ends(joint: Joint, tangent: Floats) -> Floats:
    """T8 and T0, moved along the tangent's normal onto it."""
    curve, across = joint.tibia, tangent[1]
    chord = curve[0] - curve[-1]
    from_end = 0.5 - abs((curve - curve[-1]) @ chord / (chord @ chord) - 0.5)
    level = (curve[(PLATEAUS[0] <= from_end) & (from_end <= PLATEAUS[1])] @ across).max()
    corners = joint.knee.main.landmarks(KNEE_CORNERS["tibia"][::-1])
    return corners + (level - corners @ across)[:, None] * across


def _plafond(knee: Knee, ankle: Floats) -> Floats:
    """Unknown once the ankle's centre has been moved away from it, since it was then found at the wrong place."""
    lateral, medial = knee.points_named(PLAFOND_ENDS)
    return lateral - medial if math.dist(ankle, (lateral + medial) / 2) < math.dist(lateral, medial) / 2 else UNKNOWN
