"""The two networks of one model, as they are started, run and saved together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from ..core.errors import InputError
from ..core.scheme import Scheme
from ..files.atomic import write_bytes
from ..inference.card import CARD_FILE, GRAPH_FILES, WEIGHT_FILES, Card, digest_of, read_card
from ..inference.model import Model
from . import weights
from .hourglass import HourglassPlacer
from .layout import mirror_partners, parents_of
from .networks import IMAGENET_WEIGHTS, Encoder, Finder, Placer, ResNetPlacer
from .recipe import Recipe
from .symmetry import FlipAveraged, Symmetry


@dataclass(frozen=True)
class Stages:
    """Stage 1 and stage 2. `kept` are earlier snapshots of stage 2, which the saved model also holds.

    With a `symmetry`, stage 2 learns from mirrored crops too, and the model looks at each crop both ways.
    """

    finder: Finder
    placer: Placer
    symmetry: Symmetry | None = None
    kept: list[Placer] = field(default_factory=list)

    @classmethod
    def untrained(cls, scheme: Scheme, recipe: Recipe, device: torch.device) -> Stages:
        """Random networks, in the memory layout that convolutions are fastest with."""
        parents, partners, kneel = parents_of(scheme), mirror_partners(scheme, recipe.pairs), recipe.kneel
        stages = cls(
            Finder(),
            HourglassPlacer(parents, kneel.width, kneel.depth) if kneel else ResNetPlacer(parents),
            Symmetry(partners, scheme.sided) if partners and recipe.mirror_share and not kneel else None,
        )
        for network in (stages.finder, stages.placer):
            network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return stages

    def load_imagenet(self) -> None:
        """Start each ResNet from ImageNet. An hourglass has no such weights."""
        try:
            for module in (*self.finder.children(), *self.placer.children()):
                if isinstance(module, Encoder):
                    module.load_imagenet()
        except OSError as error:
            raise InputError(
                f"Cannot download {IMAGENET_WEIGHTS} ({error}). `--from bundled` needs no network."
            ) from error

    def load_model(self, folder: Path, scheme: Scheme) -> None:
        """Start from a model folder. Of a model with another scheme, only the encoders are used."""
        only_encoder = read_card(folder).scheme != scheme
        for stage, name in WEIGHT_FILES.items():
            weights.load_matching(getattr(self, stage), folder / name, only_encoder=only_encoder)

    def for_inference(self, placer: Placer) -> torch.nn.Module:
        """Wrap stage 2 in flip averaging, if the structure is symmetric."""
        return FlipAveraged(placer, self.symmetry) if self.symmetry else placer

    def model(self, card: Card, *, threads: int | None = None) -> Model:
        """The networks as they are now, run the way that detection runs them."""
        return Model(card, *_graphs([self], card), threads=threads or torch.get_num_threads())


def save_model(members: Sequence[Stages], card: Card, folder: Path) -> Card:
    """Write a model that averages its members, and continues from the first. A folder with a card is complete."""
    (folder / CARD_FILE).unlink(missing_ok=True)
    graphs = _graphs(members, card)
    for (stage, name), graph in zip(GRAPH_FILES.items(), graphs, strict=True):
        write_bytes(folder / name, graph)
        write_bytes(folder / WEIGHT_FILES[stage], weights.compact_weights(getattr(members[0], stage)))
    write_bytes(folder / CARD_FILE, replace(card, digest=digest_of(*graphs)).to_json().encode())
    return read_card(folder)


def _graphs(members: Sequence[Stages], card: Card) -> tuple[bytes, bytes]:
    placers = [member.for_inference(member.placer) for member in members]
    earlier = [member.for_inference(placer) for member in members for placer in member.kept]
    finders = [member.finder for member in members]
    return weights.finder_graph(finders), weights.placer_graph(placers, earlier, card.window)
