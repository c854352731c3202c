"""Write the chosen image's knees to files, or show their regions as a segmentation."""

from __future__ import annotations

import slicer

from KneeLandmarksLib.frontend import InputError, export_paths, export_record

from ..scene import regions, results
from ..scene.planes import Plane
from .section import PanelState, Section, choose_folders, guarded, path_of


class ExportSection(Section):
    """Asks before it replaces a file."""

    form = "Export"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        self._about: Plane | None = None
        choose_folders(self.ui.folderPath)
        self.ui.exportButton.clicked.connect(self._on_export)
        self.ui.regionsButton.clicked.connect(self._on_regions)

    def refresh(self) -> None:
        if self.panel.plane != self._about:
            self._about = self.panel.plane
            self.say("")
        self.ui.exportButton.setEnabled(bool(self.panel.record.limbs))
        self.ui.regionsButton.setEnabled(bool(self.panel.record.limbs))

    @guarded
    def _on_regions(self, *_: object) -> None:
        if plane := self.panel.plane:
            self.say(f"Made the segmentation {regions.show_regions(plane).GetName()}. Press again after an edit.")

    @guarded
    def _on_export(self, *_: object) -> None:
        ui, plane, folder = self.ui, self.panel.plane, path_of(self.ui.folderPath)
        boxes = {"mrk.json": ui.jsonBox, "fcsv": ui.fcsvBox, "csv": ui.csvBox}
        formats = tuple(name for name, box in boxes.items() if box.checked)
        if not (plane and folder and formats):
            raise InputError("Choose a folder and at least one format.")
        if not self.panel.has_packages(self._on_export):
            return
        record, image = results.exported(plane)
        taken = [path.name for path in export_paths(image, folder, formats) if path.exists()]
        if not taken or slicer.util.confirmYesNoDisplay(f"Replace {', '.join(taken)}?", "Knee Landmarks"):
            paths = export_record(record, image, folder, formats, overwrite=True)
            self.say(f"Wrote {', '.join(path.name for path in paths)}.")
