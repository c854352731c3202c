"""What users stored with version 0.2.0 opens whole. Its scene is opened in `extension/hosted/scenario_released.py`."""

import re
from decimal import Decimal

import numpy as np
import pytest

import KneeLandmarksLib as kl
from KneeLandmarksLib import cli
from KneeLandmarksLib.cohort.reading import reading_order
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from released import assert_knee_as_stored, rows, unpack, unpack_with_models

# A later release may word a message otherwise, and the archive leaves most overlays out.
NOT_COMPARED = {"message", "overlay"}
PEOPLES_WORK = ("review", "reviewed_by", "rejection", "rejected_compartments", "comment", "edited", "edited_by")


@pytest.fixture
def expected(tmp_path):
    return unpack(tmp_path, "0.2.0")


def keys_of(review):
    """In the order of the images, and of the knees on each. Both kinds of reader get every knee in their order."""
    return sorted(item.key for series in reading_order(review) for item in series.visits)


def assert_knees_as_stored(review, stored):
    for key, knee in zip(keys_of(review), stored, strict=True):
        assert_knee_as_stored(review.load(key).knee, knee)


def without_exponent(cell):
    """Version 0.2.0 wrote 0.00003 as 3e-05."""
    return f"{Decimal(cell):f}" if re.fullmatch(r"-?[\d.]+e-\d+", cell) else cell


def assert_cells_kept(path, stored, columns=None):
    """The table has the same rows, and in each the cells that it had. It may have more columns."""
    for row, was in zip(rows(path), stored, strict=True):
        kept = [column for column in columns or was if column in was and column not in NOT_COMPARED]
        expected = {column: without_exponent(was[column]) for column in kept}
        assert {column: row.get(column) for column in kept} == expected, path.name


def write_tables_again(folder):
    for table in folder.glob("*.csv"):
        if table.name != "key.csv":
            table.unlink()
    assert cli.main(["measure", str(folder), "--out", str(folder)]) == 0


@pytest.mark.parametrize("name", ["results", "anonymous", "study"])
def test_a_folder_keeps_every_knee_and_still_finds_its_images(expected, tmp_path, name):
    with Review(tmp_path / name) as review:
        assert_knees_as_stored(review, expected[name]["knees"])
        assert {review.radiograph(key).pixels.ndim for key in keys_of(review)} == {2}
    assert not (tmp_path / name / "set_aside").exists()


@pytest.mark.parametrize("name", ["results", "anonymous", "study"])
def test_a_folders_tables_keep_every_cell(expected, tmp_path, name):
    write_tables_again(tmp_path / name)
    for table, stored in expected[name]["tables"].items():
        # These follow from the other tables, by rules that a later release may improve.
        if table in ("statistics.csv", "flow.csv"):
            assert rows(tmp_path / name / table)
        else:
            assert_cells_kept(tmp_path / name / table, stored)


def test_each_reader_of_a_study_keeps_their_own_work_and_the_open_disagreements(expected, tmp_path):
    for reader, stored in expected["study"]["readers"].items():
        with Review(tmp_path / "study", reviewer=reader, independent=True) as review:
            assert_knees_as_stored(review, stored)
    with Review(tmp_path / "study", reviewer="EF") as review:
        disputed = review.disagreements()
        assert [list(item.disagreements) for item in disputed] == expected["study"]["disagreements"]
        for item in disputed:
            assert len(review.load(item.key).limb.opinions) == 2
            review.settle(item.key, "AB")
        assert review.disagreements() == []


def test_a_study_goes_on_with_its_key_its_codes_and_its_readings(expected, tmp_path):
    run_study([tmp_path / "export"], tmp_path / "study", visits_months=[0, 12], group_by="arm", jobs=1)
    stored = expected["study"]["tables"]
    codes = ("image", "subject", "side", "visit", "days", "arm")
    assert_cells_kept(tmp_path / "study" / "study.csv", stored["study.csv"], codes + PEOPLES_WORK)
    readings = ("image", "knee", "reader", "when", "independent", "verdict", "edited", "kl_grade")
    assert_cells_kept(tmp_path / "study" / "readings.csv", stored["readings.csv"], readings)
    assert {"P100", "P200"} <= {row["patient_id"].upper() for row in rows(tmp_path / "study.key.csv")}


@pytest.mark.parametrize("name", ["results", "anonymous"])
def test_a_run_into_a_folder_keeps_peoples_work_the_manifest_and_the_codes(expected, tmp_path, name):
    options = {"magnification": 1.1} if name == "results" else {}
    detect_cohort(tmp_path / "films" / "visits.csv", tmp_path / name, jobs=1, **options)
    stored = expected[name]["tables"]["knees.csv"]
    columns = ("image", "side", "subject", "date", "date_days", "spacing_x_mm", *PEOPLES_WORK)
    assert_cells_kept(tmp_path / name / "knees.csv", stored, columns)
    for row, was in zip(rows(tmp_path / name / "knees.csv"), stored, strict=True):
        if "margin" in was["edited"]:
            assert row["jsw_x250_mm"] == was["jsw_x250_mm"]
        if was["kl_reviewed_by"]:
            assert (row["kl_grade"], row["kl_reviewed_by"]) == (was["kl_grade"], was["kl_reviewed_by"])
        assert bool(row.get("spine_gap_mm")) == bool(was.get("spine_gap_mm"))
    assert not (tmp_path / name / "set_aside").exists()


@pytest.mark.parametrize("name", ["exported.mrk.json", "exported.fcsv", "nodes"])
def test_markups_give_the_same_points_and_values(expected, tmp_path, name):
    assert cli.main(["measure", str(tmp_path / "markups" / name), "--out", str(tmp_path / "measured")]) == 0
    for table, stored in expected["markups"][name]["tables"].items():
        # `measure` measures anew, and the minima's ranges now end at the spine and the rim. An exported image's
        # path is absolute, and an edit in another program is dated when it is taken in.
        columns = [column for column in stored[0] if "jsw_min_" not in column and column not in ("image", "when")]
        assert_cells_kept(tmp_path / "measured" / table, stored, columns)


@pytest.fixture(scope="module")
def with_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    return folder, unpack_with_models(folder)["models"]


# What each model's own networks decide, and by how much 8-bit arithmetic may change that on another processor. It
# borrowed its other networks from the bundled model, and gets the present ones.
@pytest.mark.parametrize(
    ("name", "tolerances"),
    [
        ("added", {"reach_mm": 0.1}),
        ("graded", {"osteophytes_grade": 0, "osteophytes_probability": 0.03}),
        ("margins", {"jsw_x250_mm": 0.03, "jsw_x800_mm": 0.03, "jsw_min_medial_mm": 0.03}),
    ],
)
def test_a_model_keeps_its_points_and_the_values_of_its_own_networks(with_models, name, tolerances):
    folder, expected = with_models
    model = kl.Model.load(folder / "models" / name)
    knees = kl.detect(folder / "films" / "s1_v00.dcm", model=model)
    for knee, stored in zip(knees, expected[name]["knees"], strict=True):
        assert knee.side == stored["side"] and {"jsw_x250_mm", "kl_grade"} <= set(knee.measurements)
        np.testing.assert_allclose(knee.points_px, stored["points_px"]["knee"], atol=0.3)
        for column, tolerance in tolerances.items():
            assert knee.measurements[column] == pytest.approx(stored["measurements"][column], abs=tolerance)
    assert kl.Model.load(folder / "models" / name).identity == model.identity
