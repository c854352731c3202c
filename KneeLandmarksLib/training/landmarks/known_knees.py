"""The labelled structures as a finished model sees them: which of its fits each belongs to, and what that adds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.geometry import transform
from ...inference.model import Model
from ...inference.placing import Fit, place
from ...inference.proposals import Proposal
from .dataset import LabelledPoints
from .layout import by_image
from .validation import LabelledFit, fits_on, read_film

# If fewer than half of this many labelled images show a knee, the others are not read.
_TRIED_FIRST = 8
# Points far up or down a leg may lie as near to the other knee. Then the stated side decides.
_OTHER_SIDE_FACTOR = 1.3


def match_knees(examples: Sequence[LabelledPoints], model: Model, *, sided: bool) -> dict[LabelledPoints, LabelledFit]:
    """The nearest knee to each example whose image has one, and so its polarity. Empty if most have none."""
    groups, matches, with_knees = by_image(examples), {}, 0
    for count, index in enumerate(np.random.default_rng(0).permutation(len(groups)), 1):
        film = read_film(groups[index][0].image)
        fits = [fit for fit, _ in fits_on(film, model)]
        with_knees += bool(fits)
        for example in groups[index] if fits else ():
            fit = _nearest(example, fits, sided)
            matches[example] = LabelledFit(replace(example, inverted=film.has_dark_bone(fit.inverted)), fit)
        if count in (_TRIED_FIRST, len(groups)) and 2 * with_knees < count:
            return {}
    return {example: matches[example] for example in examples if example in matches}


def _nearest(example: LabelledPoints, fits: Sequence[Fit], sided: bool) -> Fit:
    def distance(fit: Fit) -> float:
        widths = float(np.linalg.norm(np.nanmean(fit.pose.to_unit(example.square_px), axis=0)))
        return widths * (_OTHER_SIDE_FACTOR if sided and fit.pose.mirrored != example.mirrored else 1.0)

    return min(fits, key=distance)


def completed(example: LabelledPoints, model: Model, fit: Fit | None = None) -> LabelledPoints:
    """An example of the model's scheme, with the model's own points to learn where it has no label.

    That is how a fine-tuned model keeps its outline, and so its joint-space widths. Without a `fit`, the labels say
    where the structure is.
    """
    if np.isfinite(example.points_px).all():
        return example
    if fit is None:
        film = read_film(example.image)
        pose = model.card.shapes.pose(example.square_px[: model.card.core_count], mirrored=example.mirrored)
        fit = place(film, model, Proposal(pose, math.inf, mirrored=math.inf, inverted=0.0, replaced=-math.inf))
        example = replace(example, inverted=film.has_dark_bone(fit.inverted))
    own_px = transform(np.diag([1, 1 / example.aspect, 1]), fit.points)
    return replace(example, taught_px=np.where(np.isnan(example.points_px), own_px, example.points_px))
