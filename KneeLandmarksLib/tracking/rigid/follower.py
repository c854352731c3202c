"""Takes one bone from frame to frame in one direction: from label to label, and on after an occlusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..cameras import Camera
from ..detectors.images import to_complex
from .bones import LABEL_ERROR_PX, RigidBone
from .edges import EdgeFit, falls_at
from .learned_outline import LearnedOutline
from .mesh_outline import MeshOutline
from .poses import Pose, PoseEstimate, fit_to_points
from .search import BoneSearch

# In lengths of the bone: how far it may be from where its speed would take it in one frame.
_SURPRISE = 0.03
# A fit that keeps this share of the last frame's support needs no second try.
_KEPT = 0.8
# The share of the labelled frame's support from which a lost bone is found again, and a followed one held.
_FOUND_AGAIN, _HELD = 0.7, 0.5
# A labelled frame in which no view has this support is not of this bone.
_LEAST_SUPPORT = 0.3
# After this many frames without a fit, the detector is asked where the bone is.
_COASTING_FRAMES = 2
# A point is in sight if, within three pixels of it, there is a step of this share of the bone's usual one.
_IN_SIGHT = 0.3
_NEAR_A_POINT = np.array([0, *(radius * np.exp(0.25j * np.pi * n) for radius in (1.5, 3) for n in range(8))])
# A label of too few points moves the pose against the other points, which count as this far off.
_UNLABELLED_ERROR_PX = 8.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a frame showed of a bone: each view's support and residual in reduced pixels, as in `EdgeFit`, the worse
    view's support over the labelled frame's, and which (views, points) were in sight."""

    support: Floats
    residuals: Floats
    quality: float
    in_sight: np.ndarray


class Follower:
    """Follows a bone through frames that it is given in order, forward or backward.

    `cameras` are those of the frames, and `reduced` those of the images. `labels_px` is the bone's own (frames, views,
    points, 2). After `finish`, `poses` and `evidence` hold the frames in which the bone was found.
    """

    def __init__(
        self,
        bone: RigidBone,
        cameras: Sequence[Camera],
        reduced: Sequence[Camera],
        labels_px: Floats,
        search: BoneSearch,
    ) -> None:
        self.bone, self._cameras, self._reduced = bone, cameras, reduced
        self._labels_px, self._search = labels_px, search
        self.poses: dict[int, PoseEstimate] = {}
        self.evidence: dict[int, Evidence] = {}
        self.pose: Pose | None = None
        self._outline: MeshOutline | LearnedOutline | None = None
        self._velocity: Floats = np.zeros(6)
        self._missed, self._quality = 0, 1.0
        self._surprise = np.diag(np.repeat([2 * _SURPRISE, _SURPRISE * bone.length], 3) ** 2)

    def follow(self, frame: int, images: Sequence[Pixels], other_bones: Sequence[Floats]) -> None:
        """Find the bone in the next frame. `other_bones` holds the (points, 3) of each other bone, in the world."""
        if not (self._outline and self.pose):
            return
        outline, usual = self._outline, np.maximum(self._outline.first_fit.support, 0.5)

        def fit_from(start: Pose) -> EdgeFit:
            return outline.fit(images, PoseEstimate(start, self._surprise))

        def best(fit: EdgeFit, starts: list[Pose]) -> EdgeFit:
            return fit_from(max([fit, *map(fit_from, starts)], key=lambda each: each.support.sum()).pose)

        ahead = self.pose.moved(self._velocity * min(self._missed + 1, _COASTING_FRAMES))
        fit, enough = fit_from(ahead), max(_KEPT * self._quality, _HELD)
        if (fit.support / usual).min() < enough:
            fit = best(fit, self._other_starts(frame, ahead))
        if (fit.support / usual).min() < enough:
            fit = best(fit, self._along_a_beam(fit))
        if (fit.support / usual).mean() < (_FOUND_AGAIN if self._missed else _HELD):
            self._missed += 1
            return
        self._quality = quality = float((fit.support / usual).min())
        self._velocity = fit.pose.change_from(self.pose) * (self._missed == 0)
        self.pose, self._missed = outline.accept(frame, fit, images, other_bones), 0
        self.evidence[frame] = self._evidence(fit, images, quality)

    def label_at(self, frame: int) -> PoseEstimate | None:
        """The pose that a frame's labels give, if it has any. Where they are too few, the followed pose helps."""
        labels = self._labels_px[frame]
        if np.isnan(labels).all():
            return None
        label = self.bone.pose_from(labels, self._cameras)
        if label or not self.pose or self._missed:
            return label
        followed = np.array([self.pose.project(camera, self.bone.shape)[0] for camera in self._cameras])
        errors = np.where(np.isnan(labels[..., 0]), _UNLABELLED_ERROR_PX, LABEL_ERROR_PX)
        return fit_to_points(
            self.bone.shape, np.where(np.isnan(labels), followed, labels), self._cameras, self.pose, errors
        )

    def start(self, frame: int, label: PoseEstimate, images: Sequence[Pixels], other_bones: Sequence[Floats]) -> None:
        """End the stretch so far on a labelled frame, and start the next from it."""
        if self._outline and self.pose and not self._missed:
            self.finish(frame, label)
        else:
            self.finish()
            self._velocity = np.zeros(6)
        if self.bone.surface:
            self._outline = MeshOutline(self.bone.surface, self._reduced, frame, images, label)
        else:
            self._outline = LearnedOutline(self.bone, self._reduced, frame, images, label, other_bones)
        if self._outline.first_fit.support.max() < _LEAST_SUPPORT:
            raise InputError(
                f"Frame {frame + 1} does not show the edges of {self.bone.name} where its labels put them. "
                "Are the labels for another video or frame, or is the mesh another bone's?"
            )
        self.pose, self._missed, self._quality = self._outline.first_fit.pose, 0, 1.0
        self.evidence[frame] = self._evidence(self._outline.first_fit, images, 1.0)

    def finish(self, frame: int = -1, label: PoseEstimate | None = None) -> None:
        """End the stretch, which reached the labelled `frame` if there is a `label`."""
        if not self._outline:
            return
        poses = self._outline.finish(label)
        if label:  # A stretch that misses its label went astray somewhere, and more likely the longer it ran.
            missed = label.pose.change_from(poses[frame].pose)
            beyond_chance = max(0.0, 1 - 20 / (float(missed @ np.linalg.solve(label.covariance, missed)) + 1e-9))
            first = max(poses, key=lambda other: abs(other - frame))
            for other, estimate in poses.items():
                poses[other] = estimate.widened(missed * np.sqrt(beyond_chance * (other - first) / (frame - first)))
        self.poses |= poses

    def _other_starts(self, frame: int, ahead: Pose) -> list[Pose]:
        """Where else the bone may be: where it was, a step to any side, or where the detector finds it."""
        assert self.pose
        if self._missed >= _COASTING_FRAMES:
            return [self.pose, *self._search.poses(self.bone, frame)]
        steps = np.hstack([np.zeros((6, 3)), 0.1 * self.bone.length * np.vstack([np.eye(3), -np.eye(3)])])
        return [self.pose, *map(ahead.moved, steps)]

    def _along_a_beam(self, fit: EdgeFit) -> list[Pose]:
        """Poses that look as the fitted one does in the view that supports it best, but lie nearer or farther."""
        beam = fit.pose.origin - self._cameras[int(fit.support.argmax())].source
        step = np.append(np.zeros(3), 0.1 * self.bone.length * beam / np.linalg.norm(beam))
        return [fit.pose.moved(count * step) for count in (-3, -2, -1, 1, 2, 3)] if fit.support.max() > _HELD else []

    def _evidence(self, fit: EdgeFit, images: Sequence[Pixels], quality: float) -> Evidence:
        in_sight = np.zeros((len(images), len(self.bone.shape)), bool)
        for view, (image, camera, matches) in enumerate(zip(images, self._reduced, fit.matches, strict=True)):
            if fit.support[view] > 0.25:
                around = to_complex(fit.pose.project(camera, self.bone.shape)[0])[:, None] + _NEAR_A_POINT
                steps = np.abs(falls_at(image, around.ravel())).reshape(around.shape).max(axis=1)
                in_sight[view] = steps > _IN_SIGHT * np.median(matches.steps[matches.in_place])
        return Evidence(fit.support, fit.residuals, quality, in_sight)
