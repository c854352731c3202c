import shutil
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset
from study.exports import write_file

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.options import ImageOptions
from KneeLandmarksLib.files.headers import read_header
from KneeLandmarksLib.results.key import Key
from KneeLandmarksLib.study.inventory import take_inventory
from KneeLandmarksLib.study.views import classify


def by_name(inventory):
    paths = {source.code: source.path for source in inventory.sources}
    return {paths[entry.code].replace("\\", "/").rpartition("/")[2]: entry for entry in inventory.entries}


def entries(*inputs, **options):
    return by_name(take_inventory(inputs, **options))


def through_key(inventory, path):
    key = Key(path, path.with_name("out"))
    key.sources.update({source.code: source for source in inventory.sources})
    key.write()
    return list(Key(path, path.with_name("out")).sources.values())


def coded(meaning):
    item = Dataset()
    item.CodeMeaning = meaning
    return [item]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"SeriesDescription": "Bilateral PA Fixed Flexion Knee"}, "knee_radiograph flexed right left"),
        ({"SeriesDescription": "Kniegelenk li. seitl.", "ViewPosition": "AP"}, "knee_radiograph lateral left"),
        ({"SeriesDescription": "Knie re a.-p. im Stand"}, "knee_radiograph ap right"),
        ({"ProtocolName": "GENOU DROIT PROFIL"}, "knee_radiograph lateral right"),
        ({"SeriesDescription": "Défilé fémoro-patellaire 30°"}, "knee_radiograph skyline"),
        ({"SeriesDescription": "Rodilla izquierda lateral en flexión"}, "knee_radiograph lateral left"),
        ({"SeriesDescription": "膝関節 側面"}, "knee_radiograph lateral"),
        ({"SeriesDescription": "Коленный сустав прямая"}, "knee_radiograph frontal"),
        ({"SeriesDescription": "KneeLat"}, "knee_radiograph lateral"),
        ({"StudyDescription": "XR KNEE AP AND LATERAL"}, "knee_radiograph"),
        ({"SeriesDescription": "Knee AP/LAT", "ViewPosition": "LL"}, "knee_radiograph lateral"),
        ({"BodyPartExamined": "KNEE", "PatientOrientation": ["A", "F"]}, "knee_radiograph lateral"),
        (
            {"AnatomicRegionSequence": coded("Knee"), "ViewCodeSequence": coded("antero-posterior")},
            "knee_radiograph ap",
        ),
        ({"SeriesDescription": "Ganzbein a.p.", "ImageLaterality": "R"}, "radiograph long_leg right"),
        ({"BodyPartExamined": "CHEST", "StudyDescription": "Knee"}, "radiograph"),
        ({}, "radiograph"),
        ({"Modality": ""}, "radiograph"),
        ({"SeriesDescription": "Hüfte links axial"}, "other_body_part"),
        ({"BodyPartExamined": "LSPINE"}, "other_body_part"),
        ({"Modality": "MR", "BodyPartExamined": "KNEE"}, "other_modality"),
        ({"Modality": "RF", "NumberOfFrames": 30}, "other_modality"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesDescription": "Dosisbericht"}, "dose_sheet"),
        ({"SeriesDescription": "Knee AP low dose"}, "knee_radiograph ap"),
        ({"SOPClassUID": uid.XRayRadiationDoseSRStorage}, "dose_sheet"),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage}, "document"),
    ],
)
def test_a_header_says_what_a_file_is(tmp_path, tags, expected):
    content = classify(read_header(write_file(tmp_path / "1", **tags)))
    assert " ".join(filter(None, [content.kind, content.view, *content.sides])) == expected


@pytest.mark.parametrize("padding", [2, 40_000])
@pytest.mark.parametrize("syntax", uid.UncompressedTransferSyntaxes)
def test_short_and_long_headers_are_read_in_every_encoding(tmp_path, syntax, padding):
    tags = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Ö", "ViewCodeSequence": coded("Rosenberg")}
    header = read_header(
        write_file(tmp_path / "1", syntax=syntax, ICCProfile=bytes(padding), AcquisitionDate="19000101", **tags)
    )
    assert (header.patient.name, header.descriptions.coded) == ("Müller^Ö", "Rosenberg")
    assert header.dates == {"StudyDate": date(2020, 1, 1)}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(132, 600), st.binary(max_size=6), st.booleans())
def test_a_damaged_header_costs_one_entry_and_tells_nothing(tmp_path_factory, position, junk, cut):
    path = write_file(tmp_path_factory.mktemp("damaged") / "1", PatientName="Quillfeather")
    content = path.read_bytes()
    path.write_bytes(content[:position] + (b"" if cut else junk + content[position + len(junk) :]))
    (entry,) = take_inventory([path]).entries
    assert "quill" not in repr(entry).lower()


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"IssuerOfPatientID": "A"}, {"IssuerOfPatientID": "B"}, False),
        ({"IssuerOfPatientID": "A", "PatientName": "Roe"}, {"PatientName": "ROE^"}, True),
        ({"IssuerOfPatientID": "A", "PatientName": "Roe"}, {"PatientName": "Poe"}, False),
        (
            {"PatientBirthDate": "19500101", "PatientName": "Roe"},
            {"PatientBirthDate": "19500101", "PatientName": "Poe"},
            True,
        ),
        (
            {"PatientBirthDate": "19500101", "PatientName": "Roe"},
            {"PatientBirthDate": "19610101", "PatientName": "Poe"},
            False,
        ),
        ({"PatientName": "Roe^Jane"}, {"PatientName": "Roe^J^M"}, True),
        ({"PatientName": "Roe^Jane"}, {"PatientName": "Poe^Jane"}, True),
        ({"PatientName": "Roe^J"}, {"PatientName": "Poe^J"}, False),
        ({"PatientID": "ab12 "}, {"PatientID": "AB12"}, True),
        ({"PatientID": "", "PatientName": "Roe"}, {"PatientID": "", "PatientName": "Roe"}, False),
        ({"PatientID": "ANONYMOUS"}, {"PatientID": "ANONYMOUS"}, False),
        ({"PatientID": "ANON12"}, {"PatientID": "ANON12"}, True),
        ({"PatientID": "", "StudyInstanceUID": "1.2"}, {"PatientID": "", "StudyInstanceUID": "1.2"}, True),
    ],
)
def test_who_is_one_person(tmp_path, one, other, same):
    found = entries(write_file(tmp_path / "1", **one), write_file(tmp_path / "2", **other))
    assert (found["1"].subject == found["2"].subject) is same


def test_a_file_that_fits_two_people_joins_neither(tmp_path):
    for name, issuer in (("1", "A"), ("2", "B"), ("3", "")):
        write_file(tmp_path / name, IssuerOfPatientID=issuer)
    assert len({entry.subject for entry in entries(tmp_path).values()}) == 3
    assert "subject_0001 and subject_0002 and subject_0003" in take_inventory([tmp_path]).notices[0]


def test_codes_stay_as_the_export_grows_moves_and_reuses_its_paths(tmp_path):
    export, key = tmp_path / "export", tmp_path / "key.csv"
    for name in "mnop":
        write_file(export / name, PatientID=name)
    first = take_inventory([export])
    key = through_key(first, key)
    moved = shutil.move(export, tmp_path / "moved")
    for name in "abcd":
        write_file(moved / name, PatientID=name)
    write_file(moved / "earlier", PatientID="m", StudyDate="20191222")
    write_file(export / "m", picture="new", PatientID="z")
    before, after = by_name(first), entries(moved, key=key)
    assert {name: after[name] for name in before} == before | {"m": replace(before["m"], day=10)}
    assert (after["earlier"].subject, after["earlier"].day) == (before["m"].subject, 0)
    assert len({entry.subject for entry in after.values()}) == 8
    assert entries(export, key=key)["m"].code not in {entry.code for entry in before.values()}


def test_a_copy_counts_once_under_its_earliest_date_and_only_within_a_patient(tmp_path):
    write_file(tmp_path / "again", picture="x", StudyDate="20210101")
    write_file(tmp_path / "first", picture="x")
    write_file(tmp_path / "stripped", picture="x", PatientID="")
    write_file(tmp_path / "misfiled", picture="x", PatientID="other")
    write_file(tmp_path / "same_uid_1", SOPInstanceUID="1.2.3")
    write_file(tmp_path / "same_uid_2", SOPInstanceUID="1.2.3")
    found = entries(tmp_path)
    assert {name for name, entry in found.items() if entry.unused} == {"again", "stripped"}
    assert found["again"].duplicate_of == found["first"].code
    assert found["same_uid_1"].exposure == found["same_uid_2"].exposure != found["first"].exposure


def test_a_manifest_adds_and_corrects_and_is_remembered(tmp_path):
    export = tmp_path / "export"
    write_file(export / "right", PatientID="H4711")
    write_file(export / "misfiled", PatientID="other", BodyPartExamined="CHEST")
    write_file(export / "withdrawn")
    for shade, name in enumerate(("scan.png", "logo.png")):
        Image.new("L", (8, 8), shade).save(export / name)
    (tmp_path / "films.csv").write_text(
        "Image;Patient ID;Date;View;Use;Spacing (mm);Side;KL;Surgeon's note\n"
        "export/misfiled;h4711;31.01.2020;Rosenberg;;;;;ask H4711\n"
        "export/withdrawn;;;;no;;;;\n"
        "export/scan.png;H4711;01.03.2020;;;0,2;right;3;\n"
        "export/scan.png;H4711;01.03.2020;;;;left;1;\n"
    )
    (tmp_path / "people.csv").write_text("subject,arm,operated,name\nH4711,placebo,2020-01-11,Roe\nH9,drug,,Poe\n")
    inventory = take_inventory([export, tmp_path / "films.csv", tmp_path / "people.csv"])
    found = by_name(inventory)
    assert found["right"].subject == found["misfiled"].subject == found["scan.png"].subject
    assert (found["misfiled"].unused, found["misfiled"].view, found["misfiled"].day) == (None, "flexed", 30)
    assert (found["withdrawn"].unused, found["logo.png"].unused) == ("left_out_by_manifest", "no_subject")
    assert found["scan.png"].columns_for("left") == {"arm": "placebo", "operated_days": "10", "KL": "1"}
    assert inventory.films[found["scan.png"].code][1] == ImageOptions(spacing_mm=0.2)
    assert "match no patient: 1" in inventory.notices[0]
    again = take_inventory([export], through_key(inventory, tmp_path / "key.csv"))
    assert (again.entries, again.films) == (inventory.entries, inventory.films)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Roe/1,H4711,01/02/2020\n", "no date, or could be two"),
        ("Roe/1,H4711,2020-01-02\nRoe/1,H4712,2020-01-02\n", "line 3: an earlier row gives this image another subject"),
    ],
)
def test_a_manifests_error_names_no_person_or_date(tmp_path, rows, message):
    (tmp_path / "m.csv").write_text("image,subject,date\n" + rows)
    with pytest.raises(InputError, match=message) as raised:
        take_inventory([tmp_path / "m.csv"])
    assert not any(secret in str(raised.value) for secret in ("Roe", "H471", "2020"))


@pytest.mark.parametrize("column", ["visit", "side", "use", "spacing_mm"])
def test_an_error_does_not_quote_a_cell_that_slipped_into_another_column(tmp_path, column):
    (tmp_path / "m.csv").write_text(f"image,{column}\n1,\n2,Quillfeather 2020-01-02\n")
    with pytest.raises(InputError, match=f"line 3: (The )?{column} cell") as raised:
        take_inventory([tmp_path / "m.csv"])
    assert "Quill" not in str(raised.value)


def test_a_bare_list_of_files_keeps_what_a_manifest_said_earlier(tmp_path):
    write_file(tmp_path / "1")
    (tmp_path / "films.csv").write_text("image,mirrored,knee,kl\n1,yes,R,4\n1,,L,\n")
    (tmp_path / "list.csv").write_text("image\n1\n")
    first = take_inventory([tmp_path / "films.csv"])
    assert [first.entries[0].columns_for(side).get("kl") for side in ("right", "left")] == ["4", None]
    again = take_inventory([tmp_path / "list.csv"], first.sources)
    assert (again.entries, again.films) == (first.entries, first.films)


def test_the_user_is_told_of_films_that_may_lie_in_an_archive_or_beside_an_index(tmp_path):
    (tmp_path / "2021.zip").write_bytes(b"PK")
    index = write_file(tmp_path / "DICOMDIR", SOPClassUID=uid.MediaStorageDirectoryStorage)
    assert [notice[:32] for notice in take_inventory([tmp_path]).notices] == ["Archives that were not opened: 1"]
    assert "Give the folder" in take_inventory([index]).notices[0]


def test_a_correction_by_code_adds_to_what_a_manifest_said_earlier(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "scan.png")
    (tmp_path / "films.csv").write_text("image,subject,date,side,mirrored,kl\nscan.png,H1,2020-01-01,left,yes,3\n")
    (tmp_path / "corrections.csv").write_text("image,mirrored\nfile_00001,no\n")
    first = take_inventory([tmp_path / "films.csv"])
    again = take_inventory([tmp_path / "corrections.csv"], first.sources)
    assert again.entries == first.entries
    assert again.films["file_00001"][1] == ImageOptions(side="left", mirrored=False)
    (tmp_path / "films.csv").write_text("image,subject\nscan.png,H1\n")
    assert take_inventory([tmp_path / "films.csv"], again.sources).entries[0].columns_for("left") == {}


def test_an_id_is_known_without_the_zeros_that_a_spreadsheet_takes_off(tmp_path):
    films = [write_file(tmp_path / name, PatientID="004711") for name in "12"]
    (tmp_path / "films.csv").write_text("image,subject\n1,4711\n")
    (tmp_path / "people.csv").write_text("subject,arm\n4711,drug\n")
    found = entries(*films, tmp_path / "films.csv", tmp_path / "people.csv")
    assert {(entry.subject, entry.columns_for("left")["arm"]) for entry in found.values()} == {("subject_0001", "drug")}


def test_a_films_own_magnification_is_applied_on_request_if_it_is_possible(tmp_path):
    for name, factor in (("1", "1.08"), ("2", "0"), ("3", "108")):
        write_file(tmp_path / name, EstimatedRadiographicMagnificationFactor=factor)
    for wanted, expected in ((True, {1.08, None}), (False, {None})):
        films = take_inventory([tmp_path], file_magnification=wanted).films
        assert {options.magnification for _, options in films.values()} == expected


def test_another_file_is_never_taken_for_the_key(tmp_path):
    (tmp_path / "key.csv").write_text("image,subject\na,b\n")
    with pytest.raises(InputError, match="not a key"):
        Key(tmp_path / "key.csv", tmp_path / "out").sources.clear()
