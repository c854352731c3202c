"""How steady a model's landmarks are when a film is turned and re-toned. That can be measured without labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats, Pose, Window, transform
from ...core.sampling import sample
from ...inference.model import Model
from ...inference.placing import doubt_of, run_stage_2
from ...inference.prepared_image import PreparedImage
from ...inference.proposals import Proposal
from ..recipe import Appearance, Jitter
from ..transforms.appearance import vary_appearance
from ..transforms.crops import misplace
from .example import JointExample

_RETAKES = 6
_RETAKE = Window(320, 320, 1.9)
# The film is turned, and the first guess at the knee is as far off as stage 1 leaves it.
_TURN_DEG, _FIRST_GUESS = 8.0, Jitter(turn_deg=2.0, scale=0.025, stretch=0.0, shear=0.0, shift=0.015)
_TONES = Appearance(gamma_share=1.0, equalising_share=0.15)
# A logit that leaves stage 2 nothing to decide.
_SURE = 20.0


@dataclass(frozen=True, eq=False)
class Steadiness:
    """What a model does on the retakes of each of K knees. Lengths are in plateau widths.

    `points` (K, 16, 2) are its mean landmarks in the knee's own frame, `movements` (K,) their mean distance from those
    on one retake, and `doubts` (K,) its mean doubt.
    """

    points: Floats
    movements: Floats
    doubts: Floats


def steadiness_of(model: Model, knees: Sequence[JointExample]) -> Steadiness:
    """Fit each knee on several retakes, which are the same for every model."""
    retakes = [
        [_fit_retake(model, knee, (number, take)) for take in range(_RETAKES)] for number, knee in enumerate(knees)
    ]
    points, doubts = (np.array([[each[part] for each in own] for own in retakes]) for part in (0, 1))
    means = points.mean(axis=1)
    return Steadiness(means, np.linalg.norm(points - means[:, None], axis=-1).mean(axis=(1, 2)), doubts.mean(axis=1))


def _fit_retake(model: Model, knee: JointExample, seed: tuple[int, int]) -> tuple[Floats, float]:
    rng = np.random.default_rng(seed)
    to_unit = Pose(0, 0, 1, math.radians(rng.uniform(-_TURN_DEG, _TURN_DEG))).unit_to_image @ _RETAKE.pixel_to_unit
    view = sample(knee.stored.greys, knee.unit_to_image @ to_unit, _RETAKE.shape)
    film = PreparedImage.of(vary_appearance(view, rng, _TONES, coarsest=1.5))
    guess = Pose(0, 0, 1).moved(np.linalg.inv(to_unit) @ misplace(_FIRST_GUESS, rng))
    fit = run_stage_2(film, model, Proposal(guess, 0.0, -_SURE, -_SURE * film.sign, -_SURE))
    return transform(to_unit, fit.points[: model.card.core_count]), doubt_of(fit, model.card)
