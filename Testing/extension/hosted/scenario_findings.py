"""Grades, further parts and a user's own measurements, in Detect, Review and blinded reading."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
from extension.hosted.scenario_layout import layout_faults
from extension.hosted.scenario_scenes import coloured
from PySide6.QtTest import QTest
from slicer_host.application import table_text, turn_to
from slicer_host.pythonqt import qt

from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files.schemes import read_measurements
from KneeLandmarksLib.frontend import Limb, Reason


@pytest.fixture
def toy(app, panel):
    from examinations.toy import TOY_LEG

    volume, panel.logic.examination = panel.logic.load_sample(), TOY_LEG.name
    panel.logic.detect(volume)
    panel.logic.examination = ""
    app.show(volume)
    return volume


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    from examinations.toy import TOY_LEG

    folder = tmp_path_factory.mktemp("findings") / "results"
    detect_cohort(SAMPLE, folder, examination=TOY_LEG, jobs=1)
    return folder


@pytest.fixture
def results(app, panel, finished, tmp_path, monkeypatch):
    """The panel's workers have to know the toy too."""
    (tmp_path / "sitecustomize.py").write_text("import examinations.toy\n")
    testing = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (tmp_path, testing, testing.parent))))
    for section in (panel.review, panel.reading):
        section._writer.finish()
    yield shutil.copytree(finished, tmp_path / "results")
    if panel.reading.blinded:
        app.click(panel.reading.ui.stopButton)


def shown(panel):
    return {row[0]: row[1:] for row in table_text(panel.measurements.ui.table)}


def test_a_digit_sets_the_grade_and_the_models_stays_beside_it(app, panel, toy):
    tools = panel.detect.correcting.findings
    panel.detect.select(2)
    assert "Toy grade: The toy is faint." in panel.detect.ui.reasonLabel.text
    for key, cell in (("1", "1 (3)"), ("3", "3 (3)"), ("7", "3 (3)")):
        app.press(key)
        assert shown(panel)["Toy grade"] == ["2", cell] and tools.ui.modelLabel.text == "model: 3 (75 %)"
    assert "one of 0, 1, 2, 3, 4" in tools.ui.messageLabel.text and "faint" not in panel.detect.ui.reasonLabel.text
    assert panel.logic.knees(toy)[1].measurements.get("toy_probability") is None and not layout_faults(app.window)
    app.press("z", qt.Qt.ControlModifier)
    assert shown(panel)["Toy grade"][1] == "1 (3)"
    app.click(tools.grade_buttons.button(1))
    assert shown(panel)["Toy grade"][1] == "3, review" and not panel.record.touched
    assert panel.logic.set_grade(toy, 1, 0).measurements["toy_grade"] == 0


def test_every_finding_is_listed_explained_and_found_on_the_film(app, panel, toy):
    from KneeLandmarksSlicer.scene import knees

    limb, table = panel.record.limbs[0], panel.measurements.ui.table
    doubted = Limb(limb.id, limb.knee.flagged({Reason.DRAWN_ON: True}, "lateral"))
    knees.show_record(panel.plane, panel.record.with_limb(doubted))
    panel.refresh()
    names = ("Medial widths", "Lateral widths", "Stance", "Toy grade")
    assert [shown(panel)[name] for name in names] == [
        ["ok"] * 2,
        ["review", "ok"],
        ["ok", "review"],
        ["2", "3, review"],
    ]
    reasons = [row[2] for row in table_text(panel.detect.ui.kneeTable)]
    assert reasons == ["Lateral widths: drawn on", "Toy grade: faint; Stance: no foot"]
    assert panel.detect.ui.reasonLabel.text == f"Lateral widths: {Reason.DRAWN_ON.explanation}"

    cell = table.visualItemRect(table.item(list(shown(panel)).index("Toy grade"), 2))
    QTest.mouseClick(table.viewport(), qt.Qt.LeftButton, pos=cell.center())
    app.settle()
    apex = panel.plane.to_world(panel.record.knees[1].parts["patella"].points_px)[0]
    np.testing.assert_allclose(app.view.locate(apex)[:2], np.divide(app.view.size, 2), atol=2)
    assert panel.detect.selected().id == 2
    assert panel.detect.ui.reasonLabel.text == "Toy grade: The toy is faint.\nStance: The foot was not found."


def test_a_missed_part_takes_one_click_and_its_angle_follows_a_drag(app, panel, toy):
    tools = panel.detect.correcting.findings
    panel.detect.select(2)
    notch = np.array(panel.record.knees[1].landmarks_px["F12"])
    assert shown(panel)["Lean (°)"] == ["0.0", "-"] and not tools.ui.viewChoices.visible
    app.click(tools.place_buttons.button("foot"))
    assert tools.ui.messageLabel.text == "Click the heel."
    app.view.click(panel.plane.to_world([notch + 100])[0])
    app.settle()
    assert panel.record.knees[1].measurements["lean_deg"] == pytest.approx(45, abs=1)
    assert shown(panel)["Lean (°)"][1].endswith("(-)") and not slicer.util.getNodes("Foot")
    app.press("vv")
    heel, line = slicer.util.getNode("* knee 2 left foot"), slicer.util.getNode("* knee 2 left lean")
    np.testing.assert_allclose(
        app.view.locate(heel.GetNthControlPointPositionWorld(0))[:2], np.divide(app.view.size, 2), atol=2
    )
    app.view.drag(heel.GetNthControlPointPositionWorld(0), (-60, 0))
    assert panel.record.knees[1].measurements["lean_deg"] < 43
    np.testing.assert_allclose(line.GetNthControlPointPosition(1), heel.GetNthControlPointPosition(0))
    for _ in range(2):
        app.press("z", qt.Qt.ControlModifier)
    assert not panel.record.touched and not slicer.util.getNodes("* knee 2 left foot")


def test_the_selected_knees_doubts_are_framed_on_the_film(app, panel, toy):
    panel.detect.select(2)
    apex = panel.plane.to_world(panel.detect.selected().knee.parts["patella"].points_px)[0]
    box = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("Doubt"))
    np.testing.assert_allclose(box[:4].mean(axis=0), apex)
    panel.detect.select(1)
    assert not slicer.util.getNodes("Doubt")


def test_one_key_accepts_all_doubts_in_sight_and_none_that_is_off_screen(app, panel, begin, results, rows_of):
    ui = panel.review.ui
    begin(results)
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert ui.queueList.item(0).text().endswith("2 left, ok, check toy, check stance")
    assert "The toy is faint" in ui.doubtLabel.text and "The foot was not found" in ui.doubtLabel.text
    apex = panel.plane.to_world(panel.detect.selected().knee.parts["patella"].points_px)[0]
    np.testing.assert_allclose(
        slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("Doubt"))[:4].mean(axis=0), apex
    )
    app.view.node.JumpSliceByCentering(*np.add(apex, (1000, 0, 0)))
    app.press("a")
    assert "needs a look" in ui.messageLabel.text and "faint" in ui.doubtLabel.text and ui.queueList.currentRow == 0
    assert (np.array(app.view.locate(apex)[:2]) > 0).all() and not layout_faults(app.window)
    app.press("4")
    ui.scopeBox.setCurrentText("Only: Stance")
    app.press("x")
    assert ui.queueList.currentRow == 1 and ui.queueList.item(0).text().endswith("ok, edited [accepted]")
    app.click(ui.stopButton)
    app.wait_until(lambda: not panel.review._writer.busy)
    row = rows_of(results / "knees.csv")[1]
    names = ("review", "toy_grade", "auto_toy_grade", "toy_status", "toy_reviewed_by", "stance_reasons")
    assert [row[name] for name in names] == ["accepted", "4", "3", "ok", "AB", "rejected"]


def test_a_knee_with_two_doubted_findings_takes_one_key(app, panel, begin, results):
    begin(results)
    app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    app.press("a")
    assert panel.review.ui.queueList.currentRow == 1
    with Review(results) as review:
        limb = review.load((1, 2)).limb
        assert limb.decisions.verdict == "accepted" and not review.doubts(limb)


def test_without_the_lines_only_a_doubted_grade_is_accepted(app, panel, begin, results):
    begin(results)
    app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    app.click(panel.detect.correcting.ui.linesBox)
    app.press("a")
    assert panel.review.ui.doubtLabel.text == "Stance: The foot was not found."
    assert panel.review.ui.queueList.currentRow == 0 and coloured(app.view).any()


def test_grading_starts_without_lines_and_vouches_for_no_width(app, panel, begin, results):
    ui, lines = panel.reading.ui, panel.reading.correcting.ui.linesBox
    panel.results.choose(results)
    panel.reading_start.ui.findingsBox.setEditText("grades")
    begin(results, "readButton")
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert not lines.checked and not coloured(app.layoutManager().views[0]).any()
    app.press("a")
    assert "its grade" in ui.messageLabel.text and ui.numberBox.value == 1
    app.press("2a")
    assert ui.numberBox.value == 2
    app.click(ui.stopButton)
    begin(results, "readButton")
    assert ui.progressLabel.text == "AB has read 1 of 2 knees."
    with Review(results, reviewer="AB", independent=True) as review:
        assert review.findings == ("toy",) and not any(item.verdict for item in review.items())


def test_blinded_readers_grade_without_the_models_and_a_settler_takes_one(app, panel, begin, results):
    reading, ui = panel.reading, panel.reading.ui
    with Review(results, reviewer="CD", independent=True) as review:
        review.set_grade((1, 1), 0)
        review.accept((1, 1))

    def start(name, button):
        begin(results, button, name)
        app.wait_until(lambda: ui.acceptButton.enabled, 30)
        assert reading.correcting.findings.ui.modelLabel.text == ""
        assert not any("Toy" in ui.scopeBox.itemText(n) for n in range(ui.scopeBox.count))

    start("AB", "readButton")
    for _ in range(2):
        app.wait_until(lambda: ui.acceptButton.enabled)
        (film,) = table_text(ui.filmTable)
        assert film[2:] == ["", "-"] and "faint" not in ui.doubtLabel.text
        app.press("4x" if "left" in film[0] else "4vvva")
    assert not layout_faults(app.window)
    app.click(ui.stopButton)
    start("EF", "settleButton")
    assert table_text(ui.readerTable) == [["■ AB", "accepted, edited", "4"], ["■ CD", "accepted, edited", "0"]]
    ui.readerTable.selectRow(1)
    app.press("t")
    app.click(ui.stopButton)
    app.wait_until(lambda: not reading._writer.busy)
    with Review(results) as review:
        assert not review.disagreements() and review.load((1, 1)).knee.reader_grades["toy"].who == "CD"


def test_a_measurement_named_in_the_panel_is_drawn_follows_a_drag_and_goes_into_a_batch(app, panel, tmp_path, rows_of):
    ui, volume = panel.own_measurements.ui, panel.logic.load_sample()
    panel.logic.detect(volume)
    app.show(volume)
    try:
        turn_to(ui.nameEdit)
        ui.nameEdit.setText("Plateau width")
        for box, name in ((ui.point1Box, "T0"), (ui.point2Box, "T8")):
            box.setCurrentIndex(box.findText(name))
        app.click(ui.addButton)
        assert "another column" in ui.messageLabel.text
        ui.nameEdit.setText("Across")
        app.click(ui.addButton)
        assert table_text(ui.table) == [["Across", "distance from T0 to T8"]] and not panel.record.touched
        panel.detect.select(1)
        app.view.drag(panel.logic.point_lists(volume)[0].GetNthControlPointPositionWorld(0), (-15, 0))
        assert (
            shown(panel)["Across (mm)"] == shown(panel)["Plateau width (mm)"] and "(" in shown(panel)["Across (mm)"][0]
        )
        across_mm = panel.logic.detect(volume)[0].measurements["across_mm"]
        assert slicer.util.getNode("* knee 1 right across").GetLineLengthWorld() == pytest.approx(across_mm)
        assert not layout_faults(app.window)
        panel.logic.export(volume, tmp_path)
        assert float(rows_of(tmp_path / "knees.csv")[0]["across_mm"]) == pytest.approx(across_mm, abs=1e-3)

        qt.QFileDialog.chosen = str(tmp_path / "saved.csv")
        app.click(ui.saveButton)
        panel.cohort.ui.inputPath.setCurrentPath(str(SAMPLE))
        panel.results.choose(tmp_path / "batch")
        (word,) = (word for word in panel.cohort.arguments() if word.startswith("--measurements="))
        assert read_measurements(word.partition("=")[2]) == panel.logic.measurements
        turn_to(ui.table)
        ui.table.selectRow(0)
        app.settle()
        app.click(ui.removeButton)
        assert "Across (mm)" not in shown(panel) and not slicer.util.getNodes("*across")
        app.click(ui.openButton)
        assert panel.logic.knees(volume)[0].measurements["across_mm"] == pytest.approx(across_mm)
    finally:
        panel.logic.measurements = None
