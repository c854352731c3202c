import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from files.sample_files import full_knee, knee_px, ramp, write_dicom, write_markups
from PIL import Image

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.files.label_checks import check_labels
from KneeLandmarksLib.files.labels import Labelled, point_names, read_labels
from KneeLandmarksLib.files.tables import write_table


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(ramp(8)).save(path)
    return path


def labelled(image, points, side="right", names=KNEE_LANDMARKS):
    return Labelled(image, None, side, dict(zip(names, map(tuple, points), strict=True)), image.with_name("labels.csv"))


def pts(points):
    return f"version: 1\nn_points: {len(points)}\n{{\n" + "".join(f"{x} {y}\n" for x, y in points) + "}\n"


def test_our_table_keeps_its_order_and_leaves_out_rejected_and_unplaced(tmp_path):
    (tmp_path / "landmarks.csv").write_text(
        "image,knee,side,landmark,x_px,y_px,review\n"
        "x\\a.png,1,L,tip,1,2,\nx/a.png,1,left,base,3,4,\nx/a.png,1,left,mid,,,\n"
        "x/a.png,2,left,tip,5,6,accepted\nb.png,1,,tip,7,8,Rejected\n"
    )
    labels = read_labels(tmp_path)
    assert [(each.image, each.knee, each.side, each.points_px) for each in labels] == [
        (tmp_path / "x" / "a.png", 1, "left", {"tip": (1, 2), "base": (3, 4)}),
        (tmp_path / "x" / "a.png", 2, "left", {"tip": (5, 6)}),
    ]
    assert point_names(labels) == ("tip", "base")


def test_a_sorted_lower_case_table_is_still_a_knee_s(tmp_path):
    rows = sorted(("a.png", name.lower(), x, y) for name, (x, y) in zip(KNEE_LANDMARKS, knee_px(), strict=True))
    write_table(tmp_path / "t.csv", ["image", "landmark", "x_px", "y_px"], rows)
    assert point_names(read_labels(tmp_path / "t.csv")) == KNEE_LANDMARKS


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,T0,1,2\na,T0,3,4\n", "line 3: the point T0 of a is duplicated"), ("a,T0,1,\n", "line 2"), ("", "no labelled")],
)
def test_faults_in_our_table(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text("image,landmark,x_px,y_px\n" + rows)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "t.csv")


def test_a_folder_of_markups(tmp_path):
    picture(tmp_path / "images" / "a.png")
    write_dicom(tmp_path / "case" / "IM_1", ImagerPixelSpacing=[0.5, 0.5])
    knees = [full_knee(), full_knee("left")]
    write_markups(tmp_path / "labels/x.mrk.json", knees, image="D:\\old\\a.png", verdicts=["rejected"])
    (tmp_path / "case" / "F.fcsv").write_text("# CoordinateSystem = LPS\n1,3,4,0,0,0,0,1,1,1,0,F-1,,\n")
    plain, ours = read_labels(tmp_path)
    assert (plain.image, plain.points_px) == (tmp_path / "case" / "IM_1", {"P1": (6, 8)})
    assert (ours.image, ours.knee, ours.side, len(ours.points_px)) == (tmp_path / "images" / "a.png", 2, "left", 16)


def test_points_without_one_certain_image_are_an_error(tmp_path):
    (tmp_path / "a.pts").write_text(pts([(1, 2)]))
    picture(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"a\.pts: its image was not found"):
        read_labels(tmp_path)
    picture(tmp_path / "a.png"), picture(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"could belong to a\.jpg or a\.png"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "names"),
    [
        (lambda i: {"Bone": "TF"[i > 8], "Side": "L"}, KNEE_LANDMARKS),
        (lambda i: {"side": "left"}, KNEE_LANDMARKS),
        (lambda i: {"Name": f"n{i}", "Side": "L"}, tuple(f"n{i}" for i in range(16))),
    ],
)
def test_via(tmp_path, attributes, names):
    shapes = [json.dumps({"name": "point", "cx": x, "cy": y}) for x, y in knee_px("left").tolist()]
    rows = [("a.png", i, shape, json.dumps(attributes(i))) for i, shape in enumerate(shapes)][::-1]
    columns = ["#filename", "region_id", "region_shape_attributes", "region_attributes"]
    write_table(tmp_path / "via.csv", columns, [*rows, ("empty.png", 0, "{}", "{}")])
    image = picture(tmp_path / "images" / "a.png")
    (label,) = read_labels(tmp_path / "via.csv")
    assert (label.image, label.side, tuple(label.points_px)) == (image, "left", names)
    np.testing.assert_allclose(list(label.points_px.values()), knee_px("left"))


@pytest.mark.parametrize(("gap", "path"), [("", "labeled-data\\v\\a.png"), (",,", "labeled-data,v,a.png")])
def test_deeplabcut_keeps_the_order_of_its_columns(tmp_path, gap, path):
    image = picture(tmp_path / "labeled-data" / "v" / "a.png")
    image.with_name("CollectedData_me.csv").write_text(
        f"scorer{gap},me,me,me,me\nbodyparts{gap},hip,hip,toe,toe\ncoords{gap},x,y,x,y\n"
        f"{path},,,3,4\n{path.replace('a.png', 'b.png')},5,6,7,8\n"
    )
    labels = read_labels(tmp_path)
    assert (labels[0].image, labels[0].points_px) == (image, {"toe": (3, 4)})
    assert point_names(labels) == ("hip", "toe")


@pytest.mark.parametrize("unit_px", [1, 0.2])
def test_bonefinder_in_pixels_or_in_a_dicom_s_millimetres(tmp_path, unit_px):
    write_dicom(tmp_path / "a.dcm", ImagerPixelSpacing=[0.2, 0.2])
    (tmp_path / "a.dcm.pts").write_text(pts(knee_px() * unit_px))
    (label,) = read_labels(tmp_path)
    assert tuple(label.points_px) == KNEE_LANDMARKS
    np.testing.assert_allclose(list(label.points_px.values()), knee_px())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("3 4\n", "", "states 2 points and holds 1"), ("3 4", "3 x", "line 5"), ("}", "", "whole")],
)
def test_faults_in_a_pts_file(tmp_path, old, new, message):
    (tmp_path / "a.pts").write_text(pts([(1, 2), (3, 4)]).replace(old, new))
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path)


def test_the_public_samples(shared_data, tmp_path):
    via, _ = read_labels(shared_data / "formats" / "via_points.csv")
    assert (via.side, via.points_px["T8"], via.points_px["F9"]) == ("right", (1350, 1804), (584, 1741))
    assert point_names(read_labels(shared_data / "formats" / "deeplabcut_labels.csv"))[1:3] == ("Finger1", "Tongue")
    shutil.copyfile(shared_data / "formats" / "bonefinder.pts", picture(tmp_path / "a.png").with_suffix(".pts"))
    (outline,) = read_labels(tmp_path)
    assert (outline.points_px["femur_0"], outline.points_px["tibia_36"]) == ((442.495, 101.876), (830.755, 887.972))
    right = np.array(list(outline.points_px.values()))
    (tmp_path / "a.pts").write_text(pts(np.vstack([right, right * (-1, 1) + (2000, 0)])))
    assert [label.side for label in read_labels(tmp_path)] == ["right", "left"]


def test_sound_labels_of_real_knees_have_no_fault_and_reversed_ones_all_do(shared_data):
    labels = read_labels(shared_data / "knees" / "landmarks.csv")
    assert len(labels) == 536 and check_labels(labels) == []
    flipped = [replace(label, side="left" if label.side == "right" else "right") for label in labels]
    assert len({fault.label.image for fault in check_labels(flipped)}) == 536


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (range(16), []),
        ([0, 2, 1, *range(3, 16)], ["T1 and T2"]),
        ([*range(9), *range(15, 8, -1)], ["F9 to F15"]),
        ([*range(8, -1, -1), *range(9, 16)], ["T0 to T8"]),
        ([*range(8, -1, -1), *range(15, 8, -1)], ["T0 to T8", "F9 to F15"]),
    ],
)
def test_a_knee_s_points_in_reversed_order(tmp_path, side, order, expected):
    faults = check_labels([labelled(picture(tmp_path / "a.png"), knee_px(side)[list(order)], side)])
    assert [(fault.kind, fault.problem.split(" are ")[0]) for fault in faults] == [("reversed", e) for e in expected]


def test_faults_name_the_file_and_the_point(tmp_path):
    image, points = picture(tmp_path / "a.png"), knee_px()
    points[8, 0], points[2] = 70, points[1]
    faults = check_labels(
        [labelled(image, points), labelled(image, knee_px()), labelled(tmp_path / "b.png", knee_px())]
    )
    assert [(fault.kind, fault.points) for fault in faults] == [
        ("duplicated", ("T1", "T2")),
        ("outside", ("T8",)),
        ("duplicated", ()),
        ("unreadable", ()),
    ]
    assert all(part in str(faults[1]) for part in ("labels.csv", "a.png", "T8", "64 x 48"))


@pytest.mark.parametrize("sided", [True, False])
def test_another_scheme_is_compared_with_its_own_typical_shape(tmp_path, sided):
    rng, names = np.random.default_rng(0), tuple("abcdefg")
    shape = np.array([(-14, -9), (-12, 3), (-5, 9), (2, 4), (9, 11), (14, -2), (3, -12)])
    labels = []
    for index, order in enumerate([[0, 1, 5, 4, 3, 2, 6], [3, 1, 2, 0, 4, 5, 6], *[range(7)] * 8]):
        side, flip = ("left", -1) if index % 2 else ("right", 1)
        points = (shape[list(order)] + rng.normal(0, 0.5, (7, 2))) * (flip, 1) + (32, 24)
        labels.append(labelled(picture(tmp_path / f"{index}.png"), points, side if sided else None, names))
    found = [(fault.label.image.stem, fault.problem) for fault in check_labels(labels)]
    assert found == [("0", "c to f are in reversed order"), ("1", "a and d are in reversed order")]
