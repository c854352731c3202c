"""Training images, kept small and on disk so that memory does not grow with their number."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..core.geometry import Floats, Pose, scaling, transform
from ..core.sampling import sample, stretch

_FINDER_WIDTH_PX = 110
_FINDER_SIDE_PX = 800
# Enough for the labelled scenes of a small run, which are drawn again and again, and at most 80 MB.
_SCENES_IN_MEMORY = 128


@dataclass(frozen=True, eq=False)
class Instance:
    """One structure in a scene. `points` follow the scheme's names, NaN where unknown.

    `trust` weighs each point of a label that the model made itself.
    """

    pose: Pose
    points: Floats
    side_known: bool = True
    trust: Floats | None = None

    def moved(self, scale: float, offset: tuple[float, float]) -> Instance:
        """The same structure after the image is scaled and then shifted."""
        matrix = scaling(scale, scale, offset)
        return replace(self, pose=self.pose.moved(matrix), points=transform(matrix, self.points))


@dataclass(frozen=True, eq=False)
class Scene:
    """A cached 8-bit image with square pixels and bright bone, and the structures in it.

    `decoys` are places that an earlier model wrongly took for a structure.
    """

    path: Path
    instances: tuple[Instance, ...]
    decoys: tuple[Pose, ...] = ()

    def pixels(self) -> np.ndarray:
        """The image, as float32 in 0-1."""
        return _stored(self.path) * np.float32(1 / 255)

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's (rows, columns)."""
        return _stored(self.path).shape


@lru_cache(_SCENES_IN_MEMORY)
def _stored(path: Path) -> np.ndarray:
    return np.load(path)


def pick(scenes: Sequence[Scene], count: int, rng: np.random.Generator) -> list[Scene]:
    """Random scenes, or none if there are none to pick from."""
    return [scenes[i] for i in rng.integers(len(scenes), size=count)] if scenes else []


class SceneCache:
    """A folder of cached scenes. Several threads may fill it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def whole(self, pixels: np.ndarray, instances: tuple[Instance, ...], decoys: tuple[Pose, ...] = ()) -> Scene:
        """Keep a whole image, no larger than stage 1 can use."""
        scale = _FINDER_WIDTH_PX / min(i.pose.width for i in instances) if instances else 1.0
        scale = min(scale, _FINDER_SIDE_PX / max(pixels.shape), 1.0)
        scene = self._keep(pixels, instances, scale, np.zeros(2), np.array(pixels.shape[::-1], float))
        matrix = scaling(scale, scale, ((scale - 1) / 2, (scale - 1) / 2))
        return replace(scene, decoys=tuple(decoy.moved(matrix) for decoy in decoys))

    def around(self, pixels: np.ndarray, instance: Instance, *, width_px: float, reach: float) -> Scene:
        """Keep what lies within `reach` widths of one structure, shrunk until it is at most `width_px` across."""
        pose = instance.pose
        centre, size = np.array([pose.x, pose.y]), np.array(pixels.shape[::-1])
        low = np.clip(np.floor(centre - reach * pose.width), 0, size - 1)
        high = np.clip(np.ceil(centre + reach * pose.width), low + 1, size)
        scale = width_px / pose.width
        # Resampling blurs, so an image that is nearly the right size is left as it is.
        return self._keep(pixels, (instance,), scale if scale < 0.8 else 1.0, low, high)

    def _keep(
        self, pixels: np.ndarray, instances: tuple[Instance, ...], scale: float, low: Floats, high: Floats
    ) -> Scene:
        columns, rows = np.maximum(np.rint((high - low) * scale), 2).astype(int)
        origin = low - 0.5 + 0.5 / scale
        kept = sample(pixels, scaling(1 / scale, 1 / scale, (origin[0], origin[1])), (rows, columns))
        path = self._folder / f"{uuid.uuid4().hex}.npy"
        np.save(path, np.rint(255 * stretch(kept, 0.1)).astype(np.uint8))
        return Scene(path, tuple(i.moved(scale, (-origin[0] * scale, -origin[1] * scale)) for i in instances))
