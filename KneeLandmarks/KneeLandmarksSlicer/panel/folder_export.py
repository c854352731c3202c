"""Run any kind of the `export` command on the results folder, in a child process."""

from __future__ import annotations

from contextlib import suppress

from .. import LAUNCHER
from .command import CommandSection
from .results_field import ResultsField
from .section import PanelState, choose_folders, fill_box, guarded, on_path_changed, path_of, show_text


class FolderExportSection(CommandSection):
    """Lists the kinds that the command has, so that a new one without options needs no change here."""

    form = "FolderExport"

    def __init__(self, panel: PanelState, results: ResultsField) -> None:
        super().__init__(panel)
        ui, self._results = self.ui, results
        self._kinds: dict[str, str] = {}
        choose_folders(ui.outputPath)
        on_path_changed(ui.outputPath, self.on_option)
        ui.kindBox.currentIndexChanged.connect(self.on_option)
        ui.runButton.clicked.connect(self._on_run)

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        if not self._kinds and self.panel.shows(self.widget):
            # Until the packages are installed, the list stays empty.
            with suppress(ModuleNotFoundError):
                from KneeLandmarksLib.cli.export import described_kinds

                self._kinds = described_kinds()
            fill_box(ui.kindBox, list(self._kinds), 0)
        words = self._kinds.get(ui.kindBox.currentText, "")
        show_text(ui.kindLabel, words and f"{words[0].upper()}{words[1:]}.")
        ui.cropOptions.setVisible(ui.kindBox.currentText == "crops")
        ui.runButton.setEnabled(bool(words and path_of(ui.outputPath)) and self._results.has_results and not self.busy)

    @guarded
    def _on_run(self, *_: object) -> None:
        ui, results = self.ui, self._results
        extra = "dicom" if ui.kindBox.currentText == "dicom" else ""
        if not self.busy and self.panel.has_packages(self._on_run, extra):
            words = [ui.kindBox.currentText, str(results.folder), f"--out={path_of(ui.outputPath)}"]
            if ui.kindBox.currentText == "crops":
                words += [f"--size={ui.sizeBox.value}", f"--pixels={ui.pixelsBox.value}"]
                words += ["--bits=16"] * ui.bitsBox.checked + ["--patches"] * ui.patchesBox.checked
            self.start([str(LAUNCHER), "export", *words, *results.key_words()], ui.runButton)
