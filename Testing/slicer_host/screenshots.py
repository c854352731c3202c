"""Remakes the icons and the screenshots. Run from Testing/: python -m slicer_host.screenshots"""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import slicer
from PIL import Image
from PySide6.QtSvg import QSvgRenderer

from .application import Application, turn_to
from .pythonqt import qt
from .widgets import LAPTOP_PANEL_PX

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "docs" / "images"
VIEW_PX = (760, LAPTOP_PANEL_PX[1])


def draw_icons():
    icon = qt.QImage(128, 128, qt.QImage.Format_ARGB32)
    icon.fill(0)
    with qt.QPainter(icon) as painter:
        QSvgRenderer(str(ROOT / "Resources" / "KneeLandmarks.svg")).render(painter)
    for folder in ("Resources", "KneeLandmarks/Resources/Icons"):
        icon.save(str(ROOT / folder / "KneeLandmarks.png"))


def save_small(picture, path):
    """With a palette of 256 colours, which is enough for a grey film and a few lines."""
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(path, optimize=True)


def shoot(app, name):
    """The panel, at a laptop's size, beside the slice view."""
    app.settle()
    app.window.setFocus()
    app.settle()
    buffer = qt.QBuffer()
    app.window.grab().save(buffer, "PNG")
    left = np.asarray(Image.open(io.BytesIO(buffer.data().data())).convert("RGB"))
    picture = Image.fromarray(np.hstack([left, app.view.render()]))
    save_small(picture, IMAGES / f"slicer-{name}.png")


def detection(app, panel):
    app.click(panel.detect.ui.sampleButton)
    app.wait_until(lambda: panel.record.limbs)
    shoot(app, "detect")
    shutil.copyfile(IMAGES / "slicer-detect.png", ROOT / "Resources" / "Screenshot.png")
    panel.detect.select(2)
    app.click(panel.detect.correcting.ui.marginsButton)
    foot = slicer.util.getNode("* knee 2 left medial width at x = 0.250").GetNthControlPointPosition(1)
    controls = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("* knee 2 left tibial margin"))
    app.view.drag(controls[np.linalg.norm(controls - foot, axis=1).argmin()], (0, 6))
    app.view.hover((1, 1))
    turn_to(panel.measurements.widget)
    shoot(app, "edit")


def review(app, panel, folder):
    from KneeLandmarksLib.bundled import SAMPLE
    from KneeLandmarksLib.cohort.run import detect_cohort

    for name in ("baseline", "month_12", "month_24"):
        shutil.copyfile(SAMPLE, folder / f"{name}.dcm")
    # A wrong pixel size gives the queue something to flag.
    (folder / "cohort.csv").write_text("image,spacing_mm\nbaseline.dcm,\nmonth_12.dcm,\nmonth_24.dcm,0.1\n")
    detect_cohort(folder / "cohort.csv", folder / "results", jobs=1)
    ui = panel.review.ui
    panel.results.choose(folder / "results")
    panel.reading_start.ui.readerEdit.setText("AB")
    app.click(panel.reading_start.ui.reviewButton)
    app.wait_until(lambda: ui.acceptButton.enabled)
    app.press("i")
    app.wait_until(lambda: ui.acceptButton.enabled)
    shoot(app, "review")
    app.click(ui.stopButton)
    app.wait_until(lambda: not panel.review._writer.busy)


def tracking(app, panel, folder):
    from KneeLandmarksLib.tracking import open_frames, read_labels
    from KneeLandmarksLib.tracking.simulation.demo import write_clip
    from KneeLandmarksLib.tracking.simulation.recording import Recording

    ui, recording = panel.tracking.ui, Recording(0, count=20, shape=(512, 768), stride_frames=100)
    paths = write_clip(folder / "clip", recording, lambda *_: None)
    labels = read_labels(folder / "clip" / "labels.csv", [open_frames(path) for path in paths])
    qt.QFileDialog.chosen = str(paths[0])
    app.click(ui.videoButton)
    app.wait_until(lambda: ui.trackButton.enabled)
    app.click(ui.labelButton)
    app.click(ui.labelButton)
    node = panel.tracking._chosen().point_list
    for name, point in zip(labels.names, labels.frames[0][0], strict=True):
        if np.isfinite(point).all():
            node.AddControlPoint(panel.plane.to_ras(point).tolist(), name)
    ui.bonesPath.setCurrentPath(str(folder / "clip" / "bones.json"))
    app.click(ui.trackButton)
    app.wait_until(lambda: ui.trackButton.enabled, 600)
    app.click(ui.doubtButton)
    ui.bonesPath.setCurrentPath("clip/bones.json")
    shoot(app, "tracking")


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as text:
        app = Application(text)
        draw_icons()
        panel = app.open_panel()
        app.view.resize(VIEW_PX)
        detection(app, panel)
        for scene in (review, tracking):
            app.close_scene()
            scene(app, panel, Path(text))
        app.widget.cleanup()


if __name__ == "__main__":
    main()
