"""`knee-landmarks detect` on 3000 x 2500 bilateral DICOMs, beside the 30 network passes that KNEEL makes on a film.

Ours is the whole command with default options: start, read, both stages, measure, write. KNEEL's is its network
alone, with random weights, in PyTorch on every core. Needs the `train` extra and psutil.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from scaling import DETECT, link_films, measure

from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.cohort.job import overlay_jpeg
from KneeLandmarksLib.cohort.pool import default_jobs
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.finding import find
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.inference.placing import place
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.measurement.measure import measure_knee

FOLDS, KNEES, PASSES = 5, 2, 3


def median_s(action: Callable[[], object], repeats: int) -> float:
    """The median time of an action, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def kneel_s() -> float:
    """The time of one film's passes, in the memory layout that is fastest on a CPU."""
    import torch

    from KneeLandmarksLib.training.hourglass import Hourglass

    network = torch.nn.Sequential(Hourglass(), torch.nn.Conv2d(96, 16, 1)).eval().to(memory_format=torch.channels_last)
    image = torch.rand(1, 3, 450, 450).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return median_s(lambda: [network(image).flatten(2).softmax(-1) for _ in range(FOLDS * KNEES * PASSES)], 2)


def print_stages(path: Path) -> None:
    """Where one worker's time goes."""
    model, radiograph = Model.load(threads=1), read_radiograph(path)
    film = PreparedImage.of(radiograph.pixels)
    proposals, knees = find(film, model), analyse(radiograph, model).knees
    stages: dict[str, Callable[[], object]] = {
        "the file's bytes (the limit)": path.read_bytes,
        "read": lambda: read_radiograph(path),
        "thumbnail": lambda: PreparedImage.of(radiograph.pixels),
        "stage 1": lambda: find(film, model),
        "stage 2": lambda: [place(film, model, proposal) for proposal in proposals],
        "measure": lambda: [measure_knee(knee, radiograph) for knee in knees],
        "overlays": lambda: [overlay_jpeg(radiograph, knee) for knee in knees],
    }
    for name, action in stages.items():
        print(f"  {name}: {1000 * median_s(action, 9):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=int, default=200)
    parser.add_argument("--stages-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        films = Path(scratch, "films")
        link_films(films, arguments.films, "full")
        first = min(films.iterdir())
        print("One film of two knees, on one core:")
        print_stages(first)
        if arguments.stages_only:
            sys.exit()

        def one_film() -> None:
            subprocess.run([*DETECT, first, "--out", tempfile.mkdtemp(dir=scratch)], check=True, capture_output=True)

        print(f"Cold start to one film's tables and report: {median_s(one_film, 5):.2f} s")
        batch = measure(films, Path(scratch, "results"), default_jobs())
    print(f"{batch['films']} films: {batch['s_a_film']:.3f} s a film; peak {batch['peak_mb']:.0f} MB in all processes")
    print(f"Cold start to the batch's first result: {batch['first_result_s']:.2f} s")
    baseline_s = kneel_s()
    print(f"KNEEL's 30 passes: {baseline_s:.2f} s a film, {baseline_s / batch['s_a_film']:.1f} times ours")


if __name__ == "__main__":
    main()
