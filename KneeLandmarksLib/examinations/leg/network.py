"""What the network that finds hips and ankles is given, and what it answers.

It sees the leg upright and as a right one, at a scale that the knee sets. Lengths here are in plateau widths.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.geometry import Floats
from ...core.sampling import Pixels, inside_image, sample, stretch
from ...measurement.leg.points import ANKLE_DISTANCES, HIP_DISTANCES

LEG_NETWORK = "legs"
# About 1.4 mm a pixel, which is as fine as the coarsest long-leg films are.
PIXELS_PER_PLATEAU = 56
STRIDE = 8
VIEW_PX = 128
# The network's channels, for the hip and then for the ankle. Offsets and the error are in cells.
PRESENT, MIRRORED, REPLACED, LOG_ERROR, OFFSETS = 0, 1, 2, 3, slice(4, 14)
CHANNELS = 14
# Cells this close to a joint's centre, in pixels, have learnt to vote for its points.
VOTING_PX = 14


@dataclass(frozen=True)
class End:
    """A hip or an ankle. Its centre is the mean of the first `centre_points` of its five `points`.

    `breadth` is the usual size of the head's circle or the plafond, which is `breadth_factor` times the distance
    between the first two points. `towards` is -1 if it lies proximal to the knee, and `distances` say how far.
    """

    name: str
    points: tuple[str, ...]
    centre_points: int
    breadth: float
    breadth_factor: float
    towards: int
    distances: tuple[float, float]

    def centre(self, points: Floats) -> Floats:
        """The centre (..., 2) of (..., 5, 2) points."""
        return points[..., : self.centre_points, :].mean(axis=-2)

    def breadth_of(self, points: Floats) -> float:
        """The diameter of the head, or the width of the plafond, of (5, 2) points."""
        return self.breadth_factor * float(np.linalg.norm(points[1] - points[0]))


HIP = End("hip", ("head_centre", "head_top", "trochanter", "teardrop", "shaft"), 1, 0.62, 2.0, -1, HIP_DISTANCES)
ANKLE = End(
    "ankle",
    ("plafond_lateral", "plafond_medial", "medial_malleolus", "lateral_malleolus", "shaft"),
    2,
    0.42,
    1.0,
    1,
    ANKLE_DISTANCES,
)
ENDS = (HIP, ANKLE)


def sample_view(pixels: np.ndarray, view_to_image: Floats, shape: tuple[int, int]) -> tuple[Pixels, np.ndarray]:
    """The pixels under a (rows, columns) grid, and which of them lie inside the image."""
    return sample(pixels, view_to_image, shape), inside_image(pixels.shape, view_to_image, shape)


def network_input(view: Pixels, inside: np.ndarray) -> Pixels:
    """A view half equalised, so that a shield or a black border leaves a faint hip some contrast. Outside is grey."""
    if not inside.any():
        return np.zeros(view.shape, np.float32)
    values = view[inside]
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[levels] / len(values)
    toned = (ranks + stretch(values[None])[0]) / 2
    result = np.full(view.shape, toned.mean(), np.float32)
    result[inside] = toned
    return result


def cell_positions(shape: tuple[int, ...]) -> Floats:
    """Where the (rows, columns) cells of an answer lie in its view, as (rows, columns, 2) of (x, y)."""
    return STRIDE * np.moveaxis(np.indices(shape[:2], float)[::-1], 0, -1)
