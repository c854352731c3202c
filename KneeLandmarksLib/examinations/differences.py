"""What differs between two states of a knee, and how two people's changes are merged."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, grade_column
from ..core.geometry import Floats
from ..core.knee import MAIN_PART, Knee, Part
from ..core.scheme import Scheme
from ..record.reading import ADDED
from . import examination_for, examination_of

# Smaller moves are the rounding of a file, or of Slicer's scene.
_UNMOVED_PX = 0.01


def changes(before: Knee, after: Knee) -> list[str]:
    """The names of what differs: landmarks, curves, `outline`, `side`, `spacing`, flags and readers' grades."""
    old, new = _editable(before), _editable(after)
    return [name for name in {**old, **new} if np.any(_differs(old.get(name), new.get(name)))]


def merge(base: Knee, mine: Knee, theirs: Knee, only: Collection[str] | None = None) -> tuple[Knee, list[str]]:
    """`theirs` with the changes that lead from `base` to `mine`, and the names of what both changed differently.

    Curves merge by control point. `only` limits the changes to those of some names. It is not measured again.
    """
    old, new, merged = _editable(base), _editable(mine), _editable(theirs)
    collisions = []
    for name in (name for name in changes(base, mine) if only is None or name in only):
        was, wanted, current = (items.get(name) for items in (old, new, merged))
        moved = _differs(was, wanted)
        if np.any(moved & _differs(was, current) & _differs(wanted, current)):
            collisions.append(name)
        by_point = np.ndim(moved) and np.ndim(_differs(wanted, current))
        merged[name] = np.where(moved[:, None], wanted, current) if by_point else wanted  # type: ignore[arg-type]
    examination, knee = examination_of(theirs), replace(theirs, parts={MAIN_PART: theirs.main})
    anew = _parts_anew(base, mine, theirs).items()
    anew_parts = {name: part for name, part in anew if only is None or not set(only).isdisjoint(part.scheme.landmarks)}
    for name, part in {**theirs.parts, **anew_parts}.items():
        # A part has gone if all its points have, as when the click that added it is undone.
        if any(merged.get(landmark) is not None for landmark in part.scheme.landmarks):
            curves = [*part.curves, *mine.parts.get(name, part).curves]
            knee = knee.with_part(name, _rebuilt(name, part, curves, merged))
    if only is None and curve_names(mine) != curve_names(base):
        # The curves were read off the image anew, and bring their own doubts and uncertainties.
        for name in JOINT_FINDINGS:
            before, after = base.reasons_in(name), mine.reasons_in(name)
            knee = knee.with_findings({name: replace(mine.finding(name), doubts=theirs.finding(name).doubts)})
            knee = knee.flagged({each: each in after for each in set(before) ^ set(after)}, name)
    knee = replace(knee, side=merged["side"], spacing=merged["spacing"])
    for name in {**theirs.given_grades, **mine.given_grades}:
        if (value := merged.get(grade_column(name))) != _readers_grades(theirs).get(grade_column(name)):
            knee = knee.with_findings({name: None if value is None else replace(mine.finding(name), author="")})
    return knee.flagged({flag: merged[flag.value] for flag in examination.flags}), collisions


def curve_names(knee: Knee) -> set[str]:
    """The curves that a knee has, in any of its parts."""
    return {name for part in knee.parts.values() for name in part.curves}


def check_landmark_names(scheme: Scheme) -> None:
    """Refuse a landmark that is named like something else that a person can change: edits tell them apart by name."""
    examination = examination_for(scheme)
    others = [
        *(name for names in examination.part_landmarks.values() for name in names),
        *examination.curves,
        *map(_outline_name, (MAIN_PART, *examination.part_landmarks)),
        *(flag.value for flag in examination.flags),
        *(each.column().name for each in examination.quantities_with(scheme.quantities) if each.kind == "grade"),
        *("side", "spacing", ADDED),
    ]
    taken = {name.casefold() for name in others}
    if clashes := [name for name in scheme.landmarks if name.casefold() in taken]:
        raise InputError(
            f"A point of your own cannot be called {' or '.join(map(repr, clashes))}: the {examination.noun}'s results "
            f"already use that name. Rename it in the labels, for example to 'my_{clashes[0]}'."
        )


def _editable(knee: Knee) -> dict[str, Any]:
    """All that a person can change, by the name that the `edited` column gives it. Points are (N, 2) arrays."""
    items: dict[str, Any] = {}
    for name, part in knee.parts.items():
        items |= {**dict(zip(part.scheme.landmarks, part.points_px[:, None], strict=True)), **part.curves}
        items[_outline_name(name)] = part.outline_px
    flags = {flag.value: flag in knee.reasons for flag in examination_of(knee).flags}
    return items | {"side": knee.side, "spacing": knee.spacing} | flags | _readers_grades(knee)


def _readers_grades(knee: Knee) -> dict[str, float]:
    """By column. The model's grade is nobody's work, so a reader who gives the same one has changed something."""
    return {column: value for each in knee.given_grades.values() for column, value in each.values.items()}


def _parts_anew(base: Knee, mine: Knee, theirs: Knee) -> dict[str, Part]:
    """The further parts that `mine` brings whole, with their uncertainties: new ones, and those only it has changed."""

    def is_as_it_was(name: str, knee: Knee) -> bool:
        old, new = base.other_parts.get(name), knee.other_parts.get(name)
        return not np.any(_differs(old and old.points_px, new and new.points_px))

    return {
        name: part
        for name, part in mine.other_parts.items()
        if name not in theirs.other_parts
        or (is_as_it_was(name, theirs) and _is_remade(base.other_parts.get(name), part))
    }


def _is_remade(before: Part | None, after: Part) -> bool:
    """Whether a part was made anew, by a click or by going back to the model's, and not only dragged."""
    if before is None or before.scheme != after.scheme or before.model != after.model:
        return True
    old, new = (
        None if each.uncertainty_px is None else np.isnan(each.uncertainty_px).tolist() for each in (before, after)
    )
    return old != new


def _outline_name(part_name: str) -> str:
    return "outline" if part_name == MAIN_PART else f"{part_name}_outline"


def _rebuilt(name: str, part: Part, curve_names: list[str], items: Mapping[str, Any]) -> Part:
    found = (items.get(landmark) for landmark in part.scheme.landmarks)
    points_px = np.vstack([np.full((1, 2), np.nan) if point is None else point for point in found])
    # A moved point loses its uncertainty, which was the model's.
    known = part.uncertainty_px
    return replace(
        part,
        points_px=points_px,
        uncertainty_px=None if known is None else np.where(moved_points(part.points_px, points_px), np.nan, known),
        outline_px=items.get(_outline_name(name)),
        curves={curve: items[curve] for curve in curve_names if items.get(curve) is not None},
    )


def moved_points(before: Floats, after: Floats) -> np.ndarray:
    """For each of (N, 2) points, whether it has moved, or has been placed or taken away."""
    # Not np.isclose, which is several times slower: this runs for each landmark at every step of a drag.
    return np.asarray(((np.abs(after - before) > _UNMOVED_PX) | (np.isnan(before) != np.isnan(after))).any(axis=1))


def _differs(before: Any, after: Any) -> np.ndarray:
    """Point by point if both are as many points, and otherwise one answer for the whole."""
    if not (isinstance(before, np.ndarray) or isinstance(after, np.ndarray)):
        return np.asarray(before != after)
    return moved_points(before, after) if np.shape(before) == np.shape(after) else np.asarray(True)
