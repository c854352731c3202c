"""From a radiograph to its record. The API, a cohort's workers, the panel and tracking all come through here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .core.errors import InputError
from .core.geometry import transform
from .core.knee import MAIN_PART, Knee, Part
from .core.options import ImageOptions
from .core.part import DECIMALS
from .core.radiograph import Radiograph
from .examinations import examination_for, examination_of
from .examinations.checks import decide_side, fit_reasons, is_recognised
from .examinations.examination import Examination
from .inference.locating import locate_at
from .inference.model import Model
from .inference.placing import Fit, doubt_of
from .inference.prepared_image import PreparedImage
from .inference.searching import overlap
from .inference.stretching import locate_on
from .measurement.calibration import with_options
from .record.record import Limb, Record

# Stage 1 has one cell for this many pixels.
_SMALLEST_SIDE_PX = 16


def analyse(
    radiograph: Radiograph,
    model: Model,
    options: ImageOptions | None = None,
    *,
    examination: Examination | None = None,
    near_px: tuple[float, float] | None = None,
) -> Record:
    """Find, landmark, check and measure every structure, in order from the left of the image.

    A stated side does not apply to a film that shows a right and a left. `examination` replaces the model's usual one.
    With `near_px` (x, y), the one structure at that point is landmarked, even if stage 1 does not see it.
    """
    radiograph = with_options(radiograph, options or ImageOptions())
    examination = examination or examination_for(model.scheme)
    if not model.scheme.has(examination.landmarks):
        raise InputError(
            f"The model {model.identity} does not place the landmarks of the {examination.name} examination."
        )
    knees, bilateral = [], radiograph.bilateral
    if min(radiograph.pixels.shape) >= _SMALLEST_SIDE_PX:
        film, located = locate_on(radiograph, model, paired=examination.paired, with_stretch=examination.with_stretch)
        knees = _examine(film, located, radiograph, model, examination, near_px)
        if len(knees) == 1 and knees[0].pose and not radiograph.side:
            pose = _with_aspect(knees[0], film.aspect).pose or knees[0].pose
            bilateral = bilateral or examination.shows_partner(film, pose)
    return Record(
        tuple(Limb(number, knee) for number, knee in enumerate(knees, 1)),
        model=model.identity,
        examination=examination.name,
        picture=radiograph.picture,
        spacing=radiograph.spacing,
        aspect=radiograph.aspect,
        magnification=radiograph.magnification,
        pixel_to_lps=radiograph.pixel_to_lps,
        lossy=radiograph.lossy,
        bilateral=bilateral and not radiograph.side,
    )


def read_again(knee: Knee, radiograph: Radiograph, model: Model | None = None) -> Knee:
    """Read a stored knee's curves and values off its image anew, as after a flag has been cleared.

    `radiograph` is that image. `model` is the one that found the knee, and is needed unless that is the bundled one.
    """
    from .measurement.measure import model_of

    model = model_of(knee, model)
    if knee.main.dark_bone is None:
        # Version 0.2.0 did not record it, and only a network can tell.
        film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
        fit, _ = locate_at(film, model, *np.nanmean(knee.points_px, axis=0) * (1, film.aspect))
        knee = knee.with_main(dark_bone=film.has_dark_bone(fit.inverted))
    return _read(knee.with_models_grades(), radiograph, model)


def _examine(
    film: PreparedImage,
    located: list[tuple[Fit, float]],
    radiograph: Radiograph,
    model: Model,
    examination: Examination,
    near_px: tuple[float, float] | None,
) -> list[Knee]:
    neighbours = located
    if near_px is not None:
        point = np.array([near_px[0], near_px[1] * film.aspect])
        if not film.depth(point) >= 0:
            raise InputError("That point lies outside the image.")
        located = [locate_at(film, model, *point)]
    stated = None if len({fit.pose.mirrored for fit, _ in located + neighbours}) > 1 else radiograph.side
    knees = []
    for fit, score in located:
        others = [other for other, _ in neighbours if examination.paired and not overlap(fit.pose, other.pose)]
        side, doubts = decide_side(fit, stated, radiograph, others) if model.scheme.sided else (None, [])
        knee = _with_aspect(_placed(fit, score, film, model), radiograph.aspect)
        knee = replace(knee, side=side, spacing=radiograph.spacing, examination=examination.name)
        knee = knee.with_main(true_aspect=None if film.aspect == radiograph.aspect else film.aspect)
        reasons = fit_reasons(fit, score, film, model.card, examination.far_outline) | dict.fromkeys(doubts, True)
        knee = examination.with_readings(knee.flagged(reasons), fit.readings, model.networks)
        knees.append(_read(knee, radiograph, model))
    return knees


def _placed(fit: Fit, score: float, film: PreparedImage, model: Model) -> Knee:
    card, count = model.card, len(model.scheme.landmarks)
    points_px = transform(film.to_stored, fit.points).round(DECIMALS)
    part = Part(
        card.scheme,
        points_px[:count],
        uncertainty_px=fit.errors[:count] * fit.pose.width * card.calibration.radius_factor / min(film.aspect, 1),
        outline_px=points_px[count:] if card.scheme.outline else None,
        pose=fit.pose,
        model=model.identity,
        aspect=film.aspect,
        dark_bone=film.has_dark_bone(fit.inverted),
    )
    doubt = max(doubt_of(fit, card), fit.added_doubt)
    return Knee({MAIN_PART: part}, doubt=doubt, recognised=is_recognised(fit, score, card))


def _read(knee: Knee, radiograph: Radiograph, model: Model) -> Knee:
    """Read the image with bright bone and in its true shape, and measure the knee as the picture has it."""
    examination, pixels = examination_of(knee), radiograph.pixels
    if knee.main.dark_bone:
        radiograph = replace(radiograph, pixels=-pixels if pixels.dtype.kind == "f" else ~pixels)
    if knee.stretch == 1:
        return examination.measure(examination.read_image(knee, radiograph, model.networks))
    in_shape = _with_aspect(knee, knee.aspect / knee.stretch)
    radiograph = replace(radiograph, spacing=None, pixel_aspect=in_shape.aspect)
    read = examination.read_image(in_shape, radiograph, model.networks)
    return examination.measure(replace(_with_aspect(read, knee.aspect), spacing=knee.spacing))


def _with_aspect(knee: Knee, aspect: float) -> Knee:
    """The knee on pixels of another shape, and without their size. Its poses are in square pixels, and so move."""
    parts = {
        name: replace(part, aspect=aspect, pose=part.pose and replace(part.pose, y=part.pose.y * aspect / part.aspect))
        for name, part in knee.parts.items()
    }
    return knee if aspect == knee.aspect else replace(knee, parts=parts, spacing=None)
