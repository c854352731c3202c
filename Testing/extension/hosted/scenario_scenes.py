"""Several films in one scene: what the views draw of them, and what Ctrl+S keeps."""

import json
import re
import sys

import numpy as np
import pydicom
import pytest
import slicer
from scipy import ndimage
from slicer_host import save_dialog
from slicer_host.application import table_text

from KneeLandmarksLib.bundled import SAMPLE

KNEE_ATTRIBUTE = "KneeLandmarks.Knee"
T7 = 7


@pytest.fixture(scope="module")
def film_files(tmp_path_factory):
    """Two films of one name, as in a hospital's export. The second shows the knees 40 rows lower."""
    folder, paths = tmp_path_factory.mktemp("films"), []
    for name, rows in (("a", 0), ("b", 40)):
        film = pydicom.dcmread(SAMPLE)
        pixels = np.pad(film.pixel_array, ((rows, 0), (0, 0)), mode="edge")[: film.Rows]
        film.set_pixel_data(pixels, film.PhotometricInterpretation, film.BitsStored)
        (folder / name).mkdir()
        film.save_as(path := folder / name / "IM_0001.dcm")
        paths.append(path)
    return paths


@pytest.fixture
def films(app, panel, film_files):
    """Both films with their knees, of which one on the first film is edited. The second film is on view."""
    volumes = [panel.logic.load(path) for path in film_files]
    for volume in volumes:
        panel.logic.detect(volume)
    nudge(panel.logic.point_lists(volumes[0])[0], T7)
    app.settle()
    return volumes


def nudge(node, index):
    node.SetNthControlPointPosition(index, np.add(node.GetNthControlPointPosition(index), (0, -1.5, 0)))


def volumes():
    return slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")


def state(app, panel, volume):
    """All that the panel says of a film."""
    app.show(volume)
    tables = [table_text(table) for table in (panel.detect.ui.kneeTable, panel.measurements.ui.table)]
    points = [np.round(knee.points_px, 2).tolist() for knee in panel.record.knees]
    return tables, points, [limb.decisions.edits for limb in panel.record.limbs], panel.detect.ui.reasonLabel.text


def coloured(view):
    view.hover((1, 1))
    return np.ptp(view.render().astype(int), axis=2) > 12


def save_as_earlier_releases_did(app, folder):
    """They gave every film's knees the same names, and films the names of their files."""
    app.settle()
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode"):
        node.SetName(re.sub(".* knee ", "Knee ", node.GetName()))
    for volume in volumes():
        volume.SetName("IM_0001")
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"):
        if text := node.GetAttribute(KNEE_ATTRIBUTE):
            notes = {name: value for name, value in json.loads(text).items() if name != "film"}
            node.SetAttribute(KNEE_ATTRIBUTE, json.dumps(notes | {"scene_format": 2}))
    return save_dialog.save(folder)


def test_a_films_knees_are_neither_drawn_nor_dragged_on_another(app, panel, films, film_files):
    first, second = films
    before = state(app, panel, first)
    app.show(second)
    app.view.drag(panel.logic.point_lists(first)[0].GetNthControlPointPositionWorld(0), (-20, 0))
    assert state(app, panel, first) == before and coloured(app.view).any()
    app.view.drag(panel.logic.point_lists(first)[0].GetNthControlPointPositionWorld(0), (-20, 0))
    assert "T0" in panel.record.limbs[0].decisions.edits

    app.show(second)
    panel.options.ui.modeBox.setCurrentIndex(2)
    app.settle()
    app.click(panel.options.ui.drawButton)
    for end in panel.plane.to_world([(20, 20), (120, 20)]):
        app.view.click(end)
    slicer.mrmlScene.RemoveNode(first)
    app.show(app.read_volume(film_files[0]))
    assert not coloured(app.view).any(), "Neither a marker nor the knees of a deleted film are drawn."


def test_a_videos_points_are_drawn_only_on_that_video(app, panel):
    from KneeLandmarksSlicer.scene import sequences

    film = panel.logic.load_sample()
    frames, browser = (slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLSequence{end}Node") for end in ("", "Browser"))
    frames.SetDataNodeAtValue(film, "0")
    browser.SetAndObserveMasterSequenceNodeID(frames.GetID())
    browser.SetSelectedItemNumber(0)
    video = sequences.Video.of(browser)
    sequences.prepare_labelling(video, ()).AddControlPoint(video.shown.to_ras((200, 200)).tolist())
    for volume, drawn in ((video.shown.volume, True), (film, False)):
        app.show(volume)
        assert coloured(app.view).any() == drawn


def test_each_frame_of_a_sequence_has_knees_of_its_own(app, panel, film_files, detect):
    frames, browser = (slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLSequence{end}Node") for end in ("", "Browser"))
    for number, path in enumerate(film_files):
        frames.SetDataNodeAtValue(panel.logic.load(path), str(number))
    browser.SetAndObserveMasterSequenceNodeID(frames.GetID())
    browser.SetSelectedItemNumber(0)
    app.show(browser.GetProxyNode(frames))
    first = detect()[0].points_px
    browser.SetSelectedItemNumber(1)
    app.settle()
    assert not panel.record.limbs and not coloured(app.view).any()
    app.view.drag(panel.plane.to_world(first[[T7]])[0], (0, -20))
    np.testing.assert_allclose(detect()[0].points_px, np.add(first, (0, 40)), atol=3)
    browser.SetSelectedItemNumber(0)
    app.settle()
    np.testing.assert_array_equal(panel.record.knees[0].points_px, first)
    assert coloured(app.view).any() and not panel.record.touched and not panel.detect.ui.reasonLabel.text


def test_a_step_of_a_drag_compares_only_the_knees_of_its_own_film(app, panel, films, monkeypatch):
    from KneeLandmarksSlicer.scene import edits

    points, compared = panel.logic.point_lists(films[0])[0], set()
    edits.begin_drag(points)
    as_marked = edits._as_marked
    monkeypatch.setattr(
        edits, "_as_marked", lambda drawn, nodes: compared.add(drawn.plane.volume) or as_marked(drawn, nodes)
    )
    points.SetNthControlPointPosition(T7, np.add(points.GetNthControlPointPosition(T7), (1, 0, 0)))
    app.settle()
    assert compared == {films[0]}
    edits.end_drag()
    assert compared == set(films)


def test_each_view_draws_the_knees_of_its_own_film(app, panel, films):
    yellow = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    yellow.SetLayoutName("Other")
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceNode")
    view.SetLayoutName("Other")
    app.settle()
    yellow.SetBackgroundVolumeID(films[0].GetID())
    app.settle()
    displays = [panel.logic.point_lists(volume)[0].GetDisplayNode() for volume in films]
    shown = [[each.GetVisibility(node.GetID()) for node in (view, app.view.node)] for each in displays]
    assert shown == [[True, False], [False, True]] and all(each.GetVisibility2D() for each in displays)
    for node in (yellow, view):
        slicer.mrmlScene.RemoveNode(node)


@pytest.mark.parametrize("names", [None, ("Колено", "Стопа"), ("knee", "KNEE")])
def test_ctrl_s_gives_each_node_a_file_of_its_own(app, panel, films, tmp_path, names):
    for volume, name in zip(films, names or (), strict=False):
        volume.SetName(name)
    before = [state(app, panel, volume) for volume in films]
    path = app.save_scene(tmp_path)
    nodes = [*volumes(), *slicer.util.getNodesByClass("vtkMRMLMarkupsNode")]
    assert len({node.GetStorageNode().GetFileName() for node in nodes}) == len(nodes)
    slicer.mrmlScene.Clear(0)
    app.open_scene(path)
    assert panel.plane.volume is volumes()[1], "The panel is about the film on view."
    assert [state(app, panel, volume) for volume in volumes()] == before


def test_a_scene_whose_nodes_overwrote_each_others_files_opens_with_the_right_knees(app, panel, films, tmp_path):
    before = [state(app, panel, volume) for volume in films]
    path = save_as_earlier_releases_did(app, tmp_path)
    assert len(list(tmp_path.glob("knee 1 right.*"))) == len(list(tmp_path.glob("*.nrrd"))) == 1
    app.close_scene()
    app.open_scene(path)
    assert [state(app, panel, volume) for volume in volumes()] == before
    names = [node.GetName() for node in (*volumes(), *slicer.util.getNodesByClass("vtkMRMLMarkupsNode"))]
    assert len(names) == len(set(names))


def test_files_that_another_scene_overwrote_or_that_are_gone_change_no_knee(app, panel, film_files, tmp_path):
    expected = None
    for path in film_files:
        panel.logic.detect(volume := panel.logic.load(path))
        expected = expected or state(app, panel, volume)[:3]
        app.save_scene(tmp_path).rename(tmp_path / f"{path.parent.name}.mrml")
        app.close_scene()
    next(tmp_path.glob("*2 left tibial margin*")).unlink()
    app.open_scene(tmp_path / "a.mrml")
    *found, message = state(app, panel, *volumes())
    assert tuple(found) == expected and "image has changed" in message


def test_a_scene_opens_before_an_upgrades_new_packages_are_installed(app, panel, sample, tmp_path, monkeypatch):
    path = app.save_scene(tmp_path)
    app.close_scene()
    monkeypatch.setitem(sys.modules, "blake3", None)
    app.open_scene(path)
    assert len(panel.record.limbs) == 2 and "blake3. Press Install" in panel.detect.ui.reasonLabel.text


def test_an_edit_made_without_the_module_is_taken_when_the_scene_opens(app, panel, sample, tmp_path):
    path = app.save_scene(tmp_path)
    app.close_scene()
    (file,) = tmp_path.glob("* 1 right.mrk.json")
    saved = json.loads(file.read_text())
    saved["markups"][0]["controlPoints"][0]["position"][0] += 2
    file.write_text(json.dumps(saved))
    app.open_scene(path)
    assert [list(edits)[:1] for edits in state(app, panel, *volumes())[2]] == [["T0"], []]


def test_another_films_points_that_an_earlier_release_took_for_edits_are_dropped(app, panel, films, tmp_path):
    expected = state(app, panel, films[0])[1][1]
    ours, theirs = (panel.logic.point_lists(volume)[1] for volume in films)
    for index, position in enumerate(slicer.util.arrayFromMarkupsControlPoints(theirs).tolist()):
        ours.SetNthControlPointPosition(index, position)
    path = save_as_earlier_releases_did(app, tmp_path)
    app.close_scene()
    app.open_scene(path)
    _, points, edits, _ = state(app, panel, volumes()[0])
    assert points[1] == expected and [bool(each) for each in edits] == [True, False]
    assert "knee 2 left held another film's points" in panel.notices.label.text
    app.click(panel.notices.button)
    assert not panel.notices.widget.visible


@pytest.mark.parametrize("drag_mode", ["landmarksButton", "marginsButton"])
def test_every_line_is_drawn_whole_in_a_laptops_view(app, panel, sample, drag_mode):
    size = app.view.size
    app.view.resize((930, 600))
    app.click(getattr(panel.detect.correcting.ui, drag_mode))
    panel.detect.select(1)
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    lines = [node for node in nodes if "1 right" in node.GetName() and not node.IsA("vtkMRMLMarkupsFiducialNode")]
    try:
        for line in lines:
            for node in nodes:
                node.SetDisplayVisibility(node is line)
            assert ndimage.label(coloured(app.view), np.ones((3, 3)))[1] == 1, line.GetName()
    finally:
        app.view.resize(size)
    assert len(lines) > 8


def test_the_delete_key_takes_a_landmarks_position_away(app, panel, sample):
    points, before = panel.logic.point_lists(sample)[0], panel.record.knees[0].points_px
    app.view.press_delete(points.GetNthControlPointPositionWorld(T7))
    app.settle()
    after = panel.record.knees[0].points_px
    assert np.isnan(after[T7]).all() and points.GetNthControlPointLabel(T7) == "T7"
    np.testing.assert_array_equal(np.delete(after, T7, axis=0), np.delete(before, T7, axis=0))
    app.click(panel.detect.correcting.ui.undoButton)
    np.testing.assert_array_equal(panel.record.knees[0].points_px, before)
