"""One application and one panel serve every scenario, as in a long day's work. The scene is closed after each."""

import csv
import shutil

import pytest
from PIL import Image


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    from slicer_host.application import Application

    application = Application(tmp_path_factory.mktemp("slicer"))
    application.open_panel()
    yield application
    application.widget.cleanup()


@pytest.fixture
def app(application):
    application.questions, application.agree = [], True
    application.widget.panel.pages["Film"].choose()
    yield application
    application.widget.panel.review.close()
    application.widget.panel.results.ui.folderPath.setCurrentPath("")
    application.widget.panel.results.ui.keyPath.setCurrentPath("")
    application.widget.panel.cohort.ui.studyBox.setChecked(False)
    application.widget.logic.model_folder = None
    application.close_scene()


@pytest.fixture
def panel(app):
    return app.widget.panel


@pytest.fixture
def detect(app, panel):
    """Press Detect, wait, and return the knees."""

    def press():
        app.click(panel.detect.ui.detectButton)
        app.wait_until(lambda: panel.detect.ui.detectButton.enabled)
        return [limb.knee for limb in panel.record.limbs]

    return press


@pytest.fixture
def sample(app, detect):
    """The sample as Slicer's own reader loads it, with its knees detected."""
    from KneeLandmarksLib.bundled import SAMPLE

    volume = app.read_volume(SAMPLE)
    assert len(detect()) == 2
    return volume


@pytest.fixture(scope="session")
def rows_of():
    def read(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def begin(app, panel):
    """Press a button of the Reading page for a results folder, under a name."""

    def press(results, button="reviewButton", name="AB"):
        panel.results.choose(results)
        panel.reading_start.ui.readerEdit.setText(name)
        app.click(getattr(panel.reading_start.ui, button))

    return press


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Two good knees, two that a wrong pixel size flags, and a blank image, all detected."""
    from KneeLandmarksLib.bundled import SAMPLE
    from KneeLandmarksLib.cohort.run import detect_cohort

    folder = tmp_path_factory.mktemp("cohort") / "Knie & Hüfte"
    folder.mkdir()
    for name in ("good", "huge"):
        shutil.copy(SAMPLE, folder / f"{name}.dcm")
    Image.new("L", (300, 300)).save(folder / "blank.png")
    (folder / "list.csv").write_text("image,spacing_mm,site\ngood.dcm,,Oulu\nhuge.dcm,2,Jena\nblank.png,,Jena\n")
    detect_cohort(folder / "list.csv", folder / "results", jobs=1)
    return folder


@pytest.fixture
def review(app, panel, begin, cohort, tmp_path):
    """A copy of the cohort's results, open at its first knee."""
    results, ui = shutil.copytree(cohort, tmp_path / "copy") / "results", panel.review.ui
    ui.queueBox.setCurrentIndex(0)
    ui.filterBox.setCurrentIndex(0)
    ui.searchEdit.setText("")
    begin(results)
    app.wait_until(lambda: ui.acceptButton.enabled)
    yield results
    panel.review.close()
    app.wait_until(lambda: not panel.review._writer.busy)
