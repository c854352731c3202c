"""Knees as markups: a point list for each part, the curves, the handles and the lines that their examination declares.

The main point list carries the limb's record, in pixels, and all the markups are a drawing of it.
"""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import slicer

from KneeLandmarksLib.frontend import (
    LANDMARKS,
    MAIN_PART,
    SIDE_COLOURS,
    InputError,
    Limb,
    Record,
    examination_of,
    own,
)

from .. import KNEE_ATTRIBUTE
from . import legs, markups, names
from .markups import Shape
from .planes import OF_A_FOLDER, Node, Plane, shown_frame
from .stored import SCENE_FORMAT, Stored, read_stored, role_of_format_1

# What a drag moves. Landmarks and curves lie so close that the mouse cannot tell them apart, so the others are locked.
DragMode = Literal["landmarks", "stretches", "points"]
HANDLES = "handles:"
# Reference roles. A knee's other nodes point back at its point list, and their attribute is "<kind>:<name>".
VOLUME_REFERENCE, _OWNER, _ROLE = "KneeLandmarksVolume", "KneeLandmarksKnee", "KneeLandmarks.Part"
_FOLDER, _EVERY_LINE, _DRAG_MODE = "KneeLandmarks.Folder", "KneeLandmarks.EveryWidth", "KneeLandmarks.DragMode"
_SPARE = "KneeLandmarks.Spare"
_REJECTED_COLOUR = "#999999"


@dataclass(frozen=True, eq=False)
class Drawn:
    """A knee's main point list, and what it has stored."""

    node: Node
    plane: Plane
    stored: Stored

    @property
    def limb(self) -> Limb:
        """The knee, with its readings."""
        return self.stored.record.limbs[0]

    @property
    def name(self) -> str:
        """What its nodes' names begin with, such as "IM_0001 knee 1 right"."""
        knee = self.limb.knee
        return f"{self.stored.film} {examination_of(knee).noun} {self.stored.number} {knee.side or ''}".strip()

    def with_limb(self, limb: Limb) -> Drawn:
        """The same node with another state of its limb. `draw` shows it."""
        return replace(self, stored=replace(self.stored, record=self.stored.record.with_limb(limb)))


def drawn_knees(plane: Plane | None = None) -> list[Drawn]:
    """The knees of one plane or of the whole scene, in order. One whose volume is gone is a plain point list."""
    found: list[Drawn] = []
    for node in _point_lists(plane.volume if plane else None):
        with suppress(InputError):
            stored = read_stored(node.GetAttribute(KNEE_ATTRIBUTE))
            drawn = Drawn(node, _plane_of(node.GetNodeReference(VOLUME_REFERENCE), stored), stored)
            # Cloning a node copies its record too, and the copy is not the knee.
            is_copy = any(each.plane == drawn.plane and each.limb.id == drawn.limb.id for each in found)
            if drawn.plane.exists and plane in (None, drawn.plane) and not is_copy:
                found.append(drawn)
    return sorted(found, key=lambda drawn: drawn.stored.number)


def unreadable_knees(volume: Node) -> list[str]:
    """A message for each of a volume's knees whose record cannot be used. Their nodes are left as they are."""
    messages = []
    for node in _point_lists(volume):
        try:
            read_stored(node.GetAttribute(KNEE_ATTRIBUTE))
        except InputError as error:
            messages.append(f"{node.GetName()} cannot be measured. {error}")
    return messages


def stored_record(plane: Plane) -> Record:
    """The knees of a plane as of the last `edits.take_edits`. It changes nothing, so it is safe in any callback."""
    drawn = drawn_knees(plane)
    return replace(drawn[0].stored.record, limbs=tuple(each.limb for each in drawn)) if drawn else Record()


def show_record(plane: Plane, record: Record) -> None:
    """Make the plane's markups show these knees, and no others. Nodes are reused by limb id."""
    old = {drawn.limb.id: drawn for drawn in drawn_knees(plane)}
    for number, limb in enumerate(record.limbs, 1):
        before = old.pop(limb.id, None)
        stored = Stored(replace(record, limbs=(limb,)), number, plane.axis, plane.index, plane.pixel_to_lps)
        draw(
            Drawn(before.node if before else _take_spare(plane.volume) or _add_point_list(plane), plane, stored), before
        )
    for drawn in old.values():
        (_remove if plane.volume.GetSaveWithScene() else _keep_as_spare)(drawn.node)


def draw(drawn: Drawn, before: Drawn | None) -> None:
    """Store a knee on its point list, and bring all its nodes in line.

    `before` is what they showed until now. With None, their names and styles are set anew too.
    """
    main, plane, shapes = drawn.node, drawn.plane, _shapes(drawn)
    names.keep_apart([plane.volume] if drawn.stored.film != plane.name else [])
    drawn = replace(
        drawn, stored=replace(drawn.stored, geometry=plane.pixel_to_lps, film=plane.name, frame=plane.frame)
    )
    main.SetAttribute(KNEE_ATTRIBUTE, drawn.stored.to_text())
    nodes = {f"points:{MAIN_PART}": main, **nodes_of(main)}
    for role in [role for role, node in nodes.items() if role not in shapes or not _is_kind(node, shapes[role].kind)]:
        slicer.mrmlScene.RemoveNode(nodes.pop(role))
    # A name that the user gave a node stays until the knee's own name changes.
    renamed = before is None or before.name != drawn.name
    restyled = before is None or before.stored.scene_format < SCENE_FORMAT or nodes.keys() != shapes.keys()
    for role, shape in shapes.items():
        if renamed or role not in nodes:
            nodes[role] = nodes.get(role) or _add_node(main, role, shape)
            nodes[role].SetName(f"{drawn.name} {shape.title}".strip())
        node = nodes[role]
        markups.write_points(node, plane.to_ras(shape.points_px), shape.labels)
        markups.set_colour(node, markups.rgb(shape.colour))
        if role.startswith("line:"):
            as_mark = np.ptp(shape.points_px, axis=0).max() < markups.MARK_BELOW_PX
            markups.style_line(node, as_mark=as_mark, faint=shape.faint)
        if shape.leftward and (display := node.GetDisplayNode()):
            display.GetTextProperty().SetJustificationToRight()
        if node.GetTransformNodeID() != plane.volume.GetTransformNodeID():
            node.SetAndObserveTransformNodeID(plane.volume.GetTransformNodeID())
    if restyled:
        _set_locks(drawn)
    if renamed or restyled:
        names.keep_apart(nodes.values())


def keep_in_folder(volume: Node) -> None:
    """Say that a volume shows an image of a results folder, which keeps its knees.

    Saved scenes leave both out, since edits to a reopened copy would not reach the folder.
    """
    volume.SetAttribute(OF_A_FOLDER, "true")
    markups.leave_out_of_saves(volume)


def remove_volume(volume: Node) -> None:
    """Delete a volume with its knees and their folder."""
    hierarchy, folders = slicer.mrmlScene.GetSubjectHierarchyNode(), set()
    for plane in {drawn.plane for drawn in drawn_knees() if drawn.plane.volume is volume}:
        folders.add(_existing_folder(volume))
        show_record(plane, Record())
    for point_list in _spares(volume):
        _remove(point_list)
    for folder in folders:
        if folder and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)
    if slicer.mrmlScene.IsNodePresent(volume):
        slicer.mrmlScene.RemoveNode(volume)


def remove_orphans() -> None:
    """Delete the curves and lines whose point list has been deleted."""
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode"):
        if belongs_to_a_knee(node) and not node.GetNodeReference(_OWNER):
            slicer.mrmlScene.RemoveNode(node)


def nodes_of(point_list: Node) -> dict[str, Node]:
    """A knee's other nodes by role: `points:<part>`, `curve:<name>`, `line:<name>`, `HANDLES` or `legs.CUT`."""
    nodes = reversed(slicer.util.getNodesByClass("vtkMRMLMarkupsNode"))
    roles = {node.GetAttribute(_ROLE) or "": node for node in nodes if node.GetNodeReference(_OWNER) is point_list}
    return {role if ":" in role else role_of_format_1(role): node for role, node in roles.items()}


def owner_of(node: Node) -> Node:
    """The main point list of the knee that a node belongs to, or else the node itself."""
    return node.GetNodeReference(_OWNER) or node


def belongs_to_a_knee(node: Node) -> bool:
    """Whether a node is one of a knee's, other than its main point list."""
    return bool(node.GetAttribute(_ROLE))


def shows_every_line(volume: Node) -> bool:
    """Whether all lines are drawn, and not just the main quantities' and those that show how they were measured."""
    return volume.GetAttribute(_EVERY_LINE) == "true"


def show_every_line(plane: Plane, every: bool) -> None:
    """Draw every line, or the main ones."""
    plane.volume.SetAttribute(_EVERY_LINE, json.dumps(every))
    show_record(plane, stored_record(plane))


def drag_mode(volume: Node) -> DragMode:
    """What the mouse moves on a volume."""
    return volume.GetAttribute(_DRAG_MODE) or "landmarks"


def set_drag_mode(volume: Node, mode: DragMode) -> None:
    """Give the mouse the landmarks and handles, or the curves."""
    volume.SetAttribute(_DRAG_MODE, mode)
    for drawn in drawn_knees():
        if drawn.plane.volume is volume:
            _set_locks(drawn)


def _plane_of(volume: Node, stored: Stored) -> Plane:
    """A knee whose scene does not say which frame it is on belongs to the one that the scene shows."""
    return Plane(volume, stored.axis, stored.index, shown_frame(volume) if stored.frame is None else stored.frame)


def _point_lists(volume: Node) -> list[Node]:
    """The main point lists of one volume or, with None, of any."""
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    owners = ((node, node.GetNodeReference(VOLUME_REFERENCE)) for node in nodes if node.GetAttribute(KNEE_ATTRIBUTE))
    return [node for node, owner in owners if owner and (volume is None or owner is volume)]


def _shapes(drawn: Drawn) -> dict[str, Shape]:
    """Every node that a knee should have, by role."""
    knee, decisions = drawn.limb.knee, drawn.limb.decisions
    examination, shapes = examination_of(knee), {}
    colour = _REJECTED_COLOUR if decisions.verdict == "rejected" else SIDE_COLOURS[knee.side]
    for name, part in knee.parts.items():
        title = "" if name == MAIN_PART else name.replace("_", " ")
        shapes[f"points:{name}"] = Shape("Fiducial", title, colour, part.points_px, part.scheme.landmarks)
        for curve, points_px in part.curves.items():
            style = examination.curves[curve]
            shapes[f"curve:{curve}"] = Shape("Curve", style.title, style.colour, points_px)
    lines = own.lines_of(knee)
    refused = {name for name, given in decisions.verdicts.items() if given.verdict == "rejected"} - {LANDMARKS}
    if handles := examination.handles(knee):
        shapes[HANDLES] = Shape("Fiducial", "handles", colour, np.array(list(handles.values())), list(handles))
    for line in lines:
        if line.main or not line.quantity or shows_every_line(drawn.plane.volume):
            quantity = line.quantity
            rejected = quantity and quantity.finding in refused
            is_only = quantity and sum(each.quantity is quantity for each in lines) == 1
            shapes[f"line:{line.name}"] = Shape(
                "Line" if len(line.points_px) <= 2 else "Curve",
                quantity.title.lower() if quantity and is_only else line.name.replace("_", " "),
                _REJECTED_COLOUR if rejected else line.style.colour,
                line.points_px,
                faint=not line.main,
            )
    return shapes | legs.shapes(drawn.limb)


def _is_kind(node: Node, kind: str) -> bool:
    return bool(node.IsA(f"vtkMRMLMarkups{kind}Node"))


def _set_locks(drawn: Drawn) -> None:
    """Unlock what the mouse may move, and draw it larger than the rest."""
    nodes = {f"points:{MAIN_PART}": drawn.node, **nodes_of(drawn.node)}
    has_curves = any(role.startswith("curve:") for role in nodes)
    on_curves = has_curves and drag_mode(drawn.plane.volume) != "landmarks"
    for role, node in nodes.items():
        if role.startswith("line:") or not (display := node.GetDisplayNode()):
            continue
        if role.startswith("curve:"):
            node.SetLocked(not on_curves)
            markups.set_glyph_size(display, 1.4 if on_curves else 0.5)
        else:
            node.SetLocked(on_curves)
            display.SetGlyphScale(1.0 if on_curves else 1.8)
            # Slicer's Delete key removes no point of a list of fixed length. Drawing brings the point back, unplaced.
            node.SetFixedNumberOfControlPoints(False)


def _remove(point_list: Node) -> None:
    for node in (*nodes_of(point_list).values(), point_list):
        slicer.mrmlScene.RemoveNode(node)


def _keep_as_spare(point_list: Node) -> None:
    """Hide a knee's nodes until a later image of a results folder has that many knees again. Making them is slow."""
    point_list.RemoveAttribute(KNEE_ATTRIBUTE)
    point_list.SetAttribute(_SPARE, "true")
    for node in (*nodes_of(point_list).values(), point_list):
        node.SetDisplayVisibility(False)
        node.SetName("Spare")


def _spares(volume: Node) -> list[Node]:
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    return [node for node in nodes if node.GetAttribute(_SPARE) and node.GetNodeReference(VOLUME_REFERENCE) is volume]


def _take_spare(volume: Node) -> Node:
    if point_list := next(iter(_spares(volume)), None):
        point_list.RemoveAttribute(_SPARE)
        for node in (*nodes_of(point_list).values(), point_list):
            node.SetDisplayVisibility(True)
    return point_list


def _add_point_list(plane: Plane) -> Node:
    # A results folder's images pass their nodes on, so that a folder of the scene would keep the first one's name.
    folder = None if plane.volume.GetAttribute(OF_A_FOLDER) else _folder(plane.volume)
    node = markups.add_markups("Fiducial", "Knee", markups.rgb(SIDE_COLOURS[None]), folder)
    if not plane.volume.GetSaveWithScene():
        markups.leave_out_of_saves(node)
    node.SetNodeReferenceID(VOLUME_REFERENCE, plane.volume.GetID())
    node.GetDisplayNode().SetPointLabelsVisibility(True)
    return node


def _add_node(point_list: Node, role: str, shape: Shape) -> Node:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(point_list))
    node = markups.add_markups(shape.kind, shape.title, markups.rgb(shape.colour), folder)
    if not point_list.GetSaveWithScene():
        markups.leave_out_of_saves(node)
    node.SetNodeReferenceID(_OWNER, point_list.GetID())
    node.SetAttribute(_ROLE, role)
    node.SetLocked(True)
    node.GetDisplayNode().SetPointLabelsVisibility(bool(shape.labels))
    if role.startswith("line:") and shape.kind == "Curve":
        node.SetCurveTypeToLinear()
    if role == HANDLES:
        node.GetDisplayNode().SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Square2D)
    return node


def _existing_folder(volume: Node) -> int:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for drawn in drawn_knees():
        parent = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(drawn.node))
        if drawn.plane.volume is volume and hierarchy.HasItemAttribute(parent, _FOLDER):
            return int(parent)
    return 0


def _folder(volume: Node) -> int:
    """The folder of a volume's knees, beside the volume."""
    if folder := _existing_folder(volume):
        return folder
    hierarchy, name = slicer.mrmlScene.GetSubjectHierarchyNode(), f"{volume.GetName()} knees"
    item = hierarchy.GetItemByDataNode(volume)
    parent = hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID()
    folder = hierarchy.GetItemChildWithName(parent, name)
    if not folder or hierarchy.GetNumberOfItemChildren(folder):
        folder = hierarchy.CreateFolderItem(parent, name)
        hierarchy.SetItemAttribute(folder, _FOLDER, "true")
    return int(folder)
