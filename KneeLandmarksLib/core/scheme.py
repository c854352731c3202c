"""Landmark schemes: which points a model places."""

from __future__ import annotations

from dataclasses import dataclass

from .knee_scheme import KNEE_LANDMARKS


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

    @property
    def is_knee(self) -> bool:
        """Whether these are KNEEL's 16 points, which the knee's checks and measures need."""
        return self.landmarks == KNEE_LANDMARKS
