"""The panel at a laptop's size."""

from itertools import combinations

from slicer_host.application import turn_to
from slicer_host.pythonqt import qt
from slicer_host.widgets import LAPTOP_PANEL_PX

from KneeLandmarksLib.frontend import Limb, Reason

CONTROLS = (qt.QAbstractButton, qt.QAbstractItemView, qt.QAbstractSpinBox, qt.QComboBox, qt.QLabel, qt.QLineEdit)


def layout_faults(window):
    """Controls that overlap, stick out at the side or have too little room for their text, and pages too large.

    Only the pages of nested tabs may scroll, and only up and down.
    """
    areas = [each for each in window.widget().findChildren(qt.QScrollArea) if each.visible]
    boxes = {
        widget: qt.QRect(widget.mapTo(window.widget(), qt.QPoint(0, 0)), widget.size)
        for widget in window.widget().findChildren(qt.QWidget)
        if widget.visible and isinstance(widget, CONTROLS)
    }
    seen = {widget: widget.visibleRegion().boundingRect().translated(box.topLeft()) for widget, box in boxes.items()}
    faults = [
        f"{one.objectName} overlaps {other.objectName}"
        for one, other in combinations(boxes, 2)
        if seen[one].intersects(seen[other]) and not (one.isAncestorOf(other) or other.isAncestorOf(one))
    ]
    for widget, box in boxes.items():
        if box.right() >= window.viewport().width:
            faults.append(f"{widget.objectName} sticks out")
        if isinstance(widget, qt.QLabel) and widget.wordWrap and widget.heightForWidth(box.width()) > box.height():
            faults.append(f"{widget.objectName} is cut off")
    faults += [f"{each.objectName} is too wide" for each in areas if each.horizontalScrollBar().maximum]
    faults += [f"{each.objectName} is too tall" for each in (window, *areas[:1]) if each.verticalScrollBar().maximum]
    return faults + ["The panel is widened"] * (window.width > LAPTOP_PANEL_PX[0])


def test_every_page_fits_a_laptop_with_its_main_action_in_sight(app, panel, sample):
    points = panel.logic.point_lists(sample)[0]
    app.view.drag(points.GetNthControlPointPositionWorld(7), (0, -5))
    app.click(panel.measurements.ui.everyWidthBox)
    panel.options.ui.modeBox.setCurrentIndex(2)
    panel.cohort.ui.studyBox.setChecked(True)
    app.expand_all()
    for area in app.window.findChildren(qt.QScrollArea):
        turn_to(area)
        app.settle()
        assert layout_faults(app.window) == []
    panel.cohort.ui.studyBox.setChecked(False)
    for button in (
        *(panel.detect.ui.detectButton, panel.cohort.ui.runButton, panel.reading_start.ui.reviewButton),
        *(panel.labelling.ui.openButton, panel.training.ui.trainButton, panel.tracking.ui.trackButton),
    ):
        turn_to(button)
        app.settle()
        assert button.visibleRegion().boundingRect() == button.rect, button.objectName


def test_a_page_with_many_doubts_scrolls_and_cuts_none_off(app, panel, sample):
    from KneeLandmarksSlicer.scene import knees

    limb = panel.record.limbs[0]
    doubted = Limb(limb.id, limb.knee.flagged(dict.fromkeys(list(Reason)[:20], True)))
    knees.show_record(panel.plane, panel.record.with_limb(doubted))
    panel.refresh()
    app.settle()
    assert layout_faults(app.window) == ["Film is too tall"]


def test_the_layout_check_sees_a_panel_that_is_squeezed(app, panel, sample):
    area = panel.pages["Film"].area
    area.setWidgetResizable(False)
    try:
        area.widget().resize(area.widget().width, 120)
        app.settle()
        assert any("overlaps" in fault for fault in layout_faults(app.window))
        area.widget().resize(600, 600)
        app.settle()
        assert {"Film is too wide", "Film is too tall"} <= set(layout_faults(app.window))
    finally:
        area.setWidgetResizable(True)
