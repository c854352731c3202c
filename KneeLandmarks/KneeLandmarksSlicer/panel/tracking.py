"""Label a frame in one or two views, track, correct the least certain frame, and track again."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
import slicer

from KneeLandmarksLib.frontend import Floats, InputError, image_format

from ..background.steps import Stepper, Steps
from ..background.worker import Request, Worker
from ..scene import bones, markups, sequences
from ..scene.planes import Node
from ..scene.sequences import Video
from .section import DOUBTFUL, PanelState, Section, count, fill_box, guarded, path_of

if TYPE_CHECKING:
    from KneeLandmarksLib.tracking import Labels, Skeleton, Tracks

    from ..background.tracking_tasks import SavedFrames, Setting

_REFIT_MS = 200


class TrackingSection(Section):
    """The tracker is imported on first use. Its worker keeps the detections until another sequence is tracked."""

    form = "Tracking"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._worker, self._stepper = Worker(), Stepper(self.on_progress, self.on_failure)
        # The folder in which the worker finds each sequence's frames, and the sequence's stamp once they are all there.
        self._folders: dict[Node, Path] = {}
        self._stamps: dict[Node, object] = {}
        # The file that is being loaded, its new sequence, and the video whose second view it is to be.
        self._file = Path()
        self._loading: Node = None
        self._first_view: Video | None = None
        self._about: Video | None = None
        # The run in progress, and then the last one.
        self._video: Video | None = None
        self._setting: Setting | None = None
        self._labels: Labels | None = None
        self._tracks: Tracks | None = None
        self._visited: set[int] = set()
        self._refit = qt.QTimer()
        self._refit.setSingleShot(True)
        self._refit.timeout.connect(self._fit_views)
        for selector in (ui.browserSelector, ui.modelSelector, ui.modelPointsSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        ui.browserSelector.currentNodeIDChanged.connect(self.on_selector)
        ui.videoButton.clicked.connect(self._on_video)
        ui.secondViewBox.activated.connect(self._on_second_view)
        ui.secondVideoButton.clicked.connect(self._on_second_video)
        ui.addMeshButton.clicked.connect(self._on_add_mesh)
        ui.forgetMeshesButton.clicked.connect(self._on_forget_meshes)
        ui.labelButton.clicked.connect(self._on_label)
        ui.labelSecondButton.clicked.connect(self._on_label_second)
        ui.trackButton.clicked.connect(self._on_track)
        ui.cancelButton.clicked.connect(self._on_cancel)
        ui.doubtButton.clicked.connect(self._on_doubt)
        ui.unlabelButton.clicked.connect(self._on_unlabel)
        ui.exportButton.clicked.connect(self._on_export)

    def refresh(self) -> None:
        ui, video, idle = self.ui, self._chosen(), not (self._worker.busy or self._stepper.busy)
        if video != self._about:
            self._about = video
            self.say("")
        views = video.views if video else []
        try:
            states = [sequences.count_states(view) for view in views]
            counts = [
                ", ".join(f"{number} {state}" for state, number in each.items()) or "no points" for each in states
            ]
            in_views = "; second view: ".join(counts)
            text = (
                f"Frame {video.index + 1:,} of {video.count:,}: {in_views}." if video else "Load or choose a sequence."
            )
        except InputError as error:
            states, text = [], str(error)
        ui.statusLabel.setText(text)
        others, meshes = (video.possible_second_views, bones.meshes_of(video)) if video else ([], [])
        chosen = 1 + others.index(views[1].frames) if len(views) == 2 else 0
        fill_box(ui.secondViewBox, ["None", *(frames.GetName() for frames in others)], chosen)
        ui.meshesLabel.setText(", ".join(model.GetName() for model in meshes) or "No models added")
        ui.forgetMeshesButton.setEnabled(bool(meshes))
        for widget in (ui.twoViews, ui.labelSecondButton):
            widget.setVisible(len(views) == 2)
        for widget in (ui.secondViewBox, ui.secondVideoButton, ui.trackButton):
            widget.setEnabled(bool(video) and idle)
        ui.busyRow.setVisible(not idle)
        ui.videoButton.setEnabled(idle)
        ui.labelButton.setEnabled(bool(video))
        for number, button in enumerate((ui.labelButton, ui.labelSecondButton)):
            button.setChecked(any(_is_labelling(view) for view in views if view.number == number))
        ui.doubtButton.setEnabled(bool(video and video.result["doubtful"]))
        ui.unlabelButton.setEnabled(any("labelled" in each for each in states))
        ui.exportButton.setEnabled(bool(self._tracks and video == self._video) and idle)
        if idle and self._folders and not slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
            self.cleanup()

    def cleanup(self) -> None:
        self._refit.stop()
        self._stepper.stop()
        self._worker.stop()
        self._keep_frames_of([])

    def _chosen(self) -> Video | None:
        return Video.of(self.ui.browserSelector.currentNode())

    def _show(self, video: Video, *, with_3d: bool = False) -> None:
        sequences.choose_layout(video, with_3d=with_3d)
        self._fit_views()
        if len(video.views) == 2:  # Slicer gives the views of a new layout their sizes only later.
            self._refit.start(_REFIT_MS)

    @guarded
    def _fit_views(self, *_: object) -> None:
        if video := self._chosen():
            sequences.show_views(video, self._tracks if video == self._video else None)

    def _keep_frames_of(self, views: list[Video]) -> None:
        """Delete the saved frames of all but these views, and of any that has changed since. The last run goes too."""
        current = [view.frames for view in views if self._stamps.get(view.frames) == view.stamp]
        for frames in [frames for frames in self._folders if frames not in current]:
            shutil.rmtree(self._folders.pop(frames), ignore_errors=True)
            self._stamps.pop(frames, None)
        self._video = self._tracks = None

    def _folder_for(self, frames: Node) -> Path:
        if frames not in self._folders:
            self._folders[frames] = Path(tempfile.mkdtemp(prefix="KneeLandmarks-frames-", dir=slicer.app.temporaryPath))
        return self._folders[frames]

    def _skeleton(self) -> Skeleton:
        from KneeLandmarksLib.tracking import Skeleton, read_skeleton

        return read_skeleton(path) if (path := path_of(self.ui.bonesPath)) else Skeleton()

    def _submit(self, task: Any, arguments: tuple[Any, ...], on_answer: Any) -> None:
        self.say("")
        self.ui.progressBar.setRange(0, 0)
        self._worker.submit(Request(task, arguments, on_answer, self.on_failure, self.on_progress))

    @guarded
    def _on_video(self, *_: object) -> None:
        self._ask_for_video(None)

    @guarded
    def _on_second_video(self, *_: object) -> None:
        self._ask_for_video(self._chosen())

    def _ask_for_video(self, first_view: Video | None) -> None:
        if text := qt.QFileDialog.getOpenFileName(self.widget, "X-ray video", "", "All files (*)"):
            self._file, self._first_view = Path(text), first_view
            self._decode()

    @guarded
    def _decode(self) -> None:
        if not self.panel.has_packages(self._decode, "" if (kind := image_format(self._file)) else "video"):
            return
        from KneeLandmarksLib.tracking import holds_video

        from ..background import tracking_tasks

        if kind != "DICOM" or not holds_video(self._file) or self.panel.has_packages(self._decode, "video"):
            self._keep_frames_of([self._first_view] if self._first_view else [])
            self._loading = slicer.vtkMRMLSequenceNode()
            self._submit(tracking_tasks.decode, (self._file, self._folder_for(self._loading)), self._on_decoded)

    @guarded
    def _on_decoded(self, saved: SavedFrames) -> None:
        self._stepper.start(sequences.add_frames(saved, self._loading, self._first_view), self._on_loaded)

    @guarded
    def _on_loaded(self) -> None:
        frames, self._loading = self._loading, None
        if video := self._first_view:
            video.check()
            sequences.set_second_view(video, frames)
        else:
            video = sequences.add_browser(frames)
        self._stamps[frames] = video.views[-1].stamp
        self.ui.browserSelector.setCurrentNode(video.browser)
        slicer.modules.sequences.showSequenceBrowser(video.browser)
        self._show(video)

    @guarded
    def _on_second_view(self, *_: object) -> None:
        if video := self._chosen():
            self.say("")
            sequences.set_second_view(video, [None, *video.possible_second_views][self.ui.secondViewBox.currentIndex])
            self._tracks = None
            self._show(video)

    @guarded
    def _on_add_mesh(self, *_: object) -> None:
        if (video := self._chosen()) and self.panel.has_packages(self._on_add_mesh):
            self.say("")
            bones.add_mesh(video, self.ui.modelSelector.currentNode(), self.ui.modelPointsSelector.currentNode())

    @guarded
    def _on_forget_meshes(self, *_: object) -> None:
        if video := self._chosen():
            bones.forget_meshes(video)

    @guarded
    def _on_label(self, *_: object) -> None:
        self._label(0, self._on_label)

    @guarded
    def _on_label_second(self, *_: object) -> None:
        self._label(1, self._on_label_second)

    def _label(self, number: int, again: Callable[[], None]) -> None:
        """Start or stop labelling a view. The points that the other view, the bones and the meshes name come first."""
        if not (video := self._chosen()):
            return
        view, names = video.views[number], []
        if _is_labelling(view):
            markups.stop_placing()
            return
        for other in video.views:
            names += markups.labels_of(other.point_list) if other.point_list else []
        if path_of(self.ui.bonesPath):
            if not self.panel.has_packages(again):
                return
            names += [name for points in self._skeleton().parts.values() for name in points]
        video.browser.SetPlaybackActive(False)
        if sequences.is_beside_3d(video) or not all(map(sequences.is_on_view, video.views)):
            self._show(video)
        markups.start_placing(sequences.prepare_labelling(view, names + bones.point_names(video)), persistent=True)

    @guarded
    def _on_unlabel(self, *_: object) -> None:
        for view in video.views if (video := self._chosen()) else ():
            sequences.forget_labels(view)

    @guarded
    def _on_track(self, *_: object) -> None:
        if not ((video := self._chosen()) and self.panel.has_packages(self._on_track)):
            return
        from KneeLandmarksLib.tracking import Skeleton, read_camera

        from ..background.tracking_tasks import Setting

        markups.stop_placing()
        views, (labels, knees) = video.views, sequences.read_labels(video)
        skeleton = Skeleton() if knees else self._skeleton()
        calibrations = [path_of(edit) for edit in (self.ui.firstCameraPath, self.ui.secondCameraPath)]
        cameras = tuple(read_camera(path) for path in calibrations if path and len(views) == 2)
        if len(views) == 2 and not knees:
            skeleton = bones.with_meshes(video, skeleton)
        self._keep_frames_of(views)
        saved = tuple(sequences.describe_frames(view, self._folder_for(view.frames)) for view in views)
        self._video, self._labels = video, labels
        self._setting = Setting(saved, cameras, skeleton, knees, self.logic.model_folder)
        self._stepper.start(self._save(views, saved), self._on_saved)

    def _save(self, views: list[Video], saved: tuple[SavedFrames, ...]) -> Steps:
        for view, frames in zip(views, saved, strict=True):
            if view.frames not in self._stamps:
                yield from sequences.save_frames(view, frames)
                self._stamps[view.frames] = view.stamp

    @guarded
    def _on_saved(self) -> None:
        from ..background import tracking_tasks

        self._submit(tracking_tasks.track, (self._setting, self._labels), self._on_tracked)

    @guarded
    def _on_tracked(self, tracks: Tracks) -> None:
        if self._video and self._setting:
            self._tracks, self._visited = tracks, set()
            self._stepper.start(_drawn(self._video, tracks, self._setting), self._on_drawn)

    @guarded
    def _on_drawn(self) -> None:
        if tracks := self._tracks:
            if tracks.poses and self._video:
                self._show(self._video, with_3d=True)
            lost = int(np.isnan(tracks.points_px).any(axis=(1, 2, 3)).sum())
            text = f"Tracked {count(len(tracks.names), 'point')} through {count(len(tracks.states), 'frame')}."
            lost_text = [f"A point is lost in {count(lost, 'frame')}."] if lost else []
            self.say(" ".join([text, *lost_text, *tracks.notes]), DOUBTFUL if lost or tracks.notes else "")

    @guarded
    def _on_cancel(self, *_: object) -> None:
        self._stepper.stop()
        self._worker.stop()

    @guarded
    def _on_doubt(self, *_: object) -> None:
        """Each press goes to the next frame in the order of doubt."""
        if video := self._chosen():
            doubtful = video.result["doubtful"]
            self._visited = self._visited if set(doubtful) - self._visited else set()
            index = next(index for index in doubtful if index not in self._visited)
            self._visited.add(index)
            video.browser.SetPlaybackActive(False)
            video.browser.SetSelectedItemNumber(index)
            if sequences.is_beside_3d(video):
                self._show(video)

    @guarded
    def _on_export(self, *_: object) -> None:
        from ..background import tracking_tasks

        if not (self._video and self._tracks):
            return
        if not _same(sequences.read_labels(self._video)[0], self._labels):
            raise InputError("The labels have changed since the last run. Press Track first.")
        if not (text := qt.QFileDialog.getExistingDirectory(self.widget, "Folder for the tracks")):
            return
        from KneeLandmarksLib.tracking import FILES

        taken = [name for name in FILES if Path(text, name).exists()]
        if not taken or slicer.util.confirmYesNoDisplay(f"Replace {', '.join(taken)}?", "Knee Landmarks"):
            self._submit(tracking_tasks.export, (Path(text), self._tracks, self._setting), self._on_exported)

    @guarded
    def _on_exported(self, paths: list[Path]) -> None:
        self.say(f"Wrote {', '.join(path.name for path in paths)}.")


def _is_labelling(view: Video) -> bool:
    return bool(view.point_list and markups.is_placing(view.point_list))


def _drawn(video: Video, tracks: Tracks, setting: Setting) -> Steps:
    for view in video.views[: len(setting.views)]:
        yield from sequences.show_tracks(view, tracks, knees=setting.knees)
    yield from bones.show_bones(video, tracks, setting.skeleton)


def _same(first: Labels | None, second: Labels | None) -> bool:
    if first is None or second is None:
        return first is second
    return (
        first.names == second.names
        and first.frames.keys() == second.frames.keys()
        and not any(_moved(points, second.frames[index]) for index, points in first.frames.items())
    )


def _moved(before_px: Floats, after_px: Floats) -> bool:
    return before_px.shape != after_px.shape or bool(
        markups.moved(*(px.reshape(-1, 2) for px in (before_px, after_px))).any()
    )
