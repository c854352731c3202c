"""X-ray views of a simulated subject: attenuation along rays, then quantum noise."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from ...core.geometry import Floats
from ...core.radiograph import Spacing
from ..cameras import Camera
from ..frames import inside
from ..points import Labels
from .animal import NAMES, SKELETON, Animal, Capsule

_FIELD_MM = 262.0
_SOURCE_MM = 950.0
# Quanta on a pixel in air at 1536 columns; a bone's shaft then stands about two noise levels out of its surroundings.
_QUANTA = 700.0
_SCATTER = 0.18
_TISSUE_REDUCTION = 4


class Recording:
    """The walking animal in `count` frames of two views of `shape` (rows, columns), rendered when they are read."""

    names: tuple[str, ...] = NAMES
    skeleton = SKELETON
    # The elevation and azimuth of each beam: from the side, and from above and in front, where upright bones lose a
    # third of their length.
    view_degrees = ((0.0, 0.0), (45.0, 20.0))

    def __init__(
        self, seed: int, count: int = 300, shape: tuple[int, int] = (1024, 1536), stride_frames: int = 150
    ) -> None:
        self.seed, self.count, self.shape = seed, count, shape
        self.animal = Animal(seed, stride_frames)
        self.cameras = tuple(_camera(*degrees, shape) for degrees in self.view_degrees)
        self.views = tuple(_View(self, index, f"cam{index + 1}", count, shape) for index in range(2))

    @cached_property
    def truth_3d(self) -> Floats:
        """(frames, points, 3), in millimetres."""
        return np.array([self.animal.posture(frame).landmarks for frame in range(self.count)])

    @cached_property
    def truth_px(self) -> Floats:
        """(frames, views, points, 2), also where a point is outside the field."""
        return np.stack([camera.project(self.truth_3d) for camera in self.cameras], axis=1)

    def labels(self, frames: Iterable[int], error_px: float = 0.0) -> Labels:
        """The points of these frames that are in the field, each coordinate off by `error_px` (one deviation)."""
        random = np.random.default_rng([self.seed, 1])
        clicked = {frame: random.normal(self.truth_px[frame], error_px) for frame in frames}
        return Labels(
            self.names, {t: np.where(inside(p, self.shape)[..., None], p, np.nan) for t, p in clicked.items()}
        )

    def render(self, frame: int, view: int) -> np.ndarray:
        """One 8-bit frame, bones dark."""
        depth = self._optical_depth(frame, self.cameras[view])
        signal = np.exp(-depth) * np.float32(1 - _SCATTER) + np.float32(_SCATTER)
        # At hundreds of quanta Poisson noise is Gaussian. A stretch of one long draw costs far less than a new draw.
        start = np.random.default_rng([self.seed, frame, view]).integers(len(self._noise) - signal.size)
        signal += np.sqrt(signal) * self._noise[start : start + signal.size].reshape(self.shape)
        return np.clip(signal * 215, 0, 255).astype(np.uint8)

    def _optical_depth(self, frame: int, camera: Camera) -> np.ndarray:
        posture = self.animal.posture(frame)
        belt = [Capsule(np.array([-200.0, -86, z]), np.array([200.0, -86, z]), 4.0, 0.012) for z in (-45, 45)]
        return self._depth_of_capsules(posture.bones, [*posture.tissue, *belt], camera)

    def _depth_of_capsules(self, bones: list[Capsule], tissue: list[Capsule], camera: Camera) -> np.ndarray:
        rows, columns = self.shape
        soft = np.zeros((rows // _TISSUE_REDUCTION, columns // _TISSUE_REDUCTION), np.float32)
        _attenuate(soft, tissue, camera, _TISSUE_REDUCTION)
        y, x = np.ogrid[-1 : 1 : soft.shape[0] * 1j, -1 : 1 : soft.shape[1] * 1j]
        soft += (0.12 * (x * x + y * y)).astype(np.float32)
        depth = np.array(Image.fromarray(soft).resize((columns, rows), Image.Resampling.BILINEAR))
        _attenuate(depth, bones, camera, 1)
        return depth

    @cached_property
    def _noise(self) -> np.ndarray:
        quanta = _QUANTA * (1536 / self.shape[1]) ** 2
        draw = np.random.default_rng([self.seed, 2]).standard_normal(3 * self.shape[0] * self.shape[1], np.float32)
        return draw / np.float32(np.sqrt(quanta))


@dataclass(frozen=True, eq=False)
class _View:
    recording: Recording
    index: int
    name: str
    count: int
    shape: tuple[int, int]
    spacing: Spacing | None = None

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        return (self.recording.render(frame, self.index) for frame in indices)


def _camera(elevation_degrees: float, azimuth_degrees: float, shape: tuple[int, int]) -> Camera:
    up, around = np.radians([elevation_degrees, azimuth_degrees])
    forward = -np.array([np.sin(around) * np.cos(up), np.sin(up), np.cos(around) * np.cos(up)])
    right = np.array([np.cos(around), 0.0, -np.sin(around)])
    focal = _SOURCE_MM * shape[1] / _FIELD_MM
    matrix = np.array([[focal, 0, (shape[1] - 1) / 2], [0, focal, (shape[0] - 1) / 2], [0, 0, 1]])
    return Camera(matrix, np.array([right, np.cross(forward, right), forward]), np.array([0, 0, _SOURCE_MM]), shape)


def _attenuate(depth: np.ndarray, capsules: list[Capsule], camera: Camera, reduction: int) -> None:
    """Add each capsule's optical depth, inside its bounding box only."""
    ends = np.array([(capsule.start, capsule.end) for capsule in capsules])
    ends_px = (camera.project(ends) + 0.5) / reduction - 0.5
    scales = camera.matrix[0, 0] / reduction / (ends.mean(axis=1) @ camera.rotation[2] + camera.translation[2])
    for capsule, (start, end), scale in zip(capsules, ends_px.tolist(), scales.tolist(), strict=True):
        radius = capsule.radius * scale
        left, top = (max(int(min(a, b) - radius), 0) for a, b in zip(start, end, strict=True))
        right, bottom = (max(int(max(a, b) + radius) + 2, 0) for a, b in zip(start, end, strict=True))
        box = depth[top:bottom, left:right]
        x = np.arange(box.shape[1], dtype=np.float32) + (left - start[0])
        y = np.arange(box.shape[0], dtype=np.float32)[:, None] + (top - start[1])
        run_x, run_y = end[0] - start[0], end[1] - start[1]
        length2 = run_x**2 + run_y**2 + 1e-9
        share = np.clip(x * (run_x / length2) + y * (run_y / length2), 0, 1)
        distance2 = (x - share * run_x) ** 2 + (y - share * run_y) ** 2
        chord = np.sqrt(np.maximum(radius**2 - distance2, 0))
        if capsule.bore:
            chord -= np.sqrt(np.maximum((capsule.bore * radius) ** 2 - distance2, 0))
        # A rod that points at the source is crossed at a slant, and so through more of it.
        true_length = float(np.linalg.norm(capsule.end - capsule.start)) * scale
        slant = (true_length + 2 * radius) / (length2**0.5 + 2 * radius)
        box += chord * (2 * capsule.density * slant / scale)
