"""A model on held-out subjects: its errors, and the calibration of its own estimates of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.geometry import Floats, transform
from ..examinations import examination_for
from ..files.images import read_radiograph
from ..inference.card import Calibration
from ..inference.locating import locate
from ..inference.model import Model
from ..inference.placing import worst_error
from ..inference.prepared_image import PreparedImage
from .dataset import Example

# A fit whose points lie further off than this many widths, on average, is of something else or of the wrong side.
_LARGEST_MEAN_ERROR = 0.25
# A fit whose 90 % radius is over this many widths is doubtful, even if that is usual for a poor model.
_WIDEST_RADIUS = 0.04
# Fewer held-out fits than this say less about the limits than the starting model's calibration does.
_FITS_TO_RECALIBRATE = 20


@dataclass(frozen=True, eq=False)
class ValidationFit:
    """A fit of a held-out example. `errors` and `expected` are in widths; `errors` is NaN where there is no label."""

    example: Example
    points_px: Floats
    errors_px: Floats
    errors_mm: Floats | None
    errors: Floats
    expected: Floats
    residual: float
    score: float


def validate_example(example: Example, model: Model) -> ValidationFit | None:
    """Run both stages on a held-out example. None if it is missed."""
    count = len(model.scheme.landmarks)
    radiograph = read_radiograph(example.image)
    film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
    for fit, score in locate(film, model, paired=examination_for(model.scheme).paired):
        points, points_px = fit.points[:count], transform(film.to_stored, fit.points[:count])
        errors = np.linalg.norm(points - example.square_px[:count], axis=1)
        if np.nanmean(errors) < _LARGEST_MEAN_ERROR * fit.pose.width:
            return ValidationFit(
                example,
                points_px,
                np.linalg.norm(points_px - example.points_px[:count], axis=1),
                errors * example.spacing_mm if example.spacing_mm else None,
                errors / fit.pose.width,
                fit.errors[:count],
                model.card.shapes.residual(points, mirrored=fit.pose.mirrored),
                score,
            )
    return None


def metrics_of(found: Sequence[ValidationFit], held_out: int) -> dict[str, Any]:
    """The card's figures. The means are over what was found."""
    in_mm = [each.errors_mm for each in found if each.errors_mm is not None]
    return {
        "held_out": held_out,
        "found": len(found),
        "mean_error_px": round(float(np.nanmean([each.errors_px for each in found])), 3) if found else None,
        "mean_error_mm": round(float(np.nanmean(in_mm)), 3) if in_mm and len(in_mm) == len(found) else None,
    }


def calibrate(found: Sequence[ValidationFit], inherited: Calibration | None = None) -> Calibration:
    """Limits and the radius factor from held-out fits. With no fits, every result will be `review`.

    A fine-tuned model keeps the `inherited` limits, and at least that radius, unless it has many fits of its own.
    """
    if not found:
        return Calibration(error_limit=1e-6)
    radius_factor = round(float(np.nanquantile([each.errors / each.expected for each in found], 0.9)), 3)
    if inherited and len(found) < _FITS_TO_RECALIBRATE:
        return replace(inherited, radius_factor=max(radius_factor, inherited.radius_factor))
    unusual = _upper_limit([worst_error(each.expected) for each in found], 2.2)
    return Calibration(
        radius_factor=radius_factor,
        error_limit=round(min(unusual, _WIDEST_RADIUS / radius_factor), 5),
        shape_limit=round(max(_upper_limit([each.residual for each in found], 3.0), 0.04), 5),
        sure_score=round(float(np.median([each.score for each in found])) / 2, 2),
    )


def _upper_limit(values: Sequence[float], deviations: float) -> float:
    """A high quantile of a log-normal fit, which is steadier on a few images than their own largest values."""
    logs = np.log(np.maximum(values, 1e-6))
    return math.exp(logs.mean() + deviations * max(logs.std(), 0.2))
