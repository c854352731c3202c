"""Another reader edits the knee that is under review."""

import numpy as np
import pytest
from extension.hosted.scenario_review import go_to

from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.measurement.edits import move_landmarks


def other_reader_moves(results, index):
    with Review(results, reviewer="CD") as other:
        key = next(item.key for item in other.items() if (item.name, item.side) == ("good", "right"))
        knee = other.load(key).knee
        points_px = knee.points_px.copy()
        points_px[index] += (0, -4)
        return key, other.save(key, move_landmarks(knee, points_px)).knee.points_px[index]


@pytest.mark.parametrize("prefers_own", [True, False])
def test_two_readers_who_move_one_point_are_told_and_lose_nothing(app, panel, review, prefers_own):
    ui, app.agree = panel.review.ui, prefers_own
    go_to(app, ui, "good right")
    key, theirs = other_reader_moves(review, 7)
    mine = panel.record.knees[0].points_px[7] + (0, 5)
    panel.logic.point_lists(panel.plane.volume)[0].SetNthControlPointPosition(7, panel.plane.to_ras(mine))
    ui.acceptButton.click()
    app.settle()
    assert len(app.questions) == 1 and "T7" in app.questions[0] and "by CD" in app.questions[0]
    limb = panel.record.limbs[0]
    np.testing.assert_allclose(limb.knee.points_px[7], mine if prefers_own else theirs)
    if not prefers_own:
        assert not limb.decisions.verdict and "No verdict" in ui.messageLabel.text
        app.click(panel.detect.correcting.ui.redoButton)
    app.click(ui.stopButton)
    with Review(review) as reader:
        edits = [reading for reading in reader.load(key).limb.readings if reading.edit.changed]
    assert [reading.who for reading in edits] == ["CD", "AB"]
    np.testing.assert_allclose([reading.knee.points_px[7] for reading in edits], [theirs, mine])


def test_another_readers_edit_is_merged_shown_before_a_verdict_and_outlasts_undo(app, panel, review):
    ui = panel.review.ui
    go_to(app, ui, "good right")
    other_reader_moves(review, 14)
    app.press("a")
    assert "F14" in ui.messageLabel.text and not panel.record.limbs[0].decisions.verdict
    key, _ = other_reader_moves(review, 10)
    app.view.drag(panel.logic.point_lists(panel.plane.volume)[0].GetNthControlPointPositionWorld(1), (0, -20))
    app.wait_until(lambda: "F10" in panel.record.limbs[0].decisions.edits)
    app.click(panel.detect.correcting.ui.undoButton)
    app.press("a")
    with Review(review) as reader:
        decisions = reader.load(key).limb.decisions
    assert decisions.edits == dict.fromkeys(("F14", "F10", "femoral_margin"), "CD") and decisions.reviewer == "AB"
    assert not app.questions
