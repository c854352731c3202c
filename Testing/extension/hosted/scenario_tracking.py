import numpy as np
import pytest
import slicer
from PIL import Image
from slicer_host.pythonqt import qt

from KneeLandmarksLib import detect
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.tracking.formats.mayacam import write_camera
from KneeLandmarksLib.tracking.simulation.knee import KneeRecording

COUNT = 16
# (frames, beads, 2) pixels.
TRUTH = np.array([(50, 60), (150, 70), (100, 130)]) + np.arange(COUNT)[:, None, None] * np.array(
    [(2, 1), (-1, 2), (2.5, -0.5)]
)


def frames():
    rows, columns = np.mgrid[:192, :224]
    noise = np.random.default_rng(0).normal(0, 3, (COUNT, 192, 224))
    for beads, grain in zip(TRUTH, noise, strict=True):
        shadow = sum(np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 14) for x, y in beads)
        yield np.clip(180 - 130 * shadow + grain, 0, 255).astype(np.uint8)


def idle(app, ui):
    app.wait_until(lambda: ui.trackButton.enabled)


def label_first_frame(app, panel):
    app.click(panel.tracking.ui.labelButton)
    for point in panel.plane.to_world(TRUTH[0]):
        app.view.click(point)
    app.click(panel.tracking.ui.labelButton)
    assert panel.tracking.ui.statusLabel.text == f"Frame 1 of {COUNT}: 3 labelled."


def points_px(app, panel, index):
    """What the scene shows once the browser is at a frame."""
    panel.tracking.ui.browserSelector.currentNode().SetSelectedItemNumber(index)
    app.settle()
    (node,) = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    return panel.plane.from_world(slicer.util.arrayFromMarkupsControlPoints(node, world=True))


def test_label_track_correct_and_track_again(app, panel, tmp_path, rows_of, monkeypatch):
    ui, pages = panel.tracking.ui, [Image.fromarray(frame) for frame in frames()]
    pages[0].save(tmp_path / "beads.tif", save_all=True, append_images=pages[1:])
    qt.QFileDialog.chosen = str(tmp_path / "beads.tif")
    app.click(ui.videoButton)
    idle(app, ui)
    label_first_frame(app, panel)
    app.click(ui.trackButton)
    idle(app, ui)
    assert ui.messageLabel.text == f"Tracked 3 points through {COUNT} frames."
    for index in range(COUNT):
        np.testing.assert_allclose(points_px(app, panel, index), TRUTH[index], atol=1)
    assert ui.statusLabel.text.endswith("3 seen.")

    app.click(ui.doubtButton)
    index = ui.browserSelector.currentNode().GetSelectedItemNumber()
    assert index == panel.tracking._tracks.least_certain_frames()[0]
    app.view.drag(panel.plane.to_world(points_px(app, panel, index))[1], (4, 0))
    corrected = points_px(app, panel, index)[1]
    assert ui.statusLabel.text.endswith("1 labelled, 2 seen.")
    qt.QFileDialog.chosen = str(tmp_path / "out")
    app.click(ui.exportButton)
    assert "Press Track" in ui.messageLabel.text

    stages = []
    monkeypatch.setattr(panel.tracking, "on_progress", lambda event: stages.append(event["description"]))
    app.click(ui.trackButton)
    idle(app, ui)
    assert stages and "Learning" not in stages, "The second run uses the first one's detections."
    np.testing.assert_allclose(points_px(app, panel, index)[1], corrected, atol=1e-6)
    app.click(ui.exportButton)
    idle(app, ui)
    assert float(rows_of(tmp_path / "out" / "tracks.csv")[index]["P2_cam1_X"]) == pytest.approx(corrected[0], abs=0.01)

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.close_scene()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    np.testing.assert_allclose(points_px(app, panel, index)[1], corrected, atol=0.01)
    assert ui.statusLabel.text.endswith("1 labelled, 2 seen.")
    app.click(ui.unlabelButton)
    assert ui.statusLabel.text.endswith(": 2 seen.")


def test_with_no_labels_the_knee_model_finds_the_points(app, panel, tmp_path):
    ui, pixels = panel.tracking.ui, read_radiograph(SAMPLE).pixels
    crops = [pixels[3 * index : 3 * index + 600, : pixels.shape[1] // 2] for index in range(4)]
    pages = [Image.fromarray(crop) for crop in crops]
    pages[0].save(tmp_path / "knee.tif", save_all=True, append_images=pages[1:])
    qt.QFileDialog.chosen = str(tmp_path / "knee.tif")
    app.click(ui.videoButton)
    idle(app, ui)
    app.click(ui.trackButton)
    idle(app, ui)
    np.testing.assert_allclose(points_px(app, panel, 3), detect(crops[3])[0].points_px, atol=3)

    app.view.drag(panel.plane.to_world(points_px(app, panel, 2))[0], (-5, 0))
    corrected = points_px(app, panel, 2)[0]
    # A new worker has no detections, and must not take the one label for a bead.
    panel.tracking._worker.stop()
    app.click(ui.trackButton)
    idle(app, ui)
    assert ui.messageLabel.text.startswith("Tracked 16 points")
    np.testing.assert_allclose(points_px(app, panel, 2)[0], corrected, atol=1e-6)


def test_a_sequence_from_elsewhere_survives_cancel_and_closing(app, panel):
    ui, sequence = panel.tracking.ui, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "cine")
    volume = slicer.vtkMRMLScalarVolumeNode()
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.diag([-0.4, -0.4, 1, 1])))
    for index, frame in enumerate(frames()):
        slicer.util.updateVolumeFromArray(volume, frame[None])
        sequence.SetDataNodeAtValue(volume, f"{index * 0.033:.3f}")
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSelectedItemNumber(0)
    app.show(browser.GetProxyNode(sequence))
    label_first_frame(app, panel)
    browser.SetSelectedItemNumber(5)
    app.settle()
    assert ui.statusLabel.text.endswith("no points.")
    app.click(ui.labelButton)
    app.view.click(panel.plane.to_world(TRUTH[5])[0])
    app.click(ui.trackButton)
    app.click(ui.cancelButton)
    app.click(ui.trackButton)
    idle(app, ui)
    assert ui.statusLabel.text.endswith("1 labelled, 2 seen.")
    np.testing.assert_allclose(points_px(app, panel, COUNT - 1), TRUTH[-1], atol=1)
    ui.trackButton.click()
    app.close_scene()
    app.wait_until(lambda: ui.videoButton.enabled)
    assert not slicer.util.getNodesByClass("vtkMRMLSequenceNode")


def test_two_calibrated_views_move_a_model_in_3d(app, panel, tmp_path, rows_of):
    from KneeLandmarksSlicer.scene import bones
    from KneeLandmarksSlicer.scene.sequences import Video

    ui, knee = panel.tracking.ui, KneeRecording(1, 6, (320, 320), metal=True, flexion_degrees=8)
    for view, button, edit in zip(
        knee.views, (ui.videoButton, ui.secondVideoButton), (ui.firstCameraPath, ui.secondCameraPath), strict=True
    ):
        pages = [Image.fromarray(frame) for frame in view.read(range(6))]
        pages[4] = Image.new("L", (320, 320))
        pages[5] = pages[4]
        pages[0].save(tmp_path / f"{view.name}.tif", save_all=True, append_images=pages[1:])
        qt.QFileDialog.chosen = str(tmp_path / f"{view.name}.tif")
        app.click(button)
        idle(app, ui)
        write_camera(tmp_path / f"{view.name}.txt", knee.cameras[view.index])
        edit.currentPath = str(tmp_path / f"{view.name}.txt")
    assert ui.secondViewBox.currentText == "cam2"

    # The model lies under a transform of the user's, and its points do not.
    mesh, moved = (
        knee.skeleton_with_meshes.meshes["femur"],
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"),
    )
    moved.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.eye(4) + 50 * np.eye(4, k=3)))
    model = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", "femur")
    model.SetAndObservePolyData(bones._surface(mesh.vertices_mm, mesh.triangles))
    model.SetAndObserveTransformNodeID(moved.GetID())
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    ui.modelSelector.setCurrentNode(model)
    ui.modelPointsSelector.setCurrentNode(points)
    app.click(ui.addMeshButton)
    assert "three points" in ui.messageLabel.text
    for name, place in mesh.points_mm.items():
        points.AddControlPoint(np.add(place, (50, 0, 0)).tolist(), name)
    app.click(ui.addMeshButton)
    assert ui.meshesLabel.text == "femur"

    browser = ui.browserSelector.currentNode()
    for view, button in zip(Video.of(browser).views, (ui.labelButton, ui.labelSecondButton), strict=True):
        app.click(button)
        assert [view.point_list.GetNthControlPointLabel(row) for row in range(4)] == list(mesh.points_mm)
        for row, place in enumerate(view.shown.to_ras(knee.truth_px[0, view.number, :4])):
            view.point_list.SetNthControlPointPosition(row, *place)
        app.click(button)
    for _ in range(2):  # The second run replaces the first one's nodes.
        app.click(ui.trackButton)
        idle(app, ui)
    assert ui.messageLabel.text.startswith("Tracked 4 points through 6 frames.")
    qt.QFileDialog.chosen = str(tmp_path / "out")
    app.click(ui.exportButton)
    idle(app, ui)
    assert [row["state"] for row in rows_of(tmp_path / "out" / "poses.csv")] == ["seen"] * 4 + ["lost"] * 2

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.close_scene()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    browser = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")[0]
    (shown,) = (node for node in slicer.util.getNodesByClass("vtkMRMLModelNode") if "cam1" in node.GetName())
    for index in (5, 3):
        browser.SetSelectedItemNumber(index)
        app.settle()
        assert shown.GetDisplayVisibility() == (index == 3)
    matrix, true = slicer.util.arrayFromTransformMatrix(shown.GetParentTransformNode()), knee.poses(3)["femur"]
    np.testing.assert_allclose(matrix[:3, :3], true.rotation, atol=0.03)
    np.testing.assert_allclose(matrix[:3, 3], true.origin, atol=1)
    assert "second view" in ui.statusLabel.text and ui.meshesLabel.text == "femur"
