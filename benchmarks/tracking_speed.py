"""Time and memory of `knee-landmarks track` on two 1536 x 1024 views with four bones and a torso.

python benchmarks/tracking_speed.py [--frames 2000 500]   the command, at each length
python benchmarks/tracking_speed.py --search               the detector against the paper's full rotation search

The simulated gait repeats after 300 frames, so only those are rendered and encoded; their packets are then repeated.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from scipy import ndimage, signal

from KneeLandmarksLib import tracking
from KneeLandmarksLib.tracking.detectors.bones import BoneDetector
from KneeLandmarksLib.tracking.detectors.hog import CELL, hog, turned
from KneeLandmarksLib.tracking.formats.point_tables import write_xmalab_2d
from KneeLandmarksLib.tracking.frames import inside
from KneeLandmarksLib.tracking.simulation.animal import LIMB_POINTS, NAMES, SKELETON
from KneeLandmarksLib.tracking.simulation.demo import write_clip
from KneeLandmarksLib.tracking.simulation.recording import Recording

SEED = 100
LIMBS = [NAMES.index(name) for name in LIMB_POINTS]


def repeat(source: Path, target: Path, count: int) -> None:
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        time_base = reader.streams.video[0].time_base
        for index, data in enumerate(islice(cycle([bytes(p) for p in reader.demux() if p.size]), count)):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, time_base, index, index
            packet.is_keyframe = True
            writer.mux(packet)


def time_command(counts: list[int]) -> None:
    recording = Recording(SEED, min(300, max(counts)))
    print("| frames | wall, s | CPU, s | peak memory, MB | limbs: mean, px | limbs lost |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = write_clip(folder, recording)
        write_xmalab_2d(folder / "first.csv", NAMES, recording.truth_px[:1])
        for count in counts:
            videos = [folder / f"long_{source.name}" for source in sources]
            for source, video in zip(sources, videos, strict=True):
                repeat(source, video, count)
            options = ["--labels", folder / "first.csv", "--bones", folder / "bones.json", "--out", folder / "out"]
            command = [Path(sys.executable).with_name("knee-landmarks"), "track", *videos, *options]
            start = time.perf_counter()
            process = subprocess.Popen([*command, "--progress", "none"], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - start
            if status:
                sys.exit("The command failed.")
            labels = tracking.read_labels(folder / "out" / "tracks.csv", list(map(tracking.open_frames, videos)))
            truth = recording.truth_px[np.arange(count) % recording.count][:, :, LIMBS]
            errors = np.linalg.norm(labels.as_array(count, 2)[:, :, LIMBS] - truth, axis=-1)
            errors = errors[inside(truth, recording.shape)]
            print(
                f"| {count} | {wall_s:.0f} | {usage.ru_utime + usage.ru_stime:.0f} | {usage.ru_maxrss / 1024:.0f} "
                f"| {np.nanmean(errors):.2f} | {np.isnan(errors).mean():.1%} |",
                flush=True,
            )


def full_search(detector: BoneDetector, frame: np.ndarray) -> list[np.ndarray]:
    """Each part's best pose, as (2, 2) ends in the frame, when the image is turned to 181 angles as in the paper."""
    image = detector.bands(frame).sharp
    side = int(np.hypot(*image.shape)) // CELL * CELL
    centre = complex(image.shape[1] - 1, image.shape[0] - 1) / 2
    best = [(-np.inf, np.zeros(2))] * len(detector.parts)
    # Leg bones point downward: the 181 angles are those within a right angle of that.
    for direction in np.exp(1j * np.radians(np.arange(181))):
        features = hog(turned(image, centre, direction, (side, side)), detector.background.floor)
        features -= detector.background.mean
        for number, (part, weights) in enumerate(zip(detector.parts, detector.discriminants, strict=True)):
            scores = signal.fftconvolve(features, weights[:, ::-1, ::-1], "valid", axes=(1, 2)).sum(axis=0)
            scores = ndimage.gaussian_filter(scores, 0.5)
            if scores.max() > best[number][0]:
                row, column = np.unravel_index(scores.argmax(), scores.shape)
                middle = complex(column + weights.shape[2] / 2, row + weights.shape[1] / 2) * CELL - side * (1 + 1j) / 2
                ends = middle + np.array([0, part.outline.length]) - (part.outline.low + part.outline.high) / 2
                best[number] = (scores.max(), centre + direction * ends)
    return [detector.reduction.to_frame(pose) for _, pose in best]


def compare_searches() -> None:
    recording = Recording(SEED)
    bones = [[NAMES.index(name) for name in bone] for bone in SKELETON.bones.values()]
    others = [recording.render(frame, 0) for frame in range(10, 300, 20)]
    detector = BoneDetector(bones, {0: recording.truth_px[0, 0]}, {0: recording.render(0, 0)}, others)
    times, apart, errors = [], [], []
    for index in range(15, 300, 50):
        frame, start = recording.render(index, 0), time.process_time()
        full, middle = full_search(detector, frame), time.process_time()
        fast = detector.detect(index, frame)
        times.append((middle - start, time.process_time() - middle))
        for ends, (candidates, _) in zip(full, fast, strict=True):
            distances = np.linalg.norm(candidates - ends, axis=-1).mean(axis=1)
            apart.append(distances.min())
            # A detector cannot tell a bone from its twin, so each answer is held against the nearest true bone.
            answers = np.array([ends, candidates[distances.argmin()]])[:, None]
            errors.append(np.linalg.norm(answers - recording.truth_px[index, 0, bones], axis=-1).mean(-1).min(axis=1))
    cell_px = CELL * detector.reduction.factor
    print("CPU s a frame, four bones: full search {:.2f}, coarse to fine {:.3f}".format(*np.mean(times, axis=0)))
    print(f"best poses of the full search with a candidate within a cell: {sum(np.less(apart, cell_px))}/{len(apart)}")
    print("median error, px: full search {:.1f}, that candidate {:.1f}".format(*np.median(errors, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", nargs="+", type=int, default=[2000])
    parser.add_argument("--search", action="store_true")
    arguments = parser.parse_args()
    if arguments.search:
        compare_searches()
    else:
        time_command(arguments.frames)
