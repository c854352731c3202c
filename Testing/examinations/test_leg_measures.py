import math
import re
from dataclasses import replace

import numpy as np
import pytest
from examinations.analytic_legs import any_view, knee_of, leg_mm, plain_leg, turned, wbl_share
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib.core.geometry import scaling, transform
from KneeLandmarksLib.core.knee import Reason
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.examinations import quantities_of
from KneeLandmarksLib.examinations.editing import edit, judge, measured, with_part_at
from KneeLandmarksLib.examinations.findings import awaiting_review, standing_doubts
from KneeLandmarksLib.examinations.own import lines_of, measurements_for, with_measurements
from KneeLandmarksLib.files.schemes import parse_measurement
from KneeLandmarksLib.measurement.leg.cpak import cpak_type, nearby_type
from KneeLandmarksLib.measurement.leg.points import plafond_part
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.study.rows import Sheet, rows_of


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-15, 15), st.floats(80, 96), st.floats(80, 96), st.floats(80, 98), any_view())
def test_the_measures_of_any_side_turn_and_pixel_shape(hka, mldfa, mpta, ldta, view):
    (landmarks, points), (mm_to_px, spacing) = leg_mm(hka, mldfa, mpta), view
    # The lateral end rises as the lateral angle, which lies above the plafond, closes.
    half = 16 * np.array([-math.sin(math.radians(ldta)), -math.cos(math.radians(ldta))])
    ends = points["ankle"] + turned([half, -half], hka)
    knee = knee_of(landmarks, points, mm_to_px, spacing).with_part(
        "plafond", plafond_part(transform(mm_to_px, ends), 1)
    )
    values = measured(knee).measurements
    angles = [values[name] for name in ("ahka_deg", "jlo_deg", "ldta_deg")]
    assert angles == pytest.approx([mpta - mldfa, mpta + mldfa, ldta], abs=0.05)
    assert values["wbl_share"] == pytest.approx(wbl_share(landmarks, points), abs=0.002)
    assert values["leg_length_mm"] == pytest.approx(math.dist(points["hip"], points["ankle"]))
    assert values["cpak"] == cpak_type(*angles[:2])
    unsized = measured(replace(knee, spacing=None)).measurements
    assert unsized["wbl_share"] == pytest.approx(values["wbl_share"]) and "leg_length_mm" not in unsized


def test_the_nine_types_and_their_boundaries():
    assert [cpak_type(ahka, jlo) for jlo in (174, 180, 186) for ahka in (-5, 0, 5)] == list(range(1, 10))
    assert {cpak_type(ahka, jlo) for jlo in (177, 183) for ahka in (-2, 2, 2.004)} == {5}
    nearby = {(0, 174): None, (-2.4, 174): 2, (-2, 174): 1, (1.5, 176.8): 5, (2.1, 183.5): 8, (0, 183): 8}
    assert {angles: nearby_type(*angles) for angles in nearby} == nearby


def test_the_plafond_of_an_ankle_that_was_moved_away_gives_no_angle():
    knee = plain_leg().with_part("plafond", plafond_part(np.array([(134.0, 925), (166, 925)]), 1))
    assert measured(with_part_at(knee, "ankle", (153, 925))).measurements["ldta_deg"] == pytest.approx(89.53, abs=0.01)
    assert "ldta_deg" not in measured(with_part_at(knee, "ankle", (153, 895))).measurements


def test_the_difference_in_length_follows_a_point_of_either_leg_and_needs_the_other_to_be_usable():
    def differences(*limbs):
        return [row.measurements.get("leg_length_difference_mm") for row in rows_of(Sheet("a", Record(limbs)))]

    right = Limb(1, measured(plain_leg()))
    left = Limb(
        2, measured(replace(knee_of(*leg_mm(femur=440), scaling(-1, 1, (400, 560)), Spacing(1, 1)), side="left"))
    )
    assert differences(right, left) == pytest.approx([-10, 10])
    assert differences(right, edit(left, with_part_at(left.knee, "hip", (400, 124)), "AB")) == pytest.approx([-6, 6])
    assert differences(right) == [None] and differences(right, judge(left, "rejected", "AB")) == [None, None]
    doubted = Limb(2, measured(left.knee.flagged({Reason.DOUBTFUL_SIDE: True})))
    assert differences(right, doubted) == [None, pytest.approx(10)]


def test_own_measurements_reach_the_legs_points_and_the_outline():
    knee = plain_leg(hka=-5)
    knee = knee.with_main(scheme=replace(knee.scheme, outline=("femur_8",)), outline_px=np.array([(110.0, 530)]))
    own = [
        parse_measurement("bow", "angle", ["Hip centre", "F12", "ankle_centre"]),
        parse_measurement("side", "distance", ["femur_8", "F12"]),
    ]
    knee = with_measurements(measured(knee), measurements_for(own, knee.scheme))
    assert (
        knee.judged["alignment"].values["bow_deg"],
        knee.judged["own_measurements"].values["side_mm"],
    ) == pytest.approx((175, 50))
    assert {"bow 1", "bow 2", "side 1"} <= {line.name for line in lines_of(knee)}
    assert measured(with_part_at(knee, "ankle", (150, 900))).measurements["bow_deg"] == pytest.approx(180)
    knee_film = measured(replace(knee, parts={"knee": knee.main}))
    assert "bow" in [each.name for each in quantities_of(knee_film)] and "alignment" not in knee_film.judged


def test_a_film_too_coarse_for_widths_does_not_hold_back_its_leg():
    coarse = measured(plain_leg().flagged({Reason.TOO_FEW_PIXELS: True, Reason.DOUBTFUL_MARGIN: True}))
    assert [each.code for each in standing_doubts(Limb(1, coarse))] == ["too_few_pixels"]
    assert (awaiting_review(Limb(1, coarse)), coarse.status) == ((), "review")
    unclear = Limb(1, measured(coarse.flagged({Reason.SIDE_CONFLICT: True})))
    assert [each.code for each in standing_doubts(unclear)] == ["unclear_side", "too_few_pixels"]
    assert awaiting_review(unclear) == ("alignment",)


def test_the_report_has_the_nine_shares_by_group(tmp_path):
    legs = [("men", 88, 84)] * 3 + [("men", 87, 87)] + [("women", 87, 87)] * 2 + [("women", 86, 94)] * 2
    rows = []
    for number, (sex, mldfa, mpta) in enumerate(legs):
        record = Record((Limb(1, measured(plain_leg(mldfa=mldfa, mpta=mpta))),))
        rows += rows_of(Sheet(f"{number}.png", record, {"": {"sex": sex}}, film_id=number))
    write_report(tmp_path / "report.html", rows)
    page = (tmp_path / "report.html").read_text()
    counts = np.array(re.findall(r"Type \w+: (\d+) of", page), int).reshape(3, 9)
    assert counts[:, [0, 1, 5]].tolist() == [[3, 3, 2], [3, 1, 0], [0, 2, 2]] and counts.sum() == 16
    assert "75.0&nbsp;%" in page and "Weight-bearing line (% of plateau width)" in page
