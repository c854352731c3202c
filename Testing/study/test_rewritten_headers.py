"""Dates, UIDs and ids after an anonymiser, an import or a spreadsheet has been at them."""

from datetime import date, timedelta

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from PIL import Image
from study.exports import write_file
from study.test_inventory import by_name, entries

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.inputs import read_manifest
from KneeLandmarksLib.study.dates import FILLER_DATES
from KneeLandmarksLib.study.film_dates import DatedFilm, settle_dates
from KneeLandmarksLib.study.inventory import take_inventory
from KneeLandmarksLib.study.visits import read_visits

FIRST, SECOND = "20210315", "20220315"
TAGS = ("AcquisitionDate", "StudyDate", "SeriesDate", "ContentDate")


def films(folder, *dates, **tags):
    """A film for each tuple of dates, in the order of `TAGS`."""
    for number, own in enumerate(dates):
        write_file(folder / str(number), **{"StudyDate": ""} | dict(zip(TAGS, own, strict=False)) | tags)
    return [entry for _, entry in sorted(entries(folder).items())]


@pytest.mark.parametrize("tag", [0, 1])
@pytest.mark.parametrize(
    "filler",
    [
        *("20000101", "19000101", "19700101", "19800106", "19991231", "20100101", "20250101", "20111111"),
        *("99991231", "20991231", "00010101", "19500317", "19870604", "21500604", FIRST),
    ],
)
def test_a_filler_in_one_tag_does_not_move_a_film(tmp_path, tag, filler):
    second = (filler, SECOND) if tag == 0 else (SECOND, filler)
    found = films(tmp_path, (FIRST, FIRST), second, PatientBirthDate="19500317")
    assert [entry.day for entry in found] == [0, 365]


@pytest.mark.parametrize(
    "dates",
    [
        pytest.param([("20190606", FIRST), ("20190606", SECOND)], id="one date stamped on every acquisition"),
        pytest.param([(FIRST, "20230901"), (SECOND, "20230901")], id="both examinations dated by their import"),
        pytest.param([("", "20180702"), (SECOND, "20190702")], id="a shift that missed one tag"),
        pytest.param([("", "20180702", FIRST), ("", "20190702", SECOND)], id="a shift that missed the series"),
        pytest.param([(FIRST, FIRST), ("20190606", SECOND, SECOND, SECOND)], id="outvoted"),
        pytest.param([("", FIRST), (SECOND, "20150615", SECOND, SECOND)], id="outvoted in the only full header"),
        pytest.param([(FIRST, FIRST, FIRST, "20240505"), ("", SECOND, "", "20240505")], id="exported later"),
        pytest.param([("", "20000101"), ("", "20001231")], id="each baseline moved to one day"),
        pytest.param([("", "21800315"), ("", "21810315")], id="shifted into the future"),
    ],
)
def test_dates_are_held_against_each_other(tmp_path, dates):
    assert [entry.day for entry in films(tmp_path, *dates)] == [0, 365]


def test_a_date_that_contradicts_the_others_for_several_patients_is_a_filler(tmp_path):
    for number in range(1, 4):
        write_file(tmp_path / f"a{number}", PatientID=f"P{number}", StudyDate=f"2021031{number}")
        write_file(
            tmp_path / f"b{number}", PatientID=f"P{number}", StudyDate=f"2022031{number}", ContentDate="20190606"
        )
    assert {entry.day for name, entry in entries(tmp_path).items() if name[0] == "b"} == {365}


@pytest.mark.parametrize(
    ("dates", "days", "cause"),
    [
        ([(FIRST, FIRST), ("20190606", SECOND)], [0, None], "dates disagree"),
        ([(FIRST, FIRST), ("20000101", "20000101")], [0, None], "only a filler"),
        ([("", "19700101"), ("", "19700101")], [None, None], "only a filler"),
    ],
)
def test_a_date_that_cannot_be_told_is_not_guessed(tmp_path, dates, days, cause):
    found = films(tmp_path / "export", *dates)
    assert [entry.day for entry in found] == days
    assert cause in found[1].message
    assert "fillers or disagree" in take_inventory([tmp_path / "export"]).notices[0]
    (tmp_path / "m.csv").write_text("image,date\nexport/0,2021-03-15\nexport/1,2022-03-15\n")
    mended = entries(tmp_path / "m.csv")["1"]
    assert (mended.day, mended.message) == (365, "")


@pytest.mark.parametrize("typed", ["1900-01-01", "1899-12-30", "1970-01-01", "2022-04-03", "2026-03-05"])
def test_a_date_that_a_spreadsheet_spoilt_does_not_overrule_the_header(tmp_path, typed):
    films(tmp_path, ("20210304",), ("20220304",))
    (tmp_path / "m.csv").write_text(f"image,date\n0,2021-03-04\n1,{typed}\n")
    assert entries(tmp_path / "m.csv")["1"].day == 365


def test_a_filler_in_a_table_of_dates_is_no_visit():
    rows = [{"date": text} for text in ("2021-03-15", "01.01.1900", "2000-01-01", "9999-12-31")]
    assert [visit is None for visit in read_visits(rows, ["date"])] == [False, True, True, True]


def test_a_later_film_tells_which_date_of_an_absent_one_is_true(tmp_path):
    first = take_inventory([write_file(tmp_path / "0", AcquisitionDate="20190606", StudyDate=FIRST)])
    later = write_file(tmp_path / "1", AcquisitionDate="20190606", StudyDate=SECOND)
    assert [entry.day for entry in take_inventory([later], first.sources, earlier=first.entries).entries] == [0, 365]


def test_a_later_film_shows_that_an_absent_ones_date_was_a_filler(tmp_path):
    first = take_inventory([write_file(tmp_path / "0", StudyDate="20000101")])
    later = write_file(tmp_path / "1", StudyDate=SECOND)
    assert [entry.day for entry in take_inventory([later], first.sources, earlier=first.entries).entries] == [None, 0]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dates(date(2002, 1, 1), date(2020, 1, 1)), st.integers(-3000, 3000), st.lists(st.booleans(), min_size=2))
@example(date(2002, 1, 1), 495, [False, True, True])
def test_shifting_the_study_date_alone_changes_no_interval(start, shift, acquired):
    days = [start + timedelta(300 * visit) for visit in range(len(acquired[:5]))]
    # In one header alone, a date that looks like a filler is taken for one.
    moved = [day + timedelta(shift) for day in days]
    looks_filled = any(day.day == day.month or day.day == 31 or day in FILLER_DATES for day in days + moved)
    assume(sum(acquired[:5]) != 1 or not looks_filled)
    dated = [
        DatedFilm("A", ({TAGS[0]: day} if has_tag else {}) | {TAGS[1]: day + timedelta(shift)}, str(day))
        for day, has_tag in zip(days, acquired, strict=False)
    ]
    settle_dates(dated)
    errors = [(film.taken - day).days for film, day in zip(dated, days, strict=True)]
    assert max(errors) - min(errors) <= (30 if abs(shift) <= 30 else 0)


def test_one_uid_for_everything_joins_no_people_dates_or_exposures(tmp_path):
    same = {"StudyInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.4"}
    write_file(tmp_path / "a", PatientID="", StudyDate=FIRST, **same)
    write_file(tmp_path / "b", PatientID="", StudyDate=SECOND, **same)
    for name, day in (("c", FIRST), ("d", FIRST), ("e", "")):
        write_file(tmp_path / name, StudyDate=day, **same)
    found = entries(tmp_path)
    assert found["a"].subject != found["b"].subject
    assert (found["e"].day, found["c"].exposure != found["d"].exposure) == (None, True)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *(({"PatientID": filler},) * 2 + (False,) for filler in ("4.1E+11", "De-identified", "999999", "NO ID")),
        ({"PatientName": "Roe", "PatientBirthDate": "19000101"}, {"PatientName": "Poe"}, False),
        (*({"PatientName": name, "PatientBirthDate": "19000101"} for name in ("Roe", "Poe")), False),
        (*({"PatientName": "Anonymous", "PatientBirthDate": born} for born in ("19500317", "19610402")), False),
        ({"PatientName": "Roe", "PatientBirthDate": "19500317"}, {"PatientBirthDate": "19500101"}, True),
        ({"PatientName": "Roe"}, {"PatientName": "Anonymized^^"}, True),
        ({"PatientID": "004711", "PatientName": "Roe"}, {"PatientID": "4711", "PatientName": "Roe"}, True),
        ({"PatientID": "004711"}, {"PatientID": "4711"}, False),
    ],
)
def test_fillers_neither_join_nor_part_people(tmp_path, one, other, same):
    found = entries(write_file(tmp_path / "1", **one), write_file(tmp_path / "2", **other))
    assert (found["1"].subject == found["2"].subject) is same


@pytest.mark.parametrize("typed", ["4.1E+11", "4,1E+11", "4.10000E+11", "4.1e+11", "410000000000"])
def test_the_headers_tell_apart_the_patients_whom_a_spreadsheet_rounded_to_one(tmp_path, typed):
    for name, true_id in (("a1", "410000000017"), ("a2", "410000000017"), ("b", "410000000342")):
        write_file(tmp_path / "export" / name, PatientID=true_id)
    (tmp_path / "m.csv").write_text(f"image;patient_id\nexport/a1;{typed}\nexport/b;{typed}\n")
    inventory = take_inventory([tmp_path / "export", tmp_path / "m.csv"])
    found = by_name(inventory)
    assert found["a1"].subject == found["a2"].subject != found["b"].subject
    assert {source.as_written.id for source in inventory.sources} == {"410000000017", "410000000342"}


@pytest.mark.parametrize("typed", ["410000017", "410000017.0", "410,000,017", "4.10000017E+08", "'0410000017"])
def test_an_id_is_known_however_a_spreadsheet_wrote_it(tmp_path, typed):
    write_file(tmp_path / "film", PatientID="0410000017")
    Image.new("L", (8, 8)).save(tmp_path / "scan.png")
    (tmp_path / "films.csv").write_text(f"image;subject\nscan.png;{typed}\n")
    (tmp_path / "people.csv").write_text(f"subject;arm\n{typed};drug\n")
    found = entries(*(tmp_path / name for name in ("film", "films.csv", "people.csv")))
    assert {(entry.subject, entry.columns_for("left")["arm"]) for entry in found.values()} == {("subject_0001", "drug")}


def test_a_rounded_id_that_no_header_can_mend_is_refused_with_its_cause(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "scan.png")
    (tmp_path / "films.csv").write_text("image,subject\nscan.png,4.1E+11\n")
    (tmp_path / "people.csv").write_text("subject,arm\n4.1E+11,drug\n4.1E+11,placebo\n")
    for read, name in ((entries, "films.csv"), (entries, "people.csv"), (read_manifest, "films.csv")):
        with pytest.raises(InputError, match="a spreadsheet has rounded"):
            read(tmp_path / name)
