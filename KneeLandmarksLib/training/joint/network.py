"""The joint network: stage 2, with further answers from the same encoder."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE, KNEE_OUTLINES
from ...core.scheme import Scheme
from ...examinations.knee.joint_view import JOINT
from ..grades.network import grade_layers, read_grade
from ..networks import Placed, ResNetPlacer, conv_block, pooled

# The outline as far as half of the labelled crops show it: to 0.7 plateau widths above the joint, and 0.55 below.
SCHEME = Scheme(KNEE_LANDMARKS, KNEE_OUTLINES["femur"][2:34] + KNEE_OUTLINES["tibia"][3:35])
# For each point, the row of the outline point that it began as, or its own.
PARENTS = [SCHEME.names.index(KNEE_LANDMARKS_ON_OUTLINE.get(name, name)) for name in SCHEME.names]
WINDOW = JOINT
GRADES = 5

_CHANNELS, _FEATURES = 128, 96


class Answer(NamedTuple):
    """What the network says of each of B crops, beside stage 2's usual answer.

    `inverted` (B,) is a logit for dark bone. `log_stretch` (B,) is the logarithm of the knee's height on the crop over
    its true height, and `stretch_error` (B,) the error to expect of that. `grades` (B, 5) are logits.
    """

    placed: Placed
    inverted: Tensor
    log_stretch: Tensor
    stretch_error: Tensor
    grades: Tensor


class JointNetwork(ResNetPlacer):
    """(B, 1, 224, 224) crops to an `Answer`. Its weights also start a plain stage 2."""

    def __init__(self) -> None:
        super().__init__(PARENTS)
        self.whole = nn.Sequential(nn.AvgPool2d(2), conv_block(256, _CHANNELS, 3))
        self.picture = nn.Sequential(nn.Linear(2 * _CHANNELS, _FEATURES), nn.ReLU(), nn.Linear(_FEATURES, 4))
        for name, layer in grade_layers(GRADES).items():
            self.add_module(name, layer)

    def forward(self, images: Tensor) -> Answer:  # type: ignore[override]
        features, coarse = self.features(images)
        placed, whole, grades = self.place(features, coarse), self.whole(coarse), read_grade(self, coarse)
        with torch.autocast(images.device.type, enabled=False):
            mirrored, inverted, stretch, error = self.picture(pooled(whole)).unbind(dim=1)
            placed = placed._replace(mirrored=placed.mirrored + mirrored)
            return Answer(placed, inverted, 0.2 * stretch, 0.01 + 0.1 * functional.softplus(error), grades)
