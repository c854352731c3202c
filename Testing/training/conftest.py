import pytest
from training.kites import write_labels


@pytest.fixture
def labels(tmp_path):
    return write_labels(tmp_path)


@pytest.fixture
def few_labels(tmp_path):
    """For runs of a few steps, whose untrained finder makes each held-out image slow to validate."""
    return write_labels(tmp_path, 4)
