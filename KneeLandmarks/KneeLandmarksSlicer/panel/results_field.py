"""The results folder and its key, which the Cohort and Reading pages share."""

from __future__ import annotations

from pathlib import Path

import qt
import slicer

from KneeLandmarksLib.frontend import DATABASE_FILE

from .section import PanelState, Section, choose_folders, choose_new_or_existing_file, on_path_changed, path_of

_FOLDER_SETTING, _KEY_SETTING = "KneeLandmarks/ReadingFolder", "KneeLandmarks/ReadingKey"


class ResultsField(Section):
    """The key's row is folded away while it is empty. A key stays with the results that it was named for."""

    form = "Results"

    def __init__(self, panel: PanelState) -> None:
        super().__init__(panel)
        ui = self.ui
        choose_folders(ui.folderPath)
        choose_new_or_existing_file(ui.keyPath)
        ui.folderPath.setCurrentPath(str(slicer.util.settingsValue(_FOLDER_SETTING, "")))
        ui.keyPath.setCurrentPath(str(slicer.util.settingsValue(_KEY_SETTING, "")))
        self._last_folder, self._keys = self.folder, dict[Path, Path | None]()
        on_path_changed(ui.folderPath, self._on_folder)
        on_path_changed(ui.keyPath, self.on_option)
        ui.keyButton.clicked.connect(self.on_option)

    @property
    def folder(self) -> Path | None:
        """The results folder."""
        return path_of(self.ui.folderPath)

    @property
    def key(self) -> Path | None:
        """The folder's key, if the user has named one."""
        return path_of(self.ui.keyPath)

    @property
    def has_results(self) -> bool:
        """Whether a run has filled the folder."""
        return _has_results(self.folder)

    def key_words(self) -> list[str]:
        """A command's arguments for the key."""
        return [f"--key={self.key}"] * bool(self.key)

    def choose(self, folder: Path, key: Path | None = None) -> None:
        """Fill in a folder and, if it is given, its key."""
        if folder != self.folder:
            self.ui.folderPath.setCurrentPath(str(folder))
        if key:
            self.ui.keyPath.setCurrentPath(str(key))

    def remember(self) -> None:
        """Offer this folder again after Slicer restarts."""
        for setting, path in ((_FOLDER_SETTING, self.folder), (_KEY_SETTING, self.key)):
            qt.QSettings().setValue(setting, str(path or ""))

    def refresh(self) -> None:
        ui = self.ui
        ui.keyButton.setChecked(ui.keyButton.checked or bool(self.key))
        for widget in (ui.keyLabel, ui.keyPath):
            widget.setVisible(ui.keyButton.checked)

    def _on_folder(self, *_: object) -> None:
        left, self._last_folder = self._last_folder, self.folder
        if left != self.folder:
            key = self.key
            if left and _has_results(left):
                self._keys[left], key = key, None
            if (key := (self.folder and self._keys.get(self.folder)) or key) != self.key:
                self.ui.keyPath.setCurrentPath(str(key or ""))
        self.panel.refresh()


def _has_results(folder: Path | None) -> bool:
    return folder is not None and (folder / DATABASE_FILE).is_file()
