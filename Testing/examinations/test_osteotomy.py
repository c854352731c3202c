import math
from dataclasses import replace

import numpy as np
import pytest
from cohort.support import rows
from examinations.analytic_legs import any_view, knee_of, leg_mm, plain_leg, turned, wbl_share
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib import InputError, Osteotomy, Reason, bundled, plan_osteotomy
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.geometry import transform
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.examinations.editing import measured

CUTS = st.tuples(st.sampled_from(["tibia", "femur"]), st.sampled_from(["opening", "closing"]))


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.floats(-15, 15), st.floats(82, 94), st.floats(0.3, 0.75), CUTS, st.none() | st.floats(-35, 35), any_view())
def test_a_leg_that_is_cut_as_planned_and_measured_again_is_on_its_target(hka, mpta, target, cut, hinge_x, view):
    (landmarks, points), (mm_to_px, spacing) = leg_mm(hka, mpta=mpta), view
    hinge_px = None if hinge_x is None else transform(mm_to_px, (hinge_x, 25 if cut[0] == "tibia" else -35))
    made = plan_osteotomy(measured(knee_of(landmarks, points, mm_to_px, spacing)), Osteotomy(*cut, target, hinge_px))
    hinge, entry = transform(np.linalg.inv(mm_to_px), [made.plan.hinge_px, made.plan.entry_px])

    def below_the_cut(points):
        return hinge + turned(points - hinge, made.angle_deg)

    landmarks = below_the_cut(landmarks) if cut[0] == "femur" else landmarks
    points = {"hip": points["hip"], "ankle": below_the_cut(points["ankle"])}
    again = measured(knee_of(landmarks, points, mm_to_px, spacing)).measurements
    assert (again["wbl_share"], wbl_share(landmarks, points)) == pytest.approx((target, target), abs=0.002)
    for name in ("hka_deg", "mldfa_deg", "mpta_deg", "jlo_deg", "leg_length_mm"):
        assert made.after[name] == pytest.approx(again[name], abs=0.05)
    assert made.lines_px["corrected_leg"][-1] == pytest.approx(transform(mm_to_px, points["ankle"]))
    gap = below_the_cut(entry) - entry
    assert made.wedge_mm == pytest.approx(math.hypot(*gap))
    if hinge_x is None and made.wedge_mm > 0.01:
        assert (gap[1] > 0, entry[0] > hinge[0]) == (cut[1] == "opening", made.side == "medial")


def test_a_plan_says_what_speaks_against_it():
    def warnings(knee, **plan):
        return " ".join(plan_osteotomy(measured(knee), Osteotomy(**plan)).warnings)

    tibial_varus, femoral_varus = plain_leg(hka=-7, mldfa=88, mpta=81), plain_leg(hka=-7, mldfa=96, mpta=89)
    assert warnings(tibial_varus) == warnings(femoral_varus, bone="femur", wedge="closing") == ""
    assert "too oblique: an MPTA of 9" in warnings(femoral_varus)
    assert "too oblique: an mLDFA of 7" in warnings(tibial_varus, bone="femur")
    assert "must enter medially" in warnings(tibial_varus, hinge_px=(180, 585), entry_px=(120, 600))
    assert "doubt this leg" in warnings(tibial_varus.flagged({Reason.DOUBTFUL_SIDE: True}))
    assert str(made := plan_osteotomy(tibial_varus)).startswith("Medial opening wedge, high tibial: 10.")
    assert made.wedge_mm is None and "research only" in str(made)
    assert plan_osteotomy(replace(tibial_varus, spacing=Spacing(1, 1, calibrated=True))).wedge_mm > 0


def test_what_cannot_be_planned_is_refused():
    knee = plain_leg()
    for cause, call in {
        "needs the hip": lambda: plan_osteotomy(replace(knee, parts={"knee": knee.main})),
        "is replaced": lambda: plan_osteotomy(knee.flagged({Reason.REPLACED_JOINT: True})),
        "must lie in the tibia": lambda: plan_osteotomy(knee, Osteotomy(hinge_px=(120, 530))),
        "such as 0.625": lambda: Osteotomy(target=62.5),
        "'tibia' or 'femur'": lambda: Osteotomy("fibula"),
        "one point": lambda: Osteotomy(hinge_px=(1, math.nan)),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()


def test_a_plan_is_saved_with_its_knee_and_follows_its_points(tmp_path):
    detect_cohort(bundled.SAMPLE, tmp_path, jobs=1)
    key, plan = (1, 1), Osteotomy(target=0.6)
    with Review(tmp_path, reviewer="AB") as review:
        review.place_part(key, "hip", (290, -1100))
        review.place_part(key, "ankle", (450, 1600))
        review.accept(key)
        case = review.save_plan(key, plan)
        assert case.limb.decisions.verdict == "accepted"
    (first,) = rows(tmp_path, "osteotomies.csv")
    assert float(first["correction_deg"]) == pytest.approx(plan_osteotomy(case.knee, plan).angle_deg, abs=0.005)
    assert (first["planned_by"], first["after_wbl_share"], first["wedge_mm"]) == ("AB", "0.6", "")
    with Review(tmp_path, reviewer="CD") as review:
        assert review.place_part(key, "ankle", (500, 1600)).limb.plan == plan
    assert float(rows(tmp_path, "osteotomies.csv")[0]["correction_deg"]) > float(first["correction_deg"]) + 1
    with Review(tmp_path, reviewer="CD") as review:
        assert review.save_plan(key, None).limb.plan is None
    assert not (tmp_path / "osteotomies.csv").exists()
