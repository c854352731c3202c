"""The network's own labels for knees that have none: what it says alike under several transforms."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from ...core.geometry import Floats, Pose, fit_pose, scaling, transform
from ..runner.devices import MixedPrecision
from ..transforms.crops import Crop, Warp, render
from .example import JointExample, Source, trust_of
from .network import WINDOW, Answer

# Small moves of the unit frame, which the answers should not depend on.
_VIEWS = [
    Pose(x, y, scale, math.radians(turn)).unit_to_image
    for x, y, scale, turn in ((0.012, 0.012, 1.03, 2.5), (-0.012, 0.0, 0.97, 0.0), (0.0, -0.012, 1.0, -2.5))
]
_NO_WARP = Warp.draw(np.random.default_rng(0), 0.0)
# A logit. The network must be this sure before it turns a knee round.
_WRONG_SIDE = 1.5


@dataclass(frozen=True, eq=False)
class Answers:
    """The network's answers on V views: `points` (V, N, 2) and `errors` (V, N) in the unit frame, and more (V, ...)."""

    points: Floats
    errors: Floats
    mirrored: Floats
    inverted: Floats
    log_stretch: Floats
    grades: Floats


@torch.no_grad()
def answers_of(network: nn.Module, example: JointExample, views: list[Floats]) -> Answers:
    """Look at a knee through each of `views`, which are matrices of its unit frame."""
    crops = [Crop(WINDOW, _NO_WARP, example.unit_to_image @ view) for view in views]
    images = torch.from_numpy(render(crops, [example.stored.greys] * len(views)))
    answer: Answer = MixedPrecision(network).eval()(images.to(next(network.parameters()).device))
    placed = answer.placed
    values = (
        placed.points,
        placed.errors,
        placed.mirrored,
        answer.inverted,
        answer.log_stretch,
        answer.grades.softmax(1),
    )
    points, errors, *rest = (each.cpu().double().numpy() for each in values)
    points = np.array([transform(view @ WINDOW.pixel_to_unit, each) for view, each in zip(views, points, strict=True)])
    return Answers(points, errors * WINDOW.span / WINDOW.columns, *rest)


def relabelled(example: JointExample, network: nn.Module, mean_shape: Floats) -> JointExample:
    """A knee that the teacher labelled, with the network's own frame and points, and the mean of both their grades."""
    count = len(mean_shape)
    first = answers_of(network, example, [np.eye(3)])
    # The OAI's sides are known.
    if first.mirrored[0] > _WRONG_SIDE and not example.source.has_grade:
        example = replace(example, unit_to_image=example.unit_to_image @ scaling(-1, 1))
        first = answers_of(network, example, [np.eye(3)])
    frame = example.unit_to_image
    if example.source == Source.CLINIC:
        # A picture is stretched along its own axes, whichever way its knee lies.
        frame = scaling(1, math.exp(first.log_stretch[0])) @ frame
    landmarks = transform(np.linalg.solve(frame, example.unit_to_image), first.points[0, :count])
    example = replace(example, unit_to_image=frame @ fit_pose(mean_shape, landmarks, mirrored=False).unit_to_image)

    answers = answers_of(network, example, _VIEWS)
    points = np.median(answers.points, axis=0)
    spread = np.linalg.norm(answers.points - points, axis=2).max(axis=0)
    errors = np.hypot(answers.errors.mean(axis=0), spread)
    sure_of_side = example.source.has_grade or answers.mirrored.mean() < 0
    return replace(
        example,
        points=points,
        trust=trust_of(errors) * sure_of_side,
        own_errors=answers.errors.mean(axis=0),
        grades=example.grades if example.source.has_grade else (example.grades + 2 * answers.grades.mean(axis=0)) / 3,
        stretch_trust=0.3 if example.source == Source.CLINIC else example.stretch_trust,
    )
