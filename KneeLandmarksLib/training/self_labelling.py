"""Self-training: the model so far labels the unlabelled images, and the labels that can be trusted are kept."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Pose
from ..examinations import examination_for
from ..files.images import read_radiograph
from ..files.inputs import Input
from ..inference.finding import distinct, inspect, overlap, survey
from ..inference.locating import as_pair
from ..inference.model import Model
from ..inference.placing import Fit, place, worst_error
from ..inference.prepared_image import PreparedImage
from ..inference.proposals import Proposal
from .layout import close_up, square_pixels
from .scenes import Instance, Scene, SceneCache

_log = logging.getLogger(__name__)

# Logits: how sure stage 1 must be when nobody has counted, and how far ahead of the runner-up when someone has.
_SURE = 1.0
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
    seen = 0
    with ThreadPoolExecutor(min(threads, _MOST_AT_ONCE)) as pool:
        while seen < len(inputs) and time.monotonic() < deadline:
            some = inputs[seen : seen + 4 * _MOST_AT_ONCE]
            for film, near in filter(None, pool.map(lambda item: _label(item, model, cache, boxes_only), some)):
                films.append(film)
                close_ups += near
            seen += len(some)
    typical = np.median([error for scene, error in films if scene.instances] or [0.0])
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
    return kept


def _label(
    item: Input, model: Model, cache: SceneCache, boxes_only: bool
) -> tuple[tuple[Scene, float], list[tuple[Scene, float]]] | None:
    """An image and its close-ups, each with its worst expected error. None if the model's view cannot be trusted."""
    try:
        radiograph = read_radiograph(item.path)
    except InputError as error:
        _log.warning("Left out of the unlabelled images: %s", error)
        return None
    pixels = square_pixels(radiograph.pixels, radiograph.aspect).astype(np.float32)
    film, count = PreparedImage.of(pixels), item.columns.get("knees", "").strip()
    judged = select_detections(film, model, int(count) if count.isdigit() else None)
    if judged is None:
        return None
    chosen, decoys = judged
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
    return (cache.whole(pixels, instances, decoys), max(errors, default=0.0)), close_ups


def select_detections(
    film: PreparedImage, model: Model, count: int | None
) -> tuple[list[Proposal], tuple[Pose, ...]] | None:
    """The structures on a film and the decoys beside them, or None if the model's view of it cannot be trusted."""
    candidates = survey(film, model)
    if count == 0:
        return [], tuple(candidate.pose for candidate in candidates)
    found = distinct([p for candidate in candidates if (p := inspect(film, model, candidate))])
    if count is None:
        chosen = [p for p in found if p.score > _SURE]
        if not chosen or any(-_SURE < p.score <= _SURE for p in found):
            return None
    else:
        chosen = found[:count]
        if len(chosen) < count or any(chosen[-1].score - p.score < _LEAD for p in found[count:]):
            return None
    # Without a count, a rejected candidate may be a structure after all.
    decoys = [c.pose for c in candidates if count and not any(overlap(c.pose, p.pose) for p in chosen)]
    return as_pair(chosen, -math.inf) if examination_for(model.scheme).paired else chosen, tuple(decoys)


def _box(proposal: Proposal, model: Model) -> Fit:
    count = len(model.scheme.names)
    points, errors = np.full((count, 2), np.nan), np.ones(count)
    return Fit(points, errors, proposal.pose, proposal.inverted > 0, proposal.replaced, abs(proposal.mirrored))
