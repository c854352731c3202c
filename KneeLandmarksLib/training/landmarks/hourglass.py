"""KNEEL's network (Tiulpin, Melekhov and Saarakkala 2019), written from its published description.

The description calls the shortcuts and the head 1 x 1 convolutions, but the published model's size, 4.25 M parameters
and 35 GFLOP at 450 x 450, is that of 3 x 3 ones. This one has that size.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from ..networks import Placer, normalise


def _unit(inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1) -> nn.Module:
    return Convolution(2, inputs, outputs, stride, kernel_size, norm="batch", act="relu")


class _Dropout(nn.Dropout2d):
    """Drops whole channels. With `twins`, the second half of a batch loses the same ones as the first."""

    twins = False

    def forward(self, features: Tensor) -> Tensor:
        if not self.twins:
            return super().forward(features)
        kept = super().forward(features.new_ones(len(features) // 2, features.shape[1], 1, 1))
        return features * kept.repeat(2, 1, 1, 1)


@contextmanager
def same_dropout_for_twins(network: nn.Module) -> Iterator[None]:
    """For a batch of images followed by their twins, whose points then differ only as the images do."""
    layers = [module for module in network.modules() if isinstance(module, _Dropout)]
    for layer in layers:
        layer.twins = True
    try:
        yield
    finally:
        for layer in layers:
            layer.twins = False


class _MultiScaleBlock(nn.Module):
    """Three chained convolutions whose outputs are concatenated (Bulat and Tzimiropoulos 2018), and a shortcut."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half, quarter = outputs // 2, outputs // 4
        self.chain = nn.ModuleList([_unit(inputs, half), _unit(half, quarter), _unit(quarter, quarter)])
        self.shortcut = nn.Identity() if inputs == outputs else _unit(inputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        scales = [features]
        for convolution in self.chain:
            scales.append(convolution(scales[-1]))
        return torch.cat(scales[1:], dim=1) + self.shortcut(features)


def _blocks(*widths: int) -> nn.Module:
    return nn.Sequential(*map(_MultiScaleBlock, widths, widths[1:]))


class _Level(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.skip = _blocks(width, width, width, 2 * width)
        self.lower = nn.Sequential(
            nn.MaxPool2d(2),
            _blocks(width, width, width, width),
            _Level(width, depth - 1) if depth > 1 else _blocks(width, 2 * width),
            _blocks(2 * width, 2 * width),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.skip(features) + functional.interpolate(self.lower(features), features.shape[2:], mode="bilinear")


class Hourglass(nn.Module):
    """(B, 3, H, W) to (B, 4 * width, H/4, W/4) features, which a 1 x 1 convolution turns into heatmaps."""

    def __init__(self, width: int = 24, depth: int = 4) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _unit(3, width, 7, stride=2),
            _blocks(width, 2 * width),
            nn.MaxPool2d(2),
            _blocks(2 * width, 2 * width, 2 * width, 4 * width),
            _Level(4 * width, depth),
            _Dropout(0.25),
            _unit(8 * width, 8 * width),
            _Dropout(0.25),
            _unit(8 * width, 4 * width),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


class HourglassPlacer(Placer):
    """KNEEL's stage 2, on a standardised crop."""

    def __init__(self, parents: Sequence[int], width: int, depth: int) -> None:
        super().__init__(parents, 4 * width, 4 * width)
        self.hourglass = Hourglass(width, depth)
        nn.init.normal_(self.heatmaps, std=(4 * width) ** -0.5)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.hourglass(normalise(images)[:, :1].expand(-1, 3, -1, -1))
        return features, features
