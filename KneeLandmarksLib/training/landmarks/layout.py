"""From labels to the geometry of a model: its unit frame, its crop, its polarity, and the cached scenes to train on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...core.errors import InputError
from ...core.geometry import Floats, Window
from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE
from ...core.sampling import shrink
from ...core.scheme import Scheme
from ...core.shapes import ShapeModel, fit_shape_model
from ...files.images import read_radiograph
from ...inference.card import Card
from ...inference.proposals import FINDER_STRIDE
from .dataset import LabelledPoints
from .recipe import LandmarkRecipe
from .scenes import Instance, Scene, SceneCache
from .validation import read_film

# Enlarging coarse images further than this adds no detail, and costs steps. The heatmaps need so many pixels anyway.
_MOST_ENLARGEMENT, _FEWEST_PIXELS_ACROSS = 1.5, 112
# An image whose pattern correlates with the mean pattern less than this is a negative. Near zero it is only unlike.
_OPPOSITE = -0.15


def parents_of(scheme: Scheme) -> list[int]:
    """For each point, the outline point that it began as, or itself."""
    names = scheme.names
    twins = {name: twin for name, twin in KNEE_LANDMARKS_ON_OUTLINE.items() if name in names and twin in names}
    return [names.index(twins.get(name, name)) for name in names]


def mirror_partners(scheme: Scheme, pairs: Sequence[tuple[str, str]]) -> list[int] | None:
    """For each point, the one that it becomes in a mirror; None without pairs. A knee's two halves are nearly alike."""
    if scheme.has(KNEE_LANDMARKS) and not scheme.outline and not pairs:
        bones = scheme.landmarks[:9], scheme.landmarks[9:]
        pairs = [pair for bone in bones for pair in zip(bone, bone[::-1], strict=True)]
    partners = {one: other for pair in pairs for one, other in (pair, pair[::-1])}
    if unknown := [name for name in partners if name not in scheme.names]:
        raise InputError(f"A pair names {unknown[0]}, but the labels have only: {', '.join(scheme.names)}.")
    if torn := [name for name, other in partners.items() if partners[other] != name]:
        raise InputError(f"The point {partners[torn[0]]} is in two pairs.")
    return [scheme.names.index(partners.get(name, name)) for name in scheme.names] if pairs else None


def fit_frame(examples: Sequence[LabelledPoints], scheme: Scheme, recipe: LandmarkRecipe) -> tuple[ShapeModel, Window]:
    """The shape model, and a window of the recipe's size that holds the mean of every point with a margin to spare."""
    count = len(scheme.landmarks)
    shapes = fit_shape_model([e.square_px[:count] for e in examples], [e.mirrored for e in examples])
    poses = [shapes.pose(e.square_px[:count], mirrored=e.mirrored) for e in examples]
    unit = [pose.to_unit(e.square_px) for pose, e in zip(poses, examples, strict=True)]
    mean = np.nanmean(unit, axis=0)
    # Labels that vary much need more room than the margin.
    room = np.maximum(recipe.crop_margin, 2.5 * np.nanstd(unit, axis=0))
    low, high = np.nanmin(mean - room, axis=0), np.nanmax(mean + room, axis=0)
    extent = np.full(2, recipe.kneel.span) if recipe.kneel else high - low
    worthwhile = max(_MOST_ENLARGEMENT * float(np.median([pose.width for pose in poses])), _FEWEST_PIXELS_ACROSS)
    pixels_across = min(recipe.pixels_across, worthwhile) or math.sqrt(recipe.crop_pixels / extent.prod())
    columns, rows = (max(2, round(n / FINDER_STRIDE)) * FINDER_STRIDE for n in extent * pixels_across)
    x, y = ((low + high) / 2).round(3).tolist()
    return shapes, Window(columns, rows, round(float(max(extent[0], extent[1] * columns / rows)), 3), (x, y))


def infer_polarity(examples: Sequence[LabelledPoints], card: Card) -> tuple[LabelledPoints, ...]:
    """Set `inverted` where no table gives it, by correlating each aligned structure with the mean of all."""
    if all(example.inverted is not None for example in examples):
        return tuple(examples)
    window = Window(card.window.columns // 4, card.window.rows // 4, card.window.span, card.window.centre)
    patterns = np.array([_pattern(example, card, window) for example in examples])
    mean = patterns.sum(axis=0)
    agreement = patterns @ mean / (np.linalg.norm(mean) + 1e-9)
    return tuple(
        replace(example, inverted=bool(value < _OPPOSITE)) if example.inverted is None else example
        for example, value in zip(examples, agreement, strict=True)
    )


def _pattern(example: LabelledPoints, card: Card, window: Window) -> np.ndarray:
    """The signs of a structure's local contrast, as a unit vector."""
    film = read_film(example.image)
    pose = card.shapes.pose(example.square_to_learn[: len(card.scheme.landmarks)], mirrored=example.mirrored)
    view = film.view(window, pose, inverted=(film.sign < 0) != bool(example.inverted))[0]
    detail = view - ndimage.gaussian_filter(view, 3)
    pattern = np.tanh(detail / (np.abs(detail).mean() + 1e-9)).ravel()
    return pattern / (np.linalg.norm(pattern) + 1e-9)


def square_pixels(pixels: np.ndarray, aspect: float) -> np.ndarray:
    """The image in film coordinates, to within the rounding of its height."""
    return pixels if aspect == 1 else shrink(pixels, (round(pixels.shape[0] * aspect), pixels.shape[1]))


def by_image(examples: Sequence[LabelledPoints]) -> list[list[LabelledPoints]]:
    """The examples of each image."""
    groups = itertools.groupby(sorted(examples, key=lambda e: e.image), key=lambda e: e.image)
    return [list(group) for _, group in groups]


def bright_square_pixels(group: Sequence[LabelledPoints]) -> tuple[np.ndarray, list[Floats]]:
    """The image of some examples, with square pixels and bright bone, and each one's points to learn on it."""
    radiograph = read_radiograph(group[0].image)
    pixels = square_pixels(radiograph.pixels, radiograph.aspect).astype(np.float32)
    shapes: list[Floats] = [(e.to_learn_px + 0.5) * (1, len(pixels) / len(radiograph.pixels)) - 0.5 for e in group]
    return -pixels if group[0].inverted else pixels, shapes


def close_up(cache: SceneCache, pixels: np.ndarray, instance: Instance, window: Window) -> Scene:
    """Cache what stage 2 can see of one structure, a little finer than it sees it."""
    reach = 0.75 * window.span * max(1, window.rows / window.columns)
    return cache.around(pixels, instance, width_px=1.45 * window.columns / window.span, reach=reach)


def cache_examples(
    examples: Sequence[LabelledPoints], card: Card, cache: SceneCache, partners: list[int] | None
) -> tuple[list[Scene], list[Scene]]:
    """Cache labelled images: a close-up of each structure for stage 2, and each whole image for stage 1.

    With `partners`, the mirror image of a structure that has no side is cached too.
    """
    parents, count = parents_of(card.scheme), len(card.scheme.landmarks)
    close_ups: list[Scene] = []
    wholes: list[Scene] = []

    def keep(pixels: np.ndarray, shapes: Sequence[Floats], sides: list[bool]) -> None:
        landmarks = [np.where(np.isnan(points), points[parents], points)[:count] for points in shapes]
        poses = [card.shapes.pose(points, mirrored=side) for points, side in zip(landmarks, sides, strict=True)]
        instances = tuple(map(Instance, poses, shapes))
        own = [close_up(cache, pixels, instance, card.window) for instance in instances]
        close_ups.extend(own)
        # Stage 1 takes all that has no label for background, so it must not see a real structure that has none.
        wholes.extend([cache.whole(pixels, instances)] if group[0].complete else own)

    for group in by_image(examples):
        pixels, shapes = bright_square_pixels(group)
        sides = [example.mirrored for example in group]
        keep(pixels, shapes, sides)
        if partners and not card.scheme.sided:
            keep(pixels[:, ::-1], [points[partners] * (-1, 1) + (pixels.shape[1] - 1, 0) for points in shapes], sides)
    return close_ups, wholes
