"""Painted metal. The training films have hardly any, so the networks learn implants and fixation from these.

Shapes are outlines (N, 2) in a joint's unit frame. In a right knee's, the plateau is one unit wide, the joint line lies
near y = 0.05, and the medial side is at positive x. Where a shape is turned about, its points are complex: x + iy.
"""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ...core.geometry import Floats, Pose, scaling, transform
from ...examinations.leg.network import HIP, End
from ...inference.looks import as_complex, as_pairs
from .appearance import log_uniform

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
    """The metal parts and the gap of a replacement of one compartment, usually the medial."""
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


def _rod(start: complex, end: complex, radius: float, thread: float = 0.0) -> Floats:
    """A rod, or with `thread` a screw."""
    along = np.linspace(0, 1, 2 * max(round(abs(end - start) / 0.03), 1))
    side = 1j * np.exp(1j * np.angle(end - start)) * radius * (1 - thread * (np.arange(len(along)) % 2))
    axis = start + along * (end - start)
    return as_pairs(np.concatenate([axis + side, (axis - side)[::-1]]))


def _dome(radius: float, towards: float = 0.0, span: float = 2 * np.pi) -> Floats:
    """A ball at the joint's centre, or a cup: the part of one that spans so many radians."""
    return as_pairs(radius * np.exp(1j * (towards + span * np.linspace(-0.5, 0.5, 24))))


def _knee_fixation(rng: np.random.Generator) -> list[Floats]:
    """A plate, a nail, screws, a ligament's screws, or staples, in the femur or the tibia."""
    uniform, kind = rng.uniform, rng.choice(["plate", "nail", "screws", "ligament", "staples"])
    down, inward = rng.choice([-1, 1]), rng.choice([-1, 1])
    near, edge = down * uniform(0.13, 0.33), -inward * uniform(0.3, 0.48)
    parts = []
    if kind == "plate":
        parts.append(_rod(edge + 1j * near, edge + inward * uniform(0.05, 0.35) + 2j * down, uniform(0.025, 0.09)))
    if kind == "nail":
        parts.append(_rod(uniform(-0.1, 0.1) + 1j * near, uniform(-0.1, 0.1) + 2.5j * down, uniform(0.05, 0.08)))
    for number in range(rng.integers(kind != "nail", 3 if kind in ("ligament", "staples") else 5)):
        head = edge + 1j * (near + down * uniform(0, 0.2) * (number > 0))
        way = inward * np.exp(1j * rng.normal(0, 0.2))
        if kind == "ligament":
            head, way = uniform(-0.25, 0.25) + 1j * near * (-1) ** number, np.exp(1j * rng.normal(np.pi / 2, 0.4))
            parts.append(_rod(head - 0.1 * way, head + uniform(0.08, 0.16) * way, uniform(0.035, 0.055), 0.25))
        elif kind == "staples":
            head, way = head + inward * uniform(0, 0.3), way * np.exp(1j * rng.normal(0, 0.6))
            other, length, radius = head + 1j * way * uniform(0.05, 0.18), uniform(0.14, 0.3), uniform(0.008, 0.018)
            parts += [_rod(head, other, 1.5 * radius), *(_rod(p, p + length * way, radius) for p in (head, other))]
        else:
            radius = uniform(0.012, 0.04)
            parts.append(_rod(head, head + uniform(0.35, 0.85) * way, radius, uniform(0, 0.4)))
            parts.append(_rod(head, head + 0.04 * way, 1.6 * radius))
    return parts


def _hip_metal(points: np.ndarray, rng: np.random.Generator, replaced: bool) -> list[Floats]:
    """A head with its cup and stem, or a fracture's screws. `points` are the hip's five, one unit to its head."""
    u, trochanter, shaft = rng.uniform, points[2], points[4]
    if not replaced:
        entry, shifts = 0.55 * trochanter + 0.65 * shaft, as_complex(rng.normal(0, 0.1, (rng.integers(1, 4), 2)))
        screws = [_rod(entry + shift, shift, u(0.04, 0.11)) for shift in shifts]
        return screws + [_rod(entry, entry + 3j, u(0.06, 0.15))] * (rng.random() < 0.6)
    shoulder = 0.55 * trochanter + 0.25 * shaft
    neck, down = (shoulder + shaft) / 2, shaft - shoulder + complex(*rng.normal(0, 0.08, 2))
    cup = [_dome(u(0.5, 0.62), float(np.angle(-neck)), u(3, 4.2))] * (rng.random() < 0.75)
    stem = [_rod(shoulder, shaft, u(0.15, 0.27)), _rod(shoulder, shaft + 1.8 * down, u(0.1, 0.15))]
    return [_dome(u(0.28, 0.52)), _rod(0, neck, u(0.06, 0.16)), *cup, *stem * (rng.random() < 0.9)]


def _ankle_metal(points: np.ndarray, rng: np.random.Generator, replaced: bool) -> list[Floats]:
    """Two plates and a peg, or a fibular plate with screws. `points` are the ankle's five, one unit to its talus."""
    u, (lateral, medial, malleolus, fibula, up) = rng.uniform, points
    if replaced:
        up, levels = up / abs(up), ((u(0.15, 0.3), 0.07), (u(-0.25, -0.1), 0.15))
        plates = [_rod(lateral + height * up, medial + height * up, half * u(0.7, 1.4)) for height, half in levels]
        return [*plates, _rod(0.2 * up, u(0.4, 1.3) * up, u(0.05, 0.22))]
    heads = fibula + u(0.3, 1.3, rng.integers(4)) * up
    screws = [_rod(head, head + u(0.4, 1.5) * (medial - lateral), 0.05) for head in heads]
    screws += [_rod(malleolus, 0.5 * up, 0.05)] * (rng.random() < 0.5)
    return [_rod(fibula + 0.15 * up, fibula + u(1, 2) * up, u(0.05, 0.14)), *screws]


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


def _with_metal(
    pixels: np.ndarray, parts: list[Floats], pose: Pose, rng: np.random.Generator, *, titanium: bool = False
) -> np.ndarray:
    """Metal is flat and the densest thing in the limb, though often not by much. Through titanium, the bone shows."""
    box, cover = _coverage([_box(-0.4, 0.4, -0.5, 0.4)], pose, pixels.shape, 0)
    bone = pixels[box][::2, ::2][cover[::2, ::2] > 0.5]
    if not bone.size:
        return pixels
    low, high = np.percentile(bone, [5, 97]).tolist()
    level = high + max(high - low, 0.15) * log_uniform(rng, 0.12, 2.0)
    shine_through, noise = rng.uniform(0, 0.3), rng.uniform(0, 0.012)
    box, cover = _coverage(parts, pose, pixels.shape, pose.width * rng.uniform(0.001, 0.005))
    pixels = pixels.astype(np.float32)
    metal = level + shine_through * (ndimage.uniform_filter(pixels[box], max(2, round(pose.width / 8))) - high)
    metal += noise * rng.standard_normal(cover.shape, np.float32)
    pixels[box] += cover * (level - 0.6 * high - 0.4 * low if titanium else metal - pixels[box])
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
    """A copy with hardware beside the knee at `pose`, so that painted metal alone does not mean a replacement."""
    return _with_metal(pixels, _knee_fixation(rng), pose, rng, titanium=rng.random() < 0.4)


def paint_leg_end(
    pixels: np.ndarray, end: End, points: Floats, rng: np.random.Generator, *, replaced: bool
) -> np.ndarray:
    """A copy in which the hip or ankle with these (5, 2) points is replaced, or else has a fracture's hardware."""
    x, y = end.centre(points)
    pose, shapes = Pose(x, y, end.breadth_of(points)), _hip_metal if end == HIP else _ankle_metal
    return _with_metal(pixels, shapes(as_complex(pose.to_unit(points)), rng, replaced), pose, rng)


def maybe_paint(pixels: np.ndarray, pose: Pose, rng: np.random.Generator, share: float) -> tuple[np.ndarray, bool]:
    """Replace the joint with probability `share`, or add other hardware half as often. Says if it was replaced."""
    draw = rng.random()
    if draw < share:
        return paint_replacement(pixels, pose, rng), True
    return (paint_fixation(pixels, pose, rng) if draw < 1.5 * share else pixels), False
