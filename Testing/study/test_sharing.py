"""What of a user's tables and comments may enter a folder that is to be shared."""

from dataclasses import replace
from datetime import date

import pytest
from study.exports import write_file
from study.test_inventory import by_name

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.registering import register
from KneeLandmarksLib.study.identifiers import Identifiers
from KneeLandmarksLib.study.inventory import take_inventory
from KneeLandmarksLib.study.sharing import share_columns

KNOWN = Identifiers(["Müller^Jane", "Li^Wei", "H77123", "004711", "山田^太郎", "KNEE_17"])


def share(column, cells, subjects=None, **options):
    """Two films of each person, from March 2021."""
    subjects = subjects or [str(number) for number in range(len(cells))]
    rows = [{column: cell} for cell in cells for _ in "12"]
    people = [who for who in subjects for _ in "12"]
    shared = share_columns(rows, people, dict.fromkeys(people, date(2021, 3, 15)), identifiers=KNOWN, **options)
    return [text for row in shared.rows[::2] for text in row.values()], shared


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        *(
            ("bmi", ["27.5", "31,2", "NA", "#DIV/0!"]),
            ("age", ["61", "58.5"]),
            ("Age", ["061Y", "058Y"]),
            ("sex", ["F", "male"]),
        ),
        *(("KL", ["KL 2", "III", "2-3"]), ("weight", ["81 kg", "102.4"]), ("height_mm", ["1750", "1622"])),
        *(("arm", ["Zoledronate", "Placebo"]), ("site", ["1.1", "1.10"]), ("tibia_mm", ["71.12345678", ".P: TKR"])),
        *(("hospital", ["St Mary's", "St Mary's", "Ulm", "Ulm"]), ("site_id", ["1001", "1001", "1002", "1002"])),
        *(("visit", ["baseline", "2 years after injury"]), ("Visit number", ["V01", "V12"]), ("days", ["0", "1461"])),
        *(("birth weight", ["3.4", "2.9"]), ("validated", ["yes", "0"]), ("place", ["Müller"] * 3)),
        *(("gait_velocity", ["1.22", "1.62"]), ("ethnicity", ["Asian"] * 2), ("radiologist_kl", ["1", "2"])),
        *(("arm", ["high dose", "Drug 10 mg"]), ("site_id", ["101", "102"]), ("age_group", ["50-59", "60-69"])),
        *(("WOMAC total", ["1561", "887"]), ("oks_score", list("345678")), ("age", ["101", "64"])),
    ],
)
def test_measurements_and_repeated_categories_are_carried(column, cells):
    assert share(column, cells)[0] == cells


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        *(("x", ["Roe", "Poe"]), ("x", ["J.R.", "A.P."]), ("x", ["JR", "AP"]), ("x", ["OX3 7LD", "SW1A 1AA"])),
        *(("x", ["8804551201", "8804551377"]), ("x", ["48812", "48813"]), ("x", ["P17", "P42"]), ("x", ["007", "012"])),
        *(("x", ["1950", "1950"]), ("x", ["18339", "17860"]), ("x", ["17/03", "23/11"]), ("x", ["3.1950", "11.1948"])),
        *(("x", ["Müller", "Müller"]), ("x", ["A", "A", "A (Mrs Kim)"]), ("x", ["1.2.840.113619.2.55.3"] * 3)),
        *(("x", ["seen 3 March 2021"] * 3), ("x", ["01/02/2020", "03/04/2020"]), ("x", ["0171 2345678"] * 3)),
        *(("x", list("345678")), ("Study no.", ["12", "57"]), ("PatientID", ["12", "57"]), ("Kürzel", ["mü", "po"])),
        *(("Notes", ["ask Kim"] * 3), ("Consultant", ["Poe"] * 3)),
        *(("Wohnort", ["Ulm"] * 3), ("age", ["851", "25553"]), ("age_months", ["851"])),
        *(("x", ["Dr Quill"] * 3), ("read_by", ["Quill"] * 3), ("accession", ["375", "775"]), ("latitude", ["52.09"])),
    ],
)
def test_anything_else_is_left_out_unless_it_is_named(column, cells):
    texts, shared = share(column, cells)
    assert (texts, shared.dropped) == ([], (column,))
    assert "--carry" in shared.notices[0]
    assert share(column, cells, carry=[column.upper()])[0] == cells


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        *((name, ["17/03/1950", "23/11/1948"]) for name in ("Patient DOB", "D.O.B.", "DN", "syntymäaika", "date2")),
        *(("x", ["1950-03-17 00:00"]), ("x", ["17 Mar 1950"]), ("x", ["19500317"]), ("x", ["2019-05-05"])),
        *(("PatientDOB", ["18339"]), ("YOB", ["50"]), ("birth_month", ["3"]), ("Geb.-Jahr", ["48"])),
        *(("dob_days", ["-730"]), ("生年月日", ["S25"]), ("Дата рождения", ["17.03.50"])),
    ],
)
def test_no_birth_date_gets_in_even_if_it_is_named(column, cells):
    for carry in ([], [column]):
        texts, shared = share(column, cells, carry=carry, birth_dates={("0", date(2019, 5, 5))})
        assert texts == []
        assert "birth dates" in shared.notices[0]


def test_dates_near_the_films_or_of_a_named_event_become_days():
    assert share("seen", ["2021-03-01", ""])[1].rows[::2] == [{"seen_days": "-14"}, {"seen_days": ""}]
    assert share("enrolled", ["44247"])[0] == ["-23"]
    assert share("Injury date", ["15.03.2001"])[0] == ["-7305"]
    assert (share("x", ["2012-03-15"])[0], share("x", ["2012-03-15"], carry=["x"])[0]) == ([], ["-3287"])


@pytest.mark.parametrize("column", ["age", "V00AGE", "AgeYrs", "Age at baseline"])
def test_an_exact_age_becomes_whole_years(column):
    texts, shared = share(column, ["70.9952", "72,3", ""])
    assert texts == ["70", "72", ""] and "whole years" in shared.notices[0]


def test_a_category_gets_one_spelling():
    assert share("arm", ["placebo", "Placebo", "Placebo"])[0] == ["Placebo"] * 3


@pytest.mark.parametrize("labels", [("8804551377", "8804551201"), ("E88045513", "E88045512"), ("2 Roe", "1 Roe")])
def test_encounter_numbers_give_only_the_order_of_visits(tmp_path, labels):
    assert share("Visit number", labels, ["A", "A"])[0] == ["1", "0"]
    (tmp_path / "m.csv").write_text("image,Visit number\nlate,{}\nearly,{}\n".format(*labels))
    for dates, expected in ((("20220315", "20210315"), [(365, ""), (0, "")]), (("", ""), [(None, "1"), (None, "0")])):
        for name, day in zip(("late", "early"), dates, strict=True):
            write_file(tmp_path / name, StudyDate=day)
        found = by_name(take_inventory([tmp_path / "m.csv"]))
        assert [(found[name].day, found[name].label) for name in ("late", "early")] == expected
        assert not any(secret in repr(found).lower() for secret in ("8804551", "roe"))


def test_encounters_keep_their_order_in_an_anonymous_folder_whichever_manifest_is_run_again(tmp_path):
    def visits_after(*numbers):
        rows = {number: {"subject": "A", "visit": str(8804551000 + number)} for number in numbers}
        register(folder, [Input(tmp_path / str(number), rows={"": row}) for number, row in rows.items()])
        return [each.manifest[""]["visit"] for each in folder.store.listings()]

    for number in "123":
        write_file(tmp_path / number)
    with ResultsFolder(tmp_path / "out", create=True) as folder:
        folder.set_anonymous(True)
        assert visits_after(1, 2) == ["0", "1"]
        assert visits_after(3) == visits_after(1) == visits_after(2) == ["0", "1", "2"]
        # A released key has no labels.
        folder.key.sources.update({code: replace(each, statement=None) for code, each in folder.key.sources.items()})
        with pytest.raises(InputError, match="all manifests together"):
            visits_after(1)
        assert visits_after(1, 2, 3) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("dates", "days"), [({}, {}), ({"date": "2019-05-14"}, {"date_days": "0", "injury_days": "-10"})]
)
def test_no_day_counts_from_a_birth_date_that_a_released_key_took_for_day_zero(tmp_path, dates, days):
    (tmp_path / "out.key.csv").write_text(
        "image,path,kind,value\nsubject_0001,,subject,a\n1950-03-17,,day_zero,subject_0001\n"
    )
    with ResultsFolder(tmp_path / "out", create=True) as folder:
        folder.set_anonymous(True)
        assert folder.key.sources["subject_0001"].day_zero == date(1950, 3, 17)
        register(
            folder, [Input(write_file(tmp_path / "1"), rows={"": {"subject": "a", "injury": "2019-05-04", **dates}})]
        )
        assert folder.store.listings()[0].manifest[""] == {"subject": "subject_0001", **days}


def test_a_follow_up_film_gets_its_patients_columns_without_their_table(tmp_path):
    (tmp_path / "patients.csv").write_text("subject,age\nP1,61\n")
    first = take_inventory([write_file(tmp_path / "1"), tmp_path / "patients.csv"])
    later = take_inventory([write_file(tmp_path / "2", StudyDate="20210305")], first.sources, earlier=first.entries)
    assert [entry.columns_for("left") for entry in later.entries] == [{"age": "61"}] * 2
    (tmp_path / "others.csv").write_text("subject,age\nP2,70\n")
    replaced = take_inventory([tmp_path / "others.csv"], later.sources, earlier=later.entries)
    assert any("lose their columns: 1" in notice for notice in replaced.notices)


def test_a_deleted_column_leaves_the_films_that_its_table_no_longer_lists(tmp_path):
    films = [write_file(tmp_path / name) for name in "12"]
    (tmp_path / "m.csv").write_text("image,kl,bmi\n1,2,27\n2,3,28\n")
    first = take_inventory([tmp_path / "m.csv"])
    (tmp_path / "m.csv").write_text("image,kl\n1,2\n")
    again = by_name(take_inventory([*films, tmp_path / "m.csv"], first.sources))
    assert [again[name].columns_for("left") for name in "12"] == [{"kl": "2"}, {"kl": "3"}]


@pytest.mark.parametrize(
    "secret",
    [
        *("Müller", "MUELLER", "muller", "Mullers", "JaneMüller", "Li", "h77123", "4711", "MRN004711", "山田"),
        *("17.03.1950", "3/17/50", "1950-03-17", "17 March 1950", "17. März 1950", "Mar 17th, 1950", "born 1950"),
        *("1950年3月17日"[:-1], "410 000 000 017", "AC123456", "jane@example.org", "D:\\export\\Roe\\1", "Roe^Ann"),
    ],
)
def test_a_comment_loses_what_identifies_and_keeps_the_rest(secret):
    assert KNOWN.redact(f"Same as {secret}, see above") == "Same as [removed], see above"


def test_an_ordinary_comment_is_unchanged():
    for comment in (
        "Knee li. rotated; KL 2-3, margin 17 px off, moved by 0.471100 mm; may be 10 degrees flexed",
        "Compare file_00012 of subject_0003 at x = 0.25, 12/24 months. Mark 10 is decent",
    ):
        assert KNOWN.redact(comment) == comment
    assert KNOWN.redact("山田さんの膝") == "[removed]さんの膝"
