"""How far to trust a model: held-out labels scale its radii, and unlabelled images show which fits are usual."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...files.inputs import Input
from ...inference.card import Calibration, Card
from ...inference.model import Model
from ...inference.placing import Fit, worst_error
from .validation import LabelledFit, fits_on, read_film

# With this many fits in all, a limit is known to about a tenth.
ENOUGH_FITS = 30
# A fit whose 90 % radius is over this many widths is doubtful, even if that is usual for a poor model.
_WIDEST_RADIUS = 0.04
# Fewer held-out fits than this say less about the limits than the starting model's calibration does.
_FITS_TO_RECALIBRATE = 20
# Between structures, the logarithms of expected errors and of shape residuals have about this standard deviation. It
# counts as this many fits, so that two or three that happen to be alike do not give a narrow limit.
_USUAL_LOG_SD, _PRIOR_FITS = 0.3, 4
# A fit is unusual this far above the median. On its validation knees, that gives about the bundled model's limit.
_DEVIATIONS = 3.0
# The standard deviation of normal values, for each unit of their median absolute deviation.
_SD_PER_MAD = 1.4826


def unlabelled_fits(inputs: Sequence[Input], model: Model) -> list[tuple[Fit, float]]:
    """The fits that stage 1 thinks likelier than not, with its logits. Unreadable images are passed over."""
    fits = []
    for item in inputs:
        with suppress(InputError):
            fits += [each for each in fits_on(read_film(item.path), model) if each[1] > 0]
    return fits


def calibrated(
    card: Card, found: Sequence[LabelledFit], others: Sequence[tuple[Fit, float]], inherited: Calibration | None
) -> Card:
    """The card with limits and a radius factor from held-out fits and `others`. With none held out, it is `untested`.

    A fine-tuned model keeps the `inherited` limits, and at least that radius, unless it has many fits of its own.
    """
    if not found:
        return replace(card, calibration=inherited or Calibration(), untested=True)
    radius_factor = round(float(np.nanquantile([each.errors / each.expected for each in found], 0.9)), 3)
    if inherited and len(found) < _FITS_TO_RECALIBRATE:
        calibration = replace(inherited, radius_factor=max(radius_factor, inherited.radius_factor))
        return replace(card, calibration=calibration, untested=False)
    fits, scores = zip(*((each.fit, each.score) for each in found), *others, strict=True)
    unusual = _upper_limit([worst_error(fit.errors[: card.core_count]) for fit in fits])
    residuals = [card.shapes.residual(fit.points[: card.core_count], mirrored=fit.pose.mirrored) for fit in fits]
    calibration = Calibration(
        radius_factor=radius_factor,
        error_limit=round(min(unusual, _WIDEST_RADIUS / radius_factor), 5),
        shape_limit=round(max(_upper_limit(residuals), 0.04), 5),
        sure_score=round(float(np.median(scores)) / 2, 2),
    )
    return replace(card, calibration=calibration, untested=False)


def _upper_limit(values: Sequence[float]) -> float:
    """A high quantile of a log-normal fit. It goes by medians, since an unlabelled image's fit may be far off."""
    logs, count = np.log(np.maximum(values, 1e-6)), len(values)
    sd = _SD_PER_MAD * np.median(np.abs(logs - np.median(logs)))
    variance = ((count - 1) * sd**2 + _PRIOR_FITS * _USUAL_LOG_SD**2) / (count - 1 + _PRIOR_FITS)
    return math.exp(np.median(logs) + _DEVIATIONS * math.sqrt(variance * (1 + 1 / count)))
