"""The short way in: a path or an array in, knees out."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from .analysis import analyse
from .core.errors import InputError
from .core.knee import Knee
from .core.options import ImageOptions
from .core.radiograph import Radiograph, Side, Spacing
from .examinations.own import Measurements, measurements_for, redefined
from .files.images import grey_values, read_radiograph
from .inference.model import Model


@cache
def _bundled_model() -> Model:
    return Model.load()


def detect(
    image: str | os.PathLike[str] | np.ndarray | Radiograph,
    *,
    spacing_mm: float | tuple[float, float] | None = None,
    side: Side | None = None,
    mirrored: bool | None = None,
    model: Model | str | Path | None = None,
    measurements: Measurements | None = None,
) -> list[Knee]:
    """Landmark and measure every frontal knee of one radiograph, in order from the left of the image.

    An array is (rows, columns), or (rows, columns, 3 or 4) in colour. `spacing_mm` is a pixel's width, or (x, y); it,
    `side` and `mirrored` override what a file says. `model` is a model folder or, to load it only once, a `Model`.
    `measurements` is a table of your own distances, angles and ratios, in place of the model's.
    """
    if isinstance(image, np.ndarray):
        if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.dtype.kind not in "uif":
            raise InputError(
                f"image must be (rows, columns) of grey values, or colour; got {image.dtype}{image.shape}."
            )
        radiograph = Radiograph(grey_values(image))
    else:
        radiograph = image if isinstance(image, Radiograph) else read_radiograph(image)
    if spacing_mm is not None and np.shape(spacing_mm) not in ((), (2,)):
        raise InputError(f"spacing_mm must be one number or (x, y); got {spacing_mm!r}.")
    width_mm, *height_mm = np.atleast_1d(spacing_mm).tolist()  # type: ignore[arg-type]
    if height_mm:
        radiograph = replace(radiograph, spacing=Spacing(width_mm, *height_mm))
    if not isinstance(model, Model):
        model = Model.load(model) if model else _bundled_model()
    own = measurements_for(model.scheme.measurements if measurements is None else measurements, model.scheme)
    record = analyse(radiograph, model, ImageOptions(None if height_mm else width_mm, side, mirrored=mirrored))
    return redefined(record, own).knees
