from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# Each test process takes a file at a time. The slow ones go first, so that none is left for one process at the end.
SLOWEST_FIRST = ("extension/test_extension_on_host", "training/", "tracking/test_tracking_bones", "cohort/", "study/")


def pytest_collection_modifyitems(items):
    def rank(item):
        return next((place for place, part in enumerate(SLOWEST_FIRST) if part in item.nodeid), len(SLOWEST_FIRST))

    items.sort(key=rank)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real radiographs are not in ../shared/data")
    return SHARED_DATA
