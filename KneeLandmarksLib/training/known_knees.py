"""The labelled structures as a finished model sees them: which of its fits each belongs to, and what that adds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.geometry import Floats, transform
from ..files.images import read_radiograph
from ..inference.locating import locate
from ..inference.model import Model
from ..inference.placing import Fit, place
from ..inference.prepared_image import PreparedImage
from ..inference.proposals import Proposal
from .dataset import Example
from .layout import by_image

# If fewer than half of this many labelled images show a knee, the others are not read.
_TRIED_FIRST = 8
# Points far up or down a leg may lie as near to the other knee. Then the stated side decides.
_OTHER_SIDE_FACTOR = 1.3


@dataclass(frozen=True, eq=False)
class Match:
    """A labelled structure, with its polarity, and the model's fit of the knee that it lies on."""

    example: Example
    fit: Fit

    @property
    def labels(self) -> Floats:
        """The labels in the knee's unit frame."""
        return self.fit.pose.to_unit(self.example.square_px)


def match_knees(examples: Sequence[Example], model: Model, *, sided: bool) -> dict[Example, Match]:
    """The nearest knee to each example whose image has one. Empty if most have none."""
    groups, matches, with_knees = by_image(examples), {}, 0
    for count, index in enumerate(np.random.default_rng(0).permutation(len(groups)), 1):
        film = _film(groups[index][0])
        fits = [fit for fit, _ in locate(film, model, paired=True)]
        with_knees += bool(fits)
        for example in groups[index] if fits else ():
            fit = _nearest(example, fits, sided)
            matches[example] = Match(replace(example, inverted=film.has_dark_bone(fit.inverted)), fit)
        if count in (_TRIED_FIRST, len(groups)) and 2 * with_knees < count:
            return {}
    return {example: matches[example] for example in examples if example in matches}


def _nearest(example: Example, fits: Sequence[Fit], sided: bool) -> Fit:
    def distance(fit: Fit) -> float:
        widths = float(np.linalg.norm(np.nanmean(fit.pose.to_unit(example.square_px), axis=0)))
        return widths * (_OTHER_SIDE_FACTOR if sided and fit.pose.mirrored != example.mirrored else 1.0)

    return min(fits, key=distance)


def completed(example: Example, model: Model, fit: Fit | None = None) -> Example:
    """An example of the model's scheme, with the model's own points to learn where it has no label.

    That is how a fine-tuned model keeps its outline, and so its joint-space widths. Without a `fit`, the labels say
    where the structure is.
    """
    if np.isfinite(example.points_px).all():
        return example
    if fit is None:
        film = _film(example)
        pose = model.card.shapes.pose(example.square_px[: model.card.core_count], mirrored=example.mirrored)
        fit = place(film, model, Proposal(pose, math.inf, mirrored=math.inf, inverted=0.0, replaced=-math.inf))
        example = replace(example, inverted=film.has_dark_bone(fit.inverted))
    own_px = transform(np.diag([1, 1 / example.aspect, 1]), fit.points)
    return replace(example, taught_px=np.where(np.isnan(example.points_px), own_px, example.points_px))


def _film(example: Example) -> PreparedImage:
    radiograph = read_radiograph(example.image)
    return PreparedImage.of(radiograph.pixels, radiograph.aspect)
