"""The short way in: a path or an array in, knees out."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from .analysis import analyse
from .core.errors import InputError
from .core.knee import Knee
from .core.options import ImageOptions, PixelSize, Polarity
from .core.radiograph import Radiograph, Side
from .examinations.own import Measurements, measurements_for, redefined
from .files.images import grey_values, read_radiograph
from .inference.model import Model
from .measurement.measure import bundled_model


def detect(
    image: str | os.PathLike[str] | np.ndarray | Radiograph,
    *,
    spacing_mm: PixelSize | None = None,
    side: Side | None = None,
    mirrored: bool | None = None,
    polarity: Polarity | None = None,
    model: Model | str | Path | None = None,
    measurements: Measurements | None = None,
) -> list[Knee]:
    """Landmark and measure every frontal knee of one radiograph, in order from the left of the image.

    Args:
        image: a file, or an array: (rows, columns), or (rows, columns, 3 or 4) in colour. Either polarity will do.
        spacing_mm: a pixel's width, or (x, y), in place of the file's.
        side: "left" or "right", in place of the file's. It does not apply to a film that shows both.
        mirrored: whether the film shows the patient's right on the viewer's right, in place of what its tags say.
        polarity: "bright" or "dark", as the image shows bone. Without it, the model decides for each knee.
        model: a model folder or, to load it only once, a `Model`. The default is the bundled model.
        measurements: your own distances, angles and ratios, as a list or a table's path, in place of the model's.
    """
    radiograph = _radiograph_of(image)
    options = ImageOptions(spacing_mm, side, mirrored=mirrored, polarity=polarity)
    if not isinstance(model, Model | str | os.PathLike | None):
        raise InputError(f"model must be a model's folder or a Model; got a {type(model).__name__}.")
    if not isinstance(model, Model):
        model = Model.load(model) if model else bundled_model()
    own = measurements_for(model.scheme.measurements if measurements is None else measurements, model.scheme)
    return redefined(analyse(radiograph, model, options), own).knees


def _radiograph_of(image: object) -> Radiograph:
    if isinstance(image, Radiograph):
        return image
    if isinstance(image, str | os.PathLike):
        return read_radiograph(image)
    if not isinstance(image, np.ndarray):
        # Converting it here would be a guess: a tensor may have its channels first, or its two axes swapped.
        raise InputError(
            f"image must be one file's path or a NumPy array; got a {type(image).__name__}. For a tensor or a list of "
            "rows, pass numpy.asarray(image), shaped (rows, columns). For several images, call detect on each."
        )
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.dtype.kind not in "uif":
        raise InputError(f"image must be (rows, columns) of grey values, or colour; got {image.dtype}{image.shape}.")
    return Radiograph(grey_values(image))
