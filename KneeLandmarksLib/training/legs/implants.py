"""Painted hardware of the hip and the ankle, since the training films have hardly any."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ...examinations.leg.network import HIP, End

_SUPERSAMPLING = 2


class _Metal:
    """A drawing of metal, in a view's pixels."""

    def __init__(self, view: Pixels) -> None:
        self._view = view
        self._canvas = Image.new("L", (_SUPERSAMPLING * view.shape[1], _SUPERSAMPLING * view.shape[0]))
        self._draw = ImageDraw.Draw(self._canvas)

    def rod(self, start: Floats, end: Floats, breadth: float) -> None:
        ends = (_SUPERSAMPLING * np.concatenate([start, end])).tolist()
        self._draw.line(ends, 255, max(1, round(_SUPERSAMPLING * breadth)))

    def dome(self, centre: Floats, radius: float, towards_deg: float = 0, span_deg: float = 360) -> None:
        box = (_SUPERSAMPLING * np.concatenate([centre - radius, centre + radius])).tolist()
        self._draw.chord(box, towards_deg - span_deg / 2, towards_deg + span_deg / 2, 255)

    def painted(self, rng: np.random.Generator) -> Pixels:
        view, cover = self._view, np.asarray(self._canvas.reduce(_SUPERSAMPLING), np.float32) / 255
        under = view[cover > 0.5] if (cover > 0.5).any() else view
        level = np.percentile(under, 95) + view.std() * rng.uniform(0.3, 3)
        return (view + cover * rng.uniform(0.75, 1) * (level - view)).astype(np.float32)


def paint_replacement(view: Pixels, end: End, points: Floats, rng: np.random.Generator) -> Pixels:
    """A view in which the joint with these (5, 2) points is replaced."""
    metal, size, centre = _Metal(view), end.breadth_of(points), end.centre(points)
    if end is HIP:
        shoulder = 0.55 * points[2] + 0.25 * points[4] + 0.2 * centre
        neck, down = (shoulder + points[4]) / 2, points[4] - shoulder + size * rng.normal(0, 0.08, 2)
        metal.dome(centre, size * rng.uniform(0.28, 0.52))
        if rng.random() < 0.75:
            x, y = centre - neck
            metal.dome(centre, size * rng.uniform(0.5, 0.62), np.degrees(np.arctan2(y, x)), rng.uniform(170, 240))
        metal.rod(centre, neck, size * rng.uniform(0.12, 0.32))
        if rng.random() < 0.9:
            metal.rod(shoulder, points[4], size * rng.uniform(0.3, 0.55))
            metal.rod(shoulder, points[4] + 1.8 * down, size * rng.uniform(0.2, 0.3))
    else:
        up = (points[4] - centre) / np.linalg.norm(points[4] - centre) * size
        for height, breadth in ((rng.uniform(0.15, 0.3), 0.14), (rng.uniform(-0.25, -0.1), 0.3)):
            metal.rod(points[0] + height * up, points[1] + height * up, size * breadth * rng.uniform(0.7, 1.4))
        metal.rod(centre + 0.2 * up, centre + rng.uniform(0.4, 1.3) * up, size * rng.uniform(0.1, 0.45))
    return metal.painted(rng)


def paint_fixation(view: Pixels, end: End, points: Floats, rng: np.random.Generator) -> Pixels:
    """A view with the screws and plates of a fracture beside a natural joint, which leave its centre where it is."""
    metal, size, centre = _Metal(view), end.breadth_of(points), end.centre(points)
    if end is HIP:
        entry = 0.35 * points[2] + 0.65 * points[4] - 0.2 * (centre - points[2])
        for _ in range(rng.integers(1, 4)):
            shift = size * rng.normal(0, 0.1, 2)
            metal.rod(entry + shift, centre + shift, size * rng.uniform(0.08, 0.22))
        if rng.random() < 0.6:
            metal.rod(entry, entry + np.array([0, 3 * size]), size * rng.uniform(0.12, 0.3))
    else:
        up, across = points[4] - centre, points[1] - points[0]
        metal.rod(points[3] + 0.15 * up, points[3] + rng.uniform(1, 2) * up, size * rng.uniform(0.1, 0.28))
        for height in rng.uniform(0.3, 1.3, rng.integers(4)):
            metal.rod(points[3] + height * up, points[3] + height * up + rng.uniform(0.4, 1.5) * across, size * 0.1)
        if rng.random() < 0.5:
            metal.rod(points[2], centre + 0.5 * up, size * 0.1)
    return metal.painted(rng)
