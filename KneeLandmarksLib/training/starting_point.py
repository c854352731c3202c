"""What a run starts from, and what it inherits if that is a model of the same landmarks."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import bundled
from ..core.geometry import transform
from ..core.scheme import Scheme
from ..files.images import read_radiograph
from ..inference.card import Card, read_card
from ..inference.model import Model
from ..inference.placing import place
from ..inference.prepared_image import PreparedImage
from ..inference.proposals import Proposal
from .dataset import Example
from .networks import IMAGENET_WEIGHTS, ResNetPlacer
from .recipe import Recipe
from .stages import Stages

# At the full rate, a few labels would wipe out what the model learnt from thousands.
_FINE_TUNING_RATE_FACTOR = 0.1


@dataclass(frozen=True)
class StartingPoint:
    """The weights that a run starts from. `name` goes on the new card; `folder` and `card` are a starting model's."""

    name: str
    folder: Path | None = None
    card: Card | None = None

    @classmethod
    def of(cls, start: str | Path) -> StartingPoint:
        """From `imagenet`, `scratch`, `bundled` or a model folder."""
        if start in ("imagenet", "scratch"):
            return cls(f"imagenet ({IMAGENET_WEIGHTS})" if start == "imagenet" else "scratch")
        folder = bundled.MODEL if start == "bundled" else Path(start)
        card = read_card(folder)
        return cls(card.identity, folder, card)

    def load_into(self, stages: Stages, scheme: Scheme, *, freeze_stem: bool) -> None:
        """Give random networks their starting weights. A random stem is never frozen."""
        if freeze_stem and self.name != "scratch" and isinstance(stages.placer, ResNetPlacer):
            stages.placer.encoder.freeze_stem()
        if self.folder:
            stages.load_model(self.folder, scheme)
        elif self.name != "scratch":
            stages.load_imagenet()

    def card_to_fine_tune(self, scheme: Scheme) -> Card | None:
        """The starting model's card, if a run on this scheme is a fine-tuning of it."""
        same = self.card and (self.card.scheme.landmarks, self.card.scheme.sided) == (scheme.landmarks, scheme.sided)
        return self.card if same and not scheme.outline else None


def for_fine_tuning(recipe: Recipe) -> Recipe:
    """The recipe with its learning rates lowered for fine-tuning."""
    phases = (
        replace(phase, rate=(_FINE_TUNING_RATE_FACTOR * phase.rate[0], _FINE_TUNING_RATE_FACTOR * phase.rate[1]))
        for phase in recipe.phase
    )
    return replace(recipe, phase=tuple(phases))


def with_outline(example: Example, model: Model) -> Example:
    """The example with the model's own outline added, so that a fine-tuned model still measures joint space."""
    if not model.scheme.outline:
        return example
    radiograph = read_radiograph(example.image)
    film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
    pose = model.card.shapes.pose(example.square_px, mirrored=example.mirrored)
    fit = place(film, model, Proposal(pose, math.inf, mirrored=math.inf, inverted=0.0, replaced=-math.inf))
    outline_px = transform(film.to_stored, fit.points[len(example.points_px) :])
    points_px = np.concatenate([example.points_px, outline_px])
    return replace(example, points_px=points_px, inverted=film.has_dark_bone(fit.inverted))
