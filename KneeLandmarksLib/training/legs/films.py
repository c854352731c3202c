"""Makes a hip or an ankle of an ordinary film look as it does on a long-leg film. Views are floats of about 0 to 1."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ...examinations.leg.network import PIXELS_PER_PLATEAU


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _grid(view: Pixels) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(view.shape[1], dtype=np.float32)[None], np.arange(view.shape[0], dtype=np.float32)[:, None]


def under_soft_tissue(view: Pixels, rng: np.random.Generator) -> Pixels:
    """Fade the bone toward one side, and add a belly's slope and fold, and the noise of too small a dose."""
    x, y = _grid(view)
    smooth = ndimage.uniform_filter(ndimage.uniform_filter(view, 17), 17)
    detail = view - smooth
    if rng.random() < 0.5:
        detail = ndimage.gaussian_filter(detail, rng.uniform(0.3, 1.3))
    towards = rng.normal(0.6, 0.8)
    thickness = (np.sin(towards) * (x - x.mean()) - np.cos(towards) * (y - y.mean())) / len(view) + 0.5
    contrast, unit = _log_uniform(rng, 0.25, 1.2), float(detail.std())
    faded = detail * contrast * np.exp(-rng.uniform(0, 1.4) * thickness.clip(0, 1))
    view = smooth * rng.uniform(0.4, 1) + faded + rng.uniform(0, 5) * unit * thickness
    for _ in range(rng.integers(3)):
        offset = x - rng.uniform(0, view.shape[1])
        fold = y - rng.uniform(0, len(view)) - rng.normal(0, 0.4) * offset + rng.uniform(0, 0.008) * offset**2
        view = view - rng.uniform(0, 1.5) * unit * np.tanh(fold / _log_uniform(rng, 1, 10))
    noise = ndimage.gaussian_filter(rng.standard_normal(view.shape, np.float32), rng.uniform(0, 0.9))
    return (view + noise / noise.std() * faded.std() * _log_uniform(rng, 0.08, 1.0)).astype(np.float32)


def with_seam(view: Pixels, rng: np.random.Generator) -> Pixels:
    """A step in brightness where two exposures meet, perhaps with a band in which they overlap."""
    view, row, spread = view.copy(), int(rng.integers(len(view))), float(view.std())
    mean = view[row:].mean()
    view[row:] = mean + (view[row:] - mean) * rng.uniform(0.6, 1.5) + rng.normal(0, 1.2) * spread
    view[row : row + int(_log_uniform(rng, 0.5, 16))] += rng.normal(0, 0.8) * spread
    return view


def with_grid(view: Pixels, rng: np.random.Generator) -> Pixels:
    """The cassette's grid of thin wires, 2 to 6 cm apart."""
    x, y = _grid(view)
    period, slope, breadth = rng.uniform(15, 45), rng.normal(0, 0.07), rng.uniform(0.6, 1.3)
    strength = float(view.std()) * _log_uniform(rng, 0.1, 1.5)
    for lines in (x + slope * y, y - slope * x):
        distance = np.abs((lines + rng.uniform(0, period)) % period - period / 2)
        view = view + np.float32(strength) * (1 - distance / breadth).clip(0, 1).astype(np.float32)
    return view


def with_ruler(view: Pixels, rng: np.random.Generator) -> Pixels:
    """A lead ruler with its ticks and numbers, anywhere across the view."""
    canvas = Image.new("L", view.shape[::-1])
    draw, left, breadth = ImageDraw.Draw(canvas), int(rng.integers(view.shape[1])), int(rng.integers(4, 20))
    draw.rectangle((left, 0, left + breadth, len(view)), int(rng.integers(70)))
    for number, row in enumerate(range(0, len(view), int(rng.integers(3, 9)))):
        draw.line((left, row, left + breadth * (0.3 if number % 2 else 0.6), row), 255)
        if number % 4 == 0 and breadth > 10:
            draw.text((left + breadth * 0.5, row), str(rng.integers(10, 99)), 255)
    cover = np.asarray(canvas.rotate(rng.normal(0, 4), Image.Resampling.BILINEAR), np.float32) / 255
    return (view + cover * float(view.std()) * _log_uniform(rng, 0.5, 4)).astype(np.float32)


def with_shield(view: Pixels, centre: Floats, medial: float, rng: np.random.Generator) -> Pixels:
    """A round gonad shield, or a calibration ball, on the `medial` side (1 or -1 in x) of a hip at `centre`."""
    x, y = _grid(view)
    radius, towards = PIXELS_PER_PLATEAU * _log_uniform(rng, 0.17, 1.0), rng.normal(0.1, 0.7)
    # Its edge may cover half of the head.
    reach = radius + PIXELS_PER_PLATEAU * rng.uniform(0.05, 0.8)
    distance = np.hypot(x - centre[0] - medial * reach * np.cos(towards), y - centre[1] - reach * np.sin(towards))
    cover = ((radius - distance) / rng.uniform(1, 5) + 0.5).clip(0, 1) * rng.uniform(0.8, 1)
    level = np.percentile(view[::4, ::4], 98) + view.std() * _log_uniform(rng, 0.2, 5)
    return (view + cover * (level - view)).astype(np.float32)


def ended(view: Pixels, row: float, towards: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
    """End the exposure at a row, and give the pixels that are still in the image. `towards` is 1 if it ends below.

    Beyond a collimator the film is bright, with a ghost of the limb. A shaft that runs into it looks like an ankle.
    """
    x, y = _grid(view)
    beyond = towards * (y - row + rng.normal(0, 0.05) * (x - x.mean()))
    cover = (0.5 + beyond / _log_uniform(rng, 1, 12)).clip(0, 1)
    ghost = ndimage.uniform_filter(view, int(rng.integers(10, 25)))
    if rng.random() < 0.2:
        outside = np.zeros_like(view)
    else:
        outside = (
            rng.uniform(0, 1) * (ghost - ghost.mean()) + np.percentile(view, 95) + rng.uniform(-0.5, 4) * view.std()
        )
    return (view + cover * (outside - view)).astype(np.float32), beyond < _log_uniform(rng, 1, 150)


def as_stored(view: Pixels, rng: np.random.Generator) -> Pixels:
    """Through a display curve, into what a whole leg leaves of 8 bits for one joint, and perhaps into a JPEG."""
    view = (view - view.min()) / (np.ptp(view) + 1e-6)
    gamma = float(np.exp(rng.normal(0, 0.4)))
    view = view**gamma if rng.random() < 0.5 else 1 - (1 - view) ** gamma
    if rng.random() < 0.1:
        view = np.minimum(view, np.quantile(view[::4, ::4], rng.uniform(0.75, 1)))
    if rng.random() < 0.25:
        view = view + rng.uniform(0, 2) * (view - ndimage.uniform_filter(view, int(rng.integers(3, 16))))
    greys = np.rint(20 + view * _log_uniform(rng, 22, 240)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        file = io.BytesIO()
        Image.fromarray(greys).save(file, "JPEG", quality=int(rng.integers(65, 96)))
        greys = np.asarray(Image.open(file))
    return greys.astype(np.float32) / 255


def cut(view: Pixels, centre: Floats, rng: np.random.Generator) -> tuple[Pixels, np.ndarray, np.ndarray]:
    """End the film near `centre` on some sides, at times behind a black or white border.

    Gives the view, which of its pixels are in the image, and which of those are exposed.
    """
    x, y = _grid(view)
    slope = rng.normal(0, 0.08)
    across, down = x - centre[0] + slope * (y - centre[1]), y - centre[1] - slope * (x - centre[0])
    inside, exposed = np.ones(view.shape, bool), np.ones(view.shape, bool)
    for distance, chance in ((across, 0.35), (-across, 0.35), (down, 0.15), (-down, 0.15)):
        if rng.random() < chance:
            edge = PIXELS_PER_PLATEAU * (rng.uniform(-0.3, 0.3) if rng.random() < 0.08 else rng.uniform(0.25, 1.3))
            exposed &= distance < edge
            inside &= distance < edge + (_log_uniform(rng, 1, 150) if rng.random() < 0.6 else 0)
    return np.where(exposed, view, np.float32(rng.random() < 0.15)), inside, exposed
