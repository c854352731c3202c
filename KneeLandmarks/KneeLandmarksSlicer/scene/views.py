"""The red slice view, in which radiographs are shown."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Floats

from .planes import Node, Plane

# Room around the points, as a multiple of their extent.
_ROOM = 1.35


def red_logic() -> Any:
    """The view's slice logic, or None if Slicer runs without a window."""
    return slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red")


def shown_plane(volume: Node) -> Plane:
    """The volume's one slice or, of a stack, the one that the view shows."""
    plane, logic = Plane.of(volume), red_logic()
    if plane.count == 1 or not logic or logic.GetSliceCompositeNode().GetBackgroundVolumeID() != volume.GetID():
        return plane
    centre = slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetSliceToRAS())[:3, 3]
    return Plane.of(volume, plane.nearest_index(centre))


def are_in_view(plane: Plane, points_px: Floats, view: str = "Red") -> bool:
    """Whether the slice view of this name shows the plane's volume, with all of these (N, 2) points."""
    logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName(view)
    if not logic or logic.GetSliceCompositeNode().GetBackgroundVolumeID() != plane.volume.GetID():
        return False
    node = logic.GetSliceNode()
    to_screen = np.linalg.inv(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()))
    screen = ((to_screen @ (*point, 1))[:2] for point in plane.to_world(points_px))
    return all(((each >= 0) & (each <= node.GetDimensions()[:2])).all() for each in screen)


def show(plane: Plane, points_px: Floats | None = None, *, view: str = "Red") -> None:
    """Show a plane face on, in the slice view of this name: whole, or centred on (N, 2) points."""
    manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
    # Of a flat image, the other views of the default layouts show a line. A layout that the user chose stays.
    defaults = (
        getattr(layouts, f"SlicerLayout{name}View") for name in ("Initial", "Default", "FourUp", "Conventional")
    )
    if manager is not None and manager.layout in defaults:
        manager.setLayout(layouts.SlicerLayoutOneUpRedSliceView)
    if not (logic := slicer.app.applicationLogic().GetSliceLogicByLayoutName(view)):
        return
    logic.GetSliceCompositeNode().SetBackgroundVolumeID(plane.volume.GetID())
    rows, columns = plane.shape
    corners = plane.to_world([(0, 0), (columns, 0), (0, rows), (columns, rows)])
    placed = np.empty((0, 2)) if points_px is None else points_px[np.isfinite(points_px).all(axis=1)]
    world = plane.to_world(placed) if len(placed) > 1 else corners
    node = logic.GetSliceNode()
    with slicer.util.NodeModify(node):
        normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
        node.SetOrientation(("Sagittal", "Coronal", "Axial")[np.abs(normal).argmax()])
        node.RotateToVolumePlane(plane.volume)
        axes = slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())[:3, :3]
        low, high = (world @ axes).min(axis=0), (world @ axes).max(axis=0)
        size_px = np.maximum(node.GetDimensions()[:2], 1)
        mm_per_px = max(((high - low)[:2] / size_px).max() * (1 if world is corners else _ROOM), 1e-6)
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(*(size_px * mm_per_px).tolist(), node.GetFieldOfView()[2])
        node.JumpSliceByCentering(*(axes @ (low + high) / 2).tolist())
        node.UpdateMatrices()
