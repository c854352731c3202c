"""What else is on a film: its own edges, a collimator's shadow, and markers. None hides a structure's centre."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.geometry import Pose

_TEXTS = ("R", "L", "R", "L", "RT", "LT", "AP", "PA", "D", "G", "10", "WB\nR", "STANDING", "")


def _covers(low: np.ndarray, high: np.ndarray, poses: Sequence[Pose], clearance: float) -> bool:
    return any(
        ((low - clearance * p.width < (p.x, p.y)) & (high + clearance * p.width > (p.x, p.y))).all() for p in poses
    )


def with_border(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """End the film on one side of a square window, or cover that side with a dark or bright band."""
    size, axis = len(pixels), int(rng.integers(2))
    edge, before = int(rng.integers(4, size - 4)), rng.random() < 0.5
    low, high = np.full(2, -size), np.full(2, 2 * size)
    (high if before else low)[axis] = edge
    if _covers(low, high, poses, 0.15):
        return pixels
    lines = np.arange(size)
    kept = np.maximum(lines, edge) if before else np.minimum(lines, edge)
    pixels = pixels.take(kept, axis=1 - axis)
    if rng.random() < 0.5:
        np.moveaxis(pixels, 1 - axis, 0)[kept != lines] = rng.choice([0.0, rng.uniform(0.8, 2.0)])
    return pixels


def with_marker(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """Add lead letters, perhaps cut out of a plate or a disc. They are flat and dense, as an implant is."""
    radius = 4 * 9 ** rng.random()
    centre = rng.uniform(0.1, 0.9, 2) * len(pixels)
    if _covers(centre - radius, centre + radius, poses, 0.5):
        return pixels
    canvas = Image.new("L", pixels.shape[::-1])
    draw, box = ImageDraw.Draw(canvas), [*(centre - radius * rng.uniform(0.6, 1, 2)), *(centre + radius)]
    backing = rng.choice(["none", "plate", "disc"])
    if backing != "none":
        (draw.rectangle if backing == "plate" else draw.ellipse)(box, fill=255)
    font, ink = ImageFont.load_default(1.5 * radius), 255 if backing == "none" else 0
    draw.text(tuple(centre), str(rng.choice(_TEXTS)), ink, font, anchor="mm", stroke_width=int(radius // 12))
    cover = np.asarray(canvas.rotate(rng.normal(0, 25), center=tuple(centre)), np.float32) / 255
    return pixels + cover * (np.float32(rng.uniform(0.6, 1.6)) - pixels)
