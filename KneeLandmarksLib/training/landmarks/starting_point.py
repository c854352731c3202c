"""The weights that a run starts from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ... import bundled
from ...inference.card import Card, read_card
from ...inference.networks import PLACER, weights_file
from ..folders import Folders
from ..networks import IMAGENET_WEIGHTS


@dataclass(frozen=True)
class StartingPoint:
    """`name` goes on the new card; `folder` and `card` are a starting model's, which a `continued` run will replace."""

    name: str
    folder: Path | None = None
    card: Card | None = None
    continued: bool = False

    @classmethod
    def of(cls, start: str | Path, *, continued: bool = False) -> StartingPoint:
        """From `imagenet`, `scratch`, `bundled` or a model folder, which for a `continued` run is its own."""
        if start in ("imagenet", "scratch"):
            return cls(f"imagenet ({IMAGENET_WEIGHTS})" if start == "imagenet" else "scratch")
        folder = bundled.MODEL if start == "bundled" else Path(start)
        card = read_card(folder)
        return cls(card.identity, folder, card, continued)

    @property
    def is_random(self) -> bool:
        """Whether the first weights of the model were random ones."""
        return (self.card.about.get("started_from") if self.continued and self.card else self.name) == "scratch"

    def weights_folder(self, folders: Folders, fold: int) -> Path | None:
        """A continued run goes on from weights that have not seen its held-out labels, if they are still there."""
        if not (self.continued and self.card):
            return self.folder
        own = (folders.validated(self.card), folders.model / f"fold-{fold + 1}")
        return next((folder for folder in own if weights_file(folder, PLACER).is_file()), self.folder)

    def has_learnt_held_out(self, folders: Folders) -> bool:
        """Whether the weights have already seen the labels that they will be validated on."""
        about = self.card.about if self.continued and self.card else {}
        final = about.get("held_out_learnt_after_validation") and self.weights_folder(folders, 0) == self.folder
        return bool(final or about.get("held_out_learnt_before"))
