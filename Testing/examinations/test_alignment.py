import math
from dataclasses import replace

import numpy as np
import pytest
from examinations.analytic_legs import knee_of, leg_mm, plain_leg
from hypothesis import given, settings
from hypothesis import strategies as st
from knees import altered

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.geometry import Pose, scaling
from KneeLandmarksLib.core.knee import Margins, Reason
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.examinations.editing import edit, measured
from KneeLandmarksLib.examinations.leg import LegExamination
from KneeLandmarksLib.measurement.leg.points import UNKNOWN, bones_of, one_point
from KneeLandmarksLib.record.record import Limb

LEG = LegExamination()
ANGLES = ("hka_deg", "mldfa_deg", "mpta_deg", "fta_deg")


def doubts(knee):
    return measured(knee).findings["alignment"]


def without(knee, *names):
    return altered(knee, other_parts={name: part for name, part in knee.other_parts.items() if name not in names})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    mldfa=st.floats(78, 98),
    mpta=st.floats(76, 98),
    jlca=st.floats(-2, 2),
    fta=st.floats(-15, 25),
    turn=st.floats(-math.pi, math.pi),
    left=st.booleans(),
    pixel_mm=st.floats(0.1, 1.4),
    aspect=st.floats(0.5, 2),
    sized=st.booleans(),
)
def test_any_side_turn_and_pixel_shape_gives_the_true_angles(
    mldfa, mpta, jlca, fta, turn, left, pixel_mm, aspect, sized
):
    hka = mpta - mldfa - jlca
    mm_to_px = scaling(1, 1 / aspect) @ Pose(900, 700, 1 / pixel_mm, turn, left).unit_to_image
    spacing = Spacing(pixel_mm, pixel_mm * aspect) if sized else None
    knee = measured(
        knee_of(*leg_mm(hka, mldfa, mpta, fta), mm_to_px, spacing).with_main(aspect=1.0 if sized else aspect)
    )
    values = knee.measurements
    assert [values[name] for name in (*ANGLES, "jlca_deg")] == pytest.approx([hka, mldfa, mpta, fta, jlca], abs=0.05)
    assert knee.findings["alignment"] == ()
    assert bones_of(knee).femur.mirrored == left
    if sized:
        span = math.sqrt(430**2 + 365**2 + 2 * 430 * 365 * math.cos(math.radians(hka)))
        deviation = -430 * 365 * math.sin(math.radians(hka)) / span
        assert [values[f"{name}_mm"] for name in ("femur_length", "tibia_length", "mad")] == pytest.approx(
            [430, 365, deviation], abs=0.01
        )
    else:
        assert not {"mad_mm", "femur_length_mm", "tibia_length_mm"} & set(values)


def test_a_right_leg_bowed_outward_is_varus():
    knee = plain_leg()
    # The patient's right leg is on the viewer's left, so its medial side is toward greater x.
    bowed = measured(LEG.add_part(knee, "ankle", knee.other_parts["ankle"].points_px[0] + (36.5, 0)))
    assert bowed.measurements["hka_deg"] == pytest.approx(-math.degrees(math.atan(0.1)))
    assert bowed.measurements["mad_mm"] > 19


def test_each_value_needs_only_its_own_points():
    def columns(*lacking):
        return set(measured(without(measured(plain_leg()), *lacking)).measurements)

    assert columns("hip") & {*ANGLES, "mad_mm", "tibia_length_mm"} == {"mpta_deg", "fta_deg", "tibia_length_mm"}
    assert columns("hip", "ankle") & set(ANGLES) == {"fta_deg"}
    bare = measured(altered(measured(plain_leg()), other_parts={}))
    assert not set(bare.measurements) & set(ANGLES)
    assert "alignment" not in bare.findings


def test_a_missed_hip_takes_one_click():
    missed = measured(plain_leg(hka=-4).with_part("hip", one_point("hip", UNKNOWN)))
    assert (missed.findings["alignment"], "hka_deg" in missed.measurements) == (("hip_not_found",), False)
    limb = edit(Limb(1, missed), LEG.add_part(missed, "hip", np.array([150.0, 130.0])), "A")
    assert limb.knee.measurements["hka_deg"] == pytest.approx(-4)
    assert limb.knee.findings["alignment"] == ()
    with pytest.raises(InputError, match="patella"):
        LEG.add_part(missed, "patella", np.zeros(2))


def test_moving_a_point_ends_the_doubt_about_it_and_no_other():
    knee = measured(altered(plain_leg(), findings={"alignment": ("doubtful_hip", "doubtful_ankle", "replaced_hip")}))
    hip = knee.other_parts["hip"]
    limb = edit(Limb(1, knee), knee.with_part("hip", replace(hip, points_px=hip.points_px + 3)), "A")
    assert limb.knee.findings["alignment"] == ("doubtful_ankle", "replaced_hip")
    assert limb.knee.measurements["hka_deg"] < -0.3


@pytest.mark.parametrize("odd", [{"tibia": 290}, {"tibia": 440}, {"femur": 620, "tibia": 520}, {"mldfa": 112}])
def test_bones_out_of_proportion_need_review(odd):
    assert doubts(plain_leg(**odd)) == ("out_of_proportion",)


def test_a_fit_too_rough_for_widths_serves_a_whole_leg_and_not_the_shafts():
    rough = plain_leg().flagged(dict.fromkeys((Reason.DOUBTFUL_FIT, Reason.TOO_FEW_PIXELS), True))
    assert doubts(rough) == ()
    assert doubts(without(rough, "hip", "ankle")) == ("doubtful_knee",)
    assert doubts(altered(rough, uncertainty_px=np.full(16, 6.0))) == ("doubtful_knee",)


def test_a_doubtful_margin_does_not_tilt_the_joint_line():
    knee = plain_leg()
    tibia, femur = knee.points_px[:9], knee.points_px[9:]
    jumped = altered(knee, margins=Margins(femur, tibia - np.outer(np.arange(9) > 5, (0, 6))))
    assert measured(jumped).measurements["mpta_deg"] > 90
    assert measured(jumped.flagged({Reason.DOUBTFUL_MARGIN: True})).measurements["mpta_deg"] == pytest.approx(87)


def test_a_childs_unfinished_bone_ends_need_review():
    child = plain_leg().flagged({Reason.GROWTH_PLATES: True})
    coarse = child.flagged({Reason.TOO_FEW_PIXELS: True})
    assert [doubts(each) for each in (child, without(coarse, "hip"), coarse)] == [("doubtful_knee",)] * 2 + [()]


def test_a_replaced_knee_keeps_its_alignment_by_the_implants_centres():
    knee = plain_leg()
    for name in ("femoral_implant", "tibial_implant"):
        knee = knee.with_part(name, one_point(name, np.array([146.0, 560.0]), 1.0))
    assert measured(knee).measurements["hka_deg"] == pytest.approx(0, abs=1e-6)
    replaced = measured(knee.flagged({Reason.REPLACED_JOINT: True}))
    assert replaced.measurements["hka_deg"] == pytest.approx(-math.degrees(4 / 430 + 4 / 365), abs=0.01)
    assert replaced.findings["alignment"] == ("replaced_knee",)
    assert not {"mldfa_deg", "mpta_deg"} & set(replaced.measurements)


def test_a_pixel_size_that_the_knee_belies_gives_angles_and_no_lengths():
    values = measured(replace(plain_leg(hka=-3), spacing=Spacing(1.5, 1.5))).measurements
    assert values["hka_deg"] == pytest.approx(-3)
    assert not {"mad_mm", "femur_length_mm", "tibia_length_mm"} & set(values)


def test_the_lines_show_the_angles_that_are_measured():
    knee = measured(plain_leg(hka=-7, mldfa=91, mpta=83))
    lines = {line.name: line.points_px for line in LEG.lines(knee)}
    for name in ("mldfa", "mpta"):
        first, second = (complex(*arm) for arm in lines[name][::2] - lines[name][1])
        assert abs(np.angle(first / second, deg=True)) == pytest.approx(knee.measurements[f"{name}_deg"])
    assert math.dist(*lines["mad"]) == pytest.approx(knee.measurements["mad_mm"])
    assert lines["hka"][[0, -1]] == pytest.approx(lines["hip_ankle_line"])
