"""Hides a leg's point labels while the view is so wide that they would pile up on its knee."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk

from KneeLandmarksLib.frontend import examination_of

from . import knees, views
from .planes import Node, Plane

# The knee's width on the screen, in pixels, below which its 16 labels cover each other.
_FEWEST_PIXELS = 170


class CrowdedLabels:
    """Follows the red view's zoom, for the legs of the plane that it was last told of."""

    def __init__(self) -> None:
        self._legs: list[tuple[float, list[Node]]] = []
        self._observed: tuple[Any, int] | None = None

    def follow(self, plane: Plane | None) -> None:
        """Take note of a plane's legs."""
        self._legs = []
        for drawn in knees.drawn_knees(plane) if plane else ():
            knee, nodes = drawn.limb.knee, knees.nodes_of(drawn.node)
            if examination_of(knee).placed_parts(knee):
                extent = np.nanmax(ras := drawn.plane.to_ras(knee.points_px), axis=0) - np.nanmin(ras, axis=0)
                labelled = [node for role, node in nodes.items() if not role.startswith(("line:", "curve:"))]
                self._legs.append((float(np.linalg.norm(extent)), [drawn.node, *labelled]))
        if self._legs and not self._observed and (logic := views.red_logic()):
            view = logic.GetSliceNode()
            self._observed = view, view.AddObserver(vtk.vtkCommand.ModifiedEvent, self._apply)
        self._apply()

    def stop(self) -> None:
        """Remove the observer."""
        if self._observed:
            self._observed[0].RemoveObserver(self._observed[1])
        self._legs, self._observed = [], None

    def _apply(self, *_: object) -> None:
        for width, nodes in self._legs if self._observed else ():
            view = self._observed and self._observed[0]
            has_room = bool(view and width * view.GetDimensions()[0] >= _FEWEST_PIXELS * view.GetFieldOfView()[0])
            for node in filter(slicer.mrmlScene.IsNodePresent, nodes):
                if display := node.GetDisplayNode():
                    display.SetPointLabelsVisibility(has_room)
