"""How quickly the Slicer panel answers, on the test host: python benchmarks/panel.py [RADIOGRAPH | --reading]"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))

from slicer_host.application import Application

REPEATS = 10


def timed(action: Callable[[], object]) -> float:
    """Wall-clock seconds."""
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def press_detect(app: Application, panel: Any) -> tuple[float, float]:
    """Seconds until the knees are in the scene and the table, and the longest that Qt's event loop was held."""
    start, button = time.perf_counter(), panel.detect.ui.detectButton
    held = [timed(button.click)]
    while not button.enabled:
        time.sleep(0.002)
        held.append(timed(app.processEvents))
    return time.perf_counter() - start, max(held)


def make_pairs(folder: Path) -> Path:
    """Results of 2,000 knees at two visits. Each subject's films are the same two DICOMs of 3000 x 2500 pixels."""
    from common import write_films

    from KneeLandmarksLib.cohort.run import detect_cohort
    from KneeLandmarksLib.results.folder import ResultsFolder

    detect_cohort(write_films(folder / "films", 2), folder / "results", jobs=1)
    with ResultsFolder(folder / "results") as results, results.store.transaction():
        visits = [(listing, results.store.record(listing.id)) for listing in results.store.listings()]
        for number in range(2000):
            listing, record = visits[number % 2]
            name = listing.name if number < 2 else f"film_{number}"
            listing = replace(listing, id=number + 1, name=name, manifest={"": {"subject": str(number // 2)}})
            results.store.put_listings([listing])
            results.store.put_record(listing, record)
    return folder / "results"


def time_reading(app: Application, results: Path) -> None:
    """From the key that accepts a pair, and so saves two verdicts, until both views have drawn the next pair."""
    from KneeLandmarksLib.results.folder import ResultsFolder

    panel = app.open_panel()
    reading, start_ui = panel.reading, panel.reading_start.ui
    panel.results.choose(results)
    panel.pages["Reading"].choose()
    start_ui.readerEdit.setText("AB")

    def await_pair(action: Callable[[], object]) -> tuple[float, float]:
        start, cpu_start = time.perf_counter(), time.process_time()
        action()
        app.wait_until(lambda: reading.ui.acceptButton.enabled)
        for view in app.layoutManager().views:
            view.render()
        return time.perf_counter() - start, time.process_time() - cpu_start

    print("the first pair of 2,000: {:.2f} s, {:.2f} s of CPU".format(*await_pair(start_ui.readButton.click)))
    for pause_s in (1.0, 0.0):
        times = []
        for _ in range(2 * REPEATS):
            looked = time.perf_counter() + pause_s
            app.wait_until(lambda looked=looked: time.perf_counter() >= looked)
            times.append(await_pair(lambda: app.press(" ")))
        wall, cpu = np.transpose(times)
        print(
            f"the next pair, after a look of {pause_s:g} s: median {np.median(wall):.2f} s, slowest of {len(times)} "
            f"{wall.max():.2f} s; Slicer's CPU: median {np.median(cpu):.2f} s, most {cpu.max():.2f} s"
        )
    print(reading.ui.progressLabel.text)
    # The tables of the made-up folder are of no interest, and would take minutes.
    with ResultsFolder(results) as folder:
        folder.store.set("published", folder.store.setting("revision"))
    app.widget.cleanup()


def main() -> None:
    """Print one figure a line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="a DICOM or NRRD file (default: the sample)")
    parser.add_argument("--reading", action="store_true", help="time blinded reading instead")
    arguments = parser.parse_args()
    image = arguments.image
    with tempfile.TemporaryDirectory() as folder:
        app = Application(folder)
        if arguments.reading:
            time_reading(app, make_pairs(Path(folder)))
            return
        print(f"module import at Slicer's start: {timed(app.load_module):.3f} s")
        print(f"opening the panel: {timed(app.open_panel):.2f} s")
        import KneeLandmarksLib
        from KneeLandmarksLib.bundled import SAMPLE

        panel, image = app.widget.panel, image or SAMPLE
        volume = app.read_volume(image)
        first, *later = (press_detect(app, panel) for _ in range(1 + REPEATS))
        answers, held = zip(*later, strict=True)
        print(f"{len(panel.record.limbs)} knees in {panel.plane.shape[1]} x {panel.plane.shape[0]} pixels")
        print(f"first Detect: {first[0]:.2f} s; second: {answers[0]:.2f} s; slowest of {REPEATS}: {max(answers):.2f} s")
        print(f"longest pause of the application: {max(first[1], *held):.3f} s")
        print(f"torch or ONNX Runtime in Slicer's process: {bool({'torch', 'onnxruntime'} & set(sys.modules))}")
        pairs = zip(panel.record.limbs, KneeLandmarksLib.detect(image), strict=True)
        difference_px = max(np.abs(limb.knee.points_px - knee.points_px).max() for limb, knee in pairs)
        print(f"largest difference from the library's points: {difference_px:.5f} px")
        points = panel.logic.point_lists(volume)[0]

        def move_a_point() -> None:
            points.SetNthControlPointPosition(7, np.add(points.GetNthControlPointPosition(7), (0.1, 0.1, 0)))
            app.settle()

        print(
            f"from a moved point to the table: {statistics.median(timed(move_a_point) for _ in range(REPEATS)):.3f} s"
        )
        app.widget.cleanup()


if __name__ == "__main__":
    main()
