"""Sides of films that are stored turned or mirrored, in every way in which a file can say so."""

import numpy as np
import pytest
from files.sample_files import write_dicom, write_volume
from PIL import Image

from KneeLandmarksLib import Reason, bundled, detect
from KneeLandmarksLib.core.options import ImageOptions
from KneeLandmarksLib.files.images import read_metadata, read_radiograph
from KneeLandmarksLib.measurement.calibration import with_options

# By EXIF orientation: how the upright picture is stored, and the patient's directions along its rows and columns.
STORED = {
    1: (lambda p: p, "LF"),
    2: (lambda p: p[:, ::-1], "RF"),
    3: (lambda p: p[::-1, ::-1], "RH"),
    4: (lambda p: p[::-1], "LH"),
    5: (lambda p: p.T, "FL"),
    6: (lambda p: np.rot90(p, 1), "FR"),
    7: (lambda p: p.T[::-1, ::-1], "HR"),
    8: (lambda p: np.rot90(p, -1), "HL"),
}
LPS = {"L": (1, 0, 0), "R": (-1, 0, 0), "H": (0, 0, 1), "F": (0, 0, -1)}


@pytest.fixture(scope="module")
def both():
    pixels = read_radiograph(bundled.SAMPLE).pixels
    return (pixels / pixels.max() * 255).astype(np.uint8)


@pytest.fixture(scope="module")
def right(both):
    return both[:, : both.shape[1] // 2]


def write(path, upright, orientation):
    store, letters = STORED[orientation]
    pixels, axes = np.ascontiguousarray(store(upright)), [LPS[letter] for letter in letters]
    if path.name == "letters.dcm":
        return write_dicom(path, pixels, PatientOrientation=list(letters))
    if path.name == "cosines.dcm":
        return write_dicom(path, pixels, ImageOrientationPatient=[*axes[0], *axes[1]])
    if path.suffix == ".nrrd":
        return write_volume(path, pixels[None], direction=np.column_stack([*axes, np.cross(*axes)]))
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    return path


def sides(film, **options):
    return [(knee.side, *knee.reasons) for knee in detect(film, **options)]


@pytest.mark.parametrize("name", ["letters.dcm", "cosines.dcm", "a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_record_of_a_turn_or_flip_says_the_same(tmp_path, name, orientation):
    rising_downwards = np.repeat(np.arange(0, 240, 10, np.uint8), 24).reshape(24, 24)
    film = read_radiograph(write(tmp_path / name, rising_downwards, orientation))
    y, x = (round(slope.mean() / 10) for slope in np.gradient(film.pixels.astype(float)))
    assert (film.orientation.down, film.mirrored) == ((x, y), orientation in (2, 4, 5, 7))


@pytest.mark.parametrize(
    ("name", "orientation"),
    [*(("letters.dcm", each) for each in range(2, 9)), ("a.png", 6), ("a.tif", 7), ("a.nrrd", 5), ("a.nrrd", 8)],
)
def test_a_right_knee_is_surely_right_however_it_is_stored(tmp_path, right, name, orientation):
    assert sides(write(tmp_path / name, right, orientation)) == [("right",)]


@pytest.mark.parametrize(
    ("tags", "mirrored", "anatomical", "doubtful"),
    [
        ({"PatientOrientation": ["RP", "FL"]}, True, True, False),
        ({"PatientOrientation": ["r", "f"]}, True, True, False),
        ({"PatientOrientation": "R"}, True, True, False),
        ({"PatientOrientation": ["A", "F"]}, False, False, True),
        ({"PatientOrientation": ["L", "P"]}, False, False, False),
        ({"PatientOrientation": ["R", "R"]}, False, False, False),
        ({"PatientOrientation": ["R", "F"], "AnatomicalOrientationType": "QUADRUPED"}, False, False, False),
        ({"PatientOrientation": "", "ImageOrientationPatient": [-1, 0, 0, 0, 0, -1]}, True, True, False),
        ({"PatientOrientation": ["R", "F"], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}, True, True, False),
        ({"PatientOrientation": ["R", "F"], "ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, True, True, True),
        ({"ImageOrientationPatient": [0] * 6}, False, False, False),
        ({"FieldOfViewHorizontalFlip": "YES", "FieldOfViewRotation": 90, "ViewPosition": "PA"}, False, False, False),
        ({"ImageHorizontalFlip": "Y"}, False, False, True),
    ],
)
def test_odd_headers(tmp_path, tags, mirrored, anatomical, doubtful):
    found = read_metadata(write_dicom(tmp_path / "a.dcm", **tags))
    assert (found.mirrored, found.orientation.anatomical, found.orientation.doubtful) == (
        mirrored,
        anatomical,
        doubtful,
    )


def test_a_mirrored_bilateral_film_has_the_left_knee_first(tmp_path, both):
    assert sides(write(tmp_path / "letters.dcm", both, 2)) == [("left",), ("right",)]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PatientOrientation": ["R", "F"], "Laterality": "R"}, ("right", Reason.SIDE_CONFLICT)),
        ({"PatientOrientation": ["R", "H"], "Laterality": "R"}, ("right", Reason.SIDE_CONFLICT)),
        ({"PatientOrientation": ["L", "H"]}, ("left", Reason.SIDE_CONFLICT)),
        ({"PatientOrientation": ["P", "F"]}, ("right", Reason.DOUBTFUL_SIDE)),
    ],
)
def test_a_header_that_the_upright_right_knee_contradicts_needs_review(tmp_path, right, tags, expected):
    assert sides(write_dicom(tmp_path / "a.dcm", right, **tags)) == [expected]


def test_knees_that_cannot_lie_as_the_header_implies_need_review(tmp_path, right):
    path = write(tmp_path / "letters.dcm", np.hstack([right[:, ::-1], right]), 1)
    assert [knee.status for knee in detect(path)] == ["review", "review"]


@pytest.mark.parametrize(
    ("name", "said", "mirrored"),
    [("letters.dcm", True, True), ("letters.dcm", False, False), ("a.png", True, False), ("a.nrrd", False, True)],
)
def test_the_user_s_word_replaces_a_header_s_and_adds_to_a_viewer_s_flip(tmp_path, right, name, said, mirrored):
    options = ImageOptions(mirrored=said)
    once = with_options(read_radiograph(write(tmp_path / name, right, 2)), options)
    assert once.mirrored == with_options(once, options).mirrored == mirrored
    assert sides(once) == [("right" if mirrored else "left",)]
