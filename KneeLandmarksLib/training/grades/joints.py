"""The joints of training images, found as `detect` finds them, and kept on disk for a run that is continued."""

from __future__ import annotations

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.geometry import Window
from ...core.knee import Reason
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.sampling import stretch
from ...examinations.checks import decide_side, fit_reasons
from ...examinations.knee.joint_view import BAND, joint_pose, joint_view
from ...files.atomic import write_bytes
from ...files.images import read_radiograph
from ...files.inputs import Input
from ...inference.locating import locate
from ...inference.model import Model
from ...inference.prepared_image import PreparedImage
from ...measurement.calibration import with_options

# Wider and finer than the network's band, so that it can be moved, turned and resampled without loss.
STORED = Window(360, 184, 1.41, BAND.centre)


@dataclass(frozen=True, eq=False)
class Joint:
    """One knee's 8-bit `STORED` view, bone bright, and the number of the image's pixels that span its plateau."""

    view: np.ndarray
    side: str
    across_px: float
    replaced: bool
    doubtful: bool


def joints_of(image: Input, model: Model, cache: Path) -> list[Joint]:
    """The joints of one image. Raises InputError if it cannot be read."""
    state = image.path.stat() if image.path.is_file() else None
    key = (str(image.path), state and (state.st_size, state.st_mtime_ns), image.mirrored, model.identity, STORED)
    path = cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.npz"
    if not path.is_file():
        joints, stored = _find(image, model), io.BytesIO()
        np.savez(stored, *(np.array([getattr(joint, name) for joint in joints]) for name in Joint.__annotations__))
        write_bytes(path, stored.getvalue())
    with np.load(path) as arrays:
        views, *facts = arrays.values()
        return [Joint(*fields) for fields in zip(views, *(each.tolist() for each in facts), strict=True)]


def _find(image: Input, model: Model) -> list[Joint]:
    radiograph = with_options(read_radiograph(image.path), image.options)
    film, joints = PreparedImage.of(radiograph.pixels, radiograph.aspect), []
    for fit, score in locate(film, model, paired=True) if np.ptp(film.thumbnail) > 0 else []:
        if pose := joint_pose(fit.points[model.scheme.rows(KNEE_LANDMARKS)]):
            view = stretch(joint_view(radiograph.pixels, film.aspect, pose, STORED), 0.1)
            view = np.rint(255 * (1 - view if film.has_dark_bone(fit.inverted) else view)).astype(np.uint8)
            reasons = fit_reasons(fit, score, film, model.card)
            side, _ = decide_side(fit, None, radiograph)
            joints.append(Joint(view, side, pose.width, bool(reasons[Reason.REPLACED_JOINT]), any(reasons.values())))
    return joints
