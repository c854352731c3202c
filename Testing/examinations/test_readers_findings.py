"""What readers do to a grade and to a finding of the geometry, on a toy that has one of each."""

import shutil

import numpy as np
import pytest
from cohort.support import LEFT, RIGHT, drag, rows
from examinations.analytic_legs import plain_leg
from examinations.toy import TOY_LEG
from knees import altered

from KneeLandmarksLib import InputError, Reason, bundled
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations import editing, grades
from KneeLandmarksLib.examinations.differences import changes
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.record import codec
from KneeLandmarksLib.record.record import Limb, Record

GRADE = ("toy_grade", "toy_probability", "toy_status", "toy_reasons", "toy_reviewed_by", "auto_toy_grade")
LEAN = ("stance_status", "stance_reasons", "stance_reviewed_by")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("findings")
    shutil.copyfile(bundled.SAMPLE, root / "a.dcm")
    detect_cohort(root / "a.dcm", root / "results", examination=TOY_LEG, jobs=1)
    return root / "results"


@pytest.fixture
def results(finished, tmp_path):
    return shutil.copytree(finished, finished.with_name(tmp_path.name))


def cells(folder, names, knee=1, table="knees.csv"):
    return tuple(rows(folder, table)[knee][name] for name in names)


def nudged(knee):
    return move_landmarks(knee, knee.points_px + (np.arange(16) == 12)[:, None] * (3, 0))


def test_a_readers_grade_is_theirs_through_an_edit_a_new_run_and_measure(results, tmp_path):
    theirs = ("3", "", "ok", "", "AB", "3")
    with Review(results, reviewer="AB") as review:
        review.accept(LEFT)
        assert review.set_grade(LEFT, 3).limb.decisions.verdict == "accepted", "A grade does not end the acceptance."
    assert cells(results, GRADE) == theirs and cells(results, ["auto_toy_probability", "edited"]) == (
        "0.75",
        "toy_grade",
    )
    with Review(results, reviewer="CD") as review:
        review.save(LEFT, nudged(review.load(LEFT).knee))
    drag(results / "markups" / "a.mrk.json", point=1)
    detect_cohort(results.parent / "a.dcm", results, examination=TOY_LEG, spacing_mm=0.31, jobs=1)
    assert cells(results, GRADE) == theirs
    measure_saved(shutil.copy(results / "markups" / "a.mrk.json", tmp_path), tmp_path / "out")
    assert cells(tmp_path / "out", GRADE) == theirs
    assert {row["reader"]: row["toy_grade"] for row in rows(results, "readings.csv") if row["knee"] == "2"} == {
        "AB": "3",
        "CD": "",
    }
    with Review(results, reviewer="AB") as review:
        review.set_grade(LEFT, None)
    assert cells(results, GRADE) == ("3", "0.75", "review", "faint", "", "3")


def test_only_a_declared_grade_can_be_set_and_a_replaced_joint_has_none(results):
    with Review(results, reviewer="AB") as review:
        for value, name in ((5, None), (1.5, None), (2, "other")):
            with pytest.raises(InputError, match="one of"):
                review.set_grade(RIGHT, value, name)
        review.set_grade(LEFT, 1)
        for key, grade in ((RIGHT, 2), (LEFT, 1)):
            assert "toy_grade" not in review.set_flag(key, Reason.REPLACED_JOINT, True).knee.measurements
            with pytest.raises(InputError, match="replaced"):
                review.set_grade(key, 4)
            assert review.set_flag(key, Reason.REPLACED_JOINT, False).knee.measurements["toy_grade"] == grade
        assert not review.load(RIGHT).limb.touched


def test_accepting_a_knee_vouches_for_no_doubted_finding(results):
    with Review(results, reviewer="AB") as review:
        assert [(item.key, item.status, item.doubted) for item in review.queue()] == [(LEFT, "ok", ("toy", "stance"))]
        review.accept(LEFT)
        assert review.queue()[0].doubted == ("toy", "stance")
        review.accept(LEFT, finding="toy")
        review.accept(LEFT, finding="stance")
        assert not review.queue()
        with pytest.raises(InputError, match="findings"):
            review.accept(LEFT, finding="other")
    assert cells(results, GRADE) == ("3", "", "ok", "", "AB", "3") and cells(results, LEAN) == ("ok", "", "AB")


def test_an_edit_ends_the_acceptance_only_of_what_it_alters(results):
    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
        review.accept(RIGHT, finding="stance")
        assert "stance" in review.set_grade(RIGHT, 0).limb.decisions.verdicts
        decisions = review.place_part(RIGHT, "foot", (100, 500)).limb.decisions
        assert (decisions.verdict, list(decisions.verdicts)) == ("accepted", ["landmarks"])
        review.accept(RIGHT, finding="stance")
        decisions = review.save(RIGHT, nudged(review.load(RIGHT).knee)).limb.decisions
        assert not decisions.verdicts


def test_a_rejection_takes_what_it_is_about_and_spares_what_a_reader_vouched_for(results):
    with Review(results, reviewer="AB") as review:
        review.reject(RIGHT, finding="stance")
        review.set_grade(LEFT, 4)
        review.reject(LEFT, "bad_film")
    assert cells(results, ("usable", "lean_deg", "toy_grade", *LEAN), 0) == ("1", "", "2", "review", "rejected", "AB")
    assert cells(results, ("usable", "jsw_x250_mm", "toy_grade", "toy_status", "stance_status")) == (
        "0",
        "",
        "4",
        "ok",
        "",
    )
    with Review(results, reviewer="AB") as review:
        review.set_verdict(RIGHT, "", finding="stance")
        review.reject(RIGHT, "replaced_joint")
        review.reject(LEFT, "not_a_knee")
    assert cells(results, ("lean_deg", "toy_grade", *LEAN), 0) == ("0.0", "", "review", "replaced_joint", "")
    assert cells(results, ("toy_grade", "toy_status")) == ("", "")


def test_a_missed_part_takes_one_click_reaches_the_markups_and_can_be_taken_back(results, tmp_path):
    with Review(results, reviewer="AB") as review:
        before = review.load(LEFT)
        x, y = before.knee.landmarks_px["F12"]
        after = review.place_part(LEFT, "foot", (x + 100, y + 100))
    assert cells(results, ("lean_deg", "stance_status", "edited")) == ("45.0", "ok", "heel")
    assert [row["edited_by"] for row in rows(results, "further_landmarks.csv") if row["landmark"] == "heel"] == [
        "",
        "AB",
    ]
    drag(results / "markups" / "a.mrk.json", node=-1, by_mm=(-100 * before.knee.spacing.x_mm, 0))
    measure_saved(results, tmp_path)
    assert cells(tmp_path, ["lean_deg"]) == ("0.0",)
    undone = editing.edit(after.limb, before.knee, "AB", base=after.knee)
    assert "foot" not in undone.knee.parts and not undone.touched
    assert not changes(editing.edit(undone, after.knee, "AB").knee, after.knee)


def test_a_knee_that_was_reviewed_before_there_were_findings_gets_them_from_the_next_run(finished):
    with Review(finished) as review:
        new = review.film(1)

    def bare(knee):
        knee = knee.with_findings({"toy": None, "stance": None})
        return altered(knee, other_parts={"patella": knee.parts["patella"]})

    old = new.with_limb(editing.judge(new.limbs[0].mapped(bare), "accepted", "AB"))
    knee = editing.carry_over(old, new).knees[0]
    assert (knee.measurements, knee.findings) == (
        pytest.approx(new.knees[0].measurements, abs=1e-5),
        new.knees[0].findings,
    )


def test_an_independent_reader_learns_nothing_of_the_models_grade(results):
    with Review(results, reviewer="AB", independent=True) as review:
        assert [item.doubted for item in review.items()] == [("stance",), ()]
        cases = [review.load(LEFT), review.save(LEFT, nudged(review.load(LEFT).knee)), review.accept(LEFT)]
        with pytest.raises(InputError, match="of their own"):
            review.accept(LEFT, finding="toy")
        assert review.set_grade(LEFT, 3).knee.measurements["toy_grade"] == 3
        cases.append(review.set_grade(LEFT, None))
        for knee in (knee for case in cases for knee in (case.knee, case.limb.automatic, *case.film.knees)):
            assert not [name for name in (*knee.measurements, *knee.findings) if name.startswith("toy")]
    assert cells(results, GRADE) == ("3", "0.75", "review", "faint", "", "3")


def read(results, **given):
    for reader, grade in given.items():
        with Review(results, reviewer=reader, independent=True) as review:
            review.set_grade(RIGHT, grade)
            review.accept(RIGHT)


def test_readers_who_differ_in_a_grade_cost_no_width_and_can_be_settled(results):
    read(results, AB=None, CD=1)
    assert cells(results, GRADE, 0) == ("1", "", "ok", "", "CD", "2"), "A reader without a grade disputes none."
    read(results, EF=2)
    assert cells(results, ("usable", "toy_status", "toy_reasons", "stance_status"), 0) == (
        "1",
        "review",
        "readers_disagree",
        "ok",
    )
    assert [row["toy_grade"] for row in rows(results, "readings.csv")] == ["", "1", "2"]
    with Review(results, reviewer="GH") as review:
        assert [item.disagreements for item in review.disagreements()] == [("toy",)]
        with pytest.raises(InputError, match="gave no toy"):
            review.settle(RIGHT, "AB")
        review.settle(RIGHT, "EF")
    assert cells(results, GRADE, 0) == ("2", "", "ok", "", "EF", "2")


@pytest.mark.parametrize("readers_first", [False, True])
def test_an_ordinary_grade_leaves_the_readers_their_verdict_and_their_points(results, readers_first):
    def grade():
        with Review(results, reviewer="AB") as review:
            review.set_grade(LEFT, 1)

    def correct():
        with Review(results, reviewer="CD", independent=True) as review:
            review.save(LEFT, nudged(review.load(LEFT).knee))
            review.accept(LEFT)

    for step in (correct, grade) if readers_first else (grade, correct):
        step()
    for _ in range(2):
        assert cells(results, ("review", "toy_grade", "toy_reviewed_by")) == ("accepted", "1", "AB")
        assert "F12" in cells(results, ["edited"])[0]
        with Review(results, reviewer="EF") as review:
            review.comment(LEFT, "seen")


def test_settling_with_a_reader_who_gave_no_grade_keeps_the_others(results):
    read(results, AB=None, CD=1)
    with Review(results, reviewer="CD", independent=True) as review:
        review.place_part(RIGHT, "foot", (0, 500))
    assert cells(results, ("usable", *LEAN), 0) == ("1", "review", "readers_disagree", "")
    with Review(results, reviewer="GH") as review:
        review.settle(RIGHT, "AB")
    assert cells(results, (*GRADE, "lean_deg", "stance_status"), 0) == ("1", "", "ok", "", "CD", "2", "0.0", "ok")


def test_a_doubtful_hip_that_is_moved_back_is_doubtful_again():
    knee = editing.measured(altered(plain_leg(), findings={"alignment": ("hip_cut_off",)}))
    moved = editing.edit(Limb(1, knee), editing.with_part_at(knee, "hip", (152, 130)), "AB")
    undone = editing.edit(moved, knee, "AB").knee
    assert [each.findings["alignment"] for each in (knee, moved.knee, undone)] == [
        ("hip_cut_off",),
        (),
        ("hip_cut_off",),
    ]


def test_independent_readers_start_from_a_part_that_a_reviewer_has_added(results):
    with Review(results, reviewer="AB") as review:
        lean = review.place_part(LEFT, "foot", (500, 500)).knee.measurements["lean_deg"]
    with Review(results, reviewer="CD", independent=True) as review:
        assert review.accept(LEFT).knee.measurements["lean_deg"] == pytest.approx(lean)
    assert cells(results, ("stance_status", "review")) == ("ok", "accepted")


@pytest.mark.parametrize("order", ["before", "together", "after", "taken back"])
def test_they_get_that_part_whenever_the_reviewer_graded_and_never_the_grade(results, order):
    with Review(results, reviewer="AB") as review:
        knee = review.set_grade(LEFT, 1).knee if order in ("before", "taken back") else review.load(LEFT).knee
        knee = grades.with_grade(knee, 1) if order == "together" else knee
        review.save(LEFT, editing.with_part_at(knee, "foot", (500, 500)))
        review.set_grade(LEFT, None if order == "taken back" else 1)
    with Review(results, reviewer="CD", independent=True) as review:
        for case in (review.load(LEFT), review.accept(LEFT)):
            assert case.knee.other_parts["foot"].points_px.tolist() == [[500, 500]]
            assert "toy_grade" not in codec.encode(case.film) and not case.knee.reader_grades
    grade = ("3", "0.75", "review", "faint", "", "3") if order == "taken back" else ("1", "", "ok", "", "AB", "3")
    assert cells(results, (*GRADE, "stance_status")) == (*grade, "ok")
    with Review(results) as review:
        limb = review.load(LEFT).limb
    assert list(limb.opinions) == (["CD"] if order == "taken back" else ["CD", ""])
    assert limb.decisions.verdict == "accepted"
    assert limb.seen_by("EF").knee.measurements["toy_probability"] == 0.75
    (exported,) = codec.decode(codec.encode(Record((limb.without_history(),))))[0].limbs
    assert exported.decisions == limb.decisions and not changes(exported.seen_by("EF").knee, limb.seen_by("EF").knee)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (None, ("-7.0", "ok", "")),
        ("review,doubtful_hip,", ("-7.0", "review", "doubtful_hip")),
        ("ok,,AB", ("-7.0", "ok", "")),
        ("review,rejected,AB", ("", "review", "rejected")),
    ],
)
def test_a_table_of_points_gives_the_legs_parts_and_keeps_their_doubts(tmp_path, stated, expected):
    parts = plain_leg(hka=-7).parts
    points = (each for part in parts.values() for each in zip(part.scheme.landmarks, part.points_px, strict=True))
    lines = "".join(f"a.png,1,right,{name},{x},{y}\n" for name, (x, y) in points)
    (tmp_path / "landmarks.csv").write_text(f"image,knee,side,landmark,x_px,y_px\n{lines}")
    if stated:
        header = "image,knee,reasons,spacing_x_mm,spacing_y_mm,spacing_source,alignment_status,alignment_reasons"
        (tmp_path / "knees.csv").write_text(f"{header},alignment_reviewed_by\na.png,1,,1,1,user,{stated}\n")
    summary = measure_saved(tmp_path / "landmarks.csv", tmp_path / "out")
    assert cells(tmp_path / "out", ("hka_deg", "alignment_status", "alignment_reasons"), 0) == expected
    assert summary.doubted == ({"alignment": 1} if "doubtful_hip" in expected else {})


@pytest.mark.parametrize(("knee", "expected"), [("1", ("review", "3")), ("one", ("error", ""))])
def test_a_retyped_table_of_knees_keeps_its_flags_and_grades_or_names_its_fault(tmp_path, knee, expected):
    lines = "".join(f"a.png,1,right,{name},{x},{y}\n" for name, (x, y) in plain_leg().landmarks_px.items())
    (tmp_path / "landmarks.csv").write_text(f"image,knee,side,landmark,x_px,y_px\n{lines}")
    header = "Image,Knee,Reasons,Spacing X mm,Spacing Y mm,Spacing Source,KL Grade,KL Status"
    (tmp_path / "knees.csv").write_text(f"{header}\na.png,{knee},doubtful_fit,1,1,user,3,ok\n")
    measure_saved(tmp_path / "landmarks.csv", tmp_path / "out")
    assert cells(tmp_path / "out", ("status", "kl_grade"), 0) == expected
