import sys

import pytest
from files.sample_files import STORAGE, ramp, write_dicom
from PIL import Image

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.options import ImageOptions
from KneeLandmarksLib.files.inputs import Input, find_inputs


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(ramp(8)).save(path, "PNG")
    return path


def names(inputs, root):
    return [each.path.relative_to(root).as_posix() for each in inputs]


def test_a_folder_is_searched_by_content_in_natural_order(tmp_path):
    for name in ("b/IM_10", "b/IM_2", "a/001", "膝.txt"):
        write_dicom(tmp_path / name)
    picture(tmp_path / "a" / "scan")
    write_dicom(tmp_path / "DICOMDIR", SOPClassUID="1.2.840.10008.1.3.10", PixelData=None)
    write_dicom(tmp_path / "b" / "IM_3", SOPClassUID=STORAGE + "88.67", PixelData=None)
    for name in ("a/001.xml", "README", "._a.png", "Thumbs.db", "list.csv"):
        (tmp_path / name).write_text("<stray/>" * 50)
    assert names(find_inputs([tmp_path]), tmp_path) == ["膝.txt", "a/001", "a/scan", "b/IM_2", "b/IM_10"]


def test_damaged_images_are_kept_for_their_error_row(tmp_path):
    (tmp_path / "IM_0001").write_bytes(b"")
    (tmp_path / "a.DCM").write_bytes(b"\0" * 500)
    (tmp_path / "cut").write_bytes(write_dicom(tmp_path / "cut").read_bytes()[:140])
    assert names(find_inputs([tmp_path]), tmp_path) == ["a.DCM", "cut", "IM_0001"]


def test_results_are_not_taken_as_input(tmp_path):
    for name in (
        "a.png",
        "old/overlays/a.jpg",
        "old/evaluation/cumulative_error.png",
        "new/x.png",
        "mine/overlays/b.png",
    ):
        picture(tmp_path / name)
    for name in ("old/knees.csv", "old/evaluation/evaluation.json"):
        (tmp_path / name).touch()
    assert names(find_inputs([tmp_path], exclude=[tmp_path / "new"]), tmp_path) == ["a.png", "mine/overlays/b.png"]


def test_images_beside_their_results_are_still_found(tmp_path):
    for name in ("a.png", "visit/b.png", "overlays/a.jpg"):
        picture(tmp_path / name)
    (tmp_path / "knees.csv").touch()
    assert names(find_inputs([tmp_path], exclude=[tmp_path]), tmp_path) == ["a.png", "visit/b.png"]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege on Windows")
def test_links_give_no_duplicate_and_no_loop(tmp_path):
    (tmp_path / "b.png").symlink_to(picture(tmp_path / "a.png"))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    assert names(find_inputs([tmp_path, tmp_path / "a.png"]), tmp_path) == ["a.png", "gone.png"]


def test_a_manifest_carries_its_columns(tmp_path):
    picture(tmp_path / "x" / "a.png")
    (tmp_path / "m.csv").write_text("Image;Spacing (mm);SIDE;Subject;Visit\nx\\a.png;0,15 mm;L;007;=1\ngone.png;;;;\n")
    expected = [
        Input(tmp_path / "x" / "a.png", ImageOptions(0.15, "left"), "007", {"subject": "007", "Visit": "=1"}),
        Input(tmp_path / "gone.png", columns={"subject": "", "Visit": ""}),
    ]
    assert find_inputs([tmp_path / "m.csv"]) == expected
    assert find_inputs([tmp_path / "x", tmp_path / "m.csv"]) == expected


def test_a_film_listed_for_each_side_is_one_input(tmp_path):
    (tmp_path / "m.csv").write_text("image,side,subject\na.png,left,1\na.png,right,1\na.png,left,1\n")
    assert find_inputs([tmp_path / "m.csv"]) == [Input(tmp_path / "a.png", ImageOptions(), "1", {"subject": "1"})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,side\na.png,1\n", "line 2: side '1' is not a side"),
        ("image,spacing_mm\na.png,0\n", "line 2: spacing_mm must be above zero"),
        ("image,subject\n,7\n", "line 2: image is empty"),
        ("image,spacing_mm\na.png,0.1\n./a.png,0.2\n", "a.png again with other values"),
        ("image,side,kl\na.png,left,1\na.png,left,3\n", "a.png again with other values"),
        ("image,side,subject\na.png,left,1\na.png,right,3\n", "a.png again with other values"),
    ],
)
def test_faults_in_a_manifest(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        find_inputs([tmp_path / "m.csv"])


def test_a_named_file_is_taken_by_its_content(tmp_path):
    (tmp_path / "list").write_text("image\na.png\n")
    (tmp_path / "notes.xml").write_text("<a/>")
    found = find_inputs([write_dicom(tmp_path / "b.txt"), tmp_path / "list", tmp_path / "notes.xml"])
    assert names(found, tmp_path) == ["b.txt", "a.png", "notes.xml"]
    with pytest.raises(InputError, match="does not exist"):
        find_inputs([tmp_path / "typo"])


def test_the_columns_that_training_reads_have_one_spelling(tmp_path):
    (tmp_path / "m.csv").write_text("Image,Split,INVERTED,Knees,Site\na.png,test,1,2,A\n")
    assert find_inputs([tmp_path / "m.csv"])[0].columns == {"split": "test", "inverted": "1", "knees": "2", "Site": "A"}
