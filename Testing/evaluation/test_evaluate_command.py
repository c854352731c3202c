import json
from contextlib import nullcontext

import numpy as np
import pytest
from files.sample_files import knee_px, write_dicom
from files.sample_labels import POINTS, as_shown, picture, saved, via
from PIL import Image

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.evaluation.output import write_evaluation
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.outputs import LEDGER_FILE
from KneeLandmarksLib.files.tables import read_table, write_table

RIGHT, LEFT = knee_px("right", (200, 300), 3), knee_px("left", (700, 300), 3)


def write_points(path, knees, names=KNEE_LANDMARKS):
    rows = [(*key, name, *point) for *key, points in knees for name, point in zip(names, points, strict=True)]
    write_table(path, ["image", "knee", "side", "landmark", "x_px", "y_px"], rows)
    return path


@pytest.fixture
def study(tmp_path):
    """a: two knees, 1 px off. b: no knee. c: wrong side. d: an outlier and an extra knee. e: never given."""
    reference = [("a", 1, "right", RIGHT), ("a", 2, "left", LEFT), *((name, 1, "right", RIGHT) for name in "bcde")]
    write_points(tmp_path / "labels" / "landmarks.csv", reference)
    facts = [
        (name, "x" if name in "ab" else name, 0.5, "train" if name == "e" else "test", name < "c") for name in "abcde"
    ]
    write_table(tmp_path / "labels" / "images.csv", ["image", "subject", "spacing_mm", "split", "grade"], facts)
    outlier = RIGHT.copy()
    outlier[4, 1] += 32
    predicted = [
        ("../labels/a", 1, "left", LEFT + np.array([0.6, 0.8])),
        ("../labels/a", 2, "right", RIGHT + np.array([1, 0])),
        ("../labels/c", 1, "left", knee_px("left", (200, 300), 3)),
        ("../labels/d", 1, "right", outlier),
        ("../labels/d", 2, "left", LEFT),
    ]
    write_points(tmp_path / "out" / "landmarks.csv", predicted)
    rows = [(*row[:3], "review" if row[0][-1] == "d" else "ok", 4 + index) for index, row in enumerate(predicted)]
    columns = ["image", "knee", "side", "status", "jsw_x250_mm"]
    write_table(tmp_path / "out" / "knees.csv", columns, [*rows, ("../labels/b", None, None, "no_knee", None)])
    return tmp_path


@pytest.mark.parametrize("predicted", ["out", "out/landmarks.csv", "out/knees.csv"])
def test_each_kind_of_failure_is_counted_as_what_it_is(study, predicted):
    summary = evaluate(study / predicted, study / "labels" / "landmarks.csv").summary
    figures = summary["landmarks"]
    assert (summary["images"], summary["images_not_given"]) == (4, 1) and "never given" in summary["notes"][0]
    counts = {"knees": 5, "subjects": 3, "missed": 1, "wrong_side": 1, "outliers": 1, "extra": 1, "review": 1}
    assert figures.items() >= (counts | {"failed": 3, "failed_with_status_ok": 1}).items()
    assert figures["mean_mm"]["value"] == pytest.approx((32 * 0.5 + 16) / 48)
    assert figures["corner_score_1_mm_percent"]["value"] == 60
    assert figures["per_landmark"]["T4"]["mean_mm"]["value"] == pytest.approx(17 / 3)


def test_a_table_alone_cannot_tell_a_miss_from_an_image_not_given(study):
    summary = evaluate((study / "out/landmarks.csv").rename(study / "out/mine.csv"), study / "labels").summary
    assert (summary["landmarks"]["missed"], summary["images_not_given"]) == (1, 1)
    assert "count as missed" in summary["notes"][0]


def test_a_knee_found_elsewhere_is_a_miss(tmp_path):
    reference = write_points(tmp_path / "r.csv", [("a", 1, "right", RIGHT)])
    figures = evaluate(write_points(tmp_path / "p.csv", [("a", 1, "right", LEFT)]), reference).summary["landmarks"]
    assert (figures["missed"], figures["extra"], figures["mean_px"]["value"]) == (1, 1, None)


def test_spacing_comes_from_the_user_else_the_image_else_errors_are_pixels(tmp_path):
    reference = write_points(tmp_path / "r.csv", [("a", 1, "", [(0, 0), (9, 9)])], "uv")
    predicted = write_points(tmp_path / "p.csv", [("a", 1, "", [(3, 2), (12, 11)])], "uv")
    summary = evaluate(predicted, reference).summary
    assert summary["landmarks"]["unit"] == "px" and "--spacing" in summary["notes"][0]
    write_dicom(tmp_path / "a", PixelSpacing=[0.2, 0.1])
    figures = evaluate(predicted, reference).summary["landmarks"]
    assert figures["mean_mm"]["value"] == 0.5 and not any("corner" in name for name in figures)
    # As in detect, a user's size is a pixel's width, and the file says that a pixel is twice as high.
    assert evaluate(predicted, reference, spacing_mm=2).summary["landmarks"]["mean_mm"]["value"] == 10
    write_table(tmp_path / "images.csv", ["image", "spacing_mm"], [("a", 1)])
    for spacing_mm in (None, 2):
        assert evaluate(predicted, reference, spacing_mm=spacing_mm).summary["landmarks"]["mean_mm"]["value"] == 5


@pytest.mark.parametrize(
    ("source", "expected"), [("user", 0.5), ("marker of 25 mm (calibrated)", 0.5), ("PixelSpacing (uncalibrated)", 2)]
)
def test_a_run_s_manifest_comes_before_the_option_and_its_headers_do_not(tmp_path, source, expected):
    write_points(tmp_path / "out/landmarks.csv", [("../a", 1, "right", RIGHT + np.array([1, 0]))])
    (tmp_path / "out/knees.csv").write_text(
        f"image,knee,status,spacing_x_mm,spacing_y_mm,spacing_source\n../a,1,ok,0.5,0.5,{source}\n"
    )
    reference = write_points(tmp_path / "r.csv", [("a", 1, "right", RIGHT)])
    assert evaluate(tmp_path / "out", reference, spacing_mm=2).summary["landmarks"]["mean_mm"]["value"] == expected


@pytest.mark.parametrize(
    ("read", "measured", "pairs"),
    [
        ("v48/IM_0001", "v00/IM_0001", False),
        ("final/IM_0001", "baseline/IM_0001", False),
        ("final/s1/IM_0001", "baseline/s1/IM_0001", False),
        ("v48/s1/IM_0001", "disk/v00/s1/IM_0001", False),
        ("s2/final/IM_0001", "s1/final/IM_0001", False),
        ("final/IM_0001", "IM_0001", False),
        ("D:\\study\\v48\\IM_0001", "v00/IM_0001", False),
        ("D:\\study\\v00\\IM_0001", "v00/IM_0001", True),
        ("v00/IM_0001", "disk/v00/IM_0001", True),
        ("IM_0001", "films/IM_0001", True),
    ],
)
def test_an_absent_film_never_pairs_with_another_visit_s(tmp_path, read, measured, pairs):
    write_dicom(tmp_path / measured)
    for name, image in (("r.csv", read), ("p.csv", measured)):
        write_table(tmp_path / name, ["image", "jsw_x250_mm"], [(image, 4)])
    with nullcontext() if pairs else pytest.raises(InputError, match="no image in common"):
        assert evaluate(tmp_path / "p.csv", tmp_path / "r.csv").summary["images"] == 1


def test_labels_that_were_saved_away_from_a_turned_picture(tmp_path):
    picture(tmp_path / "films/2024/a.jpg", 6)
    predicted = write_points(tmp_path / "p.csv", [("films/2024/a.jpg", 1, "", POINTS.values())], POINTS)
    reference = saved(tmp_path / "downloads/via.json", via("a.jpg", as_shown(POINTS, 6)[0]))
    assert evaluate(predicted, reference).summary["landmarks"]["mean_px"]["value"] == 0


@pytest.mark.parametrize("code", ["-99", "-1", "99", "999.9", ".P", "n.d."])
def test_a_code_for_a_missing_value_is_no_width(study, code):
    (study / "readings.csv").write_text(f"image,side,jsw_x250_mm\na,L,0\na,R,{code}\n")
    summary = evaluate(study / "out", study / "readings.csv").summary
    figures = summary["widths"]["jsw_x250_mm"]
    assert (figures["knees"], figures["not_measured"], figures["bias"]["value"]) == (1, 0, 4)
    assert (f"{code} in line 3" in " ".join(summary["notes"])) == code[-1].isdigit()


def test_no_file_of_a_person_s_is_lost(study):
    out = study / "evaluation"
    both, points = evaluate(study / "out", study / "out"), evaluate(study / "out", study / "labels")
    out.mkdir()
    (out / "bland_altman.png").write_text("mine")
    with pytest.raises(InputError, match=r"bland_altman\.png of its own"):
        write_evaluation(both, out)
    assert [path.name for path in out.iterdir()] == ["bland_altman.png"]
    write_evaluation(points, out)
    (out / "landmark_errors.csv").write_text("edited")
    write_evaluation(points, out)
    # Without the ledger, as the first release left its folders.
    (out / "landmark_errors.csv").write_text("perhaps edited")
    (out / LEDGER_FILE).unlink()
    write_evaluation(points, out)
    assert [path.read_text() for path in sorted(out.glob("set_aside/*.csv"))] == ["edited", "perhaps edited"]
    assert (out / "bland_altman.png").read_text() == "mine"


def test_moved_images_match_by_their_path_s_end_and_namesakes_do_not(tmp_path):
    reference = write_points(tmp_path / "r.csv", [("new/s1/001", 1, "right", RIGHT), ("new/s2/001", 1, "left", LEFT)])
    predicted = write_points(tmp_path / "p.csv", [("D:\\s2\\001", 1, "left", LEFT), ("D:\\s1\\001", 1, "right", RIGHT)])
    assert evaluate(predicted, reference).summary["landmarks"]["failed"] == 0
    write_dicom(tmp_path / "new/s1/001"), write_dicom(tmp_path / "other/s1/001", Modality="CR")
    with pytest.raises(InputError, match="no image in common"):
        evaluate(write_points(tmp_path / "p.csv", [("other/s1/001", 1, "right", RIGHT)]), reference)


def test_an_anonymous_folder_is_matched_through_its_key(study):
    expected = evaluate(study / "out", study / "labels").summary
    for table in (study / "out").iterdir():
        table.write_text(table.read_text().replace("../labels/", "code-"))
    write_table(study / "out" / "key.csv", ["image", "path"], [(f"code-{n}", f"../labels/{n}") for n in "abcd"])
    assert evaluate(study / "out", study / "labels").summary == expected
    (study / "labels" / "readings.csv").write_text("image,side,jsw_x250_mm\na,L,3.5\na,R,4.5\n")
    for reference, table in (("landmarks.csv", "landmark_errors.csv"), ("readings.csv", "width_differences.csv")):
        write_evaluation(evaluate(study / "out", study / "labels" / reference), study / "shared")
        assert next(iter(read_table(study / "shared" / table)))["image"] == "code-a"
        assert not any(b"labels" in file.read_bytes() for file in (study / "shared").iterdir())


def test_groups_and_splits(study):
    groups = evaluate(study / "out", study / "labels", split="Test", by="grade").summary["groups"]
    assert {name: (each["knees"], each["failed"]) for name, each in groups.items()} == {
        "grade false": (2, 2),
        "grade true": (3, 1),
    }
    with pytest.raises(InputError, match="splits: test, train"):
        evaluate(study / "out", study / "labels", split="val")


def test_widths_against_a_reader_s_spreadsheet(study):
    (study / "readings.csv").write_text("Image;Side;JSW x250 (mm)\na;L;3,5\na;R;4,5\nb;R;5\nc;R;6\nd;R;5,0\ne;R;1\n")
    figures = evaluate(study / "out", study / "readings.csv").summary["widths"]["jsw_x250_mm"]
    assert (figures["knees"], figures["not_measured"], figures["bias"]["value"]) == (3, 2, 1)
    assert figures["sd"]["value"] == pytest.approx(0.75**0.5)
    assert figures["ok_only"].items() >= {"knees": 2, "bias": 0.5}.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,jsw_x250_mm\na,4\n", "line 2: the image shows more than one knee"),
        ("image,side,jsw_x250_mm\na,L,4\na,left,5\n", "line 3: this knee has a second row"),
        ("image,side,width\na,L,4\n", "such as jsw_x150_mm"),
    ],
)
def test_readings_that_cannot_be_paired(study, text, message):
    (study / "readings.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        evaluate(study / "out", study / "readings.csv")


def test_an_image_with_a_second_knee_is_skipped_and_counted(study):
    (study / "readings.csv").write_text("image,jsw_x250_mm\na,4\na,5\nc,5\nd,4\n")
    summary = evaluate(study / "out", study / "readings.csv").summary
    figures = summary["widths"]["jsw_x250_mm"]
    assert (summary["images_with_a_second_knee"], figures["knees"], figures["bias"]["value"]) == (2, 1, 1)
    assert figures["not_measured"] == 0 and "2 image(s) are left out" in summary["notes"][0]


def test_the_command_prints_and_writes(study, capsys):
    out = study / "evaluation"
    assert main(["evaluate", str(study / "out"), str(study / "out"), "--spacing", "0.5", "--out", str(out)]) == 0
    assert json.loads((out / "evaluation.json").read_text())["widths"]["jsw_x250_mm"]["icc"]["value"] == 1
    assert all(np.asarray(Image.open(out / name)).std() > 5 for name in ("bland_altman.png", "cumulative_error.png"))
    assert main(["evaluate", str(study / "out"), str(study / "labels"), "--out", str(out)]) == 0
    assert "Corner score, %   60.0" in capsys.readouterr().out
    outcomes = [row["outcome"] for row in read_table(out / "landmark_errors.csv")]
    assert outcomes == ["found", "found", "missed", "wrong_side", "outlier"]
    assert not (out / "bland_altman.png").exists()
    assert main(["evaluate", str(study / "out"), str(study / "typo.csv")]) == 2


def test_bonefinder_gets_its_known_figures(shared_data, tmp_path):
    outlines = read_labels(shared_data / "knees" / "outlines.csv")
    knees = [(o.image, 1, o.side, [o.points_px[name] for name in KNEE_LANDMARKS_ON_OUTLINE.values()]) for o in outlines]
    reference = shared_data / "knees" / "landmarks.csv"
    figures = evaluate(write_points(tmp_path / "p.csv", knees), reference, split="test").summary["landmarks"]
    assert (figures["knees"], round(figures["mean_mm"]["value"], 2)) == (143, 0.60)
    scores = [round(figures[f"corner_score_{limit}_mm_percent"]["value"], 1) for limit in (1, 1.5, 2, 2.5)]
    assert scores == [74.8, 89.2, 95.5, 97.6]
