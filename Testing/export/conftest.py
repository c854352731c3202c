import shutil

import pytest
from cohort.support import make_films

from KneeLandmarksLib.cohort.run import detect_cohort


@pytest.fixture(scope="session")
def detected(tmp_path_factory):
    """`films/` (a bilateral DICOM, one knee as a PNG, a blank) and their `results/`. Leave them as they are."""
    root = tmp_path_factory.mktemp("detected")
    make_films(root / "films")
    detect_cohort(root / "films", root / "results", jobs=1)
    return root


@pytest.fixture
def results(detected, tmp_path):
    """A copy of those results with `films/` beside it, free to change."""
    shutil.copytree(detected, tmp_path / "copy")
    return tmp_path / "copy" / "results"
