"""The two networks of one model, as they are started, run and saved together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from .. import bundled
from ..core.errors import InputError
from ..detection.card import CARD_FILE, GRAPH_FILES, WEIGHT_FILES, Card, digest_of, read_card
from ..detection.model import Model
from ..files.atomic import write_bytes
from . import weights
from .networks import IMAGENET_WEIGHTS, Finder, Placer


@dataclass(frozen=True)
class Stages:
    """Stage 1 and stage 2."""

    finder: Finder
    placer: Placer

    def start_from(self, start: str | Path, card: Card) -> str:
        """Load starting weights, and say what they were. Of a model with another scheme, only the encoders are used."""
        if start == "scratch":
            return "scratch"
        if start == "imagenet":
            try:
                self.finder.encoder.load_imagenet()
                self.placer.encoder.load_imagenet()
            except OSError as error:
                raise InputError(
                    f"Cannot download {IMAGENET_WEIGHTS} ({error}). `--from bundled` needs no network."
                ) from error
            return f"imagenet ({IMAGENET_WEIGHTS})"
        folder = bundled.MODEL if start == "bundled" else Path(start)
        other = read_card(folder)
        same_landmarks = other.scheme.landmarks == card.scheme.landmarks
        weights.load_matching(self.finder, folder / WEIGHT_FILES["finder"], only_encoder=not same_landmarks)
        weights.load_matching(self.placer, folder / WEIGHT_FILES["placer"], only_encoder=other.scheme != card.scheme)
        return other.identity

    def to(self, device: torch.device) -> None:
        """Move both networks, in the memory layout that convolutions are fastest with."""
        for network in (self.finder, self.placer):
            network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def model(self, card: Card) -> Model:
        """The networks as they are now, run the way that detection runs them."""
        return Model(card, *self._graphs(card), threads=torch.get_num_threads())

    def save(self, card: Card, folder: Path) -> Card:
        """Write a model folder. The card comes last, so a folder that has one is complete."""
        graphs = self._graphs(card)
        for (stage, name), graph in zip(GRAPH_FILES.items(), graphs, strict=True):
            write_bytes(folder / name, graph)
            write_bytes(folder / WEIGHT_FILES[stage], weights.compact_weights(getattr(self, stage)))
        write_bytes(folder / CARD_FILE, replace(card, digest=digest_of(*graphs)).to_json().encode())
        return read_card(folder)

    def _graphs(self, card: Card) -> tuple[bytes, bytes]:
        return weights.finder_graph(self.finder), weights.placer_graph(self.placer, card.window)
