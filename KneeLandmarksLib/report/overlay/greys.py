"""From an image's values to the greys of a picture."""

from __future__ import annotations

import numpy as np
from PIL import Image

from ...core.geometry import Floats
from ...core.opencv import opencv

# The grey of a picture where it shows no film.
GROUND = 32
# The window's ends stay clear of black and white, so that air and dense bone keep some detail.
_DARKEST, _BRIGHTEST = 45, 235
# With less contrast than this share of the window between a limb and its sides, the file's polarity stands.
_CLEAR_CONTRAST = 0.03
# An equalised picture is interpolated between this many ranks, since looking up all of them is slow.
_RANKS = 128


def has_dark_bone(pixels: np.ndarray, points: Floats) -> bool:
    """Whether the limb is darker than what lies just beside it, in an upright view with a joint's `points`."""
    left, right, band = points[:, 0].min(), points[:, 0].max(), pixels[:: max(len(pixels) // 16, 1), ::3]
    across = (3 * np.arange(band.shape[1]) - left) / max(right - left, 1)
    # The edge of a bone, and the soft tissue next to it. A collimator's mask lies further out.
    from_middle = abs(across - 0.5)
    rings = [_known(band[:, (near < from_middle) & (from_middle < far)]) for near, far in ((0, 0.4), (0.46, 0.56))]
    if not all(ring.size for ring in rings):
        return False
    darkest, brightest = window(band)
    return bool(np.median(rings[1]) - np.median(rings[0]) > _CLEAR_CONTRAST * (brightest - darkest))


def window(values: np.ndarray) -> tuple[float, float]:
    """The values to show darkest and brightest."""
    known = np.sort(_known(values))
    low, high = known[(np.array([0.02, 0.998]) * len(known)).astype(int)].tolist() if len(known) else (0, 1)
    return low, high if high > low else low + max(abs(low), 1)


def equalised(pixels: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Each value's rank, from 0 to 1, among those of a picture's `middle`. NaN stays."""
    known = np.sort(_known(middle))
    levels, counts = np.unique(known[:: len(known) // _RANKS + 1], return_counts=True)
    return np.interp(pixels, levels, (counts.cumsum() - counts / 2) / counts.sum()) if len(levels) else pixels


def to_greys(pixels: np.ndarray, darkest: float, brightest: float, *, doubled: bool = False) -> Image.Image:
    """An 8-bit picture, with the plain ground where a pixel is NaN. A `doubled` one has twice the rows and columns."""
    greys = _DARKEST + (pixels - darkest) * ((_BRIGHTEST - _DARKEST) / (brightest - darkest))
    greys[np.isnan(greys)] = GROUND
    greys = greys.clip(0, 255, out=greys).astype(np.uint8)
    return Image.fromarray(opencv().resize(greys, None, fx=2, fy=2) if doubled else greys)


def _known(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]
