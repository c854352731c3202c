import re
from pathlib import Path

import numpy as np
import pydicom
import pytest
import slicer
from slicer_host.application import table_text
from slicer_host.pythonqt import qt

from KneeLandmarksLib import cli
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.measurement.curves import nearest, spline

T0, T7 = 0, 7


def shown(panel, title):
    return next(row[1] for row in table_text(panel.measurements.ui.table) if row[0] == title)


def drag(app, panel, node, index, by_xy):
    """Drag a point of the first knee. Returns how far that is in the image's pixels."""
    panel.detect.select(panel.record.limbs[0].id)
    app.view.drag(node.GetNthControlPointPositionWorld(index), by_xy)
    screen_px = app.view.node.GetFieldOfView()[0] / app.view.size[0] / panel.plane.volume.GetSpacing()[0]
    return np.multiply(by_xy, (screen_px, -screen_px))


def test_dragging_a_landmark_updates_the_table_and_the_lines(app, panel, sample):
    before, line = panel.record.limbs[0].knee, slicer.util.getNode("* knee 1 right medial width at x = 0.250")
    length_mm = line.GetLineLengthWorld()
    shift_px = drag(app, panel, panel.logic.point_lists(sample)[0], T7, (0, -20))
    knee = panel.record.limbs[0].knee
    np.testing.assert_allclose(knee.points_px[T7] - before.points_px[T7], shift_px, atol=0.5)
    np.testing.assert_array_equal(np.delete(knee.points_px, T7, axis=0), np.delete(before.points_px, T7, axis=0))
    now, was = (each.measurements["jsw_x250_mm"] for each in (knee, before))
    assert now > was + 0.2
    assert shown(panel, "Medial width at x = 0.250 (mm)") == f"{now:.2f} ({was:.2f})"
    assert line.GetLineLengthWorld() / length_mm == pytest.approx(now / was)
    assert ["edited" in row[1] for row in table_text(panel.detect.ui.kneeTable)] == [True, False]


def test_dragging_a_margin_changes_the_widths_and_no_landmark(app, panel, sample):
    before, curve = panel.record.limbs[0].knee, slicer.util.getNode("* knee 1 right tibial margin")
    foot = slicer.util.getNode("* knee 1 right medial width at x = 0.250").GetNthControlPointPosition(1)
    controls = slicer.util.arrayFromMarkupsControlPoints(curve)
    app.click(panel.detect.correcting.ui.marginsButton)
    drag(app, panel, curve, int(np.linalg.norm(controls - foot, axis=1).argmin()), (0, -20))
    limb = panel.record.limbs[0]
    assert list(limb.decisions.edits) == ["tibial_margin"]
    assert limb.knee.measurements["jsw_x250_mm"] > before.measurements["jsw_x250_mm"] + 0.5
    app.click(panel.measurements.ui.everyWidthBox)
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")) > 30
    assert shown(panel, "Lateral width at x = 0.800 (mm)").startswith(f"{limb.knee.measurements['jsw_x800_mm']:.2f}")


def test_one_drag_brings_a_stretch_of_margin_back_onto_its_edge(app, panel, sample):
    found, curve = panel.record.knees[0], slicer.util.getNode("* knee 1 right femoral margin")
    true_px, stretch = found.margins.femur_px, slice(17, 22)
    wrong_px = true_px.copy()
    wrong_px[stretch, 1] -= (3, 6, 5, 6, 3)
    for index, position in enumerate(panel.plane.to_ras(wrong_px).tolist()):
        curve.SetNthControlPointPosition(index, position)
    panel.detect.select(1)
    app.press("m")
    start, end = (app.view.locate(point)[:2] for point in panel.plane.to_world([wrong_px[19], true_px[19]]))
    app.view.drag(curve.GetNthControlPointPositionWorld(19), np.rint(end - start))
    mended = panel.record.knees[0]
    assert np.abs(mended.margins.femur_px - nearest(mended.margins.femur_px, spline(true_px))).max() < 1.3
    assert mended.measurements["jsw_x250_mm"] == pytest.approx(found.measurements["jsw_x250_mm"], abs=0.2)

    app.click(panel.detect.correcting.ui.pointsButton)
    drag(app, panel, curve, 19, (0, 20))
    moves_px = np.linalg.norm(panel.record.knees[0].margins.femur_px - mended.margins.femur_px, axis=1)
    assert np.flatnonzero(moves_px > 0.01).tolist() == [19]


def test_an_epicondyles_handle_moves_the_frame(app, panel, sample):
    before, handles = panel.record.knees[0], slicer.util.getNode("* knee 1 right handles")
    assert handles.GetNthControlPointLabel(0) == "medial epicondyle"
    shift_px = drag(app, panel, handles, 0, (15, 0))
    limb = panel.record.limbs[0]
    widening_px = limb.knee.measurements["femoral_width_px"] - before.measurements["femoral_width_px"]
    assert widening_px == pytest.approx(shift_px[0], abs=0.5) and list(limb.decisions.edits) == ["outline"]
    np.testing.assert_array_equal(limb.knee.points_px, before.points_px)
    handles.UnsetNthControlPointPosition(1)
    app.settle()
    assert handles.GetNumberOfDefinedControlPoints() == 2


def test_each_drag_and_button_is_one_step_to_undo_and_redo(app, panel, sample):
    ui, points = panel.detect.correcting.ui, panel.logic.point_lists(sample)[0]

    def state():
        return [(knee.side, round(knee.measurements["jsw_x250_mm"], 6)) for knee in panel.record.knees]

    states = [state()]
    assert not ui.undoButton.enabled
    for _ in range(2):
        drag(app, panel, points, T7, (0, -15))
        states.append(state())
    assert len(panel.record.limbs[0].readings) == 2
    panel.detect.select(2)
    app.click(ui.swapButton)
    states.append(state())
    for expected in states[-2::-1]:
        app.press("z", qt.Qt.ControlModifier)
        assert state() == expected
    assert not ui.undoButton.enabled and not panel.record.touched
    for expected in states[1:3]:
        app.click(ui.redoButton)
        assert state() == expected
    drag(app, panel, points, T0, (-15, 0))
    assert not ui.redoButton.enabled
    edited = state()
    app.click(ui.resetButton)
    app.click(ui.undoButton)
    assert state() == edited


def test_a_closed_joint_gets_a_mark_where_its_minimum_is(app, panel, sample):
    margins, line = panel.record.knees[0].margins, slicer.util.getNode("* knee 1 right medial minimum")
    scale = line.GetDisplayNode().GetGlyphScale()
    closed = margins.tibia_px[-6:-3] - (0, 30)
    for index, position in enumerate(panel.plane.to_ras(closed).tolist(), len(margins.tibia_px) - 6):
        slicer.util.getNode("* knee 1 right tibial margin").SetNthControlPointPosition(index, position)
    app.settle()
    assert shown(panel, "Medial minimum (mm)").startswith("0.00")
    assert line.GetDisplayNode().GetGlyphScale() > 4 * scale


def test_the_mouse_never_takes_a_margin_for_a_landmark(app, panel, sample):
    landmarks, curve = panel.logic.point_lists(sample)[0], slicer.util.getNode("* knee 1 right femoral margin")
    panel.detect.select(1)
    for wanted in (landmarks, curve):
        for point in slicer.util.arrayFromMarkupsControlPoints(wanted):
            for offset in ((0, 0), (0, 2), (-2, 0)):
                app.view.hover(app.view.locate(point)[:2] + offset)
                assert wanted.GetDisplayNode().GetActiveControlPoint() >= 0
        app.press("m")


def test_detecting_again_keeps_edits_until_the_user_discards_them(app, panel, sample, detect):
    automatic = panel.record.limbs[0].knee.points_px
    drag(app, panel, panel.logic.point_lists(sample)[0], T0, (-15, 0))
    edited = panel.record.limbs[0].knee.points_px
    np.testing.assert_array_equal(detect()[0].points_px, edited)
    assert not app.questions and len(panel.logic.point_lists(sample)) == 2

    app.agree = False
    app.click(panel.detect.correcting.ui.resetButton)
    slicer.util.arrayFromVolume(sample)[0, :16] //= 2
    slicer.util.arrayFromVolumeModified(sample)
    app.settle()
    assert "image has changed" in panel.detect.ui.reasonLabel.text
    np.testing.assert_array_equal(detect()[0].points_px, edited)
    assert len(app.questions) == 2
    with pytest.raises(InputError, match="other pixels"):
        panel.logic.detect(sample)

    app.agree = True
    app.click(panel.detect.correcting.ui.resetButton)
    np.testing.assert_array_equal(panel.record.limbs[0].knee.points_px, automatic)


def test_a_saved_scene_reopens_with_live_knees_and_its_true_pixel_size(app, panel, detect, tmp_path):
    header = pydicom.dcmread(SAMPLE)
    header.PixelSpacing = [0.9 * size for size in header.ImagerPixelSpacing]
    header.save_as(tmp_path / "calibrated.dcm")
    volume = app.read_volume(tmp_path / "calibrated.dcm")
    detect()
    drag(app, panel, panel.logic.point_lists(volume)[0], T0, (-15, 0))
    tables = table_text(panel.detect.ui.kneeTable), table_text(panel.measurements.ui.table)
    node_count = len(slicer.util.getNodesByClass("vtkMRMLMarkupsNode"))
    before, label = panel.record.limbs[0], panel.detect.ui.pixelSizeLabel.text
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.close_scene()
    (tmp_path / "calibrated.dcm").unlink()
    assert table_text(panel.detect.ui.kneeTable) == []

    # With another volume there first, Slicer gives the nodes new ids.
    app.read_volume(SAMPLE)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    volume = slicer.util.getNode("calibrated")
    app.show(volume)
    assert (table_text(panel.detect.ui.kneeTable), table_text(panel.measurements.ui.table)) == tables
    assert (
        panel.record.limbs[0].decisions.edits == before.decisions.edits and panel.detect.ui.pixelSizeLabel.text == label
    )
    drag(app, panel, panel.logic.point_lists(volume)[0], T0, (-15, 0))
    assert (
        panel.record.limbs[0].knee.measurements["plateau_width_mm"] > before.knee.measurements["plateau_width_mm"] + 1
    )
    assert detect()[1].spacing == before.knee.spacing
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsNode")) == node_count


def test_deleting_points_and_nodes_leaves_a_working_panel(app, panel, sample, detect):
    right, left = panel.logic.point_lists(sample)
    place = right.GetNthControlPointPosition(T0)
    right.UnsetNthControlPointPosition(T0)
    app.settle()
    assert shown(panel, "Plateau width (mm)").startswith("-")
    right.SetNthControlPointPosition(T0, place)
    right.SetNthControlPointLabel(3, "spine")
    app.settle()
    assert not panel.record.limbs[0].decisions.edits and right.GetNthControlPointLabel(3) == "T3"

    right.SetFixedNumberOfControlPoints(False)
    right.RemoveNthControlPoint(T7)
    slicer.util.getNode("* knee 1 right tibial margin").RemoveAllControlPoints()
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("* knee 1 right femoral margin"))
    slicer.mrmlScene.RemoveNode(left)
    app.settle()
    assert np.flatnonzero(np.isnan(panel.record.limbs[0].knee.points_px[:, 0])).tolist() == [T7]
    assert shown(panel, "Medial minimum (mm)").startswith("-")
    assert not slicer.util.getNodes("* knee 2*")
    assert len(detect()) == 2

    slicer.mrmlScene.RemoveNode(sample)
    app.settle()
    assert not panel.detect.ui.detectButton.enabled and slicer.mrmlScene.IsNodePresent(right)
    app.read_volume(SAMPLE)
    assert len(detect()) == 2


def test_exports_hold_the_edits_and_land_on_the_file(app, panel, sample, tmp_path, rows_of):
    ui = panel.export.ui
    drag(app, panel, panel.logic.point_lists(sample)[0], T7, (0, -20))
    knee, positions = (
        panel.record.limbs[0].knee,
        slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("* knee 1 right")),
    )
    sample.SetSpacing(2, 2, 1)
    ui.folderPath.setCurrentPath(str(tmp_path))
    ui.fcsvBox.setChecked(True)
    app.click(ui.exportButton)
    assert "outlines.csv" in ui.messageLabel.text
    for suffix in ("mrk.json", "fcsv"):
        (marked,) = read_markups(tmp_path / f"synthetic_knees.{suffix}")
        assert marked.image == SAMPLE
        np.testing.assert_allclose(marked.knees[0].knee.points_px, knee.points_px, atol=0.01)
    row = rows_of(tmp_path / "knees.csv")[0]
    assert float(row["jsw_x250_mm"]) == pytest.approx(knee.measurements["jsw_x250_mm"], abs=1e-3)
    assert "T7" in row["edited"] and float(row["auto_jsw_x250_mm"]) < float(row["jsw_x250_mm"])
    measure = ["measure", str(tmp_path / "synthetic_knees.mrk.json"), "--out", str(tmp_path / "again")]
    assert cli.main(measure) == 0
    again = rows_of(tmp_path / "again" / "knees.csv")[0]
    assert float(again["jsw_x250_mm"]) == pytest.approx(float(row["jsw_x250_mm"]), abs=0.01)
    for name in ("edited", "edited_by", "auto_jsw_x250_mm"):
        assert again[name] == row[name] != "", "A person's points must not pass for the model's."

    app.agree = False
    (tmp_path / "knees.csv").write_text("mine")
    app.click(ui.exportButton)
    assert "knees.csv" in app.questions[0] and (tmp_path / "knees.csv").read_text() == "mine"
    app.close_scene()
    app.logics["Markups"].LoadMarkups(str(tmp_path / "synthetic_knees.mrk.json"))
    loaded = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")[0]
    np.testing.assert_allclose(slicer.util.arrayFromMarkupsControlPoints(loaded), positions, atol=1e-3)


def test_the_commands_run_in_the_console_and_never_close_slicer(app, tmp_path):
    with app.console() as printed:
        assert cli.main(["detect", str(SAMPLE), "--out", str(tmp_path), "--jobs", "1"]) == 0
        assert cli.main(["detect", "--help"]) == 0
        assert cli.main(["detect", "--no-such-option"]) == 2
    assert "1 image: 2 knees" in "".join(printed) and "usage:" in "".join(printed)


def test_the_manuals_console_lines_work(app, tmp_path, monkeypatch, rows_of):
    manual = (Path(__file__).parents[3] / "docs" / "how-to" / "slicer.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    (table,) = tmp_path.rglob("knees.csv")
    assert [row["side"] for row in rows_of(table)] == [knee.side for knee in names["knees"]] == ["right", "left"]
    with pytest.raises(InputError, match="already has"):
        names["logic"].export(names["volume"], table.parent)
