"""A result belongs to a picture, and not to a path."""

import shutil

import numpy as np
import pydicom
import pytest
from cohort.support import RIGHT, rows

from KneeLandmarksLib import InputError
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort


def save_as(source, target, *, shift_px=0, **tags):
    header = pydicom.dcmread(source)
    header.update(tags)
    if shift_px:
        header.set_pixel_data(np.roll(header.pixel_array, shift_px, axis=0), "MONOCHROME2", 12)
    target.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(target)


def facts(out):
    return [(row["image"], row["review"], row.get("subject", ""), row["spacing_source"][:4]) for row in rows(out)]


@pytest.fixture
def reviewed(sample, tmp_path):
    """Results from a manifest with a subject and a pixel size, in which the right knee is rejected."""
    (tmp_path / "list.csv").write_text("image,subject,spacing_mm\nfilms/sample.dcm,S1,0.31\n")
    detect_cohort(tmp_path / "list.csv", tmp_path / "out", jobs=1)
    with Review(tmp_path / "out") as review:
        review.reject(RIGHT)
    return tmp_path / "out"


@pytest.mark.parametrize("new_header", [False, True])
def test_a_renamed_folder_keeps_its_rows_reviews_and_manifest(reviewed, tmp_path, new_header):
    renamed = (tmp_path / "films").rename(tmp_path / "site")
    if new_header:
        save_as(renamed / "sample.dcm", renamed / "sample.dcm", PatientID="another pseudonym")
    assert detect_cohort(renamed, reviewed, jobs=1).reused == (not new_header)
    assert facts(reviewed) == [("../site/sample.dcm", verdict, "S1", "user") for verdict in ("rejected", "")]
    assert len(list((reviewed / "markups").iterdir())) == 1


def test_files_that_swap_names_take_their_reviews_along(reviewed, sample, tmp_path):
    other = sample.with_name("other.dcm")
    save_as(sample, other, shift_px=9)
    detect_cohort(sample.parent, reviewed, jobs=1)
    first = sample.rename(tmp_path / "waiting")
    other.rename(sample)
    first.rename(other)
    detect_cohort(sample.parent, reviewed, jobs=1)
    assert [fact[:3] for fact in facts(reviewed)[::2]] == [
        ("../films/other.dcm", "rejected", "S1"),
        ("../films/sample.dcm", "", ""),
    ]


@pytest.mark.parametrize("first_site_is_gone", [False, True])
def test_results_moved_beside_another_sites_film_do_not_pass_to_it(reviewed, sample, tmp_path, first_site_is_gone):
    other = tmp_path / "second" / "films" / "sample.dcm"
    save_as(sample, other, shift_px=9)
    moved = reviewed.rename(tmp_path / "second" / "out")
    if first_site_is_gone:
        shutil.rmtree(sample.parent)
    measure_saved(moved, moved)
    assert {row["image"] for row in rows(moved)} == {"../../films/sample.dcm"}
    detect_cohort(other.parent, moved, jobs=1)
    assert facts(moved)[::2] == [
        ("../../films/sample.dcm", "rejected", "S1", "user"),
        ("../films/sample.dcm", "", "", "Imag"),
    ]


def test_another_picture_at_the_same_path_gets_nothing_and_the_first_can_come_back(reviewed, sample, tmp_path):
    first = sample.rename(tmp_path / "first.dcm")
    save_as(first, sample, shift_px=9)
    measure_saved(reviewed, reviewed)
    assert {row["image"] for row in rows(reviewed)} == {"sample"}
    with Review(reviewed) as review, pytest.raises(InputError, match="has changed"):
        review.radiograph(RIGHT)
    detect_cohort(sample.parent, reviewed, jobs=1)
    assert facts(reviewed) == [("../films/sample.dcm", "", "", "Imag")] * 2
    detect_cohort(first, reviewed, jobs=1)
    assert facts(reviewed)[2][:2] == ("../first.dcm", "rejected")


def test_a_damaged_file_that_was_renamed_has_one_error_row(sample, tmp_path):
    sample.write_bytes(sample.read_bytes()[:5000])
    detect_cohort(sample.parent, tmp_path / "out", jobs=1)
    detect_cohort(sample.parent.rename(tmp_path / "site"), tmp_path / "out", jobs=1)
    assert [(row["image"], row["status"]) for row in rows(tmp_path / "out")] == [("../site/sample.dcm", "error")]


def test_copies_of_a_picture_keep_their_own_reviews_and_comments_under_new_headers(sample, tmp_path):
    shutil.copyfile(sample, sample.with_name("second.dcm"))
    detect_cohort(sample.parent, tmp_path / "out", jobs=1)
    with Review(tmp_path / "out") as review:
        review.reject(RIGHT)
        review.comment((2, 1), "the copy to use")
    for name in ("sample.dcm", "second.dcm"):
        save_as(sample.with_name(name), tmp_path / "site" / name, PatientID="another pseudonym")
    shutil.rmtree(sample.parent)
    detect_cohort(tmp_path / "site", tmp_path / "out", jobs=1)
    found = [(row["review"], row["comment"]) for row in rows(tmp_path / "out")[::2]]
    assert found == [("rejected", ""), ("", "the copy to use")]
