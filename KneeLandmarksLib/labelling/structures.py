"""A scheme as a user types it, and one structure while it is being labelled."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.geometry import Floats, points_named
from ..core.knee import Knee
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.radiograph import Side
from ..core.scheme import Scheme, name_key
from ..files.point_names import knee_spelling

State = Literal["to place", "guess", "confirmed", "not visible"]
# One point can be added to a knee. Any other model needs two, and takes a structure with one for a place to pass over.
FEWEST_POINTS = 1


def parse_scheme(text: str, *, sided: bool) -> Scheme:
    """The scheme whose point names are typed with commas, semicolons, tabs or line ends between them."""
    names = knee_spelling([name for part in re.split(r"[,;\t\r\n]", text) if (name := part.strip())])
    if len(names) < FEWEST_POINTS:
        raise InputError("Name the points, with commas between them.")
    keys = [name_key(name) for name in names]
    if repeated := [name for index, name in enumerate(names) if keys[index] in keys[:index]]:
        raise InputError(f"The point {repeated[0]} is named twice.")
    return Scheme(KNEE_LANDMARKS) if set(names) == set(KNEE_LANDMARKS) else Scheme(tuple(names), sided=sided)


def can_guess(model: Scheme, wanted: Scheme) -> bool:
    """Whether a model places this scheme's points. It lacks any that none of its labels had."""
    # A user's own T1 is not the knee's, unless the model has also learnt other points of theirs.
    added_to_knee = model.has(KNEE_LANDMARKS) and set(wanted.landmarks) & set(model.landmarks) - set(KNEE_LANDMARKS)
    return bool(added_to_knee) or (model.sided == wanted.sided and set(model.landmarks) <= set(wanted.landmarks))


@dataclass(frozen=True, eq=False)
class Structure:
    """`points_px` (N, 2) follow the scheme, NaN where there is none. `settled` (N,) is what a person has decided."""

    side: Side | None
    points_px: Floats
    settled: np.ndarray

    @classmethod
    def blank(cls, scheme: Scheme, side: Side | None) -> Structure:
        """A structure with every point still to place."""
        count = len(scheme.landmarks)
        return cls(side, np.full((count, 2), np.nan), np.zeros(count, bool))

    @classmethod
    def labelled(cls, side: Side | None, points_px: ArrayLike) -> Structure:
        """A finished structure. `side` is "left", "right" or None.

        `points_px` is an (x, y) for each of the scheme's landmarks, in their order; NaN marks one that is not visible.
        """
        points = np.array(points_px, float)
        return cls(side, points, np.ones(len(points), bool))

    @classmethod
    def guessed(cls, scheme: Scheme, knee: Knee, shape: tuple[int, ...]) -> Structure:
        """A model's answer on an image of (rows, columns), without the points that it put outside."""
        points_px = points_named(knee.landmarks_px, scheme.landmarks)
        points_px[~is_inside(points_px, shape)] = np.nan
        return replace(cls.blank(scheme, knee.side if scheme.sided else None), points_px=points_px)

    @property
    def placed(self) -> np.ndarray:
        """Which points have a position."""
        return np.isfinite(self.points_px[:, 0])

    @property
    def states(self) -> list[State]:
        """Each point's state."""
        names: tuple[State, ...] = ("to place", "guess", "not visible", "confirmed")
        return [names[index] for index in 2 * self.settled + self.placed]

    @property
    def is_finished(self) -> bool:
        """Whether a person has decided on every point, and placed enough to train on."""
        return bool(self.settled.all() and self.placed.sum() >= FEWEST_POINTS)

    def with_point(self, index: int, point_px: ArrayLike = np.nan, *, settled: bool) -> Structure:
        """The structure with one point at (x, y), or nowhere."""
        changed = Structure(self.side, self.points_px.copy(), self.settled.copy())
        changed.points_px[index], changed.settled[index] = point_px, settled
        return changed

    def with_guesses_confirmed(self) -> Structure:
        """The structure with every guess confirmed. Points without a position still wait."""
        return replace(self, settled=self.settled | self.placed)

    def next_open(self, index: int) -> int | None:
        """The first undecided point from `index` on, going round."""
        waiting = np.flatnonzero(~self.settled).tolist()
        return min(waiting, key=lambda each: (each - index) % len(self.settled), default=None)


def is_inside(points_px: Floats, shape: tuple[int, ...]) -> np.ndarray:
    """Which of (N, 2) points lie on an image of (rows, columns)."""
    return np.all((points_px >= -0.5) & (points_px <= np.array(shape[::-1]) - 0.5), axis=1)
