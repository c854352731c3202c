"""Reading and writing markups nodes, without knowing what they show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Floats

from .planes import Node, Plane

# Less than this is the rounding of a saved scene.
UNMOVED_PX = 0.01
# A shorter line cannot be seen, and is drawn as a mark.
MARK_BELOW_PX = 0.5
# In the units of a glyph's scale. Slice views have no antialiasing, so on a laptop a line under 0.42 wide breaks up.
_LINE_WIDTH = 0.45


class Shape(NamedTuple):
    """One node of a knee. `kind` is `Fiducial`, `Curve` or `Line`. `leftward` labels end at their points."""

    kind: str
    title: str
    colour: str
    points_px: Floats
    labels: Sequence[str] | None = None
    faint: bool = False
    leftward: bool = False


def add_markups(kind: str, name: str, colour: Sequence[float], folder: int | None = None) -> Node:
    """A new `Fiducial`, `Curve` or `Line` node in a subject hierarchy folder, with small glyphs and no labels."""
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", name)
    node.CreateDefaultDisplayNodes()
    # Slicer measures in its own millimetres, which need not be true ones.
    for index in range(node.GetNumberOfMeasurements()):
        node.GetNthMeasurement(index).SetEnabled(False)
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        set_colour(node, colour)
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetUseGlyphScale(True)
        set_glyph_size(display, 1.4)
        display.SetTextScale(2.2)
    if folder is not None:
        slicer.mrmlScene.GetSubjectHierarchyNode().CreateItem(folder, node)
    return node


def leave_out_of_saves(node: Node) -> None:
    """Keep a node, and how it is drawn, out of saved scenes."""
    for each in (node, node.GetDisplayNode()):
        each.SetSaveWithScene(False)


def set_glyph_size(display: Node, scale: float) -> None:
    """Size a display node's points. Its lines, whose thickness Slicer takes as a share of that, keep their width."""
    display.SetGlyphScale(scale)
    display.SetLineThickness(_LINE_WIDTH / scale)


def set_colour(node: Node, colour: Sequence[float]) -> None:
    """Colour a node, whether or not its points are selected."""
    if display := node.GetDisplayNode():
        display.SetColor(*colour)
        display.SetSelectedColor(*colour)


def rgb(colour: str) -> tuple[float, ...]:
    """`#rrggbb` as Slicer's three numbers from 0 to 1."""
    return tuple(value / 255 for value in bytes.fromhex(colour[1:]))


def style_line(node: Node, *, as_mark: bool, faint: bool) -> None:
    """Draw a line or curve with next to no glyphs or, `as_mark`, as a large star. A `faint` one hides no edge."""
    if display := node.GetDisplayNode():
        with slicer.util.NodeModify(display):
            display.SetGlyphType(display.StarBurst2D if as_mark else display.Sphere3D)
            set_glyph_size(display, 3.0 if as_mark else _LINE_WIDTH)
            display.SetOpacity(0.5 if faint else 1.0)


def labels_of(node: Node) -> list[str]:
    """The label of each control point."""
    return [node.GetNthControlPointLabel(index) for index in range(node.GetNumberOfControlPoints())]


def read_ras(node: Node) -> Floats:
    """The (N, 3) control points in the node's own space; NaN for one that is not placed."""
    points = slicer.util.arrayFromMarkupsControlPoints(node)
    points[[node.GetNthControlPointPositionStatus(i) != node.PositionDefined for i in range(len(points))]] = np.nan
    return points


def read_pixels(node: Node, plane: Plane) -> Floats:
    """The placed points of any markups node, under any transform, as (N, 2) pixels."""
    placed = np.isfinite(read_ras(node)).all(axis=1)
    world = slicer.util.arrayFromMarkupsControlPoints(node, world=True)[placed]
    return plane.from_world(world) if len(world) else np.empty((0, 2))


def moved(before_px: Floats, after_px: Floats) -> np.ndarray:
    """Which of (N, 2) points differ."""
    return np.any(~np.isclose(before_px, after_px, rtol=0, atol=UNMOVED_PX, equal_nan=True), axis=1)


def write_points(node: Node, points_ras: Floats, labels: Sequence[str] | None = None) -> None:
    """Give a node these points, touching only those that differ, so that a drag goes on undisturbed."""
    with slicer.util.NodeModify(node):
        fixed = node.GetFixedNumberOfControlPoints()
        if node.GetNumberOfControlPoints() != len(points_ras):
            node.SetFixedNumberOfControlPoints(False)
            node.RemoveAllControlPoints()
            for _ in points_ras:
                node.AddControlPoint([0.0, 0.0, 0.0])
            node.SetFixedNumberOfControlPoints(fixed)
        same = np.isclose(read_ras(node), points_ras, rtol=0, atol=1e-9, equal_nan=True).all(axis=1)
        for index in np.flatnonzero(~same).tolist():
            if np.isfinite(points_ras[index]).all():
                node.SetNthControlPointPosition(index, *points_ras[index].tolist())
            else:
                node.UnsetNthControlPointPosition(index)
        for index, (old, new) in enumerate(zip(labels_of(node), labels or (), strict=False)):
            if old != new:
                node.SetNthControlPointLabel(index, new)


def is_being_placed(node: Node) -> bool:
    """Whether one of its points follows the mouse, waiting for the click that places it."""
    return any(
        node.GetNthControlPointPositionStatus(index) == node.PositionPreview
        for index in range(node.GetNumberOfControlPoints())
    )


def start_placing(node: Node, *, persistent: bool = False) -> None:
    """Let the next clicks in a view place this node's points."""
    application = slicer.app.applicationLogic()
    selection, interaction = application.GetSelectionNode(), application.GetInteractionNode()
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    interaction.SetPlaceModePersistence(int(persistent))
    interaction.SetCurrentInteractionMode(interaction.Place)


def is_placing(node: Node) -> bool:
    """Whether clicks go to this node."""
    application = slicer.app.applicationLogic()
    interaction = application.GetInteractionNode()
    active = application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()
    return bool(active and interaction.GetCurrentInteractionMode() == interaction.Place)


def stop_placing() -> None:
    """Leave place mode, so that clicks no longer place points."""
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
