"""A limb's axes as it stands now, with any edits, and the lines that show them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...core.geometry import Floats
from ...core.knee import Knee, Reason
from ...core.quantity import Quantity
from ...measurement.alignment import Axes
from ...measurement.frame import medial_direction
from ...measurement.joint import Joint
from ..examination import Line, Style
from .points import ANKLE, FEMORAL_SHAFT, HIP, TIBIAL_SHAFT, UNKNOWN, distal_direction, knee_centres, point_of
from .quantities import FTA, HKA, MAD, MLDFA, MPTA

MECHANICAL, LOAD = Style("mechanical axes", "#ff7f3f"), Style("hip-ankle line and its deviation", "#9be564")
ANATOMICAL = Style("axes of the shafts", "#7fe0e8")
LINE_STYLES = (MECHANICAL, LOAD, ANATOMICAL)


def axes_of(knee: Knee, aspect: float) -> Axes:
    """The axes of a knee that has the 16 landmarks. Its tangents touch the margins, unless those are in doubt."""
    hip, femoral_shaft, tibial_shaft, ankle = (
        point_of(knee, name, aspect) for name in (HIP, FEMORAL_SHAFT, TIBIAL_SHAFT, ANKLE)
    )
    # On coarse strips, a margin that jumps to the rim put the plateau 6 degrees off, and the landmarks 1.5 at most.
    if {Reason.DOUBTFUL_MARGIN, Reason.TOO_FEW_PIXELS} & set(knee.reasons):
        knee = replace(knee, margins=None)
    needs_tangents = np.isfinite([hip, ankle]).any() and Reason.REPLACED_JOINT not in knee.reasons
    tangents = Joint.of(knee, aspect).tangents() if needs_tangents else (None, None)
    condyles, plateau = (UNKNOWN if axes is None else axes[0] for axes in tangents)
    medial, distal = medial_direction(knee) * (1, aspect), distal_direction(knee) * (1, aspect)
    return Axes(hip, femoral_shaft, *knee_centres(knee, aspect), tibial_shaft, ankle, condyles, plateau, medial, distal)


def leg_lines(knee: Knee, aspect: float) -> list[Line]:
    """A line for each angle and for the deviation, and the circle of the femoral head."""
    axes = axes_of(knee, aspect)
    # Half a plateau: `medial` sums six pairs of landmarks, which are about four plateaus apart in all.
    arm = float(np.linalg.norm(axes.medial)) / 8
    whole = bool(np.isfinite([axes.hip, axes.ankle]).all())
    drawn: list[tuple[str, list[Floats], Style, Quantity | None, bool]] = [
        (HKA.name, [axes.hip, axes.notch, axes.spines, axes.ankle], MECHANICAL, HKA, True),
        (MLDFA.name, [axes.hip, axes.notch, axes.notch + arm * axes.condyles], MECHANICAL, MLDFA, not whole),
        (MPTA.name, [axes.ankle, axes.spines, axes.spines - arm * axes.plateau], MECHANICAL, MPTA, not whole),
        ("hip_ankle_line", [axes.hip, axes.ankle], LOAD, None, False),
        (MAD.name, [axes.knee, axes.beside_knee()], LOAD, MAD, False),
        (FTA.name, [axes.femoral_shaft, axes.notch, axes.spines, axes.tibial_shaft], ANATOMICAL, FTA, not whole),
    ]
    if (hip := knee.other_parts.get(HIP)) and hip.pose:
        turns = np.linspace(0, math.tau, 49)
        circle = axes.hip + hip.pose.width / 2 * np.stack([np.cos(turns), np.sin(turns)], axis=1)
        drawn.append(("femoral_head", list(circle), MECHANICAL, None, False))
    return [
        Line(name, np.array(points) / (1, aspect), style, quantity, main)
        for name, points, style, quantity, main in drawn
        if np.isfinite(points).all()
    ]
