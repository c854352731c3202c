"""No one's work is lost, silently undone, or passed off as the model's."""

import json
import shutil
from dataclasses import replace

import pytest
from cohort.support import BILATERAL, LEFT, RIGHT, drag, rows
from knees import altered

from KneeLandmarksLib import InputError, Reason
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations import editing
from KneeLandmarksLib.examinations.editing import CollisionError, measured
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.record.record import Limb
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.markups import markups_bytes
from KneeLandmarksLib.results.overlays import Pictures, sealed


def moved(knee, name, by_px=(0, 3)):
    points_px = knee.points_px.copy()
    points_px[knee.scheme.landmarks.index(name)] += by_px
    return move_landmarks(knee, points_px)


def movers(results):
    return {
        (row["knee"], row["landmark"]): row["edited_by"] for row in rows(results, "landmarks.csv") if row["edited_by"]
    }


@pytest.mark.parametrize("other", ["F9", "T1"])
def test_two_readers_of_one_knee_keep_both_edits(results, other):
    with Review(results, reviewer="AB") as first, Review(results, reviewer="CD") as second:
        start = first.load(RIGHT).knee
        second.load(RIGHT)
        first.save(RIGHT, moved(start, "T6"))
        first.accept(RIGHT)
        case = second.save(RIGHT, moved(start, other))
        assert "AB had accepted" in second.take_notices()[0]
    assert case.knee.measurements == pytest.approx(dict(moved(moved(start, "T6"), other).measurements), abs=1e-6)
    assert movers(results) == {("1", "T6"): "AB", ("1", other): "CD"}
    history = [(reading.who, reading.judgement and reading.judgement.verdict) for reading in case.limb.readings]
    assert history == [("AB", None), ("AB", "accepted"), ("CD", None)]


def test_the_same_point_moved_by_two_is_refused_and_so_is_a_verdict_on_what_was_not_seen(results):
    with Review(results, reviewer="AB") as first, Review(results, reviewer="CD") as second:
        start = first.load(RIGHT).knee
        second.load(RIGHT)
        first.save(RIGHT, moved(start, "T6"))
        first.accept(RIGHT)
        with pytest.raises(CollisionError, match=r"T6.* by AB"):
            second.save(RIGHT, moved(start, "T6", (0, -3)))
        with pytest.raises(CollisionError, match="T6"):
            second.reject(RIGHT)
    assert (movers(results), rows(results)[0]["reviewed_by"]) == ({("1", "T6"): "AB"}, "AB")


def test_saving_again_from_an_old_copy_undoes_nobody_else(results):
    with Review(results, reviewer="AB") as first, Review(results, reviewer="CD") as second:
        start = second.load(RIGHT).knee
        first.save(RIGHT, moved(start, "T6"))
        second.save(RIGHT, moved(start, "F9"))
        second.save(RIGHT, moved(start, "F9", (0, 5)))
    assert movers(results) == {("1", "T6"): "AB", ("1", "F9"): "CD"}


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize(("node", "knee"), [(0, "1"), (4, "2")])
def test_a_markups_file_that_was_open_meanwhile_undoes_nothing(results, node, knee, beside):
    file, open_copy = results / "markups" / "knee.mrk.json", results / "open.json"
    shutil.copyfile(file, open_copy)
    with Review(results, reviewer="AB") as review:
        review.save(RIGHT, moved(review.load(RIGHT).knee, "T6"))
        review.accept(RIGHT)
    drag(open_copy, node=node, point=9, save_as=file.with_name("node.mrk.json") if beside else None)
    if not beside:
        shutil.copyfile(open_copy, file)
    measure_saved(results, results)
    assert movers(results) == {("1", "T6"): "AB", (knee, "F9"): "markups file"}
    assert rows(results)[0]["review"] == ("" if knee == "1" else "accepted")
    measure_saved(file, results.with_name(f"{results.name}_again"))
    assert movers(results.with_name(f"{results.name}_again")) == movers(results)


def test_a_markups_file_that_collides_is_kept_and_named(results):
    file = results / "markups" / "knee.mrk.json"
    before = file.read_bytes()
    with Review(results, reviewer="AB") as review:
        review.save(RIGHT, moved(review.load(RIGHT).knee, "T6"))
    file.write_bytes(before)
    drag(file, point=6)
    drag(file, node=4, point=9)
    theirs = file.read_bytes()
    assert "T6" in measure_saved(results, results).notices[0]
    assert movers(results) == {("1", "T6"): "AB", ("2", "F9"): "markups file"}
    assert [path.read_bytes() for path in (results / "set_aside").iterdir()] == [theirs]


def test_a_landmark_moved_in_a_file_takes_the_widths_along_as_a_drag_does(results, tmp_path):
    with Review(results) as review:
        knee = review.load(RIGHT).knee
    expected_mm = moved(knee, "T7", (0, 2 / knee.spacing.y_mm)).measurements["jsw_x200_mm"]
    assert expected_mm > knee.measurements["jsw_x200_mm"] + 1
    for _ in range(2):
        drag(results / "markups" / "knee.mrk.json", point=7, by_mm=(0, 1))
        measure_saved(results, results)
    measure_saved(results / "markups" / "knee.mrk.json", tmp_path)
    assert [float(rows(out)[0]["jsw_x200_mm"]) for out in (results, tmp_path)] == pytest.approx(
        [expected_mm] * 2, abs=0.002
    )


@pytest.mark.parametrize("name", ["export.mrk.json", "export.fcsv", "landmarks.csv"])
def test_a_persons_points_never_pass_for_the_models(results, tmp_path, name):
    with Review(results, reviewer="AB") as review:
        record = review.save(RIGHT, moved(review.load(RIGHT).knee, "T6")).film
    if name != "landmarks.csv":
        (results / name).write_bytes(markups_bytes(record, "knee.dcm", fcsv=name.endswith(".fcsv")))
    measure_saved(results / name, tmp_path)
    assert (rows(tmp_path)[0]["edited"], movers(tmp_path)) == ("T6;tibial_margin", {("1", "T6"): "AB"})


@pytest.mark.parametrize("source", ["landmarks.csv", "markups/knee.mrk.json"])
@pytest.mark.parametrize(("reason", "complete"), [(None, False), ("bad fit", False), ("not_a_knee", True)])
def test_only_what_is_not_a_knee_may_be_learned_as_background(results, source, reason, complete):
    with Review(results) as review:
        review.reject(LEFT, reason)
    (label,) = (label for label in read_labels(results / source) if label.image.name == "knee.dcm")
    assert (label.side, label.complete) == ("right", complete)


def test_a_rejection_has_a_reason_a_comment_and_may_be_of_one_compartment(results):
    with Review(results) as review:
        review.reject(RIGHT, compartment="lateral", comment="=rim on rim")
        review.reject(LEFT, "bad_film")
        for wrong in ({"reason": "ugly"}, {"compartment": "front"}):
            with pytest.raises(InputError, match="got"):
                review.reject(LEFT, **wrong)
    right, left = rows(results)[:2]
    assert [right[name] for name in ("usable", "rejected_compartments", "comment", "jsw_min_lateral_mm")] == [
        *("1", "lateral", "'=rim on rim", "")
    ]
    assert right["jsw_x250_mm"] == right["auto_jsw_x250_mm"] != ""
    assert (left["usable"], left["rejection"]) == ("0", "bad_film")


@pytest.fixture
def visits(sample, tmp_path):
    """Results of two visits of one subject; the second's knees have the keys (2, 1) and (2, 2)."""
    shutil.copyfile(sample, sample.with_name("later.dcm"))
    sample.with_name("visits.csv").write_text("image,subject,visit\nsample.dcm,S,0\nlater.dcm,S,12m\n")
    detect_cohort(sample.with_name("visits.csv"), tmp_path / "out", jobs=1)
    return tmp_path / "out"


def test_a_replacement_ends_the_follow_up_whatever_the_verdict(visits):
    with Review(visits) as review:
        assert "jsw_x250_mm" not in review.set_flag((2, 1), Reason.REPLACED_JOINT, True).knee.measurements
        review.reject((2, 1))
        review.reject((2, 2), "replaced joint")
    assert [row["status"] for row in rows(visits, "change.csv")] == ["ended", "ended"]


def test_a_false_replacement_can_be_cleared_and_stays_so(study, results):
    with ResultsFolder(results) as folder:
        (listing,), record = folder.store.listings(BILATERAL), folder.store.record(BILATERAL)
        flagged = measured(altered(record.knees[0], margins=None, curves={}, reasons=(Reason.REPLACED_JOINT,)))
        result = replace(record, limbs=(Limb(1, flagged),)), (Pictures(sealed(b"picture")),)
        folder.put_result(listing, *result)
        with Review(results, reviewer="AB") as review:
            review.set_flag(RIGHT, Reason.REPLACED_JOINT, False)
            folder.put_result(listing, *result)
    row = rows(results)[0]
    assert (row["status"], row["auto_status"], "replaced_joint" in row["edited"]) == ("ok", "review", True)
    assert float(row["jsw_x250_mm"]) == pytest.approx(float(rows(study / "results")[0]["jsw_x250_mm"]), abs=0.02)


def test_a_cleared_replacement_keeps_the_doubts_of_its_new_margins(results):
    with Review(results) as review:
        record = review.film(BILATERAL)
    found = record.knees[0]
    flagged = measured(altered(found, margins=None, curves={}, reasons=(Reason.REPLACED_JOINT,)))
    run = replace(record, limbs=(Limb(1, flagged),))
    limb = editing.edit(run.limbs[0], altered(found, reasons=(Reason.DOUBTFUL_MARGIN,)), "AB")
    for knee in (limb.knee, editing.carry_over(run.with_limb(limb), run).knees[0]):
        assert knee.reasons == (Reason.DOUBTFUL_MARGIN,)
        column = "jsw_x250_uncertainty_mm"
    assert knee.measurements[column] == pytest.approx(found.measurements[column], abs=1e-3)


def test_a_foreign_or_edited_picture_and_foreign_markups_are_never_lost(sample, tmp_path):
    out = tmp_path / "out"
    for name in ("overlays/sample.1.jpg", "markups/sample.mrk.json"):
        (out / name).parent.mkdir(parents=True)
        (out / name).write_text("mine")
    detect_cohort(sample, out, jobs=1)
    assert [(out / name).read_text() for name in ("overlays/sample.1.jpg", "markups/sample.mrk.json")] == ["mine"] * 2
    assert json.loads((out / rows(out)[0]["markups"]).read_bytes())["markups"]
    (out / rows(out)[0]["overlay"]).write_text("drawn on")
    detect_cohort(sample, out, magnification=1.1, jobs=1)
    assert [path.read_text() for path in (out / "set_aside").iterdir()] == ["drawn on"]


def test_measure_keeps_a_copy_of_its_own_table_that_was_typed_into(study, tmp_path):
    measure_saved(study / "results", tmp_path)
    typed = (tmp_path / "knees.csv").read_bytes().replace(b",ok,", b",checked,")
    (tmp_path / "knees.csv").write_bytes(typed)
    assert "set_aside" in measure_saved(study / "results", tmp_path).notices[0]
    assert [path.read_bytes() for path in (tmp_path / "set_aside").iterdir()] == [typed]


def test_a_verdict_does_not_overturn_one_that_its_author_never_saw(results):
    with Review(results, reviewer="AB") as first, Review(results, reviewer="CD") as second:
        second.load(RIGHT)
        first.reject(RIGHT, "bad_fit")
        with pytest.raises(InputError, match="AB has rejected"):
            second.accept(RIGHT)
        second.load(RIGHT)
        second.accept(RIGHT)
        assert second.reject(RIGHT).limb.decisions.reviewer == "CD"


@pytest.mark.parametrize("reviewed_here_too", [False, True])
def test_markups_from_a_copy_of_the_folder_bring_its_reviews_or_are_named(results, reviewed_here_too):
    copy = shutil.copytree(results, results.with_name(f"{results.name}_copy"))
    with Review(copy, reviewer="CD") as review:
        review.save(RIGHT, moved(review.load(RIGHT).knee, "T6"))
        review.reject(LEFT)
    with Review(results, reviewer="AB") as review:
        if reviewed_here_too:
            review.accept(LEFT)
    shutil.copyfile(copy / "markups/knee.mrk.json", results / "markups/knee.mrk.json")
    notices = measure_saved(results, results).notices
    if reviewed_here_too:
        assert "another copy" in notices[0]
        assert [(row["edited_by"], row["review"]) for row in rows(results)[:2]] == [("", ""), ("", "accepted")]
    else:
        assert (notices, rows(results)) == ((), rows(copy))


def test_an_edit_in_markups_reaches_a_knee_that_was_added_on_top_of_a_rejected_one(results):
    with Review(results) as review:
        review.add(RIGHT, review.reject(RIGHT).knee)
    file = results / "markups/knee.mrk.json"
    names = [node["name"] for node in json.loads(file.read_bytes())["markups"]]
    drag(file, node=next(index for index, name in enumerate(names) if name.startswith("Knee 2")))
    assert measure_saved(results, results).notices == ()
    assert [(row["review"], "T0" in row["edited"]) for row in rows(results)[:2]] == [("rejected", False), ("", True)]
