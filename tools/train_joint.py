"""Train a stage 2 that places a knee's whole outline, and also tells its side, polarity, stretch and grade.

The same command goes on with a run that was paused or stopped, and with phases that were added to the recipe.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from KneeLandmarksLib.cli.progress import progress
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.training.folders import Paused
from KneeLandmarksLib.training.joint.recipe import JointRecipe
from KneeLandmarksLib.training.joint.task import JointTask
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task

HELD_OUT = Path(__file__).parent / "labels" / "held_out.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds knees/, pool/, grades/, whole/ and clinic/")
    parser.add_argument("--teacher", type=Path, required=True, help="the model to start from; see docs/development.md")
    parser.add_argument("--out", type=Path, required=True, help="the model folder to write")
    parser.add_argument("--recipe", default="bundled", help="a TOML file (default: the shipped recipe)")
    parser.add_argument("--device", help="cpu, cuda, mps ... (default: the fastest)")
    parser.add_argument("--pause-after", type=float, metavar="MINUTES", help="stop after so long")
    arguments = parser.parse_args()
    held_out = [row["subject"] for row in read_table(HELD_OUT, ["subject"])]
    task = JointTask(arguments.data, arguments.teacher, JointRecipe.read(arguments.recipe), held_out)
    with progress("bar", "Training") as report:
        options = Options(device=arguments.device, pause_minutes=arguments.pause_after, continued=True, progress=report)
        try:
            run_task(task, arguments.out, options)
        except Paused:
            parser.exit(3, "Paused. The same command goes on from here.\n")


if __name__ == "__main__":
    main()
