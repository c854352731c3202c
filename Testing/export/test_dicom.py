import re
import shutil

import numpy as np
import pydicom
import pytest
from cohort.support import rows
from export.dicom_tools import dciodvfy, orthanc, pixelmed, read_with_dcmtk
from PIL import Image
from pydicom import uid

from KneeLandmarksLib import InputError, bundled
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations import known_columns
from KneeLandmarksLib.export.dicom import DicomExporter
from KneeLandmarksLib.export.folder import export_folder
from KneeLandmarksLib.files.headers import read_header
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.measurement.measure import measuring_lines_px
from KneeLandmarksLib.study.views import Kind, classify

pytest.importorskip("highdicom")
READER, PATIENT = "Zoë O'Neill", "Müller^Jörg"
FILMS = ("compressed", "mirrored", "monochrome1", "oblong")


def make_film(folder, name):
    """The sample's right knee, stored in one of the ways that `FILMS` names."""
    film = pydicom.dcmread(bundled.SAMPLE)
    pixels = film.pixel_array[:, :560]
    film.SpecificCharacterSet, film.PatientName, film.PatientID = "ISO_IR 100", PATIENT, name
    film.StudyDate, film.StudyTime, film.StudyID, film.IssuerOfPatientID = "20200304", "1015", "7", "General"
    film.StudyInstanceUID, film.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    if name == "mirrored":
        pixels, film.PatientOrientation = pixels[:, ::-1], ["R", "F"]
    elif name == "oblong":
        pixels, film.ImagerPixelSpacing = (pixels[::2] + pixels[1::2]) // 2, [0.6, 0.3]
    is_inverted = name == "monochrome1"
    film.set_pixel_data(4095 - pixels if is_inverted else pixels.copy(), f"MONOCHROME{2 - is_inverted}", 12)
    if name == "compressed":
        film.compress(uid.JPEG2000Lossless)
    film.save_as(folder / f"{name}.dcm")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """`films/`, their `results/` with the first film reviewed, and the export in `out/`."""
    root = tmp_path_factory.mktemp("dicom")
    (root / "films").mkdir()
    for name in FILMS:
        make_film(root / "films", name)
    Image.fromarray(pydicom.dcmread(bundled.SAMPLE).pixel_array[:, 560:]).save(root / "films" / "picture.png")
    detect_cohort(root / "films", root / "results", jobs=1)
    with Review(root / "results", reviewer=READER) as review:
        review.reject((1, 1), compartment="lateral")
        review.accept((1, 1), compartment="medial")
        review.set_grade((1, 1), 3)
        # So far off that the alignment is in doubt.
        review.place_part((1, 1), "hip", (280.0, 5.0))
    assert main(["export", "dicom", str(root / "results"), "--out", str(root / "out"), "--jobs", "1"]) == 0
    return root


def table_row(root, name):
    return next(row for row in rows(root / "results") if row["image"].endswith(f"{name}.dcm"))


def texts(dataset):
    return " ".join(str(each.value) for each in dataset.iterall() if each.VR != "SQ")


def numbers(report):
    """Each number of DCMTK's XML by its code."""
    return {each.findtext("concept/value"): each for each in report.iter("num")}


def test_each_dicom_film_gets_a_report_and_an_overlay_of_its_patient_and_study(exported):
    files = sorted((exported / "out").glob("*.dcm"))
    assert [file.name for file in files] == [f"{name}.{end}.dcm" for name in FILMS for end in ("1.overlay", "report")]
    (left_out,) = rows(exported / "out", "dicom_left_out.csv")
    assert left_out["image"].endswith("picture.png") and "not DICOM" in left_out["reason"]
    for file in files:
        made, film = pydicom.dcmread(file), pydicom.dcmread(exported / "films" / f"{file.name.split('.')[0]}.dcm")
        for keyword in ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "StudyDate"):
            assert made[keyword].value == film[keyword].value
        assert (made.PatientName, made.ContentQualification) == (PATIENT, "RESEARCH")
        assert "Research use only" in made.SeriesDescription and file.stat().st_mode & 0o077 == 0
        referred = [each.value for each in made.iterall() if re.fullmatch("ReferencedSOP.*UID", each.keyword)]
        assert set(referred) == {film.SOPClassUID, film.SOPInstanceUID}
        assert table_row(exported, film.PatientID)["model"].encode() in file.read_bytes()


def test_doubted_values_are_marked_and_rejected_ones_absent(exported):
    report = pydicom.dcmread(exported / "out" / "compressed.report.dcm")
    groups = {each.ContentSequence[0].TextValue: texts(each) for each in report.ContentSequence[-1].ContentSequence}
    titles = ["Landmarks", "Medial widths", "Kellgren-Lawrence grade", "Alignment (IN DOUBT)"]
    assert sorted(groups) == sorted(f"Knee 1, right: {title}" for title in titles)
    for title, text in groups.items():
        assert ("In doubt: needs review" in text) == ("out_of_proportion" in text) == ("DOUBT" in title)
        assert (READER in text) == ("Landmarks" not in title)
    assert "jsw_x250" in texts(report) and "jsw_x800" not in texts(report)

    captures = [pydicom.dcmread(exported / "out" / f"{name}.1.overlay.dcm") for name in FILMS[:2]]
    assert f"grade 3: ok; given by {READER}" in captures[0].ImageComments
    assert "Alignment: IN DOUBT (out of proportion" in captures[0].ImageComments
    # The lines and the values of the two minima have this colour: one is left, where the other film has both.
    spans = [np.ptp(np.nonzero((each.pixel_array == (0xFF, 0x5F, 0xA2)).all(axis=2))[1]) for each in captures]
    assert spans[0] < 200 < 400 < spans[1]


def test_uids_follow_the_result(exported, tmp_path):
    def uids(folder):
        made = (pydicom.dcmread(file, stop_before_pixels=True) for file in sorted(folder.glob("*.dcm")))
        return [(each.SOPInstanceUID, each.SeriesInstanceUID) for each in made]

    results = shutil.copytree(exported / "results", exported / "results_again")
    with Review(results, reviewer=READER) as review:
        review.set_grade((4, 1), 4)
        review.comment((3, 1), "A comment is no change of the result.")
    export_folder(DicomExporter(), results, tmp_path, jobs=1)
    before, after = uids(exported / "out"), uids(tmp_path)
    assert before[:6] == after[:6] and len(set(np.ravel(before + after))) == 20


def test_an_overlay_that_comes_back_from_the_archive_is_not_taken_for_a_film(exported):
    overlay = exported / "out" / "oblong.1.overlay.dcm"
    assert classify(read_header(overlay)).kind is Kind.DOCUMENT
    with pytest.raises(InputError, match="no radiograph"):
        read_radiograph(overlay)


def test_dciodvfy_finds_no_error(exported):
    for file in (exported / "out").glob("*.dcm"):
        said = dciodvfy(file)
        assert ("SCImage" if "overlay" in file.name else "ComprehensiveSR") in said
        assert [line for line in said if line.startswith("Error")] == []


def test_pixelmed_finds_no_error(exported):
    said = pixelmed(exported / "out" / "compressed.report.dcm")
    assert {"Found Root Template TID_1500 (MeasurementReport)", "IOD validation complete"} <= set(said)
    assert [line for line in said if line.startswith("Error")] == []


def test_an_archive_files_them_with_the_film_and_dcmtk_reads_the_tables_values(exported, tmp_path):
    with orthanc(tmp_path / "archive") as ask:
        for name in FILMS:
            film = ask("instances", (exported / "films" / f"{name}.dcm").read_bytes())
            stored = [ask("instances", file.read_bytes()) for file in sorted((exported / "out").glob(f"{name}.*.dcm"))]
            assert [(each["Status"], each["ParentStudy"]) for each in stored] == [("Success", film["ParentStudy"])] * 2
            assert ask(f"instances/{stored[0]['ID']}/preview").startswith(b"\x89PNG")
            (tmp_path / name).write_bytes(ask(f"instances/{stored[1]['ID']}/file"))
        assert len(ask("patients")) == len(ask("studies")) == len(FILMS)

    lines = {}
    for name in FILMS:
        row, found = table_row(exported, name), numbers(read_with_dcmtk(tmp_path / name))
        in_table = {column: float(row[column]) for column in known_columns() if row.get(column)}
        assert {code: float(each.findtext("value")) for code, each in found.items()} == in_table
        data = found["jsw_x250_mm"].findtext("scoord/data")
        lines[name] = np.array([point.split("/") for point in data.split(",")], float)
        size_mm = float(row["spacing_x_mm"]), float(row["spacing_y_mm"])
        assert np.linalg.norm(np.diff(lines[name], axis=0) * size_mm) == pytest.approx(
            in_table["jsw_x250_mm"], abs=2e-3
        )
    # Counted from the corner, a mirror and a halving move points without any half pixel.
    assert lines["mirrored"] * (-1, 1) + (560, 0) == pytest.approx(lines["monochrome1"], abs=0.3)
    assert lines["oblong"] * (1, 2) == pytest.approx(lines["monochrome1"], abs=0.8)
    with Review(exported / "results") as review:
        assert lines["oblong"] - 0.5 == pytest.approx(
            measuring_lines_px(review.load((4, 1)).knee)["jsw_x250"], abs=1e-3
        )
