"""The joints of training images, found as `detect` finds them, and the crops that the network sees of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Window
from ...core.knee import Reason
from ...core.knee_scheme import FAR_OUTLINE, KNEE_LANDMARKS
from ...core.sampling import Pixels, sample, stretch
from ...examinations.checks import decide_side, fit_reasons
from ...examinations.knee import KneeExamination
from ...examinations.knee.joint_view import JOINT, joint_pose, joint_view
from ...files.images import read_radiograph
from ...files.inputs import Input
from ...inference.model import Model
from ...inference.stretching import locate_on
from ...measurement.calibration import with_options
from ..recipe import Appearance, Jitter, Recipe
from ..transforms.appearance import vary_appearance
from ..transforms.clutter import with_edge_hidden
from ..transforms.crops import misplace

# Wider and finer than the network's crop, so that it can be moved, turned and resampled without loss.
STORED = Window(304, 304, 1.56, JOINT.centre)
_UNIT_TO_STORED = np.linalg.inv(STORED.pixel_to_unit)
# Down to about 1.4 mm a pixel, as on a small picture of a whole leg.
_COARSEST = 3.0
# How two looks at one joint differ in place, and how a film differs from another of its own hospital.
_BETWEEN_LOOKS = Jitter(turn_deg=1.0, scale=0.01, stretch=0.0, shear=0.0, shift=0.008)
_SAME_HOSPITAL = Appearance(
    gamma_share=0, window_share=0, shading_share=1, shading_sd=0.05, sharpening=0.8, coarse_share=0, noise_sd=0.012
)


@dataclass(frozen=True, eq=False)
class Joint:
    """One knee's 8-bit `STORED` view with bright bone, and whether detection would flag it."""

    view: np.ndarray
    side: str
    replaced: bool
    doubtful: bool


def joints_of(image: Input, model: Model) -> list[Joint]:
    """The joints of one image. Raises InputError if it cannot be read."""
    radiograph = with_options(read_radiograph(image.path), image.options)
    film, located = locate_on(radiograph, model, paired=True, with_stretch=KneeExamination().with_stretch)
    joints = []
    for fit, score in located:
        if pose := joint_pose(fit.points[model.scheme.rows(KNEE_LANDMARKS)]):
            view = stretch(joint_view(radiograph.pixels, film.aspect, pose, STORED), 0.1)
            view = np.rint(255 * (1 - view if film.has_dark_bone(fit.inverted) else view)).astype(np.uint8)
            reasons = fit_reasons(fit, score, film, model.card, FAR_OUTLINE)
            side, _ = decide_side(fit, None, radiograph)
            joints.append(Joint(view, side, bool(reasons[Reason.REPLACED_JOINT]), any(reasons.values())))
    return joints


def graded_joint(image: Input, joints: Sequence[Joint]) -> Joint:
    """The joint that a row means. One of the other side is never taken: it may be all that was found of two."""
    meant = [joint for joint in joints if image.side in (None, joint.side)]
    if not meant:
        raise InputError(f"No {image.side or 'frontal'} knee was found.")
    if len(meant) > 1:
        raise InputError("The image shows more than one knee; say in a `side` column which was graded.")
    if meant[0].replaced:
        raise InputError("The joint looks replaced.")
    return meant[0]


def plain_crop(view: Pixels) -> Pixels:
    """(1, rows, columns): a stored view as detection shows it to the network."""
    return stretch(sample(view, _UNIT_TO_STORED @ JOINT.pixel_to_unit, JOINT.shape))[None]


def varied_crops(view: Pixels, rng: np.random.Generator, recipe: Recipe, hard: Sequence[bool]) -> Pixels:
    """Looks at one joint that deserve the same grade: a film much like its own or, where `hard`, another hospital's."""
    to_view, crops = _UNIT_TO_STORED @ misplace(recipe.jitter, rng), []
    for elsewhere in hard:
        crop = sample(view, to_view @ misplace(_BETWEEN_LOOKS, rng) @ JOINT.pixel_to_unit, JOINT.shape)
        crop = with_edge_hidden(crop, rng, (0.005, 0.07)) if elsewhere and rng.random() < 0.08 else crop
        crops.append(vary_appearance(crop, rng, recipe.appearance if elsewhere else _SAME_HOSPITAL, coarsest=_COARSEST))
    return np.array(crops)[:, None]
