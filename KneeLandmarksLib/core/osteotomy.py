"""What a person decides about an osteotomy. `measurement.leg.osteotomy` works out what follows from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from .errors import InputError

Point = tuple[float, float]
BONES, WEDGES = ("tibia", "femur"), ("opening", "closing")
# Fujisawa's point, which unloads a worn medial compartment.
USUAL_TARGET = 0.625


@dataclass(frozen=True)
class Osteotomy:
    """A planned high tibial or distal femoral cut. It is for research only.

    Attributes:
        bone: "tibia" or "femur".
        wedge: "opening" or "closing".
        target: Where the line from hip to ankle is to cross the plateau: 0 at its medial edge, 1 at its lateral.
        hinge_px: The (x, y) pixel that the bone turns about. None puts it where it usually lies.
        entry_px: Where the cut enters the opposite cortex, which sets only the wedge's height. None likewise.
    """

    bone: Literal["tibia", "femur"] = "tibia"
    wedge: Literal["opening", "closing"] = "opening"
    target: float = USUAL_TARGET
    hinge_px: Point | None = None
    entry_px: Point | None = None

    def __post_init__(self) -> None:
        for name, choices in (("bone", BONES), ("wedge", WEDGES)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be {' or '.join(map(repr, choices))}; got {getattr(self, name)!r}.")
        if not 0 <= self.target <= 1:
            raise InputError(f"target is a share of the plateau from 0 to 1, such as 0.625; got {self.target}.")
        object.__setattr__(self, "target", float(self.target))
        for name in ("hinge_px", "entry_px"):
            if (point := getattr(self, name)) is not None:
                if len(point) != 2 or not all(map(math.isfinite, point)):
                    raise InputError(f"{name} must be one point (x, y); got {point!r}.")
                object.__setattr__(self, name, tuple(map(float, point)))
