"""Joint-space widths: phantoms, repeatability, means by grade, and cost.

    python benchmarks/joint_space.py DATA/knees --split test

DATA/knees holds images.csv (image, kl, spacing_mm, split). Without it, only the phantoms and their cost are run.
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from joint_phantoms import Phantom
from scipy import ndimage

from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.core.knee import Knee, Reason
from KneeLandmarksLib.core.radiograph import Radiograph, Spacing
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.measurement.measure import measure_knee
from KneeLandmarksLib.measurement.quantities import MAIN_WIDTHS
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
        knee, radiograph = phantom.knee(), phantom.radiograph()
        stamps = []
        for _ in range(50):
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
    return Radiograph((grey + rng.normal(0, 0.01, grey.shape)).astype(np.float32), Spacing(new_mm, new_mm))


def column(knees: Sequence[Knee | None], name: str) -> np.ndarray:
    """One measurement of each knee; NaN where it is missing."""
    return np.array([knee.measurements.get(name, np.nan) if knee else np.nan for knee in knees])


def by_grade(knees: Sequence[Knee | None], grades: np.ndarray) -> None:
    """Print the mean widths beside the readers', and how often a margin is called doubtful."""
    doubtful = np.array([bool(knee and Reason.DOUBTFUL_MARGIN in knee.reasons) for knee in knees])
    print(f"\nMeans in mm by grade (the OAI's readers, on other knees); {knees.count(None)} of {len(knees)} missed")
    for grade in np.unique(grades):
        own = grades == grade
        means = (
            f"{name} {np.nanmean(column(knees, f'{name}_mm')[own]):.2f} ({readers[grade]:.2f})"
            for name, readers in READERS_MM.items()
        )
        print(f"  {grade}: n = {own.sum()}, {', '.join(means)}, doubtful_margin {doubtful[own].sum()}")
    x = np.nanpercentile(column(knees, "jsw_min_medial_x"), [2, 50, 98])
    print(f"  the medial minimum lies at x = {x[1]:.2f} (0.12), 96 % from {x[0]:.2f} to {x[2]:.2f} (0.06 to 0.25)")


def repeatability(takes: Sequence[Sequence[Knee | None]]) -> None:
    """Print the SD within a knee, pooled over all knees, flagged or not, and how well the uncertainty covers it."""
    print(f"\nRepeatability over {len(takes[0])} takes of {len(takes)} knees")
    for name in (*MAIN_WIDTHS, "femoral_width"):
        values = np.array([column(knees, f"{name}_mm") for knees in takes])
        counts = np.isfinite(values).sum(axis=1)
        kept = counts > 1
        variances = np.nanvar(values[kept], axis=1, ddof=1)
        line = f"  {name}: SD {np.sqrt(variances.mean()):.3f} mm (median knee {np.sqrt(np.median(variances)):.3f})"
        if name in MAIN_WIDTHS:
            # A deviation from the knee's own mean is smaller than one from the true mean.
            deviations = np.abs(values[kept] - np.nanmean(values[kept], axis=1, keepdims=True))
            deviations *= np.sqrt(counts[kept] / (counts[kept] - 1))[:, None]
            stated = np.array([column(knees, f"{name}_uncertainty_mm") for knees in takes])[kept]
            covered = (deviations <= stated)[np.isfinite(deviations)].mean()
            line += f"; uncertainty {np.nanmedian(stated):.2f} mm (median) holds {covered:.1%}"
        print(f"{line}; {np.isnan(values).sum()} missing")


def real_knees(folder: Path, split: str, count: int | None, retakes: int, model: Model) -> None:
    """Run the whole pipeline on each crop and on its retakes."""

    def detect(radiograph: Radiograph) -> Knee | None:
        return min(analyse(radiograph, model).knees, key=lambda knee: knee.doubt, default=None)

    table = read_table(folder / "images.csv", ["image", "kl", "spacing_mm", "split"])
    rows = [row for row in table if row["split"] == split][:count]
    takes = []
    for seed, row in enumerate(rows):
        size, rng = float(row["spacing_mm"]), np.random.default_rng(seed)
        radiograph = replace(read_radiograph(row.path()), spacing=Spacing(size, size))
        takes.append([detect(radiograph), *(detect(retake(radiograph, size, rng)) for _ in range(retakes))])
    print(f"\nModel {model.identity}, {split} split")
    by_grade([knees[0] for knees in takes], np.array([int(row["kl"]) for row in rows]))
    if retakes:
        repeatability(takes)


def main() -> None:
    """Run the parts that the options ask for."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of labelled knees")
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--knees", type=int, help="how many knees of the split to use (default: all)")
    parser.add_argument("--retakes", type=int, default=3, help="altered copies of each knee (default: 3)")
    parser.add_argument("--model", type=Path, help="a model folder (default: the bundled one)")
    parser.add_argument("--no-phantoms", action="store_true", help="leave out the phantoms and the cost")
    arguments = parser.parse_args()
    if not arguments.no_phantoms:
        phantoms()
        cost()
    if arguments.data:
        real_knees(arguments.data, arguments.split, arguments.knees, arguments.retakes, Model.load(arguments.model))


if __name__ == "__main__":
    main()
