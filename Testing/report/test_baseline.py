"""The baseline table, against statsmodels, and what it says of flags that nobody has read."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from cohort.support import rows as read_rows
from report.cohort_tables import as_rows, knee_row
from statsmodels.stats.proportion import proportion_confint
from study.films import FLAGGED, film, published, study

from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.report.baseline import baseline_of, flagged_by_grade, write_baseline
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.report.study_section import overview
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.statistics import student_t


def graded(width_mm, grade, *, flagged=False, **cells):
    doubt = {"status": "review", "reasons": "doubtful_margin"} if flagged else {}
    row = knee_row(width_mm, findings={"kl": ("unsure_grade",) * flagged}, **doubt, **cells)
    row["measurements"]["kl_grade"] = float(grade)
    return row


def written(tmp_path, cells, group_by=None):
    write_baseline(tmp_path / "baseline.csv", baseline_of(as_rows(cells), group_by))
    names = "group", "measure", "unit", "level", "per", "values"
    return {tuple(filter(None, map(row.get, names))): row for row in read_rows(tmp_path, "baseline.csv")}


def numbers(row, *names):
    return pytest.approx([float(row[name]) for name in names], abs=1e-5)


def clustered(values, people):
    return sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": people}, use_t=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_intervals_are_those_of_statsmodels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(60), rng.integers(1, 3, 60))
    widths = 4 + rng.normal(size=60)[people] + rng.normal(0, 0.3, len(people))
    grades, sides = np.clip(np.rint(5.5 - widths), 0, 4), np.where(np.diff(people, prepend=-1), "right", "left")
    table = written(
        tmp_path, [graded(w, g, subject=p, side=s) for w, g, p, s in zip(widths, grades, people, sides, strict=True)]
    )
    width = table["jsw_x250", "mm", "knee", "usable"]
    assert list(clustered(widths, people).conf_int()[0]) == numbers(width, "mean_low", "mean_high")
    assert [widths.std(ddof=1), *np.quantile(widths, [0.25, 0.5, 0.75])] == numbers(width, "sd", "q1", "median", "q3")
    share, by_knee = (grades >= 2).mean(), table["kl", "grade", "2 or more", "knee", "usable"]
    effective = share * (1 - share) / clustered(1.0 * (grades >= 2), people).bse[0] ** 2
    assert effective < len(people)
    assert list(proportion_confint(share * effective, effective, method="wilson")) == numbers(
        by_knee, "share_low", "share_high"
    )
    ill, by_person = len(set(people[grades >= 2])), table["kl", "grade", "2 or more", "person", "usable"]
    assert [ill, *proportion_confint(ill, 60, method="wilson")] == numbers(
        by_person, "count", "share_low", "share_high"
    )


def test_students_t_is_scipys():
    degrees = [*range(2, 40), 300, 50_000]
    assert [student_t(each) for each in degrees] == pytest.approx(scipy.stats.t.ppf(0.975, degrees), rel=1e-9)


def test_each_knee_counts_once_at_its_first_visit_in_its_group_and_its_unit(tmp_path):
    cells = [
        graded(9, 0, subject="a", visit="BL", arm="Drug", sex="F", flagged=True),
        graded(5, 1, subject="A", visit="BL", arm="Drug", sex="F"),
        graded(1, 4, subject="a", visit="12m", arm="Drug", sex="F"),
        graded(1, 4, subject="a", visit="12m", arm="Drug", sex="F", side="left"),
        graded(3, 2, subject="b", visit="BL", arm="drug ", sex="M"),
        graded(4, 2, subject="c", visit="BL", arm="Placebo", sex="F", sized=False),
    ]
    table = written(tmp_path, cells, "Arm")
    assert numbers(table["arm = Drug", "jsw_x250", "mm", "knee", "all_measured"], "n", "mean") == [2, 4]
    assert table["arm = Placebo", "jsw_x250", "mm", "knee", "usable"]["n"] == "0"
    assert numbers(table["jsw_x250", "share", "knee", "usable"], "n", "mean") == [3, 0.05]
    assert numbers(table["sex", "F", "person"], "n", "count") == [3, 2]


@pytest.mark.parametrize("with_disease", [True, False])
def test_the_report_says_when_the_flagged_knees_differ(tmp_path, with_disease):
    ill, others = np.arange(40) % 2, np.arange(40) % 4 < 2
    flags = ill * others if with_disease else others
    rows = as_rows([graded(5 - 3 * ill[i], 3 * ill[i], flagged=bool(flags[i]), image=f"k{i}") for i in range(40)])
    baseline = baseline_of(rows)
    assert flagged_by_grade(baseline, "kl", "medial") == {0: (0 if with_disease else 10, 20), 3: (10, 20)}
    write_report(tmp_path / "report.html", rows, baseline=baseline)
    text = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").replace("&nbsp;", " ").split())
    said = "2 or more, by knee: 33.3 % in the 30 usable, but 50.0 % in all 40.", "Flags go with the grade."
    assert [each in text for each in said] == [with_disease] * 2
    assert ("moves no main figure" in text) != with_disease
    assert f"Kellgren-Lawrence grade, {flags.sum()} of 40" in text


def test_a_studys_change_stands_beside_that_of_all_measured_knees(tmp_path):
    pairs = zip("abcde", (5, 5, 5, knee_row(5) | FLAGGED, 5), (4.9, 5, 4.8, 4, knee_row(4.3) | FLAGGED), strict=True)
    films = [
        film(day, knee, subject=subject) for subject, *knees in pairs for day, knee in zip((0, 365), knees, strict=True)
    ]
    assert "Leaving out the flagged knees changes the figures" in published(tmp_path, *films, months=(0, 12))
    first = read_rows(tmp_path, "statistics.csv")[0]
    assert numbers(first, "knees", "mean_change", "all_knees", "all_mean_change") == [3, -0.1, 5, -0.4]


def test_a_study_of_one_visit_analyses_its_baseline():
    selection = study(*(film(0, 5, subject=subject) for subject in "abc"), months=None)
    flows = outcomes.flows(selection)
    assert [stage.remaining.name for stage in flows["medial"]][-2:] == ["usable_at_baseline", "analysed"]
    assert flows["medial"][-1].remaining.patients == 3 and "baseline.csv" in overview(selection, flows)
    assert outcomes.results(selection, KneeExamination()) == []
