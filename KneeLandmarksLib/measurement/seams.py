"""The seam of a stitched film: one row, or one column, of pixels at which the image breaks all across the joint.

The margin network sees the seams that are strong or blended. A faint one shows only on the film's own pixels.
"""

from __future__ import annotations

import numpy as np

from ..core.sampling import block_means
from .frame import Frame

# The corners of the part of the frame that is searched.
_JOINT = np.array([(0.0, -0.1), (1.0, -0.1), (0.0, 0.16), (1.0, 0.16)])
# A plateau may follow one row for a while, so a row is judged by the weakest five of eight stretches along it.
_STRETCHES, _WEAKEST = 8, 5
# Pixels along a row are averaged down to about this many, against noise.
_COLUMNS = 128
# A row's step is compared with the steps two and three rows away, since resampling spreads it over its neighbours.
_REACH = 3
# None of 880 clean training knees reached this, and 94 % of seams of 3 to 20 % in brightness passed it.
_SEAM_SHARE = 0.27
# Two weak signs make a seam too: this share, with that logit of the network's. None of 1,086 clean knees had both.
_WEAK_SHARE, _WEAK_LOGIT = 0.12, -2.5


def has_seam(pixels: np.ndarray, aspect: float, frame: Frame, logit: float = -np.inf) -> bool:
    """Whether, far more often than any other, one row along the joint has the largest step of its neighbourhood.

    `logit` is the margin network's for a seam.
    """
    corners_px = frame.to_image(_JOINT) / (1, aspect)
    low, high = (np.maximum(corner, 0).astype(int) for corner in (corners_px.min(axis=0), corners_px.max(axis=0)))
    region = pixels[low[1] : high[1], low[0] : high[0]]
    region = region if abs(frame.axes[0, 0]) > abs(frame.axes[0, 1]) else region.T
    if len(region) < 8 * _REACH or region.shape[1] < _COLUMNS:
        return False
    region = np.nan_to_num(block_means(region, region.shape[1] // _COLUMNS, 1))
    steps = np.abs(np.diff(region[:, : region.shape[1] // _STRETCHES * _STRETCHES], axis=0))
    largest = steps[_REACH:-_REACH] > np.maximum.reduce([steps[:-6], steps[1:-5], steps[5:-1], steps[6:]])
    stretches = largest.reshape(len(largest), _STRETCHES, -1).mean(axis=2)
    shares = np.sort(stretches, axis=1)[:, :_WEAKEST].mean(axis=1)
    row = shares.argmax()
    # A drawn line has two edges and JPEG has many, so the row is held against the second best of the others.
    others = np.delete(shares, np.s_[max(row - _REACH, 0) : row + _REACH + 1])
    return bool(shares[row] - np.sort(others)[-2] > (_WEAK_SHARE if logit > _WEAK_LOGIT else _SEAM_SHARE))
