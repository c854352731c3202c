"""Recipes: how to train, as TOML that a user can copy and edit."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from .crops import Jitter

RECIPES = Path(__file__).with_name("recipes")
NETWORKS = ("finder", "placer")


@dataclass(frozen=True)
class Phase:
    """A stretch of training of one network, with a rate that moves linearly from `rate[0]` to `rate[1]`.

    With `relabel`, the model so far first labels the unlabelled images; this phase and later ones learn from them.
    """

    network: str
    steps: int
    rate: tuple[float, float]
    batch_size: int = 16
    relabel: bool = False
    outlined_share: float = 0.8


@dataclass(frozen=True)
class Recipe:
    """Everything about a run but its data. docs/training.md explains each setting."""

    name: str
    phases: tuple[Phase, ...]
    validation_share: float = 0.15
    crop_pixels: int = 224 * 144
    crop_margin: float = 0.1
    outline: tuple[str, ...] = ()
    unlabelled_share: float = 0.2
    equivariance_weight: float = 0.2
    implant_share: float = 0.05
    weight_decay: float = 0.05
    jitter: Jitter = field(default_factory=Jitter)


def read_recipe(name_or_path: str | Path) -> Recipe:
    """A recipe that ships with the package, by name, or one in a TOML file."""
    shipped = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"No recipe {name_or_path}. Give a TOML file or one of: {', '.join(shipped)}.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        phases = tuple(Phase(**{**phase, "rate": tuple(phase.get("rate", ()))}) for phase in settings.pop("phase", []))
        jitter, outline = Jitter(**settings.pop("jitter", {})), tuple(settings.pop("outline", ()))
        recipe = Recipe(path.stem, phases, jitter=jitter, outline=outline, **settings)
        if not phases or not all(p.network in NETWORKS and min(p.steps, p.batch_size - 1) > 0 for p in phases):
            raise ValueError(f"each [[phase]] needs a network out of {NETWORKS}, steps, and a batch of 2 or more")
        if not all(len(phase.rate) == 2 and min(phase.rate) >= 0 for phase in phases):
            raise ValueError("each [[phase]] needs rate = [first, last]")
        if not 0 < recipe.validation_share < 1:
            raise ValueError("validation_share must lie between 0 and 1")
    except (TypeError, ValueError) as error:
        raise InputError(f"The recipe {path} is not valid: {error}") from error
    return recipe
