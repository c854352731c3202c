"""Painted hardware. The training data has no joint replacement, so the networks learn them from these.

Shapes are drawn in the unit frame of a right knee: the plateau is one unit wide, the joint line lies near y = 0.05,
and the medial side is at positive x.
"""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ..core.geometry import Floats, Pose, scaling, transform

_SUPERSAMPLING = 2


def _rounded(corners: list[tuple[float, float]], rng: np.random.Generator, wobble: float = 0.012) -> Floats:
    """A slightly random outline with its corners cut (Chaikin's scheme)."""
    points = np.array(corners) + rng.normal(0, wobble, (len(corners), 2))
    for _ in range(2):
        following = np.roll(points, -1, axis=0)
        points = np.stack([0.75 * points + 0.25 * following, 0.25 * points + 0.75 * following], 1).reshape(-1, 2)
    return points


def _box(left: float, right: float, top: float, bottom: float) -> Floats:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def _total(rng: np.random.Generator) -> tuple[list[Floats], Floats]:
    """A total replacement's metal parts, and the gap that its plastic insert leaves."""
    u = rng.uniform
    half, low, top = u(0.4, 0.5), u(-0.04, 0.03), -u(0.5, 0.8)
    notch, depth, shoulder, lean = u(0.07, 0.14), u(0.0, 0.16), u(0.3, 0.5), u(-0.14, 0.02)
    right = [(notch, low - depth), (notch, low), (0.28, low + 0.02), (half, low), (half, low - 0.12)]
    right += [(half - u(0, 0.05), -shoulder), (u(0.24, 0.36), -shoulder - 0.08)]
    flange = [(lean + u(0.1, 0.24), top + u(0, 0.15)), (lean - u(0.1, 0.2), top)]
    shield = _rounded([*right, *flange, *[(-x, y) for x, y in reversed(right)]], rng)
    tray_top = low + u(0.05, 0.17)
    tray_bottom, tray_half = tray_top + u(0.03, 0.11), u(0.43, 0.52)
    stem, tip, wing = u(0.05, 0.11), tray_bottom + (u(0.25, 0.6) if rng.random() < 0.85 else 1.3), u(0.1, 0.33)
    tibial = [_box(-tray_half, tray_half, tray_top, tray_bottom)]
    if rng.random() < 0.85:
        tibial.append(np.array([(-stem, tray_top), (stem, tray_top), (0.7 * stem, tip), (-0.7 * stem, tip)]))
        tibial.append(np.array([(-wing, tray_bottom - 0.01), (wing, tray_bottom - 0.01), (0, tip - u(0, 0.2))]))
    else:
        tibial += [_box(x - 0.04, x + 0.04, tray_top, tray_bottom + 0.15) for x in (-0.25, 0.25)]
    # Some tibial parts are all plastic.
    return [shield, *(tibial if rng.random() < 0.93 else [])], _box(-0.54, 0.54, low - depth - 0.04, tray_top + 0.01)


def _partial(rng: np.random.Generator) -> tuple[list[Floats], Floats]:
    """The same for a replacement of one compartment, usually the medial."""
    u = rng.uniform
    centre, half, low, top, lean = u(0.28, 0.36), u(0.11, 0.15), u(0.0, 0.04), -u(0.25, 0.48), u(-0.06, 0.03)
    levels = [(0.9, low + 0.01, 0.0), (1.0, low - 0.08, 0.0), (1.0, top + 0.12, lean), (0.6, top, lean)]
    runner = [(centre + shift + side * half * w, y) for side in (1, -1) for w, y, shift in levels[::side]]
    tray_top = low + u(0.04, 0.11)
    tray_bottom, inner, keel = tray_top + u(0.03, 0.07), u(0.08, 0.16), u(0.2, 0.34)
    metal = [_rounded(runner, rng, 0.006)]
    if rng.random() < 0.9:
        metal.append(_box(inner, u(0.46, 0.52), tray_top, tray_bottom))
        metal.append(_box(keel, keel + u(0.03, 0.08), tray_top, tray_bottom + u(0.05, 0.14)))
        metal.append(_box(inner, inner + 0.02, tray_top - u(0, 0.06), tray_bottom))
    side = (1, 1) if rng.random() < 0.8 else (-1, 1)
    return [part * side for part in metal], _box(inner, 0.53, low - 0.04, tray_top + 0.01) * side


def _fixation(rng: np.random.Generator) -> list[Floats]:
    """A nail, or a plate with screws: metal beside a natural joint."""
    u = rng.uniform
    direction = 1 if rng.random() < 0.55 else -1
    near = u(0.16, 0.35)
    if rng.random() < 0.45:
        x, half = u(-0.08, 0.08), u(0.05, 0.08)
        parts = [_box(x - half, x + half, near, 2.5)]
    else:
        side, thickness = rng.choice([-1, 1]), u(0.04, 0.14)
        edge = np.array([(0.54, near), (0.5, near + 0.2), (0.32, near + 0.5), (0.24, 2.0)])
        parts = [np.concatenate([edge, edge[::-1] - (thickness, 0)]) * (side, 1)]
    for y in near + rng.uniform(0.02, 0.5, rng.integers(1, 5)):
        slope, radius = rng.normal(0, 0.06), u(0.02, 0.04)
        parts.append(_box(-u(0.3, 0.5), u(0.3, 0.5), y - radius, y + radius) @ np.array([[1, slope], [0, 1]]))
    return [part * (1, direction) for part in parts]


def _coverage(
    parts: list[Floats], pose: Pose, shape: tuple[int, ...], blur_px: float
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The box of an image that the parts reach, which may be empty, and how far they cover each of its pixels."""
    corners = transform(pose.unit_to_image, np.concatenate(parts))
    low, high = corners.min(axis=0) - 4 * blur_px - 1, corners.max(axis=0) + 4 * blur_px + 2
    (left, top), (right, bottom) = np.clip([low, high], 0, shape[::-1]).astype(int).tolist()
    box = slice(top, bottom), slice(left, right)
    if left == right or top == bottom:
        return box, np.zeros((bottom - top, right - left), np.float32)
    canvas = Image.new("L", ((right - left) * _SUPERSAMPLING, (bottom - top) * _SUPERSAMPLING))
    matrix = scaling(_SUPERSAMPLING, _SUPERSAMPLING) @ scaling(1, 1, (-left, -top)) @ pose.unit_to_image
    for part in parts:
        ImageDraw.Draw(canvas).polygon(transform(matrix, part).ravel().tolist(), fill=255)
    return box, ndimage.gaussian_filter(np.asarray(canvas.reduce(_SUPERSAMPLING), np.float32) / 255, blur_px)


def _with_metal(pixels: np.ndarray, parts: list[Floats], pose: Pose, rng: np.random.Generator) -> np.ndarray:
    """Metal is flat and the densest thing in the limb, but after post-processing often not by much."""
    box, cover = _coverage([_box(-0.4, 0.4, -0.5, 0.4)], pose, pixels.shape, 0)
    bone = pixels[box][::2, ::2][cover[::2, ::2] > 0.5]
    if not bone.size:
        return pixels
    low, high = np.percentile(bone, [5, 97]).tolist()
    level = high + max(high - low, 0.15) * float(np.exp(rng.uniform(np.log(0.12), np.log(2.0))))
    shine_through, noise = rng.uniform(0, 0.3), rng.uniform(0, 0.012)
    box, cover = _coverage(parts, pose, pixels.shape, pose.width * rng.uniform(0.001, 0.005))
    pixels = pixels.astype(np.float32)
    metal = level + shine_through * (ndimage.uniform_filter(pixels[box], max(2, round(pose.width / 8))) - high)
    metal += noise * rng.standard_normal(cover.shape, np.float32)
    pixels[box] += cover * (metal - pixels[box])
    return pixels


def paint_replacement(pixels: np.ndarray, pose: Pose, rng: np.random.Generator) -> np.ndarray:
    """A copy of a float image with bright bone in which the knee at `pose` has a total or partial replacement."""
    metal, gap = _total(rng) if rng.random() < 0.65 else _partial(rng)
    box, cover = _coverage([gap], pose, pixels.shape, 0.015 * pose.width)
    if (cover > 0.5).any():
        pixels = pixels.astype(np.float32)
        soft_tissue = np.percentile(pixels[box][cover > 0.5], rng.uniform(3, 30)) - rng.uniform(0, 0.12)
        pixels[box] -= rng.uniform(0.7, 1) * cover * np.maximum(pixels[box] - soft_tissue, 0)
    return _with_metal(pixels, metal, pose, rng)


def paint_fixation(pixels: np.ndarray, pose: Pose, rng: np.random.Generator) -> np.ndarray:
    """A copy with fracture hardware, so that painted metal alone does not mean a replacement."""
    return _with_metal(pixels, _fixation(rng), pose, rng)


def maybe_paint(pixels: np.ndarray, pose: Pose, rng: np.random.Generator, share: float) -> tuple[np.ndarray, bool]:
    """Replace the joint with probability `share`, or add other hardware half as often. Says if it was replaced."""
    draw = rng.random()
    if draw < share:
        return paint_replacement(pixels, pose, rng), True
    return (paint_fixation(pixels, pose, rng) if draw < 1.5 * share else pixels), False
