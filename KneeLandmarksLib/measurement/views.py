"""What the networks see of a joint: grids in Duryea's frame, at one scale whatever the film's pixel size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.geometry import Floats
from ..core.sampling import Pixels, block_means
from .curves import heights
from .frame import Frame, Outline

# The femoral width of a typical knee. Lengths are shares of a knee's own width, whose pixel size may be unknown;
# dividing by this lets constants be written in millimetres.
TYPICAL_WIDTH_MM = 86.0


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
    xs = CENTRES_X[:, None, None] + INWARD[:, None, None] * grid.xs
    return read_at(pixels, aspect, frame, xs, (centres[:, None] + grid.ys)[..., None], grid.step, order=2)


def surroundings_view(pixels: np.ndarray, aspect: float, frame: Frame, grid: Grid) -> Pixels:
    """The whole joint, (rows, columns), round the middle of the condylar tangent."""
    return read_at(pixels, aspect, frame, 0.5 + grid.xs, grid.ys[:, None], grid.step, order=1)


def read_at(
    pixels: np.ndarray, aspect: float, frame: Frame, xs: Floats, ys: Floats, step: float, *, order: int
) -> Pixels:
    """Grey values at points of the frame that lie `step` apart. Finer pixels are averaged; edge values continue.

    `order` is that of the B-spline between pixels. The quadratic one blurs equally wherever a point falls, so that
    edges do not cling to the pixel grid.
    """
    pixel, size = np.array([1, aspect]), np.array(pixels.shape[::-1])
    origin, (along, down) = frame.origin / pixel, frame.axes * frame.width / pixel
    points = [origin[axis] + xs * along[axis] + ys * down[axis] for axis in (0, 1)]
    bins = np.clip(1.1 * step * frame.width / pixel, 1, size).astype(int)
    low = np.clip([values.min() for values in points] - 2 * bins, 0, size - bins).astype(int)
    high = np.clip([values.max() for values in points] + 3 * bins, low + bins, size).astype(int)
    region = np.nan_to_num(block_means(pixels[low[1] : high[1], low[0] : high[0]], *bins))
    coordinates = [(points[axis] - low[axis] - (bins[axis] - 1) / 2) / bins[axis] for axis in (1, 0)]
    return ndimage.map_coordinates(region, coordinates, np.float32, order=order, mode="nearest", prefilter=False)


def standardised(views: Pixels) -> Pixels:
    """(..., rows, columns) views, each with a mean of 0 and an SD of 1. A blank view stays blank."""
    low, span = views.min(axis=(-2, -1), keepdims=True), np.ptp(views, axis=(-2, -1), keepdims=True)
    views = (views - low) / np.where(span > 1e-5 * np.abs(low), span, np.inf)
    views -= views.mean(axis=(-2, -1), keepdims=True)
    return views / (views.std(axis=(-2, -1), keepdims=True) + np.float32(1e-6))
