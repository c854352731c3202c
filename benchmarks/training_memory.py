"""Peak memory of `knee-landmarks train` with 30,000 unlabelled 3000 x 2500 DICOMs.

The films are hard links to the synthetic sample, and the labels are the bundled model's. The run fine-tunes that model,
so that it trusts and caches the films from the start.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=int, default=30_000)
    parser.add_argument("--minutes", default="3")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        films, labels, model = (Path(scratch, name) for name in ("films", "labels.csv", "model"))
        link_films(films, arguments.films, "full")
        names = [f"films/{number:05}.dcm" for number in range(10)]
        points = [(k.side, n, *p) for k in detect(Path(scratch, names[0])) for n, p in k.landmarks_px.items()]
        write_table(labels, ["image", "side", "landmark", "x_px", "y_px"], [(n, *p) for n in names for p in points])
        call = [labels, "--out", model, "--unlabelled", films, "--from", "bundled", "--minutes", arguments.minutes]
        start, peak = time.monotonic(), 0
        run = psutil.Popen([sys.executable, "-m", "KneeLandmarksLib", "train", *call])
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, run.memory_info().rss)
            time.sleep(0.1)
    print(f"Exit status {run.returncode} after {(time.monotonic() - start) / 60:.1f} minutes; peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
