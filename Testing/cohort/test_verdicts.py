"""Tables of verdicts, and the findings that a study asks about."""

import openpyxl
import pytest
from cohort.support import LEFT, RIGHT, outputs, rows

from KneeLandmarksLib import InputError, Reason
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.verdicts import take_verdicts
from KneeLandmarksLib.examinations.findings import findings_of
from KneeLandmarksLib.examinations.questions import questions, to_accept
from KneeLandmarksLib.examinations.revision import blinded_code, drawing_revision, revision
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.record.record import Limb
from KneeLandmarksLib.results.options import remembered_options

FILM = "../films/a/knee.dcm"


@pytest.fixture
def take(results, tmp_path):
    def taken(text, **options):
        (tmp_path / "verdicts.csv").write_text(text, encoding="utf-8")
        return take_verdicts(results, tmp_path / "verdicts.csv", **{"reader": "AB"} | options)

    return taken


def cells(results, number, *names):
    return [rows(results)[number][name] for name in names]


def load(results, key):
    with Review(results) as review:
        return review.load(key)


def seen(results, key):
    case = load(results, key)
    return revision(case.film.picture, case.limb, findings_of(case.limb))


def test_a_table_becomes_named_readings_and_a_second_time_changes_nothing(results, take):
    table = (
        "image,side,verdict,lateral_verdict,kl_grade,comment,reader\n"
        f"{FILM},right,accept,reject,3,=spur,\n{FILM},left,,,4,,CD\n{FILM},left,,,,,\n"
    )
    assert str(take(table)) == "Rows taken in: 2. Already in the folder: 0. Refused: 0."
    names = "review", "reviewed_by", "lateral_reasons", "kl_grade", "kl_reviewed_by", "comment"
    assert cells(results, 0, *names) == ["accepted", "AB", "rejected", "3", "AB", "'=spur"]
    assert cells(results, 1, *names)[:2] + cells(results, 1, *names)[3:] == ["", "", "4", "CD", ""]
    before, readings = outputs(results), len(load(results, RIGHT).limb.readings)
    assert take(table).already == 2
    assert (outputs(results), len(load(results, RIGHT).limb.readings)) == (before, readings)


def test_a_typed_workbook_is_read_as_people_type(results, tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in (["My reading"], [], ["Image", "Side", "Verdict", "KL grade"], ["A\\Knee.dcm", "R", "Rejected ", None]):
        book.active.append(row)
    book.active.append(["KNEE.png", None, None, 2.0])
    book.save(tmp_path / "mine.xlsx")
    assert main(["review", str(results), str(tmp_path / "mine.xlsx"), "--reader", "AB"]) == 0
    assert "Rows taken in: 2." in capsys.readouterr().out
    assert cells(results, 0, "review") + cells(results, 2, "kl_grade", "kl_reviewed_by") == ["rejected", "2", "AB"]


def test_a_bad_row_is_refused_whole_and_the_others_are_taken(results, take):
    outcome = take(
        f"image,side,verdict,kl_grade\n{FILM},right,accept,7\n{FILM},,accept,\nknee,right,accept,\nother.png,,accept,\n"
        f"{FILM},left,maybe,\n{FILM},left,accept,\nKNEE.png,,accept,\nKNEE.png,,reject,\n"
    )
    causes = "0, 1, 2, 3, 4", "Give the `side`", "several images", "no image", "neither", "line 9 says", "line 8 says"
    assert [each.line for each in outcome.refused] == [2, 3, 4, 5, 6, 8, 9]
    assert all(cause in each.message for cause, each in zip(causes, outcome.refused, strict=True))
    assert [row["review"] for row in rows(results)[:3]] == ["", "accepted", ""]


@pytest.mark.parametrize(
    ("table", "reader", "cause"),
    [
        ("image,status,usable,reasons,kl_grade\nx,ok,1,,2\n", "AB", "looks like knees.csv"),
        ("image,side,grade\nx,left,2\n", "AB", "nothing to take in"),
        ("image,verdict\nx,accept\n", None, "--reader"),
    ],
)
def test_a_wrong_table_is_refused(take, table, reader, cause):
    with pytest.raises(InputError, match=cause):
        take(table, reader=reader)


def test_a_verdict_on_a_knee_that_has_changed_is_refused(results, take):
    table = "image,knee,verdict,revision\n" + "".join(
        f"{FILM},{k[1]},accept,{seen(results, k)}\n" for k in (RIGHT, LEFT)
    )
    with Review(results, reviewer="CD") as review:
        knee = review.load(RIGHT).knee
        review.save(RIGHT, move_landmarks(knee, knee.points_px + 1))
    outcome = take(table)
    assert (outcome.taken, [each.line for each in outcome.refused]) == (1, [2])
    assert (take(table).already, [row["review"] for row in rows(results)[:2]]) == (1, ["", "accepted"])
    with Review(results, reviewer="AB") as review:
        review.reject(LEFT)
    assert len(take(table).refused) == 2 and cells(results, 1, "review") == ["rejected"]


def test_blinded_rows_are_independent_and_an_earlier_table_undoes_no_correction(results, take):
    case = load(results, RIGHT)
    code, state = blinded_code(RIGHT[0], case.film.picture, RIGHT[1]), drawing_revision(case.film.picture, case.knee)
    first, second = (f"image,verdict,kl_grade,revision\n{code},accept,{grade},{state}\n" for grade in (1, 2))
    assert (take(first).taken, take(first).already, take(second, reader="CD").taken) == (1, 1, 1)
    assert "readers_disagree" in cells(results, 0, "kl_reasons")[0]
    assert (take(second).taken, len(take(first).refused)) == (1, 1)
    assert cells(results, 0, "kl_grade", "kl_status", "reviewed_by") == ["2", "ok", "AB;CD"]


def test_questions_are_those_of_the_findings_that_matter(results):
    knee = load(results, RIGHT).knee.flagged(dict.fromkeys(Reason, False)).with_findings({"alignment": None})
    knee = knee.flagged({Reason.DOUBTFUL_MARGIN: True}, "lateral").with_doubts("kl", "doubtful_grade")
    findings = findings_of(Limb(1, knee))
    assert questions(findings) == to_accept(findings) == ("landmarks", "kl")
    assert (questions(findings, ["medial"]), to_accept(findings, ["medial"])) == ((), ("medial",))
    assert questions(findings, ["lateral"]) == ("lateral",) and to_accept(findings, ["kl"]) == ("kl",)
    replaced = findings_of(Limb(1, knee.flagged({Reason.REPLACED_JOINT: True})))
    assert questions(replaced, ["kl"]) == ("landmarks",)


def test_the_folder_remembers_which_findings_matter_and_its_queue_and_counts_follow(study, results):
    def doubt_lateral(record):
        knee = record.limb(1).knee.flagged(dict.fromkeys(Reason, False))
        return record.with_limb(Limb(1, knee.flagged({Reason.DOUBTFUL_MARGIN: True}, "lateral")))

    with Review(results) as review:
        review.folder.change(RIGHT[0], doubt_lateral)
        assert RIGHT in [item.key for item in review.queue()]
        assert review.doubts(review.load(RIGHT).limb)[0].code == "doubtful_margin"
        review.set_findings("Medial")
        assert RIGHT not in [item.key for item in review.queue()] and not review.doubts(review.load(RIGHT).limb)
        assert list(review.accept_all(RIGHT).limb.decisions.verdicts) == ["medial"]
        with pytest.raises(InputError, match=r"no finding 'medal'.*medial"):
            review.set_findings("medal")
    medial = detect_cohort(study / "films", results, jobs=1)
    assert remembered_options(results) == {"findings": ["medial"]} and cells(results, 0, "status") == ["review"]
    assert medial.counts["ok"] == sum(row["medial_status"] == "ok" for row in rows(results))
    every = detect_cohort(study / "films", results, jobs=1, findings="all")
    assert remembered_options(results) == {} and every.counts["ok"] < medial.counts["ok"]
