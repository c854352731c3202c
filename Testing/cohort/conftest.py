import os
import shutil
from pathlib import Path

import pytest
from cohort.support import make_films

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cohort.run import detect_cohort


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """`films/` and, beside it, the `results/` of an unbroken run. Tests must leave both as they are."""
    root = tmp_path_factory.mktemp("study")
    make_films(root / "films")
    detect_cohort(root / "films", root / "results", jobs=1)
    return root


@pytest.fixture
def out(study, tmp_path):
    """A new folder beside the study's, so that its tables have the same paths."""
    return study / tmp_path.name


@pytest.fixture
def results(study, out):
    """A copy of the study's results, free to edit."""
    return shutil.copytree(study / "results", out)


@pytest.fixture
def sample(tmp_path):
    """A copy of the bilateral sample, free to change."""
    (tmp_path / "films").mkdir()
    return Path(shutil.copyfile(bundled.SAMPLE, tmp_path / "films" / "sample.dcm"))


@pytest.fixture
def faulty_decoder(monkeypatch):
    """Processes started from now on misbehave on the files that `faults/sitecustomize.py` names."""
    here = Path(__file__).parent
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [here / "faults", here.parents[1]])))
