"""What else is on a film: its edges, a collimator's shadow, markers, seams, grids, rulers and drawings.

Those that are given the `poses` of the structures in an image hide none of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ...core.geometry import Floats, Pose, transform
from ...core.sampling import Pixels
from .appearance import in_unit_range, log_uniform

Clutter = Callable[[Pixels, np.random.Generator, Sequence[Pose]], Pixels]

_MARKERS = ("R", "L", "R", "L", "RT", "LT", "AP", "PA", "D", "G", "10", "WB\nR", "STANDING", "")
_CAPTIONS = ("4.2 mm", "3.87mm", "A", "1", "2: 0.51 cm", "JSW", "MEDIAL", "87.3°", "R", "L", "d=5,6", "WB")
_SUPERSAMPLING = 2

_font = cache(ImageFont.load_default)


def cluttered(
    pixels: Pixels, rng: np.random.Generator, poses: Sequence[Pose], shares: Iterable[tuple[Clutter, float]]
) -> Pixels:
    """An image with each kind of clutter in its share of the draws."""
    for clutter, share in shares:
        if rng.random() < share:
            pixels = clutter(pixels, rng, poses)
    return pixels


def _covers(low: np.ndarray, high: np.ndarray, poses: Sequence[Pose], clearance: float) -> bool:
    return any(
        ((low - clearance * p.width < (p.x, p.y)) & (high + clearance * p.width > (p.x, p.y))).all() for p in poses
    )


def _shown(pixels: np.ndarray, rng: np.random.Generator, poses: Sequence[Pose]) -> list[Pose]:
    """The poses in a window, or else a made-up one: clutter that only structures get would give them away."""
    size = len(pixels)
    inside = [pose for pose in poses if min(pose.x, pose.y) >= 0 and max(pose.x, pose.y) < size]
    if inside:
        return inside
    x, y = size * rng.uniform(0.3, 0.7, 2)
    return [Pose(x, y, size * rng.uniform(0.2, 0.7))]


def _cut(pixels: Pixels, axis: int, first: int, last: int, fill: float | None) -> Pixels:
    """Keep the rows (axis 0) or columns from `first` to `last`. The rest get `fill`, or else continue the edge."""
    lines = np.arange(pixels.shape[axis])
    kept = lines.clip(first, last)
    pixels = pixels.take(kept, axis=axis)
    if fill is not None:
        np.moveaxis(pixels, axis, 0)[kept != lines] = fill
    return pixels


def with_border(pixels: Pixels, rng: np.random.Generator, poses: Sequence[Pose]) -> Pixels:
    """End the film on one side, or cover that side with a dark or bright band."""
    size = pixels.shape[axis := 1 - int(rng.integers(2))]
    edge, before = int(rng.integers(4, size - 4)), rng.random() < 0.5
    low, high = np.full(2, -size), np.full(2, 2 * size)
    (high if before else low)[1 - axis] = edge
    if _covers(low, high, poses, 0.15):
        return pixels
    fill = rng.choice([0.0, rng.uniform(0.8, 2.0)]) if rng.random() < 0.5 else None
    return _cut(pixels, axis, edge if before else 0, size if before else edge, fill)


def in_band(pixels: Pixels, rng: np.random.Generator, poses: Sequence[Pose]) -> Pixels:
    """Cut the film down to a band through its structures, a strip along them, or a box round them.

    Outside is the edge continued, as detection continues it, or padding or collimation of any brightness.
    """
    shown = _shown(pixels, rng, poses)
    kind, along = rng.random(), int(abs(math.cos(shown[0].angle)) < 0.7)
    cuts = [(along, rng.uniform(0.22, 0.7, 2))] if kind < 0.75 else []
    if kind > 0.25:
        cuts.append((1 - along, 0.48 + rng.exponential(0.2, 2)))
    fill = rng.choice([0.0, rng.uniform(0.8, 1.3), rng.uniform(1.3, 4)]) if rng.random() < 0.4 else None
    for axis, reach in cuts:
        centres = [(pose.y, pose.x)[axis] for pose in shown]
        ends = min(centres) - reach[0] * shown[0].width, max(centres) + reach[1] * shown[0].width
        first, last = np.clip(ends, 0, pixels.shape[axis] - 1).astype(int)
        pixels = _cut(pixels, axis, first, last, fill)
    return pixels


def with_edge_hidden(pixels: Pixels, rng: np.random.Generator, shares: tuple[float, float] = (0.05, 0.35)) -> Pixels:
    """Cover between these `shares` of an image along one edge, mostly a side, as a collimator or a shield does."""
    size = pixels.shape[axis := int(rng.choice([0, 1, 1, 1]))]
    length = round(size * rng.uniform(*shares))
    first, last = (length, size) if rng.random() < 0.5 else (0, size - length - 1)
    return _cut(in_unit_range(pixels), axis, first, last, rng.choice([0.0, rng.random(), 1.3]))


def with_middle_hidden(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Cover most of a square image with a box of any brightness."""
    pixels, size = in_unit_range(pixels), len(pixels)
    top, bottom, left, right = (rng.uniform(-0.25, 0.25, 4).clip(0) * size).astype(int)
    pixels[top : size - bottom, left : size - right] = rng.uniform(-0.5, 2)
    return pixels


def with_marker(pixels: np.ndarray, rng: np.random.Generator, poses: Sequence[Pose]) -> np.ndarray:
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
    draw.text(tuple(centre), str(rng.choice(_MARKERS)), ink, font, anchor="mm", stroke_width=int(radius // 12))
    cover = np.asarray(canvas.rotate(rng.normal(0, 25), center=tuple(centre)), np.float32) / 255
    return pixels + cover * (np.float32(rng.uniform(0.6, 1.6)) - pixels)


def with_drawing(pixels: Pixels, rng: np.random.Generator, top: complex, bottom: complex) -> Pixels:
    """Add a viewer's tangent, caliper, arrow, ellipse or text, in white, black or the grey of a colour.

    It is drawn at a joint space that reaches from `top` to `bottom`, each a pixel's x + iy.
    """
    canvas = Image.new("L", (pixels.shape[1] * _SUPERSAMPLING, pixels.shape[0] * _SUPERSAMPLING))
    draw, width = ImageDraw.Draw(canvas), int(rng.choice([1, 2, 2, 3, 4, 6]))

    def line(start: complex, end: complex) -> None:
        draw.line([(_SUPERSAMPLING * p.real, _SUPERSAMPLING * p.imag) for p in (start, end)], 255, width)

    point = rng.choice([top, bottom, (top + bottom) / 2]) + 1j * rng.normal(0, 3)
    kind = rng.choice(["tangent", "tangent", "tangent", "line", "caliper", "arrow", "ellipse", "text"])
    direction = np.exp(1j * (rng.normal(0, 0.07) if kind == "tangent" else rng.uniform(0, 2 * np.pi)))
    if kind in ("tangent", "line"):
        start, end = (-130, 130) if rng.random() < 0.7 else (-rng.uniform(15, 60), rng.uniform(15, 60))
        period = rng.uniform(4, 14) if rng.random() < 0.2 else 500
        for dash in np.arange(start, end, period):
            line(point + direction * dash, point + direction * min(dash + 0.6 * period, end))
    elif kind == "caliper":
        line(top, bottom)
        half, arms = rng.uniform(2, 12), ([1], [1, 1j], [0.7 + 0.7j, 0.7 - 0.7j])[rng.integers(3)]
        for tip in (top, bottom):
            for arm in arms:
                line(tip - half * arm, tip + half * arm)
    elif kind == "arrow":
        line(point, point + direction * rng.uniform(25, 80))
        head = point + direction * rng.uniform(6, 16) * np.array([0, 1 + 0.45j, 1 - 0.45j])
        draw.polygon([(_SUPERSAMPLING * p.real, _SUPERSAMPLING * p.imag) for p in head], 255)
    elif kind == "ellipse":
        radii = rng.uniform(10, 50, 2)
        centre = np.array([point.real, point.imag]) + radii * (direction.real, direction.imag)
        draw.ellipse((_SUPERSAMPLING * np.append(centre - radii, centre + radii)).tolist(), None, 255, width)
    if kind == "text" or rng.random() < 0.15:
        place = (_SUPERSAMPLING * point.real, _SUPERSAMPLING * point.imag)
        draw.text(place, str(rng.choice(_CAPTIONS)), 255, _font(int(rng.integers(14, 48))), anchor="mm")
    ink = np.asarray(canvas.reduce(_SUPERSAMPLING), np.float32) / 255
    if width > 1 and rng.random() < 0.4:
        # Drawn on the film's own pixels without smoothing, a sloping line has steps.
        ink = (ink > 0.45).astype(np.float32)
    grey = rng.choice([rng.uniform(1, 2), rng.uniform(0.9, 1.3), rng.uniform(-1.2, 0), rng.uniform(0, 1)])
    return pixels + ndimage.gaussian_filter(ink, rng.uniform(0.45, 0.9)) * (np.float32(grey) - pixels)


def drawn_on(pixels: Pixels, rng: np.random.Generator, poses: Sequence[Pose]) -> Pixels:
    """Add up to three drawings, mostly over the first structure."""
    pose = _shown(pixels, rng, poses)[0]
    for x, y in transform(pose.unit_to_image, rng.normal(0, (0.3, 0.2), (rng.integers(1, 4), 2))):
        pixels = with_drawing(pixels, rng, complex(x, y), complex(x, y + 0.08 * pose.width))
    return pixels


def _contrast(pixels: Pixels) -> float:
    """What clutter is measured against. It shows on an empty plate too."""
    return max(float(pixels.std()), 0.05)


def with_seam(pixels: Pixels, rng: np.random.Generator, line: Floats, shift_px: Sequence[float] = (0, 0)) -> Pixels:
    """Join two exposures, which differ in brightness and may overlap in a band, at the row `line` of each column.

    The lower one is out of place by `shift_px`: down, and to the right.
    """
    depth, lower = np.arange(len(pixels))[:, None] - line, ndimage.shift(pixels, shift_px, order=0, mode="nearest")
    step, overlap = _contrast(pixels) * rng.normal(0, (1.0, 0.8))
    lower = (
        lower + rng.uniform(-0.4, 0.4) * (lower - lower.mean()) + step + overlap * (depth < log_uniform(rng, 0.1, 16))
    )
    return (pixels + np.clip(0.5 + depth / rng.uniform(1, 2.5), 0, 1) * (lower - pixels)).astype(np.float32)


def with_grid(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Add a cassette's grid of thin wires."""
    y, x = np.ogrid[: len(pixels), : pixels.shape[1]]
    period, slope, breadth = rng.uniform(8, 45), rng.normal(0, 0.07), rng.uniform(0.6, 1.3)
    strength = _contrast(pixels) * log_uniform(rng, 0.1, 2)
    for lines in (x + slope * y, y - slope * x):
        distance = np.abs((lines + rng.uniform(0, period)) % period - period / 2)
        pixels = pixels + strength * (1 - distance / breadth).clip(0, 1)
    return pixels.astype(np.float32)


def with_ruler(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Add a lead ruler with its ticks and numbers, anywhere across the image."""
    canvas = Image.new("L", pixels.shape[::-1])
    draw, left, breadth = ImageDraw.Draw(canvas), int(rng.integers(pixels.shape[1])), int(rng.integers(4, 20))
    draw.rectangle((left, 0, left + breadth, len(pixels)), int(rng.integers(70)))
    for number, row in enumerate(range(0, len(pixels), int(rng.integers(3, 9)))):
        draw.line((left, row, left + breadth * (0.3 if number % 2 else 0.6), row), 255)
        if number % 4 == 0 and breadth > 10:
            draw.text((left + breadth * 0.5, row), str(rng.integers(10, 99)), 255)
    cover = np.asarray(canvas.rotate(rng.normal(0, 4), Image.Resampling.BILINEAR), np.float32) / 255
    return (pixels + cover * _contrast(pixels) * log_uniform(rng, 0.5, 4)).astype(np.float32)


def as_stitched(pixels: Pixels, rng: np.random.Generator, poses: Sequence[Pose] = ()) -> Pixels:
    """Add some of what long-leg films have: a grid, a ruler and a seam."""
    pixels = with_grid(pixels, rng) if rng.random() < 0.6 else pixels
    pixels = with_ruler(pixels, rng) if rng.random() < 0.35 else pixels
    return with_seam(pixels, rng, rng.uniform(0, len(pixels), 1)) if rng.random() < 0.45 else pixels


def harshly_toned(pixels: np.ndarray, rng: np.random.Generator, poses: Sequence[Pose]) -> np.ndarray:
    """Equalise the film, or clip it as a narrow window does. Most of the first structure keeps its detail."""
    pose = _shown(pixels, rng, poses)[0]
    left, top = (max(0, int(centre - pose.width / 2)) for centre in (pose.x, pose.y))
    structure = pixels[top : top + math.ceil(pose.width), left : left + math.ceil(pose.width)]
    if rng.random() < 0.45:
        return pixels.clip(*np.quantile(structure, [rng.uniform(0, 0.1), rng.uniform(0.6, 0.95)]).astype(np.float32))
    ordered = np.sort((pixels if rng.random() < 0.6 else structure)[::2, ::2], axis=None)
    ranks = np.searchsorted(ordered, pixels).astype(np.float32) / len(ordered)
    return pixels + rng.uniform(0.6, 1) * (ranks - pixels)
