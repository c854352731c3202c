"""A finding that is declared in toy.py alone, from the queue of a study to its statistics."""

import math

import pytest
from cohort.support import rows
from examinations.toy import TOY_LEG, ToyDoubt
from study.exports import knee_film

from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.examinations.findings import findings_of, standing_doubts

LEAN_DEG = math.degrees(math.atan(20 / 200))


def lean_changes(study):
    pairs = [row for row in rows(study, "change.csv") if row["side"] == "right"]
    (summary,) = (
        row for row in rows(study, "statistics.csv") if (row["measure"], row["pairs"]) == ("lean", "unflagged")
    )
    return sorted(row["stance_change_status"] for row in pairs), int(summary["knees"]), float(summary["mean_change"])


def test_it_reaches_review_change_and_statistics(tmp_path):
    for number, date in enumerate(["20200102", "20210102"] * 2):
        knee_film(tmp_path / "export" / f"{number}.dcm", number, PatientID=f"P{number // 2}", StudyDate=date)
    study = tmp_path / "study"
    run_study(tmp_path / "export", study, visits_months=[0, 12], examination=TOY_LEG, jobs=1)
    assert lean_changes(study) == (["ok", "ok"], 2, 0)

    later = {row["image"] for row in rows(study, "change.csv")}
    with Review(study, reviewer="AB") as review:
        first, second = (item.key for item in review.items() if item.name in later)
        x, y = review.load(first).knee.landmarks_px["F12"]
        stance = findings_of(review.place_part(first, "foot", (x + 20, y + 200)).limb)["stance"]
        assert (stance.values, stance.author, stance.status) == ({"lean_deg": pytest.approx(LEAN_DEG)}, "AB", "ok")
        lost = review.place_part(second, "foot", (math.nan, math.nan))
        assert [(item.key, item.doubted) for item in review.queue()] == [(second, ("stance",))]
        assert [each.explanation for each in standing_doubts(lost.limb)] == [ToyDoubt.NO_FOOT.explanation]
        review.reject(second, finding="stance")
        assert not review.queue()
    statuses, knees, mean = lean_changes(study)
    assert (statuses.count("ok"), knees, mean) == (1, 1, pytest.approx(LEAN_DEG, abs=0.01))
    assert {row["medial_change_status"] for row in rows(study, "change.csv")} == {"ok"}
