"""The network that looks round the joint for fixation hardware and open growth plates. Most that it sees are painted.

Shapes are drawn in Duryea's frame, as complex numbers x + iy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from ...core.sampling import Pixels
from ...measurement.networks import FINDINGS
from ...measurement.views import SURROUNDINGS, Grid, standardised
from .films import equalised, in_unit_range
from .network import convolution

STORED = Grid(SURROUNDINGS.rows + 16, SURROUNDINGS.columns + 16, SURROUNDINGS.step)
_SUPERSAMPLING = 3
_X, _Y = 0.5 + STORED.xs, STORED.ys[:, None]


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A view on the `STORED` grid, and for each of `FINDINGS` whether it shows it: 1, 0, or NaN if unknown."""

    view: Pixels
    findings: tuple[float, float] = (0.0, 0.0)


class SurroundingsNetwork(nn.Module):
    """Standardised views (B, 1, 96, 112) in; a logit for each of `FINDINGS` out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 16, 4, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(True))
        self.near = nn.Sequential(convolution(16, 24, 2), convolution(24, 24), convolution(24, 32, 2))
        self.places = nn.Parameter(torch.zeros(1, 32, SURROUNDINGS.rows // 8, SURROUNDINGS.columns // 8))
        self.far = nn.Sequential(convolution(32, 32), convolution(32, 48, 2))
        self.findings = nn.Linear(2 * 48, len(FINDINGS))

    def forward(self, views: Tensor) -> Tensor:
        """The logits, (B, 2)."""
        slopes = functional.pad(views[:, :, 1:] - views[:, :, :-1], (0, 0, 1, 0))
        features = self.stem(torch.cat([views, 4 * slopes], dim=1).contiguous(memory_format=torch.channels_last))
        features = self.far(self.near(features) + self.places)
        return self.findings(torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))], dim=1))


def _rod(start: complex, end: complex, radius: float, thread: float = 0.0) -> np.ndarray:
    """The outline of a rod, or with `thread` that of a screw."""
    along = np.linspace(0, 1, 2 * max(round(abs(end - start) / 0.03), 1))
    side = 1j * (end - start) / abs(end - start) * radius * (1 - thread * (np.arange(len(along)) % 2))
    axis = start + along * (end - start)
    return np.concatenate([axis + side, (axis - side)[::-1]])


def _hardware(rng: np.random.Generator) -> list[np.ndarray]:
    """A plate, a nail, screws, a ligament's screws, or staples, in the femur or the tibia."""
    uniform, kind = rng.uniform, rng.choice(["plate", "nail", "screws", "ligament", "staples"])
    down, inward = rng.choice([-1, 1]), rng.choice([-1, 1])
    near, edge = down * uniform(0.13, 0.33), 0.5 - inward * uniform(0.3, 0.48)
    parts = []
    if kind == "plate":
        parts.append(_rod(edge + 1j * near, edge + inward * uniform(0, 0.25) + 0.8j * down, uniform(0.025, 0.09)))
    if kind == "nail":
        parts.append(_rod(uniform(0.4, 0.6) + 1j * near, uniform(0.4, 0.6) + 0.8j * down, uniform(0.05, 0.08)))
    for number in range(rng.integers(kind != "nail", 3 if kind in ("ligament", "staples") else 5)):
        head = edge + 1j * (near + down * uniform(0, 0.2) * (number > 0))
        way = inward * np.exp(1j * rng.normal(0, 0.2))
        if kind == "ligament":
            head, way = uniform(0.3, 0.75) + 1j * near * (-1) ** number, np.exp(1j * rng.normal(np.pi / 2, 0.4))
            parts.append(_rod(head - 0.1 * way, head + uniform(0.08, 0.16) * way, uniform(0.035, 0.055), 0.25))
        elif kind == "staples":
            head, way = head + inward * uniform(0, 0.3), way * np.exp(1j * rng.normal(0, 0.6))
            other, length, radius = head + 1j * way * uniform(0.05, 0.18), uniform(0.14, 0.3), uniform(0.008, 0.018)
            parts += [_rod(head, other, 1.5 * radius), *(_rod(p, p + length * way, radius) for p in (head, other))]
        else:
            radius = uniform(0.012, 0.04)
            parts.append(_rod(head, head + uniform(0.35, 0.85) * way, radius, uniform(0, 0.4)))
            parts.append(_rod(head, head + 0.04 * way, 1.6 * radius))
    return parts


def _with_metal(view: Pixels, cover: np.ndarray, rng: np.random.Generator) -> Pixels:
    """Metal adds its own shadow, as titanium does, or is so dense that nothing shows through."""
    low, high = np.percentile(view[::3, 20:-20:3], [10, 98])
    brighter = (high - low) * np.exp(rng.uniform(np.log(0.15), np.log(1.8)))
    metal = view + 0.4 * (high - low) + brighter if rng.random() < 0.4 else high + brighter
    return view + ndimage.gaussian_filter(cover, rng.uniform(0.3, 0.7)) * (metal - view)


def with_hardware(view: Pixels, rng: np.random.Generator) -> Pixels:
    """A stored view with fixation hardware at the joint."""
    canvas = Image.new("L", (STORED.columns * _SUPERSAMPLING, STORED.rows * _SUPERSAMPLING))
    for part in _hardware(rng):
        points = (part - _X[0] - 1j * _Y[0, 0]) / STORED.step * _SUPERSAMPLING
        ImageDraw.Draw(canvas).polygon(list(zip(points.real, points.imag, strict=True)), 255)
    return _with_metal(view, np.asarray(canvas.reduce(_SUPERSAMPLING), np.float32) / 255, rng)


def with_label(view: Pixels, rng: np.random.Generator) -> Pixels:
    """A collimator's white band, a thin line across the film, or a side marker: as bright as hardware, and none."""
    canvas = Image.new("L", (STORED.columns, STORED.rows))
    draw, size = ImageDraw.Draw(canvas), rng.uniform(5, 12)
    x, y = rng.choice([rng.uniform(4, 16), STORED.columns - rng.uniform(4, 16)]), rng.uniform(0, STORED.rows)
    if (kind := rng.random()) < 0.25:
        top = rng.choice([-40 + rng.uniform(15, 35), STORED.rows + 40 - rng.uniform(15, 35)])
        draw.line([(-20, top), (STORED.columns + 20, top + rng.normal(0, 8))], 255, 80)
    elif kind < 0.6:
        draw.line([(0, y), (STORED.columns, y + rng.normal(0, 8))], int(rng.integers(60, 255)))
    else:
        if plate := rng.random() < 0.5:
            draw.rectangle([x - size, y - size, x + size, y + size], 255)
        draw.text((x, y), str(rng.choice(["R", "L"])), 0 if plate else 255, ImageFont.load_default(1.8 * size), "mm")
    return _with_metal(view, np.asarray(canvas, np.float32) / 255, rng)


def with_growth_plates(view: Pixels, rng: np.random.Generator, *, closed: bool) -> Pixels:
    """Dark, wavy lines with dense borders across both bones or, once `closed`, only the dense scar that they leave."""
    across, bone = _X - 0.5, np.clip(view - np.percentile(view[::3, ::3], 8), 0, None)
    femoral = rng.uniform(-0.42, -0.28) + rng.uniform(0, 0.04) * np.cos(across * rng.uniform(8, 14))
    tibial = rng.uniform(0.17, 0.28) + rng.uniform(0.05, 0.45) * across**2
    width, depth, border = rng.uniform(0.005, 0.012), rng.uniform(0.12, 0.32) * (not closed), rng.uniform(0.04, 0.2)
    for line in (femoral, tibial):
        for _ in range(rng.integers(1, 3)):
            waves, strength = ndimage.gaussian_filter1d(rng.standard_normal((2, len(across))), 4)
            distance = (_Y - line - 0.035 * waves - rng.normal(0, 0.03) * across) / width
            shade = border * np.exp(-((distance - rng.normal(0, 1)) ** 2) / 14) - depth * np.exp(-(distance**2) / 2)
            view = view + bone * shade * np.clip(1 + 1.3 * strength, 0.2, 1.5) * np.clip(
                (0.52 - abs(across)) * 20, 0, 1
            )
    return view


def varied(joint: Surroundings, rng: np.random.Generator) -> Surroundings:
    """A network's view of a stored joint, on another hospital's film and perhaps with something painted in."""
    view, (hardware, growth_plates) = in_unit_range(joint.view.astype(np.float32)), joint.findings
    if not growth_plates > 0 and (draw := rng.random()) < 0.3:
        view = with_growth_plates(view, rng, closed=draw < 0.1)
        growth_plates = growth_plates if draw < 0.1 else 1.0
    if rng.random() < 0.25:
        view, hardware = with_hardware(view, rng), 1.0
    if rng.random() < 0.2:
        view = with_label(view, rng)
    angle, zoom = rng.normal(0, 0.05), np.exp(rng.normal(0, 0.05, 2))
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * zoom
    matrix[:, 1] *= rng.choice([-1, 1])
    shape = np.array([SURROUNDINGS.rows, SURROUNDINGS.columns])
    offset = np.array(view.shape) / 2 - matrix @ shape / 2 + rng.normal(0, 2, 2)
    view = in_unit_range(ndimage.affine_transform(view, matrix, offset, tuple(shape), np.float32, 1, "nearest"))
    view = view ** float(np.exp(rng.normal(0, 0.4)))
    if rng.random() < 0.6:
        view = view + rng.uniform(-0.3, 1.3) * (view - ndimage.uniform_filter(view, 2 * rng.integers(1, 6) + 1))
    if rng.random() < 0.15:
        view = equalised(in_unit_range(view), rng)
    if rng.random() < 0.12:
        view = np.minimum(view, np.percentile(view[::2, ::2], rng.uniform(70, 100)))
    view = view + 0.02 * rng.random() ** 2 * rng.standard_normal(view.shape, np.float32)
    return Surroundings(view, (hardware, growth_plates))


@dataclass(frozen=True, eq=False)
class SurroundingsTask:
    """Batches of joints, each drawn with its chance."""

    joints: Sequence[Surroundings]
    chances: np.ndarray

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor:
        """The cross-entropy of one random batch."""
        batch = [varied(self.joints[index], rng) for index in rng.choice(len(self.joints), batch_size, p=self.chances)]
        logits = network(torch.from_numpy(np.array([standardised(joint.view)[None] for joint in batch], np.float32)))
        stated = torch.tensor([joint.findings for joint in batch], dtype=torch.float32)
        return functional.binary_cross_entropy_with_logits(
            logits.float(), stated.nan_to_num(), stated.isfinite().float()
        )
