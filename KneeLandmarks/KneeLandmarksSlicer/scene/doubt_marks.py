"""Rings round the places of a knee's doubts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Floats

from . import markups, visibility
from .planes import Node, Plane

_COLOUR = "#ffb020"
# A ring's room round its points, as a share of the knee's width.
_ROOM = 0.06


class DoubtMarks:
    """One locked node, which passes from knee to knee and is no part of a saved scene."""

    def __init__(self) -> None:
        self._node: Node = None

    def show(self, plane: Plane, places_px: Sequence[Floats], knee_px: Floats) -> None:
        """Ring each place's (N, 2) points on a plane. A place without points gets no ring."""
        places = [plane.to_ras(each) for each in places_px if len(each)]
        if not (self._node and slicer.mrmlScene.IsNodePresent(self._node)):
            if not places:
                return
            self._node = _add_node()
        visibility.tie(self._node, plane.volume)
        middles = np.reshape([(each.min(axis=0) + each.max(axis=0)) / 2 for each in places], (-1, 3))
        markups.write_points(self._node, np.unique(middles, axis=0))
        if places:
            knee = plane.to_ras(knee_px)
            width = np.linalg.norm(np.nanmax(knee, axis=0) - np.nanmin(knee, axis=0))
            across = max(np.linalg.norm(np.ptp(each, axis=0)) for each in places)
            self._node.GetDisplayNode().SetGlyphSize(across + 2 * _ROOM * width)

    def clear(self) -> None:
        """Show no ring."""
        if self._node and self._node.GetNumberOfControlPoints():
            self._node.RemoveAllControlPoints()

    def remove(self) -> None:
        """Take the node out of the scene."""
        node, self._node = self._node, None
        if node and slicer.mrmlScene.IsNodePresent(node):
            slicer.mrmlScene.RemoveNode(node)


def _add_node() -> Node:
    node = markups.add_markups("Fiducial", "Doubts", markups.rgb(_COLOUR))
    node.SetLocked(True)
    markups.leave_out_of_saves(node)
    display = node.GetDisplayNode()
    display.SetGlyphType(display.Circle2D)
    display.SetUseGlyphScale(False)
    return node
