"""Augmentation of grey values: the ways in which detectors, doses and hospitals' post-processing differ.

MONAI's transforms do what they do as fast as torch alone. Its bias field and sharpening take several times as long as
the shading and the unsharp mask here, so a recipe has to ask for those by name.
"""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.data import get_track_meta, set_track_meta
from monai.transforms import AdjustContrast, RandGaussianNoise, Randomizable, ScaleIntensityRange, Transform
from monai.transforms.intensity import array as intensity_transforms
from PIL import Image
from scipy import special
from torch.nn import functional

from ...core.errors import InputError
from ...core.sampling import Pixels
from ..recipe import Appearance


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw whose logarithm is uniform, as suits a size or a strength."""
    return float(low * (high / low) ** rng.random())


def in_unit_range(pixels: np.ndarray) -> Pixels:
    """Grey values from 0 to 1."""
    return ((pixels - pixels.min()) / (np.ptp(pixels) + 1e-6)).astype(np.float32, copy=False)


def vary_appearance(pixels: Pixels, rng: np.random.Generator, settings: Appearance, *, coarsest: float) -> Pixels:
    """An image in any range as another hospital might have left it, in the order in which a film meets the changes.

    `coarsest` is the greatest loss of resolution, as a factor.
    """

    def happens(share: float) -> bool:
        return share > 0 and rng.random() < share

    shape, low, high = pixels.shape, float(pixels.min()), float(pixels.max())
    pixels = _apply(ScaleIntensityRange(low, high + 1e-6 * max(abs(high), 1), 0.0, 1.0), pixels, rng)
    if happens(settings.gamma_share):
        gamma = float(np.exp(rng.normal(0, settings.gamma_sd)))
        pixels = _apply(AdjustContrast(gamma, invert_image=rng.random() < 0.5), pixels, rng)
    if happens(settings.window_share):
        pixels = special.expit((pixels - rng.uniform(0.3, 0.6)) * rng.uniform(3, 9))
    if happens(settings.shading_share):
        pixels = pixels + _resized(rng.normal(0, rng.uniform(0, settings.shading_sd), (3, 3)), shape)
    if happens(settings.sharpening_share):
        smooth = _resized(_shrunk(pixels, rng.uniform(2, 14)), shape)
        pixels = pixels + settings.sharpening * rng.uniform(-0.25, 1) * (pixels - smooth)
    if happens(settings.equalising_share):
        pixels = locally_equalised(pixels, rng)
    if happens(settings.clipping_share):
        percents = 16 * rng.random() ** 2, 100 - 25 * rng.random() ** 2
        pixels = pixels.clip(*np.percentile(pixels[::3, ::3], percents).tolist())
    for each in settings.transform:
        pixels = _apply(_named(each), pixels, rng)
    if happens(settings.coarse_share):
        pixels = _shrunk(pixels, log_uniform(rng, 1, coarsest))
    # Below a third of an 8-bit grey level, noise is not worth the time that it takes to draw.
    if happens(settings.noise_share) and (sd := settings.noise_sd * rng.random() ** 2) > 1 / 765:
        pixels = _apply(RandGaussianNoise(1.0, std=sd, sample_std=False), pixels, rng)
    if happens(settings.jpeg_share):
        pixels = as_jpeg(pixels, rng)
    return pixels if pixels.shape == shape else _resized(pixels, shape)


def locally_equalised(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Contrast-limited histogram equalisation (Zuiderveld, 1994), in up to 3 x 4 tiles that blend into each other."""
    pixels = in_unit_range(pixels)
    levels, limit, tiles = np.linspace(0, 1, 33), rng.uniform(1.5, 6), int(rng.integers(1, 4))
    weights = [
        np.maximum(1 - np.abs(np.linspace(0, count - 1, size) - np.arange(count)[:, None]), 0)
        for size, count in zip(pixels.shape, (tiles, tiles + 1), strict=True)
    ]
    bins, result = np.minimum(pixels * 32, 31).astype(np.intp).ravel(), np.zeros(pixels.shape)
    for down in weights[0]:
        for across in weights[1]:
            weight = np.outer(down, across)
            counts = np.bincount(bins, (weight >= 0.4).ravel(), 32)
            counts = np.minimum(counts / counts.sum(), limit / 32)
            result += weight * np.interp(pixels, levels, np.append(0, np.cumsum(counts + (1 - counts.sum()) / 32)))
    return result.astype(np.float32)


def as_jpeg(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """An image that was compressed with half or more of the 256 grey levels."""
    greys = np.rint(in_unit_range(pixels) * rng.uniform(120, 255)).astype(np.uint8)
    Image.fromarray(greys).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(45, 96)))
    return np.asarray(Image.open(file), np.float32) / np.float32(255)


def with_ghosts(images: Pixels, rng: np.random.Generator, strength: float) -> Pixels:
    """Lay a faint other image of a (B, 1, H, W) batch over half of them, so that no point is known by its texture."""
    amounts = rng.uniform(-strength, strength, len(images)) * (rng.random(len(images)) < 0.5)
    ghosts = np.roll(images[:, :, ::-1], (1, *(int(rng.integers(size)) for size in images.shape[2:])), (0, 2, 3))
    return images + amounts.astype(np.float32)[:, None, None, None] * ghosts


def check_appearance(settings: Appearance) -> None:
    """Try each transform that a recipe names, so that a wrong one is refused before training begins."""
    pixels = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
    for each in settings.transform:
        try:
            always = {**each, "prob": 1.0} if str(each.get("name")).startswith("Rand") else each
            if _apply(_named(always), pixels.copy(), np.random.default_rng(0)).shape != pixels.shape:
                raise ValueError("it changes the image's shape")
        except Exception as error:  # MONAI refuses arguments with errors of many kinds.
            raise InputError(f"The recipe's transform {each.get('name')} cannot be used: {error}.") from error


def _named(settings: Mapping[str, Any]) -> Transform:
    arguments = dict(settings)
    name = arguments.pop("name", None)
    if name not in intensity_transforms.__all__:
        known = ", ".join(sorted(each for each in intensity_transforms.__all__ if each.startswith("Rand")))
        raise ValueError(f"its name must be that of one of MONAI's intensity transforms, such as {known}")
    return getattr(intensity_transforms, name)(**arguments)


def _apply(transform: Transform, pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """One of MONAI's transforms, with its random draws taken from `rng`."""
    if isinstance(transform, Randomizable):
        transform.set_random_state(state=np.random.RandomState(rng.bit_generator))
    # MONAI's tensors carry a history of their transforms, which triples the time that each takes.
    tracking = get_track_meta()
    set_track_meta(False)
    try:
        return transform(_as_tensor(pixels)[None])[0].float().numpy()
    finally:
        set_track_meta(tracking)


def _shrunk(pixels: Pixels, factor: float) -> Pixels:
    return _resized(pixels, tuple(max(2, round(size / factor)) for size in pixels.shape))


def _resized(pixels: np.ndarray, shape: tuple[int, ...]) -> Pixels:
    image, shrinking = _as_tensor(pixels)[None, None], shape[0] < len(pixels)
    return functional.interpolate(image, shape, mode="bilinear", antialias=shrinking)[0, 0].numpy()


def _as_tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(pixels, np.float32, ["C", "W"]))
