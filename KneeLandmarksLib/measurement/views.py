"""What the networks see of a joint: grids in Duryea's frame, at one scale whatever the film's pixel size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats, scaling
from ..core.knee_scheme import TYPICAL_WIDTH_MM
from ..core.sampling import Pixels, sample_blocks, sample_evenly
from .curves import heights
from .frame import Frame, Outline


@dataclass(frozen=True)
class Grid:
    """`rows` x `columns` square pixels of `step` femoral widths each."""

    rows: int
    columns: int
    step: float

    @property
    def xs(self) -> Floats:
        """Each column's distance from the grid's centre."""
        return (np.arange(self.columns) - (self.columns - 1) / 2) * self.step

    @property
    def ys(self) -> Floats:
        """Each row's distance from the grid's centre."""
        return (np.arange(self.rows) - (self.rows - 1) / 2) * self.step

    @property
    def shape(self) -> tuple[int, int]:
        """Its (rows, columns)."""
        return self.rows, self.columns

    def pixel_to_frame(self, x: float, y: float, rightward: float = 1.0) -> Floats:
        """The 3 x 3 matrix of the grid with its centre at (x, y). It is mirrored if `rightward` is -1."""
        across, down = rightward * self.step, self.step
        return scaling(across, down, (x - across * (self.columns - 1) / 2, y - down * (self.rows - 1) / 2))


# One compartment, with the joint's edge on the left and the spines on the right: 24 x 34 mm of a typical knee.
COMPARTMENT = Grid(80, 112, 0.3 / TYPICAL_WIDTH_MM)
# The x of the medial and the lateral view's centre, and the way in which x runs across each.
CENTRES_X = np.array([0.205, 0.795])
INWARD = np.array([1.0, -1.0])
# The network answers for every second column. `XS` is the x of each answer, medially and laterally.
ANSWERED = COMPARTMENT.xs.reshape(-1, 2).mean(axis=1)
XS = CENTRES_X[:, None] + INWARD[:, None] * ANSWERED

# The whole joint up to the growth plates, medial on the left: 91 x 106 mm of a typical knee.
SURROUNDINGS = Grid(96, 112, 0.95 / TYPICAL_WIDTH_MM)

# The rim and the notch need more room above the gap than the plateau does below it.
_ABOVE_GAP = 1.5 / TYPICAL_WIDTH_MM


def centres_y(outline: Outline) -> Floats:
    """The y of the medial and the lateral view's centre."""
    middles = (heights(outline.femur, CENTRES_X, lowest=True) + heights(outline.tibia, CENTRES_X, lowest=False)) / 2
    return np.nan_to_num(middles, nan=_ABOVE_GAP) - _ABOVE_GAP


def compartment_views(pixels: np.ndarray, aspect: float, frame: Frame, centres: Floats, grid: Grid) -> Pixels:
    """The medial and the mirrored lateral compartment, (2, rows, columns), round the y of `centres`."""
    to_image = scaling(1, 1 / aspect) @ frame.matrix
    grids = (to_image @ grid.pixel_to_frame(*each) for each in zip(CENTRES_X, centres, INWARD, strict=True))
    return np.nan_to_num([sample_evenly(pixels, matrix, grid.shape) for matrix in grids])


def surroundings_view(pixels: np.ndarray, aspect: float, frame: Frame, grid: Grid) -> Pixels:
    """The whole joint, (rows, columns), round the middle of the condylar tangent."""
    to_image = scaling(1, 1 / aspect) @ frame.matrix @ grid.pixel_to_frame(0.5, 0.0)
    return np.nan_to_num(sample_blocks(pixels, to_image, grid.shape))


def standardised(views: Pixels) -> Pixels:
    """(..., rows, columns) views, each with a mean of 0 and an SD of 1. A blank view stays blank."""
    low, span = views.min(axis=(-2, -1), keepdims=True), np.ptp(views, axis=(-2, -1), keepdims=True)
    views = (views - low) / np.where(span > 1e-5 * np.abs(low), span, np.inf)
    views -= views.mean(axis=(-2, -1), keepdims=True)
    return views / (views.std(axis=(-2, -1), keepdims=True) + np.float32(1e-6))
