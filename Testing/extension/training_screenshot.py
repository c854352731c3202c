"""Remakes docs/images/slicer-training.png. Run from Testing/: python -m extension.training_screenshot"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from slicer_host.application import Application
from slicer_host.screenshots import VIEW_PX, shoot

from KneeLandmarksLib.bundled import SAMPLE


def label(app, panel):
    Path("study/images").mkdir(parents=True)
    for name in ("baseline", "month_12", "month_24"):
        shutil.copyfile(SAMPLE, f"study/images/{name}.dcm")
    section, ui = panel.labelling, panel.labelling.ui
    app.view.resize(VIEW_PX)
    ui.imagesPath.setCurrentPath("study/images")
    ui.folderPath.setCurrentPath("study/labels")
    app.click(ui.openButton)
    app.wait_until(lambda: section.image)
    for button in (ui.confirmAllButton, ui.confirmAllButton, ui.nextButton):
        app.click(button)
    app.wait_until(lambda: section.image)
    for _ in range(5):
        app.click(ui.confirmButton)


def main():
    with tempfile.TemporaryDirectory() as text, contextlib.chdir(text):
        app = Application(text)
        panel = app.open_panel()
        label(app, panel)
        shoot(app, "training")
        app.widget.cleanup()


if __name__ == "__main__":
    main()
