"""What other hospitals' unlabelled films are worth, on their test films.

It trains the first stage of the bundled model twice, shortened: with those films and without. Then it adapts the one
without to the clinic's training films, as a user would. That takes 90 minutes of one core, and finished models are
kept in OUT.
"""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from other_hospitals import clinic

from KneeLandmarksLib import Model
from KneeLandmarksLib.core.knee_scheme import TYPICAL_PLATEAU_MM
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import read_table, write_table
from KneeLandmarksLib.training.joint.adapting import AdaptingTask
from KneeLandmarksLib.training.joint.example import natural_knees
from KneeLandmarksLib.training.joint.recipe import JointRecipe
from KneeLandmarksLib.training.joint.steadiness import steadiness_of
from KneeLandmarksLib.training.joint.task import JointTask
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task

TOOLS = Path(__file__).resolve().parents[1] / "tools"
SHARES = {"without": (0.18, 0.56, 0.26, 0.0, 0.0, 0.0), "with": (0.14, 0.42, 0.2, 0.13, 0.11, 0.0)}


def train_models(data: Path, teacher: Path, out: Path) -> None:
    """Write those of `without`, `with` and `adapted` that `out` lacks."""
    recipe = JointRecipe.read(TOOLS / "recipes" / "joint.toml")
    held_out = {row["subject"] for row in read_table(TOOLS / "labels" / "held_out.csv", ["subject"])}
    for name, shares in SHARES.items():
        if not (out / name / "card.json").exists():
            phase = replace(recipe.phase[0], steps=700, rate=(4e-3, 0.0), average_steps=50, shares=shares)
            run_task(JointTask(data, teacher, replace(recipe, phase=(phase,)), held_out), out / name, Options())
    if not (out / "adapted" / "card.json").exists():
        rows = read_table(data / "clinic" / "images.csv", ["image", "film", "split"])
        rows = [(str(row.path()), row["film"], row["split"]) for row in rows]
        write_table(out / "clinic.csv", ["image", "subject", "split"], rows)
        task = AdaptingTask([out / "clinic.csv"], JointRecipe.read("default"), out / "without")
        run_task(task, out / "adapted", Options())


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("--teacher", type=Path, required=True, help="as for tools/rebuild_model.py")
    arguments = parser.parse_args()
    train_models(arguments.data, arguments.teacher, arguments.out)
    models = {name: Model.load(arguments.out / name, threads=1) for name in (*SHARES, "adapted")}
    models["bundled"] = bundled = Model.load(threads=1)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("clinic", "whole"):
            paths = [item.path for item in images_of(arguments, folder) if item.columns.get("knees") != "0"]
            knees = [k for p in paths for k in natural_knees(read_radiograph(p), bundled, p, p.name, Path(scratch))]
            for name, model in models.items():
                steadiness = steadiness_of(model, knees)
                movement, doubt = np.exp(np.log([steadiness.movements, steadiness.doubts]).mean(axis=1))
                moved_mm = TYPICAL_PLATEAU_MM * movement
                print(f"{folder}, {len(knees)} knees, {name}: landmarks move {moved_mm:.3f} mm; doubt {doubt:.2f}")
    for name, model in models.items():
        print(name)
        clinic(images_of(arguments, "clinic"), model)


if __name__ == "__main__":
    main()
