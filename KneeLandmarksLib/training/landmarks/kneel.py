"""What KNEEL's and KNEEL+'s second stage learns from in one step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from torch import Tensor, nn

from ...core.geometry import Floats, Pose, Window, scaling
from ...core.sampling import Pixels, sample
from .. import losses
from ..runner.examples import pick, pick_one
from ..runner.task import Batch, Objective
from ..transforms.crops import Crop, Warp, render
from .hourglass import same_dropout_for_twins
from .recipe import Kneel, Regulariser
from .scenes import Scene

# KNEEL finds the centre at 1 mm a pixel, and the points at 0.3 mm.
_CENTRE_ZOOM = 1 / 0.3


@dataclass(frozen=True, eq=False)
class KneelObjective(Objective):
    """With `centre_only`, every point's label is the structure's centre: the low-cost labels of the pretraining."""

    window: Window
    settings: Kneel
    labelled: Sequence[Scene]
    unlabelled: Sequence[Scene]
    unlabelled_share: float
    centre_only: bool

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        """Labelled crops and their share in a mixup. With the regulariser, unlabelled ones too, and each one's T."""
        settings, regularised = self.settings, self.settings.regulariser.weight and not self.centre_only
        scenes = pick(self.labelled, size, rng)
        scenes += pick(self.unlabelled, round(size * self.unlabelled_share), rng) if regularised else []
        crops, located = zip(*(self._crop(scene, rng) for scene in scenes), strict=True)
        images = render(crops, [_degraded(scene.image.greys, rng) for scene in scenes])
        for image in images:
            if rng.random() < 0.5:
                side = round(settings.cutout * self.window.columns)
                top, left = (int(rng.integers(length - side + 1)) for length in self.window.shape)
                image[:, top : top + side, left : left + side] = 0
        share = float(rng.beta(settings.mixup_alpha, settings.mixup_alpha)) if settings.mixup_alpha else 1.0
        batch: dict[str, ArrayLike] = {"images": images, "targets": located[:size], "share": [max(share, 1 - share)]}
        if regularised:
            batch["moved"], batch["matrices"] = transformed(images, settings.regulariser, rng)
        return batch

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """Wing loss under mixup (Zhang et al. 2018), plus the regulariser on labelled and unlabelled crops."""
        settings, targets, share = self.settings, batch["targets"], batch["share"][0]
        images = batch["images"][: len(targets)]
        points, errors, *_ = network(share * images + (1 - share) * images.roll(1, 0))
        # Not KNEEL's: it trains only the estimate of the error, which detection needs.
        likelihood = losses.error_likelihood(errors, losses.distance(points, targets))
        total = losses.weighted_mean(likelihood, losses.inside(targets, self.window.shape))
        for weight, wanted in ((share, targets), (1 - share, targets.roll(1, 0))):
            wing = losses.wing(points, wanted, settings.wing_width, settings.wing_curvature)
            total = total + weight * losses.weighted_mean(wing, losses.inside(wanted, self.window.shape))
        if "moved" in batch:
            with same_dropout_for_twins(network):
                gap = regularise(network, batch["images"], batch["moved"], batch["matrices"])
            total = total + settings.regulariser.weight * gap
        return total

    def _crop(self, scene: Scene, rng: np.random.Generator) -> tuple[Crop, Floats]:
        instance = pick_one(scene.instances, rng)
        pose, points = instance.pose, instance.points
        if self.centre_only:
            pose, points = replace(pose, width=pose.width * _CENTRE_ZOOM), np.full(points.shape, (pose.x, pose.y))
        crop = Crop(self.window, Warp.draw(rng, 0.0), pose.unit_to_image @ self._geometry(rng))
        return crop, crop.locate(points)

    def _geometry(self, rng: np.random.Generator) -> Floats:
        """A random crop of a padded image; in 70 % of draws also, each half the time, a distortion and a zoom."""
        x, y = rng.uniform(-1, 1, 2) * self.window.span * (520 - 450) / 2 / 450
        matrix = scaling(1, 1, (x, y))
        if rng.random() < 0.7:
            if rng.random() < 0.5:
                turn = math.radians(rng.uniform(-1, 1) * self.settings.turn_deg)
                matrix = matrix @ _distortion(turn, 1 / rng.uniform(0.8, 1.3), *rng.uniform(-0.1, 0.1, 2))
            if rng.random() < 0.5:
                matrix = matrix @ _distortion(0.0, 1 / rng.uniform(*self.settings.zoom), 0.0, 0.0)
        return matrix


def transformed(images: Pixels, ranges: Regulariser, rng: np.random.Generator) -> tuple[ArrayLike, Floats]:
    """Each of (B, 1, H, W) images under a random transform T of the regulariser, and the matrices (B, 3, 3) of T."""
    rows, columns = images.shape[2:]
    centre = scaling(1, 1, ((columns - 1) / 2, (rows - 1) / 2))
    draws = np.transpose(
        [rng.uniform(*each, len(images)) for each in (ranges.turn_deg, ranges.scale, ranges.shear_x, ranges.shear_y)]
    )
    matrices = np.array([centre @ _distortion(math.radians(d[0]), *d[1:]) @ np.linalg.inv(centre) for d in draws])
    moved = [
        sample(image[0], np.linalg.inv(m), (rows, columns))[None] for image, m in zip(images, matrices, strict=True)
    ]
    return moved, matrices


def regularise(network: nn.Module, images: Tensor, moved: Tensor, matrices: Tensor) -> Tensor:
    """Equation 19 of the thesis on images and their `transformed` twins, with a gradient through both of its terms."""
    points, moved_points = network(torch.cat([images, moved]))[0].chunk(2)
    return losses.equivariance(points, moved_points, matrices, images.shape[2:])


def _distortion(turn: float, scale: float, shear_x: float, shear_y: float) -> Floats:
    return Pose(0, 0, scale, turn).unit_to_image @ np.array([[1, shear_x, 0], [shear_y, 1, 0], [0, 0, 1]])


def _degraded(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of KNEEL's four degradations or none, and then perhaps a gamma."""
    match rng.integers(5):
        case 0:
            pixels = np.where(rng.random(pixels.shape) < 0.02, rng.integers(2, size=pixels.shape), pixels)
        case 1:
            pixels = ndimage.gaussian_filter(pixels, rng.uniform(0.5, 1.5))
        case 2:
            pixels = ndimage.median_filter(pixels, 3)
        case 3:
            pixels = pixels + rng.normal(0, rng.uniform(0, 0.05), pixels.shape)
    return (pixels.clip(0, 1) ** (rng.uniform(0.5, 1.5) if rng.random() < 0.5 else 1.0)).astype(np.float32)
