import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from cohort.support import BILATERAL, LEFT, RIGHT, SINGLE, drag, rows
from hypothesis import given, settings
from hypothesis import strategies as st
from knees import altered

from KneeLandmarksLib import InputError, Reason
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.reading import reading_order, settling_order
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.knee import Margins
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.examinations import editing, independent
from KneeLandmarksLib.examinations.differences import changes
from KneeLandmarksLib.record import codec
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.results.folder import ResultsFolder

WIDTH = "jsw_x250_mm"


def widened(knee, by_mm):
    """With the tibial margin lower."""
    tibia_px = np.add(knee.margins.tibia_px, (0, by_mm / knee.spacing.y_mm))
    return altered(knee, margins=Margins(knee.margins.femur_px, tibia_px))


def read(folder, who, key=RIGHT, *, by_mm=0.0, verdict="accepted", independent=True, **why):
    review = Review(folder, reviewer=who, independent=independent)
    review.save(key, widened(review.load(key).knee, by_mm))
    if verdict:
        review.set_verdict(key, verdict, **why)
    review.close(write_tables=False)


def published(folder, name="knees.csv"):
    Review(folder).close()
    return rows(folder, name)


def outcomes(folder):
    return {row["reader"]: row["outcome"] for row in published(folder, "readings.csv")}


@pytest.fixture(scope="module")
def model(study):
    with ResultsFolder(study / "results") as folder:
        return folder.store.record(BILATERAL)


@pytest.fixture
def widening(model):
    return lambda row: round(float(row[WIDTH]) - model.knees[0].measurements[WIDTH], 1)


def test_a_reader_sees_nothing_of_another(study, results):
    read(results, "AB", by_mm=1.0, comment="thin")
    read(results, "AB", LEFT, verdict="rejected", reason="bad fit")
    read(results, "EF", LEFT, by_mm=1.0, independent=False)
    with Review(results, reviewer="CD", independent=True) as review, Review(study / "results") as fresh:
        assert review.items() == fresh.items() and not any(item.views for item in review.items())
        assert review.quality(5) == fresh.quality(5) and review.queue() == fresh.queue()
        for key in (RIGHT, LEFT):
            case = review.load(key)
            assert not changes(case.knee, fresh.load(key).knee) and not any(each.readings for each in case.film.limbs)
        case = review.save(RIGHT, widened(review.load(RIGHT).knee, 0.1))
        assert [each.who for limb in case.film.limbs for each in limb.readings] == ["CD"]
        assert not review.accept(RIGHT).knee.reasons and not review.disagreements() and not review.take_notices()
    with Review(results, reviewer=" ab", independent=True) as review:
        assert review.load(RIGHT).limb.decisions.comment == "thin"
    with pytest.raises(InputError, match="needs a name"):
        Review(results, independent=True)


def test_one_reader_counts_and_of_two_who_agree_the_first_by_name(results, widening):
    read(results, "CD", by_mm=0.9)
    row = published(results)[0]
    assert (widening(row), row["usable"], row["reviewed_by"], row["edited_by"]) == (0.9, "1", "CD", "CD")
    read(results, "AB", by_mm=0.6)
    row = published(results)[0]
    assert (widening(row), row["usable"], row["reviewed_by"], row["edited_by"]) == (0.6, "1", "AB;CD", "AB")
    table = [(row["reader"], row["outcome"], widening(row)) for row in rows(results, "readings.csv")]
    assert table == [("AB", "counts", 0.6), ("CD", "agrees", 0.9)]


@pytest.mark.parametrize(
    ("second", "about"),
    [
        ({"by_mm": 0.7}, "jsw_x250"),
        ({"verdict": "rejected"}, "verdict"),
        ({"verdict": "rejected", "compartment": "lateral"}, "compartments"),
        ({"verdict": "rejected", "reason": "replaced joint"}, "replaced_joint"),
    ],
)
def test_a_knee_is_not_usable_while_its_readers_disagree(results, second, about):
    read(results, "AB")
    read(results, "CD", **second)
    row = published(results)[0]
    assert (row["status"], row["usable"], row["reasons"], row["review"]) == ("review", "0", "readers_disagree", "")
    with Review(results) as review:
        (item,) = review.disagreements()
        assert item.key == RIGHT and about in item.disagreements and item in review.queue()
        assert not review.load(RIGHT).limb.replaced


def test_a_blinded_readers_word_does_not_make_a_change_plausible(sample, tmp_path):
    later = pydicom.dcmread(sample)
    later.set_pixel_data(np.roll(later.pixel_array, 1, axis=0), later.PhotometricInterpretation, later.BitsStored)
    later.save_as(sample.with_name("later.dcm"))
    (tmp_path / "list.csv").write_text("image,subject,visit\nfilms/sample.dcm,1,0\nfilms/later.dcm,1,1\n")
    results = detect_cohort(tmp_path / "list.csv", tmp_path / "results", jobs=1).folder
    for independently, by_mm in ((True, 2.0), (False, 0.0)):
        read(results, "AB", (1, 1), independent=independently)
        read(results, "AB", (2, 1), by_mm=by_mm, independent=independently)
        reasons = " ".join(row["reasons"] for row in published(results, "change.csv"))
        assert ("implausible_change" in reasons) == independently


def test_settling_takes_a_reading_and_a_later_reader_can_reopen_it(results, widening):
    read(results, "AB")
    read(results, "CD", by_mm=1.0)
    with Review(results, reviewer="EF") as review:
        assert list(review.load(RIGHT).limb.opinions) == ["AB", "CD"]
        with pytest.raises(InputError, match="AB, CD"):
            review.settle(RIGHT, "XY")
        review.settle(RIGHT, "CD")
    row = rows(results)[0]
    assert (widening(row), row["usable"], row["reasons"]) == (1.0, "1", "")
    assert (row["reviewed_by"], row["edited_by"]) == ("EF", "CD")
    read(results, "GH", by_mm=0.8)
    assert outcomes(results) == {"AB": "settled", "CD": "settled", "GH": "agrees", "EF": "counts"}
    read(results, "IJ")
    assert published(results)[0]["usable"] == "0" and outcomes(results)["EF"] == "disputed"


def test_settling_by_an_edit_needs_a_verdict_on_all_that_was_read(results, widening):
    read(results, "AB", by_mm=1.0)
    read(results, "CD", by_mm=2.0)
    with Review(results, reviewer="EF") as review:
        assert not review.save(RIGHT, widened(review.load(RIGHT).knee, 0.5)).limb.usable
        read(results, "GH", verdict="rejected")
        with pytest.raises(editing.CollisionError, match="meanwhile"):
            review.accept(RIGHT)
        review.load(RIGHT)
        limb = review.accept(RIGHT).limb
        assert limb.usable and not limb.knee.reasons and widening(limb.knee.measurements) == 1.5
        assert Reason.READERS_DISAGREE in review.set_verdict(RIGHT, "").knee.reasons


def test_an_ordinary_correction_is_not_undone_by_a_reader_but_a_side_is_shared(results, widening):
    read(results, "EF", by_mm=1.0, verdict="", independent=False)
    with Review(results, reviewer="EF") as review:
        review.save(LEFT, replace(review.load(LEFT).knee, side="right"))
    read(results, "AB")
    read(results, "AB", LEFT, by_mm=1.0)
    right, left, *_ = published(results)
    assert (widening(right), right["usable"]) == (1.0, "0")
    assert (left["side"], left["usable"], left["edited_by"]) == ("right", "1", "EF;AB")


def test_readings_csv_keeps_a_verdict_that_an_edit_has_ended(results, widening):
    assert rows(results, "readings.csv") == []
    read(results, "AB", independent=False)
    read(results, "CD", by_mm=1.0, verdict="", independent=False)
    table = [
        (row["reader"], row["verdict"], row["outcome"], widening(row)) for row in published(results, "readings.csv")
    ]
    assert table == [("AB", "accepted", "ended", 0.0), ("CD", "", "counts", 1.0)]


def test_a_readings_csv_of_the_users_own_stays(results, tmp_path):
    (tmp_path / "readings.csv").write_text("mine")
    read(results, "AB")
    summary = measure_saved(results / "markups", tmp_path)
    assert (tmp_path / "readings.csv").read_text() == "mine" and "readings.csv" in " ".join(summary.notices)


def test_a_rerun_keeps_each_reading_and_judges_them_at_the_new_pixel_size(study, results, model):
    read(results, "AB")
    read(results, "CD", by_mm=0.48)
    assert outcomes(results) == {"AB": "counts", "CD": "agrees"}
    detect_cohort(study / "films", results, spacing_mm=model.spacing.x_mm * 1.1, jobs=1)
    first, second = rows(results, "readings.csv")
    assert float(second[WIDTH]) - float(first[WIDTH]) == pytest.approx(0.528, abs=0.01)
    assert first["outcome"] == "disputed"


def act(limb, who, alone, what):
    def action(view):
        if isinstance(what, float):
            return editing.edit(view, widened(view.knee, what), who)
        return editing.judge(view, what, who)

    return independent.read(limb, who, action) if alone else action(limb)


@pytest.mark.parametrize("finds", [True, False])
def test_another_model_leaves_readings_alone_and_gives_later_readers_nobodys_work(model, finds):
    old = replace(model, limbs=(act(model.limbs[0], "AB", True, 1.0),))
    knee = editing.measured(widened(model.knees[0], -0.2))
    (limb,) = editing.carry_over(old, replace(model, limbs=(Limb(1, knee),) if finds else ())).limbs
    assert not changes(limb.knee, old.knees[0])
    assert not changes(limb.seen_by("CD").knee, knee if finds else model.knees[0])


def test_markups_show_the_knee_that_counts_and_keep_the_disagreement(results, tmp_path, widening):
    read(results, "AB", by_mm=1.0)
    read(results, "CD")
    file = results / published(results)[0]["markups"]
    measure_saved(file, tmp_path)
    assert (widening(rows(tmp_path)[0]), rows(tmp_path)[0]["usable"]) == (1.0, "0")
    drag(file)
    with Review(results, reviewer="CD", independent=True) as review:
        assert not review.load(RIGHT).limb.decisions.edits
    assert rows(results)[0]["usable"] == "0" and rows(results, "readings.csv")[-1]["taken_from"] == "AB"


ACTS = st.tuples(st.sampled_from("ABC"), st.booleans(), st.sampled_from([0.2, 0.8, "accepted", "rejected", ""]))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(ACTS, max_size=6))
def test_whatever_people_do_views_stay_apart_and_an_export_decides_alike(model, acts):
    limb = alone = model.limbs[0]
    for who, independently, what in acts:
        limb = act(limb, who, independently, what)
        alone = act(alone, who, False, what) if (who, independently) == ("A", True) else alone
    assert limb.seen_by("A").decisions == alone.decisions and not changes(limb.seen_by("A").knee, alone.knee)
    (exported,) = codec.decode(codec.encode(Record((limb.without_history(),))))[0].limbs
    assert exported.decisions == limb.decisions and not changes(exported.knee, limb.knee)
    widths = [view.knee.measurements[WIDTH] for view in limb.opinions.values()]
    if limb.usable and widths:
        assert np.ptp(widths) <= 0.5 and all(view.decisions.verdict != "rejected" for view in limb.opinions.values())


def test_the_blinded_order_keeps_visits_together_and_is_each_readers_own(results, model):
    with ResultsFolder(results) as folder:
        first = folder.store.listings(BILATERAL)[0]
        for n in range(40):
            listing = replace(first, id=10 + n, name=f"f{n}", manifest={"": {"subject": f"s{n // 2}"}})
            folder.store.put_listings([listing])
            folder.store.put_record(listing, model)

    def order(who):
        review = Review(results, reviewer=who, independent=True)
        found = reading_order(review)
        review.close(write_tables=False)
        return found

    def keys(who):
        return [[item.key for item in series.visits] for series in order(who)]

    before = keys("AB")
    pairs = [visits for visits in before if len(visits) > 1]
    assert len(before) == 43 and all((a // 2, i) == (b // 2, j) for (a, i), (b, j) in pairs) and len(pairs) == 40
    assert 10 < sum(a < b for a, b in pairs) < 30 and before not in (keys("CD"), sorted(before))
    for key in pairs[0]:
        read(results, "AB", key)
    read(results, "CD", pairs[0][0], verdict="rejected")
    assert keys("ab") == before
    assert [[item.key for item in series.visits] for series in order("AB") if series.done] == [pairs[0]]
    # CD has still to read the knee's other visit.
    for who, expected in (("EF", [set(pairs[0])]), ("AB", [set(pairs[0])]), ("CD", [])):
        review = Review(results, reviewer=who)
        assert [{item.key for item in series.visits} for series in settling_order(review)] == expected
        review.close(write_tables=False)


def bias(*sides, **options):
    summary = evaluate(*sides, **options).summary
    figures = summary["widths"][WIDTH]
    return figures["knees"], summary["landmarks"]["knees"], round(figures["bias"]["value"], 2)


def test_two_folders_are_compared_on_the_knees_that_both_have_read(study, results):
    other = shutil.copytree(results, results.with_name(f"{results.name}_other"))
    assert bias(results, other) == (2, 3, 0.0)
    read(results, "AB", by_mm=0.22, independent=False)
    published(results)
    assert bias(results, other) == (1, 1, 0.22) and bias(other, results) == (1, 1, -0.22)
    read(other, "CD", LEFT, independent=False)
    published(other)
    with pytest.raises(InputError, match="read by both"):
        evaluate(results, other)
    read(other, "CD", independent=False)
    published(other)
    assert bias(results, other) == (1, 1, 0.22)
    labels = shutil.copyfile(study / "results" / "landmarks.csv", other / "labels.csv")
    assert evaluate(results, labels).summary["landmarks"]["knees"] == 3


def test_two_readers_of_one_folder_are_compared(results, capsys):
    read(results, "AB", by_mm=0.22)
    read(results, "CD")
    read(results, "AB", LEFT)
    read(results, "CD", LEFT, verdict="rejected")
    with Review(results, reviewer="AB", independent=True) as review:
        review.accept((SINGLE, 1))
    assert bias(results, results, readers=("AB", "CD")) == (1, 1, 0.22)
    assert evaluate(results, results, readers=("CD", "AB")).summary["readers"] == {
        "read_by_both": 2,
        "read_by_one": 1,
        "rejected_by_one": 1,
        "rejected_by_both": 0,
        "accepted_unedited_by_both": 0,
    }
    assert main(["evaluate", str(results), "--readers", "AB", "CD"]) == 0 and "Read by both" in capsys.readouterr().out
    with pytest.raises(InputError, match="AB, CD"):
        evaluate(results, results, readers=("AB", "XY"))
