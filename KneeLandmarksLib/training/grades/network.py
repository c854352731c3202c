"""The grading network: one encoder for both compartments, and how its answer becomes a grade."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..networks import Encoder

# A compartment's columns of the band. Both have the tibial spines.
_HALF_COLUMNS = 144
_FEATURES = 96


class Grader(nn.Module):
    """(B, 1, H, W) equalised bands to (B, count) logits, one for each grade.

    The medial half is mirrored, so that an osteophyte looks alike on both sides (Tiulpin et al., Sci Rep 8:1727, 2018).
    """

    def __init__(self, count: int) -> None:
        super().__init__()
        self.encoder = Encoder((1, 2, 2))
        self.compartment = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * 256, _FEATURES), nn.ReLU())
        self.grades = nn.Linear(3 * _FEATURES, count)

    def forward(self, bands: Tensor) -> Tensor:
        halves = torch.cat([bands[..., :_HALF_COLUMNS], bands[..., -_HALF_COLUMNS:].flip(3)])
        features = self.encoder(halves)[2]
        with torch.autocast(bands.device.type, enabled=False):
            features = features.float()
            pooled = torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3)) / 4], dim=1)
            lateral, medial = self.compartment(pooled).chunk(2)
            # The worse compartment sets most grades.
            return self.grades(torch.cat([lateral, medial, torch.maximum(lateral, medial)], dim=1))
