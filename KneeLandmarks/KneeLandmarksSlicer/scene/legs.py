"""What a whole leg adds to its knee's markups: its angles in words, and a planned osteotomy with its two handles."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from KneeLandmarksLib.frontend import (
    ALIGNMENT,
    Correction,
    Floats,
    InputError,
    Limb,
    Osteotomy,
    editing,
    examination_of,
    findings,
    leg_words,
    moved_points,
    plan_osteotomy,
)

from .markups import Shape

CUT = "cut:"
_PLAN_COLOUR, _ANGLE_COLOUR = "#f07cff", "#ffffff"


def correction_of(limb: Limb) -> Correction | None:
    """What the limb's plan does to it. None without a plan, or while its points allow none."""
    with suppress(InputError):
        return plan_osteotomy(limb.knee, limb.plan) if limb.plan else None
    return None


def shapes(limb: Limb) -> dict[str, Shape]:
    """The further nodes of a leg, by role. A rejected alignment has none."""
    alignment = findings.findings_of(limb).get(ALIGNMENT)
    if not (alignment and alignment.values and examination_of(limb.knee).placed_parts(limb.knee)):
        return {}
    found = {}
    angles, leftward = leg_words.angle_labels(limb.knee)
    if angles:
        labels, places_px = (
            [f"{text}{' ?' if alignment.doubts else ''}" for text in angles],
            np.array([*angles.values()]),
        )
        found["line:angles"] = Shape("Fiducial", "angles", _ANGLE_COLOUR, places_px, labels, leftward=leftward)
    if correction := correction_of(limb):
        for name, points_px in correction.lines_px.items():
            kind, title = "Line" if len(points_px) == 2 else "Curve", name.replace("_", " ")
            found[f"line:{name}"] = Shape(kind, title, _PLAN_COLOUR, points_px, faint=name == "corrected_load_line")
        found[CUT] = Shape("Fiducial", "osteotomy", _PLAN_COLOUR, _cut_px(correction), ("hinge", "entry"))
    return found


def with_plan(limb: Limb, plan: Osteotomy | None, who: str) -> Limb:
    """The limb with a plan or, with None, without. The steps of a drag or of a spin box make one reading."""
    draft, now = limb.planning, editing.planned(limb, plan, who)
    # Dropped only afterwards: a scene keeps the knee's state on its last reading alone.
    if now is not limb and draft and draft is limb.readings[-1] and draft.who == who:
        return replace(now, readings=(*now.readings[:-2], now.readings[-1]))
    return now


def with_dragged_cut(limb: Limb, marked_px: Floats, who: str) -> Limb | None:
    """The limb with its plan's hinge and entry where their handles are. None if they have not moved.

    A handle that was deleted, or dragged out of its bone, leaves the plan as it is, and drawing puts it back.
    """
    if not (limb.plan and (correction := correction_of(limb))):
        return None
    if marked_px.shape != (2, 2):
        return limb
    moved = moved_points(_cut_px(correction), marked_px)
    points = {name: tuple(at) for name, at, was in zip(("hinge_px", "entry_px"), marked_px, moved, strict=True) if was}
    with suppress(InputError):
        return with_plan(limb, replace(limb.plan, **points), who) if points else None  # type: ignore[arg-type]
    return limb


def _cut_px(correction: Correction) -> Floats:
    return np.array([correction.plan.hinge_px, correction.plan.entry_px])
