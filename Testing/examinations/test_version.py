import numpy as np
import pytest
from knees import altered

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.core.knee import Margins
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.measurement.measure import remeasure

SAMPLE_BY_VERSION = {
    6: {
        "jsw_x250_mm": 6.424,
        "jsw_x800_mm": 6.04,
        "jsw_min_medial_mm": 5.177,
        "jsw_min_lateral_mm": 5.792,
        "rim_distance_mm": 4.595,
        "femoral_width_mm": 86.379,
        "jlca_deg": -0.228,
        "kl_grade": 0,
        "kl_probability": 0.754,
    }
}
GEOMETRY_BY_VERSION = {
    6: {
        "jsw_x250_mm": 3.891,
        "jsw_x800_mm": 4.651,
        "jsw_min_medial_mm": 2.831,
        "jsw_min_medial_x": 0.113,
        "jsw_min_lateral_mm": 4.149,
        "jsw_min_lateral_x": 0.76,
        "femoral_width_mm": 86.0,
        "plateau_width_mm": 77.416,
        "jlca_deg": 1.214,
    }
}


def test_other_numbers_come_with_another_version():
    """A results folder is redone only for a new version. The tolerance is for 8-bit arithmetic on other processors."""
    found, expected = detect(bundled.SAMPLE)[0].measurements, SAMPLE_BY_VERSION[KneeExamination.version]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.02, rel=0.001)


def test_the_same_margins_give_the_same_values_within_a_version():
    """No network takes part here, so no processor can excuse a difference."""
    phantom = Phantom(medial_mm=3.0, lateral_mm=5.0, angle_deg=7)
    x = np.linspace(0.95, 0.05, 27)
    tibia_mm = phantom.tibia_mm(x) - 6 * np.exp(-(((x - 0.6) / 0.12) ** 2)) - 9 * np.clip(0.15 - x, 0, 1)
    curves = (phantom.to_px(np.column_stack([x * phantom.width_mm, y])) for y in (phantom.femur_mm(x), tibia_mm))
    found = remeasure(altered(phantom.knee(), margins=Margins(*curves))).measurements
    expected = GEOMETRY_BY_VERSION[KneeExamination.version]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
