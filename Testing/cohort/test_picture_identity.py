"""A result belongs to all the pixels of its picture, also in folders that stored a digest of only some."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pydicom
import pytest
from cohort.support import RIGHT, drag, rows
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.radiograph import pixel_digest, same_picture, sampled_digest
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.results.folder import ResultsFolder


def twin(source, path, *, shift=0):
    """Another picture with the same every eighth row."""
    header = pydicom.dcmread(source)
    pixels = np.roll(header.pixel_array, shift, axis=0)
    pixels[1, 1] += 1
    pixels[::8] = header.pixel_array[::8]
    header.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    header.save_as(path)


def rename_patient(source, path):
    header = pydicom.dcmread(source)
    header.PatientName = "Another^Spelling"
    header.save_as(path)


def accepted(sample, *, sampled):
    """A folder whose right knee is accepted. With `sampled`, it holds the digests of format 2."""
    out = sample.parent.with_name("out")
    detect_cohort(sample, out, jobs=1)
    with Review(out, reviewer="AB") as review:
        review.accept(RIGHT)
    if sampled:
        picture = read_radiograph(sample).picture
        with closing(sqlite3.connect(out / "results.sqlite")) as database, database:
            columns = ", ".join(f"{name} = replace({name}, ?1, ?2)" for name in ("listing", "picture", "record"))
            database.execute(f"UPDATE images SET {columns}", (picture, sampled_digest(picture)))
            database.execute("""UPDATE images SET listing = replace(listing, '"software":"', '"software":"old ')""")
        shutil.rmtree(out / "markups")
        with Review(out) as review:
            review.write_tables()
    return out


def verdicts(out):
    return [(row["image"].rpartition("/")[2], row["side"]) for row in rows(out) if row["review"]]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 16), st.integers(0, 10), st.sampled_from(["u1", "u2", ">i2", "f4"]))
def test_every_pixel_counts_and_the_layout_in_memory_does_not(row, column, dtype):
    pixels = np.arange(17 * 11).reshape(17, 11).astype(dtype)
    other = pixels.copy()
    other[row, column] += 1
    assert pixel_digest(np.asfortranarray(pixels)) == pixel_digest(pixels)
    assert not same_picture(pixel_digest(other), pixel_digest(pixels))


def test_the_digest_of_format_2_is_recognised():
    picture = pixel_digest(np.arange(187, dtype=np.uint8).reshape(17, 11))
    assert same_picture("11x17-f0c3e94b", picture) and same_picture(picture, "11x17-f0c3e94b")
    assert not same_picture("", picture) and not same_picture("11x17-00000000", picture)


@pytest.mark.parametrize("sampled", [False, True])
def test_an_unread_twin_inherits_nothing_and_a_true_copy_all(sample, sampled):
    out = accepted(sample, sampled=sampled)
    twin(sample, sample.with_name("a_twin.dcm"))
    rename_patient(sample, sample.with_name("b_copy.dcm"))
    detect_cohort(sample.parent, out, jobs=1)
    assert verdicts(out) == [("b_copy.dcm", "right"), ("sample.dcm", "right")]


@pytest.mark.parametrize(("sampled", "shift"), [(False, 0), (True, 40)])
def test_a_twin_in_the_films_place_inherits_nothing(sample, sampled, shift):
    out = accepted(sample, sampled=sampled)
    twin(sample, sample, shift=shift)
    detect_cohort(sample.parent, out, jobs=1)
    assert verdicts(out) == []


@pytest.mark.parametrize("name", ["sample.dcm", "moved.dcm"])
def test_a_sampled_digest_finds_its_picture_under_another_header(sample, name):
    out = accepted(sample, sampled=True)
    with Review(out) as review:
        assert review.radiograph(RIGHT).pixels.size
    drag(out / "markups" / "sample.mrk.json", node=-1)
    rename_patient(sample.rename(sample.with_name(name)), sample.with_name(name))
    detect_cohort(sample.parent, out, jobs=1)
    assert [(row["review"], row["edited_by"]) for row in rows(out)] == [("accepted", ""), ("", "markups file")]
    with ResultsFolder(out) as folder:
        assert [each.picture for each in folder.store.listings()] == [read_radiograph(sample.with_name(name)).picture]
