import csv
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.cohort_tables import as_rows, knee_row

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.report.change_table import write_change
from KneeLandmarksLib.study.change import find_changes
from KneeLandmarksLib.study.visits import read_visits


def changes(folder, *rows):
    rows = as_rows({"subject": "s1", **row, "image": f"{number}.dcm"} for number, row in enumerate(rows))
    write_change(folder / "change.csv", find_changes(rows), rows)
    with (folder / "change.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_each_knee_is_compared_with_its_own_first_visit(tmp_path):
    rows = changes(
        tmp_path,
        knee_row(4.2, date="2022-03-01"),
        knee_row(5.0, date="2020-03-01"),
        knee_row(4.6, date="2021-03-01", subject="S1"),
        knee_row(6.0, date="2020-03-01", side="left"),
        knee_row(6.1, date="2022-03-01", side="left"),
        knee_row(3.0, date="2019-01-01", subject="s2"),
    )
    columns = ("side", "image", "baseline_image", "jsw_x250_change_mm", "jsw_min_medial_change_share", "status")
    assert [[row[column] for column in columns] for row in rows] == [
        ["right", "2.dcm", "1.dcm", "-0.4", "-0.005", "ok"],
        ["right", "0.dcm", "1.dcm", "-0.8", "-0.01", "ok"],
        ["left", "4.dcm", "3.dcm", "0.1", "0.00125", "ok"],
    ]
    assert float(rows[1]["years"]) == pytest.approx(2, abs=0.01)
    assert (rows[1]["jsw_x250_change_uncertainty_mm"], rows[1]["jlca_change_deg"]) == ("0.74", "0.8")


@pytest.mark.parametrize(
    "visits",
    [
        ("0", "2", "10"),
        ("V1", "v2", "Visit 10"),
        ("V00", "V01", "V03"),
        ("Baseline", "6 months", "2 years"),
        ("BL", "M12", "M108"),
        ("00m", "12m", "96m"),
        ("0", "12m", "96m"),
        ("pre-op", "6 weeks", "1,5 y"),
        ("baseline visit", "FU 1", "follow-up 2"),
        ("week -2", "day 3", "12-month follow-up"),
        ("2019", "2020", "2022"),
        ("Dec 2019", "Feb 2020", "Jan 2021"),
        ("2019-12", "2020-02", "2021-01"),
        ("13/01/2020", "02/03/2020", "01/04/2020"),
        ("01/13/2020", "03/02/2020", "04/01/2020"),
        ("05.01.20", "04.02.20", "3.3.2020"),
    ],
)
def test_visits_are_ordered_as_people_mean_them(tmp_path, visits):
    rows = changes(tmp_path, *(knee_row(5 - i, Visit=visits[i]) for i in (2, 0, 1)))
    assert [(row["baseline_visit"], row["visit"], row["jsw_x250_change_mm"]) for row in rows] == [
        (visits[0], visits[1], "-1.0"),
        (visits[0], visits[2], "-2.0"),
    ]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.dates(date(1990, 1, 1), date(2030, 1, 1)),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d 10:30", "%Y-%m-%dT08:15:00Z", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%Y 14:05"),
            *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", "serial"),
        ]
    ),
)
def test_a_date_means_the_same_in_every_clear_spelling(day, form):
    text = str((day - date(1899, 12, 30)).days) if form == "serial" else day.strftime(form)
    spelt, plain = read_visits([{"Study Date": text}, {"Study Date": day.isoformat()}], ["Study Date"])
    assert spelt == plain


@pytest.mark.parametrize(
    ("column", "texts", "message"),
    [
        ("date", ("01/02/2020", "03/04/2021"), "could be 2020-01-02 or 2020-02-01"),
        ("date", ("13/02/2020", "02/14/2021"), "different orders"),
        ("date", ("19-03-20", "21-04-22"), "could be"),
        ("date", ("2020-01-01", "2021-02-30"), "'2021-02-30' is not a date"),
        ("date", ("2020-01-01", "Jan-24"), "is not a date"),
        ("date", ("2020-01-01", "7"), "is not a date"),
        ("visit", ("spring", "autumn"), "no clear place in time"),
        ("visit", ("V2", "6 months"), "no clear order"),
        ("visit", ("V1", "FU1"), "no clear order"),
    ],
)
def test_an_unclear_order_is_refused(tmp_path, column, texts, message):
    with pytest.raises(InputError, match=message):
        changes(tmp_path, *(knee_row(**{column: text}) for text in texts))


def test_a_birth_date_is_no_visit_and_two_film_dates_are_refused(tmp_path):
    assert find_changes(as_rows([knee_row(subject="s", birth_date="1950-01-01")] * 2)) is None
    with pytest.raises(InputError, match="rename"):
        changes(tmp_path, knee_row(visit_date="2020-01-01", scan_date="2020-01-02"))


def test_a_column_can_name_the_unit(tmp_path):
    (row,) = changes(tmp_path, knee_row(months="18"), knee_row(months="0"))
    assert row["years"] == "1.5"


def test_magnification_is_flagged_and_leaves_the_share_unchanged(tmp_path):
    (row,) = changes(tmp_path, knee_row(5, visit="0"), knee_row(4.75, femoral_mm=76, visit="1"))
    assert (row["status"], row["reasons"]) == ("review", "femoral_width_differs")
    assert (row["jsw_x250_change_mm"], row["jsw_x250_change_share"]) == ("-0.25", "0.0")


@pytest.mark.parametrize(
    ("later", "reasons"),
    [
        ({"spacing_source": "PixelSpacing (calibrated)"}, "spacing_source_differs"),
        ({"model": "other"}, "model_differs"),
        ({"status": "review", "reasons": "doubtful_fit"}, "knee_needs_review"),
        ({"status": "review", "reasons": "doubtful_fit", "review": "accepted"}, ""),
        ({"femoral_mm": 81}, ""),
        ({"visit": ""}, "no_visit"),
        ({"width_mm": None}, "not_measured"),
    ],
)
def test_reasons_for_a_pair(tmp_path, later, reasons):
    (row,) = changes(tmp_path, knee_row(visit="0"), knee_row(**{"visit": "1", **later}))
    assert row["reasons"] == reasons


def test_without_a_pixel_size_the_change_is_a_share(tmp_path):
    (row,) = changes(tmp_path, knee_row(5, sized=False, visit="0"), knee_row(4, sized=False, visit="1"))
    assert (row["jsw_x250_change_mm"], row["jsw_x250_change_share"], row["status"]) == ("", "-0.0125", "ok")


def test_a_replacement_ends_the_follow_up_even_if_a_later_film_misses_it(tmp_path):
    replaced = knee_row(None, visit="2", status="review", reasons="replaced_joint")
    rows = changes(tmp_path, knee_row(visit="0"), knee_row(4, visit="1"), replaced, knee_row(9, visit="3"))
    assert [(row["status"], row["jsw_x250_change_mm"]) for row in rows] == [
        ("ok", "-1.0"),
        ("ended", ""),
        ("ended", ""),
    ]
    assert "ends the follow-up" in rows[1]["message"]


def test_a_rejected_baseline_gives_way_to_the_next_visit_and_says_so(tmp_path):
    (row,) = changes(
        tmp_path, knee_row(9, visit="0", review="rejected"), knee_row(5, visit="1"), knee_row(4, visit="2")
    )
    assert (row["baseline_visit"], row["jsw_x250_change_mm"], row["reasons"]) == ("1", "-1.0", "late_baseline")


def test_two_baselines_give_no_number_until_one_is_rejected(tmp_path):
    rows = changes(tmp_path, knee_row(5, visit="0"), knee_row(6, visit="0"), knee_row(4, visit="1"))
    assert {(row["reasons"], row["jsw_x250_change_mm"]) for row in rows} == {("repeated_baseline", "")}
    (row,) = changes(
        tmp_path, knee_row(5, visit="0", review="rejected"), knee_row(6, visit="0"), knee_row(4, visit="1")
    )
    assert (row["status"], row["jsw_x250_change_mm"]) == ("ok", "-2.0")


def test_a_subject_stays_text_in_a_spreadsheet(tmp_path):
    (row,) = changes(tmp_path, knee_row(visit="0", subject="=1+1"), knee_row(visit="1", subject="=1+1"))
    assert row["subject"] == "'=1+1"
