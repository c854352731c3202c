"""The margin network: a small U-Net with a softmax down each column for each curve."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...measurement.views import COMPARTMENT
from ..runner.devices import memory_format

CURVES = 3
# A mark counts from x = 0.05 to 0.34, away from the view's top and bottom, and by this many of its clearest cells.
_NEAR_MARGINS, _SMALLEST_MARK = (..., slice(4, 36), slice(3, 24)), 5


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """3 x 3, normalised and rectified."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="bilinear")


class MarginNetwork(nn.Module):
    """Standardised views (B, 1, 80, 112) and whether each is lateral (B,) in; everything is in rows of the view."""

    places: Tensor
    rows: Tensor

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Conv2d(2, 16, (5, 4), (1, 2), (2, 1), bias=False)
        self.stem = nn.Sequential(stem, nn.BatchNorm2d(16), nn.ReLU(True))
        self.down1 = nn.Sequential(convolution(16, 24, 2), convolution(24, 24))
        self.down2 = nn.Sequential(convolution(24, 48, 2), convolution(48, 48))
        self.down3 = nn.Sequential(convolution(48, 64, 2), convolution(64, 64))
        self.context, self.bottom = nn.Linear(65, 64), convolution(64, 48)
        self.up2, self.up1, self.up0 = convolution(48, 24), convolution(24, 16), convolution(16, 16)
        self.scores = nn.Conv2d(16, CURVES, 1)
        # What lies under the three curves corrects them by a part of a row, and says how far they may err.
        self.along = nn.Sequential(
            nn.Conv1d(16 * CURVES + CURVES + 2, 48, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(48, 48, 5, padding=6, dilation=3),
            nn.ReLU(),
            nn.Conv1d(48, CURVES + 2, 1),
        )
        # Drawings and seams are marked where they lie. Blur and clipping are judged for the whole view.
        self.fine, self.marks = convolution(16, 16, 2), nn.Sequential(convolution(16, 16), nn.Conv2d(16, 2, 1))
        self.faults = nn.Sequential(nn.Linear(2 * (48 + 64), 48), nn.ReLU(), nn.Linear(48, 2))
        self.places = nn.Parameter(torch.zeros(1, 48, COMPARTMENT.rows // 4, COMPARTMENT.columns // 8))
        self.register_buffer("rows", torch.arange(COMPARTMENT.rows, dtype=torch.float32), persistent=False)

    def forward(self, views: Tensor, lateral: Tensor) -> tuple[Tensor, ...]:
        """Four answers, and in training two more that serve only the loss.

        They are each curve's row and the SD of its softmax, both (B, 3, 56); the expected error of the gap and of the
        rim distance (B, 2, 56); a logit for each of `FAULTS`; the softmax's logarithm (B, 3, 56, 80); and where
        drawings and seams lie, as logits (B, 2, 40, 28).
        """
        # bfloat16 cannot hold a row to a hundredth.
        with torch.autocast(views.device.type, enabled=False):
            return self._answers(views, lateral)[: None if self.training else -2]

    def _answers(self, views: Tensor, lateral: Tensor) -> tuple[Tensor, ...]:
        slopes = functional.pad(views[:, :, 2:] - views[:, :, :-2], (0, 0, 1, 1))
        level0 = self.stem(torch.cat([views, 3 * slopes], dim=1).contiguous(memory_format=memory_format(views.device)))
        level1 = self.down1(level0)
        level2 = self.down2(level1)
        level3 = self.down3(level2 + self.places)
        context = self.context(torch.cat([level3.mean(dim=(2, 3)), lateral[:, None]], dim=1))
        features = self.up2(level2 + _doubled(self.bottom(level3 + context[:, :, None, None])))
        features = self.up1(level1 + _doubled(features))
        marks = self.marks(self.fine(level0) + features)
        features = self.up0(level0 + _doubled(features))

        log_chances = self.scores(features).permute(0, 3, 1, 2).log_softmax(dim=-1)
        chances = log_chances.exp()
        rows = chances @ self.rows
        spreads = ((chances * (self.rows - rows[..., None]).square()).sum(dim=-1) + 1e-4).sqrt()
        under = (features.permute(0, 3, 1, 2) @ chances.transpose(2, 3)).transpose(2, 3).flatten(2)
        gaps = torch.tanh((rows[..., 1:2] - rows[..., ::2]) / 8)
        along = self.along(torch.cat([under, spreads.detach().log(), gaps], dim=-1).transpose(1, 2))
        pooled = [pool(level, dim=(2, 3)) for level in (level2, level3) for pool in (torch.mean, torch.amax)]
        marked = marks[_NEAR_MARGINS].flatten(2).topk(_SMALLEST_MARK).values.mean(dim=2)
        return (
            rows.transpose(1, 2) + 0.5 * along[:, :CURVES],
            spreads.transpose(1, 2),
            functional.softplus(along[:, CURVES:]) + 0.02,
            torch.cat([marked, self.faults(torch.cat(pooled, dim=1))], dim=1),
            log_chances.transpose(1, 2),
            marks,
        )
