"""Whether a model gets a last look at its landmarks, and how far that look is trusted."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.geometry import Floats, transform
from ...inference.card import Card
from ...inference.looks import Look, Sighting, weigh
from .dataset import LabelledPoints
from .look import PATCH_PX
from .point_regression import mean_with_prior
from .validation import LabelledFit

_log = logging.getLogger(__name__)

# A look has more to see only if the images have this many times the pixels that stage 2 gets across a structure.
_FINER = 1.5
_FEWEST_HELD_OUT = 2
_SOFTNESSES = np.geomspace(1 / 16, 8, 15)
# With few held-out points the best softness is mostly chance, so each doubling away from the usual one must gain this
# share of the error, over the root of their number.
_USUAL_SOFTNESS, _COST_OF_DOUBLING = 0.35, 0.12
# What the other points say of a point's errors counts as this many of its own labels.
_POOLED_LABELS = 8
# The look is kept if it lowers the mean error by this share, and by this many standard errors.
_LEAST_GAIN, _LEAST_STANDARD_ERRORS = 0.01, 1.0


def planned_look(card: Card, zoom: float) -> Look:
    """A look at every landmark, `zoom` times as fine as stage 2. Its spreads are only known after validation."""
    count, span = card.core_count, round(PATCH_PX * card.window.span / card.window.columns / zoom, 4)
    return Look(card.scheme.landmarks[:count], PATCH_PX, (span,) * count, (0.0,) * count)


def why_no_look(card: Card, examples: Sequence[LabelledPoints], held_out: int) -> str:
    """Why a look is not worth its training time. Empty if it is."""
    widths = [card.shapes.pose(e.square_to_learn[: card.core_count], mirrored=e.mirrored).width for e in examples]
    if np.median(widths) < _FINER * card.window.columns / card.window.span:
        return "stage 2 already sees the images at nearly their full resolution"
    return "too few labels are held out to show whether it helps" if held_out < _FEWEST_HELD_OUT else ""


def best_softness(guesses: Floats, sightings: Sequence[Sighting], labels: Floats, look: Look) -> float:
    """The softness that suits held-out structures, given their guesses and labels (S, N, 2), which may have NaN."""
    count = np.isfinite(labels[..., 0]).sum()
    if not count:
        return _USUAL_SOFTNESS
    errors = [np.nanmean(_errors(guesses, sightings, labels, replace(look, softness=each))) for each in _SOFTNESSES]
    costs = _COST_OF_DOUBLING * np.abs(np.log2(_SOFTNESSES / _USUAL_SOFTNESS)) / np.sqrt(count)
    return round(float(_SOFTNESSES[np.argmin(errors * (1 + costs))]), 3)


def choose_look(look: Look, found: Sequence[LabelledFit]) -> tuple[Look | None, list[LabelledFit]]:
    """The look at those points that it helps, if it helps, and the held-out fits as they are with it."""
    sightings = [each.sighting for each in found if each.sighting]
    if len(sightings) < _FEWEST_HELD_OUT:
        return None, list(found)
    guesses = np.array([each.fit.pose.to_unit(each.points) for each in found])
    labels = np.array([each.unit_labels for each in found])
    before = np.linalg.norm(guesses - labels, axis=2)
    squares = mean_with_prior(before**2, np.nanmean(before**2), _POOLED_LABELS)
    look = replace(look, spreads=(*np.sqrt(squares / 2).round(5).tolist(),))
    look = replace(look, softness=best_softness(guesses, sightings, labels, look))
    gains = before - _errors(guesses, sightings, labels, look)
    gain, by_structure = np.nanmean(gains), np.nanmean(gains, axis=1)
    chance = _LEAST_STANDARD_ERRORS * by_structure.std(ddof=1) / np.sqrt(len(found))
    if gain < max(_LEAST_GAIN * np.nanmean(before), chance):
        _log.info("The last look does not clearly help on the held-out labels, and is left out.")
        return None, list(found)
    helped = mean_with_prior(gains, gain, _POOLED_LABELS) > 0
    _log.info("The last look lowers the held-out error by %.0f %%.", 100 * gain / np.nanmean(before))
    fits = []
    for each, guess, seen in zip(found, guesses, sightings, strict=True):
        points = np.where(helped[:, None], weigh(guess, seen, look)[0], guess)
        fits.append(replace(each, fit=replace(each.fit, points=transform(each.fit.pose.unit_to_image, points))))
    names, spans, spreads = (
        tuple(np.array(each)[helped].tolist()) for each in (look.landmarks, look.spans, look.spreads)
    )
    return replace(look, landmarks=names, spans=spans, spreads=spreads), fits


def _errors(guesses: Floats, sightings: Sequence[Sighting], labels: Floats, look: Look) -> Floats:
    points = [weigh(guess, seen, look)[0] for guess, seen in zip(guesses, sightings, strict=True)]
    return np.linalg.norm(points - labels, axis=2)
