"""From labels to the geometry of a model: its unit frame, its crop, and the cached scenes to train on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..core.geometry import Floats, Window
from ..core.sampling import shrink
from ..core.scheme import KNEE_LANDMARKS_ON_OUTLINE, Scheme
from ..core.shapes import ShapeModel, fit_shape_model
from ..detection.proposals import FINDER_STRIDE
from ..files.images import read_radiograph
from .dataset import Example
from .scenes import Instance, Scene, Shelf


def parents_of(scheme: Scheme) -> list[int]:
    """For each point, the outline point that it began as, or itself."""
    names = scheme.names
    twins = {name: twin for name, twin in KNEE_LANDMARKS_ON_OUTLINE.items() if scheme.is_knee and twin in names}
    return [names.index(twins.get(name, name)) for name in names]


def fit_frame(examples: Sequence[Example], scheme: Scheme, pixels: int, margin: float) -> tuple[ShapeModel, Window]:
    """The shape model, and a window of about `pixels` that holds the mean of every point with `margin` to spare."""
    count = len(scheme.landmarks)
    shapes = fit_shape_model([e.points_px[:count] for e in examples], [e.mirrored for e in examples])
    unit = [shapes.pose(e.points_px[:count], mirrored=e.mirrored).to_unit(e.points_px) for e in examples]
    mean = np.nanmean(unit, axis=0)
    # Labels that vary much need more room than the margin.
    room = np.maximum(margin, 2.5 * np.nanstd(unit, axis=0))
    low, high = np.nanmin(mean - room, axis=0), np.nanmax(mean + room, axis=0)
    extent = high - low
    columns, rows = (
        max(2, round(n / FINDER_STRIDE)) * FINDER_STRIDE for n in extent * math.sqrt(pixels / extent.prod())
    )
    x, y = ((low + high) / 2).round(3).tolist()
    return shapes, Window(columns, rows, round(float(max(extent[0], extent[1] * columns / rows)), 3), (x, y))


def square_pixels(pixels: np.ndarray, aspect: float) -> np.ndarray:
    """The image in film coordinates, to within the rounding of its height."""
    return pixels if aspect == 1 else shrink(pixels, (round(pixels.shape[0] * aspect), pixels.shape[1]))


def close_up(shelf: Shelf, pixels: np.ndarray, instance: Instance, window: Window) -> Scene:
    """Cache what stage 2 can see of one structure, a little finer than it sees it."""
    reach = 0.75 * window.span * max(1, window.rows / window.columns)
    return shelf.around(pixels, instance, width_px=1.45 * window.columns / window.span, reach=reach)


def shelve(
    examples: Sequence[Example], scheme: Scheme, shapes: ShapeModel, window: Window, shelf: Shelf
) -> tuple[list[Scene], list[Scene]]:
    """Cache labelled images: a close-up of each structure for stage 2, and each whole image for stage 1."""
    parents, count = parents_of(scheme), len(scheme.landmarks)
    close_ups, wholes = [], []
    for image, grouped in itertools.groupby(sorted(examples, key=lambda e: e.image), key=lambda e: e.image):
        group, radiograph = list(grouped), read_radiograph(image)
        pixels = square_pixels(radiograph.pixels, radiograph.aspect).astype(np.float32)
        pixels = -pixels if group[0].inverted else pixels
        instances = []
        for example in group:
            points: Floats = (example.points_px + 0.5) * (1, len(pixels) / len(radiograph.pixels)) - 0.5
            landmarks = np.where(np.isnan(points), points[parents], points)[:count]
            instances.append(Instance(shapes.pose(landmarks, mirrored=example.mirrored), points))
        close_ups += [close_up(shelf, pixels, instance, window) for instance in instances]
        wholes.append(shelf.whole(pixels, tuple(instances)))
    return close_ups, wholes
