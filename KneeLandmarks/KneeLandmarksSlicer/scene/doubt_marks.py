"""Boxes round the places of a knee's doubts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Floats

from . import markups, visibility
from .planes import Node, Plane

_COLOUR = "#ff5c39"
# A box's room round its points, as a share of the knee's width. It keeps the box off the edges that are judged.
_ROOM = 0.07


class DoubtMarks:
    """Locked curves, which pass from knee to knee and are no part of a saved scene."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def show(self, plane: Plane, places_px: Sequence[Floats], knee_px: Floats) -> None:
        """Draw a box round each place's (N, 2) points on a plane."""
        room_px = _ROOM * (np.nanmax(knee_px[:, 0]) - np.nanmin(knee_px[:, 0]))
        boxes = dict.fromkeys((*each.min(axis=0) - room_px, *each.max(axis=0) + room_px) for each in places_px)
        self._nodes = [node for node in self._nodes if slicer.mrmlScene.IsNodePresent(node)]
        self._nodes += [_add_node() for _ in range(len(boxes) - len(self._nodes))]
        for node, (left, top, right, bottom) in zip(self._nodes, boxes, strict=False):
            corners_px = (left, top), (right, top), (right, bottom), (left, bottom), (left, top)
            visibility.tie(node, plane.volume)
            markups.write_points(node, plane.to_ras(corners_px))
        self._show_first(len(boxes))

    def clear(self) -> None:
        """Show no box."""
        self._show_first(0)

    def remove(self) -> None:
        """Take the boxes out of the scene."""
        while self._nodes:
            if slicer.mrmlScene.IsNodePresent(node := self._nodes.pop()):
                slicer.mrmlScene.RemoveNode(node)

    def _show_first(self, count: int) -> None:
        for number, node in enumerate(self._nodes):
            node.SetDisplayVisibility(number < count)


def _add_node() -> Node:
    node = markups.add_markups("Curve", "Doubt", markups.rgb(_COLOUR))
    node.SetLocked(True)
    node.SetCurveTypeToLinear()
    markups.style_line(node, as_mark=False, faint=False)
    markups.leave_out_of_saves(node)
    return node
