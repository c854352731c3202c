"""A video as a volume sequence, and its points as a markups sequence that plays with it.

Slicer itself saves each edit into the frame's item. A tracked point's description says where the tracker put it, so a
point that lies anywhere else is the user's: a label.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer

from KneeLandmarksLib.frontend import InputError

from . import markups, sources
from .planes import Node, Plane, fill_volume, flat_axis

if TYPE_CHECKING:
    from KneeLandmarksLib.tracking import Labels, Tracks

    from ..background.steps import Steps
    from ..background.tracking_tasks import SavedFrames

_POINTS, _RESULT = "KneeLandmarks.Points", "KneeLandmarks.Tracks"
_TRACKED = re.compile(r"\w+, confidence [\d.]+, at (\S+) (\S+) px")
_SEEN, _INFERRED = (0.2, 0.85, 0.5), (1.0, 0.6, 0.1)


@dataclass(frozen=True)
class Video:
    """A sequence browser and its sequence of frames."""

    browser: Node
    frames: Node

    @classmethod
    def of(cls, browser: Node) -> Video | None:
        """The browser's video, if it plays one."""
        frames = browser.GetMasterSequenceNode() if browser else None
        first = frames.GetNthDataNode(0) if frames and frames.GetNumberOfDataNodes() else None
        return cls(browser, frames) if first and first.IsA("vtkMRMLScalarVolumeNode") and first.GetImageData() else None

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
        found = (node for node in slicer.util.getNodesByClass("vtkMRMLSequenceNode") if node.GetAttribute(_POINTS))
        return next((node for node in found if self.browser.IsSynchronizedSequenceNode(node)), None)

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
        return self.points and self.points.GetDataNodeAtValue(self.frames.GetNthIndexValue(index), True)


def add_video(saved: SavedFrames, browser: Node) -> Steps:
    """Fill a new sequence browser with decoded frames. Nothing enters the scene before the last step."""
    frames, volume = slicer.vtkMRMLSequenceNode(), slicer.vtkMRMLScalarVolumeNode()
    frames.SetName(slicer.mrmlScene.GenerateUniqueName(saved.name))
    frames.SetIndexName("frame")
    frames.SetIndexUnit("")
    dtype = next((frame.dtype for frame in saved.read(range(saved.count)) if frame is not None), np.uint8)
    for index, frame in enumerate(saved.read(range(saved.count))):
        radiograph = replace(saved.tags, pixels=np.zeros(saved.shape, dtype) if frame is None else frame)
        fill_volume(volume, radiograph)
        frames.SetDataNodeAtValue(volume, str(index + 1))
        yield "Loading", index + 1, saved.count
    sources.remember(frames, radiograph)
    slicer.mrmlScene.AddNode(frames)
    browser.SetName(f"{frames.GetName()} browser")
    slicer.mrmlScene.AddNode(browser)
    browser.SetAndObserveMasterSequenceNodeID(frames.GetID())
    browser.SetSelectedItemNumber(0)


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


def prepare_labelling(video: Video) -> Node:
    """The point list of the present frame, in which the points that other frames have wait to be placed."""
    node = _ensure_points(video)
    known = dict.fromkeys(
        name for i in range(video.count) if (item := video.item(i)) for name in markups.labels_of(item)
    )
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
    """The labels of all frames, if any, and whether the points are the knee model's."""
    from KneeLandmarksLib.tracking import Labels

    frames = {index: points for index in range(video.count) if (points := labelled_points(video, index))}
    if not frames:
        return None, True
    labelled = {name for points in frames.values() for name in points}
    knees = labelled <= set(video.result["knees"])
    order = dict.fromkeys(name for index in frames for name in markups.labels_of(video.item(index)))
    names = tuple(video.result["knees"] if knees else (name for name in order if name in labelled))
    unknown = np.full(2, np.nan)
    arrays = {index: np.array([[points.get(name, unknown) for name in names]]) for index, points in frames.items()}
    return Labels(names, arrays), knees


def forget_labels(video: Video) -> None:
    """Take the positions of the present frame's labels away."""
    node, names = video.point_list, labelled_points(video, video.index)
    for row, name in enumerate(markups.labels_of(node) if node else ()):
        if name in names:
            node.UnsetNthControlPointPosition(row)


def show_tracks(video: Video, tracks: Tracks, *, knees: bool) -> Steps:
    """Write the tracks into the markups sequence. Labels stay, even those made while the tracker ran."""
    from KneeLandmarksLib.tracking import State

    video.check()
    _ensure_points(video)
    points, points_px, scratch = video.points, tracks.points_px[:, 0], slicer.vtkMRMLMarkupsFiducialNode()
    points.SetAttribute(_RESULT, json.dumps({"doubtful": tracks.least_certain_frames(), "knees": tracks.names * knees}))
    for index in range(min(video.count, len(points_px))):
        video.check()
        labels = labelled_points(video, index)
        names = list(dict.fromkeys((*tracks.names, *labels)))
        tracked = dict(zip(tracks.names, points_px[index], strict=True))
        # Slicer passes on what is written to the list on show, but not the other way round.
        item = video.point_list if index == video.index else video.item(index)
        item = item or points.SetDataNodeAtValue(scratch, video.frames.GetNthIndexValue(index))
        with slicer.util.NodeModify(item):
            positions = _plane(video, index).to_ras([(tracked | labels)[name] for name in names])
            markups.write_points(item, positions, names)
            for row, name in enumerate(names):
                text, state = "label", State.SEEN
                if name not in labels:
                    (x, y), state = tracked[name], State(tracks.states[index, 0, row])
                    confidence = tracks.confidence[index, 0, row]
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


def _plane(video: Video, index: int) -> Plane:
    volume = video.frames.GetNthDataNode(index)
    return Plane(volume, flat_axis(volume))


def _ensure_points(video: Video) -> Node:
    browser, volume, name = video.browser, video.shown.volume, f"{video.frames.GetName()} points"
    if not (points := video.points):
        points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
        points.SetAttribute(_POINTS, "true")
        points.SetIndexName(video.frames.GetIndexName())
        points.SetIndexUnit(video.frames.GetIndexUnit())
        points.SetIndexType(video.frames.GetIndexType())
        points.SetDataNodeAtValue(slicer.vtkMRMLMarkupsFiducialNode(), video.frames.GetNthIndexValue(video.index))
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
