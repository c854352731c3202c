"""Finds the labelled images that are negatives of the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..core.geometry import Window
from ..files.images import read_radiograph
from ..inference.card import Card
from ..inference.prepared_image import PreparedImage
from .dataset import Example

# An image whose pattern correlates with the mean pattern less than this is a negative. Near zero it is only unlike.
_OPPOSITE = -0.15


def infer_polarity(examples: Sequence[Example], card: Card) -> tuple[Example, ...]:
    """Set `inverted` where no table gives it, by correlating each aligned structure with the mean of all."""
    if all(example.inverted is not None for example in examples):
        return tuple(examples)
    window = Window(card.window.columns // 4, card.window.rows // 4, card.window.span, card.window.centre)
    patterns = np.array([_pattern(example, card, window) for example in examples])
    mean = patterns.sum(axis=0)
    agreement = patterns @ mean / (np.linalg.norm(mean) + 1e-9)
    return tuple(
        replace(example, inverted=bool(value < _OPPOSITE)) if example.inverted is None else example
        for example, value in zip(examples, agreement, strict=True)
    )


def _pattern(example: Example, card: Card, window: Window) -> np.ndarray:
    """The signs of a structure's local contrast, as a unit vector."""
    radiograph = read_radiograph(example.image)
    film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
    pose = card.shapes.pose(example.square_to_learn[: len(card.scheme.landmarks)], mirrored=example.mirrored)
    view = film.view(window, pose, inverted=(film.sign < 0) != bool(example.inverted))[0]
    detail = view - ndimage.gaussian_filter(view, 3)
    pattern = np.tanh(detail / (np.abs(detail).mean() + 1e-9)).ravel()
    return pattern / (np.linalg.norm(pattern) + 1e-9)
