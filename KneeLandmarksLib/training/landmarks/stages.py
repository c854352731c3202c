"""The landmark networks of one model, as they are started, run and exported together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from ...core.scheme import Scheme
from ...inference.card import Card
from ...inference.networks import FINDER, LAST_LOOK, PLACER, weights_file
from .. import weights
from ..model_folder import Exported
from ..networks import Encoder, Finder, Placer, ResNetPlacer
from .hourglass import HourglassPlacer
from .layout import mirror_partners, parents_of
from .look import LookNetwork, MeanLook
from .recipe import LandmarkRecipe
from .starting_point import StartingPoint
from .symmetry import FlipAveraged, Symmetry


@dataclass(frozen=True)
class Stages:
    """Stage 1, stage 2 and perhaps a last look. `kept` are earlier snapshots of stage 2, which the model also holds.

    With a `symmetry`, stage 2 learns from mirrored crops too, and the model looks at each crop both ways.
    """

    finder: Finder
    placer: Placer
    symmetry: Symmetry | None = None
    look: LookNetwork | None = None
    kept: list = field(default_factory=list)

    @classmethod
    def untrained(cls, scheme: Scheme, recipe: LandmarkRecipe) -> Stages:
        """Random networks."""
        parents, partners, kneel = parents_of(scheme), mirror_partners(scheme, recipe.pairs), recipe.kneel
        return cls(
            Finder(),
            HourglassPlacer(parents, kneel.width, kneel.depth) if kneel else ResNetPlacer(parents),
            Symmetry(partners, scheme.sided) if partners and recipe.mirror_share and not kneel else None,
            LookNetwork(len(scheme.landmarks), deep=False) if recipe.trains(LAST_LOOK) else None,
        )

    def start_from(self, start: StartingPoint, folder: Path | None, scheme: Scheme, *, freeze_stem: bool) -> None:
        """Take the starting weights: those in `folder`, or else ImageNet's. A random stem is never frozen."""
        if freeze_stem and not start.is_random and isinstance(self.placer, ResNetPlacer):
            self.placer.encoder.freeze_stem()
        for name, network in ((FINDER, self.finder), (PLACER, self.placer)):
            if folder and start.card:
                other_points = start.card.with_added(None).scheme != scheme
                weights.load_matching(network, weights_file(folder, name), only_encoder=other_points)
            elif not start.is_random and isinstance(encoder := getattr(network, "encoder", None), Encoder):
                encoder.load_imagenet()

    def for_inference(self, placer: Placer) -> torch.nn.Module:
        """Wrap stage 2 in flip averaging, if the structure is symmetric."""
        return FlipAveraged(placer, self.symmetry) if self.symmetry else placer


def exported(name: str, members: Sequence[Stages], card: Card) -> Exported:
    """One network of a model. Its graph averages the `members`, and its weights are the first member's."""
    if name == LAST_LOOK and card.look:
        networks = [member.look for member in members if member.look]
        return Exported(weights.look_graph(MeanLook(networks, card.scheme.rows(card.look.landmarks)), card.look))
    if name == FINDER:
        graph = weights.finder_graph([member.finder for member in members])
    else:
        placers = [member.for_inference(member.placer) for member in members]
        earlier = [member.for_inference(placer) for member in members for placer in member.kept]
        graph = weights.placer_graph(placers, earlier, card.window)
    return Exported(graph, weights.compact_weights(getattr(members[0], name)))
