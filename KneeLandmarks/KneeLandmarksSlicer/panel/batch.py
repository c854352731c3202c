"""Run the `detect` command on a cohort, in a child process."""

from __future__ import annotations

import qt

from .. import LAUNCHER
from .command import CommandSection
from .folder_options import Field, number_field, switch_field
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

    def fields(self) -> dict[str, Field]:
        ui, sides = self.ui, self.ui.sideBox
        return {
            "spacing_mm": number_field(ui.spacingBox),
            "magnification": number_field(ui.magnificationBox),
            "side": Field(lambda: SIDES[sides.currentIndex], lambda side: sides.setCurrentIndex(SIDES.index(side))),
            "mirrored": switch_field(ui.mirroredBox),
        }

    def arguments(self) -> list[str]:
        ui = self.ui
        images, out = path_of(ui.inputPath), path_of(ui.outputPath)
        if not (images and out):
            return []
        words = self.option_words()
        words += [f"--jobs={ui.jobsBox.value}"] if ui.jobsBox.value else []
        words += ["--anonymous"] if ui.anonymousBox.checked else []
        return [str(LAUNCHER), "detect", str(images), "--out", str(out), *words]

    def _on_manifest(self, *_: object) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Manifest", "", "Tables (*.csv *.tsv *.txt *.xlsx)"):
            self.ui.inputPath.setCurrentPath(path)
