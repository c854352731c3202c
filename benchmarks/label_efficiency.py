"""How the error falls with the number of labels, and what unlabelled images add.

Each run is `knee-landmarks train` from ImageNet weights, on knees of the train split and never on the outlines. Its
model is then scored on the test splits. Finished runs are kept in `OUT`, so the same command continues the study.
"""

from __future__ import annotations

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from common import data_parser, images_of, run_train
from consistency import moves_mm
from label_efficiency_report import RUNS, Run, print_table, save_plot

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.cohort.pool import default_jobs
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.files.atomic import write_text
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import Input, find_inputs
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import write_table

SPACING_MM = 0.3
CHANGES = ("half size", "turned 10 degrees")


def write_labels(run: Run, data: Path, table: Path) -> None:
    """The first knees of the train split in the seed's random order, so a seed's small set lies in its larger."""
    training = {item.path for item in find_inputs([data / "knees" / "images.csv"]) if item.columns["split"] == "train"}
    labels = [label for label in read_labels(data / "knees" / "landmarks.csv") if label.image in training]
    chosen = [labels[i] for i in np.random.default_rng(run.seed).permutation(len(labels))[: run.labels]]
    rows = [(str(k.image), k.side, name, *point) for k in chosen for name, point in k.points_px.items()]
    write_table(table, ["image", "side", "landmark", "x_px", "y_px"], rows)


def train(run: Run, arguments: argparse.Namespace, folder: Path) -> None:
    """Train, unless an earlier call has."""
    write_labels(run, arguments.data, folder / "labels.csv")
    options = ["--from", "imagenet", "--seed", run.seed, "--minutes", arguments.minutes]
    pool = ["--unlabelled", arguments.data / "pool" / "images.csv"] if run.pool else []
    run_train(folder / "labels.csv", folder / "model", *options, *pool)


def score_crops(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Each labelled knee through `detect`, which is told only the pixel size."""
    images = [item.path for item in images_of(arguments, "knees")]
    detect_cohort(images, folder / "results", spacing_mm=SPACING_MM, model=folder / "model")
    result = evaluate(folder / "results", arguments.data / "knees" / "landmarks.csv", split=arguments.split).landmarks
    return {
        "subjects": [knee.subject for knee in result.knees],
        "errors_mm": result.errors.tolist(),
        "statuses": [knee.status for knee in result.knees],
    }


def score_films(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Each whole film that has a knee: is the count right, and how far do the points move when the film is changed?"""
    model = Model.load(folder / "model", threads=1)

    def look(item: Input) -> tuple[bool, float]:
        pixels = read_radiograph(item.path).pixels
        knees = detect(pixels, model=model)
        right = len(knees) == int(item.columns["knees"])
        return right, float(np.median([*moves_mm(pixels, knees, model, CHANGES).values()])) if right else np.nan

    with ThreadPoolExecutor(default_jobs()) as pool:
        looks = list(pool.map(look, [item for item in images_of(arguments, "whole") if item.columns["knees"] != "0"]))
    return {"count_right": [right for right, _ in looks], "moves_mm": [move for _, move in looks]}


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the models, their scores and the plot")
    parser.add_argument("--minutes", type=float, default=4, help="of each run")
    parser.add_argument("--only", nargs="+", choices=[run.name for run in RUNS], metavar="RUN", help="as 10-pool-0")
    arguments = parser.parse_args()
    scores = {}
    for run in RUNS:
        folder = arguments.out.resolve() / run.name
        file = folder / f"{arguments.split}.json"
        if not file.exists() and (not arguments.only or run.name in arguments.only):
            train(run, arguments, folder)
            write_text(file, json.dumps(score_crops(arguments, folder) | score_films(arguments, folder)))
        if file.exists():
            scores[run] = json.loads(file.read_text())
    print_table(scores)
    save_plot(scores, arguments.out / "label-efficiency.png")


if __name__ == "__main__":
    main()
