"""The weights that a run starts from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from .. import bundled
from ..core.scheme import Scheme
from ..inference.card import Card, read_card
from ..inference.networks import FINDER, PLACER, weights_file
from .networks import IMAGENET_WEIGHTS, ResNetPlacer
from .stages import Stages

# In a run's checkpoints: the networks as they were validated, before they learnt the held-out labels.
VALIDATED = Path("checkpoints", "validated")


@dataclass(frozen=True)
class StartingPoint:
    """`name` goes on the new card; `folder` and `card` are a starting model's.

    A `continued` run starts from the model that it will replace. It `has_learnt_held_out` if its weights have already
    seen the labels that it will be validated on.
    """

    name: str
    folder: Path | None = None
    card: Card | None = None
    continued: bool = False
    has_learnt_held_out: bool = False

    @classmethod
    def of(cls, start: str | Path) -> StartingPoint:
        """From `imagenet`, `scratch`, `bundled` or a model folder."""
        if start in ("imagenet", "scratch"):
            return cls(f"imagenet ({IMAGENET_WEIGHTS})" if start == "imagenet" else "scratch")
        folder = bundled.MODEL if start == "bundled" else Path(start)
        card = read_card(folder)
        return cls(card.identity, folder, card)

    @classmethod
    def continuing(cls, folder: Path) -> StartingPoint:
        """From the finished model in the run's own folder."""
        start = replace(cls.of(folder), continued=True)
        assert start.card
        learnt = start.card.about.get("held_out_learnt_after_validation") and start._weights(0) == folder
        return replace(start, has_learnt_held_out=bool(learnt or start.card.about.get("held_out_learnt_before")))

    def load_into(self, stages: Stages, scheme: Scheme, *, freeze_stem: bool, fold: int = 0) -> None:
        """Give random networks their starting weights. A random stem is never frozen."""
        origin = self.card.about.get("started_from") if self.continued and self.card else self.name
        if freeze_stem and origin != "scratch" and isinstance(stages.placer, ResNetPlacer):
            stages.placer.encoder.freeze_stem()
        if self.card:
            stages.load_model(self._weights(fold), only_encoders=self.card.with_added(None).scheme != scheme)
        elif self.name != "scratch":
            stages.load_imagenet()

    def _weights(self, fold: int) -> Path:
        """A continued run goes on from weights that have not seen its held-out labels, if they are still there."""
        assert self.folder
        assert self.card
        if not self.continued:
            return self.folder
        validated = [self.folder / VALIDATED] if self.card.about.get("held_out_learnt_after_validation") else []
        folders = [*validated, self.folder / f"fold-{fold + 1}"]
        return next((f for f in folders if all(weights_file(f, n).is_file() for n in (FINDER, PLACER))), self.folder)
