"""Train every network of the bundled model, and write a model folder to take its place.

Each stage keeps its model in WORK/STAGE/knee, and is skipped once that is there. The same command goes on with a stage
that was paused or stopped. All stages but the first build on the first alone, so they can run side by side.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from KneeLandmarksLib.cli.progress import progress
from KneeLandmarksLib.cli.training_options import PAUSED
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations.leg.network import ANKLE, HIP
from KneeLandmarksLib.files.inputs import Input, find_inputs
from KneeLandmarksLib.files.tables import read_table, write_table
from KneeLandmarksLib.inference.card import CARD_FILE, Card, read_card
from KneeLandmarksLib.training.companion_tables import is_test
from KneeLandmarksLib.training.folders import Paused
from KneeLandmarksLib.training.joint.recipe import JointRecipe
from KneeLandmarksLib.training.joint.task import JointTask
from KneeLandmarksLib.training.legs.task import LegRecipe, LegTask
from KneeLandmarksLib.training.legs.views import read_examples
from KneeLandmarksLib.training.margins.task import MarginRecipe, MarginTask
from KneeLandmarksLib.training.model_folder import Exported, write_model
from KneeLandmarksLib.training.quantised_model import quantise_model
from KneeLandmarksLib.training.run import train
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task

HERE = Path(__file__).parent
# So many of the pool's knees join the margins' examples, and leave other hospitals a third of them.
POOL_KNEES = 900


@dataclass(frozen=True)
class Build:
    """The folders of a rebuild, and how each stage is run."""

    data: Path
    teacher: Path
    work: Path
    options: Options
    labels: Path = HERE / "labels"
    recipes: Path = HERE / "recipes"

    def model(self, stage: str) -> Path:
        """Where a stage writes its model. A model is named after its folder."""
        return self.work / stage / "knee"

    def is_done(self, stage: str) -> bool:
        """Whether a stage has written its model."""
        return (self.model(stage) / CARD_FILE).exists()

    @property
    def held_out(self) -> set[str]:
        """The subjects on which the joint network is calibrated, in every stage."""
        return {row["subject"] for row in read_table(self.labels / "held_out.csv", ["subject"])}

    def images(self, folder: str) -> list[Input]:
        """The training images of one of the data's folders."""
        items, held_out = find_inputs([self.data / folder / "images.csv"]), self.held_out
        return [item for item in items if not is_test(item) and item.subject not in held_out]

    def table(self, stage: str, name: str, header: list[str], rows: Iterable[tuple[object, ...]]) -> Path:
        """Write a table that a stage is given. Its first column has paths relative to the data."""
        path = self.work / stage / name
        write_table(path, header, [(str(self.data.resolve() / str(image)), *rest) for image, *rest in rows])
        return path


def joint(build: Build) -> None:
    """The teacher's networks for landmarks and the grade become one, which also tells side, polarity and stretch."""
    task = JointTask(build.data, build.teacher, JointRecipe.read(build.recipes / "joint.toml"), build.held_out)
    run_task(task, build.model("joint"), build.options)


def distilling(build: Build) -> None:
    """That network trains on, and learns the mean of its own grade and the teacher's."""
    recipe = JointRecipe.read(build.recipes / "distilling.toml")
    task = JointTask(build.data, build.model("joint"), recipe, build.held_out, [build.teacher])
    run_task(task, build.model("distilling"), build.options)


def finder(build: Build) -> None:
    """The finder learns other hospitals' films, with the joint network's sides and polarities. Hips show no knee."""
    tested = {row["image"] for row in read_table(build.labels / "hips.csv", ["image"]) if row["split"] == "test"}
    hips = [item for item in build.images("limbs") if (item.columns["hip"], item.columns["leg"]) == ("1", "0")]
    rows = [(item.path, 0) for item in hips if f"limbs/images/{item.path.name}" not in tested]
    films = [build.data / folder / "images.csv" for folder in ("whole", "clinic")]
    films.append(build.table("finder", "hips.csv", ["image", "knees"], rows))
    floating = build.work / "finder" / "float" / "knee"
    if not (floating / CARD_FILE).exists():
        how = {name: getattr(build.options, name) for name in ("device", "pause_minutes", "progress", "started")}
        labels, recipe = build.data / "knees" / "landmarks.csv", build.recipes / "finder.toml"
        train(labels, floating, unlabelled=films, recipe=recipe, start=build.model("joint"), **how)
    quantise_model(floating, films, build.model("finder"))


def margins(build: Build) -> None:
    """The networks for margins and surroundings learn other hospitals' knees, under any stretch and tone."""
    pool, rng = build.images("pool"), np.random.default_rng(0)
    pool.sort(key=lambda item: rng.random() / (1 + int(item.columns["kl"])) ** 2)
    items = [*build.images("knees"), *pool[:POOL_KNEES], *build.images("whole"), *build.images("clinic")]
    rows = [(item.path, item.subject or item.columns.get("film", ""), item.options.polarity or "") for item in items]
    results, model = build.work / "margins" / "results", build.model("joint")
    detect_cohort(build.table("margins", "images.csv", ["image", "subject", "polarity"], rows), results, model=model)
    header = ["image", "hardware", "growth_plates"]
    rows = [tuple(row[name] for name in header) for row in read_table(build.labels / "findings.csv", header)]
    findings, recipe = build.table("margins", "findings.csv", header, rows), build.recipes / "margins.toml"
    run_task(MarginTask([results], MarginRecipe.read(recipe), model, findings), build.model("margins"), build.options)


def legs(build: Build) -> None:
    """The network for hips and ankles. The knee films of the osteoporosis set reach neither."""
    ends = [read_examples(build.labels / f"{end.name}s.csv", end, build.data, "train") for end in (HIP, ANKLE)]
    without = [item.path for item in build.images("whole") if item.columns.get("source") == "osteoporosis"]
    task = LegTask(ends[0] + ends[1], without, LegRecipe.read(build.recipes / "legs.toml"), build.model("joint"))
    run_task(task, build.model("legs"), build.options)


STAGES: dict[str, Callable[[Build], None]] = {
    each.__name__: each for each in (joint, distilling, finder, margins, legs)
}
# The stage from which each other network joins the distilled model.
GATHERED = {"finder": "finder", "margins": "margins", "surroundings": "margins", "legs": "legs"}


def gather(build: Build, out: Path) -> Card:
    """Write the finished model. The leg network's weights are left out for their size, and are in its graph too."""
    card, cards = read_card(build.model("distilling")), {name: read_card(build.model(name)) for name in STAGES}
    networks = {name: Exported.read(build.model(stage), name) for name, stage in GATHERED.items()}
    networks["legs"] = replace(networks["legs"], weights=None)
    training = card.about["training"] | {name: cards[stage].about["training"][name] for name, stage in GATHERED.items()}
    # Training narrows the spread of the expected errors more than that of the true ones. So a fit stays doubtful from
    # the same 90 % radius on as in the first stage.
    first, own = cards["joint"].calibration, card.calibration
    error_limit = round(first.error_limit * first.radius_factor / own.radius_factor, 5)
    calibration = replace(own, error_limit=error_limit, sure_score=cards["finder"].calibration.sure_score)
    card = replace(card, calibration=calibration, about={**card.about, "training": training})
    return write_model(card, out, networks, base=build.model("distilling"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds knees/, pool/, whole/ and the others")
    parser.add_argument("--teacher", type=Path, required=True, help="version 0.2.0's model; see docs/development.md")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the stages' models and checkpoints")
    parser.add_argument("--out", type=Path, required=True, help="the model folder to write once all stages are done")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=[*STAGES], help="the stages to run")
    parser.add_argument("--device", help="cpu, cuda, mps ... (default: the fastest)")
    parser.add_argument("--pause-after", type=float, metavar="MINUTES", help="stop after so long")
    arguments = parser.parse_args()
    options = Options(device=arguments.device, pause_minutes=arguments.pause_after)
    build = Build(arguments.data, arguments.teacher, arguments.work, options)
    for name in [name for name in STAGES if name in ("joint", *arguments.only) and not build.is_done(name)]:
        with progress("bar", name) as report:
            try:
                STAGES[name](replace(build, options=replace(options, progress=report)))
            except Paused:
                parser.exit(PAUSED, "Paused. The same command goes on from here.\n")
    if all(map(build.is_done, STAGES)):
        print(f"Wrote {gather(build, arguments.out).identity} to {arguments.out}.")


if __name__ == "__main__":
    main()
