"""Augmentation of grey values: the ways in which detectors, doses and hospitals' post-processing differ."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def _noise(rng: np.random.Generator, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.from_numpy(rng.standard_normal((1, 1, *shape), dtype=np.float32)).to(like.device)


def _resized(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    shrinking = shape[0] < image.shape[2]
    return functional.interpolate(image, shape, mode="bilinear", antialias=shrinking)


def vary_appearance(image: Tensor, rng: np.random.Generator, *, coarsest: float) -> Tensor:
    """A random look for one (1, 1, H, W) image. `coarsest` is the greatest loss of resolution, as a factor."""
    shape = tuple(image.shape[2:])
    image = (image - image.min()) / (image.max() - image.min() + 1e-6)
    if rng.random() < 0.8:
        gamma = float(np.exp(rng.normal(0, 0.35)))
        image = image**gamma if rng.random() < 0.5 else 1 - (1 - image) ** gamma
    if rng.random() < 0.15:
        image = torch.sigmoid((image - rng.uniform(0.3, 0.6)) * rng.uniform(3, 9))
    if rng.random() < 0.6:
        image = image + rng.uniform(0, 0.15) * _resized(_noise(rng, (3, 3), image), shape)
    if rng.random() < 0.35:
        factor = rng.uniform(2, 14)
        small = (max(2, round(shape[0] / factor)), max(2, round(shape[1] / factor)))
        image = image + rng.uniform(-0.4, 1.6) * (image - _resized(_resized(image, small), shape))
    if rng.random() < 0.3:
        factor = coarsest ** rng.random()
        image = _resized(image, (round(shape[0] / factor), round(shape[1] / factor)))
    if rng.random() < 0.5:
        image = image + 0.035 * rng.random() ** 2 * _noise(rng, tuple(image.shape[2:]), image)
    return image if image.shape[2:] == shape else _resized(image, shape)


def with_ghosts(images: Tensor, rng: np.random.Generator, strength: float) -> Tensor:
    """Lay a faint other image of a (B, 1, H, W) batch over half of them, so that no point is known by its texture."""
    amounts = rng.uniform(-strength, strength, len(images)) * (rng.random(len(images)) < 0.5)
    ghosts = images.flip(2).roll((1, *(int(rng.integers(size)) for size in images.shape[2:])), (0, 2, 3))
    return images + images.new_tensor(amounts)[:, None, None, None] * ghosts


def hide_part(image: Tensor, rng: np.random.Generator) -> None:
    """Cover a band along one side of a (1, 1, H, W) image, in place, as a collimator or a shield does."""
    axis = int(rng.choice([2, 3, 3, 3]))
    length = round(image.shape[axis] * rng.uniform(0.05, 0.35))
    start = 0 if rng.random() < 0.5 else image.shape[axis] - length
    image.narrow(axis, start, length).fill_(float(rng.choice([0.0, rng.random(), 1.3])))
