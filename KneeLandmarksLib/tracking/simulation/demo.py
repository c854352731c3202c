"""A short simulated clip, written as a lab would have it, and tracked from its first frame."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from ..formats.mayacam import write_camera
from ..formats.point_tables import read_labels, write_xmalab_2d
from ..formats.results import check_folder, write_results
from ..formats.sequences import open_frames
from ..formats.skeletons import write_skeleton
from ..formats.video import write_video
from ..frames import Progress, quiet
from ..points import Tracks
from ..tracker import track
from .animal import NAMES, SKELETON
from .recording import Recording


def demo_recording() -> Recording:
    """Half a stride at half size, in which the legs cross and a foot leaves the field."""
    return Recording(0, count=75, shape=(512, 768))


def write_clip(folder: Path, recording: Recording, progress: Progress = quiet) -> list[Path]:
    """Write two views, labels.csv (frame 1), truth.csv, bones.json and two calibrations. Returns the views.

    The views are AVI files or, without PyAV, folders of PNG frames.
    """
    paths = []
    for number, (view, camera) in enumerate(zip(recording.views, recording.cameras, strict=True)):
        progress("Simulating", number, 2)
        frames = (recording.render(frame, number) for frame in range(recording.count))
        if find_spec("av"):
            paths.append(folder / f"{view.name}.avi")
            write_video(paths[-1], frames)
        else:
            paths.append(folder / view.name)
            paths[-1].mkdir(parents=True, exist_ok=True)
            for index, frame in enumerate(frames, 1):
                Image.fromarray(frame).save(paths[-1] / f"frame{index}.png", compress_level=1)
        write_camera(folder / f"{view.name}_mayacam.txt", camera)
    write_xmalab_2d(folder / "labels.csv", NAMES, recording.labels([0]).as_array(recording.count, 2))
    write_xmalab_2d(folder / "truth.csv", NAMES, recording.truth_px)
    write_skeleton(folder / "bones.json", SKELETON)
    progress("Simulating", 2, 2)
    return paths


def run_demo(folder: str | os.PathLike[str], *, progress: Progress = quiet) -> Tracks:
    """Write a clip in which the legs cross into `folder`/clip, track it, and write the results into `folder`."""
    folder, recording = Path(folder), demo_recording()
    check_folder(folder)
    views = [open_frames(path) for path in write_clip(folder / "clip", recording, progress)]
    labels = read_labels(folder / "clip" / "labels.csv", views)
    tracks = track(views, labels, skeleton=SKELETON, cameras=recording.cameras, progress=progress)
    write_results(folder, tracks, views, skeleton=SKELETON, progress=progress)
    return tracks
