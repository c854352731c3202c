"""Each finding is judged for itself in a study, in change over time and in the statistics."""

import math

import pytest
from cohort.support import rows
from examinations.toy import TOY_LEG
from report.cohort_tables import as_rows, knee_row
from study.films import FLAGGED, REPLACED, film, study

from KneeLandmarksLib.files.outputs import Outputs
from KneeLandmarksLib.report.study_tables import write_study_tables
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.change import find_changes, write_change
from KneeLandmarksLib.study.rows import quantities_in
from KneeLandmarksLib.study.views import View

COARSE = {"status": "review", "reasons": "too_few_pixels"}


def knee(width=5.0, grade=2, lean=None, *, toy=(), stance=(), **cells):
    """A knee film, which has only the lesser angle, or with `lean` a long leg's."""
    row = knee_row(width, examination=TOY_LEG, whole_limb=lean is not None) | cells
    values = {"splay_deg": 1.0} | ({} if lean is None else {"lean_deg": lean}) | ({"toy_grade": grade} if grade else {})
    findings = {"stance": stance} | ({"toy": toy} if grade else {})
    return row | {"measurements": row["measurements"] | values, "findings": findings, "examination": TOY_LEG}


@pytest.fixture
def tables(tmp_path):
    def write(*films):
        selection = study(*films)
        results = outcomes.results(selection, TOY_LEG)
        write_study_tables(Outputs(tmp_path), selection, outcomes.flow(selection), results)
        right = [row for row in rows(tmp_path, "study.csv") if row["side"] == "right"]
        return right, {(each.column.name, each.pairs): each for each in results if each.visit == "12"}

    return write


def cells(row, *names):
    return tuple(row[name] for name in names)


@pytest.mark.parametrize("long_leg", [COARSE, {}])
@pytest.mark.parametrize("view", [View.LONG_LEG, View.UNKNOWN, View.FLEXED])
def test_widths_and_grade_come_from_the_knee_film_and_alignment_from_the_long_leg(tables, tmp_path, long_leg, view):
    (_, later, _), results = tables(
        film(0, knee(9, 4, -3, **long_leg), view=view),
        film(0, knee(5, 2)),
        film(365, knee(4.5, 3)),
        film(360, knee(9, 1, -5, **long_leg), view=view),
    )
    assert cells(later, "image", "jsw_x250_change_mm", "change_status", "repeats") == ("2", "-0.5", "ok", "0")
    assert cells(later, "toy_image", "toy_grade", "toy_change_grade", "toy_change_status") == ("2", "3", "1", "ok")
    assert cells(later, "stance_image", "lean_change_deg", "stance_change_status") == ("3", "-2.0", "ok")
    assert [row["used"] for row in rows(tmp_path, "inventory.csv")] == ["1"] * 4
    assert results["lean_deg", "unflagged"].change.value == -2
    graded = results["toy_grade", "unflagged"]
    assert graded.progressors == 1 and math.isnan(graded.change.value)


def test_flagged_widths_cost_no_finding(tables):
    (_, later, _), results = tables(film(0, knee(lean=1, **FLAGGED)), film(365, knee(grade=3, lean=2, **FLAGGED)))
    assert cells(later, "usable", "jsw_x250_change_mm", "stance_change_status", "years") == ("0", "", "ok", "0.999")
    assert {name for name, _ in results} == {"lean_deg", "splay_deg", "toy_grade"}


@pytest.mark.parametrize("visit", [0, 1])
def test_a_doubted_finding_is_never_used_and_costs_no_width(tables, visit):
    films = [knee(lean=1), knee(grade=3, lean=2)]
    films[visit]["findings"] = {"toy": ("faint",), "stance": ("no_foot",)}
    visits, results = tables(film(0, films[0]), film(0, knee(grade=None, **FLAGGED)), film(365, films[1]))
    assert cells(visits[visit], "usable", "toy_status", "stance_reasons") == ("1", "review", "no_foot")
    assert cells(visits[1], "change_status", "toy_change_status", "stance_change_status") == ("ok", "review", "review")
    assert not {name for name, _ in results} & {"lean_deg", "splay_deg", "toy_grade"}


def test_a_replaced_knee_keeps_its_alignment_and_the_operations_change_is_flagged(tables):
    replaced = knee(None, None, 0, **REPLACED)
    (_, later, last), results = tables(film(0, knee(lean=-8)), film(365, replaced), film(730, knee(lean=1)))
    assert cells(later, "exclusion", "lean_deg", "stance_status") == ("replaced_joint", "0", "ok")
    assert cells(later, "lean_change_deg", "stance_change_reasons") == ("8.0", "replaced_between")
    assert ("lean_deg", "unflagged") not in results and results["lean_deg", "with_flagged"].knees == 1
    assert cells(last, "toy_status", "stance_reasons") == ("review", "replaced_joint"), "It should show an implant."
    assert tables(film(0, replaced), film(365, replaced))[1]["lean_deg", "unflagged"].knees == 1


def test_a_finding_on_a_film_that_may_be_anothers_is_in_doubt(tables):
    shared = knee(lean=1, picture="same")
    visits, results = tables(film(0, knee(lean=0)), film(365, shared), film(0, shared, subject="t"))
    assert cells(visits[1], "stance_status", "toy_reasons", "lean_change_deg") == ("review", "shared_picture", "")
    assert not results


def test_change_over_time_pairs_each_kind_of_film_with_its_own(tmp_path):
    films = {
        "k0": knee(5, 2),
        "l0": knee(9, 4, -3, **COARSE),
        "k1": knee(4, 2, toy=("faint",)),
        "l1": knee(9, 4, -4, **COARSE),
    }
    found = as_rows([each | {"image": name, "subject": "s", "visit": f"{name[1]}y"} for name, each in films.items()])
    write_change(tmp_path / "change.csv", find_changes(found), found)
    short, long = rows(tmp_path, "change.csv")
    assert cells(short, "baseline_image", "image", "status", "jsw_x250_change_mm") == ("k0", "k1", "ok", "-1.0")
    assert cells(short, "toy_change_grade", "toy_change_reasons", "lean_change_deg") == (
        "0",
        "finding_needs_review",
        "",
    )
    assert cells(long, "image", "status", "jsw_x250_change_mm", "toy_change_status") == ("l1", "", "", "")
    assert cells(long, "stance_baseline_image", "lean_change_deg", "stance_change_status") == ("l0", "-1.0", "ok")


def test_a_knee_model_without_an_outline_has_only_the_columns_that_it_fills():
    found = as_rows(
        [knee_row(measurements={"jlca_deg": 1.0}, outlined=False), knee_row(status="error", measurements={})]
    )
    assert [each.name for each in quantities_in(found)] == ["jlca"]
