import shlex
import shutil
import subprocess

import numpy as np
import pytest
import slicer
from PIL import Image
from slicer_host.pythonqt import qt

from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files.labels import read_labels


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Two good knees, two that a wrong pixel size flags, and a blank image, all detected."""
    folder = tmp_path_factory.mktemp("cohort") / "Knie & Hüfte"
    folder.mkdir()
    for name in ("good", "huge"):
        shutil.copy(SAMPLE, folder / f"{name}.dcm")
    Image.new("L", (300, 300)).save(folder / "blank.png")
    (folder / "list.csv").write_text("image,spacing_mm\ngood.dcm,\nhuge.dcm,2\nblank.png,\n")
    detect_cohort(folder / "list.csv", folder / "results", jobs=1)
    return folder


@pytest.fixture
def review(app, panel, cohort, tmp_path):
    """A copy of the cohort's results, open at its first knee."""
    results, ui = shutil.copytree(cohort, tmp_path / "copy") / "results", panel.review.ui
    ui.reviewerEdit.setText("AB")
    ui.queueBox.setCurrentIndex(0)
    ui.folderPath.setCurrentPath(str(results))
    app.click(ui.openButton)
    app.wait_until(lambda: ui.acceptButton.enabled)
    yield results
    if ui.openButton.text == "Close":
        app.click(ui.openButton)
    app.wait_until(lambda: not panel.review._writer.busy)


def run_batch(app, ui, images, out):
    ui.inputPath.setCurrentPath(str(images))
    ui.outputPath.setCurrentPath(str(out))
    ui.jobsBox.setValue(1)
    app.click(ui.runButton)


def test_a_batch_and_its_command_line_give_the_librarys_results(app, panel, cohort):
    ui, expected = panel.batch.ui, (cohort / "results" / "landmarks.csv").read_bytes()
    run_batch(app, ui, cohort / "list.csv", cohort / "panel")
    app.wait_until(lambda: ui.runButton.enabled)
    assert (ui.progressBar.value, ui.progressBar.maximum) == (3, 3)
    assert "3 images: 4 knees" in ui.messageLabel.text and ui.reviewButton.enabled
    assert (cohort / "panel" / "landmarks.csv").read_bytes() == expected

    ui.outputPath.setCurrentPath(str(cohort / "terminal"))
    app.click(ui.copyButton)
    subprocess.run(shlex.split(qt.QApplication.clipboard().text()), cwd=cohort, check=True)
    assert (cohort / "terminal" / "landmarks.csv").read_bytes() == expected


def test_a_failed_batch_shows_the_childs_message(app, panel, tmp_path):
    (tmp_path / "leer ü").mkdir()
    run_batch(app, panel.batch.ui, tmp_path / "leer ü", tmp_path / "out")
    app.wait_until(lambda: panel.batch.ui.runButton.enabled)
    assert f"No image was found in {tmp_path / 'leer ü'}" in panel.batch.ui.messageLabel.text


def test_cancel_stops_a_batch_and_keeps_what_is_done(app, panel, tmp_path, rows_of):
    ui = panel.batch.ui
    for number in range(60):
        (tmp_path / f"{number}.dcm").write_bytes(SAMPLE.read_bytes())
    run_batch(app, ui, tmp_path, tmp_path / "out")
    app.wait_until(lambda: ui.progressBar.maximum == 60 and ui.progressBar.value >= 1)
    app.click(ui.cancelButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert ui.messageLabel.text.startswith("Stopped")
    assert 2 <= len(rows_of(tmp_path / "out" / "knees.csv")) < 120


def test_review_by_keyboard_fills_the_tables(app, panel, review, rows_of):
    ui = panel.review.ui
    assert [ui.queueList.item(row).text()[:4] for row in range(ui.queueList.count)] == ["huge"] * 2 + ["good"] * 2
    assert not panel.detect.ui.detectButton.enabled
    app.press("xxa")
    assert ui.queueList.currentRow == 2, "A knee that is still loading gets no verdict."
    app.wait_until(lambda: ui.acceptButton.enabled)
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1
    number = panel.detect.ui.kneeTable.currentRow()
    points = panel.logic.point_lists(panel.plane.volume)[number]
    app.view.drag(points.GetNthControlPointPositionWorld(7), (0, -20))
    moved_px = panel.film.entries[number].knee.points_px[7]
    app.press("a")
    app.press("p")
    assert ui.queueList.item(ui.queueList.currentRow).text().endswith("[accepted]")
    app.click(ui.openButton)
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
    assert queue.hasFocus()
    queue.item(2).setText("patient 7")
    app.press("p")
    assert queue.currentRow == 0


def test_a_pixel_size_set_in_review_is_the_images_at_the_next_visit(app, panel, review):
    panel.logic.set_pixel_size(panel.plane.volume, 0.25)
    for row in (2, 0):
        panel.review.ui.queueList.setCurrentRow(row)
        app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    assert [entry.knee.spacing.x_mm for entry in panel.film.entries] == [0.25, 0.25]
    assert panel.logic.pixel_size(panel.plane.volume).x_mm == 0.25


def test_a_verdict_goes_to_the_knee_on_view(app, panel, review):
    other = 1 - panel.detect.ui.kneeTable.currentRow()
    panel.detect.select(panel.film.entries[other].id)
    app.press("a")
    assert [row for row, entry in enumerate(panel.film.entries) if entry.verdict] == [other]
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
    assert all(entry.edits for entry in panel.film.entries)


def test_review_samples_ok_knees_and_takes_in_a_missed_one(app, panel, review):
    ui = panel.review.ui
    ui.sampleBox.setValue(1)
    ui.queueBox.setCurrentIndex(1)
    with Review(review) as reader:
        assert ui.queueList.count == len(reader.queue(sample=1))
        assert str(reader.quality(1)) in ui.progressLabel.text

    ui.queueBox.setCurrentIndex(2)
    app.wait_until(lambda: panel.plane and panel.plane.volume.GetName() == "blank")
    assert not ui.acceptButton.enabled
    app.click(panel.detect.ui.addButton)
    app.view.click(panel.plane.to_world([(150, 150)])[0])
    app.wait_until(lambda: "added" in ui.queueList.item(0).text())
    with Review(review) as reader:
        assert [item.status for item in reader.items() if item.name == "blank"] == ["review"]


def test_a_missing_image_costs_only_its_own_knees(app, panel, review):
    ui = panel.review.ui
    (review.parent / "good.dcm").write_bytes(b"")
    ui.queueList.setCurrentRow(3)
    app.wait_until(lambda: ui.messageLabel.visible)
    assert "good.dcm" in ui.messageLabel.text and not ui.acceptButton.enabled and panel.plane is None
    ui.queueList.setCurrentRow(0)
    app.wait_until(lambda: ui.acceptButton.enabled)
