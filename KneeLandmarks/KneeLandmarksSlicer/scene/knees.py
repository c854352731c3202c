"""Knees as markups: a point list, two margin curves and a line for each width.

The point list carries the knee's record, in pixels, and the markups are a drawing of it. `take_edits` compares the
two, so it can run at any time and any number of times.
"""

from __future__ import annotations

import getpass
import json
from dataclasses import dataclass, replace

import numpy as np
import slicer

from KneeLandmarksLib.cohort import edits, records
from KneeLandmarksLib.cohort.film import Entry, FilmResult
from KneeLandmarksLib.core.geometry import Floats
from KneeLandmarksLib.core.knee import Knee, Margins
from KneeLandmarksLib.files.markups import COLOURS
from KneeLandmarksLib.measurement.quantities import MAIN_WIDTHS, WIDTHS, title
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.measure import measuring_lines_px

from .. import KNEE_ATTRIBUTE
from . import markups
from .planes import Node, Plane

REVIEWER_SETTING = "KneeLandmarks/Reviewer"
# Reference roles. A curve or line points back at its point list, and its attribute says which part it is.
_VOLUME, _OWNER, _PART = "KneeLandmarksVolume", "KneeLandmarksKnee", "KneeLandmarks.Part"
_FOLDER, _EVERY_WIDTH = "KneeLandmarks.Folder", "KneeLandmarks.EveryWidth"
_DRAG_MARGINS = "KneeLandmarks.DragMargins"
_BONES = {"femur": "femoral margin", "tibia": "tibial margin"}
_REJECTED, _WIDTH_COLOUR = (0.6, 0.6, 0.6), (1.0, 0.35, 0.55)


@dataclass(frozen=True, eq=False)
class Drawn:
    """A point list and its record. `film` holds this knee alone; `geometry` is the plane's when it was drawn."""

    node: Node
    plane: Plane
    film: FilmResult
    number: int
    geometry: Floats

    @property
    def entry(self) -> Entry:
        """The knee, with its review."""
        return self.film.entries[0]

    @property
    def name(self) -> str:
        """What the tables and the nodes call it."""
        knee = self.entry.knee
        return f"{'Knee' if knee.scheme.is_knee else 'Structure'} {self.number} {knee.side or ''}".strip()


def reviewer() -> str:
    """Whose name goes beside an edit."""
    return str(slicer.util.settingsValue(REVIEWER_SETTING, "")) or getpass.getuser()


def drawn_knees(plane: Plane | None = None) -> list[Drawn]:
    """The knees of one plane or of the whole scene, in order. One whose volume is gone is a plain point list."""
    found: list[Drawn] = []
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"):
        text, volume = node.GetAttribute(KNEE_ATTRIBUTE), node.GetNodeReference(_VOLUME)
        if text and volume and (plane is None or volume is plane.volume):
            record = json.loads(text)
            own = Plane(volume, record["axis"], record["index"])
            # Cloning a node copies its record too, and the copy is not the knee.
            if own.exists and plane in (None, own):
                film = records.film_from_record(record["film"], (records.entry_from_record(record["entry"]),))
                if not any(each.plane == own and each.entry.id == film.entries[0].id for each in found):
                    found.append(Drawn(node, own, film, record["number"], np.array(record["geometry"])))
    return sorted(found, key=lambda drawn: drawn.number)


def film_of(plane: Plane) -> FilmResult:
    """The knees of a plane, with every edit made so far."""
    take_edits(plane)
    return recorded_film(plane)


def recorded_film(plane: Plane) -> FilmResult:
    """The knees of a plane as of the last `take_edits`. It changes nothing, so it is safe in any callback."""
    drawn = drawn_knees(plane)
    return replace(drawn[0].film, entries=tuple(each.entry for each in drawn)) if drawn else FilmResult()


def show_film(plane: Plane, film: FilmResult) -> None:
    """Make the plane's markups show these knees, and no others. Nodes are reused by entry id."""
    old = {drawn.entry.id: drawn for drawn in drawn_knees(plane)}
    for number, entry in enumerate(film.entries, 1):
        before = old.pop(entry.id, None)
        node = before.node if before else _add_point_list(plane)
        _draw(Drawn(node, plane, replace(film, entries=(entry,)), number, plane.pixel_to_lps), before)
    for drawn in old.values():
        for node in (*parts_of(drawn.node).values(), drawn.node):
            slicer.mrmlScene.RemoveNode(node)


def remove_volume(volume: Node) -> None:
    """Delete a volume with its knees and their folder."""
    hierarchy, folders = slicer.mrmlScene.GetSubjectHierarchyNode(), set()
    for plane in {drawn.plane for drawn in drawn_knees() if drawn.plane.volume is volume}:
        folders.add(_existing_folder(volume))
        show_film(plane, FilmResult())
    for folder in folders:
        if folder and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)
    if slicer.mrmlScene.IsNodePresent(volume):
        slicer.mrmlScene.RemoveNode(volume)


def take_edits(plane: Plane | None = None) -> None:
    """Take what the user did to the markups into the records, measure again, and redraw what follows from it."""
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode"):
        if node.GetAttribute(_PART) and not node.GetNodeReference(_OWNER):
            slicer.mrmlScene.RemoveNode(node)
    for drawn in drawn_knees(plane):
        parts, geometry = parts_of(drawn.node), drawn.plane.pixel_to_lps
        nodes, transform = [drawn.node, *parts.values()], drawn.plane.volume.GetTransformNodeID()
        if any(map(markups.is_being_placed, nodes)):
            continue
        if not np.allclose(geometry, drawn.geometry) or any(node.GetTransformNodeID() != transform for node in nodes):
            # The image moved, or only its markups did. Either way they belong on the same pixels as before.
            _draw(replace(drawn, geometry=geometry), drawn)
            continue
        entry = edits.edit(drawn.entry, _as_marked(drawn, parts), reviewer(), aspect=drawn.film.aspect)
        if entry is not drawn.entry or markups.labels_of(drawn.node) != list(entry.knee.scheme.landmarks):
            _draw(replace(drawn, film=replace(drawn.film, entries=(entry,))), drawn)


def parts_of(point_list: Node) -> dict[str, Node]:
    """A knee's curves and lines, by bone or by the name of the width."""
    nodes = reversed(slicer.util.getNodesByClass("vtkMRMLMarkupsNode"))
    return {node.GetAttribute(_PART): node for node in nodes if node.GetNodeReference(_OWNER) is point_list}


def is_part(node: Node) -> bool:
    """Whether a curve or line belongs to a knee."""
    return bool(node.GetAttribute(_PART))


def shows_every_width(volume: Node) -> bool:
    """Whether all fixed locations are drawn, and not just the main widths."""
    return volume.GetAttribute(_EVERY_WIDTH) == "true"


def show_every_width(plane: Plane, every: bool) -> None:
    """Draw every width, or the main ones."""
    film = film_of(plane)
    plane.volume.SetAttribute(_EVERY_WIDTH, json.dumps(every))
    show_film(plane, film)


def drags_margins(volume: Node) -> bool:
    """Whether the mouse moves the margins, and not the landmarks. They lie so close that it cannot tell them apart."""
    return volume.GetAttribute(_DRAG_MARGINS) == "true"


def drag_margins(volume: Node, margins: bool) -> None:
    """Give the mouse the margins or the landmarks, and lock the others."""
    volume.SetAttribute(_DRAG_MARGINS, json.dumps(margins))
    for drawn in drawn_knees():
        if drawn.plane.volume is volume:
            _set_locks(drawn)


def _set_locks(drawn: Drawn) -> None:
    curves = [node for name, node in parts_of(drawn.node).items() if name in _BONES]
    margins = bool(curves) and drags_margins(drawn.plane.volume)
    drawn.node.SetLocked(margins)
    for node, scale in ((drawn.node, 1.0 if margins else 1.8), *((curve, 1.4 if margins else 0.5) for curve in curves)):
        if display := node.GetDisplayNode():
            display.SetGlyphScale(scale)
    for curve in curves:
        curve.SetLocked(not margins)
        if display := curve.GetDisplayNode():
            # A share of the glyphs' size.
            display.SetLineThickness(0.2 if margins else 0.6)


def _as_marked(drawn: Drawn, parts: dict[str, Node]) -> Knee:
    knee, plane = drawn.entry.knee, drawn.plane
    if knee.margins:
        curves = [knee.margins.femur_px, knee.margins.tibia_px]
        for index, bone in enumerate(_BONES):
            curve = plane.to_pixels(markups.read_ras(parts[bone])) if bone in parts else curves[index]
            curve = curve[np.isfinite(curve).all(axis=1)]
            if curve.shape != curves[index].shape or markups.moved(curves[index], curve).any():
                curves[index] = curve
        knee = replace(knee, margins=Margins(*curves))
    names, labels = knee.scheme.landmarks, markups.labels_of(drawn.node)
    if len(labels) == len(names) and set(labels) != set(names):
        labels = list(names)
    placed = dict(zip(labels, plane.to_pixels(markups.read_ras(drawn.node)), strict=True))
    points_px = np.array([placed.get(name, (np.nan, np.nan)) for name in names])
    moved = markups.moved(knee.points_px, points_px)
    if not moved.any():
        return knee
    return move_landmarks(knee, np.where(moved[:, None], points_px, knee.points_px), aspect=drawn.film.aspect)


def _draw(drawn: Drawn, before: Drawn | None) -> None:
    node, plane, entry, knee = drawn.node, drawn.plane, drawn.entry, drawn.entry.knee
    record = {
        "entry": records.entry_to_record(entry),
        "film": records.film_to_record(drawn.film),
        "number": drawn.number,
        "axis": plane.axis,
        "index": plane.index,
        "geometry": drawn.geometry.tolist(),
    }
    node.SetAttribute(KNEE_ATTRIBUTE, json.dumps(record, separators=(",", ":")))
    markups.write_points(node, plane.to_ras(knee.points_px), knee.scheme.landmarks)
    markups.set_colour(node, _REJECTED if entry.verdict == "rejected" else COLOURS[knee.side])
    renamed = before is None or before.name != drawn.name
    if renamed:
        node.SetName(drawn.name)

    lines = measuring_lines_px(knee, aspect=drawn.film.aspect)
    shapes = dict(zip(_BONES, (knee.margins.femur_px, knee.margins.tibia_px), strict=True)) if knee.margins else {}
    shapes |= {
        name: lines[name] for name in (WIDTHS if shows_every_width(plane.volume) else MAIN_WIDTHS) if name in lines
    }
    parts = parts_of(node)
    reshaped = before is None or parts.keys() != shapes.keys()
    for name in parts.keys() - shapes.keys():
        slicer.mrmlScene.RemoveNode(parts.pop(name))
    for name, points_px in shapes.items():
        if renamed or name not in parts:
            parts[name] = parts.get(name) or _add_part(drawn, name)
            parts[name].SetName(f"{drawn.name} {_BONES.get(name) or title(f'{name}_mm').partition(' (')[0].lower()}")
        markups.write_points(parts[name], plane.to_ras(points_px))
    if reshaped:
        _set_locks(drawn)
    for each in (node, *parts.values()):
        if each.GetTransformNodeID() != plane.volume.GetTransformNodeID():
            each.SetAndObserveTransformNodeID(plane.volume.GetTransformNodeID())


def _add_point_list(plane: Plane) -> Node:
    node = markups.add_markups("Fiducial", "Knee", COLOURS[None], _folder(plane.volume))
    node.SetNodeReferenceID(_VOLUME, plane.volume.GetID())
    node.GetDisplayNode().SetPointLabelsVisibility(True)
    # Deleting a point then only takes its position away, and it can be placed again.
    node.SetFixedNumberOfControlPoints(True)
    return node


def _add_part(drawn: Drawn, name: str) -> Node:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(drawn.node))
    node = markups.add_markups("Curve" if name in _BONES else "Line", name, COLOURS.get(name, _WIDTH_COLOUR), folder)
    node.SetNodeReferenceID(_OWNER, drawn.node.GetID())
    node.SetAttribute(_PART, name)
    node.SetLocked(True)
    node.GetDisplayNode().SetGlyphScale(0.8)
    node.GetDisplayNode().SetLineThickness(0.6)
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
