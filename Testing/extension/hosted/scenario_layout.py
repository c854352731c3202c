"""The panel at a laptop's size."""

from itertools import combinations

from slicer_host.pythonqt import qt
from slicer_host.widgets import LAPTOP_PANEL_PX

CONTROLS = (qt.QAbstractButton, qt.QAbstractItemView, qt.QAbstractSpinBox, qt.QComboBox, qt.QLabel, qt.QLineEdit)


def layout_faults(window):
    """Controls that overlap, stick out at the side, widen the panel, or have too little room for their text."""
    boxes = {
        widget: qt.QRect(widget.mapTo(window.widget(), qt.QPoint(0, 0)), widget.size)
        for widget in window.widget().findChildren(qt.QWidget)
        if widget.visible and isinstance(widget, CONTROLS)
    }
    faults = [
        f"{one.objectName} overlaps {other.objectName}"
        for one, other in combinations(boxes, 2)
        if boxes[one].intersects(boxes[other]) and not (one.isAncestorOf(other) or other.isAncestorOf(one))
    ]
    for widget, box in boxes.items():
        if box.right() >= window.viewport().width:
            faults.append(f"{widget.objectName} sticks out")
        if isinstance(widget, qt.QLabel) and widget.wordWrap and widget.heightForWidth(box.width()) > box.height():
            faults.append(f"{widget.objectName} is cut off")
    if window.width > LAPTOP_PANEL_PX[0]:
        sections = [each for each in window.widget().children() if each.isWidgetType() and each.visible]
        faults.append(f"{max(sections, key=lambda each: each.minimumSizeHint().width()).objectName} widens the panel")
    return faults


def test_no_controls_overlap_with_every_section_open(app, panel, sample):
    points = panel.logic.point_lists(sample)[0]
    app.view.drag(points.GetNthControlPointPositionWorld(7), (0, -5))
    app.click(panel.measurements.ui.everyWidthBox)
    panel.options.ui.modeBox.setCurrentIndex(2)
    app.settle()
    assert layout_faults(app.window) == []


def test_the_layout_check_sees_a_panel_that_is_squeezed(app, panel, sample):
    contents = app.window.widget()
    app.window.setWidgetResizable(False)
    try:
        contents.resize(contents.width, 600)
        app.settle()
        assert any("overlaps" in fault for fault in layout_faults(app.window))
    finally:
        app.window.setWidgetResizable(True)
