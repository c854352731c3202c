"""Time a film and peak memory of `knee-landmarks detect` for a small and a large cohort.

The films are hard links to 40 shifted copies of the synthetic sample, so they take little disk and come from the page
cache. The results take about 0.3 MB a film. Memory is the sum over the command and its workers, sampled ten times a
second.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pydicom
from common import write_films

from KneeLandmarksLib import bundled

DETECT = [sys.executable, "-c", "import sys; from KneeLandmarksLib.cli import main; sys.exit(main())", "detect"]
# More than a worker remembers of the knees that it has measured, and than a processor's cache holds.
_DISTINCT_FILMS = 40


def link_films(folder: Path, count: int, size: str) -> None:
    """Fill a new folder with `count` films: `full` is 3000 x 2500, `small` the sample, and `half` its right knee."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        header = pydicom.dcmread(write_films(Path(scratch), 1)[0] if size == "full" else bundled.SAMPLE)
    pixels = header.pixel_array[:, : header.Columns // 2] if size == "half" else header.pixel_array
    paths = [folder / f"{number:05}.dcm" for number in range(count)]
    for number, path in enumerate(paths):
        if number < _DISTINCT_FILMS:
            header.set_pixel_data(np.roll(pixels, divmod(number, 7), (0, 1)), "MONOCHROME2", 12)
            header.save_as(path)
        else:
            os.link(paths[number % _DISTINCT_FILMS], path)


def measure(films: Path, out: Path, jobs: int, checkout: Path | None = None) -> dict[str, float]:
    """Run the command once, from another checkout of the project if one is given."""
    start, spent_s = time.perf_counter(), _children_cpu_s()
    command = [*DETECT, str(films), "--out", str(out), "--jobs", str(jobs), "--progress", "json"]
    run = psutil.Popen(command, stdout=subprocess.PIPE, cwd=checkout)
    peaks = {"all": 0, "parent": 0}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.1):
            with contextlib.suppress(psutil.Error):
                sizes = [process.memory_info().rss for process in (run, *run.children(recursive=True))]
                peaks.update(all=max(peaks["all"], sum(sizes)), parent=max(peaks["parent"], sizes[0]))

    threading.Thread(target=watch, daemon=True).start()
    events = [(time.perf_counter() - start, json.loads(line)) for line in run.stdout]
    status, total_s = run.wait(), time.perf_counter() - start
    ended.set()
    if status:
        sys.exit(f"detect ended with status {status}")
    stored_s = [seconds for seconds, event in events if event.get("done") and "stage" not in event]
    return {
        "films": len(stored_s),
        "s_a_film": total_s / len(stored_s),
        "cpu_s_a_film": (_children_cpu_s() - spent_s) / len(stored_s),
        "first_result_s": stored_s[0],
        "tables_and_report_s": total_s - stored_s[-1],
        "peak_mb": peaks["all"] / 1e6,
        "parent_peak_mb": peaks["parent"] / 1e6,
    }


def _children_cpu_s() -> float:
    """The CPU time of the processes that have ended, which other load changes less than the clock. Zero on Windows."""
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--size", choices=("full", "small", "half"), default="full")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    results = []
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as scratch:
            link_films(Path(scratch, "films"), count, arguments.size)
            results.append(measure(Path(scratch, "films"), Path(scratch, "results"), arguments.jobs))
        print(json.dumps({name: round(value, 4) for name, value in results[-1].items()}), flush=True)
    if len(results) > 1:
        time_change, memory_change = (results[-1][name] / results[0][name] - 1 for name in ("s_a_film", "peak_mb"))
        print(f"Last against first: time a film {time_change:+.1%}, peak memory {memory_change:+.1%}")


if __name__ == "__main__":
    main()
