"""Training bands: a stored joint as another fit would align it, and as another hospital would have left it."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ...core.geometry import Floats, Pose, Window, scaling
from ...core.sampling import Pixels, stretch
from ...examinations.knee.joint_view import BAND, JOINT, equalised, looks_at
from ..margins.films import equalised as locally_equalised
from .joints import STORED

_BAND_ACROSS_PX = BAND.columns / BAND.span
# About 1.3 mm a pixel, as on a small picture of a whole leg.
_COARSEST_ACROSS_PX = 60


def plain_bands(view: np.ndarray) -> Pixels:
    """(looks, 1, rows, columns): a stored view as detection shows it to the network."""
    return np.array(looks_at(_resampled(view, np.eye(3), JOINT)))[:, None]


def varied_bands(view: np.ndarray, rng: np.random.Generator, hard: Sequence[bool]) -> list[Pixels]:
    """Looks at one joint that deserve the same grade: a film much like its own or, where `hard`, another hospital's."""
    # One picture in six was resized without regard to its shape, and a fit may swap medial and lateral.
    height = math.exp(rng.normal(0, 0.14 if rng.random() < 1 / 6 else 0.03))
    shape = np.array([[-1 if rng.random() < 0.1 else 1, rng.normal(0, 0.04), 0], [0, height, 0], [0, 0, 1]])
    shape = shape @ _misplaced(rng, 1.0)
    looks = [_from_elsewhere if each else _from_here for each in hard]
    return [equalised(look(_resampled(view, shape @ _misplaced(rng, 0.6)), rng)) for look in looks]


def _misplaced(rng: np.random.Generator, size: float) -> Floats:
    """A small similarity of the unit frame, several times the landmarks' own error."""
    x, y, scale, turn = size * rng.normal(0, [0.013, 0.018, 0.02, math.radians(2)])
    return Pose(x, y, math.exp(scale), turn).unit_to_image


def _resampled(view: np.ndarray, unit_map: Floats, window: Window = BAND) -> Pixels:
    matrix = np.linalg.solve(STORED.pixel_to_unit, unit_map @ window.pixel_to_unit)
    margin = BAND.rows // 2
    # Pillow counts from a pixel's corner.
    matrix = scaling(1, 1, (margin + 0.5, margin + 0.5)) @ matrix @ scaling(1, 1, (-0.5, -0.5))
    image = Image.fromarray(np.pad(view, margin, mode="edge").astype(np.float32) / 255)
    size, terms = window.shape[::-1], matrix[:2].ravel().tolist()
    return np.asarray(image.transform(size, Image.Transform.AFFINE, terms, Image.Resampling.BICUBIC))


def _from_here(band: Pixels, rng: np.random.Generator) -> Pixels:
    return _noisy(_sharpened(_shaded(band, rng, 0.05), rng, 0.8), rng, 0.012)


def _from_elsewhere(band: Pixels, rng: np.random.Generator) -> Pixels:
    """Another exposure, processing, window, resolution and compression, in the order in which a film meets them."""
    band = stretch(_shaded(band, rng, 0.1), 0.1)
    if rng.random() < 0.6:
        gamma = math.exp(rng.normal(0, 0.5))
        band = band**gamma if rng.random() < 0.5 else 1 - (1 - band) ** gamma
    band = _sharpened(_noisy(band, rng, 0.03), rng, 2.0)
    if rng.random() < 0.2:
        band = locally_equalised(stretch(band, 0.1), rng)
    if rng.random() < 0.3:
        band = np.clip(band, *np.percentile(band[::3, ::3], [16 * rng.random() ** 2, 100 - 25 * rng.random() ** 2]))
    if rng.random() < 0.12:
        band = _cut(band, rng)
    image = Image.fromarray(np.rint(stretch(band, 0.0) * rng.uniform(120, 255)).astype(np.uint8))
    if rng.random() < 0.6:
        share = (_COARSEST_ACROSS_PX / _BAND_ACROSS_PX) ** rng.uniform(0.2, 1)
        method = Image.Resampling[rng.choice(["BOX", "BILINEAR", "BICUBIC", "LANCZOS"])]
        image = image.resize((round(share * BAND.columns), round(share * BAND.rows)), method)
    if rng.random() < 0.4:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(rng.integers(45, 95)))
        image = Image.open(file)
    return np.asarray(image.convert("F").resize(BAND.shape[::-1], Image.Resampling.BILINEAR))


def _shaded(band: Pixels, rng: np.random.Generator, most: float) -> Pixels:
    """Uneven brightness, as from soft tissue or the tube's heel."""
    field = Image.fromarray(rng.standard_normal((3, 5), np.float32))
    return band + np.float32(rng.uniform(0, most)) * np.asarray(field.resize(band.shape[::-1]))


def _sharpened(band: Pixels, rng: np.random.Generator, most: float) -> Pixels:
    """Edge enhancement at a scale from 1 to 10 mm, or a little smoothing, on two films in five."""
    if rng.random() > 0.4:
        return band
    detail = band - ndimage.uniform_filter(band, 2 * int(13 ** rng.random()) + 1)
    return band + np.float32(rng.uniform(-0.25, 1) * most) * detail


def _noisy(band: Pixels, rng: np.random.Generator, most: float) -> Pixels:
    return band + np.float32(most * rng.random() ** 2) * rng.standard_normal(band.shape, np.float32)


def _cut(band: Pixels, rng: np.random.Generator) -> Pixels:
    """A picture that ends just beside the joint, with or without a blank border."""
    axis = int(rng.integers(2))
    lines = np.moveaxis(band.copy(), axis, 0)
    count = int(rng.integers(1, 18))
    outside, edge = (slice(count), count) if rng.random() < 0.5 else (slice(-count, None), -count)
    lines[outside] = lines[edge] if rng.random() < 0.5 else rng.choice([band.min(), band.min(), band.max()])
    return np.moveaxis(lines, 0, axis)
