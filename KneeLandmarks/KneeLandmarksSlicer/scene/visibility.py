"""Draws the module's markups only in the views that show their own film.

Films without orientation tags all lie in one plane, where Slicer would draw each film's markups over every other film,
and let the mouse drag them there.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import slicer

from .. import KNEE_ATTRIBUTE
from . import knees
from .planes import OF_A_FOLDER, Node, shown_frame
from .sequences import Video

_TIED = "KneeLandmarks.OnOneFilm"


@dataclass
class _Lines:
    """Whether the user wants the knees drawn, and whether a key is held that turns that round."""

    wanted: bool = True
    held: bool = False


_lines = _Lines()


def lines_are_shown() -> bool:
    """Whether knees are drawn over their films. Hidden ones cannot be dragged."""
    return _lines.wanted != _lines.held


def show_lines(wanted: bool) -> None:
    """Draw the knees over their films, or leave the films bare."""
    _lines.wanted = wanted
    follow_views()


def hold_lines(held: bool) -> None:
    """While a key is `held`, hide the lines if they are wanted, and show them if they are not."""
    _lines.held = held
    follow_views()


def tie(node: Node, volume: Node) -> None:
    """Let a node that is no knee's, such as a calibration line or a segmentation, be drawn only over this volume."""
    node.SetAttribute(_TIED, "true")
    node.SetNodeReferenceID(knees.VOLUME_REFERENCE, volume.GetID())


def follow_views() -> None:
    """Show each film's markups in the slice views that show that film or frame. 3D views go with the red one."""
    views_of: dict[Node, list[str]] = {}
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if view := slicer.mrmlScene.GetSingletonNode(layers.GetLayoutName() or "", "vtkMRMLSliceNode"):
            in_3d = slicer.util.getNodesByClass("vtkMRMLViewNode") if layers.GetLayoutName() == "Red" else []
            views_of.setdefault(_on_top(layers), []).extend(each.GetID() for each in (view, *in_3d))
    elsewhere = {each.node for each in knees.drawn_knees() if each.plane.frame != shown_frame(each.plane.volume)}
    for node, volume in markups_with_volumes():
        if display := node.GetDisplayNode():
            # Slicer takes an empty list of views for every view.
            is_drawn = volume and knees.owner_of(node) not in elsewhere and not _is_switched_off(node, volume)
            view_ids = views_of.get(volume, []) if is_drawn else []
            display.SetVisibility2D(bool(view_ids))
            display.SetVisibility3D(bool(view_ids))
            if view_ids and list(display.GetViewNodeIDs()) != view_ids:
                display.SetViewNodeIDs(view_ids)


def _is_switched_off(node: Node, volume: Node) -> bool:
    is_knee = knees.owner_of(node).GetAttribute(KNEE_ATTRIBUTE)
    # The held key bares the film. Switching the lines off leaves the regions, so that they can be seen alone.
    is_held_away = _lines.held and node.IsA("vtkMRMLSegmentationNode")
    return not lines_are_shown() and bool(is_knee or is_held_away or volume.GetAttribute(OF_A_FOLDER))


def _on_top(layers: Node) -> Node:
    """The volume that a slice view chiefly shows."""
    covered = layers.GetForegroundVolumeID() and layers.GetForegroundOpacity() > 0.5
    volume_id = layers.GetForegroundVolumeID() if covered else layers.GetBackgroundVolumeID()
    return slicer.mrmlScene.GetNodeByID(volume_id) if volume_id else None


def markups_with_volumes() -> Iterator[tuple[Node, Node]]:
    """Each of the module's markups and segmentations with its film, which is None once that has been deleted."""
    for node in chain(*map(slicer.util.getNodesByClass, ("vtkMRMLMarkupsNode", "vtkMRMLSegmentationNode"))):
        owner = knees.owner_of(node)
        if owner.GetAttribute(KNEE_ATTRIBUTE) or owner.GetAttribute(_TIED):
            yield node, owner.GetNodeReference(knees.VOLUME_REFERENCE)
    for video in videos_with_points():
        yield video.point_list, video.browser.GetProxyNode(video.frames)


def videos_with_points() -> list[Video]:
    """The videos on which points have been labelled or tracked."""
    videos = map(Video.of, slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"))
    return [view for video in videos if video for view in video.views if view.point_list]
