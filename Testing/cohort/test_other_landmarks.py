"""Reviews under a model with more points or fewer. Its answers are the bundled model's, with a point put in."""

from dataclasses import replace

import numpy as np
import pytest
from cohort.support import BILATERAL, LEFT, RIGHT, drag, rows
from knees import altered

from KneeLandmarksLib import Knee, Reason
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations import editing, independent
from KneeLandmarksLib.record.record import Limb
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.overlays import Pictures

# So far off that it shifts the mean of all points by most of a knee's width.
FAR_PX = (0, 4000)


@pytest.fixture
def plain(study):
    with ResultsFolder(study / "results", read_only=True) as folder:
        return folder.store.record(BILATERAL)


def with_point(record, name="bead", offset_px=(5, 60), reasons=()):
    def added(knee):
        return altered(
            knee.flagged(dict.fromkeys(reasons, True)),
            scheme=replace(knee.scheme, landmarks=(*knee.scheme.landmarks, name)),
            points_px=np.vstack([knee.points_px, knee.points_px[0] + offset_px]),
            uncertainty_px=np.append(knee.uncertainty_px, 2.0),
        )

    return replace(record, limbs=tuple(limb.mapped(added) for limb in record.limbs))


def run(results, record):
    with ResultsFolder(results) as folder:
        folder.put_result(folder.store.listings(BILATERAL)[0], record, (Pictures(b""),) * len(record.limbs))
        for file in (results / "overlays").iterdir():
            file.unlink()
        return folder.store.record(BILATERAL), " ".join(folder.notices)


def moved(knee, name, by_px=(3, 0)):
    return altered(knee, points_px=knee.points_px + (np.array(knee.scheme.landmarks) == name)[:, None] * by_px)


def test_a_review_outlasts_added_points(results, plain):
    with Review(results, reviewer="AB") as review:
        review.set_grade(RIGHT, 3)
        review.place_part(RIGHT, "hip", (200, 2))
        edited = review.save(RIGHT, moved(review.load(RIGHT).knee, "T0")).knee
        review.accept(RIGHT)
        review.reject(LEFT, "bad_film")
    new = with_point(plain)
    record, notices = run(results, new)
    assert record.knees[0].points_px == pytest.approx(np.vstack([edited.points_px, new.knees[0].points_px[16]]))
    assert record.knees[0].other_parts["hip"].points_px.tolist() == [[200, 2]]
    Review(results).close()
    assert [(row["review"], row["kl_grade"]) for row in rows(results)[:2]] == [("accepted", "3"), ("rejected", "")]
    assert not notices and not (results / "set_aside").exists()


@pytest.mark.parametrize("reason", [Reason.DOUBTFUL_FIT, Reason.DOUBTFUL_ADDED_POINT])
def test_an_acceptance_does_not_vouch_for_a_doubtful_point_that_came_later(results, plain, reason):
    doubtful = with_point(plain, reasons=[reason])
    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
    with Review(results, reviewer="CD", independent=True) as review:
        review.accept(LEFT)
    for _ in range(2):
        record, notices = run(results, doubtful)
        assert [limb.usable for limb in record.limbs] == [False, False] and "new verdict" in notices
    Review(results).close()
    assert (rows(results, "readings.csv")[0]["verdict"], rows(results, "readings.csv")[0]["outcome"]) == (
        "accepted",
        "ended",
    )
    assert [limb.decisions.reviewer for limb in run(results, plain)[0].limbs] == ["AB", "CD"]
    run(results, doubtful)
    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
    run(results, plain)
    assert [limb.usable for limb in run(results, doubtful)[0].limbs] == [True, False]


def test_a_corrected_point_waits_for_a_model_that_places_it(results, plain):
    run(results, with_point(plain))
    with Review(results, reviewer="AB") as review:
        bead = review.save(RIGHT, moved(review.load(RIGHT).knee, "bead")).knee.landmarks_px["bead"]
    for other in (with_point(plain, "pin"), plain):
        record, notices = run(results, other)
        assert record.landmarks == other.landmarks and not record.limbs[0].decisions.edits and "bead" in notices
    with Review(results, reviewer="CD") as review:
        review.save(RIGHT, moved(review.load(RIGHT).knee, "T0"))
    limb = run(results, with_point(plain, offset_px=(9, 70)))[0].limbs[0]
    assert limb.knee.landmarks_px["bead"] == pytest.approx(bead) and limb.decisions.edits == {"bead": "AB", "T0": "CD"}


def test_the_doubt_goes_with_the_point_also_where_a_reader_cleared_a_flag(plain):
    knee = plain.knees[0]
    replaced = replace(
        plain, limbs=(Limb(1, altered(knee, margins=None, curves={}, reasons=(Reason.REPLACED_JOINT,))),)
    )
    old = replaced.with_limb(editing.edit(replaced.limbs[0], knee, "AB"))
    there = editing.carry_over(old, with_point(replaced, reasons=[Reason.DOUBTFUL_ADDED_POINT]))
    assert there.knees[0].reasons == (Reason.DOUBTFUL_ADDED_POINT,)
    assert editing.carry_over(there, replaced).knees[0].reasons == ()


def test_edited_markups_are_taken_in_and_make_way(results, plain):
    file = results / rows(results)[0]["markups"]
    drag(file)
    theirs = file.read_bytes()
    assert "T0" in run(results, with_point(plain))[0].limbs[0].decisions.edits
    assert b"bead" in file.read_bytes() and [each.read_bytes() for each in results.glob("set_aside/*")] == [theirs]


def test_one_readers_point_does_not_return_to_another(plain):
    new = with_point(plain)
    limb = independent.read(new.limbs[0], "AB", lambda view: editing.edit(view, moved(view.knee, "bead"), "AB"))
    old = editing.carry_over(new.with_limb(limb), plain)
    limb = independent.read(old.limbs[0], "CD", lambda view: editing.judge(view, "accepted", "CD"))
    limb = editing.carry_over(old.with_limb(limb), new).limbs[0]
    shifts = [limb.seen_by(name).knee.points_px[16, 0] - new.knees[0].points_px[16, 0] for name in ("AB", "CD")]
    assert shifts == pytest.approx([3, 0])


def test_a_far_point_finds_its_knee_and_a_missed_knee_gets_none(plain):
    old = replace(plain, limbs=tuple(editing.judge(limb, "accepted", "AB") for limb in plain.limbs))
    new = with_point(replace(plain, limbs=plain.limbs[:1]), offset_px=FAR_PX)
    found, missed = editing.carry_over(old, new).knees
    assert found.points_px == pytest.approx(new.knees[0].points_px) and np.isnan(missed.points_px[16]).all()
    assert editing.add(new, plain.knees[1], "AB").landmarks == new.landmarks


def test_readings_do_not_pass_to_another_structure(plain):
    def of(names):
        knee = Knee.of(Scheme(names), None, plain.knees[0].points_px[: len(names)])
        return replace(plain, limbs=(Limb(1, knee),))

    assert editing.can_carry_over(of(("a", "b")), of(("c", "b", "a")))
    assert not editing.can_carry_over(of(("a", "b")), of(("b", "c")))
    assert not editing.can_carry_over(of(("T0", "T8")), plain)
