"""What all sections share: their form, their message line, and slots that cannot leave the panel stuck."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import ctk
import slicer

from KneeLandmarksLib.frontend import InputError, Limb, Record

from .. import MODULE_FOLDER
from ..background.process import Event
from ..background.worker import Worker
from ..logic import KneeLandmarksLogic
from ..scene.planes import Plane
from ..scene.watcher import scene_watcher
from .keys import Keys

# Legible on Slicer's light and dark themes.
GOOD, DOUBTFUL, BAD = "#2e9150", "#c77700", "#d9453d"


class PanelState(Protocol):
    """What every section may use of the panel. A section that needs another section is given it when it is made."""

    logic: KneeLandmarksLogic
    worker: Worker
    keys: Keys
    plane: Plane | None
    record: Record

    @property
    def reviewing(self) -> bool:
        """Whether the chosen picture belongs to the results folder that is under review."""

    @property
    def awaiting_image(self) -> bool:
        """Whether a review has moved on, and its next image is still to come."""

    @property
    def blinded(self) -> bool:
        """Whether a reader is at work who must not see the model's grades."""

    def has_packages(self, then: Callable[[], None], extra: str = "") -> bool:
        """True if the Python packages are there. Otherwise offer to install them, and call `then` afterwards."""

    def shows(self, widget: Any) -> bool:
        """Whether the page that holds a section's widget is in front."""

    def refresh(self) -> None:
        """Bring every section up to date with the scene."""


def guarded(method: Callable[..., None]) -> Callable[..., None]:
    """Make a section's method a slot: a failure shows under the section, and the panel is refreshed either way."""

    @functools.wraps(method)
    def slot(self: Section, *arguments: object) -> None:
        try:
            method(self, *arguments)
        except (InputError, OSError) as error:
            self.fail(str(error))
        except ModuleNotFoundError as error:
            self.fail(f"The package {error.name} is missing. Press Install.")
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}. The Python console has the details.")
            raise
        finally:
            self.panel.refresh()

    return slot


class Section:
    """One part of the panel. `refresh` makes its widgets show the present state; nothing else enables them."""

    form = ""

    def __init__(self, panel: PanelState) -> None:
        self.panel, self.logic = panel, panel.logic
        self.widget = slicer.util.loadUI(str(MODULE_FOLDER / "Resources" / "UI" / f"{self.form}.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.say("")

    def refresh(self) -> None:
        """Called after every action, and every change to the scene."""

    def cleanup(self) -> None:
        """Stop timers, observers and child processes."""

    def say(self, text: str, colour: str = "") -> None:
        """Show a message under the section, or none."""
        show_text(self.ui.messageLabel, text, colour)

    def fail(self, text: str) -> None:
        """Show what went wrong."""
        self.say(text, BAD)

    @guarded
    def on_failure(self, message: str) -> None:
        """A request failed."""
        self.fail(message)

    def on_option(self, *_: object) -> None:
        """A field of the form has changed."""
        self.panel.refresh()

    def on_selector(self, *_: object) -> None:
        """A node selector changed. It may be in the middle of a change to the scene, so the refresh waits."""
        scene_watcher().schedule()

    def on_progress(self, event: Event) -> None:
        """Move the section's progress bar."""
        bar = self.ui.progressBar
        bar.setRange(0, event["total"])
        bar.setValue(event["done"])
        bar.setFormat(f"{event['description']}: %v of %m")


class KneeSection(Section):
    """A section whose buttons act on the knee that `selected` gives."""

    def __init__(self, panel: PanelState, selected: Callable[[], Limb | None]) -> None:
        super().__init__(panel)
        self._selected = selected

    def _target(self) -> tuple[Plane, Limb]:
        plane, limb = self.panel.plane, self._selected()
        if not (plane and limb):
            raise InputError("Select a knee first.")
        self.say("")
        return plane, limb


def show_text(label: Any, text: str, colour: str = "") -> None:
    """Set a label, which takes no room while it is empty."""
    label.setText(text)
    label.setVisible(bool(text))
    if label.styleSheet != (style := f"color: {colour}" if colour else ""):
        label.setStyleSheet(style)


def fill_box(box: Any, texts: Sequence[str], index: int) -> None:
    """Touch a list only if it differs, so that it stays open while the panel refreshes."""
    if [box.itemText(row) for row in range(box.count)] != list(texts):
        box.clear()
        box.addItems(list(texts))
    if box.currentIndex != index:
        box.setCurrentIndex(index)


def choose_folders(*edits: Any) -> None:
    """Make path fields browse for a folder."""
    for edit in edits:
        edit.filters = ctk.ctkPathLineEdit.Dirs


def choose_new_or_existing_file(edit: Any) -> None:
    """Make a path field browse for a file that a command makes at first, and adds to later."""
    edit.filters = ctk.ctkPathLineEdit.Files | ctk.ctkPathLineEdit.Writable
    edit.options = ctk.ctkPathLineEdit.DontConfirmOverwrite


def on_path_changed(edit: Any, slot: Callable[..., None]) -> None:
    """Call `slot` when a path field changes. CTK reports an emptied field only as input that is no longer valid."""
    edit.currentPathChanged.connect(slot)
    edit.validInputChanged.connect(slot)


def path_of(edit: Any) -> Path | None:
    """A path field's absolute path. Windows' "Copy as path" adds quotes."""
    text = edit.currentPath.strip().strip('"')
    return Path(text).expanduser().absolute() if text else None


def count(number: int, noun: str) -> str:
    """Such as "1 knee" or "2 knees"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
