"""The Label section, on the sample and on made-up kites."""

import shutil

import numpy as np
import pytest
import slicer
from extension.hosted.scenario_layout import layout_faults
from PIL import Image

from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.files.labels import read_labels


@pytest.fixture
def start(app, panel, tmp_path):
    """Press Start labelling, and wait for the first image."""
    section, ui = panel.labelling, panel.labelling.ui
    (tmp_path / "images").mkdir()

    def press(names=""):
        ui.imagesPath.setCurrentPath(str(tmp_path / "images"))
        ui.folderPath.setCurrentPath(str(tmp_path / "labels"))
        ui.schemeBox.setCurrentIndex(2 if names else 0)
        ui.namesEdit.setText(names)
        app.click(ui.openButton)
        app.wait_until(lambda: section.image or ui.messageLabel.text)
        return section.image

    yield press
    if section.folder:
        app.click(ui.openButton)


def saved(app, image):
    app.wait_until(lambda: not image.unsaved)
    return read_labels(table, allow_empty=True) if (table := app.widget.panel.labelling.folder.table).exists() else []


def test_guesses_become_labels_only_once_confirmed_and_unfinished_work_comes_back(app, panel, start, tmp_path):
    shutil.copyfile(SAMPLE, tmp_path / "images" / "knees.dcm")
    ui, image = panel.labelling.ui, start()
    guessed = image.structure.points_px
    assert [each.side for each in image.structures] == ["right", "left"] and ui.pointBox.currentText == "T0: guess"
    assert layout_faults(app.window) == []

    image.plane.volume.SetSpacing(0.5, 0.5, 1)
    app.settle()
    assert set(image.structure.states) == {"guess"} and not image.unsaved
    ui.structureBox.activated.emit(0)
    app.window.activateWindow()
    app.press("C")
    app.click(ui.hiddenButton)
    app.view.press_delete(image.plane.to_world(guessed[[14]])[0])
    app.settle()
    assert [n for n, state in enumerate(image.structure.states) if state == "to place"] == [14]
    np.testing.assert_allclose(image.structure.points_px[15], guessed[15])
    app.view.click(image.plane.to_world(guessed[[14]])[0])
    app.settle()
    assert image.structure.states[14] == "confirmed"
    app.view.drag(image.plane.to_world(guessed[[8]])[0], (0, -20))
    assert saved(app, image) == []

    app.click(ui.openButton)
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    image = start()
    assert image.structure.states[:3] == ["confirmed", "not visible", "guess"] and "unfinished" in ui.whyLabel.text
    app.click(ui.confirmAllButton)
    assert saved(app, image) == [] and image.current == 1
    app.click(ui.confirmAllButton)
    right, left = saved(app, image)
    assert (len(right.points_px), len(left.points_px), ui.messageLabel.text) == (15, 16, "")
    assert right.points_px["T0"] == pytest.approx(guessed[0], abs=1e-3)
    assert right.points_px["T8"][1] > guessed[8, 1] + 2

    app.click(ui.swapButton)
    assert "reversed order" in ui.messageLabel.text
    app.click(ui.nextButton)
    app.wait_until(lambda: "No unlabelled image" in ui.messageLabel.text)


def test_a_scheme_of_ones_own_is_clicked_point_by_point(app, panel, start, tmp_path):
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 255, (60, 80), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "images" / f"{number}.png")
    (tmp_path / "images" / "broken.png").write_bytes(b"no picture")
    section, ui = panel.labelling, panel.labelling.ui
    assert start("tip, tip") is None and "named twice" in ui.messageLabel.text
    image = start("tip, side, tail, foot")

    def click(*point_px):
        app.view.click(image.plane.to_world([point_px])[0])
        app.settle()

    assert ui.promptLabel.text == "Click tip in the image."
    click(10, 12)
    app.view.hover((400, 300))
    app.click(ui.hiddenButton)
    click(-1.5, 30)
    assert ui.promptLabel.text == "Click tail in the image."
    click(40, 50)
    click(70, 20)
    assert not image.is_placing and "labelled" in ui.promptLabel.text
    app.click(ui.placeButton)
    click(70, 30)
    (label,) = saved(app, image)
    assert list(label.points_px) == ["tip", "tail", "foot"] and label.side is None
    assert np.allclose(list(label.points_px.values()), [(10, 12), (40, 50), (70, 30)], atol=0.2)

    slicer.mrmlScene.RemoveNode(slicer.util.getNodesByClass("vtkMRMLMarkupsNode")[0])
    app.settle()
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsNode")[0].GetNumberOfDefinedControlPoints() == 3
    shown = [image.path]
    for button in (ui.nextButton, ui.skipButton):
        app.click(button)
        app.wait_until(lambda: section.image)
        shown.append(section.image.path)
    assert len(set(shown)) == 3 and section.folder.skipped == [shown[1]] and "broken.png" in ui.statusLabel.text

    image = section.image
    click(20, 20)
    app.close_scene()
    assert section.image is None and list(section.folder.drafts) == [shown[2]]


def test_labels_that_cannot_be_saved_stay_on_the_screen(app, panel, start, tmp_path):
    shutil.copyfile(SAMPLE, tmp_path / "images" / "knees.dcm")
    ui, image = panel.labelling.ui, start()
    (tmp_path / "labels").write_text("a file in the folder's place")
    app.click(ui.confirmAllButton)
    app.click(ui.nextButton)
    assert "not saved" in ui.messageLabel.text and panel.labelling.image is image
    (tmp_path / "labels").unlink()
    app.click(ui.confirmAllButton)
    assert len(saved(app, image)) == 2


def test_dragging_the_whole_list_confirms_nothing(app, start, tmp_path):
    shutil.copyfile(SAMPLE, tmp_path / "images" / "knees.dcm")
    image = start()
    node = slicer.util.getNodesByClass("vtkMRMLMarkupsNode")[0]
    guessed = slicer.util.arrayFromMarkupsControlPoints(node)
    slicer.util.updateMarkupsControlPointsFromArray(node, np.add(guessed, (3, 2, 0)))
    app.settle()
    assert set(image.structure.states) == {"guess"} and not image.unsaved
    assert np.allclose(slicer.util.arrayFromMarkupsControlPoints(node), guessed)


def test_nothing_is_labelled_while_another_image_is_in_view(app, panel, start, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (60, 80), np.uint8)).save(tmp_path / "images" / "a.png")
    ui, image = panel.labelling.ui, start("tip, tail")
    other = slicer.util.addVolumeFromArray(np.zeros((1, 60, 80), np.uint8))
    slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode").SetBackgroundVolumeID(other.GetID())
    app.settle()
    app.view.click(image.plane.to_world([(10, 12)])[0])
    app.click(ui.hiddenButton)
    assert image.structure.states == ["to place"] * 2
    assert "Another image" in ui.messageLabel.text and image.is_shown and image.is_placing
