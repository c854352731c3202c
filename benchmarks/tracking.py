"""Accuracy of tracking: the real pig clip, simulated beads, and the simulated walking animal.

python benchmarks/tracking.py pig|beads|one-frame|ten-frames [--seeds N ...]

Seeds below 100 were used in development. The default seeds were not.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
from bead_phantoms import chewing_paths, render_beads
from common import DATA
from scipy import ndimage
from tracking_baseline import track_online

from KneeLandmarksLib import tracking
from KneeLandmarksLib.tracking import ArrayFrames, Labels, State, Tracker, Tracks
from KneeLandmarksLib.tracking.frames import inside
from KneeLandmarksLib.tracking.simulation.animal import LIMB_POINTS, NAMES, SKELETON
from KneeLandmarksLib.tracking.simulation.recording import Recording

BONES = [[NAMES.index(name) for name in bone] for bone in SKELETON.bones.values()]
LIMBS = [NAMES.index(name) for name in LIMB_POINTS]
CLICK_ERROR_PX = 1.0
# A shaft is 20 to 24 pixels wide.
ON_THE_BONE_PX = 10


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def bead_errors(pixels: np.ndarray, truth_px: np.ndarray, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The errors of the best guesses, and the states, when one frame is labelled."""
    names = tuple(map(str, range(truth_px.shape[2])))
    tracks = tracking.track(list(map(ArrayFrames, pixels)), Labels(names, {start: truth_px[start]}))
    return np.linalg.norm(tracks.estimates_px - truth_px, axis=-1), tracks.states


def bead_row(case: str, runs: list[tuple[np.ndarray, np.ndarray]], unit_px: float = 1.0) -> None:
    errors, states = (np.concatenate([array.ravel() for array in arrays]) for arrays in zip(*runs, strict=True))
    shares = (f"{np.mean(states == state):.1%}" for state in (State.INFERRED, State.LOST))
    row(case, errors.mean() / unit_px, errors[states != State.LOST].max() / unit_px, *shares)


def pig(folder: Path) -> None:
    views = [tracking.open_frames(folder / f"cam{number}.avi") for number in (1, 2)]
    truth = tracking.read_labels(folder / "points.csv", views).as_array(25, 2)
    pixels = np.array([list(view.read(range(25))) for view in views])
    row("pig", "mean, px", "worst that is not lost, px", "inferred", "lost")
    for start in (0, 12, 24):
        bead_row(f"from frame {start + 1}", [bead_errors(pixels, truth, start)])
    bead_row("backwards", [bead_errors(pixels[:, ::-1], truth[::-1])])
    bead_row("each view alone", [bead_errors(pixels[[view]], truth[:, [view]]) for view in (0, 1)])
    bead_row("every third frame", [bead_errors(pixels[:, start::3], truth[start::3]) for start in range(3)])
    bead_row("inverted", [bead_errors(255 - pixels, truth)])
    noise = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    bead_row("noise of 8 grey levels added", [bead_errors(pixels + 8 * noise, truth)])
    larger = pixels[:, :, 256:704, 448:832].repeat(3, axis=2).repeat(3, axis=3)
    bead_row("three times as large (original px)", [bead_errors(larger, (truth - (448, 256)) * 3 + 1)], 3)
    runs = []
    for beads in ((0, 3, 6, 9), (1, 4, 7), (2, 5, 8)):
        painted = pixels.copy()
        for frame in range(7, 17):
            for view in (0, 1):
                for x, y in np.rint(truth[frame, view, beads]).astype(int):
                    box = painted[view, frame, y - 12 : y + 13, x - 12 : x + 13]
                    box[7:-7, 7:-7] = ndimage.median_filter(box, 13)[7:-7, 7:-7]
        runs.append(bead_errors(painted, truth))
    bead_row("each bead painted out for ten frames", runs)


def beads(seeds: list[int]) -> None:
    row("simulated beads", "mean, px", "worst that is not lost, px", "inferred", "lost")
    hidden = {(frame + 10 * bead, view, bead) for bead in range(10) for frame in range(8, 18) for view in (0, 1)}
    for case, count, cycle_frames, options, views in (
        ("two views", 120, 40, {}, 2),
        ("one view", 120, 40, {}, 1),
        ("each hidden for ten frames", 120, 40, {"hidden": hidden}, 2),
        ("three times as fast", 40, 13, {}, 2),
        ("600 frames", 600, 40, {}, 2),
    ):
        runs = []
        for seed in seeds[:1] if count > 500 else seeds:
            paths = chewing_paths(seed, count, cycle_frames=cycle_frames)[:, :views]
            runs.append(bead_errors(render_beads(paths, seed=seed, **options).pixels, paths))
        bead_row(case, runs)


def rendered(recording: Recording) -> list[ArrayFrames]:
    """The views, rendered once into temporary files."""
    views = []
    for view in range(2):
        with tempfile.TemporaryFile() as file:
            pixels = np.memmap(file, np.uint8, "w+", shape=(recording.count, *recording.shape))
        for frame in range(recording.count):
            pixels[frame] = recording.render(frame, view)
        views.append(ArrayFrames(np.asarray(pixels)))
    return views


def errors_px(recording: Recording, points_px: np.ndarray) -> np.ndarray:
    """NaN where the true point is outside the field."""
    errors = np.linalg.norm(points_px - recording.truth_px, axis=-1)
    return np.where(inside(recording.truth_px, recording.shape), errors, np.nan)


def swaps_and_delays(recording: Recording, points_px: np.ndarray, held: np.ndarray) -> tuple[int, list[int]]:
    """The frames in which a bone lies on its twin, and for each occlusion the frames until it is back on the bone.

    A bone is occluded while its shaft touches a bone of the other leg, or one of its ends is outside the field.
    """
    truth, swaps, delays = recording.truth_px, 0, []
    along = np.linspace(0, 1, 30)[:, None]
    shafts = [(1 - along) * truth[:, :, [a]] + along * truth[:, :, [b]] for a, b in BONES]
    for number, bone in enumerate(BONES):
        own, twin = (
            np.linalg.norm(points_px[:, :, bone] - truth[:, :, ends], axis=-1) for ends in (bone, BONES[number - 2])
        )
        swaps += int(((own.mean(axis=-1) > 2 * ON_THE_BONE_PX) & (twin.mean(axis=-1) < own.mean(axis=-1) / 2)).sum())
        other_leg = np.concatenate(shafts[2:] if number < 2 else shafts[:2], axis=2)
        apart = np.linalg.norm(shafts[number][:, :, :, None] - other_leg[:, :, None], axis=-1).min(axis=(2, 3))
        occluded = (apart < 2 * ON_THE_BONE_PX) | ~inside(truth[:, :, bone], recording.shape).all(axis=-1)
        back = ((own < ON_THE_BONE_PX) & held[:, :, bone]).all(axis=-1)
        for frame, view in np.argwhere(occluded[:-1] & ~occluded[1:]):
            delays.append(int(np.append(back[frame + 1 :, view], True).argmax()))
    return swaps, delays


def one_frame(seeds: list[int]) -> None:
    row("seed", "tracker", "limbs: mean, px", "worst not lost", "lost", "swapped", "occlusions", "longest delay")
    torsos = []
    for seed in seeds:
        recording = Recording(seed)
        views, labels = rendered(recording), recording.labels([0], CLICK_ERROR_PX)
        tracks = tracking.track(views, labels, skeleton=SKELETON)
        online = np.stack([track_online(view, labels.frames[0][n], BONES) for n, view in enumerate(views)], axis=1)
        for name, points, held in (
            ("graph", tracks.estimates_px, tracks.states != State.LOST),
            ("online", online, np.ones(tracks.states.shape, bool)),
        ):
            errors = errors_px(recording, points)
            limbs, kept = errors[:, :, LIMBS], held[:, :, LIMBS]
            swaps, delays = swaps_and_delays(recording, points, held)
            lost = f"{np.mean(~kept[np.isfinite(limbs)]):.1%}"
            row(seed, name, np.nanmean(limbs), np.nanmax(limbs[kept]), lost, swaps, len(delays), max(delays))
        torsos.append((seed, "two views", *torso_cells(recording, tracks, [0, 1])))
        for view, name in enumerate(("side view alone", "oblique view alone")):
            own = Labels(NAMES, {0: labels.frames[0][[view]]})
            alone = tracking.track([views[view]], own, skeleton=SKELETON)
            torsos.append((seed, name, *torso_cells(recording, alone, [view])))
    row("seed", "torso", "mean, px", "worst not lost", "inferred", "lost")
    for cells in torsos:
        row(*cells)


def torso_cells(recording: Recording, tracks: Tracks, views: list[int]) -> list[object]:
    torso = slice(LIMBS[0])
    truth, states = recording.truth_px[:, views, torso], tracks.states[:, :, torso]
    there = inside(truth, recording.shape)
    errors, states = np.linalg.norm(tracks.estimates_px[:, :, torso] - truth, axis=-1)[there], states[there]
    shares = (f"{np.mean(states == state):.1%}" for state in (State.INFERRED, State.LOST))
    return [errors.mean(), errors[states != State.LOST].max(), *shares]


def ten_frames(seeds: list[int]) -> None:
    results: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for seed in seeds:
        recording = Recording(seed)
        labels = recording.labels(range(0, recording.count, 31), CLICK_ERROR_PX)
        tracker = Tracker(rendered(recording), skeleton=SKELETON)
        for count, name in enumerate(["plain model", *(f"+ {prior}" for prior in tracking.PRIORS)]):
            tracker.priors = tracking.PRIORS[:count]
            tracks: Tracks = tracker.track(labels)
            errors = np.where(tracks.labelled, np.nan, errors_px(recording, tracks.estimates_px))
            results.setdefault(name, []).append((errors, tracks.states))
    row("model", "all: mean, px", "torso", "limbs", "99th percentile", "worst not lost", "lost", "by seed")
    for name, runs in results.items():
        errors, states = (np.array(arrays) for arrays in zip(*runs, strict=True))
        means = (np.nanmean(errors[..., points]) for points in (slice(None), slice(LIMBS[0]), LIMBS))
        lost = f"{np.mean(states[np.isfinite(errors)] == State.LOST):.1%}"
        by_seed = ", ".join(f"{np.nanmean(one):.2f}" for one in errors)
        row(name, *means, np.nanpercentile(errors, 99), np.nanmax(errors[states != State.LOST]), lost, by_seed)


def main() -> None:
    parts = {"beads": beads, "one-frame": one_frame, "ten-frames": ten_frames}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["pig", *parts])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    arguments = parser.parse_args()
    if arguments.part == "pig":
        pig(arguments.data / "sequences" / "pig")
    else:
        parts[arguments.part](arguments.seeds)


if __name__ == "__main__":
    main()
