"""Run the `detect` command on a cohort, in a child process."""

from __future__ import annotations

import qt

from .. import LAUNCHER
from .command import CommandSection
from .options import SIDES
from .review import ReviewSection
from .section import PanelState, path_of


class BatchSection(CommandSection):
    """Builds a `detect` command from the form."""

    form = "Batch"

    def __init__(self, panel: PanelState, review: ReviewSection) -> None:
        super().__init__(panel, review)
        ui = self.ui
        ui.spacingBox.valueChanged.connect(self.on_option)
        ui.magnificationBox.valueChanged.connect(self.on_option)
        ui.sideBox.currentIndexChanged.connect(self.on_option)
        ui.jobsBox.valueChanged.connect(self.on_option)
        ui.mirroredBox.toggled.connect(self.on_option)
        ui.anonymousBox.toggled.connect(self.on_option)
        ui.manifestButton.clicked.connect(self._on_manifest)

    def arguments(self) -> list[str]:
        ui = self.ui
        images, out = path_of(ui.inputPath), path_of(ui.outputPath)
        if not (images and out):
            return []
        options = {
            "--spacing": ui.spacingBox.value,
            "--magnification": ui.magnificationBox.value > 1 and ui.magnificationBox.value,
            "--side": SIDES[ui.sideBox.currentIndex],
            "--model": self.logic.model_folder,
            "--measurements": self.logic.measurements_file(),
            "--jobs": ui.jobsBox.value,
        }
        words = [str(word) for name, value in options.items() if value for word in (name, value)]
        switches = {"--mirrored": ui.mirroredBox, "--anonymous": ui.anonymousBox}
        words += [name for name, box in switches.items() if box.checked]
        return [str(LAUNCHER), "detect", str(images), "--out", str(out), *words]

    def _on_manifest(self, *_: object) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Manifest", "", "Tables (*.csv *.tsv *.txt *.xlsx)"):
            self.ui.inputPath.setCurrentPath(path)
