"""Crops, masks, texture and shape: each figure beside its target. Needs psutil."""

from __future__ import annotations

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from burned_text import KINDS, planted
from common import data_parser, images_of, write_films
from fractal_surfaces import Surface, signature_errors
from PIL import Image
from scipy.stats import mannwhitneyu

import KneeLandmarksLib as kl
from KneeLandmarksLib.core.crop import Crop
from KneeLandmarksLib.core.geometry import points_named
from KneeLandmarksLib.core.knee_scheme import KNEE_OUTLINES
from KneeLandmarksLib.export.crops import text_cover
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.measurement.curves import spline
from KneeLandmarksLib.measurement.regions import REGIONS, filled, label_map, region_polygons

PIXEL_MM = 0.3
# In a standard crop: 80 x 40 mm round the centre.
JOINT = np.s_[111:199, 67:243]
CROPPED_KNEES, GRADED_KNEES, WHOLE_FILMS, FILMS = 25, 600, 80, 12
# In degrees.
TURNS = (0, 5, 30)


@cache
def found(image: Path, model: kl.Model, spacing_mm: float | None) -> kl.Knee | None:
    return min(kl.detect(image, spacing_mm=spacing_mm, model=model), key=lambda knee: knee.doubt, default=None)


def knees_of(items: list[Input], model: kl.Model, spacing_mm: float | None) -> Iterator[tuple[Input, kl.Knee]]:
    return ((item, knee) for item in items if (knee := found(item.path, model, spacing_mm)))


def sampled(arguments: argparse.Namespace, folder: str, usual: int) -> list[Input]:
    return images_of(argparse.Namespace(**vars(arguments) | {"limit": arguments.limit or usual}), folder)


def altered(pixels: np.ndarray) -> dict[str, tuple[np.ndarray, float | None]]:
    """Each altered film, with its pixel size."""
    # With its edges continued, so that a turn leaves no black corner.
    padded = Image.fromarray(np.pad(pixels, 60, mode="edge"))
    turned = np.asarray(padded.rotate(8, Image.Resampling.BICUBIC))[50:-50, 50:-50]
    film = Image.fromarray(pixels)
    smaller, larger = (film.resize([round(n * by) for n in film.size], Image.Resampling.LANCZOS) for by in (0.7, 2))
    return {
        "turned by 8 degrees": (turned, PIXEL_MM),
        "turned by 90 degrees": (np.rot90(pixels).copy(), PIXEL_MM),
        "0.7 times as large": (np.asarray(smaller), PIXEL_MM * film.width / smaller.width),
        "twice as large, both without a pixel size": (np.asarray(larger), None),
        "inverted": (~pixels, PIXEL_MM),
        "mirrored": (pixels[:, ::-1].copy(), PIXEL_MM),
    }


def crops(arguments: argparse.Namespace, model: kl.Model) -> None:
    correlations = defaultdict(list)
    for item, plain in knees_of(sampled(arguments, "knees", CROPPED_KNEES), model, PIXEL_MM):
        pixels = kl.read_radiograph(item.path).pixels
        for name, (film, spacing_mm) in altered(pixels).items():
            knees, correlation = kl.detect(film, spacing_mm=spacing_mm, model=model), 0.0
            if knees:
                one, other = (plain if spacing_mm else replace(plain, spacing=None)).crop(pixels), knees[0].crop(film)
                both = (one.on_film & other.on_film)[JOINT]
                correlation = np.corrcoef(one.pixels[JOINT][both], other.pixels[JOINT][both])[0, 1]
            correlations[name].append(correlation)
    print("The joint in a crop: correlation with the plain film's (target 0.98; a missed knee counts as 0)")
    for name, values in correlations.items():
        reached = f"{np.sum(np.array(values) >= 0.98)} of {len(values)} reach it"
        print(f"  {name}: mean {np.mean(values):.4f}, least {min(values):.3f}, {reached}")


def masks(arguments: argparse.Namespace, model: kl.Model) -> None:
    theirs = {label.image: label.points_px for label in read_labels(arguments.data / "knees" / "outlines.csv")}
    dice = defaultdict(list)
    for item, knee in knees_of(images_of(arguments, "knees"), model, PIXEL_MM):
        shape, frame = kl.read_radiograph(item.path).pixels.shape, knee.plateau_frame
        if knee.replaced:
            continue
        polygons = region_polygons(knee)
        labels, depth = label_map(polygons, "bones", shape), frame.to_mm(np.indices(shape)[::-1].T)[..., 1].T
        for bone, names in KNEE_OUTLINES.items():
            outline = spline(points_named(theirs[item.path], names))
            ends = np.abs(frame.to_mm(np.vstack([outline[[0, -1]], polygons[bone][[0, -1]]]))[:, 1])
            reached = np.abs(depth) < ends.min()
            one, other = (
                (each == REGIONS[bone].label) & reached for each in (labels, label_map({bone: outline}, "bones", shape))
            )
            dice[bone].append(2 * np.sum(one & other) / (one.sum() + other.sum()))
    print("Masks against BoneFinder's outlines, as far from the joint as both reach: Dice (target 0.97)")
    for bone, values in dice.items():
        reached = f"{np.sum(np.array(values) >= 0.97)} of {len(values)} reach it"
        print(f"  {bone}: mean {np.mean(values):.4f}, least {min(values):.3f}, {reached}")


def shape(arguments: argparse.Namespace, model: kl.Model) -> None:
    print("Shape score: AUC for grade 2 or more against 0 (target 0.75); grade 0's mean and SD (0 and 1, within 0.2)")
    if not model.scheme.shape:
        return print("  This model has no shape model.")
    sets = {
        "knees": list(knees_of(images_of(arguments, "knees"), model, PIXEL_MM)),
        "grades": list(knees_of(sampled(arguments, "grades", GRADED_KNEES), model, None)),
    }
    for name, knees in (sets | {"both": sets["knees"] + sets["grades"]}).items():
        pairs = [
            (int(item.columns["kl"]), knee.measurements["shape_score"]) for item, knee in knees if not knee.replaced
        ]
        grades, scores = np.transpose(pairs)
        healthy, diseased = scores[grades == 0], scores[grades >= 2]
        auc = mannwhitneyu(diseased, healthy).statistic / len(diseased) / len(healthy)
        means = ", ".join(f"{scores[grades == grade].mean():.2f}" for grade in np.unique(grades))
        print(
            f"  {name}: AUC {auc:.3f} ({len(diseased)} against {len(healthy)}); "
            f"mean {healthy.mean():.2f}, SD {healthy.std(ddof=1):.2f}; means by grade {means}"
        )
    return None


def texture(arguments: argparse.Namespace, model: kl.Model) -> None:
    print("Fractal dimension of 20 surfaces of 24 x 6 mm for each angle: mean absolute error (target 0.05)")
    kinds = [
        *(Surface(each, each) for each in (2.2, 2.35, 2.5, 2.65, 2.8)),
        *(Surface(each, each, grain=2) for each in (2.3, 2.7)),
        *(Surface(*pair) for pair in ((2.4, 2.7), (2.6, 2.3))),
        Surface(2.5, 2.5, pixel_mm=(0.15, 0.2)),
    ]
    errors = np.abs([[signature_errors(kind, degrees, 20) for degrees in TURNS] for kind in kinds])
    for kind, own in zip(kinds, errors, strict=True):
        print(f"  {kind}:", ", ".join(f"{each.mean():.3f} at {turn}" for turn, each in zip(TURNS, own, strict=True)))
    print(f"  all: {errors.mean():.3f}")


def text(arguments: argparse.Namespace, model: kl.Model) -> None:
    """The first knee of each 8-bit film gets a name in white or grey, as it is and at three times its size."""
    rng, clean, hidden = np.random.default_rng(0), [], defaultdict(list)
    for item in sampled(arguments, "whole", WHOLE_FILMS):
        pixels = kl.read_radiograph(item.path).pixels
        for knee in kl.detect(pixels, model=model)[:1] if pixels.dtype == np.uint8 else ():
            clean.append(covered(pixels, knee)[0].any())
            for times in (1, 3):
                film = np.array(Image.fromarray(pixels).resize(np.multiply(pixels.shape[::-1], times).tolist()))
                larger = knee.with_main(points_px=knee.points_px * times)
                box, _ = filled(larger.crop(film).points_to_film([(30, 30), (280, 280)]), film.shape)
                kind = KINDS[rng.integers(len(KINDS))]
                film[box], inked = planted(film[box], ink := int(rng.choice([255, 170])), kind, rng)
                cover, crop = covered(film, larger)
                ink_px = np.argwhere(inked)[:, ::-1] + np.array([box[1].start, box[0].start])
                columns, rows = np.clip(crop.points_from_film(ink_px), 0, len(cover) - 1).astype(int).T
                hidden[f"ink {ink}, {times} times the size"].append(cover[rows, columns].mean() > 0.95)
    print(f"Text in shared crops. Of {len(clean)} knees as they are, side markers and all, {sum(clean)} get a cover.")
    for name, values in sorted(hidden.items()):
        print(f"  {name}: {sum(values)} of {len(values)} names are covered, or their knee is left out")


def covered(film: np.ndarray, knee: kl.Knee) -> tuple[np.ndarray, Crop]:
    crop = knee.crop(film)
    try:
        return text_cover(film, knee, crop), crop
    except kl.InputError:
        return np.ones_like(crop.on_film), crop


def cost(*words: object) -> tuple[float, float]:
    """A command's CPU seconds and its peak memory in MB, each with its one worker's."""
    command = [sys.executable, "-m", "KneeLandmarksLib", *map(str, words), "--jobs=1"]
    before, peak = sum(psutil.Process().cpu_times()[2:4]), 0
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children())))
        time.sleep(0.05)
    if run.returncode:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return sum(psutil.Process().cpu_times()[2:4]) - before, peak / 1e6


def speed(arguments: argparse.Namespace, model: kl.Model) -> None:
    print("Films of 3000 x 2500 pixels and two knees, with one worker (target: crops no slower than detect)")
    count, options = arguments.limit or FILMS, ["--model", arguments.model] * bool(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        films = write_films(Path(scratch, "films"), 3 * count)
        for name, some, more in (
            ("few", films[:count], []),
            ("many", films, []),
            ("anonymous", films, ["--anonymous"]),
        ):
            results, out = Path(scratch, name), Path(scratch, f"{name} crops")
            costs = (
                cost("detect", *some, "--out", results, *options, *more),
                cost("export", "crops", results, "--out", out),
            )
            figures = (f"{len(some) / seconds:.1f} films a CPU second in {peak:.0f} MB" for seconds, peak in costs)
            print(f"  {len(some)} films{', anonymous' * bool(more)}: detect {next(figures)}, crops {next(figures)}")
        with (out / "crops.csv").open(encoding="utf-8") as file:
            errors = []
            for row, knee in zip(csv.DictReader(file), kl.open_results(results)[:4], strict=False):
                matrix = np.array(
                    [[float(row[axis + end]) for end in ("_per_column", "_per_row", "0")] for axis in "xy"]
                )
                in_crop = knee.crop().points_from_film(knee.knee.points_px)
                errors.append(np.abs(in_crop @ matrix[:, :2].T + matrix[:, 2] - knee.knee.points_px).max())
    print(f"A landmark into a crop, and back by crops.csv: at worst {max(errors):.1e} px (target 0.01)")


def main() -> None:
    parts = {part.__name__: part for part in (crops, masks, shape, texture, text, speed)}
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="texture needs no model")
    arguments = parser.parse_args()
    model = kl.Model.load(arguments.model, threads=1)
    print(f"Model {model.identity}, {arguments.split} split.")
    for name in arguments.only:
        parts[name](arguments, model)


if __name__ == "__main__":
    main()
