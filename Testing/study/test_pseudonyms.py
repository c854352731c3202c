import pytest

from KneeLandmarksLib.study.pseudonyms import anonymise_columns
from KneeLandmarksLib.study.visits import read_visits, years_between


def test_subjects_are_coded_and_dates_become_days_that_still_order_the_visits():
    result = anonymise_columns(
        [
            {"subject": "H77123", "Study Date": "01.03.2021", "visit": "late", "op": "2020-02-20", "kl": "3"},
            {"subject": "h77123", "Study Date": "01.03.2020", "visit": "early", "op": "2020-02-20", "kl": "2"},
            {"subject": "H88456", "Study Date": "05.05.2019", "visit": "early", "op": "NA", "kl": "0"},
        ]
    )
    assert result.rows == [
        {"subject": "subject_0001", "Study Date_days": "365", "visit": "late", "op_days": "-10", "kl": "3"},
        {"subject": "subject_0001", "Study Date_days": "0", "visit": "early", "op_days": "-10", "kl": "2"},
        {"subject": "subject_0002", "Study Date_days": "0", "visit": "early", "op_days": "", "kl": "0"},
    ]
    assert result.carried == ("visit", "kl")
    later, first, _ = read_visits(result.rows, result.rows[0])
    assert years_between(first, later) == pytest.approx(1, abs=0.01)


def test_codes_and_day_zero_stay_as_the_manifest_grows():
    first = anonymise_columns([{"subject": "B", "date": "2020-01-11"}])
    rows = [{"subject": "A", "date": "2020-01-01"}, {"subject": "B", "date": "2020-01-01"}]
    assert anonymise_columns(rows, first.codes).rows == [
        {"subject": "subject_0002", "date_days": "0"},
        {"subject": "subject_0001", "date_days": "-10"},
    ]


@pytest.mark.parametrize(
    ("column", "text"),
    [
        *(("PatientID", "448812"), ("MRN", "448812"), ("Accession Number", "A9911"), ("Patient's Name", "Roe")),
        *(("surname", "Roe"), ("DOB", "1950-01-02"), ("date_of_birth", "18264"), ("x", "1.2.840.113619.2.55.3")),
        *(("source", "D:\\export\\Roe\\1"), ("scan", "roe.dcm"), ("note", "seen again on 3 March 2021")),
        *(("knee_id", "H77123_L"), ("surgery_date", "01/02/2020"), ("when", "20200102"), ("op_date", "43831")),
        *(("visit", "Jan 2024"), ("who", "Roe^Jane"), ("contact", "jane@example.org")),
        *(("Notes", "sister of Mrs Kim"), ("Name of patient", "Kim"), ("Referring physician", "Dr Poe")),
        *(("ref", "AC123456"), ("call", "0171 2345678"), ("Geb.", "04.03.1950")),
    ],
)
def test_what_identifies_does_not_get_through(column, text):
    result = anonymise_columns([{"subject": "H77123", column: text}])
    assert text not in repr(result.rows) + repr(result.notices)
    assert column not in result.carried


def test_ordinary_columns_are_carried_and_named():
    row = {"site": "Marburg 12", "visit_id": "V01", "bmi": "27.5", "age": "61", "validated": "yes", "arm": "1/2"}
    row |= {"tibia_mm": "71.12345678", "platelets": "250000"}
    result = anonymise_columns([{"subject": "61", "note": "moved to Marburg", **row}])
    assert result.rows == [{"subject": "subject_0001", **row}]
    assert "site, visit_id, bmi" in result.notices[-1]
