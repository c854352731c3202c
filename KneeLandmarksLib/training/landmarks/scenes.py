"""Training images, kept small and on disk so that memory does not grow with their number."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.geometry import Floats, Pose, scaling, transform
from ...core.sampling import sample, stretch
from ..runner.examples import StoredImage

_FINDER_WIDTH_PX = 110
_FINDER_SIDE_PX = 800


@dataclass(frozen=True, eq=False)
class Instance:
    """One structure in a scene. `points` follow the scheme's names, NaN where unknown.

    `trust` weighs each point of a label that the model made itself.
    """

    pose: Pose
    points: Floats
    side_known: bool = True
    trust: Floats | None = None

    @property
    def unit_points(self) -> Floats:
        """The points in the structure's own frame."""
        return self.pose.to_unit(self.points)

    def moved(self, scale: float, offset: tuple[float, float]) -> Instance:
        """The same structure after the image is scaled and then shifted."""
        matrix = scaling(scale, scale, offset)
        return replace(self, pose=self.pose.moved(matrix), points=transform(matrix, self.points))


@dataclass(frozen=True, eq=False)
class Scene:
    """A cached 8-bit image with square pixels and bright bone, and the structures in it.

    `decoys` are places that an earlier model wrongly took for a structure.
    """

    image: StoredImage
    instances: tuple[Instance, ...]
    decoys: tuple[Pose, ...] = ()


@dataclass(frozen=True)
class SceneCache:
    """Keeps scenes in a `folder`. Several threads may fill it."""

    folder: Path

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
        image = StoredImage.keep(np.rint(255 * stretch(kept, 0.1)).astype(np.uint8), self.folder)
        return Scene(image, tuple(i.moved(scale, (-origin[0] * scale, -origin[1] * scale)) for i in instances))
