"""A page for each task, the sections on them, and the image that they are about."""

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
from .cohort import CohortSection
from .detect import DetectSection
from .export import ExportSection
from .folder_export import FolderExportSection
from .keys import Keys
from .labelling import LabellingSection
from .leg import LegSection
from .measurements import MeasurementsSection
from .notices import Notices
from .options import OptionsSection
from .own_measurements import OwnMeasurementsSection
from .reading import ReadingSection
from .reading_start import ReadingStartSection
from .results_field import ResultsField
from .review import ReviewSection
from .section import Section
from .setup import SetupSection
from .tabs import Tabs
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
        layout.addWidget(self.setup.widget)
        self.tabs = Tabs(self.refresh, nested=False)
        layout.addWidget(self.tabs.holder, 1)
        self.pages = {name: self.tabs.add(name) for name in ("Film", "Cohort", "Reading", "Training", "Tracking")}
        film, cohort, reading, training, tracking = self.pages.values()

        self.detect = DetectSection(self)
        self.measurements = MeasurementsSection(self, self.detect.show_doubt)
        self.own_measurements = OwnMeasurementsSection(self)
        self.options = OptionsSection(self, self.detect)
        self.export = ExportSection(self)
        self.leg = LegSection(self, self.detect.selected)
        self._film_tools = tools = Tabs(self.refresh)
        self._leg_page = tools.add("Leg", self.leg.widget)
        self._values_page = tools.add("Values", self.measurements.widget)
        self._correct_page = tools.add("Correct", self.detect.correcting.widget)
        self._options_page = tools.add("Options", self.options.widget)
        tools.add("Own", self.own_measurements.widget)
        tools.add("Export", self.export.widget)
        film.add(self.detect.widget)
        film.add(tools.holder, fills=True)

        self.results = ResultsField(self)
        self.review = ReviewSection(self, self.detect)
        self.reading = ReadingSection(self)
        self.reading_start = ReadingStartSection(self, self.results, self.review, self.reading, reading.choose)
        reading.add(self.reading_start.widget)
        reading.add(self.review.widget, fills=True)
        reading.add(self.reading.widget, fills=True)

        self.cohort = CohortSection(self, self.results, self.options, self.review, self.reading_start.review)
        self.folder_export = FolderExportSection(self, self.results)
        self.cohort.tabs.add("Export", self.folder_export.widget)
        cohort.add(self.cohort.widget, fills=True)

        self.labelling = LabellingSection(self)
        self.training = TrainingSection(self, self.labelling, self.detect)
        self._training_steps = steps = Tabs(self.refresh)
        steps.add("Label", self.labelling.widget)
        steps.add("Train", self.training.widget)
        training.add(steps.holder, fills=True)

        self.tracking = TrackingSection(self)
        tracking.add(self.tracking.widget)

        # The options come after the cohort, which fills them with a folder's.
        self._sections = [
            *(self.setup, self.detect, self.leg, self.measurements, self.own_measurements, self.export),
            *(self.results, self.cohort, self.options, self.folder_export),
            *(self.reading_start, self.review, self.reading),
            *(self.labelling, self.training, self.tracking),
        ]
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

    def shows(self, widget: Any) -> bool:
        """Whether the page that holds a section's widget is in front."""
        return bool(widget.parentWidget().isVisibleTo(self.tabs.widget))

    def refresh(self) -> None:
        """Bring every section up to date with the scene."""
        if self._refreshing or not self._sections:
            return
        self._refreshing = True
        try:
            self._blinded = self.reading.blinded
            self._arrange()
            if self._blinded:
                self.reading.refresh()
                return
            volume = self.detect.chosen_volume()
            self.plane = views.shown_plane(volume) if planes.has_pixels(volume) else None
            self.record = knees.stored_record(self.plane) if self.plane else Record()
            for section in self._sections:
                section.refresh()
                if section is self.leg:
                    for page in (self._leg_page, self.review.leg_page):
                        page.offer_first(self.leg.has_leg)
        finally:
            self._refreshing = False
            self.keys.refresh()

    def _arrange(self) -> None:
        """Move the controls that several pages share to the chosen one, and show the Reading page's present form."""
        on_cohort, on_reading = (self.pages[name].is_chosen for name in ("Cohort", "Reading"))
        in_review, at_work = on_reading and self.review.is_open, self.review.is_open or self._blinded
        self.pages["Reading" if on_reading else "Cohort"].take(self.results.widget)
        (self.cohort.options_page if on_cohort else self._options_page).take(self.options.widget)
        (self.review.correct_page if in_review else self._correct_page).take(self.detect.correcting.widget)
        (self.review.values_page if in_review else self._values_page).take(self.measurements.widget)
        (self.review.leg_page if in_review else self._leg_page).take(self.leg.widget)
        self.options.is_for_cohort = on_cohort
        self.results.widget.setVisible(not (on_reading and at_work))
        self.reading_start.widget.setVisible(not at_work)
        self.review.widget.setVisible(self.review.is_open)
        self.reading.widget.setVisible(self._blinded)
        # The other pages would name the films. Ctrl+Tab turns to any tab that is enabled.
        self.tabs.widget.tabBar().setVisible(not self._blinded)
        for index, name in enumerate(self.pages):
            self.tabs.widget.setTabEnabled(index, name == "Reading" or not self._blinded)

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
