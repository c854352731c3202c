import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.quantity import Quantity
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.evaluation.output import summary_text
from KneeLandmarksLib.examinations import _REGISTERED
from KneeLandmarksLib.examinations.examination import Examination
from KneeLandmarksLib.examinations.grades import with_grade
from KneeLandmarksLib.files.tables import read_table, write_table
from KneeLandmarksLib.study.grade_statistics import calibration_error, confusion, weighted_kappa

# The model's grade, its probability and status, and the reader's grade. The last knee is replaced.
KNEES = [(0, 0.8, "ok", 0), (1, 0.4, "review", 3), (2, 0.8, "ok", 2), (4, 0.8, "ok", 3), (None, None, None, 4)]


@pytest.fixture
def results(tmp_path):
    """The widths' status is the opposite of the grade's, and the manifest's own `kl` is carried along."""
    rows = [
        (f"../{n}.png", "right", "review" if status == "ok" else "ok", f"900000{n}", 4, grade, probability, status)
        for n, (grade, probability, status, _) in enumerate(KNEES)
    ]
    columns = ["image", "side", "status", "subject", "kl", "kl_grade", "kl_probability", "kl_status"]
    write_table(tmp_path / "out/knees.csv", columns, rows)
    return tmp_path / "out"


def reference(results, heading="kl", spelling="{}"):
    rows = [(f"{n}.png", spelling.format(knee[-1])) for n, knee in enumerate(KNEES)]
    write_table(results.parent / "mine.csv", ["image", heading], rows)
    return results.parent / "mine.csv"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2).filter(lambda pairs: np.ptp(pairs) > 0))
def test_kappa_is_cohens_from_the_table_of_confusion(pairs):
    table, weights = confusion(pairs, 5), np.subtract.outer(range(5), range(5)) ** 2
    by_chance = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    assert weighted_kappa(pairs) == pytest.approx(1 - (weights * table).sum() / (weights * by_chance).sum())


def test_errors_of_calibration_in_two_bins_do_not_cancel():
    stated, hits = np.array([0.3, 0.3, 1.0, 0.9]), np.array([True, False, True, False])
    assert calibration_error(stated, hits) == pytest.approx((0.2 + 0.45) / 2)


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [("kl", "{}"), ("KL grade", "KL {}"), ("kl_grade", "{}.0"), ("V00XRKL", "{0}: {0}"), ("Kellgren-Lawrence", "G{}")],
)
def test_a_grade_as_people_write_it(results, heading, spelling):
    figures = evaluate(results, reference(results, heading, spelling)).summary["grades"]["kl_grade"]
    assert (figures["knees"], figures["not_graded"], figures["exact_percent"]["value"]) == (4, 1, 50)
    assert figures["kappa"]["value"] == pytest.approx(1 - 1.25 / 3.75, abs=1e-5)
    assert figures["calibration_error"] == pytest.approx((0.4 + 3 * (0.8 - 2 / 3)) / 4, abs=1e-5)
    assert figures["confusion"][3] == [0, 1, 0, 0, 1]
    assert (figures["ok_only"]["knees"], figures["ok_only"]["within_one_percent"]) == (3, 100)


def test_the_command_prints_and_writes_them(results, capsys):
    out = results / "evaluation"
    assert main(["evaluate", str(results), str(reference(results)), "--out", str(out)]) == 0
    printed = capsys.readouterr().out
    assert "Quadratic weighted kappa" in printed and "Reference 3   0   1   0   0   1" in printed
    assert json.loads((out / "evaluation.json").read_text())["widths"] == {}
    rows = [(row["status"], row["difference"]) for row in read_table(out / "grade_differences.csv", ["image"])]
    assert rows == [("ok", "0"), ("review", "-2"), ("ok", "0"), ("ok", "1"), ("", "")]
    assert np.asarray(Image.open(out / "grade_agreement.png")).std() > 5


def test_cells_that_hold_no_grade_are_missing_and_named(results):
    write_table(
        path := reference(results), ["image", "KL"], [("0.png", "TKR"), ("1.png", 9), ("2.png", "II"), ("3.png", "2-3")]
    )
    summary = evaluate(results, path).summary
    assert (summary["grades"]["kl_grade"]["knees"], summary["grades"]["kl_grade"]["exact_percent"]["value"]) == (1, 100)
    assert "2 cell(s)" in summary["notes"][0] and "line 2: KL 'TKR'" in summary["notes"][0]
    assert "kl_grade 9 in line 3" in summary["notes"][1]


def test_a_copy_of_our_grade_beside_the_readers_is_not_taken_for_it(results):
    write_table(path := reference(results), ["image", "kl_grade", "KL"], [("0.png", 0, 2)])
    with pytest.raises(InputError, match="'kl_grade' and 'KL' could each be"):
        evaluate(results, path)


def test_the_oais_table_of_grades(results):
    (path := results.parent / "kxr_sq_bu00.txt").write_text(
        "ID|SIDE|READPRJ|V00XRKL\n9000000|1: Right|15|1: 1\n9000000|1: Right|37|4: 4\n9000002|1: Right|15|2: 2\n"
        "9000003|1: Right|15|.P: Prosthetic\n"
    )
    figures = evaluate(results, path).summary["grades"]["kl_grade"]
    assert (figures["knees"], figures["bias"]["value"]) == (2, -0.5)


def test_an_angle_goes_by_its_own_findings_status(tmp_path, monkeypatch):
    class Legs(Examination):
        quantities = (Quantity("hka", "Hip-knee-ankle angle", ("deg",), "angle", finding="alignment"),)

    monkeypatch.setitem(_REGISTERED, "legs", Legs())
    rows = [("a", "review", -5, "ok"), ("b", "review", 2, "ok"), ("c", "ok", 9, "review")]
    write_table(tmp_path / "knees.csv", ["image", "status", "hka_deg", "alignment_status"], rows)
    write_table(tmp_path / "mine.csv", ["image", "HKA (°)"], [("a", -4.5), ("b", 1.5), ("c", 0)])
    summary = evaluate(tmp_path, tmp_path / "mine.csv").summary
    figures = summary["widths"]["hka_deg"]
    assert (figures["knees"], figures["bias"]["value"]) == (3, 3)
    assert figures["ok_only"].items() >= {"knees": 2, "bias": 0, "mean_absolute_difference": 0.5}.items()
    assert "alignment_status ok" in summary_text(summary)


def test_a_width_goes_by_its_compartments_status(tmp_path):
    columns = ["jsw_x250_mm", "jsw_x800_mm", "medial_status", "lateral_status"]
    write_table(tmp_path / "knees.csv", ["image", "status", *columns], [("a", "review", 4, 9, "ok", "review")])
    write_table(tmp_path / "mine.csv", ["image", *columns[:2]], [("a", 4, 6)])
    widths = evaluate(tmp_path, tmp_path / "mine.csv").summary["widths"]
    assert [widths[name]["ok_only"]["knees"] for name in columns[:2]] == [1, 0]


def test_a_grade_that_a_reader_left_alone_is_not_theirs(tmp_path):
    detect_cohort([bundled.SAMPLE], tmp_path, jobs=1)
    for who, grades in (("AB", (3, 2)), ("CD", (4,))):
        with Review(tmp_path, reviewer=who, independent=True) as review:
            for key, grade in zip(sorted(item.key for item in review.items()), grades, strict=False):
                review.save(key, with_grade(review.load(key).knee, grade))
    summary = evaluate(tmp_path, tmp_path, readers=("AB", "CD")).summary
    figures = summary["grades"]["kl_grade"]
    assert (figures["knees"], figures["bias"]["value"], figures["calibration_error"]) == (1, -1, None)
    assert summary["widths"] == {}
