"""One reader goes through a results folder's queue, corrects its knees and gives verdicts."""

import shutil

import numpy as np
import pytest
import slicer
from extension.hosted.scenario_layout import layout_faults
from extension.hosted.scenario_scenes import coloured
from knees import altered
from PySide6.QtTest import QTest
from slicer_host.application import table_text, turn_to
from slicer_host.pythonqt import qt

from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.frontend import Limb, Reason
from KneeLandmarksLib.measurement.measure import remeasure
from KneeLandmarksLib.results.folder import ResultsFolder


def listed(ui):
    return [ui.queueList.item(row).text() for row in range(ui.queueList.count)]


def closed(app, panel, review, rows_of):
    """End the review, and return the knees' rows by image and side."""
    app.click(panel.review.ui.stopButton)
    app.wait_until(lambda: not panel.review._writer.busy)
    return {(row["image"][3:-4], row["side"]): row for row in rows_of(review / "knees.csv")}


def go_to(app, ui, search):
    ui.searchEdit.setText(search)
    app.wait_until(lambda: ui.acceptButton.enabled)


def test_review_by_keyboard_fills_the_tables(app, panel, review, rows_of):
    ui = panel.review.ui
    assert [ui.queueList.item(row).text()[:4] for row in range(ui.queueList.count)] == ["huge"] * 2 + ["good"] * 2
    assert not panel.detect.ui.detectButton.enabled and layout_faults(app.window) == []
    nodes = set(slicer.util.getNodesByClass("vtkMRMLDisplayableNode"))
    app.press("xxa")
    assert ui.queueList.currentRow == 2, "A knee that is still loading gets no verdict."
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1
    assert {panel.plane.volume, *panel.logic.point_lists(panel.plane.volume)} <= nodes and panel.plane.name == "good"
    assert not panel.record.touched and panel.logic.pixel_size(panel.plane.volume).x_mm == 0.3
    number = panel.detect.ui.kneeTable.currentRow()
    points = panel.logic.point_lists(panel.plane.volume)[number]
    app.view.drag(points.GetNthControlPointPositionWorld(7), (0, -20))
    moved_px = panel.record.limbs[number].knee.points_px[7]
    app.press("a")
    app.press("p")
    assert ui.queueList.item(ui.queueList.currentRow).text().endswith("[accepted]")
    app.click(ui.stopButton)
    app.wait_until(lambda: not panel.review._writer.busy)
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")

    rows = rows_of(review / "knees.csv")
    assert sorted(row["review"] for row in rows) == ["", "", "accepted", "rejected", "rejected"]
    (row,) = (row for row in rows if row["review"] == "accepted")
    assert (row["reviewed_by"], row["edited_by"]) == ("AB", "AB")
    assert float(row["jsw_x250_mm"]) > float(row["auto_jsw_x250_mm"])
    labels = read_labels(review / "landmarks.csv")
    assert [each.image.name for each in labels] == ["good.dcm"] * 2
    np.testing.assert_allclose(labels[number].points_px["T7"], moved_px, atol=0.01)


def test_a_key_with_nothing_to_do_stays_out_of_the_queue(app, panel, review):
    queue = panel.review.ui.queueList
    turn_to(queue)
    queue.setFocus()
    for key in "p7sQ":
        queue.item(2).setText(f"{key} is this film's initial")
        app.press(key)
        assert queue.currentRow == 0, key


def test_the_keys_work_behind_a_nested_tab_but_no_verdict_from_another_page(app, panel, review):
    queue, ui = panel.review.ui.queueList, panel.detect.correcting.ui
    queue.item(2).setText("3 is this film's initial")
    turn_to(queue)
    queue.setFocus()
    app.press("3m")
    assert queue.currentRow == 0 and ui.marginsButton.checked and panel.detect.selected().decisions.edits
    assert panel.review.ui.kneeLabel.text.endswith("grade: 3.")
    app.press("z", qt.Qt.ControlModifier)
    assert not panel.detect.selected().decisions.edits
    panel.pages["Film"].choose()
    app.press("x")
    assert not panel.detect.selected().decisions.verdict
    panel.pages["Reading"].choose()
    app.press("x")
    assert queue.currentRow == 1 and queue.item(0).text().endswith("[rejected]")


def test_a_pixel_size_set_in_review_is_the_images_at_the_next_visit(app, panel, review):
    panel.logic.set_pixel_size(panel.plane.volume, 0.25)
    for row in (2, 0):
        panel.review.ui.queueList.setCurrentRow(row)
        app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    assert [limb.knee.spacing.x_mm for limb in panel.record.limbs] == [0.25, 0.25]
    assert panel.logic.pixel_size(panel.plane.volume).x_mm == 0.25


def test_a_verdict_goes_to_the_knee_on_view(app, panel, review):
    other = 1 - panel.detect.ui.kneeTable.currentRow()
    panel.detect.select(panel.record.limbs[other].id)
    app.press("a")
    assert [row for row, limb in enumerate(panel.record.limbs) if limb.decisions.verdict] == [other]
    assert panel.review.ui.queueList.currentRow == 0 and panel.detect.ui.kneeTable.currentRow() != other


def test_an_edit_is_on_the_disk_without_a_further_key(app, panel, review):
    def edited():
        reader = Review(review)
        found = sum(item.edited for item in reader.items())
        reader.close(write_tables=False)
        return found

    first, second = panel.logic.point_lists(panel.plane.volume)
    first.SetNthControlPointPosition(0, np.add(first.GetNthControlPointPosition(0), (2, 0, 0)))
    app.wait_until(edited)
    second.SetNthControlPointPosition(0, np.add(second.GetNthControlPointPosition(0), (2, 0, 0)))
    app.close_scene()
    assert edited() == 2 and not panel.review.ui.acceptButton.enabled
    app.press("n")
    app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    assert all(limb.decisions.edits for limb in panel.record.limbs)


def test_review_samples_ok_knees_and_takes_in_a_missed_one(app, panel, review):
    ui = panel.review.ui
    ui.sampleBox.setValue(1)
    ui.queueBox.setCurrentIndex(1)
    with Review(review) as reader:
        assert ui.queueList.count == len(reader.queue(sample=1))
        assert str(reader.quality(1)) in ui.progressLabel.text

    markups = set(slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"))
    ui.queueBox.setCurrentIndex(2)
    app.wait_until(lambda: panel.plane and panel.plane.volume.GetName() == "blank")
    assert panel.plane.volume.GetDisplayNode().GetWindowLevelMax() < 2, "The last image's window must not stay."
    assert not ui.acceptButton.enabled and not coloured(app.view).any()
    app.click(ui.addButton)
    app.view.click(panel.plane.to_world([(150, 150)])[0])
    app.wait_until(lambda: "added" in ui.queueList.item(0).text())
    with Review(review) as reader:
        assert [item.status for item in reader.items() if item.name == "blank"] == ["review"]
    assert panel.logic.point_lists(panel.plane.volume)[0] in markups and coloured(app.view).any()
    app.click(ui.stopButton)
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")


def test_a_missing_image_costs_only_its_own_knees(app, panel, begin, review):
    ui = panel.review.ui
    app.click(ui.stopButton)
    (review.parent / "good.dcm").write_bytes(b"")
    begin(review)
    app.wait_until(lambda: ui.acceptButton.enabled)
    ui.queueList.setCurrentRow(3)
    app.wait_until(lambda: ui.messageLabel.visible)
    assert "good.dcm" in ui.messageLabel.text and not ui.acceptButton.enabled and panel.plane is None
    ui.queueList.setCurrentRow(0)
    app.wait_until(lambda: ui.acceptButton.enabled)


def test_holding_h_hides_the_lines_and_hidden_doubts_are_not_accepted(app, panel, review):
    ui = panel.review.ui
    QTest.keyPress(app.window.focusWidget(), "h")
    assert not coloured(app.view).any()
    # A repeat of the held key, as X11 sends it.
    QTest.keyRelease(app.window.focusWidget(), "h")
    assert not coloured(app.view).any()
    QTest.keyPress(app.window.focusWidget(), "h")
    QTest.qWait(200)
    assert not coloured(app.view).any()
    QTest.keyRelease(app.window.focusWidget(), "h")
    app.wait_until(lambda: coloured(app.view).any(), 10)
    app.click(panel.detect.correcting.ui.linesBox)
    app.press("a")
    assert coloured(app.view).any() and ui.queueList.currentRow == 0 and not panel.record.touched


def test_a_held_key_judges_one_knee_even_if_its_repeats_pass_for_presses(app, panel, review):
    ui = panel.review.ui
    QTest.keyPress(app.window.focusWidget(), "x")
    for _ in range(3):
        app.wait_until(lambda: ui.acceptButton.enabled)
        QTest.qWait(200)
        QTest.keyRelease(app.window.focusWidget(), "x")
        QTest.keyPress(app.window.focusWidget(), "x")
    QTest.keyRelease(app.window.focusWidget(), "x")
    assert ui.queueList.currentRow == 1
    QTest.qWait(200)
    app.press("x")
    assert ui.queueList.currentRow == 2


def test_the_queue_follows_the_findings_that_matter_and_a_table_of_verdicts_is_taken_in(
    app, panel, begin, review, rows_of
):
    ui, start = panel.review.ui, panel.reading_start
    app.click(ui.stopButton)
    start.ui.findingsBox.setEditText("middle")
    begin(review)
    assert "no finding 'middle'" in start.ui.messageLabel.text and not panel.review.is_open
    start.ui.findingsBox.setEditText("medial")
    begin(review)
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert "2 to go" in ui.progressLabel.text
    app.press("a")
    assert "1 to go" in ui.progressLabel.text and listed(ui)[0].endswith("[done]")
    app.click(ui.stopButton)
    app.wait_until(lambda: not panel.review._writer.busy)

    (table := review.parent / "typed.csv").write_text(
        "image;side;verdict\ngood.dcm;left;reject\nnone.dcm;left;accept\n"
    )
    qt.QFileDialog.chosen = str(table)
    begin(review, "verdictsButton", "CD")
    app.wait_until(lambda: not start.busy)
    assert "taken in: 1." in start.ui.messageLabel.text and "none.dcm" in start.ui.messageLabel.text
    assert start.ui.findingsBox.currentText == "medial" and layout_faults(app.window) == []
    rows = [row for row in rows_of(review / "knees.csv") if row["side"]]
    assert [(row["review"], row["reviewed_by"]) for row in rows if row["review"]] == [("rejected", "CD")]
    assert [row["lateral_status"] for row in rows if row["medial_reviewed_by"] == "AB"] == ["review"]


def test_a_scene_keeps_no_copy_of_a_reviewed_image_and_an_older_scenes_copy_says_so(app, panel, review, tmp_path):
    assert not [path for path in app.save_scene(tmp_path / "scene").parent.iterdir() if "huge" in path.name]
    assert "copy" not in panel.detect.ui.reasonLabel.text
    panel.plane.volume.SetSaveWithScene(True)
    panel.refresh()
    assert "copy of a results folder" in panel.detect.ui.reasonLabel.text


def test_the_queue_is_searched_and_filtered(app, panel, review):
    ui = panel.review.ui
    turn_to(ui.searchEdit)
    ui.searchEdit.setFocus()
    app.press("site=OULU left")
    app.press([qt.Qt.Key_Return])
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert listed(ui) == ["good: 2 left, ok"] and panel.detect.selected().knee.side == "left"
    app.press("a")
    go_to(app, ui, "implausible_size")
    assert [text[:4] for text in listed(ui)] == ["huge"] * 2
    go_to(app, ui, "")
    ui.filterBox.setCurrentText("No verdict")
    app.wait_until(lambda: ui.acceptButton.enabled)
    app.press("x")
    assert len(listed(ui)) == 3 and "(4 in all)" in ui.progressLabel.text
    ui.filterBox.setCurrentText("Accepted")
    assert listed(ui) == ["good: 2 left, ok [accepted]"]
    ui.searchEdit.setText("nobody")
    app.wait_until(lambda: panel.plane is None)
    assert "Nothing matches" in ui.messageLabel.text and ui.searchEdit.visible


def test_a_verdict_takes_a_reason_a_comment_or_one_compartment(app, panel, review, rows_of):
    ui = panel.review.ui
    go_to(app, ui, "huge right")
    ui.commentEdit.setText("=wrong size")
    app.press("i")
    go_to(app, ui, "huge left")
    ui.reasonBox.setCurrentText("Not a knee (K)")
    app.click(ui.rejectButton)
    go_to(app, ui, "good right")
    assert ui.reasonBox.currentIndex == 0
    ui.scopeBox.setCurrentText("Only: Lateral widths")
    app.press("x")
    assert ["Lateral minimum (mm)", "rejected"] in [row[:2] for row in table_text(panel.measurements.ui.table)]
    app.press("a")
    go_to(app, ui, "good left")
    ui.commentEdit.setText("ask CD")
    rows = closed(app, panel, review, rows_of)
    names = ("review", "rejection", "rejected_compartments", "comment")
    assert {key: [rows[key][name] for name in names] for key in rows if key[1]} == {
        ("huge", "right"): ["rejected", "bad_film", "", "'=wrong size"],
        ("huge", "left"): ["rejected", "not_a_knee", "", ""],
        ("good", "right"): ["accepted", "", "lateral", ""],
        ("good", "left"): ["", "", "", "ask CD"],
    }
    assert rows["good", "right"]["jsw_x250_mm"] and not rows["good", "right"]["jsw_x800_mm"]


def test_a_reader_sets_a_replacement_and_clears_a_false_one(app, panel, begin, cohort, tmp_path, rows_of):
    results, ui = shutil.copytree(cohort, tmp_path / "copy") / "results", panel.review.ui
    with ResultsFolder(results) as folder, Review(results) as reader:
        # What a run stores of a knee that the model takes for replaced.
        key = next(item.key for item in reader.items() if (item.name, item.side) == ("good", "right"))
        knee = reader.load(key).knee
        mistaken = remeasure(altered(knee, margins=None, curves={}, reasons=(Reason.REPLACED_JOINT,)))
        folder.change(key[0], lambda record: record.with_limb(Limb(key[1], mistaken)))
    ui.queueBox.setCurrentIndex(0)
    ui.filterBox.setCurrentIndex(0)
    begin(results)
    for side, ticked in (("right", True), ("left", False)):
        go_to(app, ui, f"good {side}")
        (box,) = panel.detect.correcting._flag_boxes.values()
        assert (box.text, box.checked) == ("Replaced joint", ticked)
        app.click(box)
        app.wait_until(lambda box=box: box.enabled)
    rows = closed(app, panel, results, rows_of)
    assert float(rows["good", "right"]["jsw_x250_mm"]) == pytest.approx(knee.measurements["jsw_x250_mm"], abs=0.01)
    assert [rows["good", side]["reasons"] for side in ("right", "left")] == ["", "replaced_joint"]
    assert rows["good", "left"]["jsw_x250_mm"] == "" and rows["good", "left"]["edited"] == "replaced_joint"
