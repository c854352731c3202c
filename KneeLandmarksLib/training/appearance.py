"""Augmentation of grey values: the ways in which detectors, doses and hospitals' post-processing differ.

MONAI's transforms do what they do as fast as torch alone. Its bias field and sharpening take several times as long as
the shading and the unsharp mask here, so a recipe has to ask for those by name.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from monai.data import get_track_meta, set_track_meta
from monai.transforms import AdjustContrast, RandGaussianNoise, Randomizable, ScaleIntensityRange, Transform
from monai.transforms.intensity import array as intensity_transforms
from torch import Tensor
from torch.nn import functional

from ..core.errors import InputError
from .recipe import Appearance

_USUAL = Appearance()


@contextmanager
def _plain_tensors() -> Iterator[None]:
    """MONAI's tensors carry a history of their transforms, which triples the time that each takes."""
    tracking = get_track_meta()
    set_track_meta(False)
    try:
        yield
    finally:
        set_track_meta(tracking)


def _apply(transform: Transform, image: Tensor, rng: np.random.Generator) -> Tensor:
    """One of MONAI's transforms on a (1, 1, H, W) image, with its random draws taken from `rng`."""
    if isinstance(transform, Randomizable):
        transform.set_random_state(state=np.random.RandomState(rng.bit_generator))
    with _plain_tensors():
        return transform(image[0])[None]


def _named(settings: Mapping[str, Any]) -> Transform:
    arguments = dict(settings)
    name = arguments.pop("name", None)
    if name not in intensity_transforms.__all__:
        known = ", ".join(sorted(each for each in intensity_transforms.__all__ if each.startswith("Rand")))
        raise ValueError(f"its name must be that of one of MONAI's intensity transforms, such as {known}")
    return getattr(intensity_transforms, name)(**arguments)


def check_appearance(settings: Appearance) -> None:
    """Try each transform that a recipe names, so that a wrong one is refused before training begins."""
    image = torch.linspace(0, 1, 64 * 64).reshape(1, 1, 64, 64)
    for each in settings.transform:
        try:
            always = {**each, "prob": 1.0} if str(each.get("name")).startswith("Rand") else each
            if _apply(_named(always), image.clone(), np.random.default_rng(0)).shape != image.shape:
                raise ValueError("it changes the image's shape")
        except Exception as error:  # MONAI refuses arguments with errors of many kinds.
            raise InputError(f"The recipe's transform {each.get('name')} cannot be used: {error}.") from error


def _resized(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    shrinking = shape[0] < image.shape[2]
    return functional.interpolate(image, shape, mode="bilinear", antialias=shrinking)


def vary_appearance(
    image: Tensor, rng: np.random.Generator, *, coarsest: float, settings: Appearance = _USUAL
) -> Tensor:
    """A random look for one (1, 1, H, W) image. `coarsest` is the greatest loss of resolution, as a factor."""
    shape = tuple(image.shape[2:])
    low, high = (value.item() for value in image.aminmax())
    image = _apply(ScaleIntensityRange(low, high + 1e-6 * max(abs(high), 1), 0.0, 1.0), image, rng)
    if rng.random() < settings.gamma_share:
        gamma = float(np.exp(rng.normal(0, settings.gamma_sd)))
        image = _apply(AdjustContrast(gamma, invert_image=rng.random() < 0.5), image, rng)
    if rng.random() < settings.window_share:
        image = torch.sigmoid((image - rng.uniform(0.3, 0.6)) * rng.uniform(3, 9))
    if rng.random() < settings.shading_share:
        shading = rng.normal(0, rng.uniform(0, settings.shading_sd), (1, 1, 3, 3))
        image = image + _resized(image.new_tensor(shading), shape)
    if rng.random() < settings.sharpening_share:
        factor = rng.uniform(2, 14)
        small = (max(2, round(shape[0] / factor)), max(2, round(shape[1] / factor)))
        image = image + rng.uniform(-0.4, 1.6) * (image - _resized(_resized(image, small), shape))
    for each in settings.transform:
        image = _apply(_named(each), image, rng).float()
    if rng.random() < settings.coarse_share:
        factor = coarsest ** rng.random()
        image = _resized(image, (round(shape[0] / factor), round(shape[1] / factor)))
    # Below a third of an 8-bit grey level, noise is not worth the time that it takes to draw.
    if rng.random() < settings.noise_share and (sd := settings.noise_sd * rng.random() ** 2) > 1 / 765:
        image = _apply(RandGaussianNoise(1.0, std=sd, sample_std=False), image, rng)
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
