"""A study outlives withdrawals, corrections, moves and further copies of its export."""

import csv
import io
import shutil

import numpy as np
import pydicom
import pytest
from PIL import Image
from study.exports import knee_film
from study.planted import table

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.withdrawal import withdraw

NAMES = {"H4711": "Oxenbridge^Ada", "H4712": "Quillfeather^Bo", "H4713": "Tamworth^Cy"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    for number, (patient, name) in enumerate(NAMES.items()):
        for visit, day in enumerate(("20200302", "20210302")):
            film = root / "export" / patient / str(visit)
            knee_film(film, 2 * number + visit, PatientID=patient, PatientName=name, StudyDate=day)
    (root / "arms.csv").write_text("subject,arm,bmi\nH4711,drug,31.25\nH4712,placebo,27.5\nH4713,drug,22.5\n")
    run_study([root / "export", root / "arms.csv"], root / "out", visits_months=[0, 12], jobs=1)
    return root


@pytest.fixture
def root(made, tmp_path):
    """The study with its export and key, moved to a place of its own."""
    return shutil.copytree(made, tmp_path / "moved")


def codes(root, patient):
    """A patient's code, and their files'."""
    own = [row for row in table(root / "out.key.csv") if row["patient_id"] == patient]
    return own[0]["subject"], [row["image"] for row in sorted(own, key=lambda row: row["date"])]


def holding(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if any(text.encode() in path.read_bytes() + bytes(path) for text in texts)]


def accept(root, code, **options):
    with Review(root / "out", reviewer="AB") as review:
        (key,) = [item.key for item in review.items() if item.name == code]
        review.accept(key, **options)
        return key, review.take_notices()


def edit_key(root, keep):
    rows = table(root / "out.key.csv")
    with (root / "out.key.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(filter(keep, rows))


def test_a_withdrawn_patient_leaves_no_trace_and_stays_out(root, capsys):
    (subject, files), before = codes(root, "H4711"), table(root / "out" / "study.csv")
    accept(root, files[0], comment="faint margin")
    with ResultsFolder(root / "out") as folder:
        pictures = [each.picture for each in folder.store.listings() if each.name in files]
    assert main(["withdraw", str(root / "out"), "h4711", "H9"]) == 2
    assert holding(root / "out", subject)
    assert main(["withdraw", str(root / "out"), "h4711"]) == 0
    assert not holding(root / "out", subject, *files, *pictures, "faint margin")
    key = (root / "out.key.csv").read_text().lower()
    assert not any(text in key for text in ("h4711", "oxenbridge", "31.25"))
    knee_film(root / "export" / "later", 7, PatientID="H4711", PatientName="Oxenbridge^Ada^M", StudyDate="20220302")
    knee_film(root / "export" / "new", 8, PatientID="H4714")
    assert "withdrawn patients, which were left out: 3." in " ".join(run_study(root / "export", root / "out").notices)
    assert codes(root, "H4714") == ("subject_0004", ["file_00007"])
    assert table(root / "out" / "study.csv")[:8] == [row for row in before if row["subject"] != subject]


@pytest.mark.parametrize("subject", ["subject_0001", "subject_0003"])
def test_deleting_a_patients_rows_from_the_key_withdraws_them_and_nobody_else(root, subject):
    before = [row for row in table(root / "out" / "study.csv") if row["subject"] != subject]
    edit_key(root, lambda row: row["subject"] != subject)
    knee_film(root / "export" / "new", 8, PatientID="H4714")
    run_study(root / "export", root / "out", jobs=1)
    assert codes(root, "H4714") == ("subject_0004", ["file_00007"])
    assert table(root / "out" / "study.csv")[:8] == before and not holding(root / "out", subject)


def test_an_older_key_or_rows_deleted_by_accident_cost_nothing(root):
    older, (subject, files) = (root / "out.key.csv").read_bytes(), codes(root, "H4711")
    run_study(knee_film(root / "export" / "new", 8, PatientID="H4714"), root / "out", jobs=1)
    accept(root, files[0])
    before = (root / "out" / "study.csv").read_bytes()
    edit_key(root, lambda row: row["subject"] != subject)
    with pytest.raises(InputError, match=f"run `withdraw` with {subject}"):
        run_study(root / "export", root / "out", jobs=1)
    (root / "out.key.csv").write_bytes(older)
    with pytest.raises(InputError, match="out of date"):
        run_study(root / "export", root / "out", jobs=1)
    assert (root / "out" / "study.csv").read_bytes() == before


def test_an_anonymous_folder_withdraws_a_patient_too(root):
    lines = [f"export/{patient}/0,{patient}" for patient in NAMES]
    (root / "films.csv").write_text("\n".join(["image,subject", *lines]))
    detect_cohort(root / "films.csv", root / "coded", anonymous=True, jobs=1)
    withdraw(root / "coded", "H4712")
    (root / "films.csv").write_text("\n".join(["image,subject", *lines, "export/H4712/1,H4712"]))
    detect_cohort(root / "films.csv", root / "coded", jobs=1)
    assert [row["subject"] for row in table(root / "coded" / "knees.csv")] == ["subject_0001", "subject_0003"]
    assert "H4712" not in (root / "coded.key.csv").read_text()


def test_a_corrected_table_reaches_patients_whose_films_are_gone_and_a_deleted_column_goes(root):
    before = table(root / "out" / "study.csv")
    shutil.rmtree(root / "export")
    (root / "arms.csv").write_text("subject,arm\nH4711,placebo\nH4712,placebo\nH4713,drug\n")
    assert run_study(root / "arms.csv", root / "out", jobs=1).exit_status == 0
    for row in before:
        del row["bmi"]
        row["arm"] = "placebo" if row["subject"] == codes(root, "H4711")[0] and row["arm"] else row["arm"]
    assert table(root / "out" / "study.csv") == before
    assert not holding(root / "out", '"bmi"', "bmi,")


@pytest.mark.parametrize("export", ["export", "elsewhere", None])
def test_a_correction_by_code_finds_its_film_after_any_move(root, made, export):
    (_, (first, second)), (_, (other, _)) = codes(root, "H4711"), codes(root, "H4712")
    key = root / "out.key.csv"
    key.write_text(key.read_text().replace(str(made), str(root / "gone")))
    (root / "export").rename(root / (export or ".unmounted"))
    (root / "fix.csv").write_text(f"image,date,spacing_mm,use\n{second},2021-03-12,,\n{first},,0.31,\n{other},,,no\n")
    summary = run_study([root / "fix.csv", *([root / export] if export == "elsewhere" else [])], root / "out", jobs=1)
    knees = {row["image"]: row for row in table(root / "out" / "knees.csv")}
    assert (summary.exit_status, len(knees), knees[second]["days"], other in knees) == (0, 5, "375", False)
    assert (knees[first]["spacing_x_mm"] == "0.31") == bool(export)
    assert any("not measured again" in notice for notice in summary.notices) != bool(export)


def recompress(path, *, lossy):
    header = pydicom.dcmread(path)
    if lossy:
        file, top = io.BytesIO(), header.pixel_array.max()
        Image.fromarray((header.pixel_array * (255 / top)).astype(np.uint8)).save(file, "JPEG", quality=90)
        header.set_pixel_data(np.asarray(Image.open(file)), "MONOCHROME2", 8)
        header.LossyImageCompression = "01"
    else:
        header.compress(pydicom.uid.RLELossless)
    header.save_as(path)


@pytest.mark.parametrize("lossy", [False, True])
def test_a_recompressed_copy_of_the_export_counts_once(root, lossy):
    key, _ = accept(root, codes(root, "H4711")[1][0])
    names = ("study.csv", "knees.csv", "readings.csv", "repeats.csv")
    before = [table(root / "out" / name) for name in names]
    for path in shutil.copytree(root / "export" / "H4711", root / "copy").iterdir():
        recompress(path, lossy=lossy)
    for _ in range(2):
        summary = run_study([root / "export", root / "copy"], root / "out", jobs=1)
        assert [table(root / "out" / name) for name in names] == before
    assert summary.reused == 8
    assert [row["reason"] for row in table(root / "out" / "inventory.csv")].count("duplicate") == 2
    assert len(list(root.glob("out/markups/*"))) == len(list(root.glob("out/overlays/*"))) == 6
    shutil.rmtree(root / "export")
    with Review(root / "out") as review:
        assert len(review.items()) == 6 and not review.empty_films()
        assert lossy or review.radiograph(key).pixels.size


def test_a_copy_takes_over_when_its_original_is_left_out(root):
    first = codes(root, "H4711")[1][0]
    recompress(shutil.copyfile(root / "export" / "H4711" / "0", root / "copy"), lossy=False)
    run_study(root / "copy", root / "out", jobs=1)
    (root / "fix.csv").write_text(f"image,use\n{first},no\n")
    run_study(root / "fix.csv", root / "out", jobs=1)
    (row,) = [row for row in table(root / "out" / "knees.csv") if row["image"] == "file_00007"]
    assert (root / "out" / row["overlay"]).is_file() and (root / "out" / row["markups"]).is_file()


def test_an_error_row_gives_status_1_and_goes_with_its_cause(root):
    film = root / "export" / "H4713" / "2"
    content = knee_film(film, 9, PatientID="H4713", StudyDate="20220302").read_bytes()
    film.write_bytes(content[: len(content) // 2])
    command = ["study", str(root / "films.csv"), "--out", str(root / "out"), "--jobs", "1"]
    (root / "films.csv").write_text("image,view\nexport/H4713/2,ap\nexport/H4713/l,ap\n")
    assert main(command) == 1
    assert [row["reason"] for row in table(root / "out" / "inventory.csv")].count("error") == 2
    film.write_bytes(content)
    (root / "films.csv").write_text("image,view\nexport/H4713/2,ap\nexport/H4713/1,ap\n")
    assert main(command) == 0
    reasons = [row["reason"] for row in table(root / "out" / "inventory.csv")]
    assert (len(reasons), reasons.count("error")) == (7, 0)


def test_no_comment_or_edited_table_brings_a_name_into_the_folder(root):
    first, second = codes(root, "H4711")[1]
    _, notices = accept(root, first, comment="Mrs Oxenbridge (H4711) moved")
    assert "[removed]" in notices[0]
    (root / "out.key.csv").rename(root / "away.csv")
    accept(root, second, comment="as for Tamworth")
    (root / "away.csv").rename(root / "out.key.csv")
    with (root / "out" / "study.csv").open("a") as file:
        file.write("Quillfeather\n")
    assert main(["measure", str(root / "out"), "--out", str(root / "out")]) == 0
    assert not holding(root / "out", "Oxenbridge", "H4711", "Tamworth", "Quillfeather")
    comments = {row["comment"] for row in table(root / "out" / "knees.csv")}
    assert comments == {"", "Mrs [removed] ([removed]) moved", "as for [removed]"}
    assert holding(root / "out.set_aside", "Quillfeather") == ["1_study.csv"]
