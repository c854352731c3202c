"""The list of models in the Detect section, which appears with the first model that the panel trains."""

from __future__ import annotations

import json
from pathlib import Path

import qt

from KneeLandmarksLib.training import watching

from .section import PanelState, fill_box

_SETTING = "KneeLandmarks/TrainedModels"
_MOST_MODELS = 20


class TrainedModels:
    """A new model is only offered: a first, rough one must not take the place of a good one unasked."""

    def __init__(self, panel: PanelState) -> None:
        self._panel = panel
        self._folders = [folder for folder in _remembered() if watching.state_of(folder) == "finished"]
        self._listed: list[Path | None] = []
        self.row, self.box = qt.QWidget(), qt.QComboBox()
        self.box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.box.activated.connect(self._on_choice)
        self._label, self._layout = qt.QLabel("Model:"), qt.QHBoxLayout(self.row)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._label)
        self._layout.addWidget(self.box, 1)

    def add(self, folder: Path) -> None:
        """List a model, also after Slicer restarts."""
        self._folders.insert(0, folder)
        folders = list(dict.fromkeys([folder, *_remembered()]))[:_MOST_MODELS]
        qt.QSettings().setValue(_SETTING, json.dumps([str(each) for each in folders]))

    def refresh(self) -> None:
        """Show the model that Detect uses."""
        chosen = self._panel.logic.model_folder
        self._listed = list(dict.fromkeys([None, *self._folders, chosen]))
        names = [f"{folder.name} ({folder.parent})" if folder else "The bundled knee model" for folder in self._listed]
        fill_box(self.box, names, self._listed.index(chosen))
        self.row.setVisible(len(self._listed) > 1)

    def _on_choice(self, *_: object) -> None:
        self._panel.logic.model_folder = self._listed[self.box.currentIndex]
        self._panel.refresh()


def _remembered() -> list[Path]:
    return [Path(text) for text in json.loads(qt.QSettings().value(_SETTING) or "[]")]
