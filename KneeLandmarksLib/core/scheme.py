"""Landmark schemes: which points a model places."""

from __future__ import annotations

from dataclasses import dataclass

KNEE_LANDMARKS = tuple(f"T{i}" for i in range(9)) + tuple(f"F{i}" for i in range(9, 16))

# The points of BoneFinder's 74-point outline that KNEEL's landmarks began as.
KNEE_LANDMARKS_ON_OUTLINE = dict(
    zip(
        KNEE_LANDMARKS,
        [f"tibia_{i}" for i in range(10, 27, 2)] + [f"femur_{i}" for i in range(12, 25, 2)],
        strict=True,
    )
)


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
