"""Points that are added to the bundled knee model from a few labels, by `knee-landmarks train` with default options.

The points are BoneFinder's, under other names. The labelled knees are of the train split. Finished runs are kept in
`OUT`, so the same command continues.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from common import data_parser, images_of, run_train

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.files.atomic import write_text
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.labelling import is_inside

SPACING_MM = 0.3
POINTS = {
    # The first points past each end of version 0.2.0's outline. The bundled model's now takes in these and the next.
    "near": ("femur_5", "femur_30", "tibia_8", "tibia_28"),
    # Where the shafts begin, 1 to 2 cm further on. Only their place on a smooth edge defines them.
    "shafts": ("femur_4", "femur_32", "tibia_6", "tibia_30"),
    # Points of the joint's outline that are no landmarks: the epicondyles, and the flanks of the spines.
    "outline": ("femur_8", "femur_27", "tibia_15", "tibia_21"),
}
# The side of the square that hides a point, in mm.
HIDDEN_MM = 24


def score(arguments: argparse.Namespace, names: tuple[str, ...], outlines: dict, folder: Path) -> dict[str, Any]:
    """Each knee's errors and radii, and its flags: as it is, by the bundled model, and with a point hidden."""
    model, bundled = Model.load(folder / "model"), Model.load()
    labelled = {label.image for label in read_labels(folder / "labels.csv")}
    knees = []
    for number, item in enumerate(i for i in images_of(arguments, "knees") if i.path not in labelled):
        pixels = read_radiograph(item.path).pixels
        truth = np.array([outlines[item.path].points_px[name] for name in names])
        (knee, *_), (plain, *_) = (detect(pixels, spacing_mm=SPACING_MM, model=each) for each in (model, bundled))
        errors = np.where(is_inside(truth, pixels.shape), np.linalg.norm(knee.points_px[16:] - truth, axis=1), np.nan)
        hidden, centre = pixels.copy(), truth[number % len(truth)]
        (left, top), (right, bottom) = (
            np.rint(centre + s * HIDDEN_MM / SPACING_MM / 2).clip(0).astype(int) for s in (-1, 1)
        )
        hidden[top:bottom, left:right] = np.median(pixels)
        knees.append(
            {
                "errors_mm": (SPACING_MM * errors).tolist(),
                "radii_mm": (SPACING_MM * knee.uncertainty_px[16:]).tolist(),
                "same_widths": knee.measurements == plain.measurements and "jsw_x250_mm" in knee.measurements,
                "review": knee.status == "review",
                "bundled_review": plain.status == "review",
                "hidden_review": all(k.status == "review" for k in detect(hidden, spacing_mm=SPACING_MM, model=model)),
            }
        )
    return {key: [knee[key] for knee in knees] for key in knees[0]}


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the models and their scores")
    parser.add_argument("--labels", type=int, default=5)
    parser.add_argument("--minutes", default="2", help="0 runs the recipe's steps")
    parser.add_argument("--points", nargs="+", choices=POINTS, default=list(POINTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    folder = arguments.data / "knees"
    outlines = {label.image: label for label in read_labels(folder / "outlines.csv")}
    training = [item.path for item in find_inputs([folder / "images.csv"]) if item.columns["split"] == "train"]
    print(
        "| Points | Mean error, mm (each seed) | Within their radius, % | Same widths as the bundled model, % "
        "| `review`, % (bundled model) | `review` with a point hidden, % |\n" + "|---" * 6 + "|"
    )
    for kind in arguments.points:
        scores = []
        for seed in arguments.seeds:
            run = arguments.out / f"{kind}-{arguments.labels}-{seed}"
            if not (file := run / f"{arguments.split}.json").exists():
                chosen = [outlines[training[i]] for i in np.random.default_rng(seed).permutation(len(training))]
                rows = [
                    (str(label.image), label.side, name.replace("_", " point "), *label.points_px[name])
                    for label in chosen[: arguments.labels]
                    for name in POINTS[kind]
                ]
                write_table(run / "labels.csv", ["image", "side", "landmark", "x_px", "y_px"], rows)
                run_train(
                    run / "labels.csv", run / "model", *["--minutes", arguments.minutes] * (arguments.minutes != "0")
                )
                write_text(file, json.dumps(score(arguments, POINTS[kind], outlines, run)))
            scores.append(json.loads(file.read_text()))
        errors, radii = (np.concatenate([each[key] for each in scores]) for key in ("errors_mm", "radii_mm"))
        shares = [
            100 * np.mean(np.concatenate([each[key] for each in scores]))
            for key in ("same_widths", "review", "bundled_review", "hidden_review")
        ]
        each = ", ".join(f"{np.nanmean(one['errors_mm']):.2f}" for one in scores)
        within = 100 * np.mean((errors <= radii)[np.isfinite(errors)])
        print(
            f"| {kind} | {np.nanmean(errors):.2f} ({each}) | {within:.0f} |",
            "{:.0f} | {:.0f} ({:.0f}) | {:.0f} |".format(*shares),
        )


if __name__ == "__main__":
    main()
