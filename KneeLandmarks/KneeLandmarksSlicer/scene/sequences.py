"""A video as a volume sequence, and its points as a markups sequence that plays with it.

Slicer itself saves each edit into the frame's item. A tracked point's description says where the tracker put it, so a
point that lies anywhere else is the user's: a label. A second view is one more sequence of the same browser, with
points of its own.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer

from KneeLandmarksLib.frontend import InputError

from . import markups, sources, views
from .planes import Node, Plane, fill_volume, flat_axis

if TYPE_CHECKING:
    from KneeLandmarksLib.tracking import Labels, Tracks

    from ..background.steps import Steps
    from ..background.tracking_tasks import SavedFrames

_POINTS, _RESULT = "KneeLandmarks.Points", "KneeLandmarks.Tracks"
_SECOND_VIEW = "KneeLandmarks.SecondView"
# The value of the attribute that marks each view's points, and the slice view that shows it.
_VIEW_MARKS, _SLICE_VIEWS = ("true", "second"), ("Red", "Yellow")
_TRACKED = re.compile(r"\w+, confidence [\d.]+, at (\S+) (\S+) px")
_SEEN, _INFERRED = (0.2, 0.85, 0.5), (1.0, 0.6, 0.1)


@dataclass(frozen=True)
class Video:
    """A sequence browser and one of its sequences of frames: the first view, or the second if `number` is 1."""

    browser: Node
    frames: Node
    number: int = 0

    @classmethod
    def of(cls, browser: Node) -> Video | None:
        """The browser's first view, if it plays a video."""
        frames = browser.GetMasterSequenceNode() if browser else None
        return cls(browser, frames) if _holds_frames(frames) else None

    @property
    def views(self) -> list[Video]:
        """The first view and, if one was chosen, the second."""
        second = self.browser.GetNodeReference(_SECOND_VIEW)
        paired = _holds_frames(second) and self.browser.IsSynchronizedSequenceNode(second)
        return [self, Video(self.browser, second, 1)] if paired else [self]

    @property
    def possible_second_views(self) -> list[Node]:
        """The scene's other sequences of frames."""
        others = slicer.util.getNodesByClass("vtkMRMLSequenceNode")
        return [frames for frames in others if frames != self.frames and _holds_frames(frames)]

    @property
    def count(self) -> int:
        """The number of frames."""
        return int(self.frames.GetNumberOfDataNodes())

    @property
    def index(self) -> int:
        """The frame that is shown."""
        return max(int(self.browser.GetSelectedItemNumber()), 0)

    @property
    def shown(self) -> Plane:
        """The picture of the volume that stands for the sequence in the scene."""
        plane = Plane.of(self.browser.GetProxyNode(self.frames))
        if plane.count > 1:
            raise InputError("This is a sequence of 3D volumes. Tracking needs flat frames.")
        return plane

    @property
    def stamp(self) -> tuple[object, ...]:
        """Changes whenever a frame's pixels do."""
        images = (self.frames.GetNthDataNode(index).GetImageData() for index in range(self.count))
        return self.frames, *(image.GetPointData().GetScalars().GetMTime() for image in images)

    @property
    def points(self) -> Node:
        """The markups sequence, if there is one yet."""
        for node in slicer.util.getNodesByClass("vtkMRMLSequenceNode"):
            marked = node.GetAttribute(_POINTS) == _VIEW_MARKS[self.number]
            # Labels stay with their own frames when another second view is chosen.
            own = self.number == 0 or node.GetNodeReference(_SECOND_VIEW) == self.frames
            if marked and own and self.browser.IsSynchronizedSequenceNode(node):
                return node
        return None

    @property
    def point_list(self) -> Node:
        """The node that shows the present frame's points, if there is one yet."""
        return self.browser.GetProxyNode(points) if (points := self.points) else None

    @property
    def result(self) -> dict[str, list]:
        """Of the last tracking: `doubtful` frames, least certain first, and the names of the `knees`' points."""
        return json.loads((self.points and self.points.GetAttribute(_RESULT)) or '{"doubtful": [], "knees": []}')

    def check(self) -> None:
        """Refuse to go on once the user has deleted the video."""
        if not (slicer.mrmlScene.IsNodePresent(self.browser) and slicer.mrmlScene.IsNodePresent(self.frames)):
            raise InputError("The sequence was closed.")

    def item(self, index: int) -> Node:
        """The points of one frame, or None."""
        return self.points and self.points.GetDataNodeAtValue(self.index_value(index), True)

    def index_value(self, index: int) -> str:
        """What the browser's sequences call a frame: its time or its number."""
        return str(self.browser.GetMasterSequenceNode().GetNthIndexValue(index))

    def new_sequence(self, name: str) -> Node:
        """An empty sequence in the scene that can play with this video."""
        sequence, first = (
            slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name),
            self.browser.GetMasterSequenceNode(),
        )
        sequence.SetIndexName(first.GetIndexName())
        sequence.SetIndexUnit(first.GetIndexUnit())
        sequence.SetIndexType(first.GetIndexType())
        return sequence


def add_frames(saved: SavedFrames, frames: Node, first_view: Video | None) -> Steps:
    """Fill a new sequence node with decoded frames, numbered as those of `first_view` if it is to be the second.

    Nothing enters the scene before the last step.
    """
    volume = slicer.vtkMRMLScalarVolumeNode()
    if first_view:
        _check_length(first_view, saved.name, saved.count)
    frames.SetName(slicer.mrmlScene.GenerateUniqueName(saved.name))
    frames.SetIndexName(first_view.frames.GetIndexName() if first_view else "frame")
    frames.SetIndexUnit(first_view.frames.GetIndexUnit() if first_view else "")
    frames.SetIndexType(first_view.frames.GetIndexType() if first_view else frames.NumericIndex)
    dtype = next((frame.dtype for frame in saved.read(range(saved.count)) if frame is not None), np.uint8)
    for index, frame in enumerate(saved.read(range(saved.count))):
        radiograph = replace(saved.tags, pixels=np.zeros(saved.shape, dtype) if frame is None else frame)
        fill_volume(volume, radiograph)
        frames.SetDataNodeAtValue(volume, first_view.index_value(index) if first_view else str(index + 1))
        yield "Loading", index + 1, saved.count
    sources.remember(frames, radiograph)
    slicer.mrmlScene.AddNode(frames)


def add_browser(frames: Node) -> Video:
    """Let a new sequence browser play these frames."""
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{frames.GetName()} browser")
    browser.SetAndObserveMasterSequenceNodeID(frames.GetID())
    browser.SetSelectedItemNumber(0)
    return Video(browser, frames)


def set_second_view(video: Video, frames: Node) -> None:
    """Let a sequence of frames play with the video as its second view. None leaves the video one view."""
    if frames:
        _check_length(video, frames.GetName(), frames.GetNumberOfDataNodes())
        instants = all(frames.GetItemNumberFromIndexValue(video.index_value(i), False) == i for i in range(video.count))
        kinds = {(each.GetIndexName(), each.GetIndexUnit(), each.GetIndexType()) for each in (video.frames, frames)}
        if not instants or len(kinds) > 1:
            raise InputError(
                f"The frames of {frames.GetName()} have other times or numbers than those of "
                f"{video.frames.GetName()}. Load its file with the button beside Second view."
            )
        if not video.browser.IsSynchronizedSequenceNode(frames):
            video.browser.AddSynchronizedSequenceNode(frames)
            video.browser.Modified()  # Slicer then brings the nodes on show up to date.
    video.browser.SetNodeReferenceID(_SECOND_VIEW, frames.GetID() if frames else None)


def choose_layout(video: Video, *, with_3d: bool) -> None:
    """Put two views side by side, or small beside a 3D view. One view keeps the layout."""
    manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
    if manager is not None and len(video.views) == 2:
        manager.setLayout(
            layouts.SlicerLayoutConventionalWidescreenView if with_3d else layouts.SlicerLayoutSideBySideView
        )


def is_beside_3d(video: Video) -> bool:
    """Whether two views are in the layout that leaves most of the room to the 3D view."""
    manager, layout = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalWidescreenView
    return manager is not None and manager.layout == layout and len(video.views) == 2


def show_views(video: Video, tracks: Tracks | None) -> None:
    """Show the first view in the red slice view and any second in the yellow one: whole, or around the tracks."""
    for view in video.views:
        tracked = tracks and view.number < tracks.states.shape[1]
        points_px = tracks.points_px[:, view.number].reshape(-1, 2) if tracks and tracked else None
        views.show(view.shown, points_px, view=_SLICE_VIEWS[view.number])


def is_on_view(video: Video) -> bool:
    """Whether a view's frames are in their slice view."""
    logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName(_SLICE_VIEWS[video.number])
    return bool(logic and logic.GetSliceCompositeNode().GetBackgroundVolumeID() == video.shown.volume.GetID())


def save_frames(video: Video, saved: SavedFrames) -> Steps:
    """Write the frames where a worker can read them."""
    raw = sources.facts_of(video.shown).raw_in_slicer
    for index in range(saved.count):
        video.check()
        pixels = _plane(video, index).pixels()
        np.save(saved.file(index), raw.attenuation(pixels) if raw else pixels)
        yield "Preparing", index + 1, saved.count


def describe_frames(video: Video, folder: Path) -> SavedFrames:
    """What a worker must know about the frames."""
    from ..background.tracking_tasks import SavedFrames

    tags = sources.describe(video.shown)
    tags = replace(tags, side=sources.options_of(video.shown.volume).side or tags.side)
    return SavedFrames(folder, video.frames.GetName(), video.count, video.shown.shape, tags)


def prepare_labelling(video: Video, names: Sequence[str]) -> Node:
    """The point list of the present frame, in which these points and those that other frames have wait to be placed."""
    node = _ensure_points(video)
    items = (item for index in range(video.count) if (item := video.item(index)))
    known = dict.fromkeys([*(name for item in items for name in markups.labels_of(item)), *names])
    with slicer.util.NodeModify(node):
        for name in [name for name in known if name not in markups.labels_of(node)]:
            node.UnsetNthControlPointPosition(node.AddControlPoint([0.0, 0.0, 0.0], name))
        node.SetControlPointLabelFormat("P%d")
    return node


def labelled_points(video: Video, index: int) -> dict[str, np.ndarray]:
    """The points that the user placed or moved in one frame, in pixels."""
    if not (item := video.item(index)):
        return {}
    names, labelled = markups.labels_of(item), {}
    if len(set(names)) < len(names):
        raise InputError(f"Two points of frame {index + 1} have the same name. Rename one in the Markups module.")
    for row, point_px in enumerate(_plane(video, index).to_pixels(markups.read_ras(item))):
        tracked = _TRACKED.fullmatch(item.GetNthControlPointDescription(row))
        unmoved = tracked and np.abs(point_px - np.array(tracked.groups(), float)).max() < markups.UNMOVED_PX
        if np.isfinite(point_px).all() and not unmoved:
            labelled[names[row]] = point_px
    return labelled


def read_labels(video: Video) -> tuple[Labels | None, bool]:
    """The labels of all frames and views, if any, and whether the points are the knee model's."""
    from KneeLandmarksLib.tracking import Labels

    both = video.views
    frames = {index: points for index in range(video.count) if any(points := [labelled_points(v, index) for v in both])}
    if not frames:
        return None, True
    labelled = {name for by_view in frames.values() for points in by_view for name in points}
    knees = labelled <= set(video.result["knees"])
    items = (item for index in frames for view in both if (item := view.item(index)))
    order = dict.fromkeys(name for item in items for name in markups.labels_of(item))
    names = tuple(video.result["knees"] if knees else (name for name in order if name in labelled))
    unknown = np.full(2, np.nan)
    arrays = {
        index: np.array([[points.get(name, unknown) for name in names] for points in by_view])
        for index, by_view in frames.items()
    }
    return Labels(names, arrays), knees


def forget_labels(video: Video) -> None:
    """Take the positions of the present frame's labels away."""
    node, names = video.point_list, labelled_points(video, video.index)
    for row, name in enumerate(markups.labels_of(node) if node else ()):
        if name in names:
            node.UnsetNthControlPointPosition(row)


def show_tracks(video: Video, tracks: Tracks, *, knees: bool) -> Steps:
    """Write one view's tracks into its markups sequence. Labels stay, even those made while the tracker ran."""
    from KneeLandmarksLib.tracking import State

    video.check()
    _ensure_points(video)
    points, points_px, scratch = video.points, tracks.points_px[:, video.number], slicer.vtkMRMLMarkupsFiducialNode()
    points.SetAttribute(_RESULT, json.dumps({"doubtful": tracks.least_certain_frames(), "knees": tracks.names * knees}))
    for index in range(min(video.count, len(points_px))):
        video.check()
        labels = labelled_points(video, index)
        names = list(dict.fromkeys((*tracks.names, *labels)))
        tracked = dict(zip(tracks.names, points_px[index], strict=True))
        # Slicer passes on what is written to the list on show, but not the other way round.
        item = video.point_list if index == video.index else video.item(index)
        item = item or points.SetDataNodeAtValue(scratch, video.index_value(index))
        with slicer.util.NodeModify(item):
            positions = _plane(video, index).to_ras([(tracked | labels)[name] for name in names])
            markups.write_points(item, positions, names)
            for row, name in enumerate(names):
                text, state = "label", State.SEEN
                if name not in labels:
                    (x, y), state = tracked[name], State(tracks.states[index, video.number, row])
                    confidence = tracks.confidence[index, video.number, row]
                    text = f"{state.name.lower()}, confidence {confidence:.2f}, at {x:.3f} {y:.3f} px"
                item.SetNthControlPointDescription(row, text)
                item.SetNthControlPointSelected(row, state == State.SEEN)
        yield "Drawing", index + 1, video.count


def count_states(video: Video) -> dict[str, int]:
    """How many points of the present frame are labelled, seen, inferred and lost."""
    item, labelled = video.item(video.index), labelled_points(video, video.index)
    counts = dict.fromkeys(("labelled", "seen", "inferred", "lost"), 0)
    for row, name in enumerate(markups.labels_of(item) if item else ()):
        state = "labelled" if name in labelled else item.GetNthControlPointDescription(row).partition(",")[0]
        if state in counts:
            counts[state] += 1
    return {state: number for state, number in counts.items() if number}


def _holds_frames(sequence: Node) -> bool:
    first = sequence.GetNthDataNode(0) if sequence and sequence.GetNumberOfDataNodes() else None
    return bool(first and first.IsA("vtkMRMLScalarVolumeNode") and first.GetImageData())


def _check_length(video: Video, name: str, count: int) -> None:
    if count != video.count:
        raise InputError(
            f"{name} has {count:,} frames, and {video.frames.GetName()} has {video.count:,}. "
            "Two views must show the same instants."
        )


def _plane(video: Video, index: int) -> Plane:
    volume = video.frames.GetNthDataNode(index)
    return Plane(volume, flat_axis(volume))


def _ensure_points(video: Video) -> Node:
    browser, volume, name = video.browser, video.shown.volume, f"{video.frames.GetName()} points"
    if not (points := video.points):
        points = video.new_sequence(name)
        points.SetAttribute(_POINTS, _VIEW_MARKS[video.number])
        points.SetNodeReferenceID(_SECOND_VIEW, video.frames.GetID() if video.number else None)
        points.SetDataNodeAtValue(slicer.vtkMRMLMarkupsFiducialNode(), video.index_value(video.index))
    if not (node := video.point_list):
        node = markups.add_markups("Fiducial", name, _SEEN)
        node.GetDisplayNode().SetColor(*_INFERRED)
        node.GetDisplayNode().SetPointLabelsVisibility(True)
        browser.AddProxyNode(node, points, False)
    # A frame without points must start empty: a copy of the one before would pass for labels.
    browser.SetMissingItemMode(points, browser.MissingItemCreateFromDefault)
    browser.SetSaveChanges(points, True)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    return node
