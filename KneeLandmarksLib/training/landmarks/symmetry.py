"""Flip augmentation and test-time flip averaging, for a structure whose halves are alike."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..networks import Placed, Placer

# Detection takes the side whose fit has the lower expected errors. This is the most by which their logs can differ.
_WRONG_SIDE = 0.5


@dataclass(frozen=True)
class Symmetry:
    """`partners[i]` is the point that point i becomes in a mirror. If `sided`, a mirror swaps the side too."""

    partners: list[int]
    sided: bool

    def mirror(self, points: Tensor, columns: int) -> Tensor:
        """The (B, N, 2) points of crops `columns` wide, as those of the mirrored crops."""
        x, y = points[:, self.partners].unbind(dim=-1)
        return torch.stack([columns - 1 - x, y], dim=-1)


class FlipAveraged(nn.Module):
    """A placer's mean over a crop and its mirror image, which adds their disagreement to the expected errors."""

    def __init__(self, placer: Placer, symmetry: Symmetry) -> None:
        super().__init__()
        self.placer, self.symmetry = placer, symmetry

    def forward(self, images: Tensor) -> Placed:
        plain, other = self.placer(images), self.placer(images.flip(3))
        points = self.symmetry.mirror(other.points, images.shape[3])
        errors = (plain.errors + other.errors[:, self.symmetry.partners]) / 2
        errors = (errors.square() + (plain.points - points).square().sum(dim=-1)).sqrt()
        mirrored = (plain.mirrored - other.mirrored) / 2
        if self.symmetry.sided:
            errors = errors * (_WRONG_SIDE * mirrored.sigmoid()[:, None]).exp()
        implant = (plain.implant + other.implant) / 2
        return Placed((plain.points + points) / 2, errors, implant, mirrored, plain.log_maps)
