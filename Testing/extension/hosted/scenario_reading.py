"""Blinded reading, settling, and a study on the Cohort page."""

import shutil
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import slicer
from extension.hosted.scenario_layout import layout_faults
from knees import altered
from slicer_host.application import table_text
from slicer_host.pythonqt import qt

from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.reading import reading_order
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.knee import Margins
from KneeLandmarksLib.frontend import changes

SECRETS = ("Virtanen", "P4711", "2019", "2020", "file_0", "export", "Nordic", "secret")


def write_film(path, date, change=None):
    film = pydicom.dcmread(SAMPLE)
    pixels = film.pixel_array.copy()
    # As bright as a burned-in date, and unlike any other film.
    pixels[2:8, 2 : 2 + int(date[:4]) - 2000] = pixels.max()
    if change:
        pixels = change(film, pixels)
    film.set_pixel_data(np.ascontiguousarray(pixels), film.PhotometricInterpretation, film.BitsStored)
    film.PatientName, film.PatientID, film.StudyDate, film.ContentDate = "Virtanen^Aino", "P4711", date, date
    film.StudyInstanceUID = pydicom.uid.generate_uid()
    path.parent.mkdir(exist_ok=True)
    film.save_as(path)


def finer(film, pixels):
    for name in ("PixelSpacing", "ImagerPixelSpacing"):
        if name in film:
            film[name].value = [size / 2 for size in film[name].value]
    return pixels.repeat(2, axis=0).repeat(2, axis=1)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One patient's two knees at two visits, of which the second has pixels half the size."""
    folder = tmp_path_factory.mktemp("reading")
    write_film(folder / "export" / "Virtanen, 2019.dcm", "20190301")
    write_film(folder / "export" / "Virtanen; 2020.dcm", "20200301", finer)
    run_study(folder / "export", folder / "Nordic", visits_months=(0, 12), key=folder / "secret.csv", jobs=1)
    return folder


@pytest.fixture
def results(app, panel, study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "copy")
    panel.results.choose(copy / "Nordic", copy / "secret.csv")
    panel.pages["Reading"].choose()
    yield copy / "Nordic"
    stop(app)


def start(app, name, button="readButton"):
    ui = app.widget.panel.reading_start.ui
    ui.readerEdit.setText(name)
    app.click(getattr(ui, button))
    await_films(app)


def await_films(app):
    reading = app.widget.panel.reading
    app.wait_until(lambda: reading.ui.acceptButton.enabled or not reading.blinded)
    # Each of the nested layouts takes a turn of the event loop.
    app.settle()


def stop(app):
    reading = app.widget.panel.reading
    if reading.blinded:
        app.click(reading.ui.stopButton)
    app.wait_until(lambda: not reading._writer.busy)


def films(app):
    return app.widget.panel.reading._films


def points(app, index):
    return app.widget.panel.logic.point_lists(films(app)[index].plane.volume)[0]


def drag_landmark(app, index):
    app.layoutManager().views[index].drag(points(app, index).GetNthControlPointPositionWorld(7), (0, -12))
    app.settle()


def verdicts(app):
    return [row[1] for row in table_text(app.widget.panel.reading.ui.filmTable)]


def knee_widths_on_screen(app):
    widths = []
    for index, view in enumerate(app.layoutManager().views):
        screen = np.array([view.locate(each) for each in slicer.util.arrayFromMarkupsControlPoints(points(app, index))])
        assert (screen[:, :2] > 0).all() and (screen[:, :2] < view.size).all() and np.abs(screen[:, 2]).max() < 0.5
        widths.append(np.ptp(screen[:, 0]))
    return widths


def words_in_sight(app):
    """All that the panel shows, and all that a view, the data probe or the Data module could tell of the nodes."""
    words = []
    for widget in (each for each in app.window.findChildren(qt.QWidget) if each.visible):
        words += [widget.property(name) for name in ("text", "toolTip", "currentText", "placeholderText", "plainText")]
        words += table_text(widget) if isinstance(widget, qt.QTableWidget) else []
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
        words += [node.GetName(), node.GetDescription(), *node.GetAttributeNames()]
        words += [node.GetStorageNode().GetFileName()] if node.GetStorageNode() else []
    return str(words)


def read_by_script(results, who, *, lower_mm=0.0, verdict="accepted"):
    review = Review(results, reviewer=who, independent=True)
    for item in review.items():
        knee = review.load(item.key).knee
        if item.key[0] == 1:
            tibia_px = np.add(knee.margins.tibia_px, (0, lower_mm / knee.spacing.y_mm))
            review.save(item.key, altered(knee, margins=Margins(knee.margins.femur_px, tibia_px)))
        review.set_verdict(item.key, verdict if item.key[0] == 1 else "accepted", comment=f"{who} was here")
    review.close(write_tables=False)


def test_visits_are_side_by_side_at_one_scale_with_nothing_to_tell_them_apart(app, panel, results):
    read_by_script(results, "Zed", lower_mm=2.0)
    layout = app.layoutManager().layout
    assert "Nordic" in words_in_sight(app)
    start(app, "AB")
    first, second = knee_widths_on_screen(app)
    assert first == pytest.approx(second, rel=0.02) and first > 330
    assert not [word for word in (*SECRETS, "Zed") if word in words_in_sight(app)]
    assert verdicts(app) == ["none yet"] * 2 and layout_faults(app.window) == []
    assert not panel.tabs.widget.isTabEnabled(0)
    for film in films(app).values():
        assert not changes(film.limb.automatic, panel.logic.knees(film.plane.volume)[0])
        assert np.ptp(film.plane.pixels()[:20]) == 0
    view = app.layoutManager().views[1]
    view.node.SetFieldOfView(*np.multiply(view.node.GetFieldOfView(), (2, 2, 1)))
    app.settle()
    assert knee_widths_on_screen(app) == pytest.approx([first / 2, second / 2], rel=1e-3)
    stop(app)
    assert app.layoutManager().layout == layout and panel.tabs.widget.isTabEnabled(0)
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")


def test_a_scene_that_was_saved_during_reading_reopens_with_a_view_and_no_copy_of_a_film(app, results, tmp_path):
    start(app, "AB")
    path = app.save_scene(tmp_path / "scene")
    stop(app)
    app.close_scene()
    app.open_scene(path)
    assert app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
    app.close_scene()
    app.layoutManager().restart()
    app.open_scene(path)
    assert app.layoutManager().shows_views
    assert not any(map(slicer.util.getNodesByClass, ("vtkMRMLScalarVolumeNode", "vtkMRMLMarkupsNode")))


def test_an_enlarged_view_never_hides_the_film_that_the_next_key_judges(app, results):
    start(app, "AB")
    layouts, views = app.layoutManager().layoutLogic().GetLayoutNode(), app.layoutManager().views
    layouts.AddMaximizedViewNode(views[0].node)
    drag_landmark(app, 0)
    assert layouts.GetNumberOfMaximizedViewNodes() == 1
    app.press("a")
    assert layouts.GetNumberOfMaximizedViewNodes() == 0
    app.press("f")
    layouts.AddMaximizedViewNode(views[0].node)
    app.press("n")
    await_films(app)
    assert layouts.GetNumberOfMaximizedViewNodes() == 0


def test_a_reader_edits_and_judges_by_keys_and_goes_on_where_they_stopped(app, panel, results, rows_of):
    ui = panel.reading.ui
    start(app, "AB")
    first, second = (film.case.key for film in films(app).values())
    drag_landmark(app, 1)
    app.press("z", qt.Qt.ControlModifier)
    assert not changes(films(app)[1].limb.automatic, panel.logic.knees(films(app)[1].plane.volume)[0])
    app.press("y", qt.Qt.ControlModifier)
    ui.scopeBox.setCurrentIndex(2)
    app.press("xa")
    assert verdicts(app) == ["none yet", "accepted, edited, lateral rejected"]
    ui.commentEdit.setText("blurred")
    app.press("i")
    await_films(app)
    assert (ui.numberBox.value, ui.progressLabel.text) == (2, "AB has read 1 of 2 knees.")
    assert verdicts(app) == ["none yet"] * 2 and not panel.reading.correcting.ui.undoButton.enabled
    app.press("m")
    curve = slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")
    curve = next(each for each in curve if "tibial" in each.GetName() and each.GetNthControlPointPosition(0)[2] > 1500)
    before = slicer.util.arrayFromMarkupsControlPoints(curve)
    app.layoutManager().views[1].drag(before[5], (0, -9))
    assert (np.abs(slicer.util.arrayFromMarkupsControlPoints(curve) - before).max(axis=1) > 0.01).sum() > 2
    app.press("m")

    # Slicer is closed with that edit not yet saved.
    app.widget.cleanup()
    panel = app.open_panel()
    assert (panel.results.folder, panel.reading_start.ui.readerEdit.text) == (results, "")
    start(app, "ab")
    assert panel.reading.ui.numberBox.value == 2 and verdicts(app) == ["none yet", "edited"]
    app.press(" ")
    assert "last knee" in panel.reading.ui.messageLabel.text
    panel.reading.ui.filterBox.setCurrentText("Rejected")
    await_films(app)
    assert [film.case.key for film in films(app).values()] == [first, second]
    stop(app)
    table = [
        (row["verdict"], row["rejection"], row["comment"], row["edited"][:2])
        for row in rows_of(results / "readings.csv")
    ]
    assert sorted(table) == [
        *(("accepted", "", "", edited) for edited in ("", "T7", "ti")),
        ("rejected", "bad_film", "blurred", ""),
    ]
    assert all(row["overlay"] for row in rows_of(results / "knees.csv"))


def test_a_flagged_film_is_not_accepted_along_with_the_rest(app, panel, results):
    start(app, "AB")
    app.click(next(iter(panel.reading.correcting._flag_boxes.values())))
    app.press(" ")
    assert (
        verdicts(app) == ["replaced joint, edited", "accepted"] and "looks replaced" in panel.reading.ui.doubtLabel.text
    )


def test_disagreements_show_both_readers_lines_and_are_settled(app, panel, results, rows_of):
    ui = panel.reading.ui
    start(app, "EF", "settleButton")
    assert "no disagreement" in panel.reading_start.ui.messageLabel.text
    read_by_script(results, "AB")
    read_by_script(results, "CD", lower_mm=1.5)
    start(app, "EF", "settleButton")
    ours, theirs = table_text(ui.readerTable)
    assert float(theirs[2].split()[0]) - float(ours[2].split()[0]) == pytest.approx(1.5, abs=0.11)
    assert not [word for word in SECRETS if word in words_in_sight(app)] and layout_faults(app.window) == []
    disputed = panel.reading._current
    picture = app.layoutManager().views[disputed].render().astype(float)
    purple = (picture[..., 2] > 1.3 * picture[..., 0]) & (picture[..., 0] > 1.2 * picture[..., 1])
    assert purple.sum() > 100 and "CD was here" in ui.doubtLabel.text
    app.press("t ")
    assert ui.progressLabel.text == "EF has settled 0 of 2 knees."
    ui.readerTable.selectRow(1)
    app.press("t")
    await_films(app)
    drag_landmark(app, panel.reading._current)
    app.press("a")
    assert ui.progressLabel.text == "EF has settled 2 of 2 knees." and not ui.readerTable.visible
    stop(app)
    assert [row["usable"] for row in rows_of(results / "knees.csv")] == ["1"] * 4
    settled = [row for row in rows_of(results / "readings.csv") if row["reader"] == "EF"]
    assert sorted((row["taken_from"], row["edited"][:2]) for row in settled) == [("AB", "T7"), ("CD", "")]


def test_a_missing_key_a_missing_film_and_a_closed_scene_lose_nothing_and_name_nothing(app, panel, results):
    ui = panel.reading.ui
    panel.results.ui.keyPath.setCurrentPath("")
    qt.QFileDialog.chosen = ""
    start(app, "AB")
    assert "without its key" in panel.reading_start.ui.messageLabel.text and not panel.reading.blinded
    panel.results.ui.keyPath.setCurrentPath(str(results.parent / "secret.csv"))
    (results.parent / "export" / "Virtanen, 2019.dcm").write_bytes(b"gone")
    start(app, "AB")
    assert sorted(verdicts(app)) == ["cannot be read", "none yet"] and "cannot be read" in ui.messageLabel.text
    assert not [word for word in SECRETS if word in words_in_sight(app)]
    (index,) = films(app)
    drag_landmark(app, index)
    app.close_scene()
    app.wait_until(lambda: not panel.reading.blinded)
    review = Review(results, reviewer="AB", independent=True)
    assert [item.edited for series in reading_order(review) for item in series.visits].count(True) == 1
    review.close(write_tables=False)


def test_a_study_runs_from_a_folder_and_from_the_dicom_database(app, panel, study, tmp_path, monkeypatch):
    ui, expected = panel.cohort.ui, (study / "Nordic" / "study.csv").read_bytes()
    ui.inputPath.setCurrentPath(str(study / "export"))
    panel.results.choose(tmp_path / "a")
    app.click(ui.studyBox)
    ui.visitsEdit.setText("0, twelve")
    app.click(ui.runButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert "such as 0,12,24" in ui.messageLabel.text
    ui.visitsEdit.setText("0, 12")
    app.click(ui.runButton)
    app.click(ui.cancelButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert "Run study does the rest" in ui.messageLabel.text
    app.click(ui.runButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert (tmp_path / "a" / "study.csv").read_bytes() == expected and ui.progressBar.value == 2

    app.click(ui.databaseBox)
    panel.results.choose(tmp_path / "b")
    panel.results.ui.keyPath.browse_to(study / "secret.csv")
    panel.results.ui.keyPath.browse_to(tmp_path / "elsewhere.csv")
    app.click(ui.runButton)
    assert "database is empty" in ui.messageLabel.text
    files = [str(path) for path in (study / "export").iterdir()]
    monkeypatch.setattr(slicer, "dicomDatabase", SimpleNamespace(isOpen=True, allFiles=lambda: files), raising=False)
    app.click(ui.runButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert (tmp_path / "b" / "study.csv").read_bytes() == expected and panel.cohort._scratch is None
    monkeypatch.undo()
    app.click(ui.databaseBox)
    app.click(ui.reviewButton)
    app.wait_until(lambda: panel.review.ui.acceptButton.enabled)
    app.click(panel.review.ui.stopButton)
    start(app, "AB")
    assert len(films(app)) == len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 2
    stop(app)


def test_a_study_shows_its_visits_asks_for_its_key_and_withdraws_a_patient(app, panel, begin, results, rows_of):
    ui, key = panel.cohort.ui, results.parent / "secret.csv"
    panel.results.ui.keyPath.setCurrentPath("")
    qt.QFileDialog.chosen = ""
    begin(results)
    assert "key" in panel.reading_start.ui.messageLabel.text and not panel.review.is_open
    qt.QFileDialog.chosen = str(key)
    begin(results)
    app.wait_until(lambda: panel.review.ui.acceptButton.enabled)

    assert ui.visitsEdit.text == "0, 12" and ui.studyBox.checked
    panel.results.choose(results.parent / "another")
    assert panel.results.key is None, "One study's key is not another's."
    panel.results.choose(results)
    assert panel.results.key == key
    ui.withdrawEdit.setText("P4711")
    for app.agree in (False, True):
        assert "Virtanen" in key.read_text(encoding="utf-8") and rows_of(results / "knees.csv")
        app.click(ui.withdrawButton)
        app.wait_until(lambda: not panel.cohort.busy)
    assert "Withdrawn: subject_0001" in ui.messageLabel.text and layout_faults(app.window) == []
    assert "Virtanen" not in key.read_text(encoding="utf-8") and not rows_of(results / "knees.csv")
    assert not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
