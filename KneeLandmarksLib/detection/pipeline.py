"""A radiograph in, checked and measured knees out. The panel, the command line and the API all come through here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.geometry import transform
from ..core.knee import Knee, Reason
from ..core.radiograph import Radiograph, Side
from ..measurement.measure import measure_knee
from .checks import decide_side, doubt_of, fit_reasons
from .film import Film
from .finding import overlap
from .locating import locate, locate_at
from .model import Model
from .placing import Fit

_SMALLEST_SIDE_PX = 16


def detect_knees(
    radiograph: Radiograph, model: Model, *, side: Side | None = None, near_px: tuple[float, float] | None = None
) -> list[Knee]:
    """Find, landmark, check and measure every frontal knee, in order from the left of the image.

    `side` is the user's word, and overrides the file's. Neither applies to a film that shows a right and a left.
    With `near_px` (x, y), the one knee at that point is landmarked, even if stage 1 does not see it.
    """
    if side not in (None, "left", "right"):
        raise InputError(f"side must be 'left' or 'right'; got {side!r}.")
    if min(radiograph.pixels.shape) < _SMALLEST_SIDE_PX:
        return []
    film = Film.of(radiograph.pixels, radiograph.aspect)
    located = neighbours = locate(film, model) if np.ptp(film.thumbnail) > 0 else []
    if near_px is not None:
        point = np.array([near_px[0], near_px[1] * film.aspect])
        if not film.depth(point) >= 0:
            raise InputError("That point lies outside the image.")
        located = [locate_at(film, model, *point)]
    bilateral = len({fit.pose.mirrored for fit, _ in located + neighbours}) > 1
    stated = None if bilateral else side or radiograph.side
    knees = []
    for fit, score in located:
        others = [other for other, _ in neighbours if model.scheme.is_knee and not overlap(fit.pose, other.pose)]
        found_side, reasons = decide_side(fit, stated, radiograph, others) if model.scheme.sided else (None, [])
        knees.append(_knee(fit, score, found_side, reasons, film, radiograph, model))
    return knees


def _knee(
    fit: Fit,
    score: float,
    side: Side | None,
    side_reasons: list[Reason],
    film: Film,
    radiograph: Radiograph,
    model: Model,
) -> Knee:
    card, count = model.card, len(model.scheme.landmarks)
    points_px = transform(film.to_stored, fit.points)
    knee = Knee(
        card.scheme,
        side,
        points_px[:count],
        uncertainty_px=fit.errors[:count] * fit.pose.width * card.calibration.radius_factor / min(film.aspect, 1),
        outline_px=points_px[count:] if card.scheme.outline else None,
        spacing=radiograph.spacing,
        doubt=doubt_of(fit, card),
        reasons=(*fit_reasons(fit, score, film, radiograph, card), *side_reasons),
    )
    if not card.scheme.is_knee:
        return knee
    if film.has_dark_bone(fit.inverted):
        pixels = radiograph.pixels
        radiograph = replace(radiograph, pixels=-pixels if pixels.dtype.kind == "f" else ~pixels)
    return measure_knee(knee, radiograph)
