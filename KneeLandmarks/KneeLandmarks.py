"""The classes that Slicer looks for. Slicer imports this file at every start, so the rest is imported on first use."""

from __future__ import annotations

import sys
from typing import Any

import slicer
from KneeLandmarksSlicer import KNEE_ATTRIBUTE
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class KneeLandmarks(ScriptedLoadableModule):
    """The module's entry in Slicer's list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Knee Landmarks"
        parent.categories = ["Quantification"]
        parent.dependencies = ["Markups", "Sequences"]
        parent.contributors = ["The KneeLandmarks contributors"]
        parent.helpText = (
            "Under <b>Film</b>, choose a frontal knee radiograph and press <b>Detect</b>. Drag any landmark or joint "
            "margin to correct it, and the measurements follow. <b>Cohort</b> runs many films, <b>Reading</b> steps "
            "through the results, <b>Training</b> teaches a model your own points, and <b>Tracking</b> follows points "
            "through X-ray video. For research use only."
        )
        parent.acknowledgementText = (
            "The 16 landmarks are those of KNEEL (Tiulpin, Melekhov and Saarakkala, 2019). The model's data and "
            "terms are listed in KneeLandmarksLib/bundled/model/TERMS.md."
        )
        slicer.app.startupCompleted.connect(self._await_scenes)

    def _await_scenes(self, *_: object) -> None:
        slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.EndImportEvent, self._revive_knees)
        self._revive_knees()

    def _revive_knees(self, *_: object) -> None:
        """The knees of a saved scene follow edits even if the panel is never opened."""
        if any(node.GetAttribute(KNEE_ATTRIBUTE) for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")):
            from KneeLandmarksSlicer.scene.watcher import scene_watcher

            scene_watcher().schedule()


class KneeLandmarksWidget(ScriptedLoadableModuleWidget):
    """Holds the panel."""

    def setup(self) -> None:
        from KneeLandmarksSlicer.panel.panel import Panel

        super().setup()
        self.panel = Panel(self.layout)
        self.logic = self.panel.logic

    def cleanup(self) -> None:
        self.panel.cleanup()

    def onReload(self) -> None:
        """Slicer reloads only this file, so forget the package too."""
        from KneeLandmarksSlicer.scene.watcher import scene_watcher

        self.cleanup()
        scene_watcher().stop()
        for name in [name for name in sys.modules if name.partition(".")[0] == "KneeLandmarksSlicer"]:
            del sys.modules[name]
        super().onReload()


class KneeLandmarksTest(ScriptedLoadableModuleTest):
    """What "Reload and Test" runs."""

    def runTest(self) -> None:
        self.test_sample()

    def test_sample(self) -> None:
        from KneeLandmarksSlicer.self_test import check_sample

        check_sample(self)
        self.delayDisplay("Knee Landmarks works")


def __getattr__(name: str) -> Any:
    if name != "KneeLandmarksLogic":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from KneeLandmarksSlicer.logic import KneeLandmarksLogic

    return KneeLandmarksLogic
