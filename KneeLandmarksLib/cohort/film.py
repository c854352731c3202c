"""What is known about one image: the knees that the model found, and what people did to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.radiograph import Spacing

Verdict = Literal["", "accepted", "rejected"]


@dataclass(frozen=True, eq=False)
class Entry:
    """One knee of a film, with its review.

    `id` never changes once a person has touched the knee, whereas its number in the tables follows its place across
    the image. `automatic` is the model's answer, or None if the model missed the knee. `kept` is the knee as a
    person saw or left it: a later run never replaces it. `edits` maps what was changed (a landmark's name,
    `femoral_margin`, `tibial_margin`, `outline`, `side`, `spacing` or `added`) to who changed it.
    """

    id: int
    automatic: Knee | None
    kept: Knee | None = None
    verdict: Verdict = ""
    reviewer: str = ""
    edits: Mapping[str, str] = field(default_factory=dict)

    @property
    def knee(self) -> Knee:
        """The knee that counts: the person's, else the model's."""
        knee = self.kept or self.automatic
        if knee is None:
            raise ValueError("An entry needs an automatic or a kept knee.")
        return knee

    @property
    def status(self) -> str:
        """The `status` column. A rejected knee is never `ok`, so that no filter on it takes one in."""
        return "review" if self.verdict == "rejected" else self.knee.status


@dataclass(frozen=True, eq=False)
class FilmResult:
    """The result for one image, with its knees in order across it.

    `error` is why the image could not be processed; its entries then only preserve earlier edits. `spacing`,
    `aspect`, `magnification` and `pixel_to_lps` are those of the `Radiograph` that was measured, and
    `pixel_digest` tells whether a file still holds the same picture.
    """

    entries: tuple[Entry, ...] = ()
    error: str = ""
    model: str = ""
    spacing: Spacing | None = None
    aspect: float = 1.0
    magnification: float | None = None
    pixel_to_lps: Floats = field(default_factory=lambda: np.eye(4))
    pixel_digest: str = ""

    @property
    def shown(self) -> tuple[Entry, ...]:
        """The entries that go into tables and markups."""
        return () if self.error else self.entries
