"""The two networks, on a truncated MONAI ResNet-18."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from monai.networks.blocks import Convolution
from monai.networks.nets.resnet import ResNet, ResNetBlock
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError
from ..inference.proposals import FINDER_CHANNELS
from .runner.devices import memory_format

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"
HEATMAP_STRIDE = 4


def conv_block(inputs: int, outputs: int, kernel_size: int) -> nn.Module:
    """A convolution, a batch norm and a ReLU."""
    return Convolution(2, inputs, outputs, kernel_size=kernel_size, norm="batch", act="relu", bias=False)


def pooled(features: Tensor) -> Tensor:
    """Each channel's mean and maximum over the picture, (B, 2C)."""
    features = features.float()
    return torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3)) / 4], dim=1)


def _surround(images: Tensor) -> Tensor:
    """The mean over about 24 pixels, computed on a coarse grid."""
    coarse = functional.avg_pool2d(functional.avg_pool2d(images, 8), 3, stride=1, padding=1, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=8.0, mode="bilinear")


def normalise(images: Tensor) -> Tensor:
    """(B, 1, H, W) in any range to (B, 2, H, W): the standardised image and its local contrast.

    Local contrast makes a faint joint on a bright bone look like any other, whatever else is on the film.
    """
    centred = images - images.mean(dim=(2, 3), keepdim=True)
    standard = centred * torch.rsqrt(centred.square().mean(dim=(2, 3), keepdim=True) + 1e-10)
    detail = standard - _surround(standard)
    return torch.cat([standard, detail * torch.rsqrt(_surround(detail.square()) + 0.03**2)], dim=1)


class Encoder(nn.Module):
    """ResNet-18's first three stages, with `blocks` blocks in each. Gives features at strides 4, 8 and 16."""

    def __init__(self, blocks: Sequence[int]) -> None:
        super().__init__()
        resnet = ResNet(
            ResNetBlock,
            [*blocks, 1],
            [64, 128, 256, 512],
            spatial_dims=2,
            n_input_channels=2,
            conv1_t_stride=2,
            bias_downsample=False,
        )
        self.conv1, self.bn1, self.maxpool = resnet.conv1, resnet.bn1, resnet.maxpool
        self.layer1, self.layer2, self.layer3 = resnet.layer1, resnet.layer2, resnet.layer3

    def load_imagenet(self) -> None:
        """Start from ImageNet weights, which are downloaded once and cached by Hugging Face's client."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        try:
            weights = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
            cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
            raise InputError(
                f"Cannot get the ImageNet weights {IMAGENET_WEIGHTS} from huggingface.co ({cause}). Behind a proxy, "
                "set HTTPS_PROXY, or HF_ENDPOINT for a mirror. `--from bundled` needs no network."
            ) from error
        grey = weights["conv1.weight"].sum(dim=1, keepdim=True)
        weights["conv1.weight"] = torch.cat([0.5 * grey, 0.5 * grey], dim=1)
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def freeze_stem(self) -> None:
        """Keep the first layers as they are. A few labels would only spoil them, and they are the slowest to train."""
        for module in (self.conv1, self.bn1, self.layer1):
            module.requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(images.device.type, enabled=False):
            inputs = normalise(images).contiguous(memory_format=memory_format(images.device))
        # Pooling before the norm is nearly the same function, and spares a CPU the norm's largest tensor.
        fine = self.layer1(functional.relu(self.bn1(self.maxpool(self.conv1(inputs)))))
        middle = self.layer2(fine)
        return fine, middle, self.layer3(middle)


class Finder(nn.Module):
    """Stage 1. (B, 1, H, W) to (B, len(FINDER_CHANNELS), H/16, W/16); `inference.proposals` gives their meaning."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder((1, 1, 2))
        output = nn.Conv2d(128, len(FINDER_CHANNELS), 1)
        nn.init.normal_(output.weight, std=0.01)
        self.head = nn.Sequential(conv_block(256, 128, 1), conv_block(128, 128, 3), output)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images)[2]).float()


def soft_argmax(probabilities: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """The mean (B, N, 2) and the radial standard deviation (B, N) of (B, N, H, W) heatmaps, in input pixels."""
    means, variances = [], []
    for marginal in (probabilities.sum(dim=2), probabilities.sum(dim=3)):
        positions = cell_centres(marginal.shape[-1], stride, marginal.device)
        mean = (marginal * positions).sum(dim=-1)
        means.append(mean)
        variances.append((marginal * (positions - mean[..., None]).square()).sum(dim=-1))
    return torch.stack(means, dim=-1), (variances[0] + variances[1] + 1e-6).sqrt()


def cell_centres(count: int, stride: int, device: torch.device) -> Tensor:
    """Where the cells of a heatmap's axis lie, in input pixels."""
    return torch.arange(count, device=device, dtype=torch.float32) * stride


class Placed(NamedTuple):
    """Points (B, N, 2) and their expected errors (B, N) in input pixels, logits (B,), and log heatmaps."""

    points: Tensor
    errors: Tensor
    implant: Tensor
    mirrored: Tensor
    log_maps: Tensor


class Placer(nn.Module):
    """Stage 2, on (B, 1, H, W) crops.

    `parents[i]` is the point whose heatmap point i only corrects, or i itself. A landmark with few labels thereby
    learns from every machine-made outline, and still keeps its own definition.
    """

    lineage: Tensor

    def __init__(self, parents: Sequence[int], channels: int, summary_channels: int) -> None:
        super().__init__()
        count = len(parents)
        self.heatmaps = nn.Parameter(torch.zeros(count, channels))
        self.register_buffer("lineage", torch.maximum(torch.eye(count), torch.eye(count)[list(parents)]))
        self.error = nn.Sequential(nn.Linear(channels + 1, 32), nn.ReLU(), nn.Linear(32, 1))
        self.error_bias = nn.Parameter(torch.zeros(count))
        self.implant = nn.Linear(2 * summary_channels, 1)
        self.mirrored = nn.Linear(2 * summary_channels, 1)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Features at the heatmaps' stride, and those that sum up the whole crop."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Placed:
        return self.place(*self.features(images))

    def place(self, features: Tensor, coarse: Tensor) -> Placed:
        """Stage 2's answer from its `features`."""
        with torch.autocast(features.device.type, enabled=False):
            flat = features.float().flatten(2)
            log_maps = ((self.lineage @ self.heatmaps) @ flat).log_softmax(dim=-1)
            maps = log_maps.exp()
            points, spread = soft_argmax(maps.unflatten(2, features.shape[2:]), HEATMAP_STRIDE)
            # Judging the error must not pull on the features that make it.
            local = torch.cat(
                [maps.detach() @ flat.detach().transpose(1, 2), 4 * (spread.detach()[..., None] / 5).log()], dim=-1
            )
            errors = 0.2 + functional.softplus(self.error(local)[..., 0] + self.error_bias)
            summary = pooled(coarse)
            implant, mirrored = self.implant(summary)[:, 0], self.mirrored(summary)[:, 0]
            return Placed(points, errors, implant, mirrored, log_maps.unflatten(2, features.shape[2:]))


class ResNetPlacer(Placer):
    """Our stage 2: the encoder, and a light decoder back to stride 4."""

    def __init__(self, parents: Sequence[int]) -> None:
        super().__init__(parents, 64, 256)
        self.encoder = Encoder((1, 2, 2))
        for name, layer in decoder_layers(deep=True).items():
            self.add_module(name, layer)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(images)
        return decode(self, *encoded), encoded[2]


def decoder_layers(*, deep: bool) -> dict[str, nn.Module]:
    """The layers that `decode` runs. Only a `deep` decoder reads the encoder's third stage."""
    return ({"from_coarse": conv_block(256, 96, 1)} if deep else {}) | {
        "from_middle": conv_block(128, 96, 1),
        "middle": nn.Sequential(conv_block(96, 96, 3), conv_block(96, 64, 1)),
        "fine": conv_block(64, 64, 3),
    }


def decode(layers: Any, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
    """Features at stride 4 from an encoder's, by a module that has the `decoder_layers` as its attributes."""
    middle = layers.from_middle(middle)
    if hasattr(layers, "from_coarse"):
        middle = middle + _doubled(layers.from_coarse(coarse))
    return layers.fine(fine + _doubled(layers.middle(middle)))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")
