import json

import numpy as np
import pytest
from files.sample_files import knee_px
from files.sample_labels import LEFT, POINTS, RIGHT, as_shown, coco, labelme, picture, saved, via
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.files.label_checks import check_labels, with_sides
from KneeLandmarksLib.files.label_frames import VIA, ToolWindow, clicked_to_stored
from KneeLandmarksLib.files.labels import is_markups, read_labels
from KneeLandmarksLib.files.metadata import Metadata
from KneeLandmarksLib.files.tables import write_table


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 8), st.tuples(st.integers(1, 30), st.integers(1, 30)), st.integers(0, 900))
def test_a_click_lands_on_the_pixel_that_was_shown_there(orientation, size, index):
    point = index % size[0], index // size[0] % size[1]
    shown, _ = as_shown({"p": point}, orientation, size)
    metadata = Metadata("JPEG", size[::-1], exif_orientation=orientation)
    assert clicked_to_stored(np.array([shown["p"]]), ToolWindow(VIA), metadata, "").tolist() == [list(point)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_tool_s_frame(tmp_path, orientation):
    picture(tmp_path / "a.jpg", orientation)
    shown, size = as_shown(POINTS, orientation)
    rows = [
        ("a.jpg", json.dumps(r["shape_attributes"]), json.dumps(r["region_attributes"]))
        for r in via("", shown)["123"]["regions"]
    ]
    write_table(tmp_path / "via.csv", ["filename", "region_shape_attributes", "region_attributes"], rows)
    write_table(
        tmp_path / "ours.csv", ["image", "landmark", "x_px", "y_px"], [("a.jpg", n, *p) for n, p in POINTS.items()]
    )
    (tmp_path / "dlc.csv").write_text("bodyparts,a,a,b,b,c,c\ncoords,x,y,x,y,x,y\na.jpg,3,5,40,9,20,44\n")
    saved(tmp_path / "via.json", via("a.jpg", shown))
    saved(tmp_path / "labelme.json", labelme("a.jpg", shown, size))
    for name in ("via.csv", "ours.csv", "dlc.csv", "via.json", "labelme.json"):
        assert read_labels(tmp_path / name)[0].points_px == POINTS, name
    for document in (coco("a.jpg", shown, size), coco("a.jpg", POINTS)):
        if orientation in (2, 3, 4):
            with pytest.raises(InputError, match=r"a\.jpg has an EXIF orientation tag .* nothing tells whether"):
                read_labels(saved(tmp_path / "coco.json", document))
        else:
            assert read_labels(saved(tmp_path / "coco.json", document))[0].points_px == POINTS


def test_sizes_and_points_that_contradict_the_image(tmp_path):
    picture(tmp_path / "a.jpg", 6)
    with pytest.raises(InputError, match="labelled at 32 x 24 pixels, but has 64 x 48"):
        read_labels(saved(tmp_path / "a.json", labelme("a.jpg", POINTS, (32, 24))))
    with pytest.raises(InputError, match="VIA shows it turned, but the points do not fit"):
        read_labels(saved(tmp_path / "a.json", via("a.jpg", {"p": (60, 2)})))
    (tmp_path / "a.pts").write_text("n_points: 1\n{\n2 60\n}")
    assert read_labels(tmp_path / "a.pts")[0].points_px == {"P1": (60, 45)}
    (tmp_path / "a.pts").write_text("n_points: 1\n{\n2 6\n}")
    with pytest.raises(InputError, match="whether BoneFinder obeyed"):
        read_labels(tmp_path / "a.pts")


def test_a_folder_with_every_kind_of_json(tmp_path):
    images = [picture(tmp_path / name) for name in ("images/train/a.png", "b.png", "films/c.png")]
    saved(tmp_path / "annotations/keypoints_train.json", coco("a.png", LEFT | {"T4": None}, category="Left knee"))
    both = {f"R_{name}": point for name, point in RIGHT.items()} | {f"{n} left": point for n, point in LEFT.items()}
    saved(tmp_path / "b.json", labelme("..\\old\\b.png", both))
    export = via("films/c.png", RIGHT, Side={"R": True})
    saved(tmp_path / "export.json", export)
    saved(tmp_path / "project.json", {"_via_settings": {}, "_via_img_metadata": export})
    saved(tmp_path / "settings.json", {"annotations": [{"bbox": []}]})
    (tmp_path / "log.json").write_text("{}\n{}\n")
    assert [(each.image, each.side, len(each.points_px)) for each in read_labels(tmp_path)] == [
        (images[1], "right", 16),
        (images[1], "left", 16),
        (images[2], "right", 16),
        (images[0], "left", 15),
    ]
    assert not any(map(is_markups, tmp_path.glob("*.json")))
    assert is_markups(saved(tmp_path / "slicer.json", {"markups": []}))


def test_labelme_s_groups_flags_and_lines(tmp_path):
    document = labelme("a.png", RIGHT, group_id=0, flags={"right": True, "left": False})
    document["shapes"] += labelme("", LEFT, group_id=1, description="L")["shapes"]
    assert [(each.knee, each.side) for each in read_labels(saved(tmp_path / "a.json", document))] == [
        (1, "right"),
        (2, "left"),
    ]
    rows = {"left femur": knee_px("left")[9:], "left tibia": knee_px("left")[:9]}
    document["shapes"] = [
        {"label": k, "shape_type": "linestrip", "points": (v + 0.5).tolist()} for k, v in rows.items()
    ]
    (label,) = read_labels(saved(tmp_path / "a.json", document))
    np.testing.assert_allclose([label.points_px[name] for name in KNEE_LANDMARKS], knee_px("left"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20, 44, 2", "20, 44", "8 numbers for 3 keypoints"),
        ('"image_id": 7', '"image_id": 8', "not listed"),
        ("file_name", "name", "lacks 'file_name'"),
        ("40, 9", "NaN, 9", "no place in an image"),
        ("]}]}", "", "not valid JSON"),
        ("annotations", "notes", "no file of labels that we know"),
    ],
)
def test_faults_in_json(tmp_path, old, new, message):
    (tmp_path / "a.json").write_text(json.dumps(coco("a.png", POINTS)).replace(old, new))
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "a.json")


def test_one_file_never_stands_for_two_visits(tmp_path):
    picture(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"only .* is there"):
        read_labels(saved(tmp_path / "via.json", via("v00/a.png", POINTS) | via("v48/a.png", POINTS)))


def test_images_csv_gives_the_side_the_pixel_size_and_the_mirroring(tmp_path):
    picture(tmp_path / "a.png")
    path = saved(tmp_path / "a.json", coco("a.png", LEFT))
    for mirrored, faults in (("no", 2), ("yes", 0)):
        (tmp_path / "images.csv").write_text(f"image,side,Mirrored,pixel_spacing_mm\na.png,R,{mirrored},0.2\n")
        (label,) = read_labels(path)
        assert (label.side, label.options.spacing_mm, len(check_labels([label]))) == ("right", 0.2, faults)


@pytest.mark.parametrize(("mirrored", "side"), [("", "right"), ("no", "right"), ("yes", "left")])
def test_a_table_s_mirroring_is_that_of_the_picture_as_shown(tmp_path, mirrored, side):
    picture(tmp_path / "a.jpg", 2)
    (tmp_path / "images.csv").write_text(f"image,mirrored\na.jpg,{mirrored}\n")
    assert check_labels(read_labels(saved(tmp_path / "a.json", via("a.jpg", RIGHT, side=side)))) == []


def test_a_via_shape_of_unknown_kind_is_not_passed_over(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(via("a.png", POINTS)).replace('"point"', '"pt"', 1))
    with pytest.raises(InputError, match="'pt' is none of VIA's shapes"):
        read_labels(tmp_path / "a.json")


def test_the_points_order_gives_the_sides_only_if_both_occur(tmp_path):
    for name, points in (("a", RIGHT), ("b", LEFT)):
        saved(picture(tmp_path / f"{name}.png").with_suffix(".json"), labelme(f"{name}.png", points))
    labels = read_labels(tmp_path)
    assert [label.side for label in with_sides(labels)] == ["right", "left"]
    assert [label.side for label in with_sides(labels[:1])] == [None]
