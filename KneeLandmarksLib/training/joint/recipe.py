"""The settings of the joint network's training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...inference.networks import PLACER
from ..recipe import Phase, Recipe


@dataclass(frozen=True)
class JointPhase(Phase):
    """`shares` of a batch come from `knees/`, `pool/`, `grades/`, `whole/`, `clinic/` and spliced knees.

    With `relabel`, the network as it stands first replaces the teacher's labels. `grade_weight` sets the grade's loss
    against that of the points. A `plain_share` of the crops is seen much as it is, with no clutter, stretch or turn.
    The network must go on expecting the share `kept_doubt` of the error that it expected of its own labels.
    """

    shares: tuple[float, float, float, float, float, float] = (0.15, 0.42, 0.15, 0.16, 0.12, 0.0)
    relabel: bool = False
    grade_weight: float = 1.0
    plain_share: float = 0.0
    kept_doubt: float = 0.0


@dataclass(frozen=True)
class JointRecipe(Recipe):
    """The phases of the joint network. `freeze_stem` keeps its first layers, and saves a fifth of each step."""

    networks = (PLACER,)
    shipped = Path(__file__).with_name("recipes")

    phase: tuple[JointPhase, ...]
    freeze_stem: bool = False
