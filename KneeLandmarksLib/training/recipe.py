"""Recipes: how to train, as TOML that a user can copy and edit. docs/training.md explains each setting."""

from __future__ import annotations

import math
import re
import tomllib
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self, get_args, get_origin, get_type_hints

from ..core.errors import InputError

RECIPES = Path(__file__).with_name("recipes")


@dataclass(frozen=True)
class Phase:
    """A stretch of training of one network, with a rate that moves linearly from `rate[0]` to `rate[1]`.

    Its length is `steps`, or `epochs` over the examples; with both, the longer. Phases with `all_labels` come after
    validation, and learn from the held-out examples too. `keep` keeps a copy of the network as the phase leaves it.
    With `average_steps`, the phase leaves the mean of the weights over about so many last steps. A `settling` phase
    holds batch normalisation's statistics, whose jitter from batch to batch costs precision.
    """

    network: str
    rate: tuple[float, float]
    steps: int = 0
    epochs: float = 0.0
    batch_size: int = 16
    keep: bool = False
    all_labels: bool = False
    average_steps: int = 0
    settling: bool = False

    def __post_init__(self) -> None:
        if max(self.steps, self.epochs) <= 0:
            raise ValueError("a phase needs steps or epochs")
        if self.batch_size < 2 or min(*self.rate, self.average_steps) < 0:
            raise ValueError("a phase needs a batch of 2 or more, and rates and average_steps from 0")

    def length(self, examples: int) -> int:
        """The number of steps, given the number of examples."""
        return max(self.steps, math.ceil(self.epochs * examples / self.batch_size))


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
class Jitter:
    """Standard deviations of a training crop's misplacement. Lengths are in widths of the structure."""

    turn_deg: float = 3.5
    scale: float = 0.04
    stretch: float = 0.04
    shear: float = 0.03
    shift: float = 0.022
    warp: float = 0.007


@dataclass(frozen=True)
class Appearance:
    """How grey values are varied: the share of the crops that gets each change, and how strong it is.

    `sharpening` is the most by which detail is raised, as a multiple of itself. `transform` lists more of MONAI's
    intensity transforms, each with its `name` and its arguments.
    """

    gamma_share: float = 0.8
    gamma_sd: float = 0.35
    window_share: float = 0.15
    shading_share: float = 0.6
    shading_sd: float = 0.15
    sharpening_share: float = 0.35
    sharpening: float = 1.6
    equalising_share: float = 0.0
    clipping_share: float = 0.0
    coarse_share: float = 0.3
    noise_share: float = 0.5
    noise_sd: float = 0.035
    jpeg_share: float = 0.0
    transform: tuple[dict, ...] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith(("_share", "_sd")) and not 0 <= value <= 1:
                raise ValueError(f"{name} must lie between 0 and 1")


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
class Recipe:
    """Everything about a run but its data. A task with settings of its own has a subclass of this, and of `Phase`.

    A subclass says which `networks` its phases may train, and in which folder its `shipped` recipes lie.
    """

    networks: ClassVar[tuple[str, ...]] = ()
    shipped: ClassVar[Path] = RECIPES

    name: str
    phase: tuple[Phase, ...]
    validation_share: float = 0.15
    fewest_held_out: int = 1
    weight_decay: float = 0.05
    jitter: Jitter = Jitter()
    appearance: Appearance = Appearance()

    def __post_init__(self) -> None:
        if not self.phase:
            raise ValueError("there is no [[phase]]")
        if unknown := [each.network for each in self.phase if self.networks and each.network not in self.networks]:
            raise ValueError(f"a phase needs a network out of {', '.join(self.networks)}; got {unknown[0]!r}")
        if not 0 < self.validation_share < 1:
            raise ValueError("validation_share must lie between 0 and 1")
        if any(first.all_labels and not second.all_labels for first, second in pairwise(self.phase)):
            raise ValueError("only the last phases can have all_labels")

    def trains(self, network: str) -> bool:
        """Whether any phase trains this network."""
        return any(phase.network == network for phase in self.phase)

    @classmethod
    def read(cls, name_or_path: str | Path) -> Self:
        """A recipe that ships with the package, by name, or one in a TOML file."""
        shipped = {path.stem: path for path in sorted(cls.shipped.glob("*.toml"))}
        path = shipped.get(str(name_or_path), Path(name_or_path))
        if not path.is_file():
            raise InputError(f"No recipe {name_or_path}. Give a TOML file or one of: {', '.join(sorted(shipped))}.")
        try:
            return _build(cls, {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))}, "the recipe")
        except (TypeError, ValueError) as error:
            raise InputError(f"The recipe {path} is not valid: {error}.") from error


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


def _build(kind: Any, value: Any, name: str, default: Any = None) -> Any:
    """A TOML value as the annotated type, or an error that names the setting. A table changes its `default`."""
    arguments = get_args(kind)
    if type(None) in arguments:
        return _build(arguments[0], value, name)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        known, types = [each.name for each in fields(kind)], get_type_hints(kind)
        if unknown := sorted(value.keys() - known):
            raise ValueError(f"{name} has no setting {unknown[0]}, only {', '.join(known)}")
        given = {key: _build(types[key], item, key, getattr(kind, key, None)) for key, item in value.items()}
        return replace(default, **given) if default else kind(**given)
    if get_origin(kind) is tuple and isinstance(value, list) and (arguments[-1] is ... or len(value) == len(arguments)):
        return tuple(_build(arguments[0], item, name) for item in value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise ValueError(f"{name} cannot be {value!r}")
