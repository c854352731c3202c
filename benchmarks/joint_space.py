"""Joint-space widths: phantoms, cost, means by grade, the rim, the manual landmarks, and repeatability.

    python benchmarks/joint_space.py DATA/knees DATA/grades --split test --knees 160

Each folder holds images.csv (image, kl, split, and perhaps spacing_mm) and perhaps landmarks.csv. Without a folder,
only the phantoms and their cost are run.
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from joint_phantoms import Phantom
from scipy import ndimage

from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.radiograph import Radiograph, Spacing
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.measurement.joint import Joint
from KneeLandmarksLib.measurement.margins import margin_heights
from KneeLandmarksLib.measurement.measure import measure_knee
from KneeLandmarksLib.measurement.quantities import UNCERTAIN_WIDTHS
from KneeLandmarksLib.measurement.views import TYPICAL_WIDTH_MM
from KneeLandmarksLib.report.overlay import draw_overlay

PIXELS_MM = ((0.1, 0.1), (0.15, 0.15), (0.2, 0.2), (0.3, 0.3), (0.4, 0.4), (0.5, 0.5), (0.2, 0.4), (0.35, 0.15))
ANGLES_DEG = (0, 5, -17, 45, 90, 200)
# The OAI's readers at grades 0 to 4, on the knees that have a reading.
READERS_MM = {"jsw_x250": (6.04, 5.88, 5.83, 4.64, 3.42), "jsw_min_medial": (4.71, 4.52, 4.45, 3.15, 2.35)}


def phantoms() -> None:
    """Print the error of all 18 widths, over pixel sizes, angles, sides and outlines that miss by 0.3 mm (SD)."""
    gaps = {"gaps of 1 to 8 mm": (1, 2, 3, 5, 8), "gaps of 0.25 to 0.75 mm": (0.25, 0.5, 0.75), "bone on bone": (-0.5,)}
    print("\nPhantoms: error in mm")
    for label, medial_mm in gaps.items():
        errors, in_contact = [], []
        for seed, (pixel, angle) in enumerate(itertools.product(PIXELS_MM, ANGLES_DEG)):
            gap, mirrored = medial_mm[seed % len(medial_mm)], seed % 4 < 2
            phantom = Phantom(gap, spacing_mm=pixel, angle_deg=angle, mirrored=mirrored, noise=0.01, seed=seed)
            found = measure_knee(phantom.knee(), phantom.radiograph()).measurements
            errors.append([found[column] - true for column, true in phantom.truth_mm().items()])
            in_contact += [found[column] for column, true in phantom.truth_mm().items() if true == 0]
        sizes = np.abs(errors)
        worst = PIXELS_MM[sizes.max(axis=1).argmax() // len(ANGLES_DEG)]
        print(
            f"  {label}: mean {np.mean(errors):+.3f}, {np.mean(sizes <= 0.05):.1%} of {sizes.size} within 0.05, "
            f"largest {sizes.max():.3f} (pixels of {worst[0]} x {worst[1]} mm)"
            + (f"; largest width where the bones touch {max(in_contact):.3f}" if in_contact else "")
        )


def cost() -> None:
    """Print the CPU time of measuring and of drawing one knee."""
    print("\nCost: median CPU ms a knee")
    for size in (0.1, 0.15, 0.3):
        phantom = Phantom(spacing_mm=(size, size), angle_deg=5, band=0.5, noise=0.03)
        radiograph, stamps = phantom.radiograph(), []
        for knee in [replace(phantom, seed=seed).knee() for seed in range(50)]:
            start = time.process_time()
            measured = measure_knee(knee, radiograph)
            middle = time.process_time()
            draw_overlay(radiograph, measured)
            stamps.append((start, middle, time.process_time()))
        measuring, drawing = 1000 * np.median(np.diff(stamps), axis=0)
        print(f"  {size} mm pixels: measuring {measuring:.1f}, overlay {drawing:.1f}")


def retake(radiograph: Radiograph, spacing_mm: float, rng: np.random.Generator) -> Radiograph:
    """The film shifted by up to 3 mm, turned 5 degrees, on 0.2 to 0.4 mm pixels, with another gamma and 1 % noise."""
    pixels = radiograph.pixels.astype(np.float32)
    new_mm, angle = rng.uniform(0.2, 0.4), np.radians(rng.choice([-5, 5]))
    matrix = new_mm / spacing_mm * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    shape = np.rint((np.array(pixels.shape) * spacing_mm + 14) / new_mm).astype(int)
    offset = np.array(pixels.shape) / 2 - matrix @ shape / 2 + rng.uniform(-3, 3, 2) / spacing_mm
    moved = ndimage.affine_transform(pixels, matrix, offset, tuple(shape), order=3, mode="nearest")
    grey = np.clip((moved - pixels.min()) / np.ptp(pixels), 0, 1) ** np.exp(rng.uniform(-0.35, 0.35))
    return Radiograph((grey + rng.normal(0, 0.01, grey.shape)).astype(np.float32), spacing=Spacing(new_mm, new_mm))


def column(knees: Sequence[Knee | None], name: str) -> np.ndarray:
    """One measurement of each knee; NaN where it is missing."""
    return np.array([knee.measurements.get(name, np.nan) if knee else np.nan for knee in knees])


def by_grade(knees: Sequence[Knee | None], grades: np.ndarray) -> None:
    """Print the mean widths beside the readers', the share that is `ok`, and the rim distance."""
    ok = np.array([bool(knee and not knee.reasons) for knee in knees])
    print(f"\nMeans in mm by grade (the OAI's readers, on other knees); {knees.count(None)} of {len(knees)} missed")
    for grade in np.unique(grades):
        own = grades == grade
        means = (
            f"{name} {np.nanmean(column(knees, f'{name}_mm')[own]):.2f} ({readers[grade]:.2f})"
            for name, readers in READERS_MM.items()
        )
        print(f"  {grade}: n = {own.sum()}, {', '.join(means)}, ok {ok[own].mean():.0%}")
    x = np.nanpercentile(column(knees, "jsw_min_medial_x"), [2, 50, 98])
    print(f"  the medial minimum lies at x = {x[1]:.2f} (0.12), 96 % from {x[0]:.2f} to {x[2]:.2f} (0.06 to 0.25)")
    reasons = Counter(reason.value for knee in knees if knee for reason in knee.reasons)
    print(f"  {ok.mean():.1%} ok; {dict(reasons.most_common())}")
    rims = column(knees, "rim_distance_mm")
    print(
        f"  rim distance: quartiles {np.nanpercentile(rims, [25, 50, 75]).round(2)} (2.6, 3.45, 4.6); "
        f"{np.mean(rims > 6.5):.1%} over 6.5"
    )
    for name in UNCERTAIN_WIDTHS:
        stated = np.nanpercentile(column(knees, f"{name}_uncertainty_mm")[ok], [50, 95]).round(2)
        print(f"  uncertainty of {name} in ok knees: median {stated[0]}, 95th percentile {stated[1]}")


def against_landmarks(knees: dict[Path, Knee | None], table: Path) -> None:
    """Print how the gap differs from that between two manual landmarks, near x = 0.2 and 0.8: a stand-in for a reader.

    Each landmark is held against its own margin, so an error in placing all of them cancels. They never close a joint,
    so gaps under 2 mm are left out. They lie further apart than a reader's margins, so the mean is taken off.
    """
    manual: dict[Path, dict[str, tuple[float, float]]] = defaultdict(dict)
    for row in read_table(table, ["image", "landmark", "x_px", "y_px"]):
        manual[row.path()][row["landmark"]] = float(row["x_px"]), float(row["y_px"])
    print("\nThe gap against the manual landmarks', in mm")
    for name, pair in (("jsw_x250", ("F14", "T7")), ("jsw_x800", ("F10", "T1"))):
        rows = []
        for path, knee in knees.items():
            if knee and knee.measurements.get(f"{name}_mm", 0) > 2 and (frame := (joint := Joint.of(knee)).frame):
                xs, ys = frame.from_image(np.array([manual[path][landmark] for landmark in pair])).T
                misses = (
                    ys - margin_heights(frame.from_image(joint.femur), frame.from_image(joint.tibia), xs).diagonal()
                )
                difference_mm = (misses[1] - misses[0]) * knee.measurements["femoral_width_mm"]
                rows.append((difference_mm, knee.measurements[f"{name}_uncertainty_mm"], not knee.reasons))
        differences, stated, ok = np.array([row for row in rows if np.isfinite(row[0])]).T
        ok = ok > 0
        covered = np.abs(differences - differences[ok].mean()) <= stated
        print(
            f"  {'-'.join(pair)}: SD {differences[ok].std():.2f} in {ok.sum()} ok knees, {covered[ok].mean():.0%} "
            f"within the uncertainty of {name}; SD {differences[~ok].std():.2f} in the {(~ok).sum()} others"
        )


def repeatability(takes: Sequence[Sequence[Knee | None]]) -> None:
    """Print the SD within a knee, pooled over all takes, and over those that are `ok`."""
    print(f"\nRepeatability over {len(takes[0])} takes of {len(takes)} knees: SD in mm")
    ok = np.array([[bool(knee and not knee.reasons) for knee in knees] for knees in takes])
    for name in (*UNCERTAIN_WIDTHS, "rim_distance", "femoral_width"):
        values = np.array([column(knees, f"{name}_mm") for knees in takes])
        sds = [
            np.sqrt(np.nanvar(some[np.isfinite(some).sum(axis=1) > 1], axis=1, ddof=1).mean())
            for some in (values, np.where(ok, values, np.nan))
        ]
        print(f"  {name}: {sds[0]:.3f}; of ok takes {sds[1]:.3f}; {np.isnan(values).sum()} missing")


def real_knees(folders: Sequence[Path], split: str, count: int | None, retakes: int, model: Model) -> None:
    """Run the whole pipeline on each crop and on its retakes. A knee without a pixel size is taken to be typical."""

    def detect(radiograph: Radiograph) -> Knee | None:
        return min(analyse(radiograph, model).knees, key=lambda knee: knee.doubt, default=None)

    takes = []
    for folder in folders:
        table = read_table(folder / "images.csv", ["image", "kl", "split"], ["spacing_mm"])
        rows, knees = [row for row in table if row["split"] == split][:count], {}
        for seed, row in enumerate(rows):
            radiograph, size = read_radiograph(row.path()), row.number("spacing_mm")
            if not size:
                unsized = detect(radiograph)
                size = TYPICAL_WIDTH_MM / unsized.measurements["femoral_width_px"] if unsized else 0.4
            radiograph, rng = replace(radiograph, spacing=Spacing(size, size)), np.random.default_rng(seed)
            takes.append([detect(radiograph), *(detect(retake(radiograph, size, rng)) for _ in range(retakes))])
            knees[row.path()] = takes[-1][0]
        print(f"\nModel {model.identity}, {folder.name}, {split} split")
        by_grade(list(knees.values()), np.array([int(row["kl"]) for row in rows]))
        if (folder / "landmarks.csv").exists():
            against_landmarks(knees, folder / "landmarks.csv")
    if retakes:
        repeatability(takes)


def main() -> None:
    """Run the parts that the options ask for."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", type=Path, help="folders of graded knees")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--knees", type=int, help="how many knees of each folder to use (default: all)")
    parser.add_argument("--retakes", type=int, default=3, help="altered copies of each knee (default: 3)")
    parser.add_argument("--model", type=Path, help="a model folder (default: the bundled one)")
    parser.add_argument("--no-phantoms", action="store_true", help="leave out the phantoms and the cost")
    arguments = parser.parse_args()
    if not arguments.no_phantoms:
        phantoms()
        cost()
    if arguments.data:
        real_knees(
            arguments.data, arguments.split, arguments.knees, arguments.retakes, Model.load(arguments.model, threads=1)
        )


if __name__ == "__main__":
    main()
