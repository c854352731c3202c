"""Films as hospitals leave them, made from clean ones, for altered_films.py and the tests.

They are made on the film's own pixels and share no code with the training's, which are made on the network's views.
Each takes 8-bit pixels with bright bone, the clean film's knee, and a random generator.
"""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, signal

from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.measurement.measure import measuring_lines_px

# White, black, and the greys of yellow, green and red.
_INKS = (255, 255, 0, 226, 150, 76)


def _drawn(pixels: np.ndarray, rng: np.random.Generator, paint: Callable) -> np.ndarray:
    # Pillow would draw on the array itself.
    image = Image.fromarray(pixels.copy())
    paint(ImageDraw.Draw(image), int(rng.choice(_INKS)), int(rng.integers(1, 4)))
    if rng.random() < 0.3:
        image.save(buffer := io.BytesIO(), "JPEG", quality=85)
        image = Image.open(buffer)
    return np.asarray(image)


def line(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """A line along the condyles, the plateau or the gap."""
    lines, share = measuring_lines_px(knee), rng.choice([0, 1, 1, rng.random()])
    medial, lateral = ((1 - share) * lines[name][0] + share * lines[name][1] for name in ("jsw_x200", "jsw_x800"))
    ends = np.array([1.4 * medial - 0.4 * lateral, 1.4 * lateral - 0.4 * medial]) + rng.normal(0, 2, (2, 2))
    return _drawn(pixels, rng, lambda draw, ink, width: draw.line(ends.ravel().tolist(), ink, width))


def caliper(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """A viewer's ruler across the gap, with ticks at its ends."""
    ends = measuring_lines_px(knee)[rng.choice(["jsw_x250", "jsw_min_medial", "jsw_x800"])] + rng.normal(0, 1, (2, 2))
    tick = np.array([(-1, 0), (1, 0)]) * rng.uniform(4, 12)
    strokes = [stroke.ravel().tolist() for stroke in (ends, ends[0] + tick, ends[1] + tick)]
    return _drawn(pixels, rng, lambda draw, ink, width: [draw.line(stroke, ink, width) for stroke in strokes])


def arrow(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """An arrow that points into the medial gap."""
    tip, way = measuring_lines_px(knee)["jsw_x250"].mean(axis=0) @ (1, 1j), np.exp(2j * np.pi * rng.random())
    points = [(z.real, z.imag) for z in tip + way * np.array([70, 0, 14 + 7j, 0, 14 - 7j])]
    return _drawn(pixels, rng, lambda draw, ink, width: draw.line(points, ink, width))


def text(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """A measurement, written over the medial gap."""
    place = tuple(measuring_lines_px(knee)["jsw_x225"].mean(axis=0) + rng.normal(0, 5, 2))
    words, font = f"{rng.uniform(1, 9):.1f} mm", ImageFont.load_default(int(rng.integers(10, 22)))
    return _drawn(pixels, rng, lambda draw, ink, _: draw.text(place, words, ink, font, "mm"))


def clipped(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """The brightest 15 to 30 % turned white."""
    low, high = np.percentile(pixels, [1, rng.uniform(70, 85)])
    return np.rint(255 * np.clip((pixels - low) / (high - low), 0, 1)).astype(np.uint8)


def motion(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """1.5 to 3 mm of motion, along the leg in half of the films and in any direction in the others."""
    angle = rng.choice([0, rng.uniform(0, np.pi)])
    steps = np.linspace(-0.5, 0.5, 99) * rng.uniform(1.5, 3) / knee.spacing.x_mm
    kernel, *_ = np.histogram2d(steps * np.cos(angle), steps * np.sin(angle), [np.arange(-10.5, 11)] * 2)
    padded = np.pad(pixels, 10, "edge")
    return np.rint(signal.fftconvolve(padded, kernel / kernel.sum(), "valid")).astype(np.uint8)


def seam(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """Two exposures joined within the gap. They differ by 3 to 20 % in brightness, and half by up to 2 mm in place."""
    top, bottom = np.sort(measuring_lines_px(knee)["jsw_x250"][:, 1])
    row = round(rng.uniform(top - 3, bottom + 3))
    shift = np.rint(rng.uniform(-2, 2, 2) / knee.spacing.x_mm * (rng.random() < 0.5))
    lower = ndimage.shift(pixels, shift, order=0, mode="nearest") * (1 + rng.choice([-1, 1]) * rng.uniform(0.03, 0.2))
    joined = np.vstack([pixels[:row], lower[row:]])
    return np.rint(joined * 255 / max(joined.max(), 255)).astype(np.uint8)


def equalised(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation, with 3 to 8 tiles a side and a limit of 2 to 5."""
    tiles, limit = rng.integers(3, 9), rng.uniform(2, 5) / 256
    tables = np.zeros((tiles, tiles, 256))
    for i, band in enumerate(np.array_split(pixels, tiles)):
        for j, tile in enumerate(np.array_split(band, tiles, axis=1)):
            shares = np.minimum(np.bincount(tile.ravel(), minlength=256) / tile.size, limit)
            tables[i, j] = 255 * np.cumsum(shares + (1 - shares.sum()) / 256)
    places = [index * tiles / size - 0.5 for index, size in zip(np.indices(pixels.shape), pixels.shape, strict=True)]
    return np.rint(ndimage.map_coordinates(tables, [*places, pixels], order=1, mode="nearest")).astype(np.uint8)


def display_curve(pixels: np.ndarray, knee: Knee, rng: np.random.Generator) -> np.ndarray:
    """A gamma of 0.4 to 2.5, or a sigmoid round the middle of the film's greys."""
    grey = (pixels - pixels.min()) / np.ptp(pixels)
    if rng.random() < 0.5:
        grey = grey ** (2.5 ** rng.uniform(-1, 1))
    else:
        grey = np.tanh(rng.uniform(2, 5) * (grey - np.percentile(grey, rng.uniform(35, 65))))
    return np.rint(255 * (grey - grey.min()) / np.ptp(grey)).astype(np.uint8)


ALTERATIONS = (line, caliper, arrow, text, clipped, motion, seam, equalised, display_curve)
