import pytest

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.examinations.knee import KneeExamination

SAMPLE_BY_VERSION = {
    4: {
        "jsw_x250_mm": 6.42,
        "jsw_x800_mm": 6.01,
        "jsw_min_medial_mm": 5.13,
        "jsw_min_lateral_mm": 5.54,
        "rim_distance_mm": 4.63,
        "femoral_width_mm": 86.61,
        "jlca_deg": -0.24,
        "kl_grade": 0,
        "kl_probability": 0.82,
    }
}


def test_other_numbers_come_with_another_version():
    """A results folder is redone only for a new version. The tolerance is for 8-bit arithmetic on other processors."""
    found, expected = detect(bundled.SAMPLE)[0].measurements, SAMPLE_BY_VERSION[KneeExamination.version]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.02, rel=0.001)
