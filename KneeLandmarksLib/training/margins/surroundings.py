"""The network that looks round the joint for hardware and open growth plates. Most that it learns are painted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from ...core.geometry import Pose, Window, scaling
from ...core.sampling import Pixels, sample
from ...measurement.networks import CONDITIONS
from ...measurement.views import SURROUNDINGS, standardised
from ..losses import cross_entropy_where_known
from ..recipe import Appearance, Jitter
from ..runner.devices import memory_format
from ..runner.examples import pick
from ..runner.task import Batch, Objective
from ..transforms.appearance import in_unit_range, vary_appearance
from ..transforms.clutter import as_stitched, cluttered, with_edge_hidden, with_marker
from ..transforms.crops import misplace
from ..transforms.metal import paint_fixation
from .examples import STORED_SURROUNDINGS as STORED
from .examples import MeasuredKnee
from .network import convolution

_X, _Y = 0.5 + STORED.xs, STORED.ys[:, None]
_POSE = Pose((STORED.columns - 1) / 2, (STORED.rows - 1) / 2, 1 / STORED.step)
_WINDOW = Window(SURROUNDINGS.columns, SURROUNDINGS.rows, SURROUNDINGS.columns * SURROUNDINGS.step)
_JITTER = Jitter(turn_deg=2.5, scale=0.04, stretch=0.06, shear=0.0, shift=0.018)


class SurroundingsNetwork(nn.Module):
    """Standardised views (B, 1, 96, 112) in; a logit for each of `CONDITIONS` out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 16, 4, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(True))
        self.near = nn.Sequential(convolution(16, 24, 2), convolution(24, 24), convolution(24, 32, 2))
        self.places = nn.Parameter(torch.zeros(1, 32, SURROUNDINGS.rows // 8, SURROUNDINGS.columns // 8))
        self.far = nn.Sequential(convolution(32, 32), convolution(32, 48, 2))
        self.findings = nn.Linear(2 * 48, len(CONDITIONS))

    def forward(self, views: Tensor) -> Tensor:
        """The logits, (B, 2)."""
        slopes = functional.pad(views[:, :, 1:] - views[:, :, :-1], (0, 0, 1, 0))
        inputs = torch.cat([views, 4 * slopes], dim=1).contiguous(memory_format=memory_format(views.device))
        features = self.far(self.near(self.stem(inputs)) + self.places)
        return self.findings(torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))], dim=1))


def with_growth_plates(view: Pixels, rng: np.random.Generator, *, closed: bool) -> Pixels:
    """Dark, wavy lines with dense borders across both bones or, once `closed`, only the dense scar that they leave."""
    across, bone = _X - 0.5, np.clip(view - np.percentile(view[::3, ::3], 8), 0, None)
    femoral = rng.uniform(-0.42, -0.28) + rng.uniform(0, 0.04) * np.cos(across * rng.uniform(8, 14))
    tibial = rng.uniform(0.17, 0.28) + rng.uniform(0.05, 0.45) * across**2
    width, depth, border = rng.uniform(0.005, 0.012), rng.uniform(0.12, 0.32) * (not closed), rng.uniform(0.04, 0.2)
    within_bone = np.clip((0.52 - abs(across)) * 20, 0, 1)
    for line in (femoral, tibial):
        for _ in range(rng.integers(1, 3)):
            waves, strength = ndimage.gaussian_filter1d(rng.standard_normal((2, len(across))), 4)
            distance = (_Y - line - 0.035 * waves - rng.normal(0, 0.03) * across) / width
            shade = border * np.exp(-((distance - rng.normal(0, 1)) ** 2) / 14) - depth * np.exp(-(distance**2) / 2)
            view = view + bone * shade * np.clip(1 + 1.3 * strength, 0.2, 1.5) * within_bone
    return view


@dataclass(frozen=True, eq=False)
class SurroundingsObjective(Objective):
    """Knees, each drawn with its chance, on another hospital's film and perhaps with something painted in."""

    knees: Sequence[MeasuredKnee]
    chances: np.ndarray
    appearance: Appearance

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        knees = pick(self.knees, size, rng, self.chances)
        views, findings = zip(*(self._draw(knee, rng) for knee in knees), strict=True)
        return {"views": views, "findings": findings}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return cross_entropy_where_known(network(batch["views"]), batch["findings"])

    def _draw(self, knee: MeasuredKnee, rng: np.random.Generator) -> tuple[Pixels, tuple[float, float]]:
        view, (hardware, growth_plates) = in_unit_range(knee.surroundings.pixels.astype(np.float32)), knee.findings
        if not growth_plates > 0 and (draw := rng.random()) < 0.3:
            view = with_growth_plates(view, rng, closed=draw < 0.1)
            growth_plates = growth_plates if draw < 0.1 else 1.0
        if rng.random() < 0.25:
            view, hardware = paint_fixation(view, _POSE, rng), 1.0
        # These are as bright as hardware, and are none.
        view = cluttered(view, rng, [replace(_POSE, width=0.7 * _POSE.width)], ((with_marker, 0.3), (as_stitched, 0.1)))
        view = with_edge_hidden(view, rng, (0.05, 0.2)) if rng.random() < 0.06 else view
        to_stored = _POSE.unit_to_image @ scaling(rng.choice([-1, 1]), 1) @ misplace(_JITTER, rng)
        view = sample(view, to_stored @ _WINDOW.pixel_to_unit, _WINDOW.shape)
        view = vary_appearance(view, rng, replace(self.appearance, clipping_share=0.12), coarsest=1.3)
        return standardised(view)[None], (hardware, growth_plates)
