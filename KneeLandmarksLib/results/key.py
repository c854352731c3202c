"""The key of a study or an anonymous folder: the one file that links its codes to paths, patients and dates.

It is a table with a row for each file, and lies outside the folder. One key may serve several folders.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import msgspec

from ..core.errors import InputError
from ..files import atomic
from ..files.cells import resolve_path
from ..files.ids import Patient
from ..files.result_names import KEY_FILE, default_key
from ..files.tables import Table, read_table, write_table
from ..study.identifiers import Identifiers
from ..study.pseudonyms import Codes, is_person_id
from ..study.source import Source
from . import places

FORMAT_VERSION = 3
# Only the paths and `record` are read back, because a spreadsheet that saves the key rewrites ids and dates.
_COLUMNS = ("image", "path", "absolute_path", "subject", "patient_id", "issuer", "name", "birth_date", "date", "record")


@dataclass
class _Notes:
    """What holds for the whole key. Every row's record repeats it, so that it outlasts the deletion of any rows.

    `id` tells this key from another with the same codes. `last_numbers` are those of the `Codes` given out so far, and
    `models` has the folder of each user's model, by its identity.
    """

    format_version: int = 2
    id: str = ""
    last_numbers: dict[str, int] = field(default_factory=dict)
    models: dict[str, places.Place] = field(default_factory=dict)


@dataclass
class _Content:
    sources: dict[str, Source] = field(default_factory=dict)
    places: dict[str, places.Place] = field(default_factory=dict)
    key: _Notes = field(default_factory=_Notes)


class Key:
    """The key at `path`, for the results in `folder`. It is read when first needed, and is empty without a file."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self._folder = path, folder

    @property
    def sources(self) -> dict[str, Source]:
        """The truth behind each code. `write` stores changes to it."""
        return self._content.sources

    @property
    def places(self) -> dict[str, places.Place]:
        """Where the file of each code was last seen."""
        return self._content.places

    @property
    def notes(self) -> _Notes:
        """What holds for the whole key."""
        return self._content.key

    @cached_property
    def codes(self) -> Codes:
        """Gives out codes that this key has never given."""
        used = (code for source in self.sources.values() for code in (source.code, source.subject))
        return Codes(used, self.notes.last_numbers)

    def identifiers(self) -> Identifiers:
        """The names and ids of its patients. Where no header was read, the files' and folders' names stand in."""
        paths = [Path(each.path).with_suffix("") for each in self.sources.values() if each.path and not each.sample]
        common = set.intersection(*(set(path.parent.parts) for path in paths)) if paths else set()
        names = [part for path in paths for part in path.parts if part not in common]
        return Identifiers([*names, *(text for source in self.sources.values() for text in source.identifiers)])

    def require(self) -> None:
        """Raise if the file is not there."""
        if not self.path.is_file():
            raise InputError(
                f"The images of {self._folder} cannot be found without its key, and {self.path} is missing. "
                "Put it there, or name it with --key."
            )

    def look_again(self) -> None:
        """Read the file anew when it is next needed."""
        for name in ("_content", "codes"):
            self.__dict__.pop(name, None)

    def write(self) -> None:
        """Write the file, for its owner's eyes only where the system can ensure that."""
        identity = self.notes.id or secrets.token_hex(8)
        self._content.key = _Notes(FORMAT_VERSION, identity, self.codes.last_numbers, self.notes.models)
        try:
            with atomic.replacing(self.path, private=True) as partial:
                write_table(partial, _COLUMNS, self._rows())
        except OSError as error:
            cause = error.strerror or error
            raise OSError(
                f"Cannot write the key {self.path}: {cause}. Another place can be named with --key."
            ) from None

    def _rows(self) -> Iterator[tuple[object, ...]]:
        for code, source in self.sources.items():
            patient = source.as_written or Patient()
            # A path that is not valid Unicode cannot be JSON. Such a file is known again by its picture.
            plain = msgspec.to_builtins(source) | {"path": source.path.encode(errors="replace").decode()}
            yield (
                *(code, *self.places.get(code, ("", "")), source.subject),
                *(patient.id, patient.issuer, patient.name, patient.birth_date, source.taken),
                msgspec.json.encode(plain | {"key": self.notes}).decode(),
            )

    @cached_property
    def _content(self) -> _Content:
        """Any file that is no key is refused, so that it is not overwritten."""
        if not os.path.lexists(self.path):
            return _Content()
        try:
            table = read_table(self.path, ["image", "path"], ["absolute_path", "record", "kind", "value"])
            if "record" in table.columns:
                content = _from_records(table)
            elif set(table.columns) <= {"image", "path", "absolute_path", "kind", "value"}:
                content = _from_anonymous_key(table)
            else:
                raise ValueError
        except (InputError, ValueError, msgspec.MsgspecError):
            raise InputError(
                f"{self.path} is not a key, or is damaged. Name the right one, or a new file, with --key."
            ) from None
        if content.key.format_version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format {content.key.format_version}; it needs a newer KneeLandmarks.")
        for row in (row for row in table if row["path"]):
            content.places[row["image"]] = row["path"], row.text("absolute_path") or row["path"]
        return content


def coded_paths(folder: Path) -> dict[Path, Path]:
    """The paths behind the codes in a folder's tables, as the readers of tables resolve both. Empty without a key."""
    for path in (folder / KEY_FILE, default_key(folder)):
        with suppress(InputError):
            if known := Key(path, folder).places:
                return {folder / code: resolve_path(relative, folder) for code, (relative, _) in known.items()}
    return {}


def _from_records(table: Table) -> _Content:
    records = [row["record"] for row in table]
    sources = (msgspec.json.decode(record, type=Source) for record in records)
    notes = msgspec.json.decode(records[0], type=_Content).key if records else _Notes()
    return _Content({source.code: source for source in sources}, key=notes)


def _from_anonymous_key(table: Table) -> _Content:
    """Formats 1 and 2 gave `--anonymous` a key of its own: a row for each image, each coded id and each day 0."""
    sources: dict[str, Source] = {}
    for row in sorted(table, key=lambda row: row.text("kind") == "day_zero"):
        code, kind, value = row["image"], row.text("kind"), row.text("value")
        if kind == "day_zero":
            source = sources.get(value) or Source(value or kind, subject=value)
            sources[source.code] = replace(source, day_zero=date.fromisoformat(code))
        elif kind and is_person_id(kind):
            sources[code] = Source(code, subject=code, patient=Patient(value), as_written=Patient(value))
        else:
            sources[code] = Source(code, row.text("absolute_path"), as_written=Patient(value))
    return _Content(sources)
