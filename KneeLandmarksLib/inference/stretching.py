"""Pictures that were resized out of shape, as most public sets are: noticing that, and fitting them in true shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..core.radiograph import Radiograph
from .locating import locate
from .model import Model
from .placing import Fit
from .prepared_image import PreparedImage

# Logarithms. Knees differ in shape, so a picture counts as stretched only beyond this and so many expected errors.
_NATURAL, _ERRORS = 0.04, 2.0
# The network understates a slight stretch, and is unsure of it. Beyond this lies one natural knee in a hundred.
_WORTH_TRYING = 0.05
# A second correction is worth its time only beyond this.
_LEFT_OVER = 0.08
_MOST_CORRECTIONS = 2


def log_stretch_of(fits: Sequence[Fit]) -> tuple[float, float]:
    """The logarithm of a picture's height over its true height as its fits tell it, and the error to expect of that."""
    told = [(fit.readings, math.cos(2 * fit.pose.angle)) for fit in fits if "log_stretch" in fit.readings]
    if not told:
        return 0.0, math.inf
    # A picture is stretched along its own axes. A knee that lies on its side then looks wide where it would look tall.
    values, errors, along = np.array([(each["log_stretch"], each["stretch_error"], cos) for each, cos in told]).T
    weights = along / errors**2
    # One patient's two knees are alike, so the second makes the estimate no surer.
    return float(weights @ values / (weights @ along)), float((errors / np.abs(along)).min())


def locate_on(
    radiograph: Radiograph, model: Model, *, paired: bool, with_stretch: Callable[[Fit, PreparedImage, Model], Fit]
) -> tuple[PreparedImage, list[tuple[Fit, float]]]:
    """A radiograph's film, and what `locate` finds on that. The film has another `aspect` if the picture is stretched.

    A pixel size that gives both sides is taken at its word. `with_stretch` may add to a fit the readings of the stretch
    that its stage 2 does not give.
    """
    film = replace(PreparedImage.of(radiograph.pixels, radiograph.aspect), dark_bone=radiograph.dark_bone)
    first = shown, located = film, locate(film, model, paired=paired) if np.ptp(film.thumbnail) > 0 else []
    if radiograph.spacing and radiograph.spacing.both_sides:
        return first
    left, error = log_stretch_of([with_stretch(fit, shown, model) for fit, _ in located])
    if abs(left) < _WORTH_TRYING:
        return first
    for _ in range(_MOST_CORRECTIONS):
        corrected = replace(shown, aspect=shown.aspect / math.exp(left))
        if not (again := locate(corrected, model, paired=paired)):
            break
        shown, located = corrected, again
        left, error = log_stretch_of([with_stretch(fit, shown, model) for fit, _ in located])
        if abs(left) < _LEFT_OVER:
            break
    # The network judges best a knee that is nearly in shape, so it may now take its first word back.
    in_all = math.log(film.aspect / shown.aspect) + left
    return (shown, located) if abs(in_all) > _NATURAL + _ERRORS * error else first
