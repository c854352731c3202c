"""Fits a bone's mesh to each frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..cameras import Camera
from ..detectors.images import to_points
from .edges import EdgeFit, Edges, find_steps, fit_to_edges
from .poses import Pose, PoseEstimate
from .surface import Surface

# One edge is taken from each square of this side, and at most this many from a view.
_GAP, _MOST_EDGES = 3, 250
# Steps vary along an outline with whatever lies behind it.
_TOLERANCE = 0.9
# An edge that the mesh casts this much more faintly than its strong ones is lost in the bone's own texture.
_FAINTEST = 0.3
# Neighbouring edges share the errors of the mesh and of the calibration: this many count as one.
_EDGES_AS_ONE = 10
# After a turn of this many radians, the edges are cast again.
_TURN = 0.01
# In pixels: how far blur and glare may move a whole outline.
_LARGEST_OFFSET = 2


class MeshOutline:
    """A bone's outline as its mesh casts it. The first frame tells whether the bone is opaque, as metal is."""

    def __init__(
        self, surface: Surface, cameras: Sequence[Camera], frame: int, images: Sequence[Pixels], start: PoseEstimate
    ) -> None:
        self._surface, self._cameras = surface, cameras
        self._poses: dict[int, PoseEstimate] = {}
        self._prior = np.linalg.inv(start.covariance) * 1e-4
        # For each view: the step of a usual edge, and how far blur and glare move the outline outward.
        self._gains, self._offsets = np.ones(2), np.zeros(2)
        self._opaque = self._shows_only_a_silhouette(images, start.pose)
        for view, (edges, image) in enumerate(zip(self._edges(start.pose), images, strict=True)):
            distances, steps = find_steps(image, edges.project(start.pose, cameras[view])[0], edges.normals, 3)
            strongest = np.arange(len(steps)), steps.argmax(axis=1)
            if (found := steps[strongest] > 0).any():
                self._gains[view] = np.median((steps[strongest] / edges.steps)[found])
                self._offsets[view] = np.clip(np.mean(distances[strongest][found]), -_LARGEST_OFFSET, _LARGEST_OFFSET)
        for _ in range(3):
            self.first_fit = self.fit(images, PoseEstimate(start.pose, start.covariance * 25))
            self.accept(frame, self.first_fit, images, [])

    def fit(self, images: Sequence[Pixels], expected: PoseEstimate) -> EdgeFit:
        """The best pose near the expected one."""
        fit, cast_at = fit_to_edges(self._edges(expected.pose), images, self._cameras, expected), expected.pose
        for _ in range(3):
            if np.linalg.norm(fit.pose.change_from(cast_at)[:3]) < _TURN:
                break
            cast_at = fit.pose
            fit = fit_to_edges(
                self._edges(cast_at), images, self._cameras, PoseEstimate(cast_at, expected.covariance), (4, 3)
            )
        return fit

    def accept(self, frame: int, fit: EdgeFit, images: Sequence[Pixels], other_bones: Sequence[Floats]) -> Pose:
        """Keep a frame's fit, follow the images' contrast, and return the pose."""
        for view, (edges, matches) in enumerate(zip(fit.edges, fit.matches, strict=True)):
            if (found := matches.chances > 0.3).sum() > 0.3 * len(found):
                self._gains[view] *= np.median(matches.steps[found] / edges.steps[found]) ** 0.5
                offset = self._offsets[view] + 0.5 * np.median(matches.distances[found])
                self._offsets[view] = np.clip(offset, -_LARGEST_OFFSET, _LARGEST_OFFSET)
        self._poses[frame] = PoseEstimate(fit.pose, np.linalg.inv(fit.information / _EDGES_AS_ONE + self._prior))
        return fit.pose

    def finish(self, label: PoseEstimate | None) -> dict[int, PoseEstimate]:
        """The pose in each accepted frame. A mesh does not drift, so a label on the last one changes nothing."""
        return self._poses

    def _shows_only_a_silhouette(self, images: Sequence[Pixels], pose: Pose) -> bool:
        """Whether the edges of thickness that lie inside the silhouette are missing from the images."""
        inner, outer = [], []
        for image, camera in zip(images, self._cameras, strict=True):
            silhouette = self._surface.edges(pose, camera, opaque=True)[1]
            _, positions, falls = self._surface.edges(pose, camera, opaque=False)
            if len(positions) and len(silhouette):
                strong = np.abs(falls) > _FAINTEST * np.percentile(np.abs(falls), 90)
                positions, falls = positions[strong], falls[strong]
                gains = find_steps(image, positions, falls / np.abs(falls), 2)[1].max(axis=1) / np.abs(falls)
                inside = np.abs(positions[:, None] - silhouette).min(axis=1) > 5
                inner += gains[inside].tolist()
                outer += gains[~inside].tolist()
        return bool(inner and outer and np.median(inner) < 0.3 * np.median(outer))

    def _edges(self, pose: Pose) -> list[Edges]:
        views = []
        for camera, gain, offset in zip(self._cameras, self._gains, self._offsets, strict=True):
            points, positions, falls = self._surface.edges(pose, camera, opaque=self._opaque)
            sizes = np.abs(falls) / (np.percentile(np.abs(falls), 90) if len(falls) else 1)
            order = np.argsort(-sizes)[: (sizes > _FAINTEST).sum()]
            squares = positions[order].real // _GAP + 1j * (positions[order].imag // _GAP)
            kept = order[np.unique(squares, return_index=True)[1]]
            kept = kept[:: len(kept) // _MOST_EDGES + 1]
            normals = falls[kept] / np.abs(falls[kept])
            from_pixels = np.linalg.pinv(camera.project_with_slopes(pose.origin[None])[1][0] @ pose.rotation)
            moved = points[kept] + offset * to_points(normals) @ from_pixels.T
            views.append(Edges(moved, normals, gain * sizes[kept], _TOLERANCE))
        return views
