"""Fitting a model's shape score and shape modes to the outlines of graded knees."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..analysis import analyse
from ..core.geometry import Floats
from ..core.scheme import ShapeScale
from ..core.shapes import fit_shape_model
from ..examinations.examination import Examination
from ..files.images import read_radiograph
from ..inference.card import Card
from ..inference.model import Model
from ..measurement.shape import MODES, aligned, is_mirrored, shape_points

# With fewer healthy or diseased knees than this, neither a mean nor an SD is worth having.
FEWEST_KNEES = 20
# The variance that is added to every coordinate, over their mean variance. It keeps the score off faint directions.
_SHRINKAGE = 0.3


def with_shape_model(card: Card, outlines: Sequence[Floats], grades: Sequence[int]) -> Card:
    """The card with a shape model of these knees, or with none if they are too few.

    The score is a shrunk linear discriminant between grade 0 and grades 2 to 4. The modes are principal components.

    Args:
        card: The model that is to give the score.
        outlines: Each knee's (N, 2) `shape_points`. They should be that model's `own_outlines`: other
            outlines vary in other ways, and would put the score's 0 and 1 elsewhere.
        grades: Each knee's Kellgren-Lawrence grade, by a reader.
    """
    healthy, diseased = np.equal(grades, 0), np.greater_equal(grades, 2)
    if min(healthy.sum(), diseased.sum()) < FEWEST_KNEES:
        return replace(card, scheme=replace(card.scheme, shape=None), shape_modes=None)
    normal = [points for points, is_healthy in zip(outlines, healthy, strict=True) if is_healthy]
    mean = fit_shape_model(normal, list(map(is_mirrored, normal))).mean
    for _ in range(3):
        mean = np.mean([aligned(points, mean) for points in normal], axis=0).round(5)
    offsets = np.array([(aligned(points, mean) - mean).ravel() for points in outlines])

    within = np.cov(np.vstack([offsets[group] - offsets[group].mean(axis=0) for group in (healthy, diseased)]).T)
    within += _SHRINKAGE * within.diagonal().mean() * np.eye(len(within))
    weights = np.linalg.solve(within, offsets[diseased].mean(axis=0))
    weights /= (offsets[healthy] @ weights).std()

    _, sizes, directions = np.linalg.svd(offsets - offsets.mean(axis=0), full_matrices=False)
    modes = (directions * sizes[:, None] / np.sqrt(len(offsets)))[:MODES]
    # A mode's sign is arbitrary, so each is made to point toward disease.
    modes *= np.sign(modes @ offsets[diseased].mean(axis=0))[:, None]
    scale = ShapeScale(tuple(mean.ravel().tolist()), tuple(weights.round(2).tolist()))
    return replace(card, scheme=replace(card.scheme, shape=scale), shape_modes=modes.round(6))


def own_outlines(model: Model, graded: Iterable[tuple[Path, int]]) -> tuple[list[Floats], list[int]]:
    """The outlines that a model finds on images of one knee each, and the grades of those that it found."""
    outlines, grades = [], []
    for image, grade in graded:
        knees = analyse(read_radiograph(image), model, examination=Examination()).knees
        if len(knees) == 1 and (points := shape_points(knees[0])) is not None:
            outlines.append(points)
            grades.append(grade)
    return outlines, grades
