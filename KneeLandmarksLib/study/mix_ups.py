"""Whether a subject's films show the same knees, by the shape of their bones.

Each bone is compared on its own, whatever its size, place and angle, so a joint that narrows or tilts keeps its shape.
`benchmarks/identity.py` gives the figures behind the limits.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from ..core.geometry import Floats
from ..core.radiograph import Side

Mismatch = Literal["other_person", "other_side"]

# Most people's two knees are closer than this, though they are two bones in two positions. Few strangers' are.
OTHER_PERSON = 0.012
# A knee is the other side's if it is nearer to that by this factor, and further from its own than a retake can be.
_CLEARLY_NEARER, _RETAKE = 0.75, 0.004


@dataclass(frozen=True, eq=False)
class KneeOnFilm:
    """One knee on one film. `bones` are (N, 2) outlines in square pixels, and `visit` orders the films."""

    film: Hashable
    visit: float
    side: Side
    bones: tuple[Floats, ...]


def shape_distance(one: Sequence[Floats], other: Sequence[Floats]) -> float:
    """The RMS distance between matching outline points after each bone's Procrustes fit, as a share of its width.

    A mirror image counts as the same shape. NaN if the outlines do not have the same points.
    """
    if not one or [bone.shape for bone in one] != [bone.shape for bone in other]:
        return math.nan
    squares = []
    for pair in zip(one, other, strict=True):
        first, second = ((bone - bone.mean(axis=0)) @ np.array([1, 1j]) for bone in pair)
        agreement = max(abs(np.vdot(first, second)), abs(first @ second)) / np.linalg.norm(first)
        width = np.abs(second[:, None] - second).max()
        squares.append(max(np.vdot(second, second).real - agreement**2, 0) / len(second) / width**2)
    return math.sqrt(np.mean(squares))


def find_mismatches(filmed: Sequence[KneeOnFilm]) -> dict[KneeOnFilm, Mismatch]:
    """Those of one subject's knees that disagree with most visits or, in a tie, with the first."""
    distance = cache(lambda one, other: shape_distance(one.bones, other.bones))
    ordered = sorted(filmed, key=lambda knee: knee.visit)
    films: dict[Hashable, list[KneeOnFilm]] = defaultdict(list)
    for knee in ordered:
        films[knee.film].append(knee)

    def nearest(knee: KneeOnFilm, others: Sequence[KneeOnFilm]) -> float:
        return min((value for other in others if not math.isnan(value := distance(knee, other))), default=math.nan)

    def crossing(knees: list[KneeOnFilm], visit: float) -> int:
        """1 if a film's knees match the other sides at that visit, -1 if their own, and 0 if it cannot be told."""
        there = [other for other in ordered if other.visit == visit and other.film != knees[0].film]
        # Both ways round, since either film may show only one knee.
        pairs = [
            [nearest(knee, [other for other in others if (other.side == knee.side) == own]) for own in (True, False)]
            for mine, others in ((knees, there), (there, knees))
            for knee in mine
        ]
        if not (known := [pair for pair in pairs if not np.isnan(pair).any()]):
            return 0
        own, opposite = np.sqrt(np.square(known).mean(axis=0))
        if own > _RETAKE and opposite < min(_CLEARLY_NEARER * own, OTHER_PERSON):
            return 1
        return -1 if own < min(opposite, OTHER_PERSON) else 0

    found: dict[KneeOnFilm, Mismatch] = {}
    for knees in films.values():
        votes = {visit: crossing(knees, visit) for visit in sorted({other.visit for other in ordered})}
        # A film speaks for itself, unless a repeat at its own visit contradicts it.
        votes[knees[0].visit] = 0 if votes[knees[0].visit] > 0 else -1
        if (sum(votes.values()) or next((vote for vote in votes.values() if vote), 1)) > 0:
            found |= dict.fromkeys(knees, "other_side")

    apart: dict[KneeOnFilm, float] = {}
    for side in ("right", "left"):
        own = [knee for knee in ordered if knee.side == side and knee not in found]
        groups = [[other for other in own if distance(knee, other) <= OTHER_PERSON] for knee in own]
        largest = max(groups, key=lambda group: len({knee.visit for knee in group}), default=[])
        apart |= {knee: nearest(knee, [other for other in largest if other is not knee]) for knee in own}
    for knees in films.values():
        # A film shows one person, so its other knee is spared only if it matches as closely as a retake.
        if any(apart.get(knee, 0) > OTHER_PERSON for knee in knees):
            found |= {knee: "other_person" for knee in knees if not apart.get(knee, 0) <= _RETAKE}
    return found
