"""The sections, and the image that they are about."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from KneeLandmarksLib.frontend import Record

from ..background.process import await_stopped
from ..background.worker import Worker
from ..logic import KneeLandmarksLogic
from ..scene import knees, planes, views
from ..scene.planes import Plane
from ..scene.watcher import scene_watcher
from .batch import BatchSection
from .detect import DetectSection
from .export import ExportSection
from .keys import Keys
from .labelling import LabellingSection
from .measurements import MeasurementsSection
from .notices import Notices
from .options import OptionsSection
from .own_measurements import OwnMeasurementsSection
from .reading import ReadingSection
from .review import ReviewSection
from .section import Section
from .setup import SetupSection
from .study import StudySection
from .tracking import TrackingSection
from .training import TrainingSection


class Panel:
    """`plane` is the chosen picture and `record` its knees, as of the last `refresh`."""

    def __init__(self, layout: Any) -> None:
        self.logic = KneeLandmarksLogic()
        self.worker = Worker()
        self.keys = Keys(layout.parentWidget())
        self.plane: Plane | None = None
        self.record = Record()
        self._sections: list[Section] = []
        self._refreshing = self._blinded = False
        self.notices = Notices()
        layout.addWidget(self.notices.widget)
        self.setup = SetupSection(self)
        self.detect = DetectSection(self)
        self.measurements = MeasurementsSection(self, self.detect.show_doubt)
        self.own_measurements = OwnMeasurementsSection(self)
        self.options = OptionsSection(self, self.detect)
        self.export = ExportSection(self)
        self.review = ReviewSection(self, self.detect)
        self.batch = BatchSection(self, self.review)
        self.reading = ReadingSection(self, self.review)
        self.study = StudySection(self, self.review, self.reading)
        self.labelling = LabellingSection(self)
        self.training = TrainingSection(self, self.labelling, self.detect)
        self.tracking = TrackingSection(self)
        self._sections = [
            *(self.setup, self.detect, self.measurements, self.own_measurements, self.options),
            *(self.export, self.batch, self.study, self.review, self.reading),
            *(self.labelling, self.training, self.tracking),
        ]
        for section in self._sections:
            layout.addWidget(section.widget)
        layout.addStretch(1)
        scene_watcher().listeners.append(self.refresh)
        self.refresh()

    @property
    def reviewing(self) -> bool:
        """Whether the chosen picture belongs to the results folder that is under review."""
        return self.plane is not None and self.plane == self.review.plane

    @property
    def awaiting_image(self) -> bool:
        """Whether a review has moved on, and its next image is still to come."""
        return self.reviewing and self.review.loading

    @property
    def blinded(self) -> bool:
        """Whether a reader is at work who must not see the model's grades."""
        return self._blinded

    def has_packages(self, then: Callable[[], None], extra: str = "") -> bool:
        """True if the Python packages are there. Otherwise offer to install them, and call `then` afterwards."""
        return self.setup.is_ready(then, extra)

    def refresh(self) -> None:
        """Bring every section up to date with the scene."""
        if self._refreshing or not self._sections:
            return
        self._refreshing = True
        try:
            if self._blinded != self.reading.blinded:
                self._blinded = self.reading.blinded
                for section in self._sections:
                    section.widget.setVisible(section is self.reading or not self._blinded)
            if self._blinded:
                self.reading.refresh()
                return
            volume = self.detect.chosen_volume()
            self.plane = views.shown_plane(volume) if planes.has_pixels(volume) else None
            self.record = knees.stored_record(self.plane) if self.plane else Record()
            for section in self._sections:
                section.refresh()
        finally:
            self._refreshing = False
            self.keys.refresh()

    def cleanup(self) -> None:
        """Save what is unsaved, and end every child process."""
        sections, self._sections = self._sections, []
        if sections:
            scene_watcher().listeners.remove(self.refresh)
        self.worker.stop()
        self.keys.remove()
        self.notices.stop()
        for section in sections:
            section.cleanup()
        await_stopped()
