"""Checks training on a device in a few minutes, from the synthetic sample alone. The status is 1 if a check fails.

Every task is paused after one step, resumed, and run to a model that then reads a film. Before each phase, the device's
loss and gradient on one batch are compared with the CPU's. `--quick` is the smallest form, which the tests run.
"""

from __future__ import annotations

import argparse
import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import nn

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.sampling import sample, stretch
from KneeLandmarksLib.examinations.leg.network import ANKLE, HIP
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.training.folders import Paused
from KneeLandmarksLib.training.grades.task import GradeRecipe, GradeTask
from KneeLandmarksLib.training.landmarks.adding import AddingTask
from KneeLandmarksLib.training.landmarks.basis import Basis, choose_basis
from KneeLandmarksLib.training.landmarks.dataset import read_dataset
from KneeLandmarksLib.training.landmarks.recipe import LandmarkPhase, LandmarkRecipe
from KneeLandmarksLib.training.landmarks.starting_point import StartingPoint
from KneeLandmarksLib.training.landmarks.task import LandmarkTask
from KneeLandmarksLib.training.legs.task import LegRecipe, LegTask
from KneeLandmarksLib.training.legs.views import LabelledEnd
from KneeLandmarksLib.training.margins.task import MarginRecipe, MarginTask
from KneeLandmarksLib.training.recipe import Phase
from KneeLandmarksLib.training.runner.batches import Workers, make_batch
from KneeLandmarksLib.training.runner.devices import MixedPrecision
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task
from KneeLandmarksLib.training.runner.task import Fold, Objective, Task

SUBJECTS, FILM_PX, KNEE_PX = 8, 480, 300
CPU = torch.device("cpu")
# In float32, a device differs from the CPU by rounding, or by CUDA's ten-bit products. bfloat16 has seven bits.
LARGEST_GAP, LEAST_COSINE, LARGEST_MIXED_GAP = 0.01, 0.98, 0.1
# A phase's first steps wait for the workers to start, and for the device to choose its kernels.
UNTIMED_SHARE = 0.25
LEG_POINTS = {
    HIP: [(240, 240), (240, 216), (195, 240), (270, 255), (208, 295)],
    ANKLE: [(224, 240), (256, 240), (265, 252), (214, 260), (240, 190)],
}


def write_data(folder: Path) -> None:
    """Films of one knee each, cut from the sample, with a table for every kind of task."""
    rng, pixels, knees = (
        np.random.default_rng(0),
        stretch(read_radiograph(bundled.SAMPLE).pixels),
        detect(bundled.SAMPLE),
    )
    films, points = [], []
    for number in range(SUBJECTS + 2):
        knee, name = knees[number % 2], f"{number}.png"
        turned = Pose(knee.pose.x, knee.pose.y, knee.pose.width / KNEE_PX, rng.normal(0, 0.05)).unit_to_image
        to_sample = turned @ Pose(-FILM_PX / 2, -FILM_PX / 2, 1).unit_to_image
        Image.fromarray(np.rint(255 * sample(pixels, to_sample, (FILM_PX, FILM_PX))).astype(np.uint8)).save(
            folder / name
        )
        films.append((name, number, 1 + number % 2, "no", "no"))
        placed = zip(KNEE_LANDMARKS, transform(np.linalg.inv(to_sample), knee.points_px), strict=True)
        points += [(name, knee.side, landmark, *point) for landmark, point in placed if number < SUBJECTS]
    write_table(folder / "films.csv", ["image", "subject", "kl", "hardware", "growth_plates"], films[:SUBJECTS])
    write_table(folder / "unlabelled.csv", ["image"], [row[:1] for row in films[SUBJECTS:]])
    columns = ["image", "side", "landmark", "x_px", "y_px"]
    write_table(folder / "landmarks.csv", columns, points)
    write_table(folder / "own.csv", columns, [(*row[:2], "own", *row[3:]) for row in points if row[2] == "T4"])
    detect_cohort([folder / "0.png", folder / "1.png"], folder / "results", jobs=1)


def tasks(data: Path, *, quick: bool) -> dict[str, Callable[[], Task]]:
    """What makes each task. Between them, their phases have every kind of batch and loss."""
    default, kneel = LandmarkRecipe.read("default"), LandmarkRecipe.read("kneel-plus")
    if quick:
        kneel = replace(kneel, crop_pixels=64 * 64, kneel=replace(kneel.kneel, width=4, depth=1))

    def basis(labels: str, start: str, recipe: LandmarkRecipe, *phases: dict) -> Basis:
        recipe = replace(recipe, phase=tuple(LandmarkPhase(rate=(1e-4, 0), steps=1, **each) for each in phases))
        dataset = read_dataset(data / labels, unlabelled=[data / "unlabelled.csv"])
        return choose_basis(StartingPoint.of(start), dataset, replace(recipe, fewest_held_out=1, validation_share=0.2))

    def landmarks(*arguments: object) -> LandmarkTask:
        return LandmarkTask(basis("landmarks.csv", *arguments), folds=1, seed=0)

    def legs() -> LegTask:
        joints = [
            LabelledEnd(data / f"{number}.png", str(number), end, False, np.array(points, float))
            for number in range(2)
            for end, points in LEG_POINTS.items()
        ]
        recipe = LegRecipe("legs", (Phase("legs", (1e-4, 0), 1, batch_size=24, settling=True),))
        return LegTask(joints, [data / "2.png"], recipe, bundled.MODEL)

    finder, placer = {"network": "finder", "hard_share": 0.5}, {"network": "placer", "batch_size": 6}
    return {
        "fine-tuning": lambda: landmarks("bundled", default, finder, placer | {"label_views": 4}, {"network": "look"}),
        "new model": lambda: landmarks("scratch", default, placer),
        "KNEEL+": lambda: landmarks("scratch", kneel, {"network": "placer"}),
        "added points": lambda: AddingTask(basis("own.csv", "bundled", default, placer), seed=0),
        "grade": lambda: GradeTask(data / "films.csv", "kl", GradeRecipe.read("default")),
        "margins": lambda: MarginTask([data / "results"], MarginRecipe.read("default"), findings=data / "films.csv"),
        "legs": legs,
    }


def loss_and_gradient(
    network: nn.Module, objective: Objective, device: torch.device, *, mixed: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Those of copies on a device, for one small batch. Dropout is off, since each device draws its own."""
    network, objective = copy.deepcopy(network).to(device).train(), _with_networks_on(objective, device)
    for module in network.modules():
        if isinstance(module, nn.Dropout | nn.Dropout2d):
            module.eval()
    loss = objective.loss(MixedPrecision(network) if mixed else network, make_batch(objective, [0], 4, device))
    loss.backward()
    return loss.detach(), torch.cat([each.grad.flatten() for each in network.parameters() if each.grad is not None])


def _with_networks_on(objective: Objective, device: torch.device) -> Objective:
    teachers = {name: each for name, each in vars(objective).items() if isinstance(each, nn.Module)}
    return replace(objective, **{name: copy.deepcopy(each).to(device) for name, each in teachers.items()})


@dataclass
class PhaseCheck:
    """How a phase's device differs from the CPU, and the times at which the loop asked for each batch and got it."""

    phase: Phase
    gap: float
    cosine: float
    mixed_gap: float
    times: list[tuple[float, float]] = field(default_factory=list)

    @classmethod
    def of(cls, phase: Phase, network: nn.Module, objective: Objective, device: torch.device) -> PhaseCheck:
        """Gaps are shares of the CPU's loss, and the cosine is that between the two gradients."""
        reference, direction = loss_and_gradient(network, objective, CPU)
        (loss, gradient), (mixed, _) = (loss_and_gradient(network, objective, device, mixed=m) for m in (False, True))
        gap, mixed_gap = (abs(each.item() / reference.item() - 1) for each in (loss, mixed))
        return cls(
            phase, gap, torch.cosine_similarity(gradient.cpu().double(), direction.double(), 0).item(), mixed_gap
        )

    @property
    def agrees(self) -> bool:
        return self.gap <= LARGEST_GAP and self.cosine >= LEAST_COSINE and self.mixed_gap <= LARGEST_MIXED_GAP

    def row(self) -> str:
        asked, got = np.transpose(self.times[int(UNTIMED_SHARE * len(self.times)) :])
        seconds = asked[-1] - asked[0]
        speed = (
            f"{self.phase.batch_size * (len(asked) - 1) / seconds:.0f} | {100 * (got - asked)[:-1].sum() / seconds:.0f}"
        )
        gaps = f"{100 * self.gap:.2f} | {self.cosine:.4f} | {100 * self.mixed_gap:.1f}"
        return f"{self.phase.network} | {gaps} | {'yes' if self.agrees else 'NO'} | {speed}"


def check_task(make: Callable[[], Task], out: Path, arguments: argparse.Namespace) -> tuple[list[PhaseCheck], bool]:
    """Each phase's check, and whether the run took each of its steps once, with a finite loss, across its pause."""
    checks, losses, make_batches = [], [], Workers.batches

    def shortened() -> Task:
        task, smaller = make(), {"batch_size": 2} if arguments.quick else {}
        phases = tuple(replace(each, steps=arguments.steps, epochs=0, **smaller) for each in task.recipe.phase)
        task.recipe = replace(task.recipe, phase=phases)
        return task

    def checked(fold: Fold, phase: Phase) -> Objective:
        objective = type(task).objective(task, fold, phase)
        # An export may ask for batches too.
        if len(fold.states) < len(task.recipe.phase):
            checks.append(PhaseCheck.of(phase, fold.networks[phase.network], objective, fold.run.process.device))
        return objective

    def timed(*given: object) -> Iterator[dict]:
        batches = make_batches(*given)
        while True:
            asked, batch = time.perf_counter(), next(batches)
            checks[-1].times.append((asked, time.perf_counter()))
            yield batch

    def note(done: int, total: int, **fields: float) -> None:
        losses.extend([fields["loss"]] if "loss" in fields else [])

    options = Options(device=arguments.device, workers=arguments.workers, progress=note)
    try:
        run_task(shortened(), out, replace(options, pause_minutes=0, workers=0))
    except Paused:
        (task := shortened()).objective = checked
        with patch.object(Workers, "batches", timed):
            run_task(task, out, options)
    return checks, bool(checks) and len(losses) == arguments.steps * len(checks) and np.isfinite(losses).all()


def main(options: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="cpu, cuda, mps ... (default: the fastest)")
    parser.add_argument("--workers", type=int, help="(default: by the device and the cores)")
    parser.add_argument("--steps", type=int, default=100, help="of each phase; at least 3")
    parser.add_argument("--only", nargs="+", metavar="TASK", help="the tasks to check, by their names in the table")
    parser.add_argument("--quick", action="store_true", help="batches of 2, and a small hourglass")
    arguments, started, failed = parser.parse_args(options), time.monotonic(), []
    print("| Task | Resumes | Network | Loss gap, % | Gradient cosine | In mixed precision, % | Agrees ", end="")
    print("| Examples a second | Waiting, % |\n" + "|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        write_data(data := Path(scratch))
        for name, make in tasks(data, quick=arguments.quick).items():
            if arguments.only and name not in arguments.only:
                continue
            checks, resumes = check_task(make, data / name, arguments)
            detect(data / "0.png", model=data / name)
            for check in checks:
                print(f"| {name} | {'yes' if resumes else 'NO'} | {check.row()} |", flush=True)
            failed += [] if resumes and all(check.agrees for check in checks) else [name]
    print(f"{'FAILED: ' + ', '.join(failed) if failed else 'All checks passed'} in {time.monotonic() - started:.0f} s.")
    return int(bool(failed))


if __name__ == "__main__":
    raise SystemExit(main())
