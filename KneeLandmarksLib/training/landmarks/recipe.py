"""The settings that a recipe for landmarks has, beyond those of every recipe."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Self

from ...core.errors import InputError
from ..recipe import RECIPES, Phase, Recipe


@dataclass(frozen=True)
class LandmarkPhase(Phase):
    """A phase of stage 1 (`finder`), stage 2 (`placer`, or `centre` for only its centre) or the last `look`.

    With `relabel`, the model so far first labels the unlabelled images; this phase and later ones learn from them.
    With `label_views`, stage 2 first labels those images again, from so many views. A placer that a phase keeps takes
    turns with the final one. With `hard_share`, a finder that already works learns that share of hard windows.
    """

    relabel: bool = False
    label_views: int = 0
    outlined_share: float = 0.8
    hard_share: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.outlined_share < 1:
            raise ValueError("a phase needs an outlined_share under 1")
        if not 0 <= self.hard_share <= (1 if self.network == "finder" else 0):
            raise ValueError("hard_share is for the finder's phases, and lies between 0 and 1")
        if self.keep and self.network not in ("placer", "centre"):
            raise ValueError("keep is for the placer's phases")
        if self.label_views and (self.network != "placer" or self.label_views < 3):
            raise ValueError("label_views is for the placer's phases, and needs 3 views or more")


@dataclass(frozen=True)
class Adding:
    """How the look at added points is trained. It takes `steps`, and `steps_per_point` for each labelled point."""

    steps: int = 300
    steps_per_point: float = 5.0
    most_steps: int = 4000
    batch_size: int = 16
    rate: tuple[float, float] = (3e-3, 0.0)

    def __post_init__(self) -> None:
        if min(self.steps, self.most_steps) < 1 or self.batch_size < 2 or min(self.steps_per_point, *self.rate) < 0:
            raise ValueError("adding needs at least one step, a batch of 2 or more, and rates from 0")


@dataclass(frozen=True)
class Regulariser:
    """The thesis's equivariant regulariser: its weight, and the range of each transform."""

    weight: float = 0.0
    turn_deg: tuple[float, float] = (-5.0, 5.0)
    scale: tuple[float, float] = (1.0, 1.05)
    shear_x: tuple[float, float] = (0.0, 0.1)
    shear_y: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Kneel:
    """KNEEL's second stage. `span` is the side of its square crop, in widths of the structure."""

    width: int = 24
    depth: int = 4
    span: float = 1.8
    wing_width: float = 15.0
    wing_curvature: float = 3.0
    mixup_alpha: float = 0.75
    cutout: float = 0.1
    turn_deg: float = 90.0
    zoom: tuple[float, float] = (0.5, 2.5)
    regulariser: Regulariser = Regulariser()


@dataclass(frozen=True)
class LandmarkRecipe(Recipe):
    """How a model's landmarks are trained. With `kneel`, stage 2 is KNEEL's and not ours."""

    networks = ("finder", "placer", "look", "centre")

    phase: tuple[LandmarkPhase, ...]
    crop_pixels: int = 224 * 144
    pixels_across: int = 0
    crop_margin: float = 0.1
    outline: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    mirror_share: float = 0.0
    ghost: float = 0.0
    heatmap_sigma_px: float = 3.0
    heatmap_weight: float = 0.7
    freeze_stem: bool = False
    unlabelled_share: float = 0.2
    equivariance_weight: float = 0.2
    few_labels: int = 0
    implant_share: float = 0.05
    most_unlabelled: int = 0
    look_zoom: float = 2.0
    adding: Adding = Adding()
    kneel: Kneel | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.look_zoom < 1 or self.most_unlabelled < 0:
            raise ValueError("look_zoom must be 1 or more, and most_unlabelled 0 or more")
        if self.kneel and self.trains("look"):
            raise ValueError("a look starts from our own stage 2, so it cannot go with a [kneel] table")
        if self.crop_pixels <= 0 or self.pixels_across < 0 or self.heatmap_sigma_px <= 0:
            raise ValueError("crop_pixels, pixels_across and heatmap_sigma_px must be above zero")
        if self.kneel is None and any(phase.network == "centre" for phase in self.phase):
            raise ValueError("a centre phase needs a [kneel] table")

    def without(self, network: str) -> Self:
        """The recipe without one network's phases. The next phase labels the unlabelled images in their place."""
        phases, relabel = [], False
        for phase in self.phase:
            relabel = relabel or phase.relabel
            if phase.network != network:
                phases.append(replace(phase, relabel=relabel))
                relabel = False
        return replace(self, phase=tuple(phases))

    def for_labels(self, count: int) -> Self:
        """The recipe for this many labels. Past `few_labels`, self-made labels are given less weight."""
        share = min(1.0, self.few_labels / count) if self.few_labels > 0 else 1.0
        return replace(
            self, unlabelled_share=share * self.unlabelled_share, equivariance_weight=share * self.equivariance_weight
        )


def recipes_without_outlines() -> list[str]:
    """The names of the shipped recipes that need labels alone, `default` first."""
    names = [path.stem for path in RECIPES.glob("*.toml") if not LandmarkRecipe.read(path).outline]
    return sorted(names, key=lambda name: (name != "default", name))


def parse_pairs(text: str) -> tuple[tuple[str, str], ...]:
    """Pairs of points as they are typed: `left_eye=right_eye, left_ear=right_ear`."""
    pairs = []
    for part in filter(str.strip, re.split("[,;]", text)):
        one, _, other = map(str.strip, part.partition("="))
        if not (one and other):
            raise InputError(
                f"A pair is two names with = between them, such as left_eye=right_eye; got {part.strip()}."
            )
        pairs.append((one, other))
    return tuple(pairs)
