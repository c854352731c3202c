"""Train the network that finds hips and ankles, from the labels in tools/labels. The same command resumes a run."""

from __future__ import annotations

import argparse
from pathlib import Path

from KneeLandmarksLib.cli.progress import progress
from KneeLandmarksLib.examinations.leg.network import ANKLE, HIP
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.training.legs.task import LegTask
from KneeLandmarksLib.training.legs.views import read_examples
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task

LABELS = Path(__file__).parent / "labels"


def leg_task(data: Path, steps: int) -> LegTask:
    """The training rows. The knee films of the osteoporosis set reach neither a hip nor an ankle."""
    films = read_table(data / "whole" / "images.csv", ["image", "source", "split"])
    return LegTask(
        read_examples(LABELS / "hips.csv", HIP, data, "train")
        + read_examples(LABELS / "ankles.csv", ANKLE, data, "train"),
        [data / "whole" / row["image"] for row in films if (row["source"], row["split"]) == ("osteoporosis", "train")],
        steps,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds limbs/ and whole/")
    parser.add_argument("--out", type=Path, required=True, help="the model folder to write")
    parser.add_argument("--device", help="cpu, cuda, mps ... (default: the fastest)")
    parser.add_argument("--steps", type=int, default=6600)
    arguments = parser.parse_args()
    with progress("bar", "Training") as report:
        task = leg_task(arguments.data, arguments.steps)
        run_task(task, arguments.out, Options(device=arguments.device, progress=report))


if __name__ == "__main__":
    main()
