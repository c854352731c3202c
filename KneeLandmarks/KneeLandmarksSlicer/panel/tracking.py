"""Label a frame, track, correct the least certain frame, and track again."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
import slicer

from KneeLandmarksLib.frontend import InputError, image_format

from ..background.steps import Stepper
from ..background.worker import Request, Worker
from ..scene import markups, sequences, views
from ..scene.planes import Node
from ..scene.sequences import Video
from .section import DOUBTFUL, PanelState, Section, count, guarded, path_of

if TYPE_CHECKING:
    from KneeLandmarksLib.tracking import Labels, Tracks

    from ..background.tracking_tasks import SavedFrames, Setting


class TrackingSection(Section):
    """The tracker is imported on first use. Its worker keeps the detections until another sequence is tracked."""

    form = "Tracking"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        self._worker, self._stepper = Worker(), Stepper(self.on_progress, self.on_failure)
        self._folder: Path | None = None
        self._stamp: object = None
        self._file = Path()
        self._loading: Node = None
        self._about: Video | None = None
        # The run in progress, and then the last one.
        self._video: Video | None = None
        self._setting: Setting | None = None
        self._labels: Labels | None = None
        self._tracks: Tracks | None = None
        self._visited: set[int] = set()
        ui.browserSelector.setMRMLScene(slicer.mrmlScene)
        ui.browserSelector.currentNodeIDChanged.connect(self.on_selector)
        ui.videoButton.clicked.connect(self._on_video)
        ui.labelButton.clicked.connect(self._on_label)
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
        try:
            states = sequences.count_states(video) if video else {}
            counts = ", ".join(f"{number} {state}" for state, number in states.items()) or "no points"
            text = f"Frame {video.index + 1:,} of {video.count:,}: {counts}." if video else "Load or choose a sequence."
        except InputError as error:
            states, text = {}, str(error)
        ui.statusLabel.setText(text)
        ui.busyRow.setVisible(not idle)
        ui.videoButton.setEnabled(idle)
        ui.labelButton.setEnabled(bool(video))
        ui.labelButton.setChecked(bool(video and video.point_list and markups.is_placing(video.point_list)))
        ui.trackButton.setEnabled(bool(video) and idle)
        ui.doubtButton.setEnabled(bool(video and video.result["doubtful"]))
        ui.unlabelButton.setEnabled("labelled" in states)
        ui.exportButton.setEnabled(bool(self._tracks and video == self._video) and idle)
        if idle and self._folder and not slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
            self.cleanup()

    def cleanup(self) -> None:
        self._stepper.stop()
        self._worker.stop()
        self._drop_frames()

    def _chosen(self) -> Video | None:
        return Video.of(self.ui.browserSelector.currentNode())

    def _drop_frames(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = self._stamp = self._video = self._tracks = None

    def _new_folder(self) -> Path:
        self._drop_frames()
        self._folder = Path(tempfile.mkdtemp(prefix="KneeLandmarks-frames-", dir=slicer.app.temporaryPath))
        return self._folder

    def _submit(self, task: Any, arguments: tuple[Any, ...], on_answer: Any) -> None:
        self.say("")
        self.ui.progressBar.setRange(0, 0)
        self._worker.submit(Request(task, arguments, on_answer, self.on_failure, self.on_progress))

    @guarded
    def _on_video(self, *_: object) -> None:
        if text := qt.QFileDialog.getOpenFileName(self.widget, "X-ray video", "", "All files (*)"):
            self._file = Path(text)
            self._decode()

    @guarded
    def _decode(self) -> None:
        if not self.panel.has_packages(self._decode, "" if (kind := image_format(self._file)) else "video"):
            return
        from KneeLandmarksLib.tracking import holds_video

        from ..background import tracking_tasks

        if kind != "DICOM" or not holds_video(self._file) or self.panel.has_packages(self._decode, "video"):
            self._submit(tracking_tasks.decode, (self._file, self._new_folder()), self._on_decoded)

    @guarded
    def _on_decoded(self, saved: SavedFrames) -> None:
        self._loading = slicer.vtkMRMLSequenceBrowserNode()
        self._stepper.start(sequences.add_video(saved, self._loading), self._on_loaded)

    @guarded
    def _on_loaded(self) -> None:
        browser, self._loading = self._loading, None
        self.ui.browserSelector.setCurrentNode(browser)
        slicer.modules.sequences.showSequenceBrowser(browser)
        if video := Video.of(browser):
            self._stamp = video.stamp
            views.show(video.shown)

    @guarded
    def _on_label(self, *_: object) -> None:
        if not (video := self._chosen()):
            return
        if video.point_list and markups.is_placing(video.point_list):
            markups.stop_placing()
        else:
            video.browser.SetPlaybackActive(False)
            if video.shown != self.panel.plane:
                views.show(video.shown)
            markups.start_placing(sequences.prepare_labelling(video), persistent=True)

    @guarded
    def _on_unlabel(self, *_: object) -> None:
        if video := self._chosen():
            sequences.forget_labels(video)

    @guarded
    def _on_track(self, *_: object) -> None:
        if not ((video := self._chosen()) and self.panel.has_packages(self._on_track)):
            return
        from KneeLandmarksLib.tracking import read_skeleton

        from ..background.tracking_tasks import Setting

        markups.stop_placing()
        bones, (labels, knees) = path_of(self.ui.bonesPath), sequences.read_labels(video)
        skeleton = read_skeleton(bones) if bones and not knees else None
        is_saved = self._folder is not None and self._stamp == video.stamp
        frames = sequences.describe_frames(video, self._folder if is_saved and self._folder else self._new_folder())
        self._video, self._labels, self._tracks = video, labels, None
        self._setting = Setting(frames, skeleton, knees, self.logic.model_folder)
        if is_saved:
            self._on_saved()
        else:
            self._stepper.start(sequences.save_frames(video, frames), self._on_saved)

    @guarded
    def _on_saved(self) -> None:
        from ..background import tracking_tasks

        if self._video:
            self._stamp = self._video.stamp
            self._submit(tracking_tasks.track, (self._setting, self._labels), self._on_tracked)

    @guarded
    def _on_tracked(self, tracks: Tracks) -> None:
        if self._video and self._setting:
            self._tracks, self._visited = tracks, set()
            self._stepper.start(sequences.show_tracks(self._video, tracks, knees=self._setting.knees), self._on_drawn)

    @guarded
    def _on_drawn(self) -> None:
        if tracks := self._tracks:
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


def _same(first: Labels | None, second: Labels | None) -> bool:
    if first is None or second is None:
        return first is second
    return (
        first.names == second.names
        and first.frames.keys() == second.frames.keys()
        and not any(markups.moved(points[0], second.frames[index][0]).any() for index, points in first.frames.items())
    )
