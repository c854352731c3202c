"""After any change to the scene, takes the edits into the records and tells the panel."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import qt
import slicer
import vtk

from . import edits, names, side_by_side, views, visibility
from .planes import Node

_MODIFIED = vtk.vtkCommand.ModifiedEvent
_MOVED = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
_MARKUPS = slicer.vtkMRMLMarkupsNode
_EVENTS = {
    "vtkMRMLMarkupsNode": (
        _MARKUPS.PointModifiedEvent,
        _MARKUPS.PointAddedEvent,
        _MARKUPS.PointRemovedEvent,
        _MARKUPS.PointPositionDefinedEvent,
        _MARKUPS.PointPositionUndefinedEvent,
        _MOVED,
    ),
    "vtkMRMLScalarVolumeNode": (_MODIFIED, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, _MOVED),
    "vtkMRMLSequenceBrowserNode": (_MODIFIED,),
    "vtkMRMLSliceCompositeNode": (_MODIFIED,),
    "vtkMRMLInteractionNode": (slicer.vtkMRMLInteractionNode.InteractionModeChangedEvent,),
}


class Watcher:
    """Events only start a timer. Slicer sends them in bursts, and halfway through changes such as hardening."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._observed: dict[Node, list[int]] = {}
        self._updating = False
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._update)
        scene = slicer.mrmlScene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        self._scene_tags = [scene.AddObserver(event, self.schedule) for event in events]

    def schedule(self, *_: object) -> None:
        """Update as soon as Slicer is idle."""
        if self._scene_tags and not self._updating:
            self._timer.start(0)

    def stop(self) -> None:
        """Remove every observer. The watcher cannot be started again."""
        self._timer.stop()
        self._observe({})
        while self._scene_tags:
            slicer.mrmlScene.RemoveObserver(self._scene_tags.pop())

    def _update(self, *_: object) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        self._updating = True
        try:
            # A step of a drag changes one film. The rest of the scene is looked at when the drag ends.
            edits.take_edits(dragged := edits.dragged_plane())
            if dragged is None:
                side_by_side.leave_unused_layout()
                _keep_names_apart()
                visibility.follow_views()
        finally:
            self._updating = False
            wanted = {node: events for kind, events in _EVENTS.items() for node in slicer.util.getNodesByClass(kind)}
            logic = views.red_logic()
            # Only in a stack does the view choose the picture.
            if logic and _is_stack(logic.GetBackgroundLayer().GetVolumeNode()):
                wanted[logic.GetSliceNode()] = (_MODIFIED,)
            self._observe(wanted)
        for listener in list(self.listeners):
            listener()

    def _observe(self, wanted: dict[Node, tuple[int, ...]]) -> None:
        for node in self._observed.keys() - wanted.keys():
            for tag in self._observed.pop(node):
                node.RemoveObserver(tag)
        for node in wanted.keys() - self._observed.keys():
            self._observed[node] = [node.AddObserver(event, self.schedule) for event in wanted[node]]
            if node.IsA("vtkMRMLMarkupsNode"):
                self._observed[node] += [
                    node.AddObserver(_MARKUPS.PointStartInteractionEvent, self._on_drag_start),
                    node.AddObserver(_MARKUPS.PointEndInteractionEvent, self._on_drag_end),
                ]

    def _on_drag_start(self, node: Node, *_: object) -> None:
        edits.begin_drag(node)

    def _on_drag_end(self, *_: object) -> None:
        edits.end_drag()
        self.schedule()


def _keep_names_apart() -> None:
    names.keep_apart([node for pair in visibility.markups_with_volumes() for node in pair if node])
    sequences = [node for video in visibility.videos_with_points() for node in (video.frames, video.points)]
    names.keep_apart(sequences, "vtkMRMLSequenceNode")


def _is_stack(volume: Node) -> bool:
    return bool(volume and volume.GetImageData() and min(volume.GetImageData().GetDimensions()) > 1)


@cache
def scene_watcher() -> Watcher:
    """The one watcher, which starts at the first call."""
    return Watcher()
