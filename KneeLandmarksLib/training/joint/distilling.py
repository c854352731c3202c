"""Distilling several graders into the joint network.

Each grader knows its training knees by heart, so on those their mean only repeats the readers. What they know beyond
that shows on knees that neither has seen: other hospitals', and new ones that are spliced from halves of two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from ...core.geometry import Floats, Window, transform
from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_MIDLINE
from ...core.sampling import Pixels, sample, stretch
from ...examinations.knee.grade import KL_GRADE, grade_readings
from ...examinations.knee.joint_view import joint_pose
from ...inference.model import Model
from ..runner.examples import StoredImage
from .example import JointExample, Source
from .network import PARENTS, WINDOW

# A knee upright and in its true shape, a little finer and wider than the network's own view.
_UPRIGHT = Window(288, 288, 1.6, WINDOW.centre)
_TO_UPRIGHT = np.linalg.inv(_UPRIGHT.pixel_to_unit)
_UNIT = transform(_UPRIGHT.pixel_to_unit, np.indices(_UPRIGHT.shape)[::-1].reshape(2, -1).T)
# Of a training knee's target, the graders' share. It tells which neighbouring grade a reader might have given.
_GRADERS_SHARE = 0.4
# The points at which two halves are made to meet.
_MIDLINE = [PARENTS[KNEE_LANDMARKS.index(name)] for name in KNEE_MIDLINE]
# In plateau widths: how far to either side the halves are blended, and how far they are bent to meet.
_BLEND, _BEND = 0.04, 0.11


def with_graders_opinion(example: JointExample, graders: Sequence[Model]) -> JointExample:
    """A knee with the mean of the graders' chances as its grade or, if a reader gave one, as a part of it."""
    count = len(KNEE_LANDMARKS)
    landmarks = np.where(np.isnan(example.points[:count]), example.points[PARENTS[:count]], example.points[:count])
    if (pose := joint_pose(transform(_TO_UPRIGHT, landmarks))) is None:
        return example
    view = _upright(example)
    logits = [grade_readings(KL_GRADE, view, 1.0, pose, grader.networks)["grades"] for grader in graders]
    share = _GRADERS_SHARE if example.source.has_grade else 1.0
    return replace(example, grades=share * special.softmax(logits, axis=1).mean(axis=0) + (1 - share) * example.grades)


def spliced(lateral: JointExample, medial: JointExample, folder: Path) -> JointExample:
    """A new knee with the lateral half of one and the medial half of another. Its grade is still to be given."""
    middle = (lateral.points[_MIDLINE] + medial.points[_MIDLINE]) / 2
    (left, left_points), (right, right_points) = (_bent_to(middle, each) for each in (lateral, medial))
    across = (_UNIT[:, 0] - middle[:, 0].mean()).reshape(_UPRIGHT.shape)
    near = np.abs(across) < 3 * _BLEND
    right = (right - right[near].mean()) * left[near].std() / (right[near].std() + 1e-6) + left[near].mean()
    weights = np.clip(0.5 + across / (2 * _BLEND), 0, 1)
    greys = np.rint(255 * stretch(((1 - weights) * left + weights * right).astype(np.float32), 0.05)).astype(np.uint8)

    # Each point goes by its place on the outline, since few knees have the landmarks.
    offsets = (left_points + right_points)[PARENTS, 0] / 2 - middle[:, 0].mean()
    trust = np.where(offsets > 0, _in_the_picture(medial), _in_the_picture(lateral)) * (np.abs(offsets) > _BLEND)
    points = np.where(offsets[:, None] > 0, right_points, left_points)
    stored = StoredImage.keep(greys, folder)
    return replace(lateral, source=Source.SPLICED, stored=stored, unit_to_image=_TO_UPRIGHT, points=points, trust=trust)


def _upright(example: JointExample) -> Pixels:
    return sample(example.stored.greys, example.unit_to_image @ _UPRIGHT.pixel_to_unit, _UPRIGHT.shape)


def _in_the_picture(example: JointExample) -> Floats:
    points = transform(example.unit_to_image, example.points)
    return ((points >= 0) & (points < example.stored.pixels.shape[::-1])).all(axis=1).astype(float)


def _bent_to(middle: Floats, example: JointExample) -> tuple[Pixels, Floats]:
    """A knee's upright view and its points, with its notch and its dip moved to the two points of `middle`."""
    femoral, tibial = middle - example.points[_MIDLINE]

    def moves(points: Floats) -> Floats:
        # Away from the midline both bones move alike, so that the compartment keeps its gap.
        towards_tibia = np.tanh((points[:, 1] - middle[:, 1].mean()) / (middle[1, 1] - middle[0, 1]).clip(0.04) * 3)
        nearness = np.exp(-(((points[:, 0] - middle[:, 0].mean()) / _BEND) ** 2))
        return (femoral + tibial) / 2 + np.outer(nearness * towards_tibia, (tibial - femoral) / 2)

    sources = transform(example.unit_to_image, _UNIT - moves(_UNIT))
    view = ndimage.map_coordinates(example.stored.greys, sources.T[::-1], np.float32, order=3, mode="nearest")
    return view.reshape(_UPRIGHT.shape), example.points + moves(example.points)
