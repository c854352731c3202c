"""The OAI's table, on made-up rows."""

import pytest

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.files.tables import write_table

BASELINE = """ID|SIDE|READPRJ|VERSION|V00BARCDJD|V00MCMJSW|V00JSW250|V00LJSW800
9000001|1: Right|16|0.8|016600000001|3.9|4.8|7.0
9000001|2: Left|16|0.8|016600000001|.P: Prosthetic|5.4|.
9000001|2: Left|19|0.8|016600000001|1|1|1
9000002|1: Right|16|0.8|016600000002|2|3|-99
9000003|1: Right|16|0.8|016600000003|2|3|4
"""


def results(folder, visits=("0", "12"), column="visit"):
    """Subject 1 has both knees at each visit, 1 mm narrower at the second. On subject 2's film no knee was found."""
    rows = [
        (f"{number}.dcm", side, "ok", "9000001", visit, width - number, 0.3, 4, 7)
        for number, visit in enumerate(visits)
        for side, width in (("right", 5), ("left", 6))
    ]
    columns = ["image", "side", "status", "subject", column, "jsw_x250_mm", "jsw_x250_uncertainty_mm"]
    rows.append(("blank.dcm", None, "no_knee", "9000002", visits[0]))
    write_table(folder / "out/knees.csv", [*columns, "jsw_min_medial_mm", "jsw_x800_mm"], rows)
    return folder / "out"


def oai(folder, text=BASELINE):
    (folder / "kxr_qjsw_duryea.txt").write_text(text)
    return folder / "kxr_qjsw_duryea.txt"


def test_the_table_as_it_is_issued(tmp_path, capsys):
    summary = evaluate(results(tmp_path), oai(tmp_path)).summary
    counts = {name: (each["knees"], each["not_measured"]) for name, each in summary["widths"].items()}
    assert counts == {"jsw_x250_mm": (2, 1), "jsw_x800_mm": (1, 0), "jsw_min_medial_mm": (1, 1)}
    figures = summary["widths"]["jsw_x250_mm"]
    assert (figures["bias"]["value"], figures["within_uncertainty_percent"]["value"]) == (0.4, 50)
    assert summary["widths"]["jsw_x800_mm"]["within_uncertainty_percent"]["value"] is None
    assert "repeat an earlier row" in summary["notes"][0] and "-99 in line 5" in summary["notes"][1]
    assert main(["evaluate", str(tmp_path / "out"), str(oai(tmp_path))]) == 0
    assert "within the stated uncertainty" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("column", "visits"),
    [
        *(("visit", pair) for pair in [("0", "24"), ("V00", "V03"), ("00", "03"), ("baseline", "2 years")]),
        *(("Visit", pair) for pair in [("00m", "24m"), ("v00", "v24")]),
        ("month", ("03", "24")),
        ("year", ("0", "2")),
    ],
)
def test_v03_is_month_24(tmp_path, column, visits):
    table = oai(tmp_path, "id,side,v01jsw250,v03jsw250\n9000001.0,1,9,4\n9000001,2,9,5\n")
    figures = evaluate(results(tmp_path, visits, column), table).summary["widths"]["jsw_x250_mm"]
    assert (figures["knees"], figures["bias"]["value"]) == (2, 0)


def test_one_visit_needs_no_column(tmp_path):
    summary = evaluate(results(tmp_path, ("",), "site"), oai(tmp_path)).summary
    assert summary["widths"]["jsw_x250_mm"]["bias"]["value"] == 0.4 and "V00" in summary["notes"][0]


@pytest.mark.parametrize(
    ("column", "visits", "message"),
    [
        ("visit", ("0", "1"), "not clear which of the OAI's visits the visit '1' is"),
        ("visit", ("0", "2005-01-31"), "not clear which"),
        ("site", ("a", "b"), "a column `visit`"),
        ("visit", ("12", "24"), r"no reading at V00 \(month 0\)"),
    ],
)
def test_visits_that_cannot_be_matched(tmp_path, column, visits, message):
    with pytest.raises(InputError, match=message):
        evaluate(results(tmp_path, visits, column), oai(tmp_path))


def test_sides_that_are_coded_another_way_are_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: SIDE '1: Left'"):
        evaluate(results(tmp_path), oai(tmp_path, BASELINE.replace("1: Right", "1: Left")))
