"""A long-leg film is stitched from several exposures. If the leg moved between two, its shaft steps aside at the seam.

The edges just above each level of a shaft are compared with those just below it, under every sideways shift. Lengths
in pixels are those of that view, which are about 1.2 mm.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.filters import local_minima, slopes_along_rows
from ...core.geometry import Floats, Pose, scaling
from .network import sample_view

_PIXELS_PER_PLATEAU = 64
_HALF_WIDTH_PX, _LARGEST_SHIFT_PX = 36, 22
# For seams from sharp to blended: the rows that are averaged on either side, the rows that are skipped, the most that a
# shaft's own slant shifts its edges over those, and the least shift that is a step. Few rows follow a flaring bone, and
# many a faint one. Four pixels at mid-shaft change the leg's angle by 0.8 degrees.
_SEAMS = ((3, 1, 1, 4), (8, 2, 2, 4), (5, 8, 2, 5), (8, 14, 3, 5))
_FEWEST_ROWS = 40
# A level with this share of the strongest edges or less is blank, as under a collimator, and shows no step.
_BLANK = 0.1
# Correlations: how alike the two sides must be once shifted, and by how much more than unshifted. The gain is
# typically 0.7 at a step of 10 mm.
_LEAST_LIKENESS, _LEAST_GAIN = 0.6, 0.35
# In plateau widths: how much is left out at the knee, and where the shaft ends, from the hip's or the ankle's centre.
# The femur's flares and bends from its lesser trochanter up, and a first exposure reaches far below that.
_KNEE, _FEMURS_END, _TIBIAS_END = 0.3, (-0.4, 1.5), (0.0, -0.2)


def has_step(pixels: np.ndarray, aspect: float, bone: Pose, end: Floats) -> bool:
    """Whether the shaft steps aside between a `bone`'s centre of the knee and its hip or ankle, in square pixels."""
    frame, knee = bone.unit_to_image[:2, :2], np.array([bone.x, bone.y])
    towards = np.sign(bone.to_unit(end)[1])
    start = knee + frame @ (0, towards * _KNEE)
    along = end + frame @ (_FEMURS_END if towards < 0 else _TIBIAS_END) - start
    # A seam runs along the film's rows or columns, however the leg leans.
    down, pixel = int(abs(along[1]) >= abs(along[0])), bone.width / _PIXELS_PER_PLATEAU
    rows, reach = max(int(abs(along[down]) / pixel), _FEWEST_ROWS), _HALF_WIDTH_PX + _LARGEST_SHIFT_PX
    across = pixel * np.eye(2)[1 - down]
    to_film = np.vstack([np.column_stack([across, along / rows, start - reach * across]), (0, 0, 1)])
    view, inside = sample_view(pixels, scaling(1, 1 / aspect) @ to_film, (rows, 2 * reach + 1))
    edges = slopes_along_rows(view) * local_minima(inside.astype(np.uint8), 1, 5)
    return any(_best_gain(edges, *seam) > _LEAST_GAIN for seam in _SEAMS)


def _best_gain(edges: Floats, rows: int, skipped: int, slant_px: int, least_px: int) -> float:
    """How much more alike the two sides of a level get by a shift, at the level where that is most."""
    profiles = sliding_window_view(edges, rows, axis=0).mean(axis=-1)
    # So that a rod, a wire or the film's border does not outweigh the bone.
    profiles = np.sign(profiles) * np.sqrt(abs(profiles))
    apart, shifts = rows + skipped, abs(np.arange(-_LARGEST_SHIFT_PX, _LARGEST_SHIFT_PX + 1))
    likeness = _likeness(profiles[:-apart], profiles[apart:])
    shifted, unshifted = likeness[:, shifts >= least_px].max(axis=1), likeness[:, shifts <= slant_px].max(axis=1)
    # Edges that flare, as toward a joint, are unlike their continuation at the levels before and after too.
    beside = np.pad(unshifted, apart, constant_values=1)
    shifted = np.minimum.reduce([shifted, beside[: len(shifted)], beside[-len(shifted) :]])
    return float(np.where(shifted > _LEAST_LIKENESS, shifted - unshifted, 0).max())


def _likeness(above: Floats, below: Floats) -> Floats:
    """For each level and shift, the correlation of the middle of the profile `above` with the one `below`."""
    middle = above[:, _LARGEST_SHIFT_PX:-_LARGEST_SHIFT_PX]
    shifted = sliding_window_view(below, middle.shape[1], axis=1)
    sizes = np.linalg.norm(middle, axis=1)[:, None] * np.sqrt(np.einsum("lsx,lsx->ls", shifted, shifted))
    return np.einsum("lx,lsx->ls", middle, shifted) / np.maximum(sizes, _BLANK**2 * sizes.max() + 1e-12)
