"""Finding what was written or drawn into a picture of a joint.

Letters are dense with sharp edges that run in every direction. A bone's edge runs in one, and its texture is faint. So
text stands out in the lesser eigenvalue of the structure tensor, whatever its font, its language or its grey.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

# The reach of the structure tensor, in pixels: text is as sharp as the pixels allow, whatever its size.
_SIGMA_PX = 2.5
# Text stands this many times above the joint's own texture, and the rest of its word by at least the second factor.
_CLEAR, _FAINT = 5.0, 2.6
# As shares of the film's range of values: what is never text however smooth the film, and what always is.
_LEAST, _ALWAYS = 0.035, 0.12
# On a smooth film, one sharp corner, such as a tibial spine's tip, stands out this much and over this many pixels.
_CORNER, _CORNER_PIXELS = 0.055, 150
# How far apart in widths of the joint, down and across, marks may lie and still be covered as one word.
_WORD_GAP = (0.06, 0.18)


def text_boxes(pixels: np.ndarray, film_range: float, width_px: float) -> list[tuple[slice, slice]]:
    """The rows and columns of each patch that may hold text. Screws and staples are taken for it too.

    Args:
        pixels: The joint's part of a film, without NaN.
        film_range: How far the whole film's brightest value lies above its darkest.
        width_px: The joint's width.
    """
    down, across = (np.diff(pixels, axis=axis, append=pixels.take([-1], axis)) / film_range for axis in (0, 1))
    xx, xy, yy = (ndimage.gaussian_filter(each, _SIGMA_PX) for each in (across**2, across * down, down**2))
    busy = np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0))
    clear = np.clip(_CLEAR * np.median(busy), _LEAST, _ALWAYS)
    gap = [max(round(share * width_px), 9) for share in _WORD_GAP]
    words, _ = ndimage.label(ndimage.maximum_filter(busy > clear * _FAINT / _CLEAR, gap))
    boxes = ndimage.find_objects(words)
    is_long = np.bincount(words[busy > clear], minlength=1) > _CORNER_PIXELS
    return [boxes[word - 1] for word in np.union1d(np.flatnonzero(is_long), words[busy > max(clear, _CORNER)])]
