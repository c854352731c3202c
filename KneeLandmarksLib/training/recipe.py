"""Recipes: how to train, as TOML that a user can copy and edit. docs/reference/training.md has each setting."""

from __future__ import annotations

import math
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
