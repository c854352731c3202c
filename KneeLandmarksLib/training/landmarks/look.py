"""A look, which seeks each point again in a small patch: its network, and what that learns from in one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ...core.geometry import Floats, Pose
from ...inference.looks import Look, PatchNetwork
from .. import losses
from ..networks import HEATMAP_STRIDE, Encoder, ResNetPlacer, cell_centres, decode, decoder_layers, soft_argmax
from ..recipe import Appearance, Jitter
from ..runner.examples import pick
from ..runner.task import Batch, Objective
from ..transforms.appearance import vary_appearance, with_ghosts
from ..transforms.clutter import with_middle_hidden
from ..transforms.crops import Crop, render
from .scenes import Instance, Scene, SceneCache

PATCH_PX = 64
# In widths of a patch. The shift is about one and a half times the error of the guesses that a look starts from.
_JITTER = Jitter(turn_deg=5.0, scale=0.07, stretch=0.07, shear=0.06, shift=0.09, warp=0.01)
# A few labelled patches are soon known by their texture, so another patch is laid over them at nearly full strength.
_GHOST = 0.8
# Patches in which the point is hidden teach a wide heatmap, by which detection knows that the look saw nothing.
_HIDDEN_SHARE = 0.06
_COARSEST = 2.5
_HEATMAP_SIGMA_PX, _HEATMAP_WEIGHT = 2.0, 0.4


class LookNetwork(nn.Module):
    """Stage 2's layers on patches of `count` landmarks, with one heatmap a patch.

    Its `members` share an encoder, so that several cost little more than one. Only a `deep` one has the encoder's
    third stage, which has most of the weights and sees the most context.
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


class MeanLook(nn.Module):
    """Look networks as detection runs them: on a patch for each of `points`, the mean heatmap's centre and covariance.

    With `member`, only that one is asked.
    """

    points: Tensor

    def __init__(self, networks: Sequence[LookNetwork], points: Sequence[int], member: int | None = None) -> None:
        super().__init__()
        self.networks, self._member = nn.ModuleList(networks), member
        self.register_buffer("points", torch.tensor(list(points), device=networks[0].heatmaps.device))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = torch.cat([network(images, self.points) for network in self.networks], dim=1).exp()
        mean = (maps.mean(dim=1) if self._member is None else maps[:, self._member]).flatten(1)
        axis = cell_centres(int(maps.shape[2]), HEATMAP_STRIDE, images.device)
        cells = torch.stack(torch.meshgrid(axis, axis, indexing="ij")[::-1], dim=-1).reshape(-1, 2)
        centres = mean @ cells
        offsets = cells - centres[:, None]
        return centres, (mean[..., None] * offsets).transpose(1, 2) @ offsets

    def on_arrays(self) -> PatchNetwork:
        """The network as a function of arrays, as `inference.looks.sight` calls it."""

        @torch.no_grad()
        def run(patches: np.ndarray) -> tuple[Floats, Floats]:
            centres, covariances = self.eval()(torch.from_numpy(patches).to(self.points.device))
            return centres.cpu().numpy().astype(float), covariances.cpu().numpy().astype(float)

        return run


class Patch(NamedTuple):
    """The scene round the look's landmark number `point`. The member number `held_out_by` must not learn from it."""

    scene: Scene
    point: int
    held_out_by: int = -1


def cache_patches(
    pixels: np.ndarray, pose: Pose, points: Floats, look: Look, cache: SceneCache, held_out_by: int = -1
) -> list[Patch]:
    """Cache a structure's labelled points (N, 2), which follow the look's landmarks, on an image with bright bone."""
    patches = []
    for index, patch_pose in enumerate(look.patch_poses(points, pose)):
        if np.isfinite(points[index]).all():
            instance = Instance(patch_pose, points[index, None])
            scene = cache.around(pixels, instance, width_px=1.45 * look.patch_px, reach=1.0)
            patches.append(Patch(scene, index, held_out_by))
    return patches


@dataclass(frozen=True, eq=False)
class LookObjective(Objective):
    """Trains the `members` of a `LookNetwork` side by side."""

    look: Look
    patches: Sequence[Patch]
    appearance: Appearance
    members: int = 1

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        patches, window = pick(self.patches, size, rng), self.look.window
        instances = [patch.scene.instances[0] for patch in patches]
        crops = [Crop.misplaced(window, each.pose.unit_to_image, _JITTER, rng) for each in instances]
        images = render(crops, [patch.scene.image.greys for patch in patches])
        for image in images[:, 0]:
            shown = with_middle_hidden(image, rng) if rng.random() < _HIDDEN_SHARE else image
            image[:] = vary_appearance(shown, rng, self.appearance, coarsest=_COARSEST)
        return {
            "images": with_ghosts(images, rng, _GHOST),
            "points": [patch.point for patch in patches],
            "targets": [crop.locate(each.points) for crop, each in zip(crops, instances, strict=True)],
            "learns": [[patch.held_out_by != member for member in range(self.members)] for patch in patches],
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        log_maps, targets = network(batch["images"], batch["points"].long()), batch["targets"]
        points = soft_argmax(log_maps.exp(), HEATMAP_STRIDE)[0]
        entropies = losses.heatmap_cross_entropy(log_maps, targets, _HEATMAP_SIGMA_PX)
        weights = batch["learns"] * losses.inside(targets, self.look.window.shape)
        return losses.weighted_mean(losses.distance(points, targets) + _HEATMAP_WEIGHT * entropies, weights)
