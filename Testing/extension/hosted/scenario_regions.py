"""The regions as a segmentation."""

import numpy as np
import slicer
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
    panel.logic.load(SAMPLE)
    app.wait_until(lambda: not later.GetDisplayNode().GetVisibility2D())
