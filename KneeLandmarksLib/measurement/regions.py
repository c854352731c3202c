"""A knee's regions: its two bones, its two joint spaces, and the subchondral bone below each of those."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats, transform
from ..core.knee import Knee
from ..core.knee_scheme import KNEE_OUTLINES
from .curves import heights, spline
from .joint import Joint
from .outline import through_landmarks


class Region(NamedTuple):
    """`label` is its value in the label map of its `layer`. The regions of one layer do not overlap."""

    layer: str
    label: int
    colour: str


# Where two of a layer meet, the later one has the pixel.
REGIONS = {
    "femur": Region("bones", 1, "#f0e442"),
    "tibia": Region("bones", 2, "#00c896"),
    "medial_joint_space": Region("bones", 3, "#56b4e9"),
    "lateral_joint_space": Region("bones", 4, "#cc79a7"),
    "medial_subchondral": Region("subchondral", 5, "#0072b2"),
    "lateral_subchondral": Region("subchondral", 6, "#d55e00"),
}
LAYERS = tuple(dict.fromkeys(region.layer for region in REGIONS.values()))
# A compartment runs from the plateau's edge to the tip of its spine.
_ENDS = {"medial": ("T8", "T5"), "lateral": ("T0", "T3")}
# A subchondral region's span, as shares of that way. The lateral one keeps further from the edge, and the fibula.
_SPANS = {"medial": (0.125, 0.875), "lateral": (0.25, 1.0)}
# It starts below the plateau's dense band, which is about this thick.
_DENSE_BAND_MM, _HEIGHT_MM = 2.5, 6.0
_STEPS = 100


def region_polygons(knee: Knee) -> dict[str, Floats]:
    """The (N, 2) corners, in the film's pixels, of each of `REGIONS` that the knee has.

    A bone is bounded by its outline and, within the joint, by its margin. A straight line closes it where the outline
    ends. A subchondral region is a rectangle that is level with the plateau.
    """
    if knee.replaced:
        raise InputError("The joint has been replaced, so it has no bone regions.")
    frame, joint, part = knee.plateau_frame, Joint.of(knee), through_landmarks(knee.main)
    femur, tibia = (frame.to_mm(part.to_stored(line)) for line in (joint.femur, joint.tibia))
    if not (len(femur) and len(tibia)):
        raise InputError("It has neither margins nor all its landmarks, so it has no bone regions.")
    polygons = {}
    for bone, margin in (("femur", femur), ("tibia", tibia)):
        names = tuple(name for name in KNEE_OUTLINES[bone] if name in knee.scheme.outline)
        if len(names) > 2 and (points := part.outline(names)) is not None:
            outline = frame.to_mm(part.to_stored(spline(points)))
            first, last = (np.linalg.norm(outline - end, axis=1).argmin() for end in margin[[0, -1]])
            polygons[bone] = np.vstack([outline[:first], margin, outline[last + 1 :]])
    for compartment, ends in _ENDS.items():
        edge, spine = frame.to_mm(knee.points_px[knee.scheme.rows(ends)])[:, 0]
        xs = np.linspace(edge, spine, _STEPS)
        upper, lower = heights(femur, xs, lowest=True), heights(tibia, xs, lowest=False)
        if (between := np.isfinite(upper + lower)).any():
            # Where the bones overlap, the space has no height.
            top, bottom = (np.column_stack([xs, ys])[between] for ys in (np.minimum(upper, lower), lower))
            polygons[f"{compartment}_joint_space"] = np.vstack([top, bottom[::-1]])
        outer, inner = edge + (spine - edge) * np.array(_SPANS[compartment])
        if np.isfinite(floor := heights(tibia, np.linspace(outer, inner, _STEPS), lowest=False)).all():
            y = floor.max() + _DENSE_BAND_MM + np.array([0, 0, _HEIGHT_MM, _HEIGHT_MM])
            polygons[f"{compartment}_subchondral"] = np.column_stack([(outer, inner, inner, outer), y])
    return {name: transform(frame.to_film, polygons[name]) for name in REGIONS if name in polygons}


def label_map(polygons: Mapping[str, Floats], layer: str, shape: tuple[int, ...]) -> np.ndarray:
    """One layer of `region_polygons` as uint8 labels on a film of (rows, columns). 0 is no region."""
    labels = np.zeros(shape, np.uint8)
    for name, polygon_px in polygons.items():
        if REGIONS[name].layer == layer:
            box, inside = filled(polygon_px, shape)
            labels[box][inside] = REGIONS[name].label
    return labels


def filled(polygon_px: Floats, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], np.ndarray]:
    """The rows and columns of an image round a polygon, and which of those pixels have their centre inside it.

    Pillow would also fill each pixel that the edge touches, which widens a joint space by a whole pixel.
    """
    (left, top), (right, bottom) = np.clip(np.ceil([polygon_px.min(0), polygon_px.max(0)]), 0, shape[::-1]).astype(int)
    x, y = np.vstack([polygon_px, polygon_px[0]]).T
    above = y <= np.arange(top, bottom)[:, None]
    row, edge = np.nonzero(above[:, :-1] != above[:, 1:])
    crossings = x[edge] + (top + row - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    toggles = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(toggles, (row, np.clip(np.ceil(crossings), left, right).astype(int) - left), True)
    return (slice(top, bottom), slice(left, right)), np.logical_xor.accumulate(toggles, axis=1)[:, :-1]
