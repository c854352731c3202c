"""Exporting a results folder."""

import pytest
from extension.hosted.scenario_layout import layout_faults
from slicer_host.application import turn_to

from KneeLandmarksLib.cli.export import described_kinds
from KneeLandmarksLib.core import crop
from KneeLandmarksLib.files.images import read_radiograph


def test_the_results_are_exported_in_any_kind_of_the_command(app, panel, cohort, tmp_path):
    pytest.importorskip("highdicom")
    ui = panel.folder_export.ui
    panel.results.choose(cohort / "results")
    ui.outputPath.setCurrentPath(str(tmp_path / "out"))
    turn_to(ui.kindBox)
    assert [ui.kindBox.itemText(row) for row in range(ui.kindBox.count)] == list(described_kinds())
    ui.kindBox.setCurrentText("dicom")
    app.click(ui.runButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert "Exported 4 knees" in ui.messageLabel.text and list((tmp_path / "out").rglob("*.dcm"))
    assert layout_faults(app.window) == [] and not ui.cropOptions.visible

    ui.kindBox.setCurrentText("crops")
    assert (ui.sizeBox.value, ui.pixelsBox.value) == (crop.SIZE_MM, crop.PIXELS) and layout_faults(app.window) == []
    ui.pixelsBox.setValue(64)
    app.click(ui.bitsBox)
    app.click(ui.runButton)
    app.wait_until(lambda: ui.runButton.enabled)
    pictures = [read_radiograph(path).pixels for path in (tmp_path / "out").rglob("*.png")]
    assert [(each.shape, each.dtype.name) for each in pictures] == [((64, 64), "uint16")] * 4
