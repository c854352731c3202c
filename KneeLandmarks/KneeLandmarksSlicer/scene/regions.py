"""The regions of a film's knees as a segmentation."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from KneeLandmarksLib.frontend import LAYERS, REGIONS, InputError, coordinates, label_map, region_polygons

from . import edits, knees, names, visibility
from .planes import Node, Plane


def show_regions(plane: Plane) -> Node:
    """A new segmentation of the plane's knees as they are now. Earlier ones may hold a user's work, and are hidden."""
    drawn = {}
    for number, limb in enumerate(edits.record_of(plane).shown, 1):
        if limb.decisions.verdict != "rejected":
            with suppress(InputError):
                drawn[f"Knee {number} {limb.knee.side or ''}".strip()] = region_polygons(limb.knee)
    if not drawn:
        raise InputError("This image has no natural knee with all its landmarks, so there are no regions to show.")
    for earlier in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if earlier.GetNodeReference(knees.VOLUME_REFERENCE) is plane.volume:
            earlier.SetDisplayVisibility(False)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", f"{plane.name} regions")
    names.keep_apart([node])
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(plane.volume)
    node.SetAndObserveTransformNodeID(plane.volume.GetTransformNodeID())
    node.GetDisplayNode().SetOpacity2DFill(0.2)
    for title, polygons in drawn.items():
        layers = {layer: _label_image(label_map(polygons, layer, plane.shape), plane) for layer in LAYERS}
        for name in polygons:
            segment, region = slicer.vtkSegment(), REGIONS[name]
            segment.SetName(f"{title} {name.replace('_', ' ')}")
            segment.SetColor(*(value / 255 for value in bytes.fromhex(region.colour[1:])))
            segment.SetLabelValue(region.label)
            segment.AddRepresentation("Binary labelmap", layers[region.layer])
            node.GetSegmentation().AddSegment(segment)
    visibility.tie(node, plane.volume)
    visibility.follow_views()
    return node


def _label_image(labels: np.ndarray, plane: Plane) -> Node:
    image, to_ras = slicer.vtkOrientedImageData(), plane.pixel_to_lps
    to_ras[:3] = coordinates.swap_ras_lps(to_ras[:3].T).T
    image.SetDimensions(*labels.shape[::-1], 1)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(to_ras))
    image.GetPointData().SetScalars(numpy_to_vtk(labels.ravel(), deep=True, array_type=vtk.VTK_UNSIGNED_CHAR))
    return image
