"""What stage 1's output means: each cell of a coarse grid describes the structure that it lies on, if any."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats, Pose, Window

FINDER_CHANNELS = ("score", "dx", "dy", "log_width", "cos", "sin", "mirrored", "inverted", "replaced")
FINDER_STRIDE = 16

# The finder knows structures of about 18 to 90 pixels across, and knows them best as the close look shows them.
CLOSE_LOOK = Window(128, 128, span=2.0, centre=(0.0, 0.1))
TYPICAL_WIDTH_PX = 48.0
# In widths. Two structures cannot be closer than their own width, while two estimates of one are much closer.
SAME_PLACE = 0.6
# A cell votes if its logit gives it one chance in twenty, and it points within this many widths of the best cell.
_LEAST_SCORE, _AGREEING = -3.0, 0.25


@dataclass(frozen=True)
class Proposal:
    """A possible structure. All but the pose are logits; `mirrored` is the evidence behind `pose.mirrored`."""

    pose: Pose
    score: float
    mirrored: float
    inverted: float
    replaced: float


def decode(cells: np.ndarray, input_to_image: Floats) -> list[Proposal]:
    """The structures in one (channels, rows, columns) output, best first, as the image behind the input has them.

    `input_to_image` is a similarity, perhaps with a reflection. Cells that point at the same place vote together.
    """
    rows, columns = np.nonzero(cells[0] > _LEAST_SCORE)
    values = cells[:, rows, columns].T.astype(np.float64)
    centres = (np.column_stack([columns, rows]) + values[:, 1:3]) * FINDER_STRIDE
    weights = 1 / (1 + np.exp(-values[:, 0]))
    proposals = []
    free = np.ones(len(values), bool)
    for best in np.argsort(-weights):
        if not free[best]:
            continue
        distances = np.hypot(*(centres - centres[best]).T) / (TYPICAL_WIDTH_PX * math.exp(values[best, 3]))
        voters = free & (distances < _AGREEING)
        free &= distances > SAME_PLACE
        shares = weights[voters] / weights[voters].sum()
        log_width, cos, sin, mirrored, inverted, replaced = (shares @ values[voters, 3:]).tolist()
        x, y = (shares @ centres[voters]).tolist()
        pose = Pose(x, y, TYPICAL_WIDTH_PX * math.exp(log_width), math.atan2(sin, cos), mirrored > 0)
        pose = pose.moved(input_to_image)
        mirrored = abs(mirrored) if pose.mirrored else -abs(mirrored)
        proposals.append(Proposal(pose, float(values[best, 0]), mirrored, inverted, replaced))
    return proposals
