"""A model on held-out subjects: its fits and their errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.metrics import RMSEMetric

from ..core.geometry import Floats
from ..examinations import examination_for
from ..files.images import read_radiograph
from ..inference.locating import locate
from ..inference.looks import Look, PatchNetwork, Sighting, sight
from ..inference.model import Model
from ..inference.placing import Fit
from ..inference.prepared_image import PreparedImage
from .dataset import Example

# A fit whose points lie further off than this many widths, on average, is of something else or of the wrong side.
_LARGEST_MEAN_ERROR = 0.25


@dataclass(frozen=True, eq=False)
class ValidationFit:
    """The first `count` points of a fit, beside those of a held-out example. Errors are NaN where it has no label.

    `score` is stage 1's logit, and `sighting` what a look that is on trial saw.
    """

    example: Example
    fit: Fit
    count: int
    score: float = 0.0
    sighting: Sighting | None = None

    @property
    def points(self) -> Floats:
        """The fit's points, in square pixels."""
        return self.fit.points[: self.count]

    @property
    def labels(self) -> Floats:
        """The labels, in square pixels."""
        return self.example.square_px[: self.count]

    @property
    def points_px(self) -> Floats:
        """The fit's points in the image as it is stored."""
        return self.points / (1, self.example.aspect)

    @property
    def errors(self) -> Floats:
        """In widths of the structure, as the fit's `expected` errors are."""
        return np.linalg.norm(self.points - self.labels, axis=1) / self.fit.pose.width

    @property
    def expected(self) -> Floats:
        """The errors that the model expects."""
        return self.fit.errors[: self.count]

    @property
    def errors_px(self) -> Floats:
        """In the image's own pixels."""
        return np.linalg.norm(self.points_px - self.example.points_px[: self.count], axis=1)

    @property
    def errors_mm(self) -> Floats | None:
        """None without a pixel size."""
        return self.errors * self.fit.pose.width * self.example.spacing_mm if self.example.spacing_mm else None


def validate_example(
    example: Example, model: Model, on_trial: tuple[Look, PatchNetwork] | None = None
) -> ValidationFit | None:
    """Run the model on a held-out example, and then any look that is on trial. None if it is missed."""
    count = model.card.core_count
    radiograph = read_radiograph(example.image)
    film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
    for fit, score in locate(film, model, paired=examination_for(model.scheme).paired):
        if np.nanmean(ValidationFit(example, fit, count).errors) < _LARGEST_MEAN_ERROR:
            seen = on_trial and sight(film, fit.pose, fit.inverted, fit.pose.to_unit(fit.points[:count]), *on_trial)
            return ValidationFit(example, fit, count, score, seen)
    return None


def metrics_of(found: Sequence[ValidationFit], held_out: int) -> dict[str, Any]:
    """The card's figures. The means are over what was found."""
    in_mm = [errors for each in found if (errors := each.errors_mm) is not None]
    return {
        "held_out": held_out,
        "found": len(found),
        "mean_error_px": round(float(np.nanmean([each.errors_px for each in found])), 3) if found else None,
        "mean_error_mm": round(float(np.nanmean(in_mm)), 3) if in_mm and len(in_mm) == len(found) else None,
        "rmse_px": _rmse_px(found) if found else None,
    }


def _rmse_px(found: Sequence[ValidationFit]) -> float:
    """MONAI's root mean square error of a structure's coordinates, averaged over the structures."""
    metric = RMSEMetric()
    for each in found:
        labels_px = each.example.points_px[: each.count]
        labelled = np.isfinite(labels_px).all(axis=1)
        metric(*(torch.from_numpy(points[labelled])[None] for points in (each.points_px, labels_px)))
    return round(float(metric.aggregate()), 3)  # type: ignore[arg-type]
