"""The network of a look: stage 2's layers on small patches, with one heatmap a patch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..core.geometry import Floats
from ..inference.looks import PatchNetwork
from .networks import HEATMAP_STRIDE, Encoder, ResNetPlacer, cell_centres, decode, decoder_layers


class Looker(nn.Module):
    """For `count` landmarks. Its `members` share an encoder, so that several cost little more than one.

    Only a `deep` one has the encoder's third stage, which has most of the weights and sees the most context.
    """

    def __init__(self, count: int, members: int = 1, *, deep: bool) -> None:
        super().__init__()
        self.encoder = Encoder((1, 2, 2))
        if not deep:
            self.encoder.layer3 = nn.Identity()  # type: ignore[assignment]
        self.decoders = nn.ModuleList(nn.ModuleDict(decoder_layers(deep=deep)) for _ in range(members))
        self.heatmaps = nn.Parameter(torch.zeros(members, count, 64))

    def start_from(self, placer: ResNetPlacer) -> None:
        """Take the weights of a trained stage 2, which already knows this structure's edges."""
        for module, source in ((self.encoder, placer.encoder), *((decoder, placer) for decoder in self.decoders)):
            module.load_state_dict({name: source.state_dict()[name] for name in module.state_dict()})

    def forward(self, images: Tensor, points: Tensor) -> Tensor:
        """Each member's log heatmap (B, members, H/4, W/4) of the landmarks (B,) on patches (B, 1, H, W)."""
        encoded = self.encoder(images)
        features = [decode(decoder, *encoded) for decoder in self.decoders]
        with torch.autocast(images.device.type, enabled=False):
            logits = [
                weights[points][:, None] @ each.float().flatten(2)
                for weights, each in zip(self.heatmaps.unbind(), features, strict=True)
            ]
            return torch.cat(logits, dim=1).log_softmax(dim=-1).unflatten(2, features[0].shape[2:])


class Sighter(nn.Module):
    """Lookers as detection runs them: on one patch for each of `points`, the mean heatmap's centre and covariance.

    With `member`, only that one is asked.
    """

    points: Tensor

    def __init__(self, lookers: Sequence[Looker], points: Sequence[int], member: int | None = None) -> None:
        super().__init__()
        self.lookers, self._member = nn.ModuleList(lookers), member
        self.register_buffer("points", torch.tensor(list(points), device=lookers[0].heatmaps.device))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = torch.cat([looker(images, self.points) for looker in self.lookers], dim=1).exp()
        mean = (maps.mean(dim=1) if self._member is None else maps[:, self._member]).flatten(1)
        axis = cell_centres(int(maps.shape[2]), HEATMAP_STRIDE, images.device)
        cells = torch.stack(torch.meshgrid(axis, axis, indexing="ij")[::-1], dim=-1).reshape(-1, 2)
        centres = mean @ cells
        offsets = cells - centres[:, None]
        return centres, (mean[..., None] * offsets).transpose(1, 2) @ offsets

    def on_arrays(self) -> PatchNetwork:
        """The same for `inference.looks.sight`."""

        @torch.no_grad()
        def run(patches: np.ndarray) -> tuple[Floats, Floats]:
            centres, covariances = self.eval()(torch.from_numpy(patches).to(self.points.device))
            return centres.cpu().numpy().astype(float), covariances.cpu().numpy().astype(float)

        return run
