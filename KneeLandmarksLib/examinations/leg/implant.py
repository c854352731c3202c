"""The centres of a total knee replacement, which has neither a notch nor spines. Lengths are in plateau widths."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats, Pose, Window, scaling, transform
from .network import sample_view

_VIEW = Window(140, 100, 1.4)
_STEP = _VIEW.span / _VIEW.columns
# A component that spans both compartments is at least this wide. A partial one leaves the knee's own centres.
_TOTAL = 0.75
# The least share of a row that is metal, between its outermost metal, in the femoral shield and in the tray.
_SOLID = 0.9
# In rows: how much of a component's edge gives its middle.
_DEPTH = 3


def implant_centres(pixels: np.ndarray, aspect: float, joint: Pose) -> tuple[Floats, Floats] | None:
    """The middle of the femoral component's lower edge and of the tray's upper one, in square pixels.

    `joint` lies between the two, and bone is bright. None unless there are two wide components with a gap between them.
    """
    to_film = joint.unit_to_image @ _VIEW.pixel_to_unit
    view, _ = sample_view(pixels, scaling(1, 1 / aspect) @ to_film, _VIEW.shape)
    # A third or more of the view's middle is metal, and its lower corners are bone or soft tissue.
    metal_level, bone_level = np.percentile(view[:, 30:-30], 85), np.percentile(view[-30:, np.r_[30:50, -50:-30]], 60)
    metal = ndimage.binary_opening(view > metal_level - 0.35 * (metal_level - bone_level), np.ones((2, 5)))
    first, last = metal.argmax(axis=1), metal.shape[1] - 1 - metal[:, ::-1].argmax(axis=1)
    wide = metal.any(axis=1) & ((last - first) * _STEP > _TOTAL) & (first > 0) & (last < metal.shape[1] - 1)
    runs, count = ndimage.label(wide)
    if count < 2:
        return None
    shield, tray = np.flatnonzero(runs == count - 1), np.flatnonzero(runs == count)
    if min(len(shield), len(tray)) < 2 or (metal.sum(axis=1) / (last - first + 1))[tray].max() < _SOLID:
        return None
    middles = (first + last) / 2
    centres = [
        (np.median(middles[shield[-4 * _DEPTH :]]), shield[-1]),
        (np.median(middles[tray[: 2 * _DEPTH]]), tray[0]),
    ]
    femoral, tibial = transform(to_film, centres)
    return femoral, tibial
