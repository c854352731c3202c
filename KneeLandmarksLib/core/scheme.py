"""Landmark schemes: which points a model places, and what its user has asked to be measured and graded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from .errors import InputError
from .finding import ADDED_POINTS, ALIGNMENT, LANDMARKS, OWN_MEASUREMENTS
from .knee_scheme import JOINT_OUTLINES, KNEE_LANDMARKS, LEG_LANDMARKS
from .quantity import Quantity

# How many points each kind of measurement can have, and what it then is.
MEASUREMENT_KINDS = {
    "distance": {2: "the distance from {0} to {1}", 3: "the distance from {0} to the line through {1} and {2}"},
    "angle": {
        3: "the angle at {1} between {0} and {2}",
        4: "the angle between the directions {0} to {1} and {2} to {3}",
    },
    "signed_angle": {
        3: "the angle at {1}, clockwise from {0} to {2} as on a right side",
        4: "the angle from the direction {0} to {1} to that of {2} to {3}, clockwise as on a right side",
    },
    "ratio": {4: "the distance from {0} to {1} over that from {2} to {3}"},
}
# It has to fit a picture and a table's heading.
_LONGEST_TITLE = 60


@dataclass(frozen=True)
class Measurement:
    """A distance, an angle or a ratio between some landmarks, as in `MEASUREMENT_KINDS`. `name` starts its columns."""

    name: str
    title: str
    kind: Literal["distance", "angle", "signed_angle", "ratio"]
    points: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.name or len(self.title) > _LONGEST_TITLE:
            raise InputError(f"A measurement needs a name of letters or digits, at most {_LONGEST_TITLE} long.")
        if self.kind not in MEASUREMENT_KINDS:
            raise InputError(f"The kind of {self.title!r} is {self.kind[:40]!r}; use {', '.join(MEASUREMENT_KINDS)}.")
        if len(self.points) not in (counts := MEASUREMENT_KINDS[self.kind]):
            needed = " or ".join(map(str, counts))
            raise InputError(f"The {self.kind} {self.title!r} needs {needed} points; got {len(self.points)}.")
        lines = [self.points] if len(self.points) < 4 else [self.points[:2], self.points[2:]]
        if any(len(set(line)) < len(line) for line in lines):
            raise InputError(f"The {self.kind} {self.title!r} has one point twice, where it needs two different ones.")

    @cached_property
    def quantity(self) -> Quantity:
        """The quantity that declares the measurement's columns."""
        definition = MEASUREMENT_KINDS[self.kind][len(self.points)].format(*self.points)
        length = Quantity(self.name, self.title, ("mm", "px"), short_title=self.title, definition=definition)
        if self.kind == "ratio":
            return replace(length, units=("ratio",), kind="ratio")
        return length if self.kind == "distance" else replace(length, units=("deg",), kind="angle")


@dataclass(frozen=True)
class Grading:
    """A user's own graded column, which a model has learnt. It is a finding of the same name."""

    name: str
    values: tuple[int, ...]
    title: str = ""

    @cached_property
    def quantity(self) -> Quantity:
        """The quantity that declares the grade's columns."""
        title, units = self.title or self.name, ("grade", "probability")
        return Quantity(self.name, title, units, "grade", "image", title, finding=self.name, grades=self.values)


@dataclass(frozen=True)
class ShapeScale:
    """What turns a knee's outline into its shape score. Both are x, y, x, y ... of the `JOINT_OUTLINES`.

    `mean` is the healthy shape, and the score is the sum of the `weights` times the offsets from it. It travels with
    each knee, which can thus be scored again after an edit without its model.
    """

    mean: tuple[float, ...]
    weights: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.mean) == len(self.weights) == 2 * sum(map(len, JOINT_OUTLINES.values())):
            raise ValueError("a shape model must have an x and a y for each point of the joint's outline")


@dataclass(frozen=True)
class Scheme:
    """The named points of a structure.

    `outline` names further points that are predicted for measuring and are not reported as landmarks. A `sided`
    structure comes as a left and a right one that mirror each other. `grades` and `measurements` are a user's own,
    and `shape` is its model's scale of bone shape. Two schemes with the same points are equal whatever those are,
    since points pass between them as they are.
    """

    landmarks: tuple[str, ...]
    outline: tuple[str, ...] = ()
    sided: bool = True
    grades: tuple[Grading, ...] = field(default=(), compare=False)
    measurements: tuple[Measurement, ...] = field(default=(), compare=False)
    shape: ShapeScale | None = field(default=None, compare=False)

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        """The declarations of its grades and measurements."""
        return (*(each.quantity for each in self.grades), *map(self.quantity_of, self.measurements))

    @property
    def added(self) -> tuple[str, ...]:
        """The landmarks that a user has added to a knee's 16."""
        is_extended = len(self.landmarks) > len(KNEE_LANDMARKS) and self.has(KNEE_LANDMARKS)
        return tuple(name for name in self.landmarks if name not in KNEE_LANDMARKS) if is_extended else ()

    def quantity_of(self, measurement: Measurement) -> Quantity:
        """A measurement's declaration."""
        return replace(measurement.quantity, finding=self.finding_between(measurement.points))

    def finding_between(self, points: Sequence[str]) -> str:
        """The finding with which a measurement between these points is judged. Only a knee has more than one."""
        if not set(self.names).issuperset(points):
            return ALIGNMENT
        if not set(self.added).isdisjoint(points):
            return ADDED_POINTS
        return OWN_MEASUREMENTS if self.has(KNEE_LANDMARKS) else LANDMARKS

    @property
    def names(self) -> tuple[str, ...]:
        """Every point, in the order of the network's outputs."""
        return self.landmarks + self.outline

    @property
    def measurable(self) -> tuple[str, ...]:
        """The points that its `measurements` may name. A knee's include those of its leg."""
        return tuple(
            dict.fromkeys((*self.landmarks, *(LEG_LANDMARKS if self.has(KNEE_LANDMARKS) else ()), *self.outline))
        )

    def can_measure(self, measurement: Measurement) -> bool:
        """Whether all of a measurement's points are `measurable`."""
        return set(measurement.points) <= set(self.measurable)

    def has(self, landmarks: Iterable[str]) -> bool:
        """Whether these are among its landmarks, in any order."""
        return set(landmarks) <= set(self.landmarks)

    def rows(self, landmarks: Iterable[str]) -> list[int]:
        """Where some landmarks are in an array of points."""
        return [self.landmarks.index(name) for name in landmarks]


def name_key(name: str) -> str:
    """A point's name without case, spaces, hyphens or underscores: the same however a person typed it."""
    return re.sub(r"[-_ ]", "", name).upper()


def spelt_for(measurements: Iterable[Measurement], landmarks: Sequence[str]) -> tuple[Measurement, ...]:
    """The measurements with their points spelt as these landmarks are. Refuses one that needs another point."""
    spellings, spelt = {name_key(name): name for name in landmarks}, []
    for each in measurements:
        points = tuple(point if point in landmarks else spellings.get(name_key(point), "") for point in each.points)
        if "" in points:
            raise InputError(
                f"The measurement {each.title!r} needs the point {each.points[points.index('')][:40]!r}. "
                f"The points are: {', '.join(landmarks)}."
            )
        spelt.append(replace(each, points=points))
    return tuple(spelt)
