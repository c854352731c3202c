"""What an export has written of each film, so that it can be resumed and never destroys a file that is not its own.

`Outputs` rewrites its whole list for each file, which does for a few tables. This list is only appended to.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ..core.errors import InputError
from ..files import atomic
from ..files.outputs import Outputs, file_digest
from .exporter import Made


@dataclass(frozen=True)
class Entry:
    """One film's export. `state` tells all that it was made from, and `digests` has each file's."""

    film: str
    state: str
    digests: dict[str, str] = field(default_factory=dict)
    notes: Any = None
    left_out: dict[int, str] = field(default_factory=dict)


class Journal:
    """The entries of one kind of export in a folder. An entry is written before its files, which may so be missing."""

    def __init__(self, outputs: Outputs, kind: str, *, private: bool) -> None:
        self._outputs, self._folder, self._private = outputs, outputs.folder, private
        self._path = self._folder / f".{kind}.jsonl"
        self.entries: dict[str, Entry] = {}
        # Every digest that we have given a file.
        self._ours: dict[str, set[str]] = defaultdict(set)
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with suppress(msgspec.MsgspecError):  # A kill cut the line short.
                self._take(msgspec.json.decode(line, type=Entry))

    def is_done(self, film: str, state: str) -> bool:
        """Whether a film was exported in this state, and its files are as they were written."""
        if (entry := self.entries.get(film)) is None or entry.state != state:
            return False
        return all(file_digest(self._folder / name) == digest for name, digest in entry.digests.items())

    def put(self, film: str, state: str, made: Made) -> None:
        """Write a film's files. Raises `InputError`, and writes none, if one would replace somebody else's."""
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in made.files.items()}
        for name, digest in digests.items():
            if name not in self._ours and file_digest(self._folder / name) not in ("", digest):
                raise InputError(f"The folder has a {name} of its own, which would be lost.")
        for name in digests.keys() & self._ours.keys():
            self._keep_if_edited(name)
        line = msgspec.json.encode(Entry(film, state, digests, made.notes, dict(made.left_out)))
        with self._path.open("ab") as file:
            file.write(b"\n" + line)
        self._take(msgspec.json.decode(line, type=Entry))
        for name, content in made.files.items():
            with atomic.replacing(self._folder / name, durable=False, private=self._private) as partial:
                partial.write_bytes(content)

    def keep_only(self, films: Collection[str]) -> None:
        """Remove all files but those of these films' last entries, as of a knee that has since been rejected."""
        self.entries = {film: entry for film, entry in self.entries.items() if film in films}
        for name in self._ours.keys() - {name for entry in self.entries.values() for name in entry.digests}:
            self._keep_if_edited(name)
            (self._folder / name).unlink(missing_ok=True)
        with atomic.replacing(self._path, private=self._private) as partial:
            partial.write_bytes(b"\n".join(map(msgspec.json.encode, self.entries.values())))

    def _take(self, entry: Entry) -> None:
        self.entries[entry.film] = entry
        for name, digest in entry.digests.items():
            self._ours[name].add(digest)

    def _keep_if_edited(self, name: str) -> None:
        file = self._folder / name
        if file_digest(file) not in ("", *self._ours[name]):
            kept = file.rename(self._outputs.aside(file.name))
            self._outputs.notices.append(f"{name} was edited. The edited file is now {kept}.")
