"""The fields of a form for the options that a results folder remembers from one run to the next."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import qt

from KneeLandmarksLib.frontend import DATABASE_FILE, OPTIONS, InputError, remembered_options


class Field(NamedTuple):
    """`read` gives a field's value, or None while it is empty. `write` takes a folder's value, or what `read` gave."""

    read: Callable[[], Any]
    write: Callable[[Any], None]


class FolderOptions:
    """Shows a folder's options in the form, so that a run changes only what the user changes.

    `fields` are by the library's keywords. `model_box` is the question whether the folder is to change its model.
    """

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._about: tuple[Path | None, Path | None] | None = None
        # The folder's options in the fields' form, and what the fields held when they were last filled.
        self._kept: dict[str, Any] = dict.fromkeys(fields)
        self._filled: dict[str, Any] = dict.fromkeys(fields)
        # What the user last typed in each field, and the fields in which that was since the last finished run.
        self._typed: dict[str, Any] = {}
        self._unused: set[str] = set()
        self._has_results = False
        self._model: Path | str | None = None
        self.model_box = qt.QCheckBox()
        self.model_box.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)

    def refresh(self, folder: Path | None, key: Path | None, chosen_model: Path | None) -> None:
        """Fill the fields if this is another folder. A new one gets what the user last typed."""
        if (folder, key) != self._about:
            self._about = folder, key
            self._fill(self._read_folder(folder, key))
        old, new = (_model_name(model) for model in (self._model, chosen_model))
        self.model_box.setText(f"Change its model to {new}")
        self.model_box.setToolTip(f"These results were made with {old}, and keep it unless you tick this.")
        self.model_box.setVisible(self._differs(chosen_model))

    def after_run(self, *, finished: bool) -> None:
        """Have the next `refresh` read the folder again."""
        self._note_typing()
        self._about, self._unused = None, set() if finished else self._unused

    def words(self, without: Collection[str] = ()) -> list[str]:
        """The command's arguments for the fields that differ from the folder, but for those named in `without`."""
        words = []
        for keyword, field in self._fields.items():
            if (value := field.read()) == self._kept[keyword] or keyword in without:
                continue
            option = OPTIONS[keyword]
            if value is None or value is True:
                words.append(f"--{option}" if value else f"--forget={option}")
            elif keyword == "carry":
                words += [f"--{option}={column}" for column in value]
            elif keyword == "spacing_mm" and isinstance(value, list):
                words.append(f"--{option}={value[0]}x{value[1]}")
            else:
                words.append(f"--{option}={','.join(value) if isinstance(value, list) else value}")
        return words

    def uses(self, chosen_model: Path | None) -> bool:
        """Whether the run is to use the model that is chosen in the panel, and not the folder's own."""
        return not self._differs(chosen_model) or bool(self.model_box.checked)

    def model_words(self, chosen_model: Path | None) -> list[str]:
        """The command's arguments for the model."""
        if not self.uses(chosen_model):
            return []
        return [f"--model={chosen_model}"] if chosen_model else ["--forget=model"] * bool(self._model)

    def _differs(self, chosen_model: Path | None) -> bool:
        folders = (model.resolve() if isinstance(model, Path) else model for model in (self._model, chosen_model))
        return self._has_results and len(set(folders)) > 1

    def _read_folder(self, folder: Path | None, key: Path | None) -> Mapping[str, Any]:
        try:
            self._has_results = folder is not None and (folder / DATABASE_FILE).is_file()
            return remembered_options(folder, key) if folder and self._has_results else {}
        except (InputError, OSError, ModuleNotFoundError):
            # The fields stay empty, which changes no option, and the run itself says what is wrong.
            return {}

    def _note_typing(self) -> None:
        for keyword, field in self._fields.items():
            if (value := field.read()) != self._filled[keyword]:
                self._typed[keyword] = self._filled[keyword] = value
                self._unused.add(keyword)

    def _fill(self, remembered: Mapping[str, Any]) -> None:
        self._note_typing()
        self._model = remembered.get("model")
        self.model_box.setChecked(False)
        for keyword, field in self._fields.items():
            field.write(remembered.get(keyword))
            self._kept[keyword] = field.read()
            if self._typed.get(keyword) is not None and (keyword in self._unused or not self._has_results):
                field.write(self._typed[keyword])
            self._filled[keyword] = field.read()


def entry_field(values: dict[str, Any], keyword: str) -> Field:
    """An entry of the values that another section's controls show."""
    return Field(lambda: values[keyword], lambda value: values.update({keyword: value or None}))


def list_field(edit: Any) -> Field:
    """A line of text with commas between its items."""

    def read() -> list[str] | None:
        return [item.strip() for item in edit.text.split(",") if item.strip()] or None

    def write(items: Sequence[str | float] | None) -> None:
        edit.setText(", ".join(item if isinstance(item, str) else f"{item:g}" for item in items or ()))

    return Field(read, write)


def switch_field(box: Any) -> Field:
    """A check box."""
    return Field(lambda: box.checked or None, lambda value: box.setChecked(bool(value)))


def _model_name(model: Path | str | None) -> str:
    return model.name if isinstance(model, Path) else model or "the bundled model"
