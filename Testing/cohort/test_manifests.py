"""What a manifest says reaches the right knee, stays, and does not leak."""

import numpy as np
import pydicom
import pytest
from cohort.support import RIGHT, blank, drag, rows
from PIL import Image

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs


def run(folder, text, **options):
    (folder / "list.csv").write_text(text)
    return detect_cohort(folder / "list.csv", folder / "out", jobs=1, **options)


def cells(folder, *names):
    return [tuple(row.get(name) for name in names) for row in rows(folder / "out")]


def picture(path, pixels):
    Image.fromarray(np.ascontiguousarray(pixels, np.uint16)).save(path)


def test_a_row_that_names_a_side_describes_that_knee(sample):
    run(sample.parent, "image,side,subject,visit,kl\nsample.dcm,right,S,0,4\n")
    assert cells(sample.parent, "side", "subject", "visit", "kl") == [("right", "S", "0", "4"), ("left", "S", "0", "")]
    run(sample.parent, "image,side,subject,visit,kl\nsample.dcm,L,S,0,1\nsample.dcm,R,,0,4\n")
    assert cells(sample.parent, "side", "subject", "kl") == [("right", "S", "4"), ("left", "S", "1")]


def test_the_other_knee_shares_the_persons_id_and_the_films_split_and_never_gets_the_grade(sample):
    run(sample.parent, "image,Knee,Patient ID,split,kl\nsample.dcm,R,P1,test,4\n")
    assert cells(sample.parent, "Patient ID", "split", "kl") == [("P1", "test", "4"), ("P1", "test", "")]
    with Review(sample.parent / "out") as review:
        review.reject(RIGHT, "not a knee")
    assert cells(sample.parent, "side", "kl")[1] == ("left", "")


@pytest.mark.parametrize(
    ("column", "texts", "sides"),
    [
        *((name, "RL", {"right", "left"}) for name in ("knee", "Laterality", "Knee side", "L/R")),
        *(("knee", "11", {""}), ("index knee", "RR", {""})),
    ],
)
def test_the_side_may_have_another_heading(tmp_path, column, texts, sides):
    (tmp_path / "list.csv").write_text(f"image,{column}\n" + "".join(f"a.png,{text}\n" for text in texts))
    (found,) = find_inputs([tmp_path / "list.csv"])
    assert found.rows.keys() == sides


def test_a_knee_that_was_expected_and_not_found_gets_a_row(sample):
    header = pydicom.dcmread(sample)
    half = np.ascontiguousarray(header.pixel_array[:, : header.Columns // 2])
    picture(sample.with_name("b.png"), half)
    header.set_pixel_data(half, "MONOCHROME2", 12)
    header.ImageLaterality = "B"
    header.save_as(sample.with_name("a.dcm"))
    summary = run(sample.parent, "image,side,kl\na.dcm,,2\nb.png,right,0\nb.png,left,4\n")
    assert cells(sample.parent, "side", "status", "usable", "kl") == [
        *(("right", "ok", "1", "2"), ("left", "missing", "0", "2")),
        *(("right", "ok", "1", "0"), ("left", "missing", "0", "4")),
    ]
    assert summary.counts == {"ok": 2, "missing": 2}


def test_an_untagged_film_can_be_called_mirrored(tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png", read_radiograph(bundled.SAMPLE).pixels[:, ::-1])
    (tmp_path / "list.csv").write_text("image,Mirrored\na.png,\nb.png,no\n")
    assert (
        main(["detect", str(tmp_path / "list.csv"), "--out", str(tmp_path / "out"), "--mirrored", "--jobs", "1"]) == 0
    )
    assert [side for (side,) in cells(tmp_path, "side")] == ["left", "right", "right", "left"]
    expected = detect(bundled.SAMPLE)[1].measurements["jsw_x250_share"]
    assert float(rows(tmp_path / "out")[0]["jsw_x250_share"]) == pytest.approx(expected, abs=0.001)


def test_a_manifests_pixel_size_outlives_a_run_on_the_folder(sample):
    run(sample.parent, "image,pixel_spacing_mm\nsample.dcm,0.27\n")
    assert detect_cohort(sample.parent, sample.parent / "out", spacing_mm=0.33).reused == 1
    assert cells(sample.parent, "spacing_x_mm") == [("0.27",)] * 2


def test_edited_markups_are_measured_at_their_folders_present_calibration(study, results, tmp_path):
    drag(results / "markups" / "knee.mrk.json")
    detect_cohort(study / "films" / "a", results, magnification=1.12, jobs=1)
    for source in (results, results / "markups" / "knee.mrk.json"):
        measure_saved(source, tmp_path, magnification=1.12 if source is results else None)
        ours = [row for row in rows(tmp_path) if row["image"].endswith("knee.dcm")]
        assert [row["plateau_width_mm"] for row in ours] == [row["plateau_width_mm"] for row in rows(results)[:2]]


def test_a_tables_pixel_size_comes_before_the_option_in_measure(tmp_path):
    points = [f"{name}.png,T{n},{10 + 12.5 * n},10,{size}" for name, size in (("a", 0.7), ("b", "")) for n in (0, 8)]
    (tmp_path / "points.csv").write_text("\n".join(["image,landmark,x_px,y_px,spacing_mm", *points]))
    measure_saved(tmp_path / "points.csv", tmp_path / "out", spacing_mm=0.8)
    assert cells(tmp_path, "plateau_width_mm") == [("70.0",), ("80.0",)]


def test_anonymous_results_hold_no_id_or_date_and_forget_dropped_columns(sample):
    sample.with_name("later.dcm").write_bytes(sample.read_bytes())
    lines = ["sample.dcm,MRN884421,2021-03-17,Northgate", "later.dcm,MRN884421,2022-03-17,Northgate"]
    summary = run(sample.parent, "\n".join(["image,subject,date,site", *lines]), anonymous=True)

    def holding(*secrets):
        files = (path for path in (sample.parent / "out").rglob("*") if path.is_file())
        return [path.name for path in files if any(secret in path.read_bytes().lower() for secret in secrets)]

    assert holding(b"884421", b"2021-03", b"2022-03") == []
    assert rows(sample.parent, "out.key.csv")[0]["patient_id"] == "MRN884421"
    assert any("site" in notice for notice in summary.notices)
    assert cells(sample.parent, "subject", "date_days")[::2] == [("subject_0001", "0"), ("subject_0001", "365")]
    assert float(rows(sample.parent / "out", "change.csv")[0]["years"]) == pytest.approx(1, abs=0.01)
    run(sample.parent, "image\nsample.dcm\n")
    assert holding(b"northgate") == []
    assert not (sample.parent / "out" / "change.csv").exists()


def test_an_anonymous_subject_keeps_their_code_and_days_however_the_manifest_comes_back(tmp_path):
    for name in "abc":
        blank(tmp_path / f"{name}.png")
    text = "image,subject,date\na.png,007,2001-03-02\nb.png,007,2021-03-02\n"
    run(tmp_path, text, anonymous=True)
    first = [("subject_0001", "0"), ("subject_0001", "7305")]
    detect_cohort(tmp_path / "a.png", tmp_path / "out", jobs=1)
    assert cells(tmp_path, "subject", "date_days") == first
    run(tmp_path, text.replace("007", "7") + "c.png,07,2020-03-02\n")
    assert cells(tmp_path, "subject", "date_days") == [*first, ("subject_0002", "0")]


def test_lossy_compression_is_noted(tmp_path):
    for name in ("a.jpg", "b.png"):
        Image.new("L", (64, 64)).save(tmp_path / name)
    detect_cohort(tmp_path, tmp_path / "out", jobs=1)
    assert cells(tmp_path, "lossy_compression") == [("1",), ("0",)]
