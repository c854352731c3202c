"""How the joint network does on held-out knees, each seen once and a little out of place."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from torch import nn

from ...core.geometry import Pose, scaling
from ...core.knee_scheme import KNEE_LANDMARKS
from .example import JointExample, Source
from .self_labels import answers_of

_MISPLACED = Pose(0.015, -0.01, 1.02, math.radians(2)).unit_to_image
_TRIED_STRETCH = 0.7


def held_out_figures(network: nn.Module, examples: Sequence[JointExample]) -> dict[str, float]:
    """Mean errors, each over the knees whose right answer is known. Those of points are in plateau widths."""
    errors: dict[str, list[float]] = {}
    for example in examples:
        answers = answers_of(network, example, [_MISPLACED, _MISPLACED @ scaling(1, 1 / _TRIED_STRETCH)])
        distances = np.linalg.norm(answers.points[0] - example.points, axis=1)
        landmarks, outline = np.split(distances, [len(KNEE_LANDMARKS)])
        grade = np.searchsorted(answers.grades[0].cumsum(), 0.5)
        stretches = answers.log_stretch - np.log([1, _TRIED_STRETCH])
        for name, known, error in (
            ("landmark_error", example.source == Source.LANDMARKED, landmarks.mean()),
            ("outline_error", example.source.has_points, outline.mean()),
            ("grade_error", example.source.has_grade, abs(grade - example.grades.argmax())),
            ("log_stretch_error", example.source != Source.CLINIC, np.abs(stretches).mean()),
            ("wrong_side_share", example.source.has_grade, answers.mirrored[0] > 0),
            ("wrong_polarity_share", True, answers.inverted[0] > 0),
        ):
            if known:
                errors.setdefault(name, []).append(float(error))
    return {name: round(float(np.mean(values)), 5) for name, values in errors.items()}
