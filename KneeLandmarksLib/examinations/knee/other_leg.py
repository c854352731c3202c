"""Whether a film on which one knee was found shows the other leg too, so that its knee is missing and not absent."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.filters import blurred
from ...core.geometry import Floats, Pose, is_upright, scaling
from ...core.sampling import sample
from ...inference.prepared_image import PreparedImage

# Lengths are in widths of the knee. The picture is coarse, so that disease or an implant in the joint matters little.
_STEP = 1 / 16
_HALF_WIDTH, _HALF_HEIGHT = 0.7, 1.1
# Where the other knee's centre may be: how far medially, and how much higher or lower.
_NEAREST, _FARTHEST, _LEVEL = 1.25, 4.5, 0.4
# The other leg may lean differently by this much, in radians.
_LEANS = (-0.15, 0.0, 0.15)
# The band of detail that is compared, in steps. A coarser one takes a lateral view of the knee for the other leg.
_BLURS = (0.6, 1.6)
# On training films of other hospitals, 87 % of 183 knees with a partner reach this, and 2 of 468 without one.
LEAST_LIKENESS = 0.45


def likeness_of_other_leg(film: PreparedImage, pose: Pose) -> float:
    """How well a knee's mirror image matches anything on its medial side, in shape and contrast: 1 at best."""
    left, right = film.exposed[:, 0] * film.factor
    room = pose.x - left if pose.mirrored else right - pose.x
    farthest = min(room / pose.width - 0.5, _FARTHEST)
    if not is_upright(pose.angle) or farthest < _NEAREST:
        return 0.0
    beside = _strip(
        film, replace(pose, angle=0.0), _NEAREST - _HALF_WIDTH, farthest + _HALF_WIDTH, _HALF_HEIGHT + _LEVEL
    )
    best = 0.0
    for lean in _LEANS:
        own = _strip(
            film, replace(pose, angle=lean, mirrored=not pose.mirrored), -_HALF_WIDTH, _HALF_WIDTH, _HALF_HEIGHT
        )
        windows = sliding_window_view(beside, own.shape)
        energies = np.einsum("ijkl,ijkl->ij", windows, windows) + np.square(own).sum()
        best = max(best, float((2 * np.einsum("ijkl,kl->ij", windows, own) / (energies + 1e-12)).max()))
    return best


def _strip(film: PreparedImage, pose: Pose, start: float, stop: float, half_height: float) -> Floats:
    """The film from `start` to `stop` along a pose's x, without its shading."""
    shape = int(2 * half_height / _STEP) + 1, int((stop - start) / _STEP) + 1
    to_film = pose.unit_to_image @ scaling(_STEP, _STEP, (start, -half_height))
    pixels = sample(film.thumbnail, scaling(1 / film.factor, 1 / film.factor) @ film.to_stored @ to_film, shape)
    return blurred(pixels, _BLURS[0]) - blurred(pixels, _BLURS[1])
