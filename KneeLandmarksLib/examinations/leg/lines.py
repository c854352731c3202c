"""The lines that show a leg's axes."""

from __future__ import annotations

import math

import numpy as np

from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.quantity import Quantity
from ...measurement.leg.axes import axes_of
from ...measurement.leg.points import HIP
from ...measurement.leg.quantities import FTA, HKA, LDTA, MAD, MLDFA, MPTA, WBL
from ..examination import Line, Style

MECHANICAL, LOAD = Style("mechanical axes", "#ff7f3f"), Style("hip-ankle line and its deviation", "#9be564")
ANATOMICAL = Style("axes of the shafts", "#7fe0e8")
LINE_STYLES = (MECHANICAL, LOAD, ANATOMICAL)


def leg_lines(knee: Knee) -> list[Line]:
    """A line for each angle and for the deviation, and the circle of the femoral head."""
    axes = axes_of(knee)
    # Half a plateau: `medial` sums six pairs of landmarks, which are about four plateaus apart in all.
    arm = float(np.linalg.norm(axes.medial)) / 8
    whole = bool(np.isfinite([axes.hip, axes.ankle]).all())
    drawn: list[tuple[str, list[Floats], Style, Quantity | None, bool]] = [
        (HKA.name, [axes.hip, axes.notch, axes.spines, axes.ankle], MECHANICAL, HKA, True),
        (MLDFA.name, [axes.hip, axes.notch, axes.notch + arm * axes.condyles], MECHANICAL, MLDFA, not whole),
        (MPTA.name, [axes.ankle, axes.spines, axes.spines - arm * axes.plateau], MECHANICAL, MPTA, not whole),
        ("hip_ankle_line", [axes.hip, axes.ankle], LOAD, None, False),
        (WBL.name, [axes.plateau_ends[0], axes.on_plateau(axes.weight_bearing_share())], LOAD, WBL, False),
        (LDTA.name, [axes.spines, axes.ankle, axes.ankle + axes.plafond], MECHANICAL, LDTA, False),
        (MAD.name, [axes.knee, axes.beside_knee()], LOAD, MAD, False),
        (FTA.name, [axes.femoral_shaft, axes.notch, axes.spines, axes.tibial_shaft], ANATOMICAL, FTA, not whole),
    ]
    if (hip := knee.parts.get(HIP)) and hip.pose:
        turns = np.linspace(0, math.tau, 49)
        circle = axes.hip + hip.pose.width / 2 * np.stack([np.cos(turns), np.sin(turns)], axis=1)
        drawn.append(("femoral_head", list(circle), MECHANICAL, None, False))
    return [
        Line(name, knee.main.to_stored(np.array(points)), style, quantity, main)
        for name, points, style, quantity, main in drawn
        if np.isfinite(points).all()
    ]
