import json
import shutil

import numpy as np
import pytest
from cohort.support import LEFT, drag, outputs, rows

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.measurement.quantities import COLUMNS


def measure(*arguments):
    return main(["measure", *map(str, arguments), "--progress", "none"])


def numbers(row):
    return {name: float(row[name]) for name in COLUMNS if row[name]}


@pytest.fixture
def plain(study, tmp_path):
    """The first knee's 16 points as another tool would save them."""
    content = json.loads((study / "results" / "markups" / "knee.mrk.json").read_bytes())
    points = [{"label": p["label"], "position": p["position"]} for p in content["markups"][0]["controlPoints"]]
    content["markups"] = [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}]
    (tmp_path / "film.mrk.json").write_text(json.dumps(content))
    return tmp_path / "film.mrk.json"


def test_unedited_markups_reproduce_detect(study, out):
    assert measure(study / "results", "--out", out) == 0
    table = sorted(rows(out), key=lambda row: row["image"])
    for row, original in zip(table, rows(study / "results")[:3], strict=True):
        assert numbers(row) == pytest.approx(numbers(original), abs=0.0101)
        for name in ("image", "knee", "side", "status", "spacing_x_mm", "spacing_source", "model", "edited"):
            assert row[name] == original[name]


def test_edits_and_verdicts_count_and_a_bad_file_costs_one_row(results, tmp_path):
    with Review(results) as review:
        review.reject(LEFT)
    drag(results / "markups" / "knee.mrk.json")
    (tmp_path / "bad.mrk.json").write_text("{")
    assert measure(results / "markups" / "knee.mrk.json", tmp_path / "bad.mrk.json", "--out", tmp_path / "out") == 1
    right, left, bad = rows(tmp_path / "out")
    assert float(right["plateau_width_mm"]) == pytest.approx(float(right["auto_plateau_width_mm"]) + 3, abs=0.1)
    assert (right["edited"], left["review"], numbers(left), bad["status"]) == (
        "T0;tibial_margin",
        "rejected",
        {},
        "error",
    )


def test_a_results_folder_takes_in_its_own_markups_and_nothing_else(results, plain):
    drag(results / "markups" / "knee.mrk.json")
    assert measure(results, "--out", results) == 0
    assert [row["edited"] for row in rows(results)] == ["T0;tibial_margin", "", "", ""]
    before = outputs(results)
    assert measure(plain, "--out", results) == measure(results, "--out", results, "--spacing", 0.2) == 2
    assert outputs(results) == before


def test_sixteen_points_beside_their_image_give_the_plateau_and_the_angle(study, plain, tmp_path):
    shutil.copyfile(study / "films" / "a" / "knee.dcm", tmp_path / "film.dcm")
    assert measure(plain, "--out", tmp_path / "out") == 0
    found, original = numbers(rows(tmp_path / "out")[0]), numbers(rows(study / "results")[0])
    assert found.keys() == {"plateau_width_mm", "plateau_width_px", "jlca_deg"}
    assert found["plateau_width_mm"] == pytest.approx(original["plateau_width_mm"], abs=0.01)


def test_slicers_millimetres_are_no_calibration_until_the_user_says_so(study, plain, tmp_path):
    for extra in ([], ["--spacing", 0.3]):
        assert measure(plain, "--out", tmp_path / "out", *extra) == 0
        (row,) = rows(tmp_path / "out")
        assert (numbers(row).keys(), row["spacing_x_mm"]) == ({"plateau_width_px", "jlca_deg"}, "")
        assert "--unit" in row["message"]
        assert {point["x_mm"] for point in rows(tmp_path / "out", "landmarks.csv")} == {""}
    assert measure(plain, "--out", tmp_path / "out", "--unit", 1) == 0
    expected_mm = float(rows(study / "results")[0]["plateau_width_mm"])
    assert float(rows(tmp_path / "out")[0]["plateau_width_mm"]) == pytest.approx(expected_mm, abs=0.01)


def test_two_files_about_one_image_get_different_numbers(study, plain, tmp_path):
    shutil.copyfile(study / "films" / "a" / "knee.dcm", tmp_path / "film.dcm")
    table = tmp_path / "labels.csv"
    table.write_text("image,landmark,x_px,y_px\nfilm.dcm,T0,10,10\nfilm.dcm,T8,110,10\n")
    assert measure(plain, table, "--out", tmp_path / "out") == 0
    first, second = rows(tmp_path / "out")
    assert (first["knee"], second["knee"], second["plateau_width_px"]) == ("1", "2", "100.0")
    assert second["reasons"] == "implausible_size"


def test_a_landmarks_table_keeps_its_runs_pixel_size(study, out):
    assert measure(study / "results" / "landmarks.csv", "--out", out) == 0
    for row, original in zip(rows(out), rows(study / "results")[:3], strict=True):
        assert (row["spacing_source"], row["side"], row["jsw_x250_share"]) == (
            original["spacing_source"],
            original["side"],
            "",
        )
        assert numbers(row).get("plateau_width_mm") == pytest.approx(
            numbers(original).get("plateau_width_mm"), abs=0.01
        )


@pytest.mark.parametrize(
    ("scale", "offset", "expected"), [((0.3, 0.2), 0, "75.0"), ((1, 1), 0, ""), ((0.3, 0.3), 9, "")]
)
def test_a_tables_millimetres_count_only_as_a_multiple_of_its_pixels(tmp_path, scale, offset, expected):
    points = {"T0": (50, 100), "T4": (170, 80), "T8": (300, 100)}
    lines = [
        f"gone.png,{name},{x},{y},{','.join(map(str, np.multiply((x, y), scale) + offset))}"
        for name, (x, y) in points.items()
    ]
    (tmp_path / "points.csv").write_text("\n".join(["image,landmark,x_px,y_px,x_mm,y_mm", *lines]))
    assert measure(tmp_path / "points.csv", "--out", tmp_path / "out") == 0
    assert rows(tmp_path / "out")[0]["plateau_width_mm"] == expected


def test_a_tables_millimetres_also_tell_a_pixels_shape(tmp_path):
    lines = ["gone.png,T0,50,100,15,20", "gone.png,T8,250,200,75,40"]
    (tmp_path / "points.csv").write_text("\n".join(["image,landmark,x_px,y_px,x_mm,y_mm", *lines]))
    assert measure(tmp_path / "points.csv", "--out", tmp_path / "out", "--spacing", 0.6) == 0
    assert [rows(tmp_path / "out")[0][f"spacing_{axis}_mm"] for axis in "xy"] == ["0.6", "0.4"]


def test_labels_in_the_output_folder_are_never_overwritten(plain, tmp_path):
    labels = tmp_path / "landmarks.csv"
    labels.write_text("image,landmark,x_px,y_px\nfilm.dcm,T0,10,10\n")
    assert measure(labels, "--out", tmp_path) == measure(plain, "--out", tmp_path) == 2
    assert labels.read_text().count("\n") == 2


@pytest.mark.parametrize(
    ("order", "side", "shift_px", "reasons"),
    [
        (range(16), "right", 0, ""),
        ([*range(8, -1, -1), *range(15, 8, -1)], "right", 0, "side_conflict"),
        ([*range(9), *range(15, 8, -1)], "", 0, "implausible_shape"),
        (range(16), "right", 2000, "cut_by_edge"),
    ],
)
def test_other_peoples_points_are_checked(study, tmp_path, order, side, shift_px, reasons):
    shutil.copyfile(study / "films" / "a" / "knee.dcm", tmp_path / "film.dcm")
    points = rows(study / "results", "landmarks.csv")[:16]
    lines = [
        f"film.dcm,{side},{point['landmark']},{float(points[i]['x_px']) + shift_px},{points[i]['y_px']}"
        for point, i in zip(points, order, strict=True)
    ]
    (tmp_path / "points.csv").write_text("\n".join(["image,side,landmark,x_px,y_px", *lines]))
    assert measure(tmp_path / "points.csv", "--out", tmp_path / "out") == 0
    assert rows(tmp_path / "out")[0]["reasons"] == reasons


def test_another_tools_markups_are_checked_too(plain, tmp_path):
    content = json.loads(plain.read_bytes())
    points = content["markups"][0]["controlPoints"]
    points[1]["position"], points[7]["position"] = points[7]["position"], points[1]["position"]
    plain.write_text(json.dumps(content))
    assert measure(plain, "--out", tmp_path / "out") == 0
    assert rows(tmp_path / "out")[0]["reasons"] == "implausible_shape"


def test_a_stated_pixel_size_comes_before_the_headers(study, tmp_path):
    shutil.copyfile(study / "films" / "a" / "knee.dcm", tmp_path / "film.dcm")
    (tmp_path / "images.csv").write_text("image,spacing_mm\nfilm.dcm,0.8\n")
    for own, expected_mm in (("", "80.0"), (0.7, "70.0")):
        table = f"image,landmark,x_px,y_px,spacing_mm\nfilm.dcm,T0,10,10,{own}\nfilm.dcm,T8,110,10,{own}\n"
        (tmp_path / "points.csv").write_text(table)
        assert measure(tmp_path / "points.csv", "--out", tmp_path / "out") == 0
        assert rows(tmp_path / "out")[0]["plateau_width_mm"] == expected_mm


def test_the_legs_points_have_a_table_of_their_own_which_measure_takes_along(results, tmp_path):
    assert {row["landmark"] for row in rows(results, "landmarks.csv")} == set(KNEE_LANDMARKS)
    assert "femoral_shaft_centre" in {row["landmark"] for row in rows(results, "further_landmarks.csv")}
    (out := tmp_path / "out").mkdir()
    (out / "further_landmarks.csv").write_text("mine")
    assert "further_landmarks.csv was not written" in measure_saved(results / "landmarks.csv", out).notices[0]
    assert (out / "further_landmarks.csv").read_text() == "mine"
    assert float(rows(out)[0]["fta_deg"]) == pytest.approx(float(rows(results)[0]["fta_deg"]), abs=0.011)
