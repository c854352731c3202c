"""One image in the scene while it is labelled: a point list for each structure, and the point whose turn it is."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Floats, Radiograph, Scheme, Side
from KneeLandmarksLib.labelling import Structure, is_inside

from . import knees, markups, sources, views, visibility
from .planes import Node, Plane

_GUESS, _CONFIRMED = (1.0, 0.6, 0.1), (0.3, 1.0, 0.4)


class LabelledImage:
    """`structures` hold the labels, and the nodes only show them. `unsaved` is set by each change.

    `current` is the structure, and `point` the index of its point, that the buttons act on.
    """

    def __init__(self, path: Path, radiograph: Radiograph, scheme: Scheme, structures: list[Structure]) -> None:
        self.path, self.scheme, self.structures = path, scheme, structures
        self.plane = Plane.of(sources.load_radiograph(radiograph, path.stem, path))
        self.current = self.point = 0
        self.unsaved = False
        self._nodes: list[Node] = []
        self._drawn_on = self.plane.pixel_to_lps
        views.show(self.plane)
        self.select(next((index for index, each in enumerate(structures) if not each.is_finished), 0))

    @property
    def structure(self) -> Structure | None:
        """The current structure."""
        return self.structures[self.current] if self.structures else None

    @property
    def is_finished(self) -> bool:
        """Whether the image can go into the table."""
        return bool(self.structures) and all(each.is_finished for each in self.structures)

    @property
    def is_placing(self) -> bool:
        """Whether the next click places the current point."""
        return any(map(markups.is_placing, self._nodes))

    @property
    def is_shown(self) -> bool:
        """Whether the red view shows this image, and not another."""
        logic = views.red_logic()
        return not logic or logic.GetSliceCompositeNode().GetBackgroundVolumeID() == self.plane.volume.GetID()

    def select(self, index: int) -> None:
        """Turn to a structure's first undecided point, and show it."""
        self.current = index
        if structure := self.structure:
            views.show(self.plane, structure.points_px if structure.placed.all() else None)
        self.turn_to((structure.next_open(0) or 0) if structure else 0)

    def turn_to(self, point: int) -> None:
        """Make a point current. If it is still to place, the next click places it."""
        self.point = point
        self._stop_placing()
        self._draw()
        if self.structure and self.structure.states[point] == "to place":
            self._nodes[self.current].SetFixedNumberOfControlPoints(True)
            self._nodes[self.current].SetControlPointPlacementStartIndex(point)
            markups.start_placing(self._nodes[self.current], persistent=True)

    def change(self, structure: Structure) -> None:
        """Replace the current structure, and go on to the next undecided point of the image."""
        self.structures[self.current], self.unsaved = structure, True
        waiting = [index for index, each in enumerate(self.structures) if not each.settled.all()]
        if (point := structure.next_open(self.point)) is None and waiting:
            self.select(waiting[0])
        else:
            self.turn_to(self.point if point is None else point)

    def add(self, side: Side | None) -> None:
        """Begin a structure that has no guess."""
        self.structures.append(Structure.blank(self.scheme, side))
        self.unsaved = True
        self.select(len(self.structures) - 1)

    def swap_side(self) -> None:
        """Call the current structure left if it was right, or right if it was left."""
        if structure := self.structure:
            self.structures[self.current] = replace(structure, side="right" if structure.side == "left" else "left")
            self.unsaved = True

    def drop(self) -> None:
        """Delete the current structure."""
        self._stop_placing()
        del self.structures[self.current]
        slicer.mrmlScene.RemoveNode(self._nodes.pop(self.current))
        self.unsaved = True
        self.select(0)

    def take_edits(self) -> bool:
        """A point that was dragged or clicked is confirmed, and a deleted one waits again. True if there was any."""
        edited = clicked = deleted = False
        # A new spacing or origin moves the image under the points, which is no edit.
        if not np.array_equal(self._drawn_on, self.plane.pixel_to_lps):
            self._draw()
        for index, node in enumerate(self._nodes):
            structure = self.structures[index]
            if (points_px := self._points_of(node, structure)) is None:
                continue
            inside = is_inside(points_px, self.plane.shape)
            moved = markups.moved(structure.points_px, points_px)
            # A pan with the middle button that starts on a point drags the whole list. Drawing puts it back.
            if (moved & structure.placed & np.isfinite(points_px[:, 0])).sum() > 1:
                continue
            for point in np.flatnonzero(moved).tolist():
                clicked |= not structure.placed[point]
                if inside[point]:
                    structure = structure.with_point(point, points_px[point], settled=True)
                elif np.isnan(points_px[point, 0]):
                    structure, deleted = structure.with_point(point, settled=False), True
                self.structures[index], self.current, self.point = structure, index, point
                edited = self.unsaved = True
        if clicked:
            self.change(self.structures[self.current])
        elif deleted:
            self.turn_to(self.point)
        else:
            self._draw()
        return edited

    def remove(self) -> None:
        """Take the image and its points out of the scene."""
        self._stop_placing()
        for node in filter(slicer.mrmlScene.IsNodePresent, self._nodes):
            slicer.mrmlScene.RemoveNode(node)
        knees.remove_volume(self.plane.volume)

    def _stop_placing(self) -> None:
        if self.is_placing:
            markups.stop_placing()

    def _points_of(self, node: Node, structure: Structure) -> Floats | None:
        """A list's (N, 2) points, with NaN for one that Delete has removed. None if it is changed beyond that."""
        if not slicer.mrmlScene.IsNodePresent(node):
            return None
        points_px = self.plane.to_pixels(markups.read_ras(node))
        if len(points_px) == len(structure.points_px) - 1:
            is_shifted = [*markups.moved(structure.points_px[:-1], points_px).tolist(), True]
            return np.insert(points_px, is_shifted.index(True), np.nan, axis=0)
        return points_px if len(points_px) == len(structure.points_px) else None

    def _draw(self) -> None:
        """A point list that was deleted comes back: only `drop` takes labels away."""
        self._drawn_on = self.plane.pixel_to_lps
        # Slicer lets clicks place the points of a hidden list too.
        if not self.is_shown:
            self._stop_placing()
        for index, structure in enumerate(self.structures):
            if index == len(self._nodes) or not slicer.mrmlScene.IsNodePresent(self._nodes[index]):
                self._nodes[index : index + 1] = [self._new_node()]
            node, names = self._nodes[index], list(self.scheme.landmarks)
            # Until all is decided, the one name on the screen shows whose turn it is.
            if not self.is_finished:
                names = [name * ((index, point) == (self.current, self.point)) for point, name in enumerate(names)]
            markups.write_points(node, self.plane.to_ras(structure.points_px), names)
            # Clicks must add no point, but Slicer's Delete key removes none from a list of fixed length.
            node.SetFixedNumberOfControlPoints(markups.is_placing(node))
            for point, settled in enumerate(structure.settled.tolist()):
                if node.GetNthControlPointSelected(point) != settled:
                    node.SetNthControlPointSelected(point, settled)
            node.SetAndObserveTransformNodeID(self.plane.volume.GetTransformNodeID())

    def _new_node(self) -> Node:
        node = markups.add_markups("Fiducial", slicer.mrmlScene.GenerateUniqueName("Labels"), _GUESS)
        visibility.tie(node, self.plane.volume)
        display = node.GetDisplayNode()
        display.SetSelectedColor(*_CONFIRMED)
        display.SetPointLabelsVisibility(True)
        display.SetTextScale(3.0)
        # The label folder keeps them. In a reopened scene they would look editable, and nothing would save them.
        markups.leave_out_of_saves(node)
        return node
