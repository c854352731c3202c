"""A whole leg's angles, and an osteotomy planned on it."""

import numpy as np
import pytest
import slicer
from slicer_host.application import table_text

from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.frontend import Osteotomy, editing, plan_osteotomy

ENDS_PX = {"hip": (290, -1100), "ankle": (450, 1600)}


def node(ending):
    return next(
        (each for each in slicer.util.getNodesByClass("vtkMRMLMarkupsNode") if each.GetName().endswith(ending)), None
    )


def choose_cut(app, panel, index):
    panel.leg.ui.cutBox.setCurrentIndex(index)
    panel.leg.ui.cutBox.activated.emit(index)
    app.settle()


def move_hinge(app, panel, to_px):
    node("osteotomy").SetNthControlPointPosition(0, *panel.plane.to_ras(to_px).tolist())
    app.settle()


def test_a_plan_follows_its_hinge_and_target_and_is_saved_with_the_scene(app, panel, sample, tmp_path):
    from KneeLandmarksSlicer.scene import edits

    assert not panel.leg.has_leg and node("angles") is None
    knee = whole = panel.record.knees[0]
    for name, at_px in ENDS_PX.items():
        whole = editing.with_part_at(whole, name, at_px)
    edits.change(panel.plane, 1, knee, whole)
    app.settle()
    hka = f"{panel.record.knees[0].measurements['hka_deg']:.1f}°"
    assert panel.shows(panel.leg.widget) and table_text(panel.leg.ui.table)[0][:2] == ["Now", hka]
    assert node("angles").GetNthControlPointLabel(0) == f"HKA {hka}"

    choose_cut(app, panel, 1)
    panel.leg.ui.targetBox.setValue(55)
    hinge_px = np.add(panel.plane.to_pixels(node("osteotomy").GetNthControlPointPosition(0)), (20, 30))
    move_hinge(app, panel, hinge_px)
    move_hinge(app, panel, hinge_px - (0, 300))  # Into the femur, from where it springs back.
    limb = panel.record.limbs[0]
    assert (limb.plan.target, limb.plan.entry_px, len(limb.readings)) == (0.55, None, 2)
    assert limb.plan.hinge_px == pytest.approx(hinge_px)
    assert panel.plane.to_pixels(node("osteotomy").GetNthControlPointPosition(0)) == pytest.approx(hinge_px)
    made = plan_osteotomy(limb.knee, limb.plan)
    assert f"{made.angle_deg:.1f}°, uncalibrated" in panel.leg.ui.planLabel.text
    assert "For research only" in panel.leg.ui.moreLabel.text
    assert table_text(panel.leg.ui.table)[1][5] == "55.0 %"
    ankle_px = panel.plane.to_pixels(node("corrected leg").GetNthControlPointPosition(3))
    assert ankle_px == pytest.approx(made.lines_px["corrected_leg"][3])

    scene = app.save_scene(tmp_path)
    app.close_scene()
    app.open_scene(scene)
    assert panel.record.limbs[0].plan.hinge_px == pytest.approx(hinge_px)
    choose_cut(app, panel, 0)
    assert panel.record.limbs[0].plan is None and node("osteotomy") is None and node("corrected leg") is None


def test_a_plan_made_in_a_review_reaches_the_folder(app, panel, begin, tmp_path):
    detect_cohort(SAMPLE, tmp_path, jobs=1)
    with Review(tmp_path) as review:
        review.place_part((1, 1), "hip", ENDS_PX["hip"])
        review.place_part((1, 1), "ankle", (450, 900))  # Out of proportion, so that it is queued.
    begin(tmp_path)
    app.wait_until(lambda: panel.reviewing and not panel.awaiting_image)
    assert panel.shows(panel.leg.widget)
    choose_cut(app, panel, 4)
    assert "doubt this leg" in panel.leg.ui.warningLabel.text
    panel.review.close()
    with Review(tmp_path) as review:
        assert review.load((1, 1)).limb.plan == Osteotomy("femur", "closing", panel.leg.ui.targetBox.value / 100)
