"""The KNEEL+ thesis's claim at equal steps: its hourglass without the regulariser, with it, and with unlabelled knees.

The three runs share their labels, seed, stage 1 and schedule, and the hourglass starts from random weights. By default
they are as large as an hour on two cores allows the slowest. Runs in `OUT` resume, so the same command continues.
With `--piece-minutes`, it ends within that time with status 3 until all is done, as a borrowed GPU may require.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import sys
import time
from pathlib import Path

import numpy as np
from common import data_parser, images_of, run_train
from label_efficiency import SPACING_MM, score_crops, write_labels
from label_efficiency_report import Run

from KneeLandmarksLib.cli.training_options import PAUSED
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.evaluation import statistics
from KneeLandmarksLib.files.atomic import write_text
from KneeLandmarksLib.training.recipe import RECIPES

WAYS = ("no regulariser", "on labelled images", "with unlabelled images")
# At 176 pixels over 1.4 plateaus, a pixel is 0.63 mm.
REDUCED = {"crop_pixels": 176 * 176, "span": 1.4, "width": 16, "depth": 3}
REDUCED_BATCH, FULL_BATCH = 8, 16
# The thesis's three rates. It spends five sixths of its epochs at the lower two, which a short run cannot afford.
SCHEDULE = (("centre", 0.05, 1e-3), ("placer", 0.65, 1e-3), ("placer", 0.2, 1e-4), ("placer", 0.1, 1e-5))
# Of a piece, for what cannot be paused: validating and exporting a model, or scoring it on a few knees.
RESERVED_SHARE, KNEES_AT_ONCE = 0.25, 16


def recipe_of(way: str, arguments: argparse.Namespace) -> str:
    """`kneel-plus`, with the phases of this study."""
    text = (RECIPES / "kneel-plus.toml").read_text().partition("[[phase]]")[0]
    for setting, value in ({} if arguments.full else REDUCED).items():
        text = re.sub(rf"(?m)^{setting} = .*", f"{setting} = {value}", text)
    text = re.sub(r"(?m)^weight = .*", "weight = 0.0", text) if way == WAYS[0] else text
    text += f'[[phase]]\nnetwork = "finder"\nsteps = {arguments.finder_steps}\nrate = [4e-3, 0.0]\n'
    for number, (network, share, rate) in enumerate(SCHEDULE):
        text += f'[[phase]]\nnetwork = "{network}"\nsteps = {max(1, round(share * arguments.steps))}\n'
        text += f"rate = [{rate}, {rate}]\nbatch_size = {FULL_BATCH if arguments.full else REDUCED_BATCH}\n"
        text += "relabel = true\n" if number == 1 else ""
    return f"most_unlabelled = {arguments.unlabelled}\n{text}"


def minutes_until(end: float) -> float:
    """What is left of this piece. If that is nothing, the command ends."""
    if (minutes := (end - time.monotonic()) / 60) <= 0:
        print("This piece is done. Run the same command again.", file=sys.stderr)
        raise SystemExit(PAUSED)
    return minutes


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the models and their scores")
    parser.add_argument("--labels", type=int, default=56)
    parser.add_argument("--unlabelled", type=int, default=1500, help="how many of the pool's knees are read")
    parser.add_argument("--steps", type=int, default=3600, help="of the hourglass")
    parser.add_argument("--finder-steps", type=int, default=1000)
    parser.add_argument("--full", action="store_true", help="the published size, which needs a GPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--piece-minutes", type=float, default=math.inf, metavar="M", help="end within this time")
    arguments = parser.parse_args()
    end = time.monotonic() + 60 * (1 - RESERVED_SHARE) * arguments.piece_minutes
    print("| Regulariser | Mean error, mm | Change from the row above | Corners within 1 mm, % | Failed knees |")
    print("|---" * 5 + "|")
    above = None
    for way in WAYS:
        size = "full" if arguments.full else "reduced"
        folder = (
            arguments.out.resolve() / f"{size}-{arguments.labels}-{arguments.steps}-{arguments.seed}" / way.split()[0]
        )
        if not (file := folder / f"{arguments.split}.json").exists():
            write_labels(Run(arguments.labels, False, arguments.seed), arguments.data, folder / "labels.csv")
            write_text(folder / "recipe.toml", recipe_of(way, arguments))
            options = ["--recipe", folder / "recipe.toml", "--from", "imagenet", "--seed", arguments.seed]
            pool = ["--unlabelled", arguments.data / "pool" / "images.csv"] if way == WAYS[2] else []
            pause = ["--pause-after", minutes_until(end)] if math.isfinite(end) else []
            run_train(folder / "labels.csv", folder / "model", *options, *pool, *pause)
            images = [item.path for item in images_of(arguments, "knees")]
            for first in range(0, len(images), KNEES_AT_ONCE):
                minutes_until(end)
                some = images[first : first + KNEES_AT_ONCE]
                detect_cohort(some, folder / "results", spacing_mm=SPACING_MM, model=folder / "model")
            write_text(file, json.dumps(score_crops(arguments, folder)))
        scores = json.loads(file.read_text())
        errors, change = np.array(scores["errors_mm"], float), ""
        if above is not None and np.isfinite(changes := errors - above).any():
            low, high = statistics.bootstrap_intervals(changes, scores["subjects"], lambda c: {"": np.nanmean(c)})[""]
            change = f"{np.nanmean(changes):+.3f} ({low:+.3f} to {high:+.3f})"
        corners, failed = statistics.corner_score(errors, 1.0), statistics.is_outlier(errors).sum()
        print(f"| {way} | {statistics.mean_error(errors):.2f} | {change} | {corners:.1f} | {failed} |", flush=True)
        above = errors


if __name__ == "__main__":
    main()
