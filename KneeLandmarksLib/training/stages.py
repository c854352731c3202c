"""The networks of one model, as they are started, run and saved together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from ..core.errors import InputError
from ..core.scheme import Scheme
from ..files.atomic import write_bytes
from ..inference.card import Card
from ..inference.model import Model
from ..inference.networks import FINDER, LAST_LOOK, PLACER, graph_file, weights_file
from . import weights
from .hourglass import HourglassPlacer
from .layout import mirror_partners, parents_of
from .looker import Looker, Sighter
from .machine import memory_format
from .model_folder import Exported
from .networks import IMAGENET_WEIGHTS, Encoder, Finder, Placer, ResNetPlacer
from .recipe import Recipe
from .symmetry import FlipAveraged, Symmetry


@dataclass(frozen=True)
class Stages:
    """Stage 1, stage 2 and perhaps a last look. `kept` are earlier snapshots of stage 2, which the model also holds.

    With a `symmetry`, stage 2 learns from mirrored crops too, and the model looks at each crop both ways. `unchanged`
    gives, for each network that no phase trains, the model folder whose files are taken as they are.
    """

    finder: Finder
    placer: Placer
    symmetry: Symmetry | None = None
    look: Looker | None = None
    kept: list[Placer] = field(default_factory=list)
    unchanged: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def untrained(cls, scheme: Scheme, recipe: Recipe, device: torch.device) -> Stages:
        """Random networks, in the memory layout that suits the device."""
        parents, partners, kneel = parents_of(scheme), mirror_partners(scheme, recipe.pairs), recipe.kneel
        stages = cls(
            Finder(),
            HourglassPlacer(parents, kneel.width, kneel.depth) if kneel else ResNetPlacer(parents),
            Symmetry(partners, scheme.sided) if partners and recipe.mirror_share and not kneel else None,
            Looker(len(scheme.landmarks), deep=False) if recipe.trains(LAST_LOOK) else None,
        )
        for network in filter(None, (stages.finder, stages.placer, stages.look)):
            network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        return stages

    def load_imagenet(self) -> None:
        """Start each ResNet from ImageNet. An hourglass has no such weights."""
        try:
            for module in (*self.finder.children(), *self.placer.children()):
                if isinstance(module, Encoder):
                    module.load_imagenet()
        except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
            cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
            raise InputError(
                f"Cannot get the ImageNet weights {IMAGENET_WEIGHTS} from huggingface.co ({cause}). Behind a proxy, "
                "set HTTPS_PROXY, or HF_ENDPOINT for a mirror. `--from bundled` needs no network."
            ) from error

    def load_model(self, folder: Path, *, only_encoders: bool) -> None:
        """Start from a model folder's weights."""
        for stage in (FINDER, PLACER):
            weights.load_matching(getattr(self, stage), weights_file(folder, stage), only_encoder=only_encoders)

    def save_weights(self, folder: Path) -> None:
        """Write what `load_model` reads."""
        for stage in (FINDER, PLACER):
            source = self.unchanged.get(stage)
            network = getattr(self, stage)
            content = weights_file(source, stage).read_bytes() if source else weights.compact_weights(network)
            write_bytes(weights_file(folder, stage), content)

    def for_inference(self, placer: Placer) -> torch.nn.Module:
        """Wrap stage 2 in flip averaging, if the structure is symmetric."""
        return FlipAveraged(placer, self.symmetry) if self.symmetry else placer

    def model(self, card: Card, *, threads: int | None = None) -> Model:
        """Both stages as they are now, run the way that detection runs them, with any look that is unchanged."""
        graphs = {name: graph_file(folder, name).read_bytes() for name, folder in self.unchanged.items()}
        return Model(card, graphs | _trained_graphs([self], card), threads=threads or torch.get_num_threads())


def export_stages(members: Sequence[Stages], card: Card) -> dict[str, Exported]:
    """The networks that were trained. Each graph averages the members, and its weights are the first member's."""
    return {
        name: Exported(graph, None if name == LAST_LOOK else weights.compact_weights(getattr(members[0], name)))
        for name, graph in _trained_graphs(members, card).items()
    }


def _trained_graphs(members: Sequence[Stages], card: Card) -> dict[str, bytes]:
    graphs, unchanged = {}, members[0].unchanged
    if FINDER not in unchanged:
        graphs[FINDER] = weights.finder_graph([member.finder for member in members])
    if PLACER not in unchanged:
        placers = [member.for_inference(member.placer) for member in members]
        earlier = [member.for_inference(placer) for member in members for placer in member.kept]
        graphs[PLACER] = weights.placer_graph(placers, earlier, card.window)
    if card.look and LAST_LOOK not in unchanged:
        lookers = [member.look for member in members if member.look]
        graphs[LAST_LOOK] = weights.look_graph(Sighter(lookers, card.scheme.rows(card.look.landmarks)), card.look)
    return graphs
