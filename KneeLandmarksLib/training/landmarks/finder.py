"""What stage 1 learns from in one step: small windows on films, and on crops pasted into made-up films."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ...core.geometry import Floats, Pose, scaling, transform
from ...core.scheme import Scheme
from ...inference.proposals import CLOSE_LOOK, FINDER_CHANNELS, FINDER_STRIDE, TYPICAL_WIDTH_PX
from ..losses import finder_loss, weighted_mean
from ..recipe import Appearance
from ..runner.examples import pick_one
from ..runner.task import Batch, Objective
from ..transforms.appearance import log_uniform, vary_appearance
from ..transforms.clutter import as_stitched, cluttered, drawn_on, harshly_toned, in_band, with_border, with_marker
from ..transforms.crops import pixel_grid, sample_quickly
from ..transforms.deformity import Deformity, JointLine
from ..transforms.metal import maybe_paint
from .scenes import Scene

_SHAPE = CLOSE_LOOK.shape
_SIZE = CLOSE_LOOK.columns
_WIDTHS_PX = (16.0, 95.0)
_CELLS = np.stack(np.meshgrid(*[np.arange(0.0, _SIZE, FINDER_STRIDE)] * 2), axis=-1)
_REPLACED = FINDER_CHANNELS.index("replaced")

# Seven windows in ten show a structure. Most of the rest show what could be taken for one.
_KIND_SHARES = {"decoy": 0.12, "marker": 0.02, "empty film": 0.08, "anywhere": 0.06, "on a film": 0.36, "crop": 0.36}
_CLUTTER = ((with_marker, 0.18), (with_border, 0.18))
# Detection guesses the polarity first, so bone is usually bright. White collimation makes that guess wrong.
_INVERTED_SHARE = 0.35
# Shares of the hard windows. They are drawn independently, so a window has about two hardships.
_HARD_CLUTTER = ((as_stitched, 0.18), (harshly_toned, 0.27), (drawn_on, 0.15), (in_band, 0.4))
_DEFORMED_SHARE, _STRETCHED_SHARE, _SEVERE_SHARE = 0.55, 0.45, 0.5
# Height over width, against the true shape. Pictures are often resized to a fixed format.
_STRETCHES = (0.6, 1.55)
# The narrowest joints of the OAI's knees down to this share are nearly all of grades 3 and 4.
_SEVERE_QUANTILE = 0.05
# Enough to hold the implant logit within about half a unit of the teacher's.
_TEACHER_WEIGHT = 0.3


@dataclass(frozen=True)
class _Truth:
    pose: Pose
    side_known: bool = True
    replaced: bool = False


class _Window(NamedTuple):
    """A window (1, H, W), the output that it should give, the cells whose score counts, and whether it is hard."""

    images: np.ndarray
    targets: Floats
    counted: Floats
    hard: bool


@dataclass(frozen=True, eq=False)
class FinderObjective(Objective):
    """`labelled` scenes are shown alone and in composites; `films` hold structures, decoys or nothing.

    `hard_share` of the windows show severe disease, or a film that is stretched, cut down, drawn on or harshly toned.
    A `teacher` is a finder whose implant logit is to be kept.
    """

    labelled: Sequence[Scene]
    films: Sequence[Scene]
    scheme: Scheme
    implant_share: float
    hard_share: float = 0.0
    teacher: nn.Module | None = None
    appearance: Appearance = field(default_factory=Appearance)

    def __getstate__(self) -> dict[str, object]:
        """Workers only make batches, so they do not get the teacher, which may be on a GPU."""
        return vars(self) | {"teacher": None}

    @cached_property
    def _kinds(self) -> tuple[list[Scene], list[Scene], list[Scene]]:
        films = self.films
        return [f for f in films if f.instances], [f for f in films if not f.instances], [f for f in films if f.decoys]

    @cached_property
    def _severe(self) -> list[Scene]:
        """The labelled knees with the narrowest joints."""
        joints = [(scene, JointLine.of(scene.instances[0].unit_points, self.scheme)) for scene in self.labelled]
        gaps = sorted(((joint.narrowest, scene) for scene, joint in joints if joint), key=lambda item: item[0])
        return [scene for _, scene in gaps[: math.ceil(_SEVERE_QUANTILE * len(gaps))]]

    def batch(self, rng: np.random.Generator, size: int) -> dict[str, ArrayLike]:
        return dict(zip(_Window._fields, zip(*(self.draw(rng) for _ in range(size)), strict=True), strict=True))

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        cells, targets = network(batch["images"]), batch["targets"]
        total = finder_loss(cells, targets, batch["counted"])
        if self.teacher:
            with torch.no_grad():
                taught = self.teacher(batch["images"])[:, _REPLACED]
            gaps = functional.smooth_l1_loss(cells[:, _REPLACED], taught, reduction="none")
            # The teacher has seen no hard window, so it is asked only about the others.
            total = total + _TEACHER_WEIGHT * weighted_mean(gaps, targets[:, 0] * (1 - batch["hard"][:, None, None]))
        return total

    def draw(self, rng: np.random.Generator) -> _Window:
        """One random window."""
        hard = rng.random() < self.hard_share
        pixels, truths = self._subject(rng, hard)
        pixels = cluttered(pixels, rng, [truth.pose for truth in truths], _CLUTTER + (_HARD_CLUTTER if hard else ()))
        image = vary_appearance(pixels, rng, self.appearance, coarsest=2.0)[None]
        inverted = rng.random() < _INVERTED_SHARE
        return _Window(-image if inverted else image, *_encode(truths, inverted), hard)

    def _subject(self, rng: np.random.Generator, hard: bool) -> tuple[np.ndarray, list[_Truth]]:
        """A window of a random kind and what is in it. Where a kind has no scenes, its share goes to the next."""
        positives, negatives, decoyed = self._kinds
        kind = rng.choice(list(_KIND_SHARES), p=list(_KIND_SHARES.values()))
        if kind == "decoy" and decoyed:
            film = pick_one(decoyed, rng)
            return self._show(film, pick_one(film.decoys, rng), rng, hard)[:2]
        if kind == "marker":
            return with_marker(rng.normal(0.2, 0.02, _SHAPE).astype(np.float32), rng, []), []
        if kind in ("decoy", "empty film") and negatives:
            return self._anywhere(pick_one(negatives, rng), rng)
        if kind in ("decoy", "empty film", "anywhere"):
            return self._anywhere(pick_one(positives or self.labelled, rng), rng)
        if kind == "on a film" and positives:
            return self._show(pick_one(positives, rng), None, rng, hard)[:2]
        return self._composite(negatives, rng, hard)

    def _show(
        self, scene: Scene, focus: Pose | None, rng: np.random.Generator, hard: bool
    ) -> tuple[np.ndarray, list[_Truth], Floats]:
        """A window on `focus`, or on one of the scene's structures; what is in it; and its matrix to the scene."""
        pixels, replaced, joint = scene.image.greys, False, None
        if focus is None:
            instance = pick_one(scene.instances, rng)
            focus = instance.pose
            pixels, replaced = maybe_paint(pixels, focus, rng, self.implant_share)
            if hard and not replaced and rng.random() < _DEFORMED_SHARE:
                joint = JointLine.of(instance.unit_points, self.scheme)
        unit_to_window = self._placement(rng).unit_to_image
        if hard and rng.random() < _STRETCHED_SHARE:
            unit_to_window = unit_to_window @ scaling(1, log_uniform(rng, *_STRETCHES))
        to_scene = focus.unit_to_image @ np.linalg.inv(unit_to_window)
        if joint:
            window = Deformity.draw(joint, rng).sample(pixels, to_scene, unit_to_window, _SIZE, rng)
        else:
            window = sample_quickly(pixels, to_scene, _SHAPE)
        return window, _truths(scene, to_scene, focus, replaced), to_scene

    def _anywhere(self, scene: Scene, rng: np.random.Generator) -> tuple[np.ndarray, list[_Truth]]:
        pixels = scene.image.greys
        x, y = rng.uniform(0.1, 0.9, 2) * pixels.shape[::-1]
        step = math.sqrt(pixels.size) / log_uniform(rng, 80, 500)
        window = Pose(x, y, step, _turn(rng), self.scheme.sided and rng.random() < 0.5)
        to_scene = window.unit_to_image @ Pose(-_SIZE / 2, -_SIZE / 2, 1.0).unit_to_image
        return sample_quickly(pixels, to_scene, _SHAPE), _truths(scene, to_scene, None, False)

    def _placement(self, rng: np.random.Generator) -> Pose:
        """Where in the window the focus goes: as a close look would show it, or anywhere at any size."""
        mirrored = self.scheme.sided and rng.random() < 0.5
        if rng.random() < 0.4:
            x, y = transform(np.linalg.inv(CLOSE_LOOK.pixel_to_unit), rng.normal(0, 0.08, 2))
            width = _SIZE / CLOSE_LOOK.span * math.exp(rng.normal(0, 0.13))
            return Pose(x, y, width, _turn(rng), mirrored)
        x, y = rng.uniform(0.08, 0.92, 2) * _SIZE
        return Pose(x, y, log_uniform(rng, *_WIDTHS_PX), _turn(rng), mirrored)

    def _composite(
        self, backgrounds: Sequence[Scene], rng: np.random.Generator, hard: bool
    ) -> tuple[np.ndarray, list[_Truth]]:
        """A labelled image as it is, or with soft or hard seams on another film or on an empty plate."""
        severe = hard and self._severe and rng.random() < _SEVERE_SHARE
        scene = pick_one(self._severe if severe else self.labelled, rng)
        pixels, truths, to_scene = self._show(scene, None, rng, hard)
        if rng.random() < 0.35:
            return pixels, truths
        if backgrounds and rng.random() < 0.5:
            background = self._anywhere(pick_one(backgrounds, rng), rng)[0] * rng.uniform(0.2, 1)
        else:
            background = np.full(_SHAPE, rng.uniform(0, 0.3) if rng.random() < 0.85 else 1.0, np.float32)
        to_shares = (to_scene[:2] / np.array(scene.image.pixels.shape[::-1])[:, None]).astype(np.float32)
        depth = 0.5 - np.abs(to_shares @ pixel_grid(_SHAPE) - 0.5).reshape(2, *_SHAPE)
        if rng.random() < 0.25:
            cover = (depth > 0).all(axis=0)
        else:
            # Continued edge values look like shafts and soft tissue, so the limb may run on well past the crop.
            overhang = np.array([rng.uniform(0, 0.15), log_uniform(rng, 0.05, 3)], np.float32)[:, None, None]
            fade = overhang + rng.uniform(0.01, 0.08, (2, 1, 1)).astype(np.float32)
            cover = np.clip((depth + overhang) / fade, 0, 1).prod(axis=0)
        floor = rng.uniform(0, 0.5)
        return (background + cover * (floor + (1 - floor) * pixels - background)).astype(np.float32), truths


def _turn(rng: np.random.Generator) -> float:
    """Mostly near upright, sometimes well off, sometimes on its side or upside down."""
    quarters = rng.integers(1, 4) if rng.random() < 0.15 else 0
    return float(quarters * math.pi / 2 + rng.normal(0, 0.12 if rng.random() < 0.8 else 0.4))


def _truths(scene: Scene, to_scene: Floats, focus: Pose | None, replaced: bool) -> list[_Truth]:
    """The scene's structures as a window has them, the one at `focus` first."""
    to_window, truths = np.linalg.inv(to_scene), []
    for instance in sorted(scene.instances, key=lambda i: i.pose is not focus):
        # In a stretched picture, the width is still that across the structure.
        width = float(np.linalg.norm((to_window @ instance.pose.unit_to_image)[:2, 0]))
        pose = replace(instance.pose.moved(to_window), width=width)
        truths.append(_Truth(pose, instance.side_known, replaced and instance.pose is focus))
    return truths


def _encode(truths: list[_Truth], inverted: bool) -> tuple[Floats, Floats]:
    """The inverse of `inference.proposals.decode`."""
    targets = np.full((len(FINDER_CHANNELS), *_CELLS.shape[:2]), np.nan)
    targets[0] = 0.0
    counted = np.ones(_CELLS.shape[:2])
    for truth in truths:
        pose = truth.pose
        offsets = (pose.x, pose.y) - _CELLS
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
