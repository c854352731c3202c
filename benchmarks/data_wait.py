"""How long a training step waits for its batch, if the network is replaced by a pause, as a fast GPU would be.

The batches are the default recipe's, from the workers that a run on a GPU gets on this machine. The scenes are the
synthetic sample's knees, so no data is needed.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.training.landmarks.dataset import LabelledPoints
from KneeLandmarksLib.training.landmarks.finder import FinderObjective
from KneeLandmarksLib.training.landmarks.last_look import planned_look
from KneeLandmarksLib.training.landmarks.layout import close_up, fit_frame, mirror_partners
from KneeLandmarksLib.training.landmarks.look import LookObjective, cache_patches
from KneeLandmarksLib.training.landmarks.placer import PlacerObjective
from KneeLandmarksLib.training.landmarks.recipe import LandmarkRecipe
from KneeLandmarksLib.training.landmarks.scenes import Instance, SceneCache
from KneeLandmarksLib.training.landmarks.symmetry import Symmetry
from KneeLandmarksLib.training.runner.batches import Workers
from KneeLandmarksLib.training.runner.devices import Process, default_workers, tune_process
from KneeLandmarksLib.training.runner.task import Objective

WARM_UP_STEPS = 30


def tasks(cache: SceneCache) -> dict[str, tuple[Objective, int]]:
    """Each kind of phase, with its batch size."""
    recipe, scheme, knees = LandmarkRecipe.read("default"), Scheme(KNEE_LANDMARKS), detect(bundled.SAMPLE)
    pixels = read_radiograph(bundled.SAMPLE).pixels.astype(np.float32)
    examples = [LabelledPoints(bundled.SAMPLE, "", k.side == "left", k.points_px, None, 1.0, False) for k in knees]
    shapes, window = fit_frame(examples, scheme, recipe)
    instances = tuple(Instance(shapes.pose(e.points_px, mirrored=e.mirrored), e.points_px) for e in examples)
    films, near = [cache.whole(pixels, instances)], [close_up(cache, pixels, each, window) for each in instances]
    look = planned_look(Model.load().card, recipe.look_zoom)
    patches = cache_patches(pixels, instances[0].pose, instances[0].points, look, cache)
    symmetry, share = Symmetry(mirror_partners(scheme, ()), True), recipe.implant_share
    size = {(phase.network, bool(phase.label_views)): phase.batch_size for phase in recipe.phase}

    def placer(unlabelled: list) -> PlacerObjective:
        return PlacerObjective(window, recipe, np.ones(16), near, (), unlabelled, 0.0, share, symmetry)

    return {
        "stage 1": (FinderObjective(films, films, scheme, 2 * share), size["finder", False]),
        "stage 2": (placer([]), size["placer", False]),
        "stage 2 with unlabelled images": (placer(near), size["placer", True]),
        "last look": (LookObjective(look, patches, recipe.appearance), size["look", False]),
    }


def waiting_share(task: Objective, size: int, workers: int, arguments: argparse.Namespace) -> tuple[float, float]:
    """The share of the time that is spent waiting, and this process's CPU time for a batch, in ms."""
    process = Process(torch.device("cpu"), workers)
    with tempfile.TemporaryDirectory() as scratch, closing(Workers(process, Path(scratch))) as makers:
        source, waits, pauses = makers.batches(task, (0,), 0, size), [], []
        for step in range(WARM_UP_STEPS + arguments.steps):
            if step == WARM_UP_STEPS:
                waits, pauses, cpu_s = [], [], time.process_time()
            asked = time.perf_counter()
            next(source)
            got = time.perf_counter()
            time.sleep(arguments.pause_ms / 1000)
            waits.append(got - asked)
            pauses.append(time.perf_counter() - got)
        return sum(waits) / (sum(waits) + sum(pauses)), 1000 * (time.process_time() - cpu_s) / arguments.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pause-ms", type=float, default=10)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--workers", type=int, default=default_workers("cuda"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"| Phase | CPU time for a batch, ms | Waiting without workers, % | With {arguments.workers}, % |")
    print("|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch, tune_process():
        for name, (task, size) in tasks(SceneCache(Path(scratch))).items():
            (alone, cpu_ms), (helped, _) = (waiting_share(task, size, n, arguments) for n in (0, arguments.workers))
            print(f"| {name} | {cpu_ms:.0f} | {100 * alone:.0f} | {100 * helped:.0f} |", flush=True)


if __name__ == "__main__":
    main()
