"""Tracking in a worker, which keeps the detections for the next call. Frames travel as a folder of .npy files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from KneeLandmarksLib import tracking
from KneeLandmarksLib.cli import print_event
from KneeLandmarksLib.frontend import InputError, Radiograph, Spacing
from KneeLandmarksLib.tracking import Camera, Labels, Skeleton, Tracker, Tracks

from .tasks import load_model

# Slicer holds every frame of a sequence in memory.
MOST_PIXELS_IN_SCENE = 4_000_000_000


@dataclass(frozen=True)
class SavedFrames:
    """The library's `Frames`, in a folder. A frame that could not be decoded has no file.

    `tags` is a radiograph without pixels: the pixel size, side and mirroring of every frame.
    """

    folder: Path
    name: str
    count: int
    shape: tuple[int, int]
    tags: Radiograph

    @property
    def spacing(self) -> Spacing | None:
        """The true pixel size, if known."""
        return self.tags.spacing

    def describe(self, index: int) -> Radiograph:
        """What is known of a frame."""
        return self.tags

    def file(self, index: int) -> Path:
        """Where a frame is kept."""
        return self.folder / f"{index}.npy"

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these indices."""
        return (np.load(self.file(index)) if self.file(index).exists() else None for index in indices)


@dataclass(frozen=True)
class Setting:
    """What detections depend on, apart from the labels. With `knees`, the knee model finds the points."""

    views: tuple[SavedFrames, ...]
    cameras: tuple[Camera, ...]
    skeleton: Skeleton
    knees: bool
    model_folder: Path | None


_last: tuple[object, Tracker] | None = None


def decode(path: Path, folder: Path) -> SavedFrames:
    """Save the frames of a video."""
    view = tracking.open_frames(path)
    if view.count * view.shape[0] * view.shape[1] > MOST_PIXELS_IN_SCENE:
        raise InputError(
            f"{view.name} is too long to hold in Slicer. Use `knee-landmarks track`, or cut it into parts."
        )
    tags = view.describe(0)
    if any(view.describe(index).spacing != tags.spacing for index in range(view.count)):
        # A sequence in Slicer has one pixel size, and a wrong one is worse than none.
        tags = replace(tags, spacing=None, pixel_aspect=tags.aspect)
    frames = SavedFrames(folder, path.stem, view.count, view.shape, tags)
    for index, frame in enumerate(view.read(range(view.count))):
        if frame is not None:
            np.save(frames.file(index), frame)
        _report("Decoding", index + 1, view.count)
    return frames


def track(setting: Setting, labels: Labels | None) -> Tracks:
    """Track, from the last call's detections if they still serve."""
    global _last
    # A radiograph equals only itself, so settings are compared as text, which abridges a mesh.
    key = repr(setting), [mesh.vertices_mm.tobytes() for mesh in setting.skeleton.meshes.values()]
    if _last is None or _last[0] != key:
        model = load_model(setting.model_folder) if setting.knees else None
        _last = key, Tracker(setting.views, skeleton=setting.skeleton, cameras=setting.cameras, model=model)
    return _last[1].track(labels, progress=_report)


def export(folder: Path, tracks: Tracks, setting: Setting) -> list[Path]:
    """Write what the `track` command writes."""
    return tracking.write_results(folder, tracks, setting.views, skeleton=setting.skeleton, progress=_report)


def _report(stage: str, done: int, total: int) -> None:
    print_event("progress", description=stage, done=done, total=total)
