"""`knee-landmarks detect` on 3000 x 2500 bilateral DICOMs, beside the 30 network passes that KNEEL makes on a film.

Ours is the whole command with default options: start, read, both stages, measure, write. KNEEL's is its network
alone, with random weights, in PyTorch on every core. Needs the `train` extra and psutil. With `--against`, another
checkout of the project is timed too, and the two run in turns so that both meet the same load.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from scaling import DETECT, link_films, measure

from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.cohort.pool import default_jobs
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.inference.placing import place
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.inference.searching import find
from KneeLandmarksLib.results import overlays

FOLDS, KNEES, PASSES = 5, 2, 3


def median_s(action: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """The median time of an action, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = clock()
        action()
        times.append(clock() - start)
    return statistics.median(times[1:])


def kneel_s() -> float:
    """The time of one film's passes, in the memory layout that is fastest on a CPU."""
    import torch

    from KneeLandmarksLib.training.landmarks.hourglass import Hourglass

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
        "those three, and all that is measured": lambda: analyse(radiograph, model),
        "overlays": lambda: [overlays.draw(radiograph, knee, anonymous=False) for knee in knees],
    }
    for name, action in stages.items():
        print(f"  {name}: {1000 * median_s(action, 9, time.process_time):.1f} ms")


def one_film_s(path: Path, scratch: str, checkout: Path | None = None) -> float:
    """The time from a cold start to one film's tables and report."""

    def run() -> None:
        command = [*DETECT, path, "--out", tempfile.mkdtemp(dir=scratch)]
        subprocess.run(command, check=True, capture_output=True, cwd=checkout)

    return median_s(run, 3)


def medians(films: Path, scratch: str, checkouts: list[Path], rounds: int) -> list[dict[str, float]]:
    """Each checkout's median figures over some runs. Python imports from the folder that it is run in."""
    single_s = [one_film_s(min(films.iterdir()), scratch, checkout) for checkout in checkouts]
    runs = [
        [measure(films, Path(tempfile.mkdtemp(dir=scratch)), default_jobs(), checkout) for checkout in checkouts]
        for _ in range(rounds)
    ]
    return [
        {name: statistics.median(run[name] for run in own) for name in own[0]} | {"one_film_s": one_s}
        for own, one_s in zip(zip(*runs, strict=True), single_s, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=int, default=200)
    parser.add_argument("--stages-only", action="store_true")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout to compare with")
    parser.add_argument("--rounds", type=int, default=3, help="how often each checkout runs")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "KneeLandmarksLib").is_dir():
        parser.error(f"{arguments.against} is not a checkout of the project")
    with tempfile.TemporaryDirectory() as scratch:
        films = Path(scratch, "films")
        link_films(films, arguments.films, "full")
        first = min(films.iterdir())
        print("One film of two knees, in CPU time:")
        print_stages(first)
        if arguments.stages_only:
            return
        checkouts = [each.resolve() for each in (Path(__file__).parents[1], arguments.against) if each]
        results = medians(films, scratch, checkouts, arguments.rounds)
    baseline_s = kneel_s()
    print(f"KNEEL's 30 passes: {baseline_s:.2f} s a film")
    for checkout, own in zip(checkouts, results, strict=True):
        print(
            f"{checkout}: {own['s_a_film']:.3f} s a film, {baseline_s / own['s_a_film']:.0f} times as fast as those; "
            f"{own['cpu_s_a_film']:.3f} s of CPU; peak {own['peak_mb']:.0f} MB in all processes\n"
            f"  from a cold start: first result {own['first_result_s']:.2f} s; "
            f"one film alone, with its tables and report, {own['one_film_s']:.2f} s"
        )
    if arguments.against:
        ours, theirs = (own["s_a_film"] for own in results)
        print(f"This checkout does {theirs / ours:.2f} times the films a second of the other")


if __name__ == "__main__":
    main()
