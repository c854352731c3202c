"""Planning an osteotomy on a long-leg film, by Miniaci's method (Clin Orthop 246:250, 1989). For research only.

The film shows the frontal plane alone, and the plan takes the joint's own angle, the JLCA, to stay as it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import InputError
from ...core.finding import ALIGNMENT
from ...core.geometry import Floats, Pose, transform
from ...core.knee import Knee
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.osteotomy import Osteotomy, Point
from ..alignment import Axes, cross
from .axes import axes_of, pixel_width_mm, values_of
from .points import bones_of

RESEARCH_ONLY = "For research only, not for planning a patient's operation."
# The usual hinge and entry of a cut, by its bone and the side that it is made from, in that bone's frame of `Bones`.
_USUAL_CUTS = {
    ("tibia", "medial"): ((-0.40, 0.30), (0.33, 0.60)),
    ("tibia", "lateral"): ((0.38, 0.30), (-0.39, 0.50)),
    ("femur", "medial"): ((-0.38, -0.42), (0.29, -0.70)),
    ("femur", "lateral"): ((0.38, -0.42), (-0.35, -0.70)),
}
# How far from its bone's centre of the knee a hinge may lie, in plateau widths: to the side, and along the bone.
_HINGE_REACH = (1.0, 2.5)
# With the cut bone's joint angle outside this range, the joint line is too oblique.
JOINT_ANGLE_DEG = (85.0, 95.0)


@dataclass(frozen=True, eq=False)
class Correction:
    """What an osteotomy does to a leg.

    Attributes:
        plan: The osteotomy, with its hinge and its entry filled in.
        side: "medial" or "lateral": where the cut enters.
        angle_deg: How far the leg below the cut turns. It is positive toward valgus.
        wedge_mm: The wedge's height at the entry. None unless the pixel size is calibrated.
        before: The leg's values now, by their columns of `knees.csv`.
        after: The same values after the correction.
        warnings: Sentences on what speaks against the plan.
        lines_px: (N, 2) polylines that draw it: `corrected_leg`, `corrected_load_line`, `corrected_joint`, `wedge`.
    """

    plan: Osteotomy
    side: str
    angle_deg: float
    wedge_mm: float | None
    before: dict[str, float]
    after: dict[str, float]
    warnings: tuple[str, ...]
    lines_px: dict[str, Floats]

    @property
    def title(self) -> str:
        """Such as "Medial opening wedge, high tibial"."""
        level = "high tibial" if self.plan.bone == "tibia" else "distal femoral"
        return f"{self.side.capitalize()} {self.plan.wedge} wedge, {level}"

    def __str__(self) -> str:
        wedge = "" if self.wedge_mm is None else f", {self.wedge_mm:.1f} mm"
        turn = f"{abs(self.angle_deg):.1f}° toward {'valgus' if self.angle_deg > 0 else 'varus'}"
        return " ".join((f"{self.title}: {turn}{wedge}.", *self.warnings, RESEARCH_ONLY))


def plan_osteotomy(knee: Knee, plan: Osteotomy | None = None) -> Correction:
    """The correction that brings a leg's weight-bearing line to a plan's target. For research only.

    Args:
        knee: A natural knee with its hip and its ankle, as `detect` finds it on a long-leg film.
        plan: The cut. The default is an opening wedge in the tibia, with the usual hinge and a target of 0.625.
    """
    plan, bones = plan or Osteotomy(), bones_of(knee) if knee.scheme.has(KNEE_LANDMARKS) else None
    if knee.replaced:
        raise InputError("The knee is replaced, so no osteotomy can be planned on it.")
    if bones is None or not math.isfinite(share := (axes := axes_of(knee)).weight_bearing_share()):
        raise InputError("An osteotomy needs the hip, the ankle and all 16 landmarks of the knee.")
    side = "medial" if (share < plan.target) == (plan.wedge == "opening") else "lateral"
    bone, part = getattr(bones, plan.bone), knee.main
    hinge, entry = (
        transform(bone.unit_to_image, usual) if given is None else part.to_square(np.array(given))
        for given, usual in zip((plan.hinge_px, plan.entry_px), _USUAL_CUTS[plan.bone, side], strict=True)
    )
    _check_hinge(bone, hinge, plan.bone)
    turn = _turn(axes, hinge, plan)
    motion = Pose(hinge[0], hinge[1], 1.0, turn).unit_to_image @ Pose(-hinge[0], -hinge[1], 1.0).unit_to_image
    after, pixel_mm = _corrected(axes, motion, plan.bone), pixel_width_mm(knee)
    wedge = np.array([entry, hinge, transform(motion, entry), entry])
    wedge_mm = math.dist(wedge[0], wedge[2]) * pixel_mm if knee.spacing and knee.spacing.calibrated else math.nan
    lines = {
        "corrected_leg": np.array([after.hip, after.notch, after.spines, after.ankle]),
        "corrected_load_line": np.array([after.hip, after.ankle]),
        "corrected_joint": after.plateau_ends,
        "wedge": wedge,
    }
    return Correction(
        replace(plan, hinge_px=_point(part.to_stored(hinge)), entry_px=_point(part.to_stored(entry))),
        side,
        math.degrees(turn) * (-1 if bone.mirrored else 1),
        wedge_mm if math.isfinite(wedge_mm) else None,
        values_of(axes, pixel_mm),
        # The shafts' middles lie on either side of some cuts.
        {name: value for name, value in values_of(after, pixel_mm).items() if name != "fta_deg"},
        tuple(_warnings(knee, plan, side, after, bone.to_unit([hinge, entry]))),
        {name: part.to_stored(points) for name, points in lines.items()},
    )


def _check_hinge(bone: Pose, hinge: Floats, name: str) -> None:
    across, along = bone.to_unit(hinge) * (1, 1 if name == "tibia" else -1)
    if not (abs(across) < _HINGE_REACH[0] and 0 < along < _HINGE_REACH[1]):
        raise InputError(f"The hinge must lie in the {name}, near the knee.")


def _turn(axes: Axes, hinge: Floats, plan: Osteotomy) -> float:
    """The turn of the leg below the cut, in radians and clockwise on the screen.

    The end of the leg that stays with the plateau sights through the target. The other end turns about the hinge until
    it reaches that line. If that is the hip, the leg below turns as far the other way.
    """
    fixed, moving = (axes.hip, axes.ankle) if plan.bone == "tibia" else (axes.ankle, axes.hip)
    sight = axes.on_plateau(plan.target) - fixed
    sight, arm = sight / np.linalg.norm(sight), moving - hinge
    nearest = fixed + sight * (sight @ (hinge - fixed))
    if (reach := arm @ arm - math.dist(nearest, hinge) ** 2) <= 0:
        raise InputError("No turn about this hinge reaches the target. Check the hip and the ankle.")
    turned = nearest + sight * math.sqrt(reach) - hinge
    return math.atan2(cross(arm, turned), arm @ turned) * (1 if plan.bone == "tibia" else -1)


def _corrected(axes: Axes, motion: Floats, bone: str) -> Axes:
    """The axes once all that lies below the cut has moved."""
    points, directions = ["tibial_shaft", "ankle"], ["plafond"]
    if bone == "femur":
        points += ["notch", "spines", "plateau_ends"]
        directions += ["condyles", "plateau", "medial", "distal"]
    moved = {name: transform(motion, getattr(axes, name)) for name in points}
    return replace(axes, **moved, **{name: motion[:2, :2] @ getattr(axes, name) for name in directions})


def _warnings(knee: Knee, plan: Osteotomy, side: str, after: Axes, cut: Floats) -> Iterator[str]:
    """`cut` has the hinge and the entry in their bone's frame."""
    name, title = ("mpta", "MPTA") if plan.bone == "tibia" else ("mldfa", "mLDFA")
    angle, (low, high) = after.angles_deg()[name], JOINT_ANGLE_DEG
    if not low <= round(angle, 1) <= high:
        yield f"The joint line would be too oblique: an {title} of {angle:.1f}°, outside {low:g}-{high:g}°."
    if (cut[1, 0] > cut[0, 0]) != (side == "medial"):
        yield f"For this target, the {plan.wedge} wedge must enter {side}ly, and the hinge lie on the other side."
    if knee.finding(ALIGNMENT).doubts:
        yield "The checks doubt this leg's alignment, on which the plan rests."


def _point(point: Floats) -> Point:
    return float(point[0]), float(point[1])
