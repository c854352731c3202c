"""Peak memory of `knee-landmarks train` with 30,000 unlabelled 3000 x 2500 DICOMs.

The films are hard links to the synthetic sample, and the labels are the bundled model's. The run fine-tunes that model,
so that it trusts and caches the films from the start. It reads `--read` of them, labels them again, and trains both
stages on them for a few steps.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import psutil
from scaling import link_films

from KneeLandmarksLib import detect
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.inference.card import read_card

PHASES = """
[[phase]]
network = "finder"
steps = 40
rate = [1e-3, 0]
relabel = true

[[phase]]
network = "placer"
steps = 40
rate = [1e-3, 0]
label_views = 3
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=int, default=30_000)
    parser.add_argument("--read", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        films, labels, model = (Path(scratch, name) for name in ("films", "labels.csv", "model"))
        link_films(films, arguments.films, "full")
        names = [f"films/{number:05}.dcm" for number in range(10)]
        points = [(k.side, n, *p) for k in detect(Path(scratch, names[0])) for n, p in k.landmarks_px.items()]
        write_table(labels, ["image", "side", "landmark", "x_px", "y_px"], [(n, *p) for n in names for p in points])
        (recipe := Path(scratch, "recipe.toml")).write_text(f"most_unlabelled = {arguments.read}\n{PHASES}")
        call = [labels, "--out", model, "--unlabelled", films, "--from", "bundled", "--recipe", recipe]
        start, peak = time.monotonic(), 0
        run = psutil.Popen([sys.executable, "-m", "KneeLandmarksLib", "train", *call])
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children(recursive=True))))
            time.sleep(0.1)
        read = read_card(model).about["unlabelled_read"]
    minutes = (time.monotonic() - start) / 60
    print(f"Read {read:,} films. Exit status {run.returncode} after {minutes:.1f} minutes; peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
