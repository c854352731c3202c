"""The counts and figures that a paper takes from a study's report and tables."""

import numpy as np
import pytest
from cohort.support import rows
from examinations.toy import TOY_LEG
from PIL import Image
from report.cohort_tables import as_rows, knee_row, page
from report.test_page import cards, group_rows, words
from scipy.stats import linregress
from study.films import FLAGGED, NO_KNEE, REPLACED, bones, film, published, study
from study.test_findings_apart import cells, knee, long_leg, splayed

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.finding import Finding
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.report.change_table import write_change
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.change import find_changes, model_notices
from KneeLandmarksLib.study.entries import Use
from KneeLandmarksLib.study.views import View


def doubted(compartment, width=5.0):
    """A knee with an unclear margin in one compartment."""
    other = "medial" if compartment == "lateral" else "lateral"
    return knee_row(width, status="review", reasons="doubtful_margin", findings={other: ()})


def statistics(folder, measure="jsw_x250", **wanted):
    wanted = {"measure": measure, "unit": "mm", "pairs": "unflagged", "visit": "12"} | wanted
    return [row for row in rows(folder, "statistics.csv") if wanted.items() <= row.items()]


def stages(*films, finding="landmarks"):
    return {
        stage.remaining.name: (
            (stage.remaining.patients, stage.remaining.knees),
            {each.name: (each.patients, each.knees) for each in stage.lost},
        )
        for stage in outcomes.flow(study(*films), finding)
    }


def test_only_the_knees_that_the_study_uses_are_usable_in_the_summary_the_means_and_the_methods(tmp_path):
    def own(width, seed=1):
        return knee(width, bones=bones(seed))

    html = published(
        tmp_path,
        *(film(0, own(5)), film(2, own(9), for_processing=True), film(365, own(9, seed=2))),
        *(film(550, own(9)), film(730, own(4))),
        *(film(0, knee(6), subject="t"), film(365, knee(9), subject="t")),
    )
    text = words(html)
    assert sum(row["usable"] == "1" for row in rows(tmp_path, "study.csv")) == 3
    assert "3 usable 4 set aside by the study" in text and "In all, 3 were usable." in text
    assert "Medial width at x = 0.250 (mm) 3 5.00 1.00 5.00" in text
    assert "Medial width at x = 0.250 (mm) n = 3" in text and "user (3 knees)" in text
    assert "Knees 0 (0.0 %) 0 (0.0 %) 4 (100.0 %)" in text, "An implausible change of width costs no grade."
    unused = {card["image"]: card["unused"]["medial"] for card in cards(html) if not card.get("usable")}
    assert unused == {"1": "repeat", "2": "other_person", "3": "outside_windows", "6": "implausible_change"}


def test_a_rate_has_its_own_number_of_knees(tmp_path):
    days = {"a": 365, "b": 365, "c": 100, "d": 100, "e": 100}
    films = [film(day, width, subject=name) for name in days for day, width in ((0, 5), (days[name], 4.5))]
    text = words(published(tmp_path, *films, months=None))
    (row,) = statistics(tmp_path, visit="last")
    assert cells(row, "patients", "knees", "rate_patients", "rate_knees") == ("5", "5", "2", "2")
    assert "Change a year Knees with a rate" in text and "0.00 \u22120.50 2 " in text


def test_a_knees_rate_over_all_visits_is_its_regression_slope(tmp_path):
    days, widths = [0, 400, 694], [5.0, 4.9, 4.3]
    published(tmp_path, *map(film, days, widths))
    (row,) = statistics(tmp_path, visit="last")
    assert float(row["annual_rate"]) == pytest.approx(365.25 * linregress(days, widths).slope, abs=1e-4)


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_flow_has_only_filmed_knees_and_gives_a_patient_that_knees_reason(side):
    one = {"side": side}
    found = stages(film(0, one | FLAGGED), film(0, one, subject="t"), film(365, REPLACED | one, subject="t"))
    assert found["with_knee_film"] == ((2, 2), {})
    assert found["usable_at_baseline"] == ((1, 1), {"needs_review": (1, 1)})
    assert found["usable_at_follow_up"] == ((0, 0), {"replaced_joint": (1, 1)})


@pytest.mark.parametrize(("first", "later"), [("right", "left"), ("left", "right")])
def test_a_patient_who_loses_both_knees_gets_the_more_telling_reason(first, later):
    found = stages(film(0, {"side": first} | FLAGGED), film(365, {"side": later}))
    assert found["usable_at_baseline"] == ((0, 0), {"needs_review": (1, 1), "side_not_filmed": (0, 1)})


def test_a_patient_with_only_a_lateral_view_or_who_was_left_out_has_no_filmed_knee():
    found = stages(
        film(0, 5), film(0, NO_KNEE, view=View.LATERAL, subject="t"), film(0, subject="u", unused=Use.LEFT_OUT)
    )
    assert found["with_knee_film"] == ((1, 1), {"no_knee_film": (1, None), "left_out_by_manifest": (1, None)})


@pytest.mark.parametrize("visit", [0, 1])
@pytest.mark.parametrize(("unclear", "clear"), [("lateral", "medial"), ("medial", "lateral")])
def test_a_doubt_about_one_compartment_costs_the_other_nothing(tmp_path, unclear, clear, visit):
    knees = [knee_row(5), knee_row(4.5)]
    knees[visit] = doubted(unclear, 5 - visit / 2)
    text = words(published(tmp_path, film(0, knees[0]), film(365, knees[1])))
    table, measures = rows(tmp_path, "study.csv"), {"medial": "jsw_x250", "lateral": "jsw_x800"}
    assert cells(table[visit], "usable", f"{clear}_status", f"{unclear}_status") == ("0", "ok", "review")
    assert cells(table[1], "change_status", f"{clear}_change_status") == ("review", "ok")
    assert [cells(row, "knees", "mean_change") for row in statistics(tmp_path, measures[clear])] == [("1", "-0.5")]
    assert not statistics(tmp_path, measures[unclear], pairs="with_flagged")
    analysed = (row for row in rows(tmp_path, "finding_flow.csv") if row["stage"] == "analysed")
    assert {row["finding"]: row["knees"] for row in analysed} == {clear: "1", unclear: "0"}
    assert f"{clear.capitalize()} widths: 1 knee of 1 patient analysed" in text


@pytest.mark.parametrize(("seed", "reasons"), [(1, ()), (3, ("other_person",))])
def test_knees_with_one_usable_compartment_judge_each_others_shape_and_long_legs_have_no_say(seed, reasons):
    legs = [film(day, long_leg(1) | {"bones": bones(2)}) for day in (0, 365, 730)]
    knees = [film(day, doubted("lateral") | {"bones": bones(own)}) for day, own in ((0, 1), (365, seed))]
    assert study(*legs, *knees).knees[0][1].of("medial").change.reasons == reasons


def test_each_compartment_takes_the_film_that_shows_it(tmp_path):
    published(tmp_path, film(0, 5), film(365, doubted("lateral", 4.5)), film(366, doubted("medial", 4.0)))
    later = rows(tmp_path, "study.csv")[1]
    assert cells(later, "medial_image", "jsw_x250_change_mm", "medial_change_status") == ("1", "-0.5", "ok")
    assert cells(later, "lateral_image", "jsw_x800_change_mm", "lateral_change_status") == ("2", "-1.0", "ok")


def test_a_doubted_medial_width_does_not_make_the_lateral_change_implausible():
    def lateral_reasons(later):
        knees = [knee_row(5, subject="s", visit="0"), later | {"subject": "s", "visit": "1"}]
        return find_changes(as_rows(knees))[0]["lateral"].reasons

    assert lateral_reasons(doubted("medial", 7)) == ()
    assert lateral_reasons(knee_row(7)) == ("implausible_change",)


def test_a_change_of_alignment_names_its_own_two_films(tmp_path):
    films = film(0, long_leg(1)), film(3, splayed(1)), film(380, long_leg(4)), film(365, splayed(2))
    html = published(tmp_path, *films, film(730, splayed(3)))
    names = "stance_baseline_image", "stance_change_image", "stance_years"
    _, later, last = rows(tmp_path, "study.csv")[:3]
    assert cells(later, *names, "years", "lean_change_deg") == ("0", "2", "1.04", "0.991", "3.0")
    assert cells(last, *names, "splay_change_deg") == ("1", "4", "1.99", "2.0")
    shown = cards(html)
    baselines = {
        card["image"]: [shown[n]["image"] for n, _ in card["pair"]["changes"]] for card in shown if "pair" in card
    }
    assert baselines == {"2": ["0"], "3": ["1"], "4": ["1"]}


def test_a_late_baseline_of_alignment_is_not_shown_as_that_of_the_widths(tmp_path):
    found = [knee(5, lean=lean, image=str(n), subject="s", visit=f"{n}y") for n, lean in enumerate((None, 1, 4))]
    write_change(tmp_path / "change.csv", find_changes(as_rows(found)), as_rows(found))
    last = rows(tmp_path, "change.csv")[-1]
    assert cells(last, "baseline_visit", "years", "stance_baseline_visit", "stance_years") == ("0y", "2.0", "1y", "1.0")
    shown = cards(page(tmp_path, found))
    assert [shown[index]["image"] for index, _ in shown[-1]["pair"]["changes"]] == ["0", "1"]


@pytest.mark.parametrize(("texts", "groups"), [(("1.1", "1.10"), 2), (("01", "1"), 2), (("Placebo", "placebo "), 1)])
def test_groups_differ_by_their_text_and_not_by_its_case(tmp_path, texts, groups):
    values = [*texts, "other"] * 3
    films = [
        film(day, 5, subject=str(n), columns={"": {"site": text}}) for n, text in enumerate(values) for day in (0, 365)
    ]
    published(tmp_path, *films, group_by="site")
    assert [row["knees"] for row in statistics(tmp_path)] == ["9", *[str(6 // groups)] * groups, "3"]
    assert len(group_rows(page(tmp_path, [knee_row(site=text) for text in values]), "site")) == groups + 1


def test_knees_without_a_pixel_size_are_not_lost_from_the_reports_progression(tmp_path):
    unsized = [film(day, knee_row(width, sized=False), subject="t") for day, width in ((0, 5), (365, 4))]
    text = words(published(tmp_path, film(0, 5), film(365, 4), *unsized))
    assert "x = 0.250 (% of femoral width) month 12 2 2 \u22121.25" in text


def test_a_knee_counts_once_in_a_periods_change(tmp_path):
    knees = [knee_row(width, subject="s", visit=visit) for width, visit in ((5, "0"), (4.8, "9m"), (4.5, "12m"))]
    assert "x = 0.250 (mm), after about 1 year 1 \u22120.50" in words(page(tmp_path, knees))


@pytest.mark.parametrize("finding", ["medial", "lateral", "toy", "stance"])
def test_a_pair_from_two_models_is_flagged_for_that_finding_and_names_the_remedy(tmp_path, finding):
    first, later = knee(lean=1, models={finding: "knee-old"}, review="accepted"), knee(4.5, lean=2)
    html = published(tmp_path, film(0, first), film(365, later))
    baseline, row = rows(tmp_path, "study.csv")[:2]
    flagged = {name for name in ("medial", "lateral", "toy", "stance") if row[f"{name}_change_status"] != "ok"}
    assert (flagged, row[f"{finding}_change_reasons"]) == ({finding}, "model_differs")
    assert (row["change_status"] == "ok") == (finding in ("toy", "stance"))
    assert (baseline[f"{finding}_model"], row[f"{finding}_model"]) == ("knee-old", "knee-0123")
    notices = model_notices(study(film(0, first), film(365, later)).changes)
    assert all("knee-landmarks update" in text for text in (row["message"], words(html), notices[0]))
    assert "models knee-0123, knee-old" in words(html)


def test_a_readers_grade_has_no_model_and_an_outdated_value_has_no_change():
    first, later = as_rows([knee(subject="s", visit=visit) for visit in "01"])
    first.findings["toy"] = Finding({"toy_grade": 1}, author="AB", is_grade=True)
    first.findings["lateral"] = Finding(
        first.findings["lateral"].values, (), first.model, outdated=("jsw_min_lateral",)
    )
    (changes,) = find_changes([first, later])
    assert (changes["toy"].status, changes["toy"].numbers) == ("ok", {"toy_change_grade": 1})
    assert "jsw_x800_change_mm" in changes["lateral"].numbers
    assert "jsw_min_lateral_change_mm" not in changes["lateral"].numbers


def test_a_toy_finding_goes_from_its_examination_through_review_to_change_and_statistics(tmp_path):
    pixels = read_radiograph(bundled.SAMPLE).pixels
    for name, shift in (("a", 0), ("b", 2)):
        Image.fromarray(np.roll(pixels, shift, axis=0).astype(np.uint16)).save(tmp_path / f"{name}.png")
    (tmp_path / "films.csv").write_text("image,subject,visit\na.png,S,0\nb.png,S,12\n")
    out = tmp_path / "study"
    run_study(tmp_path / "films.csv", out, visits_months=[0, 12], examination=TOY_LEG, jobs=1)
    assert [cells(row, "knees", "mean_change") for row in statistics(out, "lean", unit="deg")] == [("1", "0.0")]
    (left,) = (row for row in rows(out, "change.csv") if row["side"] == "left")
    assert cells(left, "status", "toy_change_reasons") == ("ok", "finding_needs_review")
    with Review(out, reviewer="AB") as review:
        for item in (item for item in review.items() if item.side == "left"):
            review.set_grade(item.key, 4 if item.name == left["image"] else 3, "toy")
    (graded,) = statistics(out, "toy", unit="grade")
    assert cells(graded, "knees", "progressors") == ("2", "1")
