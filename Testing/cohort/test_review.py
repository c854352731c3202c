import json
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from cohort.support import BILATERAL, BLANK, LEFT, RIGHT, SINGLE, drag, outputs, rows
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from knees import altered
from scipy.stats import binomtest

from KneeLandmarksLib import InputError, Knee, Reason
from KneeLandmarksLib.cohort.review import Quality, Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations.editing import judge
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.measurement.measure import remeasure
from KneeLandmarksLib.measurement.quantities import COLUMNS
from KneeLandmarksLib.record import codec
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.overlays import Pictures, sealed


def with_t0_moved(knee, by_px=-10.0):
    points_px = knee.points_px.copy()
    points_px[0, 0] += by_px
    return altered(knee, points_px=points_px)


def put_knees(results, knees):
    """As if the model had found these knees on the bilateral film."""
    with ResultsFolder(results) as folder:
        film = replace(folder.store.record(BILATERAL), limbs=tuple(Limb(n, knee) for n, knee in enumerate(knees, 1)))
        folder.put_result(folder.store.listings(BILATERAL)[0], film, (Pictures(sealed(b"picture")),) * len(knees))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(arrays(float, (3, 2), elements=st.floats(-1e6, 1e6) | st.just(np.nan)), st.text())
def test_a_record_is_strict_json_and_loses_nothing(points_px, comment):
    knee = altered(
        Knee.of(Scheme(("a", "b", "c")), None, points_px), uncertainty_px=points_px[:, 0], reasons=(Reason.CUT_BY_EDGE,)
    )
    text = codec.encode(Record((judge(Limb(1, knee), "rejected", "AB", reason="bad film", comment=comment),)))
    json.loads(text, parse_constant=pytest.fail)
    (limb,) = codec.decode(text)[0].limbs
    assert np.allclose(limb.knee.points_px, points_px, rtol=0, atol=1e-7, equal_nan=True)
    assert np.allclose(limb.knee.uncertainty_px, points_px[:, 0], rtol=0, atol=1e-7, equal_nan=True)
    assert (limb.knee.scheme, limb.knee.reasons, limb.knee.margins) == (knee.scheme, knee.reasons, None)
    assert (limb.decisions.rejection, limb.decisions.comment) == ("bad_film", comment)


def test_the_tables_say_who_did_what_and_keep_the_automatic_value(study, results):
    with Review(results, reviewer="AB") as review:
        review.save(RIGHT, with_t0_moved(review.load(RIGHT).knee))
    with Review(results, reviewer="CD") as review:
        review.accept(RIGHT)
        review.reject(LEFT)
    (right, left, *_), (old_right, old_left, *_) = rows(results), rows(study / "results")
    assert [right[name] for name in ("review", "reviewed_by", "edited", "edited_by")] == ["accepted", "CD", "T0", "AB"]
    assert right["auto_plateau_width_mm"] == old_right["plateau_width_mm"]
    assert float(right["plateau_width_px"]) == pytest.approx(float(old_right["plateau_width_px"]) + 10, abs=0.2)
    assert (left["status"], left["auto_jsw_x250_mm"]) == ("review", old_left["jsw_x250_mm"])
    assert not any(left[name] for name in COLUMNS)
    t0, t1 = rows(results, "landmarks.csv")[:2]
    assert float(t0["x_px"]) == pytest.approx(float(t0["auto_x_px"]) - 10, abs=1e-3)
    assert (t0["edited_by"], t0["uncertainty_px"], t1["edited_by"]) == ("AB", "", "")
    assert outputs(results)[right["overlay"]] != outputs(study / "results")[right["overlay"]]
    labels = read_labels(results / "landmarks.csv")
    assert [(label.image.name, label.side) for label in labels] == [("knee.dcm", "right"), ("KNEE.png", "right")]
    assert labels[0].points_px["T0"][0] == float(t0["x_px"])


def test_an_edit_is_stored_before_the_tables_are(results):
    review = Review(results)
    knee = review.load(RIGHT).knee
    lower = replace(knee.margins, tibia_px=knee.margins.tibia_px + np.array([0, 1 / knee.spacing.y_mm]))
    review.save(RIGHT, altered(knee, margins=lower))
    review.close(write_tables=False)
    with Review(results) as review:
        assert not review.tables_are_current
        assert list(review.load(RIGHT).limb.decisions.edits) == ["tibial_margin"]
    assert float(rows(results)[0]["jsw_x250_mm"]) == pytest.approx(knee.measurements["jsw_x250_mm"] + 1, abs=0.05)


def test_an_edit_withdraws_an_acceptance_and_can_be_undone(study, results):
    with Review(results) as review:
        knee = review.accept(RIGHT).knee
        assert review.save(RIGHT, knee).limb.decisions.verdict == "accepted"
        assert review.save(RIGHT, with_t0_moved(knee)).limb.decisions.verdict == ""
        assert review.save(RIGHT, knee).limb.decisions.edits == {}
    first, old = rows(results)[0], rows(study / "results")[0]
    assert first["plateau_width_mm"] == old["plateau_width_mm"]


def test_two_reviewers_of_one_film_keep_each_others_work(results):
    with Review(results, reviewer="AB") as first, Review(results, reviewer="CD") as second:
        knee = first.load(RIGHT).knee
        second.reject(LEFT)
        first.save(RIGHT, replace(knee, side="left"))
    assert [(row["side"], row["edited_by"], row["reviewed_by"]) for row in rows(results)[:2]] == [
        ("left", "AB", ""),
        ("left", "", "CD"),
    ]


def test_a_missed_knee_is_added_in_its_place_and_meets_the_model_that_later_finds_it(results):
    with Review(results, reviewer="AB") as review:
        right, left = review.film(BILATERAL).knees
        put_knees(results, [left])
        added = review.add(BILATERAL, right)
        assert (added.key, added.number, added.limb.automatic) == ((BILATERAL, 2), 1, None)
        with pytest.raises(InputError, match="already"):
            review.add(BILATERAL, right)
        put_knees(results, [remeasure(with_t0_moved(right)), left])
        assert review.empty_films() == [(BLANK, "nothing")]
    table = rows(results)[:2]
    assert [(row["knee"], row["side"], row["edited"]) for row in table] == [("1", "right", "added"), ("2", "left", "")]
    assert float(table[0]["auto_plateau_width_px"]) > float(table[0]["plateau_width_px"]) + 9


def test_the_queue_has_the_worst_first_and_a_sample_that_reviews_do_not_change(results):
    with Review(results) as review:
        knee = altered(review.load(RIGHT).knee, reasons=())
        review.reject((SINGLE, 1))
        flagged = [altered(knee, doubt=doubt, reasons=(Reason.DOUBTFUL_FIT,)) for doubt in (1e3, 2e3)]
        put_knees(results, [*flagged, *(replace(knee, doubt=n / 30) for n in range(20))])
        queue, sample = review.queue(sample=5), [item.key for item in review.sample(5)]
        assert [item.key for item in queue[:2]] == [(BILATERAL, 2), (BILATERAL, 1)]
        assert set(sample) <= {item.key for item in queue[2:]}
        assert sample == [item.key for item in review.sample(9)][:5] != [item.key for item in review.sample(5, seed=1)]
        ours = [key for key in sample if key[0] == BILATERAL]
        review.save(ours[0], with_t0_moved(knee))
        review.accept(ours[0])
        review.accept(ours[1])
        review.reject(ours[2])
        assert review.quality(5) == Quality(5, 1, 1, 1 + len(sample) - len(ours))


@pytest.mark.parametrize(("correct", "wrong"), [(45, 5), (20, 0), (0, 3)])
def test_the_quality_interval_is_wilsons(correct, wrong):
    expected = binomtest(correct, correct + wrong).proportion_ci(method="wilson")
    assert Quality(60, correct, wrong, 0).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_edits_outlive_a_new_pixel_size_a_new_header_and_a_failed_read_but_not_a_new_picture(sample, tmp_path):
    out, header = tmp_path / "out", pydicom.dcmread(sample)
    detect_cohort(sample, out)
    with Review(out, reviewer="AB") as review:
        width_px = review.save(RIGHT, with_t0_moved(review.load(RIGHT).knee)).knee.measurements["plateau_width_px"]
    sample.write_bytes(b"damaged")
    detect_cohort(sample, out)
    assert [(row["status"], row["plateau_width_mm"]) for row in rows(out)] == [("error", "")]
    header.PatientID = "changed"
    header.save_as(sample)
    detect_cohort(sample, out, spacing_mm=0.1)
    right = rows(out)[0]
    assert (right["edited_by"], "implausible_size" in right["reasons"]) == ("AB", True)
    assert float(right["plateau_width_mm"]) == pytest.approx(width_px * 0.1, abs=1e-3)
    assert (out / right["overlay"]).is_file()

    header.set_pixel_data(np.roll(header.pixel_array, 9, axis=0), "MONOCHROME2", 12)
    header.save_as(sample)
    with Review(out) as review, pytest.raises(InputError, match="has changed"):
        review.radiograph(RIGHT)
    assert "set_aside" in detect_cohort(sample, out).notices[-1]
    assert rows(out)[0]["edited"] == ""
    (kept,) = (out / "set_aside").iterdir()
    t0, t8 = (np.array(read_labels(kept)[0].points_px[name]) for name in ("T0", "T8"))
    assert np.linalg.norm(t0 - t8) == pytest.approx(width_px, abs=0.01)


def test_markups_edited_elsewhere_count_and_are_left_as_they_are(study, results):
    file = results / "markups" / "knee.mrk.json"
    drag(file)
    edited = file.read_bytes()
    detect_cohort(study / "films" / "a", results, spacing_mm=0.31)
    right, left = rows(results)[:2]
    assert (right["edited"], right["edited_by"], left["edited"]) == ("T0;tibial_margin", "markups file", "")
    assert float(right["plateau_width_mm"]) == pytest.approx(float(right["auto_plateau_width_mm"]) + 3.1, abs=0.1)
    assert file.read_bytes() == edited
    with Review(results) as review:
        assert "T0" in review.accept(RIGHT).limb.decisions.edits
        assert "set_aside" in review.take_notices()[0]
    assert [path.read_bytes() for path in (results / "set_aside").iterdir()] == [edited]


def test_a_node_that_slicer_saved_beside_the_file_counts(results):
    drag(
        results / "markups" / "knee.mrk.json", node=6, point=4, by_mm=(0, 1), save_as=results / "markups" / "C.mrk.json"
    )
    with Review(results) as review:
        assert list(review.load(LEFT).limb.decisions.edits) == ["tibial_margin"]
    (results / "markups" / "C.mrk.json").unlink()
    with Review(results) as review:
        assert review.load(LEFT).limb.decisions.edits == {}


@pytest.mark.parametrize("content", ["damaged", "of another film"])
def test_markups_that_cannot_be_taken_in_are_left_alone_and_named(study, results, content):
    file = results / "markups" / "knee.mrk.json"
    if content == "damaged":
        file.write_text("{")
    else:
        shutil.copyfile(results / rows(results)[2]["markups"], file)
    before = outputs(results)
    (notice,) = detect_cohort(study / "films", results).notices
    assert "knee.mrk.json" in notice
    assert outputs(results) == before


def test_a_table_that_somebody_typed_into_is_kept(results):
    typed = (results / "knees.csv").read_bytes() + b"my note\n"
    (results / "knees.csv").write_bytes(typed)
    with Review(results) as review:
        review.accept(RIGHT)
    assert [path.read_bytes() for path in (results / "set_aside").iterdir()] == [typed]
