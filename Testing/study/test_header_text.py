"""Descriptions as vendors and radiographers write them."""

import pytest
from pydicom.dataset import Dataset
from study.exports import write_file

from KneeLandmarksLib.files.headers import read_header
from KneeLandmarksLib.files.images import read_metadata
from KneeLandmarksLib.study.views import classify

PROCESSING = "AcquisitionDeviceProcessingDescription"


def described(path, **tags):
    content = classify(read_header(write_file(path / "1", **tags)))
    return " ".join(filter(None, [content.kind, content.view, *content.sides]))


@pytest.mark.parametrize("tag", ["SeriesDescription", "ProtocolName", PROCESSING, "ImageComments"])
@pytest.mark.parametrize(
    "text",
    [
        *("PRESET: S:250 L:3.5 d:1.0 g:2.0", "L=2.1", "S 200 L 3.5", "W2048 L1024", "GA1.0 RN4 RE0.5", "L4-L5"),
        *("re-take, patient moved", "Retake", "Knee re take", "RE_SCAN", "Re: fall", "knee R/O effusion"),
        *("lateral pain", "Knee, lateral joint line tenderness", "genou douleur latérale", "Knieschmerzen lateral"),
        *("compare with left", "contra-lateral knee", "bilateral knee pain", "axial load", "Aufnahme der Knie"),
        *("linked series", "rechtwinklig", "Seitenvergleich", "teleradiology", "Dr Lewis", "read by Dr Li Wei"),
        *("feet first", "study arm B", "main protocol", "Knie in beiden Ebenen", "left side down"),
        *("patient left early", "Knee, lateral wear", "Knee lateral OA", "right-handed"),
    ],
)
def test_what_is_not_about_the_film_names_no_side_view_or_part(tmp_path, tag, text):
    assert described(tmp_path, **{tag: text}) in ("radiograph", "knee_radiograph")
    assert not read_metadata(tmp_path / "1").bilateral


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"SeriesDescription": "Knee R AP", PROCESSING: "S:250 L:3.5"}, "knee_radiograph ap right"),
        ({"SeriesDescription": "Knee AP, lateral pain"}, "knee_radiograph ap"),
        ({"SeriesDescription": "Left knee lateral (pain)"}, "knee_radiograph lateral left"),
        ({"SeriesDescription": "T099 Knie li. ap"}, "knee_radiograph ap left"),
        ({"SeriesDescription": "Knee R 30° flexion"}, "knee_radiograph flexed right"),
        ({"SeriesDescription": "RODILLA DER AP"}, "knee_radiograph ap right"),
        ({"SeriesDescription": "XR_KNEE_LT_2_VIEWS"}, "knee_radiograph left"),
        ({"SeriesDescription": "右膝 正面"}, "knee_radiograph frontal right"),
        ({"SeriesDescription": "Knee AP R", "ProtocolName": "Knee lateral L"}, "knee_radiograph ap right"),
        ({"SeriesDescription": "Knee AP", "ProtocolName": "Knees bilateral"}, "knee_radiograph ap"),
        ({"SeriesDescription": "Knee AP R+L"}, "knee_radiograph ap right left"),
        ({"SeriesDescription": "B/L knee"}, "knee_radiograph right left"),
        ({PROCESSING: "KNEE,LAT S:200 L:1.8"}, "knee_radiograph lateral"),
        ({"ImageComments": "Left knee AP"}, "knee_radiograph ap left"),
        ({"ImageComments": "also has chest and hip complaints"}, "radiograph"),
        ({"SeriesDescription": "Rosenberg", "BodyPartExamined": "CHEST"}, "knee_radiograph flexed"),
        ({"SeriesDescription": "Hip to Ankle AP"}, "radiograph long_leg"),
        ({"SeriesDescription": "Hüfte bis OSG", "BodyPartExamined": "HIP"}, "radiograph long_leg"),
        ({"SeriesDescription": "cadera-tobillo"}, "radiograph long_leg"),
        ({"SeriesDescription": "Pelvis to feet standing"}, "radiograph long_leg"),
        ({"SeriesDescription": "Scanogram", "BodyPartExamined": "PELVIS"}, "radiograph long_leg"),
        ({"StudyDescription": "XR HIPS TO ANKLES"}, "radiograph"),
        ({"SeriesDescription": "Foot AP left"}, "other_body_part"),
        ({"BodyPartExamined": "HAND"}, "other_body_part"),
        ({"SeriesDescription": "Ankle mortise"}, "other_body_part"),
    ],
)
def test_what_is_about_the_film_is_still_read(tmp_path, tags, expected):
    assert described(tmp_path, **tags) == expected


@pytest.mark.parametrize("undefined_length", [False, True])
@pytest.mark.parametrize(
    ("character_set", "meaning"),
    [
        ("ISO_IR 192", "Genou latéral"),
        ("ISO_IR 100", "Genou latéral"),
        ("ISO_IR 144", "Колено боковая"),
        (["", "ISO 2022 IR 87"], "膝 側面"),
        ("GB18030", "膝 侧位"),
    ],
)
def test_text_in_a_sequence_has_the_files_character_set(tmp_path, character_set, meaning, undefined_length):
    item, tags = Dataset(), Dataset()
    item.CodeMeaning = meaning
    tags.ViewCodeSequence = [item]
    tags["ViewCodeSequence"].is_undefined_length = undefined_length
    found = described(tmp_path, SpecificCharacterSet=character_set, ViewCodeSequence=tags["ViewCodeSequence"])
    assert found == "knee_radiograph lateral"
    assert read_header(tmp_path / "1").descriptions.coded == meaning


@pytest.mark.parametrize(("old", "new"), [(b"ISO_IR 192", b"NO SUCH SE"), (b"\xfe\xff\x00\xe0", b"junk")])
def test_a_description_that_cannot_be_decoded_does_not_cost_the_film(tmp_path, old, new):
    item = Dataset()
    item.CodeMeaning = "latéral"
    path = write_file(tmp_path / "1", ViewCodeSequence=[item], SeriesDescription="Genou droit é")
    path.write_bytes(path.read_bytes().replace(old, new))
    assert (read_metadata(path).shape, read_header(path).sides) == ((8, 8), ("right",))
