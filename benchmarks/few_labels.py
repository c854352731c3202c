"""What unlabelled images add to a few labels, at equal time: on knees, on another hospital's knees, and on hips.

Each run is `knee-landmarks train --from imagenet`. Finished runs are kept in `OUT`, so the same command continues.
The references for the other hospital and for the hips are model-labelled, and have no pixel size: their errors are
scaled to a plateau of 80 mm and a femoral head of 47 mm.
"""

from __future__ import annotations

import argparse
import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import data_parser, images_of, run_train

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.core.geometry import Floats
from KneeLandmarksLib.files.atomic import write_text
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import write_table

HIPS = Path(__file__).resolve().parents[1] / "tools" / "labels" / "hips.csv"
HIP_POINTS = ("head_centre", "head_top", "trochanter", "teardrop", "shaft")
PLATEAU_MM, HEAD_MM, KNEE_SPACING_MM = 80, 47, 0.3
# A structure that is missed, or is on the wrong side, counts with this error, and no point counts with more.
WORST_MM = 10.0


@dataclass(frozen=True)
class Reference:
    """One labelled structure."""

    image: Path
    side: str
    points_px: dict[str, Any]
    spacing_mm: float


@dataclass(frozen=True)
class Material:
    """Structures to draw the labels from, unlabelled images, and structures to score on."""

    training: list[Reference]
    unlabelled: list[Path]
    scored: list[Reference]


def knees(arguments: argparse.Namespace) -> Material:
    folder = arguments.data / "knees"
    labels = {
        k.image: Reference(k.image, k.side, dict(k.points_px), KNEE_SPACING_MM)
        for k in read_labels(folder / "landmarks.csv")
    }
    training = [labels[item.path] for item in find_inputs([folder / "images.csv"]) if item.columns["split"] == "train"]
    scored = images_of(arguments, "knees")
    subjects = {item.subject for item in scored}
    pool = [item.path for item in find_inputs([arguments.data / "pool" / "images.csv"]) if item.subject not in subjects]
    return Material(training, pool, [labels[item.path] for item in scored])


def other_hospital(arguments: argparse.Namespace) -> Material:
    """The labels are the OAI's. The unlabelled films and the scored ones are other hospitals'."""
    model, films = Model.load(), [item.path for item in images_of(arguments, "whole")]
    scored = [
        Reference(film, knee.side, knee.landmarks_px, PLATEAU_MM / knee.measurements["plateau_width_px"])
        for film in films
        for knee in detect(film, model=model)
        if knee.doubt < 1 and "plateau_width_px" in knee.measurements
    ]
    whole = find_inputs([arguments.data / "whole" / "images.csv"])
    unlabelled = [i.path for i in whole if i.columns["split"] == "train" and i.columns["knees"] != "0"]
    return Material(knees(arguments).training, [path for path in unlabelled if path not in films], scored)


def hips(arguments: argparse.Namespace) -> Material:
    """Only films with both hips labelled are learnt from. `--split train` scores the validation films."""
    by_split: dict[str, list[Reference]] = {}
    with arguments.hips.open(newline="") as table:
        for row in csv.DictReader(table):
            points = {name: np.array([float(row[f"{name}_{axis}"]) for axis in "xy"]) for name in HIP_POINTS}
            spacing_mm = HEAD_MM / 2 / float(np.linalg.norm(points["head_top"] - points["head_centre"]))
            by_split.setdefault(row["split"], []).append(
                Reference(arguments.data / row["image"], row["side"], points, spacing_mm)
            )
    images = [each.image for each in by_split["train"]]
    kept_back = {each.image.name for split in ("validation", "test") for each in by_split[split]}
    films = [item.path for item in find_inputs([arguments.data / "limbs" / "images.csv"]) if item.columns["hip"] == "1"]
    return Material(
        [each for each in by_split["train"] if images.count(each.image) == 2],
        [path for path in films if path.name not in kept_back],
        by_split["test" if arguments.split == "test" else "validation"][: arguments.limit],
    )


MATERIALS: dict[str, Callable[[argparse.Namespace], Material]] = {
    "knees": knees,
    "other-hospital": other_hospital,
    "hips": hips,
}


def score(model: Model, references: list[Reference]) -> dict[str, list]:
    """Each structure's errors in mm, NaN if no fit of its side lies on it, and whether it was marked `ok`."""
    errors, passed = [], []
    for each in references:
        truth = np.array([each.points_px[name] for name in model.scheme.landmarks])
        fits = [knee for knee in detect(each.image, model=model) if knee.side == each.side]
        gaps = [each.spacing_mm * np.linalg.norm(knee.points_px - truth, axis=1) for knee in fits]
        best = min(range(len(fits)), key=lambda index: gaps[index].mean(), default=None)
        on_it = best is not None and gaps[best].mean() < 2 * WORST_MM
        errors.append(gaps[best].tolist() if on_it else [np.nan] * len(truth))
        passed.append(bool(on_it) and fits[best].status == "ok")
    return {"errors_mm": errors, "ok": passed}


def run(arguments: argparse.Namespace, material: Material, folder: Path, seed: int, pool: bool) -> Floats:
    """Train and score, unless an earlier call has, and give the errors (structures, points)."""
    if not (file := folder / f"{arguments.split}.json").exists():
        images = list(dict.fromkeys(each.image for each in material.training))
        chosen = [images[i] for i in np.random.default_rng(seed).permutation(len(images))[: arguments.labels]]
        labels = [each for each in material.training if each.image in chosen]
        rows = [(str(each.image), each.side, name, *point) for each in labels for name, point in each.points_px.items()]
        write_table(folder / "labels.csv", ["image", "side", "landmark", "x_px", "y_px"], rows)
        write_table(folder / "unlabelled.csv", ["image"], [[str(path)] for path in material.unlabelled])
        options = ["--from", "imagenet", "--seed", seed, "--minutes", arguments.minutes]
        run_train(
            folder / "labels.csv", folder / "model", *options, *["--unlabelled", folder / "unlabelled.csv"] * pool
        )
        unseen = [each for each in material.scored if each.image not in chosen]
        write_text(file, json.dumps(score(Model.load(folder / "model"), unseen)))
    return np.array(json.loads(file.read_text())["errors_mm"])


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the models and their scores")
    parser.add_argument("--on", nargs="+", choices=MATERIALS, default=list(MATERIALS))
    parser.add_argument("--labels", type=int, default=3, help="labelled images")
    parser.add_argument("--minutes", default="4", help="of each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--hips", type=Path, default=HIPS, help="the table of hip points")
    arguments = parser.parse_args()
    print("| Images | Unlabelled | Mean error where found, mm (each seed) | Missed, % | With the misses, mm |")
    print("|---" * 5 + "|")
    for kind in arguments.on:
        material = MATERIALS[kind](arguments)
        for pool, word in ((False, "alone"), (True, "pool")):
            folders = {seed: arguments.out / f"{kind}-{arguments.labels}-{word}-{seed}" for seed in arguments.seeds}
            seeds = [run(arguments, material, folder, seed, pool) for seed, folder in folders.items()]
            errors, each = np.concatenate(seeds), ", ".join(f"{np.nanmean(one):.2f}" for one in seeds)
            missed, capped = 100 * np.isnan(errors).mean(), np.fmin(errors, WORST_MM).mean()
            cells = [
                kind,
                "yes" if pool else "no",
                f"{np.nanmean(errors):.2f} ({each})",
                f"{missed:.0f}",
                f"{capped:.2f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
