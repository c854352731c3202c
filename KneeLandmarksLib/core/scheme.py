"""Landmark schemes: which points a model places."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scheme:
    """The named points of a structure.

    `outline` names further points that are predicted for measuring and are not reported as landmarks. A `sided`
    structure comes as a left and a right one that mirror each other.
    """

    landmarks: tuple[str, ...]
    outline: tuple[str, ...] = ()
    sided: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        """Every point, in the order of the network's outputs."""
        return self.landmarks + self.outline

    def has(self, landmarks: Iterable[str]) -> bool:
        """Whether these are among its landmarks, in any order."""
        return set(landmarks) <= set(self.landmarks)

    def rows(self, landmarks: Iterable[str]) -> list[int]:
        """Where some landmarks are in an array of points."""
        return [self.landmarks.index(name) for name in landmarks]
