"""The finished model on held-out subjects: its errors, and the calibration of its own estimates of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.geometry import transform
from ..detection.card import Calibration
from ..detection.checks import worst_error
from ..detection.film import Film
from ..detection.locating import locate
from ..detection.model import Model
from ..files.images import read_radiograph
from .dataset import Example


def validate(examples: Sequence[Example], model: Model) -> tuple[Calibration, dict[str, Any]]:
    """Run both stages on each example. Gives the calibration and the card's metrics."""
    count = len(model.scheme.landmarks)
    errors_px, errors_mm, ratios, worst, residuals = [], [], [], [], []
    for example in examples:
        radiograph = read_radiograph(example.image)
        film = Film.of(radiograph.pixels, radiograph.aspect)
        truth = example.points_px[:count] * (1, film.aspect)
        for fit, _ in locate(film, model):
            offsets = fit.points[:count] - truth
            errors = np.linalg.norm(offsets, axis=1)
            if np.nanmean(errors) > 0.25 * fit.pose.width:
                continue
            errors_px.append(np.nanmean(np.linalg.norm(transform(film.to_stored, offsets), axis=1)))
            if spacing_mm := example.spacing_mm or (radiograph.spacing and radiograph.spacing.x_mm):
                errors_mm.append(np.nanmean(errors) * spacing_mm)
            ratios += (errors / fit.pose.width / fit.errors[:count])[np.isfinite(errors)].tolist()
            worst.append(worst_error(fit.errors[:count]))
            residuals.append(model.card.shapes.residual(fit.points[:count], mirrored=fit.pose.mirrored))
            break
    metrics = {
        "held_out": len(examples),
        "found": len(errors_px),
        "mean_error_px": round(float(np.mean(errors_px)), 3) if errors_px else None,
        "mean_error_mm": round(float(np.mean(errors_mm)), 3) if errors_mm else None,
    }
    if not errors_px:
        # Nothing shows that this model works, so everything that it finds is doubtful.
        return Calibration(error_limit=1e-6), metrics
    calibration = Calibration(
        radius_factor=round(float(np.quantile(ratios, 0.9)), 3),
        error_limit=round(_upper_limit(worst, 2.2), 5),
        shape_limit=round(max(_upper_limit(residuals, 3.0), 0.04), 5),
    )
    return calibration, metrics


def _upper_limit(values: Sequence[float], deviations: float) -> float:
    """A high quantile of a log-normal fit, which is steadier on a few images than their own largest values."""
    logs = np.log(np.maximum(values, 1e-6))
    return math.exp(logs.mean() + deviations * max(logs.std(), 0.2))
