"""A doubt about the lateral margin costs only what is measured on that margin."""

import pytest

from KneeLandmarksLib import Reason, bundled, detect
from KneeLandmarksLib.core.scheme import Measurement
from KneeLandmarksLib.examinations import editing
from KneeLandmarksLib.examinations.own import with_measurements
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.entries import Entry, Study
from KneeLandmarksLib.study.rows import Sheet, rows_of
from KneeLandmarksLib.study.schedule import Schedule
from KneeLandmarksLib.study.selection import select
from KneeLandmarksLib.study.timeline import place_films
from KneeLandmarksLib.study.views import Kind


@pytest.fixture(scope="module")
def knee():
    return with_measurements(detect(bundled.SAMPLE)[0], [Measurement("spines", "Spines", "distance", ("T3", "T5"))])


def followed(*limbs):
    """The second visit's changes, and the measures that have statistics."""
    design = Study(Schedule.of((0, 12), None), [Entry(code, "", Kind.KNEE, "s", day=365 * int(code)) for code in "01"])
    records = (Record((limb,), spacing=limb.knee.spacing, picture=str(n)) for n, limb in enumerate(limbs))
    rows = [row for n, each in enumerate(records) for row in rows_of(Sheet(str(n), each, {"": {"subject": "s"}}))]
    selection = select(design, place_films(design, "01"), rows, {})
    results = outcomes.results(selection, rows[0].examination)
    return selection.filmed[0][1].changes, {each.column.quantity.name for each in results if each.pairs == "unflagged"}


@pytest.mark.parametrize("visit", [0, 1])
def test_own_measurements_the_rim_and_the_femur_are_followed_and_the_convergence_is_not(knee, visit):
    limbs = [Limb(1, knee), Limb(1, knee)]
    limbs[visit] = Limb(1, knee.flagged({Reason.DOUBTFUL_MARGIN: True}, "lateral"))
    changes, analysed = followed(*limbs)
    assert {"spines", "jsw_x250"} <= analysed and not {"jlca", "jsw_x800"} & analysed
    assert changes["medial"].status == changes["own_measurements"].status == "ok"
    assert {"rim_distance_change_mm", "femoral_width_change_percent"} <= changes["medial"].numbers.keys()


def test_own_measurements_share_the_landmarks_doubts_and_verdict(knee):
    doubted = Limb(1, knee.flagged({Reason.DOUBTFUL_FIT: True}))
    assert "spines" not in followed(Limb(1, knee), doubted)[1]
    assert "spines" in followed(Limb(1, knee), editing.judge(doubted, "accepted", "AB"))[1]
    assert "spines" not in followed(Limb(1, knee), editing.judge(Limb(1, knee), "rejected", "AB"))[1]


def test_a_rejected_margin_gives_no_change_of_the_convergence(knee):
    rejected = editing.judge(Limb(1, knee), "rejected", "AB", finding="lateral")
    assert "jlca" in followed(Limb(1, knee), Limb(1, knee))[1]
    assert {"spines", "jsw_x250", "jlca", "jsw_x800"} & followed(Limb(1, knee), rejected)[1] == {"spines", "jsw_x250"}
