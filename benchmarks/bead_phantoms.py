"""Beads in a skull and a chewing jaw, in two views, for testing what one short real clip cannot."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from KneeLandmarksLib.core.geometry import Floats


@dataclass(frozen=True, eq=False)
class BeadClip:
    """8-bit (views, frames, rows, columns) pixels and the true (frames, views, beads, 2) positions."""

    pixels: np.ndarray
    truth_px: Floats

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each bead."""
        return tuple(f"bead{number + 1}" for number in range(self.truth_px.shape[2]))


def chewing_paths(seed: int, count: int, *, cycle_frames: float = 40, side: int = 256) -> Floats:
    """(frames, views, 10, 2) paths. The jaw's five beads pass the skull's five, and now and then cover one."""
    random = np.random.default_rng(seed)
    beads = np.zeros((0, 3))
    while len(beads) < 10:  # A frame is labelled where all beads can be told apart.
        bead = random.uniform((-0.25, -0.12, -0.22), (0.25, 0.12, 0.22))
        if all(np.linalg.norm((beads - bead)[:, axes], axis=1).min(initial=1) > 0.05 for axes in ([0, 1], [2, 1])):
            beads = np.vstack([beads, bead])
    phase = 2 * np.pi * np.arange(count)[:, None] / cycle_frames
    rates = random.uniform(0.2, 0.7, 6)
    head = np.sin(phase * rates) * (0.1, 0.1, 0.1, 0.07, 0.05, 0.07)
    gape = (1 - np.cos(phase + 0.5 * np.sin(0.37 * phase))) / 2 * (0.0, 0.06, 0.25) + np.sin(phase) * (0.05, 0.04, 0)
    hinge = np.array([-0.45, 0.0, 0.0])
    jaw = (beads[5:] - hinge) @ Rotation.from_rotvec(gape).as_matrix().transpose(0, 2, 1) + hinge
    points = np.concatenate([np.broadcast_to(beads[:5], jaw.shape), jaw], axis=1)
    points = points @ Rotation.from_rotvec(head[:, :3]).as_matrix().transpose(0, 2, 1) + head[:, None, 3:]
    views = [points[..., [0, 1]] / (1 + points[..., 2:] / 5), points[..., [2, 1]] / (1 - points[..., :1] / 5)]
    return (np.stack(views, axis=1) + np.array([0.5, 0.42])) * side


def render_beads(
    paths_px: Floats,
    *,
    seed: int = 0,
    side: int = 256,
    size_px: float = 1.5,
    hidden: Collection[tuple[int, int, int]] = (),
) -> BeadClip:
    """Dark beads on a mottled, noisy background that moves with the first. `hidden` lists (frame, view, bead)."""
    random = np.random.default_rng(seed)
    count, views = paths_px.shape[:2]
    pixels, reach = np.empty((views, count, side, side), np.uint8), int(4 * size_px) + 1
    for view in range(views):
        mottle = sum(ndimage.gaussian_filter(random.normal(0, s, (side, side)), s, mode="wrap") for s in (4, 16))
        for frame in range(count):
            shift = np.rint(paths_px[frame, view, 0, ::-1]).astype(int)
            depth = np.pad(0.5 + 0.25 * np.roll(mottle, shift, (0, 1)), 2 * reach)
            for bead, (x, y) in enumerate(paths_px[frame, view] + 2 * reach):
                if (frame, view, bead) not in hidden and reach <= min(x, y) and max(x, y) < side + 3 * reach - 1:
                    box = np.s_[int(y) - reach : int(y) + reach + 1, int(x) - reach : int(x) + reach + 1]
                    rows, columns = np.ogrid[box]
                    depth[box] += 0.5 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * size_px**2))
            signal = 230 * np.exp(-depth[2 * reach : -2 * reach, 2 * reach : -2 * reach])
            pixels[view, frame] = np.clip(signal + 5 * random.standard_normal(signal.shape, np.float32), 0, 255)
    return BeadClip(pixels, paths_px)
