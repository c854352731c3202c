"""Bring a stretch of a curve onto the edge to which one of its control points was dragged."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.geometry import Floats
from .curves import distinct, spline

# Lengths are shares of the structure's width, which for a knee is about 90 mm.
# The stretch on either side of the dragged point: from the middle of a compartment to just past its ends.
_REACH = 0.18
# Profiles are 1 mm apart, and are read every 0.1 mm.
_ALONG, _ACROSS = 1 / 90, 1 / 900
# Steps on either side of the edge that describe it (1.2 mm), and how far past the drag it is looked for (2.5 mm).
_HALF_PROFILE, _SEARCH = 12, 25
# The cost of the edge leaving the old curve's direction by one step between two profiles; a matching profile earns 1.
_BENDING = 0.02
# A drag of more than 15 mm is to no edge beside this curve.
_LONGEST_DRAG = 150


def follow_edge(
    pixels: np.ndarray, controls_px: Floats, index: int, target_px: ArrayLike, *, width_px: float, aspect: float
) -> Floats:
    """The (N, 2) control points with point `index` at `target_px`, and its neighbours on the same edge of the image.

    The edge is whatever looks like the brightness profile across the curve at the target, so the reader's own choice
    of rise or crest is kept, in either polarity. The stretch rejoins the old curve at its ends. `width_px` is that of
    the curve's structure, and `aspect` a pixel's height over its width.
    """
    moved_px = np.array(controls_px, dtype=np.float64)
    moved_px[index] = target_px
    controls, target = controls_px * (1, aspect), moved_px[index] * (1, aspect)
    if len(distinct(controls)) < max(len(controls), 3):
        return moved_px
    curve = spline(controls)
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1)))
    places = arc[:: (len(curve) - 1) // (len(controls) - 1)]
    tangents = np.gradient(curve, arc, axis=0)
    normals = tangents[:, ::-1] * (-1, 1) / np.linalg.norm(tangents, axis=1, keepdims=True)

    def at(values: Floats, where: Floats) -> Floats:
        return np.column_stack([np.interp(where, arc, column) for column in values.T])

    step = _ACROSS * width_px
    # The part of the drag that runs along the curve only chooses the place.
    start = arc[np.linalg.norm(curve - target, axis=1).argmin()]
    drag = float((target - at(curve, np.array([start]))[0]) @ at(normals, np.array([start]))[0]) / step
    if abs(drag) > _LONGEST_DRAG:
        return moved_px
    span = _SEARCH + round(abs(drag))
    offsets = drag + np.arange(-span, span + 1)
    across = drag + np.arange(-span - _HALF_PROFILE, span + _HALF_PROFILE + 1)
    for direction in (-1, 1):
        stations = start + direction * width_px * np.arange(0, _REACH, _ALONG)
        inside = (stations >= 0) & (stations <= arc[-1])
        stations = stations[inside]
        positions = at(curve, stations)[:, None] + at(normals, stations)[:, None] * step * across[:, None]
        path = _best_path(_likeness(pixels, positions / (1, aspect), span), offsets, rejoins=bool(inside.all()))
        distances = direction * (places - start)
        following = (distances > 0) & (distances < _REACH * width_px) & (np.arange(len(places)) != index)
        shifts = step * np.interp(distances[following], np.abs(stations - start), path)
        moved_px[following] += shifts[:, None] * at(normals, places[following]) / (1, aspect)
    return moved_px


def _likeness(pixels: np.ndarray, positions_px: Floats, centre: int) -> Floats:
    """How much each window of each profile resembles window `centre` of the first profile, from -1 to 1."""
    profiles = ndimage.map_coordinates(pixels, positions_px.transpose(2, 0, 1)[::-1], np.float64, 1, "nearest")
    # Slopes, because the brightness changes along a bone. The blur keeps the grain out of them.
    slopes = ndimage.gaussian_filter1d(np.nan_to_num(profiles), _HALF_PROFILE / 4, axis=1, order=1)
    windows = np.lib.stride_tricks.sliding_window_view(slopes, 2 * _HALF_PROFILE + 1, axis=1)
    wanted = windows[0, centre]
    # Unlike a correlation, this is low for grain that has the edge's shape and not its contrast.
    energy = (windows**2).sum(axis=2) + wanted @ wanted
    return 2 * (windows @ wanted) / (energy + 1e-12 * np.abs(profiles).max() ** 2 + 1e-300)


def _best_path(likeness: Floats, offsets: Floats, *, rejoins: bool) -> Floats:
    """An offset for each profile, from the middle offset and, if it `rejoins`, back to zero. Viterbi's algorithm."""
    bending = _BENDING * (offsets[:, None] - offsets) ** 2
    cost = np.where(np.arange(len(offsets)) == len(offsets) // 2, 0.0, np.inf)
    origins = []
    for scores in likeness[1:]:
        origins.append((cost + bending).argmin(axis=1))
        cost = (cost + bending).min(axis=1) - scores
    path = [int(np.abs(offsets).argmin() if rejoins else cost.argmin())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return offsets[path[::-1]]
