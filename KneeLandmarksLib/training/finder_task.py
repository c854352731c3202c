"""What stage 1 learns from in one step: small windows on films, and on crops pasted into made-up films."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ..core.geometry import Floats, Pose, transform
from ..core.sampling import sample
from ..detection.proposals import CLOSE_LOOK, FINDER_CHANNELS, FINDER_STRIDE, TYPICAL_WIDTH_PX
from .appearance import vary_appearance
from .clutter import with_border, with_marker
from .implants import maybe_paint
from .losses import finder_loss
from .scenes import Scene

_SHAPE = CLOSE_LOOK.shape
_SIZE = CLOSE_LOOK.columns
_WIDTHS_PX = (16.0, 95.0)
_GRID = np.stack(np.meshgrid(np.arange(_SIZE), np.arange(_SIZE)), axis=-1).astype(float)


@dataclass(frozen=True)
class _Truth:
    pose: Pose
    side_known: bool = True
    replaced: bool = False


@dataclass(frozen=True, eq=False)
class FinderTask:
    """`labelled` scenes are shown alone and in composites; `films` hold structures, decoys or nothing."""

    labelled: Sequence[Scene]
    films: Sequence[Scene]
    sided: bool
    implant_share: float

    @cached_property
    def _kinds(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        films = self.films
        return [f for f in films if f.instances], [f for f in films if not f.instances], [f for f in films if f.decoys]

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor:
        """The loss on one random batch."""
        images, targets, counted = zip(*(self.draw(rng, device) for _ in range(batch_size)), strict=True)
        cells = network(torch.cat(images))
        return finder_loss(cells, cells.new_tensor(np.array(targets)), cells.new_tensor(np.array(counted)))

    def draw(self, rng: np.random.Generator, device: torch.device) -> tuple[Tensor, Floats, Floats]:
        """One window (1, 1, H, W), the output that it should give, and the cells whose score counts."""
        positives, negatives, decoyed = self._kinds
        kind = rng.random()
        if kind < 0.12 and decoyed:
            film = _choose(decoyed, rng)
            pixels, truths, _ = self._show(film, film.decoys[rng.integers(len(film.decoys))], rng)
        elif 0.12 <= kind < 0.14:
            pixels, truths = with_marker(rng.normal(0.2, 0.02, _SHAPE).astype(np.float32), [], rng), []
        elif kind < 0.22 and negatives:
            pixels, truths = self._anywhere(_choose(negatives, rng), rng)
        elif kind < 0.28:
            pixels, truths = self._anywhere(_choose(positives or self.labelled, rng), rng)
        elif kind < 0.64 and positives:
            pixels, truths, _ = self._show(_choose(positives, rng), None, rng)
        else:
            pixels, truths = self._composite(negatives, rng)
        for clutter in (with_marker, with_border):
            if rng.random() < 0.18:
                pixels = clutter(pixels, [truth.pose for truth in truths], rng)
        image = vary_appearance(torch.from_numpy(pixels).to(device)[None, None], rng, coarsest=2.0)
        inverted = rng.random() < 0.3
        return -image if inverted else image, *_encode(truths, inverted)

    def _show(
        self, scene: Scene, focus: Pose | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[_Truth], Floats]:
        """A window on `focus`, or on one of the scene's structures; what is in it; and its matrix to the scene."""
        pixels, replaced = scene.pixels(), False
        if focus is None:
            focus = scene.instances[rng.integers(len(scene.instances))].pose
            pixels, replaced = maybe_paint(pixels, focus, rng, self.implant_share)
        placement = self._placement(rng)
        to_scene = focus.unit_to_image @ np.linalg.inv(placement.unit_to_image)
        return sample(pixels, to_scene, _SHAPE), _truths(scene, to_scene, focus if replaced else None), to_scene

    def _anywhere(self, scene: Scene, rng: np.random.Generator) -> tuple[np.ndarray, list[_Truth]]:
        pixels = scene.pixels()
        x, y = rng.uniform(0.1, 0.9, 2) * pixels.shape[::-1]
        step = math.sqrt(pixels.size) / _log_uniform(80, 500, rng)
        window = Pose(x, y, step, _turn(rng), self.sided and rng.random() < 0.5)
        to_scene = window.unit_to_image @ Pose(-_SIZE / 2, -_SIZE / 2, 1.0).unit_to_image
        return sample(pixels, to_scene, _SHAPE), _truths(scene, to_scene, None)

    def _placement(self, rng: np.random.Generator) -> Pose:
        """Where in the window the focus goes: as a close look would show it, or anywhere at any size."""
        mirrored = self.sided and rng.random() < 0.5
        if rng.random() < 0.4:
            x, y = transform(np.linalg.inv(CLOSE_LOOK.pixel_to_unit), rng.normal(0, 0.08, 2))
            width = _SIZE / CLOSE_LOOK.span * math.exp(rng.normal(0, 0.13))
            return Pose(x, y, width, _turn(rng), mirrored)
        x, y = rng.uniform(0.08, 0.92, 2) * _SIZE
        return Pose(x, y, _log_uniform(*_WIDTHS_PX, rng), _turn(rng), mirrored)

    def _composite(self, backgrounds: Sequence[Scene], rng: np.random.Generator) -> tuple[np.ndarray, list[_Truth]]:
        """A labelled image as it is, or with soft or hard seams on another film or on an empty plate."""
        scene = _choose(self.labelled, rng)
        pixels, truths, to_scene = self._show(scene, None, rng)
        if rng.random() < 0.35:
            return pixels, truths
        if backgrounds and rng.random() < 0.5:
            background = self._anywhere(_choose(backgrounds, rng), rng)[0] * rng.uniform(0.2, 1)
        else:
            background = np.full(_SHAPE, rng.uniform(0, 0.3) if rng.random() < 0.85 else 1.0)
        size = np.array(np.load(scene.path, mmap_mode="r").shape[::-1])
        depth = 0.5 - np.abs(transform(to_scene, _GRID) / size - 0.5)
        if rng.random() < 0.25:
            cover = (depth > 0).all(axis=-1).astype(float)
        else:
            # Continued edge values look like shafts and soft tissue, so the limb may run on well past the crop.
            overhang = np.array([rng.uniform(0, 0.15), _log_uniform(0.05, 3, rng)])
            cover = np.clip((depth + overhang) / (overhang + rng.uniform(0.01, 0.08, 2)), 0, 1).prod(axis=-1)
        floor = rng.uniform(0, 0.5)
        return (background + cover * (floor + (1 - floor) * pixels - background)).astype(np.float32), truths


def _choose(scenes: Sequence[Scene], rng: np.random.Generator) -> Scene:
    return scenes[int(rng.integers(len(scenes)))]


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()


def _turn(rng: np.random.Generator) -> float:
    """Mostly near upright, sometimes well off, sometimes on its side or upside down."""
    quarters = rng.integers(1, 4) if rng.random() < 0.15 else 0
    return float(quarters * math.pi / 2 + rng.normal(0, 0.12 if rng.random() < 0.8 else 0.4))


def _truths(scene: Scene, to_scene: Floats, replaced: Pose | None) -> list[_Truth]:
    to_window = np.linalg.inv(to_scene)
    return [_Truth(i.pose.moved(to_window), i.side_known, i.pose is replaced) for i in scene.instances]


def _encode(truths: list[_Truth], inverted: bool) -> tuple[Floats, Floats]:
    """The inverse of `detection.proposals.decode`."""
    cells = _GRID[::FINDER_STRIDE, ::FINDER_STRIDE]
    targets = np.full((len(FINDER_CHANNELS), *cells.shape[:2]), np.nan)
    targets[0] = 0.0
    counted = np.ones(cells.shape[:2])
    for truth in truths:
        pose = truth.pose
        offsets = (pose.x, pose.y) - cells
        distances = np.linalg.norm(offsets, axis=-1)
        radius = max(0.27 * pose.width, 0.8 * FINDER_STRIDE)
        counted[distances < 1.6 * radius] = 0.0
        in_range = _WIDTHS_PX[0] <= pose.width <= _WIDTHS_PX[1]
        if in_range and min(pose.x, pose.y) >= 0 and max(pose.x, pose.y) < _SIZE:
            near = distances < radius
            side = float(pose.mirrored) if truth.side_known else np.nan
            size, angle = math.log(pose.width / TYPICAL_WIDTH_PX), pose.angle
            targets[0, near] = 1.0
            targets[1:3, near] = offsets[near].T / FINDER_STRIDE
            rest = [size, math.cos(angle), math.sin(angle), side, inverted, truth.replaced]
            targets[3:, near] = np.array(rest)[:, None]
    return targets, np.maximum(counted, targets[0])
