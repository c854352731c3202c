"""Accuracy, honesty and speed of tracking a knee that turns out of the image planes.

python benchmarks/tracking_knee.py real                   the real clip of a replaced knee, whole and by halves
python benchmarks/tracking_knee.py simulated [--seeds N]  a simulated knee: bone for even seeds, metal for odd ones
python benchmarks/tracking_knee.py lateral [--seeds N]    one view of a simulated knee that bends in the image plane

The tracker was developed on the first half of the real clip, and on seeds below 100. It is given the reference points
of the labelled frames only. Labelled frames are not counted, and a mean includes the best guess for lost points.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import DATA
from scipy.spatial.transform import Rotation

from KneeLandmarksLib import tracking
from KneeLandmarksLib.tracking import ArrayFrames, Camera, Frames, Labels, Skeleton, State, Tracks
from KneeLandmarksLib.tracking.rigid.poses import Pose
from KneeLandmarksLib.tracking.simulation.knee import KneeRecording

FAR_PX = 10
CLICK_ERROR_PX = 0.7
COLUMNS = ("clip", "given", "labels", "frames", "mean, px", "mean not lost", "lost", "seen")
COLUMNS += (f"seen over {FAR_PX} px", f"inferred over {FAR_PX} px", "frames a second", "frames a CPU second")
# What the tracker is given: the views, the calibration, and the bones.
CASES = {
    "meshes": ([0, 1], True, "meshes"),
    "bones": ([0, 1], True, "bones"),
    "points": ([0, 1], True, None),
    "uncalibrated-bones": ([0, 1], False, "bones"),
    "one-view-bones": ([0], False, "bones"),
    "one-view-points": ([0], False, None),
}


@dataclass(frozen=True)
class Clip:
    name: str
    views: Sequence[Frames]
    cameras: Sequence[Camera]
    skeleton: Skeleton
    names: tuple[str, ...]
    truth_px: np.ndarray
    click_error_px: float


class LateralKnee(KneeRecording):
    """Seen from the side, with all motion in the image plane."""

    view_degrees = ((0.0, 0.0), (0.0, 60.0))

    def poses(self, frame: int) -> dict[str, Pose]:
        return {
            name: Pose(
                Rotation.from_euler("z", np.arctan2(-pose.rotation[0, 1], pose.rotation[1, 1])).as_matrix(),
                pose.origin * (1, 1, 0),
            )
            for name, pose in super().poses(frame).items()
        }


def real_clip(folder: Path) -> Clip:
    views = [tracking.open_frames(folder / f"cam{number}.mp4") for number in (1, 2)]
    cameras = [tracking.read_camera(folder / f"cam{number}_mayacam.txt") for number in (1, 2)]
    reference, skeleton = (
        tracking.read_labels(folder / "points.csv", views),
        tracking.read_skeleton(folder / "bones_with_meshes.json"),
    )
    return Clip("real", views, cameras, skeleton, reference.names, reference.as_array(views[0].count, 2), 0.0)


def simulated_clip(kind: type[KneeRecording], seed: int) -> Clip:
    knee = kind(seed, metal=seed % 2 == 1)
    views = [ArrayFrames(list(view.read(range(knee.count)))) for view in knee.views]
    name = f"{'metal' if seed % 2 else 'bone'} {seed}"
    return Clip(name, views, knee.cameras, knee.skeleton_with_meshes, knee.names, knee.truth_px, CLICK_ERROR_PX)


def figures(tracks: Tracks, truth_px: np.ndarray, frames: slice) -> list[str]:
    counted = ~tracks.labelled[frames]
    errors, states = (
        np.linalg.norm(tracks.estimates_px - truth_px, axis=-1)[frames][counted],
        tracks.states[frames][counted],
    )
    far = [errors[states == state] > FAR_PX for state in (State.SEEN, State.INFERRED)]
    shares = [states == State.LOST, states == State.SEEN, *far]
    means = [errors, errors[states != State.LOST]]
    return [f"{x.mean():.2f}" if len(x) else "" for x in means] + [f"{x.mean():.1%}" if len(x) else "" for x in shares]


def run(clip: Clip, case: str, labelled_frames: int) -> None:
    views, calibrated, bones = CASES[case]
    truth, count = clip.truth_px[:, views], len(clip.truth_px)
    frames = np.linspace(0, count - 1, labelled_frames).round().astype(int).tolist()
    random = np.random.default_rng(0)
    labels = Labels(clip.names, {frame: random.normal(truth[frame], clip.click_error_px) for frame in frames})
    skeleton = {"meshes": clip.skeleton, "bones": replace(clip.skeleton, meshes={}), None: None}[bones]
    wall, cpu = time.perf_counter(), time.process_time()
    tracks = tracking.track(
        [clip.views[v] for v in views], labels, skeleton=skeleton, cameras=clip.cameras if calibrated else None
    )
    speeds = f"{count / (time.perf_counter() - wall):.1f}", f"{count / (time.process_time() - cpu):.1f}"
    halves = {"first half": slice(count // 2), "second half": slice(count // 2, None)} if clip.name == "real" else {}
    for part, counted in {"all": slice(None), **halves}.items():
        cells = (
            clip.name,
            case,
            labelled_frames,
            part,
            *figures(tracks, truth, counted),
            *(speeds if part == "all" else ("", "")),
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", choices=("real", "simulated", "lateral"))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101])
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: all that the clip allows")
    parser.add_argument(
        "--labels", nargs="+", type=int, default=[1, 5], help="numbers of evenly spread labelled frames"
    )
    arguments = parser.parse_args()
    if arguments.clip == "real":
        clips = iter([real_clip(arguments.data / "sequences" / "knee")])
    else:
        clips = (
            simulated_clip(LateralKnee if arguments.clip == "lateral" else KneeRecording, seed)
            for seed in arguments.seeds
        )
    print("|", " | ".join(COLUMNS), "|")
    for clip in clips:
        for case in arguments.cases or [case for case in CASES if arguments.clip != "lateral" or "one-view" in case]:
            for labelled_frames in arguments.labels:
                run(clip, case, labelled_frames)


if __name__ == "__main__":
    main()
