"""The two joint margins and the rim, as the margin network finds them. Everything is in Duryea's frame.

Arrays along the joint are (curve, medial and lateral, the columns of `views.XS`).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Reason
from ..inference.model import Networks
from .curves import heights
from .frame import Outline
from .networks import read_compartments
from .views import COMPARTMENT, TYPICAL_WIDTH_MM, XS, centres_y, compartment_views

# Where the control points lie along the outline's spans. The spines are not measured, and need few.
_FEMORAL_CONTROLS = np.arange(25) / 24
_TIBIAL_CONTROLS = np.r_[0:5:0.5, 5:11, 11:16.1:0.5] / 16
# The rim is drawn across the medial compartment, from its inner end to its outer, as the margins run.
_RIM_XS = np.linspace(0.34, 0.10, 5)
# The network is taught up to the foot of the spines. From there to here, the margins return to the outline.
_TAUGHT, _NOTCH_XS = (XS[0] > 0.02) & (XS[0] < 0.375), (0.42, 0.58)

# On average the femoral margin lies this far below the model's outline, and the tibial margin that far.
OUTLINE_OFFSETS = np.array([-0.12, 0.30])[:, None, None] / TYPICAL_WIDTH_MM

# Whittaker's smoother on third differences keeps any arc, and halves a ripple of twice the control points' distance.
_RIPPLE = 7 / TYPICAL_WIDTH_MM
_THIRD_DIFFERENCES = np.diff(np.eye(XS.shape[1]), 3, axis=0)
_ROUGHNESS = (_RIPPLE / (2 * np.pi * (XS[0, 1] - XS[0, 0]))) ** 6 * _THIRD_DIFFERENCES.T @ _THIRD_DIFFERENCES


@dataclass(frozen=True, eq=False)
class FoundMargins:
    """`femur`, `tibia` and `rim` are control points, from lateral to medial. The rest is what they rest on.

    `ys` is where the network puts the two margins and the rim, `spreads` the SD of the places that it considers, and
    `errors` the mean error that it expects. `outline_ys` is NaN where the outline has no such margin. `inside` tells
    where a margin lies in the image. `faults` has a logit for each fault of the film, by compartment.
    """

    femur: Floats
    tibia: Floats
    rim: Floats
    ys: Floats
    spreads: Floats
    errors: Floats
    outline_ys: Floats
    inside: np.ndarray
    faults: Mapping[Reason, Floats]


def find_margins(pixels: np.ndarray, aspect: float, outline: Outline, networks: Networks) -> FoundMargins:
    """Find the margins on an image with bright bone. The outline says only where to look and where the bones end."""
    frame, centres = outline.frame, centres_y(outline)
    curves, faults = read_compartments(compartment_views(pixels, aspect, frame, centres, COMPARTMENT), networks)
    ys = centres[:, None] + COMPARTMENT.ys[0] + curves.rows * COMPARTMENT.step
    outline_ys = margin_heights(outline.femur, outline.tibia, XS)
    on_bone = np.isfinite(outline_ys) & _TAUGHT
    ys[:2] = _smoothed(ys[:2], on_bone)
    moves = np.where(on_bone, ys[:2] - outline_ys, np.nan)
    points_px = frame.to_image(np.stack(np.broadcast_arrays(XS, ys[:2]), axis=-1)) / (1, aspect)
    return FoundMargins(
        femur=_controls(outline.femur, _FEMORAL_CONTROLS, moves[0]),
        tibia=_controls(outline.tibia, _TIBIAL_CONTROLS, moves[1]),
        rim=np.column_stack([_RIM_XS, np.interp(_RIM_XS, XS[0], np.minimum(ys[2, 0], ys[1, 0]))]),
        ys=ys,
        spreads=curves.spreads * COMPARTMENT.step,
        errors=curves.errors * COMPARTMENT.step,
        outline_ys=outline_ys,
        inside=((points_px >= 0) & (points_px <= np.array(pixels.shape[::-1]) - 1)).all(axis=-1),
        faults=faults,
    )


def margin_heights(femur: Floats, tibia: Floats, xs: Floats) -> Floats:
    """The y of the femoral and the tibial polyline at `xs`, (2, ...). NaN where one does not reach."""
    ys = heights(femur, xs.ravel(), lowest=True), heights(tibia, xs.ravel(), lowest=False)
    return np.reshape(ys, (2, *xs.shape))


def _smoothed(ys: Floats, on_bone: np.ndarray) -> Floats:
    weights = on_bone[..., None] + 1e-4
    return np.linalg.solve(_ROUGHNESS + weights * np.eye(XS.shape[1]), weights * ys[..., None])[..., 0]


def _controls(outline: Floats, places: Floats, moves: Floats) -> Floats:
    """Points of the outline, moved onto the margin. The moves die away toward the notch."""
    points = outline[np.rint(places * (len(outline) - 1)).astype(int)]
    known = np.isfinite(moves)
    xs, moves = np.append(XS[known], _NOTCH_XS), np.append(moves[known], (0, 0))
    points[:, 1] += np.interp(points[:, 0], np.sort(xs), moves[xs.argsort()])
    return points
