"""Time the report of a large cohort, and its grid in Chromium: opening it, and turning a page until all pictures show.

python benchmarks/grid.py --knees 10000

Every knee is the sample's, flagged, with a picture file of its own.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.report.baseline import baseline_of
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.study.rows import Sheet, rows_of

# Resolves with the milliseconds from a press of Enter to the first frame that has all twelve pictures.
TURN = """() => new Promise((resolve) => {
  const start = performance.now();
  document.getElementById("reading").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  const painted = () => setTimeout(() => resolve(performance.now() - start));
  const look = () => requestAnimationFrame(document.querySelectorAll(".film").length < 12 ? look : painted);
  look();
})"""


def write_cohort(folder: Path, knees: int) -> None:
    detect_cohort(bundled.SAMPLE, folder, spacing_mm=1.0, jobs=1)
    with Review(folder) as review:
        row = rows_of(Sheet("film", review.film(1)))[0]
    for pictures in (folder / "overlays", folder / "joints"):
        first = min(pictures.iterdir())
        for number in range(knees):
            (pictures / f"{number}.jpg").hardlink_to(first)
    columns = ({"subject": str(n), "site": f"site {n % 20}", "age": str(45 + n % 35)} for n in range(knees))
    rows = [replace(row, image=f"{n}.dcm", overlay=f"overlays/{n}.jpg", columns=each) for n, each in enumerate(columns)]
    start = time.process_time()
    baseline = baseline_of(rows, "site")
    middle = time.process_time()
    write_report(folder / "report.html", rows, baseline=baseline)
    print(f"CPU: baseline table {middle - start:.1f} s, page {time.process_time() - middle:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--knees", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        write_cohort(Path(scratch), parser.parse_args().knees)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        view, start = browser.new_page(viewport={"width": 1366, "height": 700}), time.perf_counter()
        view.goto(f"{Path(scratch, 'report.html').as_uri()}#grid=waiting")
        view.locator(".film").nth(11).wait_for()
        print(f"Open: {time.perf_counter() - start:.1f} s")
        turns = []
        for _ in range(20):
            view.wait_for_timeout(1000)  # A reader's glance at the page.
            turns.append(view.evaluate(TURN))
        print(f"Next page: median {statistics.median(turns):.0f} ms, slowest of 20 {max(turns):.0f} ms")


if __name__ == "__main__":
    main()
