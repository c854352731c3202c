"""Scenes of other releases, and an examination that the module has never heard of."""

import json

import numpy as np
import pytest
import released
import slicer
from slicer_host.application import table_text

from KneeLandmarksLib.frontend import Spacing

KNEE_ATTRIBUTE = "KneeLandmarks.Knee"


def test_a_released_scene_opens_whole_and_follows_edits(app, panel, detect, tmp_path):
    expected = released.unpack(tmp_path)["scene"]
    slicer.mrmlScene.SetURL(str(tmp_path / "scene" / "scene.mrml"))
    assert slicer.mrmlScene.Import()
    volume = slicer.util.getNode("s1_v00")
    app.show(volume)

    def check():
        assert panel.logic.pixel_size(volume) == Spacing(**expected["spacing"], calibrated=True)
        for limb, was in zip(panel.record.limbs, expected["knees"], strict=True):
            assert (limb.knee.side, limb.decisions.edits) == (was["knee"]["side"], was["edits"])
            np.testing.assert_allclose(limb.knee.points_px, was["knee"]["points_px"])
            np.testing.assert_allclose(limb.knee.margins.tibia_px, was["knee"]["margins"]["tibia_px"])
            for name in ("jsw_x250_mm", "jsw_x800_mm", "femoral_width_mm", "jlca_deg"):
                assert limb.knee.measurements[name] == pytest.approx(was["knee"]["measurements"][name])

    check()
    for limb, was in zip(panel.record.limbs, expected["knees"], strict=True):
        np.testing.assert_allclose(limb.automatic.points_px, was["automatic"]["points_px"])
    assert not panel.detect.ui.reasonLabel.visible and panel.options.ui.modeBox.currentText.startswith("From a line")
    names = [node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")]
    assert len(names) == len(set(names)) and {"Marker", "s1_v00 knee 1 right handles"} <= set(names)
    points = panel.logic.point_lists(volume)[0]
    assert json.loads(points.GetAttribute(KNEE_ATTRIBUTE))["scene_format"] == 3

    detect()
    panel.logic.set_magnification(volume, 1.2)
    app.settle()
    check()
    width_mm = panel.record.knees[0].measurements["jsw_x250_mm"]
    panel.detect.select(1)
    app.view.drag(points.GetNthControlPointPositionWorld(7), (0, -20))
    assert panel.record.knees[0].measurements["jsw_x250_mm"] > width_mm + 0.2


@pytest.mark.parametrize("field", ["scene_format", "format_version"])
def test_a_knee_of_a_later_format_is_named_and_left_as_it_is(app, panel, sample, field):
    points = panel.logic.point_lists(sample)[0]
    text = json.dumps(json.loads(points.GetAttribute(KNEE_ATTRIBUTE)) | {field: 99})
    points.SetAttribute(KNEE_ATTRIBUTE, text)
    points.SetNthControlPointPosition(0, 1, 2, 0)
    app.settle()
    assert "knee 1 right" in panel.detect.ui.reasonLabel.text and "newer" in panel.detect.ui.reasonLabel.text
    assert points.GetAttribute(KNEE_ATTRIBUTE) == text and slicer.util.getNode("* knee 1 right tibial margin")


def test_a_new_examination_reaches_the_panel_with_its_part_curve_line_and_grade(app, panel, detect, tmp_path, rows_of):
    from examinations.toy import APEX_PX, TOY

    def shown():
        return {row[0]: row[1:] for row in table_text(panel.measurements.ui.table)}

    volume, panel.logic.examination = panel.logic.load_sample(), TOY.name
    app.show(volume)
    try:
        mm = detect()[0].spacing.x_mm
    finally:
        panel.logic.examination = ""
    assert shown()["Toy grade"] == ["2", "3, review"] and shown()["Patellar height (mm)"][0] == f"{APEX_PX * mm:.2f}"
    patella, edge, axis = (slicer.util.getNode(f"* knee 1 right patella{end}") for end in ("", "r edge", "r height"))
    assert [node.GetDisplayNode().GetSelectedColor() for node in (edge, axis)] == [(0, 0, 1), (1, 0, 0)]

    app.view.drag(patella.GetNthControlPointPositionWorld(0), (0, 20))
    assert shown()["Toy grade"][0] == "2" and shown()["Patellar height (mm)"][0].endswith(f"({APEX_PX * mm:.2f})")
    assert axis.GetLineLengthWorld() > APEX_PX * mm + 1
    panel.logic.export(volume, tmp_path)
    assert [(row["toy_grade"], row["edited"]) for row in rows_of(tmp_path / "knees.csv")] == [("2", "apex"), ("3", "")]
