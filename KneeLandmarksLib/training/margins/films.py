"""What hospitals do to a film: processing that the network must see through, and faults that it must name."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ...core.sampling import Pixels
from .samples import BEARING, ROW_MM, Sample, filled

_SUPERSAMPLING = 2
_TEXTS = ("4.2 mm", "3.87mm", "A", "1", "2: 0.51 cm", "JSW", "MEDIAL", "87.3°", "R", "L", "d=5,6", "WB")
# Motion of less than the first length is harmless, and of more than the second a fault.
_MOTION_MM = (1.0, 1.6)
# Likewise the share of a margin's contrast that a window cuts off.
_EDGE_LOST = (0.1, 0.3)
# A drawing or a seam is plain where it changes the grey by this share of the view's range.
_PLAIN_CHANGE = 0.1


def in_unit_range(view: Pixels) -> Pixels:
    """Grey values from 0 to 1."""
    return (view - view.min()) / (np.ptp(view) + np.float32(1e-6))


def equalised(view: Pixels, rng: np.random.Generator) -> Pixels:
    """Contrast-limited histogram equalisation (Zuiderveld, 1994), in up to 3 x 4 tiles that blend into each other."""
    levels, limit, tiles = np.linspace(0, 1, 33), rng.uniform(1.5, 6), int(rng.integers(1, 4))
    weights = [
        np.maximum(1 - np.abs(np.linspace(0, count - 1, size) - np.arange(count)[:, None]), 0)
        for size, count in zip(view.shape, (tiles, tiles + 1), strict=True)
    ]
    bins, result = np.minimum(view * 32, 31).astype(np.intp).ravel(), np.zeros(view.shape)
    for down in weights[0]:
        for across in weights[1]:
            weight = np.outer(down, across)
            counts = np.bincount(bins, (weight >= 0.4).ravel(), 32)
            counts = np.minimum(counts / counts.sum(), limit / 32)
            result += weight * np.interp(view, levels, np.append(0, np.cumsum(counts + (1 - counts.sum()) / 32)))
    return result.astype(np.float32)


def processed(sample: Sample, rng: np.random.Generator) -> Sample:
    """Another display curve, edge enhancement, equalisation, resolution and dose."""
    view = rng.uniform(0, 0.2) + rng.uniform(0.55, 0.8) * in_unit_range(sample.view)
    if rng.random() < 0.6:
        gamma = float(np.exp(rng.normal(0, 0.55)))
        view = view**gamma if rng.random() < 0.5 else 1 - (1 - view) ** gamma
    if rng.random() < 0.25:
        view = np.tanh((in_unit_range(view) - rng.uniform(0.15, 0.75)) * rng.uniform(1.2, 3.5))
    if rng.random() < 0.25:
        view = view + rng.uniform(-0.3, 1.3) * (view - ndimage.uniform_filter(view, 2 * rng.integers(1, 12) + 1))
    if rng.random() < 0.28:
        view = equalised(in_unit_range(view), rng)
    if rng.random() < 0.35:
        view = ndimage.gaussian_filter(view, rng.uniform(0.1, 0.26) / ROW_MM)
    view = in_unit_range(view)
    if rng.random() < 0.6:
        grain = ndimage.gaussian_filter(rng.standard_normal(view.shape, np.float32), rng.uniform(0.5, 1.0))
        view = view + 0.1 * rng.random() ** 2 * grain
    return replace(sample, view=view)


def with_window(sample: Sample, rng: np.random.Generator) -> Sample:
    """A window that turns the brightest bone white, or the gap black. It is a fault once it cuts into an edge."""
    dark, bright = (rng.uniform(0, most) * (rng.random() < chance) for most, chance in ((40, 0.35), (55, 0.85)))
    view = np.clip(sample.view, *np.percentile(sample.view[::2, ::2], [dark, 100 - bright])).astype(np.float32)
    rows, columns = np.arange(len(view))[:, None], np.arange(view.shape[1])[BEARING]
    lost = 0.0
    for curve in sample.curves[:2]:
        near = np.abs(rows - filled(curve)[columns]) < 1.2 / ROW_MM
        before, after = (np.sum(np.abs(np.gradient(v[:, columns], axis=0)) * near) for v in (sample.view, view))
        lost = max(lost, 1 - after / (before + 1e-6))
    clipped = 0.0 if lost < _EDGE_LOST[0] else 1.0 if lost > _EDGE_LOST[1] else np.nan
    view = ndimage.gaussian_filter(in_unit_range(view), rng.uniform(0.3, 0.6))
    view += 0.006 * rng.random() ** 2 * rng.standard_normal(view.shape, np.float32)
    return replace(sample, view=view, trust=sample.trust / 2, faults=sample.faults | {"clipped": clipped})


def with_motion(sample: Sample, rng: np.random.Generator) -> Sample:
    """The blur of a knee that moved up to 4 mm. Only motion across the joint is a fault."""
    length_mm, angle = rng.uniform(0.8, 4), rng.normal(0, 0.6)
    path = np.linspace(-0.5, 0.5, 41)[:, None] * length_mm / ROW_MM * np.array([np.cos(angle), np.sin(angle)])
    down, across = (np.maximum(1 - np.abs(path[:, axis, None] - np.arange(-7, 8)), 0) for axis in (0, 1))
    view = ndimage.convolve(sample.view, down.T @ across / len(path), mode="nearest")
    across_joint_mm = abs(length_mm * np.cos(angle))
    blurred = 0.0 if across_joint_mm < _MOTION_MM[0] else 1.0 if across_joint_mm > _MOTION_MM[1] else np.nan
    return replace(sample, view=view, trust=sample.trust / 2, faults=sample.faults | {"blurred": blurred})


def with_seam(sample: Sample, rng: np.random.Generator) -> Sample:
    """The join of two stitched exposures, which differ in brightness and may not line up."""
    femur, tibia = (filled(curve)[BEARING] for curve in sample.curves[:2])
    rows, columns = np.indices(sample.view.shape, np.float32)
    level = rng.uniform(femur.max() - 2 / ROW_MM, max(tibia.max(), femur.max()) + 2 / ROW_MM)
    below = np.clip(0.5 + (rows - level - rng.normal(0, 0.07) * (columns - 56)) / rng.uniform(1.2, 2.5), 0, 1)
    view = in_unit_range(sample.view)
    shift = np.rint(rng.normal(0, 1.3, 2) / ROW_MM * (rng.random(2) < 0.6))
    step = rng.choice([-1, 1]) * 0.4 * rng.random() ** 1.5
    other = ndimage.shift(view, shift, order=0, mode="nearest")
    other = other * (1 + step) + step / 2 if rng.random() < 0.5 else other + step
    mark = (np.abs(np.gradient(below, axis=0)) > 0.2) * np.abs(other - view) / _PLAIN_CHANGE
    seam = 1.0 if np.sum(mark[:, BEARING] > 1) > 60 else np.nan
    return replace(
        sample,
        view=(view + below * (other - view)).astype(np.float32),
        curves=sample.curves * np.nan if shift.any() else sample.curves,
        faults={"seam": seam},
        marks={"seam": mark},
    )


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _ink(femur: np.ndarray, tibia: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> Pixels:
    """How much of each pixel a viewer's tangent, caliper, arrow, ellipse or text covers."""
    canvas = Image.new("L", (shape[1] * _SUPERSAMPLING, shape[0] * _SUPERSAMPLING))
    draw, width = ImageDraw.Draw(canvas), int(rng.choice([1, 2, 2, 3, 4, 6]))

    def line(start: complex, end: complex) -> None:
        draw.line([(_SUPERSAMPLING * p.real, _SUPERSAMPLING * p.imag) for p in (start, end)], 255, width)

    column = int(rng.integers(BEARING.start, BEARING.stop))
    top, bottom = column + 1j * femur[column], column + 1j * tibia[column]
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
        half = rng.uniform(2, 12)
        for tip in (top, bottom):
            for arm in ([1], [1, 1j], [0.7 + 0.7j, 0.7 - 0.7j])[column % 3]:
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
        draw.text(place, str(rng.choice(_TEXTS)), 255, _font(int(rng.integers(14, 48))), anchor="mm")
    ink = np.asarray(canvas.reduce(_SUPERSAMPLING), np.float32) / 255
    if width > 1 and rng.random() < 0.4:
        # Drawn on the film's own pixels without smoothing, a sloping line has steps.
        ink = (ink > 0.45).astype(np.float32)
    return ndimage.gaussian_filter(ink, rng.uniform(0.45, 0.9))


def with_drawing(sample: Sample, rng: np.random.Generator) -> Sample:
    """Something drawn over the joint, in white, black or the grey of a colour."""
    view = in_unit_range(sample.view)
    ink = _ink(filled(sample.curves[0]), filled(sample.curves[1]), view.shape, rng)
    grey = rng.choice([rng.uniform(1, 2), rng.uniform(0.9, 1.3), rng.uniform(-1.2, 0), rng.uniform(0, 1)])
    change = (ink * (grey - view)).astype(np.float32)
    mark = np.abs(change) / _PLAIN_CHANGE
    faults = {"drawn_on": 1.0 if np.sum(mark[10:-10, BEARING] > 1) > 20 else np.nan}
    return replace(sample, view=view + change, trust=sample.trust / 2, faults=faults, marks={"drawn_on": mark})
