"""Brightness profiles across the margins, at one resolution whatever the film's pixel size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.geometry import Floats
from .frame import Frame

# A millimetre of a typical knee, in femoral widths. Lengths scale with the knee, whose pixel size may be unknown.
MM = 1 / 86
# The x of each profile: (medial, lateral) by 72, each from the joint's edge toward the spines.
XS = np.array([np.linspace(0.02, 0.375, 72), np.linspace(0.98, 0.625, 72)])
X_STEP = XS[0, 1] - XS[0, 0]
# Where a profile is known, distally from its guide.
STEP = 0.15 * MM
OFFSETS = np.arange(-24, 33) * STEP
# The blur (one SD) that every film is brought to. The rise and the crest of the tibial band drift apart with blur.
BLUR = 0.33 * MM

_PADDING = 7
# Finer pixels are binned to no more than this, so that profiles 0.4 mm apart still use them all.
_BINNED_PIXEL = 0.32 * MM
# In square pixels: a pixel's own aperture, and the quadratic B-spline that reads between pixels.
_PIXEL_VARIANCE = 1 / 12 + 1 / 4


@dataclass(frozen=True, eq=False)
class Profiles:
    """`slopes` is (..., 2, 72, offsets): the gain in brightness per step down each profile.

    `inside` is (..., 2, 72), and false where the guide leaves the image. `blur` is at least `BLUR`.
    """

    slopes: Floats
    inside: np.ndarray
    blur: float


def read_profiles(pixels: np.ndarray, aspect: float, frame: Frame, guides: Floats) -> Profiles:
    """Read profiles along the frame's y axis, around guides that give a y for each of `XS`."""
    pixel = np.array([1, aspect])
    centres_px = frame.to_image(np.stack(np.broadcast_arrays(XS, guides), axis=-1)) / pixel
    down_px = frame.axes[1] * frame.width / pixel
    size = np.array(pixels.shape[::-1])
    bins = np.clip(_BINNED_PIXEL * frame.width / pixel, 1, size).astype(int)
    own_variance = _PIXEL_VARIANCE * np.sum((frame.axes[1] * bins * pixel / frame.width) ** 2)
    # Pixels of 0.4 mm or more need blur beyond `BLUR`, or an edge's steepest point is drawn to their boundaries.
    added_variance = max(BLUR**2 - own_variance, min(1.2 * own_variance, BLUR**2))
    padded = OFFSETS[0] + STEP * np.arange(-_PADDING, len(OFFSETS) + _PADDING)

    reach = np.abs(down_px) * padded[-1] + 2 * bins
    low = np.clip(centres_px.reshape(-1, 2).min(axis=0) - reach, 0, size - bins).astype(int)
    high = np.clip(centres_px.reshape(-1, 2).max(axis=0) + reach, low + bins, size).astype(int)
    region = _binned(pixels[low[1] : high[1], low[0] : high[0]], bins)
    centres, down = (centres_px - low - (bins - 1) / 2) / bins, down_px / bins
    coordinates = [centres[..., axis, None] + down[axis] * padded for axis in (1, 0)]
    # Without its prefilter the spline blurs equally at every phase, so edges do not cling to the pixel grid.
    values = ndimage.map_coordinates(region, coordinates, np.float64, order=2, mode="nearest", prefilter=False)

    distances = padded[:, None] - OFFSETS
    kernel = distances * np.exp(-(distances**2) / (2 * added_variance))
    kernel -= kernel.mean(axis=0)
    kernel *= STEP / (kernel * distances).sum(axis=0)
    inside = ((centres_px >= 0) & (centres_px <= size - 1)).all(axis=-1)
    slopes = values @ kernel
    # Edges are judged against each other, so in a flat region even rounding errors would pass for one.
    slopes[np.abs(slopes) < 1e-9 * np.abs(values).max()] = 0
    return Profiles(slopes, inside, float(np.sqrt(own_variance + added_variance)))


def _binned(pixels: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Sums over blocks of `bins` (x, y) pixels."""
    rows, columns = pixels.shape[0] // bins[1] * bins[1], pixels.shape[1] // bins[0] * bins[0]
    pixels = np.add.reduce([pixels[i : rows : bins[1], :columns] for i in range(bins[1])], dtype=np.float32)
    return np.nan_to_num(np.add.reduce([pixels[:, i :: bins[0]] for i in range(bins[0])]))


def along(blur: float) -> Floats:
    """The (72, 72) matrix that averages neighbouring profiles with a Gaussian of this SD."""
    weights = np.exp(-0.5 * ((XS[0, :, None] - XS[0]) / blur) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def shifted(profiles: Floats, shifts: Floats, offsets: Floats) -> Floats:
    """Profiles read again at `offsets` from a new guide, which lies `shifts` below the old one."""
    index = np.clip((shifts[..., None] + offsets - OFFSETS[0]) / STEP, 0, len(OFFSETS) - 1.001)
    before = index.astype(int)
    flat = before + np.arange(0, profiles.size, len(OFFSETS)).reshape(*shifts.shape, 1)
    first = profiles.take(flat)
    return first + (index - before) * (profiles.take(flat + 1) - first)
