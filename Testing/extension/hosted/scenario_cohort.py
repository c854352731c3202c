"""Running a batch from the Cohort page, with the options that its results folder keeps."""

import shlex
import shutil
import subprocess

from extension.hosted.scenario_layout import layout_faults
from slicer_host.pythonqt import qt

from KneeLandmarksLib.bundled import MODEL, SAMPLE
from KneeLandmarksLib.cohort.run import detect_cohort


def run_batch(app, ui, images, out):
    ui.inputPath.setCurrentPath(str(images))
    app.widget.panel.results.choose(out)
    ui.jobsBox.setValue(1)
    app.click(ui.runButton)


def test_a_batch_and_its_command_line_give_the_librarys_results(app, panel, cohort):
    ui, expected = panel.cohort.ui, (cohort / "results" / "landmarks.csv").read_bytes()
    run_batch(app, ui, cohort / "list.csv", cohort / "panel")
    app.wait_until(lambda: ui.runButton.enabled)
    assert (ui.progressBar.value, ui.progressBar.maximum) == (3, 3)
    assert "3 images: 4 knees" in ui.messageLabel.text and ui.reviewButton.enabled
    assert layout_faults(app.window) == []
    assert (cohort / "panel" / "landmarks.csv").read_bytes() == expected

    app.click(panel.options.ui.mirroredBox)
    assert "--mirrored" in ui.commandEdit.toPlainText()
    app.click(panel.options.ui.mirroredBox)
    panel.results.choose(cohort / "terminal")
    app.click(ui.copyButton)
    subprocess.run(shlex.split(qt.QApplication.clipboard().text()), cwd=cohort, check=True)
    assert (cohort / "terminal" / "landmarks.csv").read_bytes() == expected


def test_a_folders_polarity_and_pixel_height_are_shown_and_can_be_changed(app, panel, tmp_path):
    ui, command = panel.options.ui, panel.cohort.ui.commandEdit
    detect_cohort(SAMPLE, tmp_path / "out", spacing_mm=(0.3, 0.31), polarity="bright", jobs=1)
    panel.pages["Cohort"].choose()
    panel.cohort.ui.inputPath.setCurrentPath(str(SAMPLE))
    panel.results.choose(tmp_path / "out")
    assert (ui.typedBox.value, ui.heightBox.value, ui.polarityBox.currentText) == (0.3, 0.31, "Bright")
    assert "--spacing" not in command.toPlainText() and "--polarity" not in command.toPlainText()
    ui.heightBox.setValue(0.43)
    ui.polarityBox.setCurrentIndex(0)
    assert "--spacing=0.3x0.43 --forget=polarity" in command.toPlainText()
    ui.typedBox.setValue(0)
    assert "--forget=spacing" in command.toPlainText()


def test_a_folders_options_are_shown_and_kept_until_the_user_changes_them(app, panel, tmp_path, rows_of):
    ui, out = panel.cohort.ui, tmp_path / "out"
    detect_cohort(SAMPLE, out, spacing_mm=0.28, jobs=1)
    spacing_box, film = panel.options.ui.typedBox, panel.logic.load_sample()
    panel.logic.set_pixel_size(film, 0.5)
    app.settle()
    assert spacing_box.value == 0.5
    panel.pages["Cohort"].choose()

    def spacing_after(button):
        app.click(button)
        app.wait_until(lambda: ui.runButton.enabled)
        return float(rows_of(out / "knees.csv")[0]["spacing_x_mm"])

    ui.inputPath.setCurrentPath(str(SAMPLE))
    panel.results.choose(out)
    assert spacing_box.value == 0.28 == spacing_after(ui.runButton) == spacing_after(ui.updateButton)
    panel.results.choose(tmp_path / "new")
    assert spacing_box.value == 0, "One folder's pixel size is not another's."
    panel.results.choose(out)
    spacing_box.setValue(0)
    assert spacing_after(ui.runButton) == 0.3 and "--forget" not in ui.commandEdit.toPlainText()
    panel.pages["Film"].choose()
    assert spacing_box.value == 0.5 == panel.logic.pixel_size(film).x_mm, "The same field shows the film's own again."


def test_a_folder_keeps_its_model_unless_the_user_ticks_the_change(app, panel, cohort, tmp_path):
    ui, box = panel.cohort.ui, panel.cohort.options.model_box
    ui.inputPath.setCurrentPath(str(SAMPLE))
    panel.results.choose(cohort / "results")
    panel.pages["Cohort"].choose()
    assert not box.visible
    panel.logic.model_folder = shutil.copytree(MODEL, tmp_path / "mine")
    panel.refresh()
    app.settle()
    assert box.text == "Change its model to mine" and "--model" not in ui.commandEdit.toPlainText()
    app.click(box)
    assert f"--model={tmp_path / 'mine'}" in panel.cohort.arguments() and layout_faults(app.window) == []
    panel.results.choose(tmp_path / "new")
    assert f"--model={tmp_path / 'mine'}" in panel.cohort.arguments() and not box.visible


def test_a_failed_batch_shows_the_childs_message(app, panel, tmp_path):
    (tmp_path / "leer ü").mkdir()
    run_batch(app, panel.cohort.ui, tmp_path / "leer ü", tmp_path / "out")
    app.wait_until(lambda: panel.cohort.ui.runButton.enabled)
    assert f"No image was found in {tmp_path / 'leer ü'}" in panel.cohort.ui.messageLabel.text


def test_cancel_stops_a_batch_and_keeps_what_is_done(app, panel, tmp_path, rows_of):
    ui = panel.cohort.ui
    for number in range(60):
        (tmp_path / f"{number}.dcm").write_bytes(SAMPLE.read_bytes())
    run_batch(app, ui, tmp_path, tmp_path / "out")
    app.wait_until(lambda: ui.progressBar.maximum == 60 and ui.progressBar.value >= 1)
    app.click(ui.cancelButton)
    app.wait_until(lambda: ui.runButton.enabled)
    assert ui.messageLabel.text.startswith("Stopped")
    assert 2 <= len(rows_of(tmp_path / "out" / "knees.csv")) < 120
