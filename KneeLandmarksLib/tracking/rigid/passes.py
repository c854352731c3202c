"""Runs every rigid bone forward and backward from its labels, and says what is known of it in each frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ...core.sampling import Pixels
from ..cameras import Camera
from ..detectors.images import Reduction, bilinear, reduce, to_complex
from ..frames import Frames, Progress, inside, read_checked, with_cause
from ..points import BonePoses, State
from .bones import RigidBone
from .edges import edge_image
from .follower import Evidence, Follower
from .poses import PoseEstimate
from .search import BoneSearch

# Frames are reduced until the shortest bone is about this many pixels long.
_BONE_PX = 110
# In reduced pixels: the largest expected error of a seen point, and of an inferred one.
_SEEN_ERROR, _INFERRED_ERROR = 1.8, 3.5
# A fit is trusted fully from this share of the labelled frame's support on, in its worse view.
_FULL_QUALITY = 0.9
# Across a gap, a bone may speed up by this share of its length in each frame.
_ACCELERATION = 0.005
# Going backward, this many bytes of reduced images are read at once.
_BLOCK_BYTES = 100_000_000


@dataclass(frozen=True, eq=False)
class FollowedBone:
    """A bone's poses, and its points as `Tracks` has them: (frames, views, points, 2) and (frames, views, points)."""

    poses: BonePoses
    estimates_px: Floats
    states: np.ndarray
    confidence: Floats


def follow_bones(
    views: Sequence[Frames],
    cameras: Sequence[Camera],
    bones: Sequence[RigidBone],
    labels_px: Floats,
    progress: Progress,
) -> tuple[list[FollowedBone], list[list[int]]]:
    """Each bone through the whole sequence, and each view's frames that could not be decoded.

    `labels_px` is (frames, views, points, 2). Between two labels a bone is followed from both sides.
    """
    count, own_labels = views[0].count, [labels_px[:, :, bone.points] for bone in bones]
    starts = [
        {
            frame: label
            for frame in np.flatnonzero(np.isfinite(labels).any(axis=(1, 2, 3))).tolist()
            if (label := bone.pose_from(labels[frame], cameras))
        }
        for bone, labels in zip(bones, own_labels, strict=True)
    ]
    images = _Images(views, cameras, bones, starts)
    first, last = min(map(min, starts)), max(map(max, starts))
    orders = [order for order in (range(first, count), range(last, -1, -1)) if len(order) > 1]
    search, passes, done = BoneSearch(views, cameras, bones, labels_px, progress), [], 0
    for order in orders:
        followers = [
            Follower(bone, cameras, images.cameras, labels, search)
            for bone, labels in zip(bones, own_labels, strict=True)
        ]
        for frame, pair in zip(order, images.read(order), strict=True):
            for follower in followers:
                follower.follow(frame, pair, _others(followers, follower))
            labelled = [(follower, label) for follower in followers if (label := follower.label_at(frame))]
            for follower, label in labelled:
                follower.pose = follower.pose or label.pose
            for follower, label in labelled:
                follower.start(frame, label, pair, _others(followers, follower))
            progress("Following the bones", done := done + 1, sum(map(len, orders)))
        for follower in followers:
            follower.finish()
        passes.append(followers)
    results = [_combined(followers, cameras, views, images.factor) for followers in zip(*passes, strict=True)]
    return results, [sorted(frames) for frames in images.unreadable]


def _others(followers: Sequence[Follower], own: Follower) -> list[Floats]:
    return [other.pose.to_world(other.bone.shape) for other in followers if other is not own and other.pose]


class _Images:
    """The views as reduced images of attenuation. A frame that cannot be decoded is blank."""

    def __init__(
        self,
        views: Sequence[Frames],
        cameras: Sequence[Camera],
        bones: Sequence[RigidBone],
        starts: Sequence[dict[int, PoseEstimate]],
    ) -> None:
        firsts = [labels[min(labels)].pose for labels in starts]
        length_px = min(
            bone.length * camera.pixels_per_unit(pose.origin)
            for bone, pose in zip(bones, firsts, strict=True)
            for camera in cameras
        )
        self.factor, self._views = max(1, round(length_px / _BONE_PX)), views
        self.cameras = [
            replace(camera, shape=view.shape).reduced(self.factor) for camera, view in zip(cameras, views, strict=True)
        ]
        self.unreadable: list[set[int]] = [set() for _ in views]
        self._labelled = {frame for labels in starts for frame in labels}
        frame = min(starts[0])
        labelled = [(bone, labels[frame].pose) for bone, labels in zip(bones, starts, strict=True) if frame in labels]
        self._reductions = []
        for view, camera in zip(views, self.cameras, strict=True):
            small = reduce(self._decoded(view, frame, next(read_checked(view, [frame]))), self.factor)
            low, high = np.percentile(small, [0.5, 99.5]).tolist()
            bright = (
                sum(_contrast(small, to_complex(pose.project(camera, bone.shape)[0])) for bone, pose in labelled) > 0
            )
            self._reductions.append(Reduction(self.factor, *(low, high + 1e-6)[:: -1 if bright else 1]))

    def read(self, order: range) -> Iterator[list[Pixels]]:
        """Yield both views' images of each frame, in rising or falling order."""
        size = sum(4 * int(np.prod(camera.shape)) for camera in self.cameras)
        block = len(order) if order.step > 0 else max(1, _BLOCK_BYTES // size)
        for start in range(0, len(order), block):
            rising = sorted(order[start : start + block])
            frames = zip(rising, *(read_checked(view, rising) for view in self._views), strict=True)
            pairs = (
                [self._prepared(number, index, frame) for number, frame in enumerate(both)] for index, *both in frames
            )
            yield from pairs if order.step > 0 else reversed(list(pairs))

    def _prepared(self, number: int, index: int, frame: np.ndarray | None) -> Pixels:
        if frame is None and index not in self._labelled:
            self.unreadable[number].add(index)
            return np.zeros((2, 2), np.float32)
        return edge_image(self._reductions[number](self._decoded(self._views[number], index, frame)))

    @staticmethod
    def _decoded(view: Frames, index: int, frame: np.ndarray | None) -> np.ndarray:
        if frame is None:
            raise InputError(with_cause(f"Frame {index + 1} of {view.name} is labelled, but cannot be decoded.", view))
        return frame


def _contrast(image: Pixels, points: np.ndarray) -> float:
    """How much brighter the image is just inside a bone's complex `points` than just outside them."""
    shares = np.linspace(0.02, 0.3, 8)[:, None]
    inner, outer = (bilinear(image, points + side * shares * (points - points.mean()))[0] for side in (-1, 1))
    return float(np.mean(inner - outer))


def _combined(
    followers: Sequence[Follower], cameras: Sequence[Camera], views: Sequence[Frames], factor: int
) -> FollowedBone:
    """One bone from its passes."""
    bone, count = followers[0].bone, views[0].count
    found: dict[int, PoseEstimate] = {}
    evidence: dict[int, Evidence] = {}
    for follower in followers:
        for frame, estimate in follower.poses.items():
            shown = follower.evidence[frame]
            # The fewer of its edges a frame shows, the likelier it is that some of those are something else's.
            estimate = replace(
                estimate, covariance=estimate.covariance / np.clip(shown.quality / _FULL_QUALITY, 0.05, 1) ** 4
            )
            found[frame] = found[frame].joined(estimate) if frame in found else estimate
            evidence[frame] = max(shown, evidence.get(frame, shown), key=lambda each: each.support.mean())
    estimates = _with_gaps_filled(found, count, bone.length)
    points_px, errors_px = map(np.array, zip(*(each.project(cameras, bone.shape) for each in estimates), strict=True))
    matrices = np.array([bone.matrix(estimate.pose) for estimate in estimates])
    errors_px = np.hypot(errors_px, bone.misfit * cameras[0].pixels_per_unit(estimates[0].pose.origin))
    in_sight, support, residuals = np.zeros(errors_px.shape, bool), *np.full((2, count, 2), np.nan)
    for frame, shown in evidence.items():
        in_sight[frame], support[frame], residuals[frame] = shown.in_sight, shown.support, shown.residuals * factor
    in_field = np.stack([inside(points_px[:, number], view.shape) for number, view in enumerate(views)], axis=1)
    states = _states(errors_px / factor, in_sight) * in_field
    confidence = np.array([0, 0.5, 1])[states] / (1 + (errors_px / factor / _INFERRED_ERROR) ** 2)
    worst_px = errors_px.max(axis=(1, 2))
    own_states = _states(worst_px / factor, np.isfinite(support[:, 0]))
    matrices[own_states == State.LOST] = np.nan
    poses = BonePoses(matrices, bone.units_per_mm, own_states, worst_px, support, residuals)
    return FollowedBone(poses, points_px, states, confidence)


def _states(errors: Floats, in_sight: np.ndarray) -> np.ndarray:
    held = np.where(in_sight & (errors <= _SEEN_ERROR), State.SEEN, State.INFERRED)
    return np.where(errors <= _INFERRED_ERROR, held, State.LOST).astype(np.uint8)


def _with_gaps_filled(found: dict[int, PoseEstimate], count: int, length: float) -> list[PoseEstimate]:
    """A pose for every frame. One that was not found lies between its neighbours, ever less surely."""
    frames, filled = sorted(found), dict(found)
    acceleration = np.diag(np.repeat([2 * _ACCELERATION, _ACCELERATION * length], 3) ** 2)
    for before, after in pairwise(frames):
        change = found[after].pose.change_from(found[before].pose)
        for frame in range(before + 1, after):
            covariance = found[before].covariance + found[after].covariance
            covariance += acceleration * ((frame - before) * (after - frame) / 2) ** 2
            share = (frame - before) / (after - before)
            # The farther it moved, the less is known of when it did.
            filled[frame] = PoseEstimate(found[before].pose.moved(change * share), covariance).widened(
                change * share * (1 - share)
            )
    unknown = acceleration / _ACCELERATION**2
    return [
        filled.get(frame) or PoseEstimate(found[frames[0] if frame < frames[0] else frames[-1]].pose, unknown)
        for frame in range(count)
    ]
