"""The joint network: stage 2, with further answers from the same encoder."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.geometry import Window
from ...core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE, KNEE_OUTLINES
from ...core.scheme import Scheme
from ..networks import Placed, ResNetPlacer, conv_block

# The outline as far as half of the labelled crops show it: to 0.7 plateau widths above the joint, and 0.55 below.
SCHEME = Scheme(KNEE_LANDMARKS, KNEE_OUTLINES["femur"][2:34] + KNEE_OUTLINES["tibia"][3:35])
# For each point, the row of the outline point that it began as, or its own.
PARENTS = [SCHEME.names.index(KNEE_LANDMARKS_ON_OUTLINE.get(name, name)) for name in SCHEME.names]
# About 0.48 mm a pixel.
WINDOW = Window(224, 224, 1.38, (0.017, -0.08))
GRADES = 5

# The rows of the coarsest features that the grade is read from, and the columns of each compartment with the spines.
_JOINT_ROWS, _COMPARTMENTS = slice(5, 12), (slice(0, 8), slice(6, 14))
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
        self.band = conv_block(256, _CHANNELS, 3)
        self.compartment = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * _CHANNELS, _FEATURES), nn.ReLU())
        self.grades = nn.Linear(3 * _FEATURES, GRADES)

    def forward(self, images: Tensor) -> Answer:  # type: ignore[override]
        features, coarse = self.features(images)
        placed, whole, band = self.place(features, coarse), self.whole(coarse), self.band(coarse[:, :, _JOINT_ROWS])
        with torch.autocast(images.device.type, enabled=False):
            mirrored, inverted, stretch, error = self.picture(_pooled(whole)).unbind(dim=1)
            lateral, medial = (self.compartment(_pooled(band[..., columns])) for columns in _COMPARTMENTS)
            # The worse compartment sets most grades.
            grades = self.grades(torch.cat([lateral, medial, torch.maximum(lateral, medial)], dim=1))
            placed = placed._replace(mirrored=placed.mirrored + mirrored)
            return Answer(placed, inverted, 0.2 * stretch, 0.01 + 0.1 * functional.softplus(error), grades)


def _pooled(features: Tensor) -> Tensor:
    features = features.float()
    return torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3)) / 4], dim=1)
