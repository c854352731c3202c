"""One click in a slice view."""

from __future__ import annotations

import slicer

from . import markups
from .planes import Plane


class Pointer:
    """A point that follows the mouse, under a `label`, until it is placed or the user leaves place mode."""

    def __init__(self, label: str) -> None:
        self._node = markups.add_markups("Fiducial", label, (1.0, 1.0, 1.0))
        self._node.SetSaveWithScene(False)
        markups.start_placing(self._node)

    @property
    def waiting(self) -> bool:
        """Whether the click is still to come."""
        return markups.is_placing(self._node) and not self._node.GetNumberOfDefinedControlPoints()

    def take(self, plane: Plane | None) -> tuple[float, float] | None:
        """Remove the point. Returns the pixel of the plane that was clicked, if one was."""
        if self.waiting:
            markups.stop_placing()
        if not slicer.mrmlScene.IsNodePresent(self._node):
            return None
        clicks = markups.read_pixels(self._node, plane).tolist() if plane else []
        slicer.mrmlScene.RemoveNode(self._node)
        return (clicks[0][0], clicks[0][1]) if clicks else None
