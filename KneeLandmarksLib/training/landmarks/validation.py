"""A model on labelled structures: its fits, their errors, and whether they show that its run has failed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.metrics import RMSEMetric

from ...core.geometry import Floats
from ...examinations import examination_for
from ...files.images import read_radiograph
from ...inference.locating import locate
from ...inference.looks import Look, PatchNetwork, Sighting, sight
from ...inference.model import Model
from ...inference.placing import Fit
from ...inference.prepared_image import PreparedImage
from ..recipe import Recipe
from ..runner.task import Fold
from .dataset import LabelledPoints

# A fit whose points lie further off than this many widths, on average, is of something else or of the wrong side.
_LARGEST_MEAN_ERROR = 0.25
# In widths. A typical held-out error beyond this is no better than the mean shape, laid on by eye.
_USELESS_ERROR = 0.08
# No network here works after fewer steps than this, and none is done with less than this share of its recipe's.
_FEWEST_STEPS, _LEAST_SHARE = 300, 0.5


@dataclass(frozen=True, eq=False)
class LabelledFit:
    """A model's fit of a labelled structure. With `count`, only so many first points are compared.

    `score` is stage 1's logit, and `sighting` what a look on trial saw. Errors are NaN where there is no label.
    """

    example: LabelledPoints
    fit: Fit
    count: int | None = None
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
    def unit_labels(self) -> Floats:
        """The labels in the fit's unit frame."""
        return self.fit.pose.to_unit(self.labels)

    @property
    def points_px(self) -> Floats:
        """The fit's points in the image as it is stored."""
        return self.points / (1, self.example.aspect)

    @property
    def errors(self) -> Floats:
        """Each point's error in widths of the structure, the unit of the fit's `expected` errors."""
        return np.linalg.norm(self.points - self.labels, axis=1) / self.fit.pose.width

    @property
    def expected(self) -> Floats:
        """The errors that the model expects."""
        return self.fit.errors[: self.count]

    @property
    def errors_px(self) -> Floats:
        """Each point's error in the image's own pixels."""
        return np.linalg.norm(self.points_px - self.example.points_px[: self.count], axis=1)

    @property
    def errors_mm(self) -> Floats | None:
        """Each point's error in millimetres. None without a pixel size."""
        return self.errors * self.fit.pose.width * self.example.spacing_mm if self.example.spacing_mm else None


def read_film(image: Path) -> PreparedImage:
    """An image file as detection sees it."""
    radiograph = read_radiograph(image)
    return PreparedImage.of(radiograph.pixels, radiograph.aspect)


def fits_on(film: PreparedImage, model: Model) -> list[tuple[Fit, float]]:
    """The structures that detection would find, with stage 1's logits."""
    return list(locate(film, model, paired=examination_for(model.scheme).paired))


def validate_example(
    example: LabelledPoints, model: Model, on_trial: tuple[Look, PatchNetwork] | None = None
) -> LabelledFit | None:
    """Run the model on a held-out example, and then any look that is on trial. None if it is missed."""
    count, film = model.card.core_count, read_film(example.image)
    for fit, score in fits_on(film, model):
        if np.nanmean(LabelledFit(example, fit, count).errors) < _LARGEST_MEAN_ERROR:
            seen = on_trial and sight(film, fit.pose, fit.inverted, fit.pose.to_unit(fit.points[:count]), *on_trial)
            return LabelledFit(example, fit, count, score, seen)
    return None


def metrics_of(found: Sequence[LabelledFit], held_out: int) -> dict[str, Any]:
    """The held-out figures for a model's card. The means are over the structures that were found."""
    in_mm = [errors for each in found if (errors := each.errors_mm) is not None]
    return {
        "held_out": held_out,
        "found": len(found),
        "mean_error_px": round(float(np.nanmean([each.errors_px for each in found])), 3) if found else None,
        "mean_error_mm": round(float(np.nanmean(in_mm)), 3) if in_mm and len(in_mm) == len(found) else None,
        "rmse_px": _rmse_px(found) if found else None,
    }


def _rmse_px(found: Sequence[LabelledFit]) -> float:
    """MONAI's root mean square error of a structure's coordinates, averaged over the structures."""
    metric = RMSEMetric()
    for each in found:
        labels_px = each.example.points_px[: each.count]
        labelled = np.isfinite(labels_px).all(axis=1)
        metric(*(torch.from_numpy(points[labelled])[None] for points in (each.points_px, labels_px)))
    return round(float(metric.aggregate()), 3)  # type: ignore[arg-type]


def verdict(found: Sequence[LabelledFit], tried: int, folds: Sequence[Fold], recipe: Recipe) -> dict[str, Any]:
    """For the card: the `steps` that were taken and, if the model does not work, the `failure` in words.

    `found` are the fits of the `tried` labelled structures.
    """
    losses = np.concatenate([state.losses for fold in folds for state in fold.states])
    planned = sum(phase.length(len(fold.training)) for fold in folds for phase in recipe.phase)
    if 2 * len(found) < tried:
        symptom = f"it finds {len(found)} of the {tried} structures that it was tested on"
    elif found and (error := np.median([np.nanmean(each.errors) for each in found])) > _USELESS_ERROR:
        symptom = f"its points lie {100 * error:.0f} % of the structure's width from the labels"
    else:
        return {"steps": len(losses)}
    if np.isfinite(losses).mean() < 0.9:
        cause = "Its loss was not a number, so the recipe's rates are too high."
    elif np.isfinite(folds[0].deadline) and len(losses) < _LEAST_SHARE * planned:
        cause = (
            f"The time allowed only {len(losses):,} of the recipe's {planned:,} steps. Was the machine busy? "
            "Give it more minutes."
        )
    elif len(losses) < _FEWEST_STEPS:
        cause = f"It had only {len(losses):,} steps, which is too few."
    else:
        cause = (
            f"It had {len(losses):,} steps, so the likely cause is in the labels: too few, on unlike images, or with "
            "swapped sides or points. Check the worst cases, and label more images."
        )
    return {"steps": len(losses), "failure": f"The model does not work: {symptom}. {cause}"}
