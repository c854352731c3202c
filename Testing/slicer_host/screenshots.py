"""Remakes the icons and the screenshots. Run from Testing/: python -m slicer_host.screenshots"""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import slicer
from PIL import Image
from PySide6.QtSvg import QSvgRenderer

from .application import Application
from .pythonqt import qt

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "docs" / "images"
WIDTH_PX = 900


def draw_icons():
    icon = qt.QImage(128, 128, qt.QImage.Format_ARGB32)
    icon.fill(0)
    with qt.QPainter(icon) as painter:
        QSvgRenderer(str(ROOT / "Resources" / "KneeLandmarks.svg")).render(painter)
    for folder in ("Resources", "KneeLandmarks/Resources/Icons"):
        icon.save(str(ROOT / folder / "KneeLandmarks.png"))


def shoot(app, name, height_px, *open_sections):
    """The panel beside the slice view, with only these sections open."""
    panel = app.widget.panel
    for section in panel._sections[1:]:
        section.ui.group.collapsed = section not in open_sections
    app.window.setFixedHeight(height_px)
    app.settle()
    app.window.verticalScrollBar().setValue(0)
    app.window.setFocus()
    app.settle()
    buffer = qt.QBuffer()
    app.window.grab().save(buffer, "PNG")
    left = np.asarray(Image.open(io.BytesIO(buffer.data().data())).convert("RGB"))
    picture = Image.fromarray(np.hstack([left, app.view.render()]))
    picture.save(IMAGES / f"slicer-{name}.png", optimize=True)


def detection(app, panel):
    app.view.resize((WIDTH_PX, 790))
    app.click(panel.detect.ui.sampleButton)
    app.wait_until(lambda: panel.record.limbs)
    shoot(app, "detect", 790, panel.detect, panel.measurements)
    shutil.copyfile(IMAGES / "slicer-detect.png", ROOT / "Resources" / "Screenshot.png")
    panel.detect.select(2)
    app.click(panel.detect.correcting.ui.marginsButton)
    foot = slicer.util.getNode("* knee 2 left medial width at x = 0.250").GetNthControlPointPosition(1)
    controls = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("* knee 2 left tibial margin"))
    app.view.drag(controls[np.linalg.norm(controls - foot, axis=1).argmin()], (0, 6))
    app.view.hover((1, 1))
    shoot(app, "edit", 790, panel.detect, panel.measurements)


def review(app, panel, folder):
    from KneeLandmarksLib.bundled import SAMPLE
    from KneeLandmarksLib.cohort.run import detect_cohort

    for name in ("baseline", "month_12", "month_24"):
        shutil.copyfile(SAMPLE, folder / f"{name}.dcm")
    # A wrong pixel size gives the queue something to flag.
    (folder / "cohort.csv").write_text("image,spacing_mm\nbaseline.dcm,\nmonth_12.dcm,\nmonth_24.dcm,0.1\n")
    detect_cohort(folder / "cohort.csv", folder / "results", jobs=1)
    ui = panel.review.ui
    app.view.resize((WIDTH_PX, 960))
    ui.reviewerEdit.setText("reader 1")
    panel.review.open(folder / "results")
    app.wait_until(lambda: ui.acceptButton.enabled)
    app.press("i")
    app.wait_until(lambda: ui.acceptButton.enabled)
    ui.folderPath.setCurrentPath("study/results")
    shoot(app, "review", 960, panel.detect, panel.review)
    app.click(ui.openButton)
    app.wait_until(lambda: not panel.review._writer.busy)


def tracking(app, panel, folder):
    from KneeLandmarksLib.tracking import open_frames, read_labels
    from KneeLandmarksLib.tracking.simulation.demo import write_clip
    from KneeLandmarksLib.tracking.simulation.recording import Recording

    ui, recording = panel.tracking.ui, Recording(0, count=20, shape=(512, 768), stride_frames=100)
    paths = write_clip(folder / "clip", recording, lambda *_: None)
    labels = read_labels(folder / "clip" / "labels.csv", [open_frames(path) for path in paths])
    app.view.resize((WIDTH_PX, 600))
    app.expand_all()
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
    shoot(app, "tracking", 600, panel.tracking)


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as text:
        app = Application(text)
        draw_icons()
        panel = app.open_panel()
        detection(app, panel)
        for scene in (review, tracking):
            app.close_scene()
            scene(app, panel, Path(text))
        app.widget.cleanup()


if __name__ == "__main__":
    main()
