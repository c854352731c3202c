"""The regions as a segmentation."""

import numpy as np
import slicer
from PySide6.QtTest import QTest
from vtk.util.numpy_support import vtk_to_numpy

from KneeLandmarksLib.bundled import SAMPLE


def centre_ras(node, name):
    segmentation = node.GetSegmentation()
    segment = segmentation.GetSegment(segmentation.GetSegmentIdBySegmentName(name))
    image, matrix = segment.GetRepresentation("Binary labelmap"), slicer.util.vtkMatrixFromArray(np.eye(4))
    image.GetImageToWorldMatrix(matrix)
    labels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    centre = np.argwhere(labels == segment.GetLabelValue()).mean(axis=0)[::-1] + image.GetExtent()[::2]
    return np.array(matrix.MultiplyPoint([*centre, 1])[:3])


def test_one_button_shows_the_regions_on_their_own_film(app, panel, sample):
    app.click(panel.export.ui.regionsButton)
    (node,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert node.GetSegmentation().GetNumberOfSegments() == 12 and node.GetDisplayNode().GetVisibility2D()
    for title, points in zip(("Knee 1 right", "Knee 2 left"), panel.logic.point_lists(sample), strict=True):
        rows = map(points.GetControlPointIndexByLabel, ("T7", "T6", "F14", "F13"))
        between = np.mean([points.GetNthControlPointPosition(row) for row in rows], axis=0)
        assert np.linalg.norm(centre_ras(node, f"{title} medial joint space") - between) < 3

    app.click(panel.export.ui.regionsButton)
    earlier, later = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert (earlier.GetDisplayVisibility(), later.GetDisplayVisibility()) == (0, 1)
    assert later.GetName() != earlier.GetName() and later.GetName() in panel.export.ui.messageLabel.text
    panel.logic.load(SAMPLE)
    app.wait_until(lambda: not later.GetDisplayNode().GetVisibility2D())
    assert not panel.export.ui.messageLabel.text, "The message was about the other film."


def test_holding_h_hides_the_regions_and_switching_the_lines_off_does_not(app, panel, sample):
    app.click(panel.export.ui.regionsButton)
    display = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")[0].GetDisplayNode()
    QTest.keyPress(app.window.focusWidget(), "h")
    while_held = display.GetVisibility2D()
    QTest.keyRelease(app.window.focusWidget(), "h")
    app.wait_until(display.GetVisibility2D, 10)
    assert not while_held
    for _ in range(2):
        app.click(panel.detect.correcting.ui.linesBox)
        assert display.GetVisibility2D()
