"""Each finding is judged for itself in a study, in change over time and in the statistics."""

import math

import pytest
from cohort.support import rows
from examinations.toy import TOY_LEG
from report.cohort_tables import as_rows, knee_row
from study.films import FLAGGED, REPLACED, bones, film, study

from KneeLandmarksLib.files.outputs import Outputs
from KneeLandmarksLib.report.change_table import write_change
from KneeLandmarksLib.report.study_tables import write_study_tables
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.change import find_changes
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
        write_study_tables(Outputs(tmp_path), selection, outcomes.flows(selection), results)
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


def in_change_table(finding, *visits):
    """A finding's changes as `detect` finds them, by their two films. Film `1b` is the second of the second visit."""
    films = [
        each | {"image": f"{visit}{letter}", "subject": "s", "visit": f"{visit}y"}
        for visit, knees in enumerate(visits)
        for letter, each in zip("abc", knees, strict=False)
    ]
    changes = filter(None, (each.get(finding) for each in find_changes(as_rows(films))))
    return {(each.baseline.row.image, each.film.row.image): each for each in changes}


def shaped(seed, lean=None, reasons="", **cells):
    return knee(lean=lean, bones=bones(seed), status="review" if reasons else "ok", reasons=reasons, **cells)


@pytest.mark.parametrize("flagged", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("leans", [(None, None), (-3, 5), (-3, None), (None, 5)])
@pytest.mark.parametrize(
    "reason", ["too_few_pixels", "doubtful_margin", "beam_misses_plateau", "implausible_size", "side_conflict"]
)
def test_a_strangers_findings_have_no_change_to_use_whatever_flags_the_widths(reason, leans, flagged):
    def visits(*seeds):
        return [shaped(seeds[n], leans[n], reason if n in flagged else "") for n in (0, 1)]

    for seed, reasons in ((2, ("other_person",)), (1, ())):
        first, second = visits(1, seed)
        assert in_change_table("toy", [first], [second])["0a", "1a"].reasons == reasons
        selection = study(film(0, first), film(365, second))
        changes = filter(None, (selection.knees[0][1].of(name).change for name in ("toy", "stance")))
        assert {each.status for each in changes} == {"review" if reasons else "ok"}
        counted = {each.column.name for each in outcomes.results(selection, TOY_LEG)}
        assert not counted if reasons else "toy_grade" in counted
    first, second = visits(1, 2)
    assert in_change_table("toy", [first], [second | {"confirmed": "yes"}])["0a", "1a"].status == "ok"
    assert study(film(0, first), film(365, second, confirmed=True)).knees[0][1].of("toy").change.status == "ok"


@pytest.mark.parametrize(("lean", "reasons"), [(None, ()), (1, ("other_person",))])
def test_a_rough_fit_is_compared_only_on_a_whole_leg(lean, reasons):
    changes = in_change_table("toy", [shaped(1, lean)], [shaped(2, lean, "doubtful_fit")])
    assert changes["0a", "1a"].reasons == reasons


@pytest.mark.parametrize("reasons", ["too_few_pixels", ""])
@pytest.mark.parametrize("long_leg_days", [(0,), (0, 365), (0, 365, 730)])
def test_a_straight_leg_costs_the_flexed_knee_nothing(tables, long_leg_days, reasons):
    legs = [film(day, shaped(2, day / 365, reasons)) for day in long_leg_days]
    (first, later, _), results = tables(*legs, film(0, shaped(1, width=5)), film(365, shaped(1, width=4.5)))
    assert (first["usable"], *cells(later, "change_status", "jsw_x250_change_mm")) == ("1", "ok", "-0.5")
    assert cells(later, "toy_change_status", "stance_change_status") == ("ok", "ok")
    assert len(legs) == 1 or results["lean_deg", "unflagged"].change.value == 1


@pytest.mark.parametrize("odd_one", [0, 1])
def test_the_knee_films_tell_which_of_two_long_legs_is_the_strangers(odd_one):
    legs = [film(365 * n, shaped(2 if n == odd_one else 1, 0, "too_few_pixels")) for n in (0, 1)]
    selection = study(*legs, film(0, shaped(1)), film(365, shaped(1)))
    assert [each.of("stance").film.is_long_leg for each in selection.knees[0][:2]] == [n != odd_one for n in (0, 1)]
    assert "lean_deg" not in {each.column.name for each in outcomes.results(selection, TOY_LEG)}


def splayed(splay):
    row = knee()
    return row | {"measurements": row["measurements"] | {"splay_deg": splay}}


def long_leg(lean):
    """It has the chief angle alone, as a coarse film has no FTA."""
    row = knee(lean=lean, **COARSE)
    del row["measurements"]["splay_deg"]
    return row


@pytest.mark.parametrize("long_legs", [(0,), (1,), (2,), (1, 2)])
def test_a_long_leg_at_some_visits_costs_the_knee_films_no_change(long_legs):
    visits = [[splayed(1 + n / 2), *([long_leg(3 * n)] if n in long_legs else [])] for n in range(3)]
    expected = {("0a", "1a"): ((), {"splay_change_deg": 0.5}), ("0a", "2a"): ((), {"splay_change_deg": 1})}
    if len(long_legs) == 2:
        expected["1b", "2b"] = ("late_baseline",), {"lean_change_deg": 3}
    assert {
        pair: (each.reasons, {name: value for name, value in each.numbers.items() if name != "years"})
        for pair, each in in_change_table("stance", *visits).items()
    } == expected
    selection = study(*(film(365 * n, each) for n, knees in enumerate(visits) for each in knees))
    results = [each for each in outcomes.results(selection, TOY_LEG) if each.column.quantity.finding == "stance"]
    assert {(each.column.name, each.visit, each.knees, each.change.value) for each in results} == {
        ("splay_deg", "12", 1, 0.5),
        ("splay_deg", "24", 1, 1),
        ("splay_deg", "last", 1, 1),
    }
    assert results[-1].rate.value == pytest.approx(0.5, abs=0.001)


def test_a_long_leg_alone_at_the_last_visit_leaves_the_earlier_change(tables):
    (_, later, last), results = tables(film(0, splayed(1)), film(365, splayed(1.5)), film(730, long_leg(3)))
    assert cells(later, "splay_change_deg", "stance_change_status") == ("0.5", "ok")
    assert cells(last, "lean_deg", "lean_change_deg", "stance_change_status") == ("3", "", "")
    assert results["splay_deg", "unflagged"].change.value == 0.5


def test_a_change_between_knee_films_goes_by_their_doubts_and_not_the_long_legs(tables):
    doubt = {"findings": {"stance": ("no_foot",)}}
    _, results = tables(film(0, splayed(1)), film(365, splayed(2)), film(365, long_leg(3) | doubt))
    assert results["splay_deg", "unflagged"].change.value == 1
    _, results = tables(film(0, splayed(1)), film(365, splayed(2) | doubt), film(365, long_leg(3)))
    assert ("splay_deg", "with_flagged") not in results


def test_a_knee_model_without_an_outline_has_only_the_columns_that_it_fills():
    found = as_rows(
        [knee_row(measurements={"jlca_deg": 1.0}, outlined=False), knee_row(status="error", measurements={})]
    )
    assert [each.name for each in quantities_in(found)] == ["jlca"]
