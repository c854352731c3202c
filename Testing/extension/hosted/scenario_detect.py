import sys
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK
import slicer
import vtk
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation
from slicer_host.application import table_text, turn_to
from slicer_host.pythonqt import qt

import KneeLandmarksLib
from KneeLandmarksLib import cli
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.core.knee import Reason
from KneeLandmarksLib.files import dicom
from KneeLandmarksLib.files.images import read_radiograph

TURN = Rotation.from_euler("xyz", (25, -15, 10), degrees=True).as_matrix()


def write_nrrd(path, pixels, spacing, direction):
    image = SimpleITK.GetImageFromArray(pixels)
    image.SetSpacing(spacing)
    image.SetDirection(np.ravel(direction).tolist())
    image.SetOrigin((40.0, -25.0, 310.0))
    SimpleITK.WriteImage(image, str(path))


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """The sample in other guises, and the folder in which the command line has put its results for them."""
    folder, radiograph = tmp_path_factory.mktemp("films"), read_radiograph(SAMPLE)
    pixels, mm = radiograph.pixels, radiograph.spacing.x_mm
    header = pydicom.dcmread(SAMPLE)
    header.set_pixel_data(pixels, "MONOCHROME2", int(header.BitsStored))
    header.pop("ImagerPixelSpacing", None)
    header.PixelSpacing = [mm, mm]
    header.save_as(folder / "true_spacing_unread.dcm")
    header.set_pixel_data(2**header.BitsStored - 1 - pixels, "MONOCHROME1", int(header.BitsStored))
    header.pop("PresentationLUTShape", None)
    header.ImagerPixelSpacing = [mm * 1.1, mm * 1.1]
    header.save_as(folder / "monochrome1_calibrated.dcm")
    header.set_pixel_data(np.rot90(2**header.BitsStored - 1 - pixels)[::-1].copy(), "MONOCHROME1", header.BitsStored)
    header.PatientOrientation = ["F", "L"]
    header.save_as(folder / "transposed.dcm")
    header.set_pixel_data(2**header.BitsStored - 1 - pixels[:, ::-1], "MONOCHROME1", header.BitsStored)
    header.PatientOrientation = ["R", "F"]
    header.save_as(folder / "mirrored.dcm")
    del header.PatientOrientation
    grey = (pixels / pixels.max() * 255).astype(np.uint8)
    for turn, stored in {2: grey[:, ::-1], 6: np.rot90(grey), 7: np.rot90(grey, 2).T}.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = turn
        Image.fromarray(stored).save(folder / f"exif_{turn}.png", exif=exif)
    header.set_pixel_data((60000 * np.exp(-3 * (pixels / pixels.max()))).astype(np.uint16), "MONOCHROME1", 16)
    header.PresentationIntentType = "FOR PROCESSING"
    header.PixelIntensityRelationship, header.PixelIntensityRelationshipSign = "LIN", 1
    header.save_as(folder / "raw.dcm")
    write_nrrd(folder / "mirrored.nrrd", pixels[None, :, ::-1], (mm, mm, 1), np.diag([-1.0, 1, 1]))
    write_nrrd(folder / "flipped.nrrd", pixels[None, ::-1], (mm, mm, 1), np.diag([1.0, -1, 1]))
    write_nrrd(folder / "oblique.nrrd", pixels[None], (mm, mm, 1), TURN)
    write_nrrd(folder / "coronal.nrrd", pixels[:, None], (mm, 1, mm), np.diag([1.0, 1, -1]))
    write_nrrd(folder / "tall_pixels.nrrd", pixels[None, ::2], (mm, 2 * mm, 1), np.eye(3))
    tinted = (pixels[..., None] / pixels.max() * (255, 235, 200)).astype(np.uint8)
    Image.fromarray(tinted).save(folder / "colour.png")
    assert cli.main(["detect", str(folder), "--out", str(folder / "out"), "--jobs=1", "--progress=none"]) == 0
    return folder


@pytest.fixture
def same_as_command_line(app, panel, films, rows_of):
    def check(name):
        """Reads the points back from the markups' world positions, without the module's help."""
        volume, nodes = panel.plane.volume, panel.logic.point_lists(panel.plane.volume)
        world = np.vstack([slicer.util.arrayFromMarkupsControlPoints(node, world=True) for node in nodes])
        to_volume, to_ijk = vtk.vtkGeneralTransform(), vtk.vtkMatrix4x4()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(None, volume.GetParentTransformNode(), to_volume)
        volume.GetRASToIJKMatrix(to_ijk)
        ijk = np.array([to_ijk.MultiplyPoint([*to_volume.TransformPoint(*point), 1])[:3] for point in world])
        points = [row for row in rows_of(films / "out" / "landmarks.csv") if row["image"].endswith(name)]
        expected = [(float(row["x_px"]), float(row["y_px"])) for row in points]
        if name == "coronal.nrrd":
            # Slicer's reader reverses K, which here counts the rows, to make the volume right-handed.
            ijk[:, 2] = panel.plane.shape[0] - 1 - ijk[:, 2]
        np.testing.assert_allclose(np.delete(ijk, panel.plane.axis, axis=1), expected, rtol=0, atol=0.05)
        np.testing.assert_allclose(ijk[:, panel.plane.axis], panel.plane.index, atol=1e-3)
        on_screen = np.array([app.view.locate(point) for point in world[:16]])
        assert (on_screen[:, :2] > 0).all() and (on_screen[:, :2] < app.view.size).all()
        assert np.abs(on_screen[:, 2]).max() < 0.01
        return [row for row in rows_of(films / "out" / "knees.csv") if row["image"].endswith(name)]

    return check


def test_the_sample_gives_labelled_knees_in_one_click(app, panel):
    app.click(panel.detect.ui.sampleButton)
    assert panel.detect.ui.busyRow.visible, "The press must return before the answer comes."
    app.wait_until(lambda: panel.record.limbs)
    assert [row[0] for row in table_text(panel.detect.ui.kneeTable)] == ["1 right", "2 left"]
    right, left = panel.logic.point_lists(panel.plane.volume)
    assert [right.GetNthControlPointLabel(index) for index in (0, 8, 15)] == ["T0", "T8", "F15"]
    assert right.GetDisplayNode().GetSelectedColor() != left.GetDisplayNode().GetSelectedColor()
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    (folder,) = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in nodes}
    assert hierarchy.GetItemName(folder) == "synthetic_knees knees"
    kinds = {node.GetName().removeprefix("synthetic_knees knee 1 right "): node.GetMarkupType() for node in nodes}
    wanted = {"tibial margin": "Curve", "handles": "Fiducial", "medial minimum": "Line", "condylar tangent": "Line"}
    assert wanted.items() <= kinds.items() and "lateral width at x = 0.900" not in kinds
    x, y, _ = app.view.locate(right.GetNthControlPointPosition(0))
    red, _, blue = app.view.render()[-1 - round(y), round(x)].tolist()
    assert red > blue + 100, "The point is drawn in its colour."
    assert "torch" not in sys.modules


@pytest.mark.parametrize(
    "name",
    [
        *("true_spacing_unread.dcm", "monochrome1_calibrated.dcm", "transposed.dcm", "raw.dcm", "mirrored.dcm"),
        *("mirrored.nrrd", "flipped.nrrd", "oblique.nrrd", "coronal.nrrd", "tall_pixels.nrrd"),
    ],
)
def test_a_file_gives_what_the_command_line_gives(app, panel, detect, films, same_as_command_line, name):
    volume = app.read_volume(films / name)
    knees = detect()
    for knee, row in zip(knees, same_as_command_line(name), strict=True):
        assert (knee.side, knee.status, knee.spacing.source) == (row["side"], row["status"], row["spacing_source"])
        assert knee.measurements["jsw_x250_mm"] == pytest.approx(float(row["jsw_x250_mm"]), abs=0.01)
    if name.endswith(".dcm"):
        assert volume.GetSpacing()[0] != pytest.approx(knees[0].spacing.x_mm, rel=0.05)
        assert "Slicer's own rulers" in panel.detect.ui.pixelSizeLabel.text


def test_a_colour_picture_has_points_but_no_millimetres(app, panel, detect, films, same_as_command_line):
    colours = np.asarray(Image.open(films / "colour.png"))[None]
    from_dpi = np.diag([-0.2646, -0.2646, 1, 1])
    app.show(slicer.util.addVolumeFromArray(colours, from_dpi, "colour", "vtkMRMLVectorVolumeNode"))
    assert {knee.spacing for knee in detect()} == {None}
    same_as_command_line("colour.png")
    assert "unknown" in panel.detect.ui.pixelSizeLabel.text
    assert not any("mm" in row[0] for row in table_text(panel.measurements.ui.table))


def test_the_slice_of_a_stack_is_the_one_on_view(app, panel, detect, same_as_command_line):
    pixels = read_radiograph(SAMPLE).pixels
    stack = np.stack([0 * pixels, 0 * pixels, pixels])
    app.show(slicer.util.addVolumeFromArray(stack, np.diag([-1.0, -1, 5, 1]), "stack"))
    assert detect() == [] and "No frontal knee" in panel.detect.ui.messageLabel.text
    app.view.logic.SetSliceOffset(app.view.logic.GetSliceOffset() + 5 * app.view.node.GetSliceToRAS().GetElement(2, 2))
    app.settle()
    assert panel.detect.ui.sliceLabel.text.startswith("Slice 3 of 3")
    detect()
    same_as_command_line("true_spacing_unread.dcm")


def test_a_series_from_the_database_has_a_pixel_size_only_if_its_files_agree(app, panel, films, monkeypatch):
    files = {"1": films / "true_spacing_unread.dcm", "2": films / "monochrome1_calibrated.dcm", "gone": ""}
    database = SimpleNamespace(isOpen=True, fileForInstance=lambda uid: str(files[uid]))
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    radiograph, sizes = read_radiograph(files["1"]), {}
    for uids in ("1", "1 2", "gone"):
        volume = slicer.util.addVolumeFromArray(np.stack([radiograph.pixels] * len(uids.split())))
        volume.SetAttribute("DICOM.instanceUIDs", uids)
        sizes[uids] = panel.logic.pixel_size(volume)
    assert sizes == {"1": radiograph.spacing, "1 2": None, "gone": None}

    # One node shows each frame of a sequence in turn.
    for uids, size in (("1", radiograph.spacing), ("2", read_radiograph(files["2"]).spacing), ("unread " * 51, None)):
        volume.SetAttribute("DICOM.instanceUIDs", uids)
        assert panel.logic.pixel_size(volume) == size


def test_a_volume_loaded_for_other_work_leaves_the_layout_alone(app, panel):
    layouts = slicer.vtkMRMLLayoutNode
    app.layoutManager().setLayout(layouts.SlicerLayoutInitialView)
    for _ in range(2):
        app.show(volume := slicer.util.addVolumeFromArray(np.zeros((9, 9, 9), np.int16)))
    assert panel.plane.volume is volume and app.layoutManager().layout == layouts.SlicerLayoutInitialView
    panel.logic.load_sample()
    assert app.layoutManager().layout == layouts.SlicerLayoutOneUpRedSliceView


def test_a_file_that_needs_the_childs_decoder_is_loaded_by_slicer(app, panel, monkeypatch):
    def decode_without_gdcm(path):
        monkeypatch.setattr(dicom, "find_spec", lambda name: None)
        dicom.check_decoder(pydicom.uid.JPEGLosslessSV1)

    monkeypatch.setattr(sys.modules["KneeLandmarksSlicer.logic"], "read_radiograph", decode_without_gdcm)
    volume = panel.logic.load(SAMPLE)
    assert volume.GetStorageNode() and panel.logic.pixel_size(volume) == read_radiograph(SAMPLE).spacing


def test_the_chosen_model_outlasts_the_scene_until_its_field_is_emptied(app, panel, tmp_path):
    panel.options.ui.modelPath.setCurrentPath(str(tmp_path))
    app.close_scene()
    assert panel.logic.model_folder == tmp_path
    panel.options.ui.modelPath.setCurrentPath("")
    app.settle()
    assert panel.logic.model_folder is None and not panel.options.ui.modelPath.currentPath


def test_knees_stay_on_their_pixels_under_a_transform(app, panel, detect, films, same_as_command_line):
    volume, matrix = app.read_volume(films / "true_spacing_unread.dcm"), np.eye(4)
    matrix[:3] = np.column_stack([1.5 * TURN, (100, -40, 7)])
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    before = detect()
    same_as_command_line("true_spacing_unread.dcm")
    for change in (panel.logic.point_lists(volume)[0].HardenTransform, volume.HardenTransform):
        change()
        app.settle()
        same_as_command_line("true_spacing_unread.dcm")
    assert not any(limb.decisions.edits for limb in panel.record.limbs)
    assert panel.record.limbs[0].knee.measurements == before[0].measurements


def test_a_typed_pixel_size_scales_the_widths_and_a_wrong_one_is_flagged(app, panel, sample):
    ui, before = panel.options.ui, panel.record.limbs[0].knee
    ui.modeBox.setCurrentIndex(1)
    ui.typedBox.setValue(2 * before.spacing.x_mm)
    knee = panel.record.limbs[0].knee
    assert knee.measurements["jsw_x250_mm"] == pytest.approx(2 * before.measurements["jsw_x250_mm"], rel=1e-3)
    assert "implausible size" in table_text(panel.detect.ui.kneeTable)[0][2]
    assert "(user)" in panel.detect.ui.pixelSizeLabel.text
    ui.modeBox.setCurrentIndex(0)
    assert panel.record.limbs[0].knee.reasons == before.reasons
    ui.magnificationBox.setValue(1.1)
    assert panel.record.limbs[0].knee.spacing.x_mm == pytest.approx(before.spacing.x_mm / 1.1)
    app.read_volume(SAMPLE)
    assert ui.magnificationBox.value == 1, "One image's calibration must not pass to the next."


def test_a_drawn_line_of_known_length_calibrates(app, panel, sample):
    ui, before = panel.options.ui, panel.record.limbs[0].knee
    ui.modeBox.setCurrentIndex(2)
    ui.lengthBox.setValue(30)
    app.click(ui.drawButton)
    for end in panel.plane.to_world(before.points_px[0] + [(0, 40), (120, 40)]):
        app.view.click(end)
    line = ui.lineSelector.currentNode()
    for stretch in (0, 15):
        app.view.drag(line.GetNthControlPointPosition(1), (stretch, 0))
        length_px = line.GetLineLengthWorld() / sample.GetSpacing()[0]
        assert panel.record.limbs[0].knee.spacing.x_mm == pytest.approx(30 / length_px)
    assert length_px > 125
    assert "marker of 30 mm" in panel.detect.ui.pixelSizeLabel.text

    calibrated, other = panel.record.spacing, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode")
    slicer.util.updateMarkupsControlPointsFromArray(other, panel.plane.to_world([(0, 0), (50, 0)]))
    slicer.mrmlScene.RemoveNode(line)
    app.settle()
    assert panel.record.spacing == calibrated, "Another line must not take the place of a deleted marker."


def test_a_stated_side_is_checked_against_the_anatomy(app, panel, detect):
    pixels = read_radiograph(SAMPLE).pixels
    app.show(slicer.util.addVolumeFromArray(pixels[None, :, : pixels.shape[1] // 2], np.diag([-1.0, -1, 1, 1])))
    assert [knee.side for knee in detect()] == ["right"]
    panel.options.ui.sideBox.setCurrentIndex(1)
    app.wait_until(lambda: not panel.worker.busy)
    assert panel.record.limbs[0].knee.side == "left"
    assert Reason.SIDE_CONFLICT.explanation in panel.detect.ui.reasonLabel.text
    app.click(panel.detect.correcting.ui.swapButton)
    assert panel.logic.point_lists(panel.plane.volume)[0].GetName().endswith(" knee 1 right")


def test_a_film_said_to_be_mirrored_swaps_its_sides_as_on_the_command_line(app, panel, sample):
    box = panel.options.ui.mirroredBox
    for mirrored in (True, False):
        app.click(box)
        app.wait_until(lambda: not panel.worker.busy)
        expected = KneeLandmarksLib.detect(SAMPLE, mirrored=mirrored)
        assert [knee.side for knee in expected] == (["left", "right"] if mirrored else ["right", "left"])
        assert [(knee.side, knee.reasons) for knee in panel.record.knees] == [(k.side, k.reasons) for k in expected]
        assert box.checked == mirrored


def test_a_stated_polarity_and_both_sides_of_a_pixel_give_what_the_library_gives(app, panel, detect):
    pixels, ui = read_radiograph(SAMPLE).pixels[::2], panel.options.ui
    app.show(volume := slicer.util.addVolumeFromArray(pixels[None], np.diag([-1.0, -1, 1, 1])))
    ui.polarityBox.setCurrentIndex(1)
    ui.modeBox.setCurrentIndex(1)
    ui.typedBox.setValue(0.3)
    assert detect() and not panel.logic.pixel_size(volume).both_sides
    ui.heightBox.setValue(0.6)
    app.wait_until(lambda: not panel.worker.busy)
    assert panel.logic.pixel_size(volume).both_sides and "0.3 x 0.6 mm" in panel.detect.ui.pixelSizeLabel.text
    expected = KneeLandmarksLib.detect(pixels, spacing_mm=(0.3, 0.6), polarity="bright")
    for knee, librarys in zip(panel.record.knees, expected, strict=True):
        assert knee.measurements == pytest.approx(librarys.measurements, abs=1e-3)
    ui.polarityBox.setCurrentIndex(2)
    app.wait_until(lambda: not panel.worker.busy)
    assert {knee.main.dark_bone for knee in panel.record.knees} == {True}


@pytest.mark.parametrize("page", ["Film", "Cohort"])
def test_a_pixels_width_and_height_are_typed_with_a_tab_between(app, panel, page):
    ui = panel.options.ui
    app.show(panel.logic.load_sample())
    ui.modeBox.setCurrentIndex(1)
    panel.pages[page].choose()
    turn_to(ui.typedBox)
    assert not ui.heightBox.enabled
    ui.typedBox.setFocus()
    ui.typedBox.selectAll()
    app.press("0.")
    panel.refresh()
    app.press([*"3", qt.Qt.Key_Tab, *"0.45", qt.Qt.Key_Tab])
    typed = ui.typedBox.value, ui.heightBox.value, ui.magnificationBox.value
    ui.typedBox.setValue(0)
    assert typed == (0.3, 0.45, 1) and not ui.heightBox.enabled


@pytest.mark.parametrize("name", ["raw.dcm", "mirrored.dcm", "exif_2.png", "exif_6.png", "exif_7.png"])
def test_a_file_that_the_module_loads_gives_what_the_command_line_gives(app, panel, detect, films, rows_of, name):
    app.show(panel.logic.load(films / name))
    rows = [row for row in rows_of(films / "out" / "knees.csv") if row["image"].endswith(name)]
    assert len(rows) == 2 and panel.options.ui.mirroredBox.checked == (name == "mirrored.dcm")
    for knee, row in zip(detect(), rows, strict=True):
        assert (knee.side, knee.status) == (row["side"], row["status"])
        assert knee.measurements["jsw_x250_share"] == pytest.approx(float(row["jsw_x250_share"]), abs=1e-4)


def test_a_click_landmarks_a_missed_knee(app, panel, sample):
    ui, missed = panel.detect.ui, panel.record.limbs[0].knee
    ui.kneeTable.selectRow(0)
    app.click(panel.detect.correcting.ui.removeButton)
    app.click(ui.addButton)
    app.click(ui.addButton)
    assert not slicer.util.getNodes("Middle of*"), "A second press calls it off."
    app.click(ui.addButton)
    app.view.click(panel.plane.to_world([missed.points_px.mean(axis=0)])[0])
    app.wait_until(lambda: not panel.worker.busy)
    first = table_text(ui.kneeTable)[0]
    assert first[0] == "1 right" and "added" in first[1]
    errors_px = np.linalg.norm(panel.record.limbs[0].knee.points_px - missed.points_px, axis=1)
    assert np.median(errors_px) < 0.02 * missed.measurements["plateau_width_px"]
    assert not slicer.util.getNodes("Middle of*")


def test_failures_leave_a_working_panel(app, panel, sample, detect, tmp_path):
    ui = panel.detect.ui
    panel.options.ui.modelPath.setCurrentPath(str(tmp_path))
    detect()
    assert tmp_path.name in ui.messageLabel.text
    panel.options.ui.modelPath.setCurrentPath("")

    ui.detectButton.click()
    panel.worker._process._process.kill()
    app.wait_until(lambda: ui.detectButton.enabled)
    assert "ended unexpectedly" in ui.messageLabel.text
    app.click(ui.detectButton)
    app.click(ui.cancelButton)
    app.click(ui.detectButton)
    app.close_scene()
    app.wait_until(lambda: not panel.worker.busy)
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")

    app.read_volume(SAMPLE)
    assert len(detect()) == 2 and not ui.messageLabel.visible


def test_after_a_reload_a_scene_is_live_without_the_panel_and_the_self_test_passes(app, sample, tmp_path):
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.close_scene()
    app.widget.onReload()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    app.settle()
    points, line = (
        slicer.util.getNode("* knee 1 right"),
        slicer.util.getNode("* knee 1 right medial width at x = 0.250"),
    )
    length_mm = line.GetLineLengthWorld()
    points.SetNthControlPointPosition(7, np.add(points.GetNthControlPointPosition(7), (0, -2, 0)))
    app.settle()
    assert line.GetLineLengthWorld() > length_mm + 0.2

    app.close_scene()
    app.open_panel()
    app.entry.runTest()
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode") + slicer.util.getNodesByClass("vtkMRMLVolumeNode")
