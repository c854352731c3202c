"""Films after a copy has failed, or a tool has taken their meta header off."""

import random

import numpy as np
import pytest
from files.sample_files import ramp, write_dicom
from files.test_dicom_reader import compress
from PIL import Image
from pydicom import uid

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.study.inventory import take_inventory


@pytest.mark.parametrize("name", ["IM_0002", "7FA3B2C1", "DX.1.2.840.17", "IMG-0001-0002", "knee.dcm", "knee.png"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(bytes(4096), "nothing but zeros"), (b"", "is empty"), (random.Random(0).randbytes(4096), "none of these")],
    ids=["zeros", "empty", "noise"],
)
def test_a_broken_film_is_an_error_for_study_and_detect(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (entry,) = take_inventory([tmp_path]).entries
    assert (entry.unused, cause in entry.message) == ("error", True)
    (found,) = find_inputs([tmp_path])
    with pytest.raises(InputError, match=cause):
        read_radiograph(found.path)


def test_the_other_files_of_an_export_are_no_error(tmp_path):
    others = {
        "LOCKFILE": b"",
        "viewer2.exe": b"MZ\0\0",
        "disc1.iso": bytes(4096),
        "00007": b"%PDF-1.4\0",
        "v2.txt": b"",
    }
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    assert {entry.unused for entry in take_inventory([tmp_path]).entries} == {"not_a_radiograph", "archive"}


@pytest.mark.parametrize(("start", "end"), [(1024, None), (4096, None), (65536, None), (32768, 49152)])
def test_a_film_that_breaks_off_into_zeros_is_refused(tmp_path, start, end):
    content = bytearray(write_dicom(tmp_path / "1", ramp(shape=(200, 300)) + 1).read_bytes())
    content[start:end] = bytes(len(content[start:end]))
    (tmp_path / "1").write_bytes(content)
    with pytest.raises(InputError, match="breaks off into zeros"):
        read_radiograph(tmp_path / "1")


@pytest.mark.parametrize("copied", [0, 3])
def test_a_header_with_little_but_zeros_behind_it_is_no_blank_film(tmp_path, copied):
    pixels = np.zeros((200, 300), np.uint16)
    pixels[0, :copied] = 900
    with pytest.raises(InputError, match="failed copy"):
        read_radiograph(write_dicom(tmp_path / "1", pixels))


@pytest.mark.parametrize("degrees", [0, 0.5, -0.5, 2, -2, 15])
def test_a_collimated_film_is_not_taken_for_a_broken_one(tmp_path, degrees):
    field = np.asarray(Image.fromarray(np.pad(np.ones((200, 300), np.uint8), 50)).rotate(degrees))
    pixels = (ramp(shape=field.shape) + 1) * field
    np.testing.assert_array_equal(read_radiograph(write_dicom(tmp_path / "1", pixels)).pixels, pixels)


def without_meta_header(path):
    content = path.read_bytes()
    path.write_bytes(content[144 + int.from_bytes(content[140:144], "little") :])
    return path


@pytest.mark.parametrize(
    "syntax",
    [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless, uid.JPEGExtended12Bit],
    ids=lambda syntax: syntax.keyword,
)
def test_compressed_pixels_are_read_without_a_meta_header(tmp_path, syntax):
    compress(path := write_dicom(tmp_path / "1", BitsStored=12), syntax)
    whole, bare = read_radiograph(path), read_radiograph(without_meta_header(path))
    np.testing.assert_array_equal(bare.pixels, whole.pixels)
    assert bare.lossy == (syntax == uid.JPEGExtended12Bit)


def test_an_unknown_compression_without_a_meta_header_is_named(tmp_path):
    compress(path := write_dicom(tmp_path / "1", BitsStored=12), uid.JPEGLosslessSV1)
    path.write_bytes(path.read_bytes().replace(b"\xff\xd8", b"??"))
    with pytest.raises(InputError, match="transfer syntax that says how is missing"):
        read_radiograph(without_meta_header(path))
