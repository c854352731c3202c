"""How quickly the Slicer panel answers, on the test host: python benchmarks/panel.py [RADIOGRAPH]"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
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


def main() -> None:
    """Print one figure a line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="a DICOM or NRRD file (default: the sample)")
    image = parser.parse_args().image
    with tempfile.TemporaryDirectory() as folder:
        app = Application(folder)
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
