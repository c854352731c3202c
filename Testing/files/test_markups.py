import json

import numpy as np
import pytest
from files.sample_files import full_knee, knee_px, write_dicom, write_markups
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files import coordinates
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.measurement.measure import remeasure


def write_plain(path, points, labels=KNEE_LANDMARKS, **node):
    rows = [
        {"label": label, "position": [*point, 0.0][:3]}
        if np.isfinite(point).all()
        else {"label": label, "position": ""}
        for label, point in zip(labels, np.asarray(points).tolist(), strict=True)
    ]
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": rows, **node}]}))
    return path


def save_as_slicer_does(source, target, node, shift=0.0):
    markup = json.loads(source.read_text())["markups"][node]
    markup["controlPoints"][1]["position"][1] += shift
    target.write_text(json.dumps({"markups": [markup]}))
    return target


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    turn=st.tuples(*[st.floats(-3, 3)] * 3),
    spacing=st.tuples(*[st.floats(0.05, 2)] * 2),
    mirrored=st.booleans(),
    suffix=st.sampled_from([".mrk.json", ".fcsv"]),
)
@example(turn=(2.8125, 1.5, 2.5), spacing=(0.05, 0.25), mirrored=False, suffix=".mrk.json")
def test_knees_come_back_whatever_the_geometry(tmp_path_factory, turn, spacing, mirrored, suffix):
    geometry = np.eye(4)
    geometry[:3] = np.column_stack([Rotation.from_rotvec(turn).as_matrix() * (*spacing, 1), (40, -300, 7)])
    geometry[:3, 0] *= -1 if mirrored else 1
    knees = [remeasure(full_knee("right", (300, 900), 5)), remeasure(full_knee("left", (1300, 900), 5))]
    path = tmp_path_factory.getbasetemp() / f"knees{suffix}"
    write_markups(path, knees, image='膝, "a".dcm', pixel_to_lps=geometry, aspect=1.5)
    (marked,) = read_markups(path)
    assert (marked.image_text, marked.aspect, [each.number for each in marked.knees]) == ('膝, "a".dcm', 1.5, [1, 2])
    for each, knee in zip(marked.knees, knees, strict=True):
        assert (each.knee.scheme, each.knee.side, each.knee.reasons) == (knee.scheme, knee.side, knee.reasons)
        np.testing.assert_allclose(each.knee.points_px, knee.points_px, atol=1e-4)
        np.testing.assert_allclose(each.knee.uncertainty_px, knee.uncertainty_px, atol=1e-4)
        assert remeasure(each.knee).measurements == pytest.approx(knee.measurements, abs=1e-3)


def test_a_node_s_geometry_and_a_file_s_agree():
    ijk_to_ras = np.array([[-0.2, 0, 0, 5], [0, 0, 3, 6], [0, -0.1, 0, 7], [0, 0, 0, 1]])
    for axis, ijk in ((2, (10, 20, 4)), (1, (10, 4, 20)), (0, (4, 10, 20))):
        geometry = coordinates.from_ijk_to_ras(ijk_to_ras, axis=axis, index=4)
        ras = coordinates.swap_ras_lps(coordinates.pixels_to_lps((10, 20), geometry))
        np.testing.assert_allclose(ras, (ijk_to_ras @ (*ijk, 1))[:3])
        off_plane = coordinates.swap_ras_lps(ras) + geometry[:3, 2]
        np.testing.assert_allclose(coordinates.lps_to_pixels(off_plane, geometry), (10, 20))


def test_the_schema_comes_first_and_unplaced_points_are_marked(tmp_path):
    knee = Knee.of(Scheme(("a", "b"), sided=False), None, np.array([[1, 2], [np.nan, np.nan]]))
    write_markups(tmp_path / "a.mrk.json", [knee], image="a.png")
    document = json.loads((tmp_path / "a.mrk.json").read_bytes())
    assert next(iter(document)) == "@schema" and document["@schema"].endswith("markups-schema-v1.0.3.json#")
    first, second = document["markups"][0]["controlPoints"]
    assert (first["position"], second["position"], second["positionStatus"]) == ([1, 2, 0], "", "undefined")


@pytest.fixture
def exported(tmp_path):
    write_dicom(tmp_path / "films" / "a.dcm")
    write_markups(tmp_path / "out" / "a.mrk.json", [full_knee()], image="../films/a.dcm", pixel_to_lps=np.eye(4))
    return tmp_path / "out" / "a.mrk.json"


@pytest.mark.parametrize("alone", [False, True])
def test_a_curve_saved_by_itself_still_belongs_to_its_knee(exported, tmp_path, alone):
    curve = save_as_slicer_does(exported, exported.with_name("curve.mrk.json"), 2, shift=1.5)
    (marked,) = read_markups([curve] if alone else [curve, exported])
    assert marked.image == tmp_path / "films" / "a.dcm"
    moved = marked.knees[0].knee.margins.tibia_px - marked.knees[0].exported.knees[0].margins.tibia_px
    assert moved[1, 1] == pytest.approx(1.5, abs=1e-3)


def test_two_saved_versions_of_a_knee_are_not_chosen_between(exported, tmp_path):
    versions = [save_as_slicer_does(exported, tmp_path / f"v{shift}.mrk.json", 0, shift) for shift in (1, 2)]
    with pytest.raises(InputError, match="different versions"):
        read_markups(versions)


def test_a_list_reused_on_another_image_belongs_to_that_one(exported, tmp_path):
    other = write_dicom(tmp_path / "b.dcm", ImagerPixelSpacing=[0.5, 0.5])
    (marked,) = read_markups(save_as_slicer_does(exported, tmp_path / "b.mrk.json", 0))
    assert (marked.image, marked.knees[0].knee.margins) == (other, None)
    np.testing.assert_allclose(marked.knees[0].knee.points_px, 2 * full_knee().points_px, atol=1e-3)


def test_a_damaged_record_or_a_renamed_point_is_named(exported):
    text = exported.read_text()
    for old, new, message in (
        ("points_px", "x", "record .* is damaged"),
        (r"format_version\":3", r"format_version\":4", "needs a newer"),
        ('"label": "T4"', '"label": "x"', "'x' is no"),
    ):
        exported.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            read_markups(exported)


@pytest.mark.parametrize(
    ("scale", "node"),
    [
        (0.25, {}),
        (-0.25, {"coordinateSystem": "RAS"}),
        (250, {"coordinateUnits": "um"}),
        (250, {"coordinateUnits": ["um", "UCUM", "micrometer"]}),
    ],
)
def test_another_tool_s_file_lands_on_its_image_with_the_true_spacing(tmp_path, scale, node):
    write_dicom(tmp_path / "a.dcm", ImagerPixelSpacing=[0.25, 0.25], PixelSpacing=[0.2, 0.2])
    points = knee_px()
    points[4] = np.nan
    (marked,) = read_markups(write_plain(tmp_path / "a_left.mrk.json", points * scale, **node))
    knee = marked.knees[0].knee
    assert (knee.scheme.has(KNEE_LANDMARKS), knee.side, knee.spacing.x_mm) == (True, "left", 0.2)
    np.testing.assert_allclose(knee.points_px, points)


@pytest.mark.parametrize("labels", [KNEE_LANDMARKS, [f"F-{i}" for i in range(1, 17)], [""] * 16])
def test_16_points_without_an_image_are_measured_in_their_own_millimetres(tmp_path, labels):
    tilted = np.insert(knee_px(scale=1), 2, 0, axis=1) @ Rotation.from_rotvec((1.2, 0.3, 0)).as_matrix()
    (marked,) = read_markups(write_plain(tmp_path / "a.mrk.json", tilted, labels))
    assert marked.image is None
    assert remeasure(marked.knees[0].knee).measurements["plateau_width_mm"] == pytest.approx(80)


def test_16_points_of_something_else_are_no_knee(tmp_path):
    circle = 40 * np.column_stack([np.cos(np.arange(16) * 0.39), np.sin(np.arange(16) * 0.39)])
    (marked,) = read_markups(write_plain(tmp_path / "a.mrk.json", circle, [f"hip-{i}" for i in range(1, 17)]))
    assert marked.knees[0].knee.scheme.landmarks[:2] == ("P1", "P2")


@pytest.mark.parametrize(("system", "sign"), [("0", -1), ("RAS", -1), (None, -1), ("LPS", 1), ("1", 1)])
def test_fcsv_of_every_age(tmp_path, system, sign):
    write_dicom(tmp_path / "a.dcm")
    head = "# Markups fiducial file version = 4.10\n" + f"# CoordinateSystem = {system}\n" * bool(system)
    rows = "A note,,,,\nn1,3.5,4,0,0,0,0,1,1,1,0,tip,,\nn2,9,9,0,0,0,0,1,1,1,0,base,,,0,0\n"
    (tmp_path / "a.fcsv").write_text(
        head + "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n" + rows
    )
    knee = read_markups(tmp_path / "a.fcsv")[0].knees[0].knee
    assert knee.scheme.landmarks == ("tip", "base")
    np.testing.assert_array_equal(knee.points_px, [(3.5 * sign, 4 * sign), (np.nan, np.nan)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"markups": [', "line 2: this is not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("{}", "not a Slicer markups file"),
        ('{"markups": [{"coordinateUnits": "in"}]}', "unit 'in'"),
        ('{"markups": [{"coordinateSystem": "IJK"}]}', "system 'IJK'"),
        ('{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}', "point 1 is not three numbers"),
        ('{"markups": [{"type": "Points"}]}', "type 'Points'"),
    ],
    ids=range(7),
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "a.mrk.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_markups(tmp_path / "a.mrk.json")
