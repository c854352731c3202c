"""What the grade networks of version 0.2.0 see, which users' model folders still hold: a band through the joint."""

from __future__ import annotations

import numpy as np

from ...core.filters import blurred
from ...core.geometry import Pose, Window
from ...core.sampling import Pixels, stretch
from .joint_view import joint_view

# The two bands of 256 x 112 pixels lie this many pixels apart, along both axes.
_APART = 12
_BOTH_BANDS = Window(256 + _APART, 112 + _APART, 1.23 * (1 + _APART / 256), (0.0, 0.02))
_LEVELS = 128
# No grey level gets more than this many times its even share of the range, or a flat background would turn to noise.
_STEEPEST = 5.0


def bands_of(pixels: np.ndarray, aspect: float, pose: Pose) -> list[Pixels]:
    """Two equalised bands, of which one is smoothed. Together they depend less on sharpness."""
    view = joint_view(pixels, aspect, pose, _BOTH_BANDS)
    return [equalised(blurred(view, 1.0)[:-_APART, :-_APART]), equalised(view[_APART:, _APART:])]


def equalised(view: Pixels) -> Pixels:
    """A view with an even histogram from 0 to 1, which is nearly the same whatever curve the film was shown with."""
    levels = stretch(view, 0.2) * np.float32(_LEVELS)
    bins = np.minimum(levels.astype(np.intp), _LEVELS - 1)
    shares = np.minimum(np.bincount(bins.ravel(), minlength=_LEVELS) / bins.size, _STEEPEST / _LEVELS)
    shares = (shares / shares.sum()).astype(np.float32)
    return (np.cumsum(shares) - shares)[bins] + (levels - bins.astype(np.float32)) * shares[bins]
