"""A reviewed knee under a later model, whose tibial margin lies a pixel (0.3 mm) lower."""

from dataclasses import replace

import numpy as np
import pytest
from released import unpack

from KneeLandmarksLib import InputError, Reason, bundled, detect
from KneeLandmarksLib.analysis import read_again
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.core.knee import TIBIAL_MARGIN
from KneeLandmarksLib.core.knee_scheme import FAR_OUTLINE
from KneeLandmarksLib.examinations import editing, examination_of, grades, independent
from KneeLandmarksLib.examinations.findings import findings_of
from KneeLandmarksLib.examinations.upgrade import on_earlier_model, on_new_model
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.measurement.measure import measure_knee, remeasure
from KneeLandmarksLib.record import codec
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.study.change import find_changes
from KneeLandmarksLib.study.rows import Sheet, rows_of


@pytest.fixture(scope="module")
def knee():
    return detect(bundled.SAMPLE)[0]


def lowered(knee, by_px, controls=slice(None)):
    tibia_px = knee.margins.tibia_px.copy()
    tibia_px[controls, 1] += by_px
    return remeasure(knee.with_main(curves={**knee.main.curves, TIBIAL_MARGIN: tibia_px}))


def run(knee, model):
    parts = {name: replace(part, model=model) for name, part in knee.parts.items()}
    knee = replace(knee, parts=parts).with_findings({"kl": replace(knee.finding("kl"), model=model)})
    return Record((Limb(1, knee),), model=model, spacing=knee.spacing)


def rerun(knee, review, later=None):
    """The reviewed record after the later model's run, and that model's own answer."""
    old, new = run(knee, "old"), run(later or lowered(knee, 1), "new")
    record = editing.carry_over(old.with_limb(review(old.limbs[0])), new)
    return codec.decode(codec.encode(record))[0], new.knees[0]


def accept(limb):
    return editing.judge(limb, "accepted", "AB")


def change_between(*records):
    sheets = (Sheet(str(n), each, {"": {"subject": "s", "visit": str(n)}}) for n, each in enumerate(records))
    return find_changes([row for sheet in sheets for row in rows_of(sheet)])[0]


def test_a_dragged_epicondyle_outlasts_a_model_whose_outline_reaches_further(knee):
    near = tuple(name for name in knee.scheme.outline if name not in FAR_OUTLINE)[1:]
    rows = [knee.scheme.outline.index(name) for name in near]
    short = knee.with_main(scheme=replace(knee.scheme, outline=near), outline_px=knee.outline_px[rows])
    dragged = examination_of(short).move_handle(short, "medial epicondyle", np.array([6.0, 0.0]))
    record, new = rerun(short, lambda limb: editing.edit(limb, dragged, "AB"), later=knee)
    for (limb,) in (record.limbs, on_new_model(record).limbs):
        assert limb.knee.scheme == new.scheme
        widened_px = limb.knee.measurements["femoral_width_px"] - knee.measurements["femoral_width_px"]
        assert widened_px == pytest.approx(6, abs=0.1)
        assert editing.edit(limb, limb.automatic, "AB").knee.outline_px == pytest.approx(new.outline_px, abs=1e-4)


def test_a_corrected_baseline_differs_in_model_until_it_is_updated(knee):
    baseline, _ = rerun(knee, lambda limb: accept(editing.edit(limb, lowered(limb.knee, 0.5, slice(-6, -3)), "AB")))
    later = run(lowered(knee, 1), "new")
    assert baseline.knees[0].finding("medial").author == "AB"
    assert change_between(baseline, later)["medial"].reasons == ("model_differs",)
    assert change_between(on_new_model(baseline), later)["medial"].reasons == ()


def models(record):
    return {name: each.model for name, each in findings_of(record.limbs[0]).items() if name != "alignment"}


def test_accepted_margins_name_their_model_until_they_are_put_on_the_new_one(knee):
    record, new = rerun(knee, accept)
    assert models(record) == {"landmarks": "old", "medial": "old", "lateral": "old", "kl": "new"}
    assert record.knees[0].measurements == pytest.approx(knee.measurements, abs=1e-5)
    assert on_earlier_model(record) == list(record.limbs)

    record = on_new_model(record)
    assert {each.model for each in findings_of(record.limbs[0]).values()} == {"new"} and not on_earlier_model(record)
    assert record.knees[0].measurements == pytest.approx(new.measurements, abs=1e-5)
    assert new.measurements["jsw_x250_mm"] > knee.measurements["jsw_x250_mm"] + 0.25
    assert (record.limbs[0].decisions.verdict, record.limbs[0].decisions.reviewer) == ("accepted", "AB")


@pytest.mark.parametrize("independently", [False, True])
def test_a_persons_points_side_and_grade_stay_and_all_else_is_the_new_models(knee, independently):
    def correct(limb):
        edited = replace(grades.with_grade(lowered(limb.knee, -4, slice(10)), 3), side="left")
        return editing.edit(limb, edited, "AB")

    record, new = rerun(knee, (lambda limb: independent.read(limb, "AB", correct)) if independently else correct)
    (limb,) = on_new_model(record).limbs
    moved_px = limb.knee.margins.tibia_px - knee.margins.tibia_px
    assert moved_px[:, 1] == pytest.approx([-4] * 10 + [1] * 17, abs=1e-5)
    assert limb.knee.measurements["jsw_x250_mm"] == pytest.approx(new.measurements["jsw_x250_mm"], abs=1e-3)
    assert (limb.knee.side, limb.knee.measurements["kl_grade"], limb.knee.model) == ("left", 3, "new")
    assert limb.decisions.edits == record.limbs[0].decisions.edits
    assert [findings_of(limb)[name].author for name in ("lateral", "kl")] == ["AB", "AB"]


def test_without_the_answer_that_was_corrected_a_corrected_margin_stays_whole(knee):
    record, _ = rerun(knee, lambda limb: editing.edit(limb, lowered(limb.knee, -4, slice(10)), "AB"))
    record = record.with_limb(replace(record.limbs[0], original=None))
    assert np.array_equal(on_new_model(record).knees[0].margins.tibia_px, record.knees[0].margins.tibia_px)


@pytest.mark.parametrize(
    ("by_px", "reason", "stands"),
    [(1, Reason.HARDWARE, True), (1, Reason.DOUBTFUL_MARGIN, False), (3, Reason.HARDWARE, False)],
)
def test_an_acceptance_does_not_vouch_for_margins_that_need_a_look_of_their_own(knee, by_px, reason, stands):
    flagged = knee.flagged({reason: True})
    record, new = rerun(flagged, accept, lowered(flagged, by_px))
    assert record.limbs[0].usable
    # A later run does not bring it back.
    (limb,) = editing.carry_over(on_new_model(record), run(new, "new")).limbs
    assert (limb.usable, limb.decisions.verdict) == (stands, "accepted" if stands else "")
    assert accept(limb).usable


def test_a_new_model_that_is_sure_does_not_clear_the_doubt_about_the_old_ones_margin(knee):
    doubtful = knee.flagged({Reason.DOUBTFUL_MARGIN: True}, "lateral")
    record, _ = rerun(doubtful, lambda limb: editing.edit(limb, grades.with_grade(limb.knee, 2), "AB"), knee)
    assert (record.knees[0].findings["medial"], record.knees[0].findings["lateral"]) == ((), ("doubtful_margin",))
    assert on_new_model(record).limbs[0].usable


def test_a_knee_that_the_new_model_misses_stays_on_the_old_one(knee):
    old = run(knee, "old")
    record = on_new_model(editing.carry_over(old.with_limb(accept(old.limbs[0])), Record(model="new")))
    assert on_earlier_model(record) == list(record.limbs) and models(record)["medial"] == "old"


@pytest.mark.parametrize("read", [read_again, measure_knee])
def test_no_other_model_reads_a_knee_again(knee, read):
    radiograph = read_radiograph(bundled.SAMPLE)
    # Detection reads the grade off the crop that placed the points, and this off one that the points have aligned.
    chances = {name: pytest.approx(value, abs=0.06) for name, value in knee.measurements.items() if "kl_p" in name}
    same = {name: pytest.approx(value) for name, value in knee.measurements.items()}
    assert read(knee, radiograph).measurements == same | chances
    with pytest.raises(InputError, match=r"found by the model mine-1.*bundled"):
        read(knee.with_main(model="mine-1"), radiograph)


def test_a_stored_minimum_is_marked_as_of_the_old_definition_until_it_is_measured_again(tmp_path):
    unpack(tmp_path, "0.2.0")
    with Review(tmp_path / "results") as review:
        knees = [review.load(item.key).knee for item in review.items()]
    measured = [knee for knee in knees if "jsw_min_lateral_share" in knee.measurements]
    assert measured
    for knee in measured:
        assert {name for each in knee.judged.values() for name in each.outdated} == {
            "jsw_min_medial",
            "jsw_min_lateral",
        }
        assert not any(each.outdated for each in remeasure(knee).judged.values())
