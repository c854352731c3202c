"""Self-training: the model so far labels the unlabelled images, and the labels that can be trusted are kept."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Pose
from ...examinations import examination_for
from ...files.images import read_radiograph
from ...files.inputs import Input
from ...inference.locating import as_pair
from ...inference.model import Model
from ...inference.placing import Fit, place, worst_error
from ...inference.prepared_image import PreparedImage
from ...inference.proposals import Proposal
from ...inference.searching import distinct, find, inspect, overlap, survey
from ..companion_tables import structure_count
from .layout import close_up, square_pixels
from .scenes import Instance, Scene, SceneCache
from .validation import read_film

_log = logging.getLogger(__name__)

# Where nobody has counted, a candidate is a structure or a decoy by these shares of a structure's usual logit. A finder
# that has seen two films gave hips over 0.55 of that, and up to 0.33 to the half-dozen decoys of each film.
_SURE_SHARE, _DECOY_SHARE = 0.6, 0.35
# The usual logit is that of this many images' best candidates, within bounds: a finder that is surer than the upper one
# must not take hard cases for decoys, and one that finds nothing must not take its decoys for structures.
_IMAGES_FOR_USUAL, _USUAL_LOGITS = 8, (1.7, 4.0)
# Logits: how far ahead of the runner-up stage 1 must be where someone has counted, and how sure of a side.
_LEAD = 0.5
_SURE_OF_SIDE = 2.0
# Fits with more expected error than this many times the median are rough, or else too poor for stage 2.
_ROUGH, _PRECISE = 2.2, 1.3
# Each holds a full-size image in memory.
_MOST_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class SelfLabelled:
    """Whole films for stage 1 and close-ups for stage 2. `rough_films` fit poorly, as severe disease does.

    `candidates` are all the close-ups, trusted or not, for later rounds to label again. `read` counts the images.
    """

    films: list[Scene]
    close_ups: list[Scene]
    rough_films: list[Scene] = field(default_factory=list)
    candidates: list[Scene] = field(default_factory=list)
    read: int = 0


def label_images(
    inputs: Sequence[Input], model: Model, cache: SceneCache, deadline: float, *, boxes_only: bool, threads: int
) -> SelfLabelled:
    """Label images until `deadline` on the monotonic clock. A manifest's `knees` column says how many each holds.

    With `boxes_only`, stage 2 is not asked: it has not been trained yet.
    """
    films: list[tuple[Scene, float]] = []
    close_ups: list[tuple[Scene, float]] = []
    seen, usual = 0, _usual_logit(inputs, model)
    with ThreadPoolExecutor(min(threads, _MOST_AT_ONCE)) as pool:
        while seen < len(inputs) and time.monotonic() < deadline:
            some = inputs[seen : seen + 4 * _MOST_AT_ONCE]
            for film, near in pool.map(lambda item: _label(item, model, cache, usual, boxes_only), some):
                films += film
                close_ups += near
            seen += len(some)
    typical = np.median([error for scene, error in films or close_ups if scene.instances] or [0.0])
    kept = SelfLabelled(
        [scene for scene, error in films if error <= _ROUGH * typical],
        [scene for scene, error in close_ups if error <= _PRECISE * typical],
        [scene for scene, error in films if error > _ROUGH * typical],
        [scene for scene, _ in close_ups],
        seen,
    )
    _log.info(
        "Looked at %d unlabelled images; trusted %d, and %d close-ups.", seen, len(kept.films), len(kept.close_ups)
    )
    if any(structure_count(item) != 0 for item in inputs[:seen]) and not close_ups:
        _log.warning("Stage 2 gets none of the unlabelled images: stage 1 is not yet sure of a structure or its side.")
    return kept


def _usual_logit(inputs: Sequence[Input], model: Model) -> float:
    best = []
    for item in islice((item for item in inputs if structure_count(item) is None), _IMAGES_FOR_USUAL):
        with suppress(InputError):
            best += [p.score for p in find(read_film(item.path), model)[:1]]
    return float(np.clip(np.median(best or [0.0]), *_USUAL_LOGITS))


def _label(
    item: Input, model: Model, cache: SceneCache, usual: float, boxes_only: bool
) -> tuple[list[tuple[Scene, float]], list[tuple[Scene, float]]]:
    """The whole image, if all of it can be trusted, and its close-ups. Each comes with its worst expected error."""
    try:
        radiograph = read_radiograph(item.path)
    except InputError as error:
        _log.warning("Left out of the unlabelled images: %s", error)
        return [], []
    pixels = square_pixels(radiograph.pixels, radiograph.aspect).astype(np.float32)
    film = PreparedImage.of(pixels)
    chosen, decoys = select_detections(film, model, structure_count(item), usual)
    fits = [_box(p, model) if boxes_only else place(film, model, p) for p in chosen]
    pixels = -pixels if fits and film.has_dark_bone(fits[0].inverted) else pixels
    instances = tuple(
        Instance(fit.pose, fit.points, not model.scheme.sided or fit.side_evidence > _SURE_OF_SIDE) for fit in fits
    )
    errors = [worst_error(fit.errors[: len(model.scheme.landmarks)]) for fit in fits]
    close_ups = [
        (close_up(cache, pixels, instance, model.card.window), error)
        for instance, error in zip(instances, errors, strict=True)
        if instance.side_known
    ]
    return [] if decoys is None else [(cache.whole(pixels, instances, decoys), max(errors, default=0.0))], close_ups


def select_detections(
    film: PreparedImage, model: Model, count: int | None, usual_logit: float
) -> tuple[list[Proposal], tuple[Pose, ...] | None]:
    """The sure structures on a film, and the decoys beside them: None if the rest may hold another structure."""
    candidates = survey(film, model)
    if count == 0:
        return [], tuple(candidate.pose for candidate in candidates)
    found = distinct([p for candidate in candidates if (p := inspect(film, model, candidate))])
    if count is None:
        chosen = [p for p in found if p.score > _SURE_SHARE * usual_logit]
        clear = bool(chosen) and all(p.score < _DECOY_SHARE * usual_logit for p in found[len(chosen) :])
    else:
        clear = len(found) >= count and all(found[count - 1].score - p.score >= _LEAD for p in found[count:])
        chosen = found[:count] if clear else []
    decoys = tuple(c.pose for c in candidates if not any(overlap(c.pose, p.pose) for p in chosen))
    return as_pair(chosen, -math.inf) if examination_for(model.scheme).paired else chosen, decoys if clear else None


def _box(proposal: Proposal, model: Model) -> Fit:
    count = len(model.scheme.names)
    points, errors = np.full((count, 2), np.nan), np.ones(count)
    return Fit(points, errors, proposal.pose, proposal.inverted > 0, proposal.replaced, abs(proposal.mirrored))
