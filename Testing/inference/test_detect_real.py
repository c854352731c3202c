"""The bundled model on real radiographs. The full figures come from benchmarks/."""

import numpy as np
import pytest

from KneeLandmarksLib import Reason, detect
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.labels import read_labels


def of_test_split(folder):
    return [item for item in find_inputs([folder / "images.csv"]) if item.columns["split"] == "test"]


def test_labelled_knees_get_their_side_and_points(shared_data):
    labels = {label.image: label for label in read_labels(shared_data / "knees" / "landmarks.csv")}
    errors_mm = []
    for item in of_test_split(shared_data / "knees")[:25]:
        (knee,) = detect(item.path)
        assert knee.side == item.side
        truth = [labels[item.path].points_px[name] for name in knee.scheme.landmarks]
        errors_mm.append(np.linalg.norm(knee.points_px - truth, axis=1) * item.spacing_mm)
    assert np.mean(errors_mm) < 0.75


def test_whole_films_get_their_count_and_shape_and_no_negative_is_ok(shared_data):
    results = [(int(item.columns["knees"]), detect(item.path)) for item in of_test_split(shared_data / "whole")[::3]]
    assert np.mean([len(knees) == count for count, knees in results if count]) > 0.9
    # Self-training must not pull the points off the bone where there are no labels to hold them.
    assert np.mean([Reason.IMPLAUSIBLE_SHAPE in knee.reasons for _, knees in results for knee in knees]) < 0.15
    assert "ok" not in [knee.status for count, knees in results if not count for knee in knees]


@pytest.mark.parametrize(
    "name",
    ["chest_no_preamble", "chest_zero_spacing.dcm", "dental_jpeg_lossless_lut.dcm", "leg_jpeg2000_monochrome1.dcm"],
)
def test_other_body_parts_have_no_knee(shared_data, name):
    assert detect(shared_data / "dicom" / name) == []
