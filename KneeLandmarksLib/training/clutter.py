"""What else is on a film: its edges, a collimator's shadow, markers, seams and drawings. None hides a structure."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.geometry import Pose, transform

_TEXTS = ("R", "L", "R", "L", "RT", "LT", "AP", "PA", "D", "G", "10", "WB\nR", "STANDING", "")
_SUPERSAMPLING = 2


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


def _shown(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> list[Pose]:
    """The poses in a window, or else a made-up one: clutter that only structures get would give them away."""
    size = len(pixels)
    inside = [pose for pose in poses if min(pose.x, pose.y) >= 0 and max(pose.x, pose.y) < size]
    if inside:
        return inside
    x, y = size * rng.uniform(0.3, 0.7, 2)
    return [Pose(x, y, size * rng.uniform(0.2, 0.7))]


def in_band(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """Cut the film down to a band through its structures, a strip along them, or a box round them.

    Outside is the edge continued, as detection continues it, or padding or collimation of any brightness.
    """
    shown = _shown(pixels, poses, rng)
    lines, kind, along = np.arange(len(pixels)), rng.random(), int(abs(math.cos(shown[0].angle)) < 0.7)
    cuts = [(along, rng.uniform(0.22, 0.7, 2))] if kind < 0.75 else []
    if kind > 0.25:
        cuts.append((1 - along, 0.48 + rng.exponential(0.2, 2)))
    fill = rng.choice([0.0, rng.uniform(0.8, 1.3), rng.uniform(1.3, 4)]) if rng.random() < 0.4 else None
    for axis, reach in cuts:
        centres = [(pose.y, pose.x)[axis] for pose in shown]
        ends = min(centres) - reach[0] * shown[0].width, max(centres) + reach[1] * shown[0].width
        low, high = np.clip(ends, 0, len(pixels) - 1).astype(int)
        kept = np.clip(lines, low, high)
        pixels = pixels.take(kept, axis=axis)
        if fill is not None:
            np.moveaxis(pixels, axis, 0)[kept != lines] = fill
    return pixels


def with_drawing(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """Add what a reader draws: lines, circles and text, mostly over the first structure."""
    pose = _shown(pixels, poses, rng)[0]
    canvas = Image.new("L", (_SUPERSAMPLING * pixels.shape[1], _SUPERSAMPLING * pixels.shape[0]))
    draw, width = ImageDraw.Draw(canvas), _SUPERSAMPLING * pose.width
    for _ in range(rng.integers(1, 5)):
        centre = _SUPERSAMPLING * transform(pose.unit_to_image, rng.normal(0, (0.3, 0.2)))
        kind, pen = rng.random(), int(rng.integers(1, 4))
        if kind < 0.6:
            angle = pose.angle + rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)]) + rng.normal(0, 0.08)
            reach = width * 0.1 * 30 ** rng.random() * np.array([math.cos(angle), math.sin(angle)])
            draw.line([*(centre - reach), *(centre + reach)], 255, pen)
        elif kind < 0.7:
            draw.circle(tuple(centre), width * rng.uniform(0.1, 0.6), outline=255, width=pen)
        else:
            font = ImageFont.load_default(max(6.0, width * rng.uniform(0.06, 0.2)))
            draw.text(tuple(centre), f"{rng.uniform(0, 180):.1f} mm", 255, font, anchor="mm")
    cover = np.asarray(canvas.reduce(_SUPERSAMPLING), np.float32) / 255
    return pixels + cover * (np.float32(rng.uniform(0.9, 1.5) if rng.random() < 0.8 else 0) - pixels)


def as_stitched(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """Add what long-leg films have: a seam with a step in brightness, a grid of thin wires, and a ruler."""
    size, pixels = len(pixels), pixels.copy()
    if rng.random() < 0.6:
        row = int(rng.integers(size))
        pixels[row:] = pixels[row:] * rng.uniform(0.6, 1.4) + rng.normal(0, 0.1)
        pixels[row : row + int(rng.integers(0, 4))] += rng.normal(0, 0.25)
    if rng.random() < 0.5:
        period, strength = rng.uniform(8, 45), rng.uniform(0.05, 0.5)
        for axis in (0, 1):
            offsets = np.abs((np.arange(size) + rng.uniform(0, period)) % period - period / 2)
            pixels += np.expand_dims(strength * np.clip(1 - offsets, 0, 1), axis).astype(np.float32)
    if rng.random() < 0.4:
        column, breadth, strength = int(rng.integers(size)), int(rng.integers(2, 14)), rng.uniform(0.1, 0.7)
        pixels[:, column : column + breadth] += strength * rng.uniform(0, 0.5)
        pixels[:: rng.integers(3, 9), column : column + breadth] += strength
    return pixels


def harshly_toned(pixels: np.ndarray, poses: Sequence[Pose], rng: np.random.Generator) -> np.ndarray:
    """Equalise the film, or clip it as a narrow window does. Most of the first structure keeps its detail."""
    pose = _shown(pixels, poses, rng)[0]
    left, top = (max(0, int(centre - pose.width / 2)) for centre in (pose.x, pose.y))
    structure = pixels[top : top + math.ceil(pose.width), left : left + math.ceil(pose.width)]
    if rng.random() < 0.45:
        return pixels.clip(*np.quantile(structure, [rng.uniform(0, 0.1), rng.uniform(0.6, 0.95)]).astype(np.float32))
    ordered = np.sort((pixels if rng.random() < 0.6 else structure)[::2, ::2], axis=None)
    ranks = np.searchsorted(ordered, pixels).astype(np.float32) / len(ordered)
    return pixels + rng.uniform(0.6, 1) * (ranks - pixels)
