"""The database of a results folder. It is the record; tables, markups and pictures are made from it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.radiograph import Side
from .film import FilmResult, Verdict
from .records import entry_from_record, entry_to_record, film_from_record, film_to_record

FORMAT_VERSION = 1

# A film's `record` is NULL until it has a result. The columns of `knees` repeat its record, so that a list is quick.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS films (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, place TEXT NOT NULL, manifest TEXT NOT NULL,
    signature TEXT NOT NULL DEFAULT '', current INTEGER NOT NULL DEFAULT 0,
    markups TEXT NOT NULL DEFAULT '{{}}', record TEXT
);
CREATE TABLE IF NOT EXISTS knees (
    film INTEGER NOT NULL, id INTEGER NOT NULL, number INTEGER NOT NULL, shown INTEGER NOT NULL, side TEXT,
    status TEXT NOT NULL, reasons TEXT NOT NULL, doubt REAL, automatic_status TEXT NOT NULL,
    verdict TEXT NOT NULL, edited INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (film, id)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Listing:
    """An image that a run was given.

    `name` is the stem of its output files. `place` is its (relative, absolute) path, which an anonymous folder
    leaves empty. `signature` identifies the file and options behind its result, and is empty after an error.
    A film is `current` once it has a result, and until a run finds that result out of date.
    """

    id: int
    name: str
    place: tuple[str, str]
    manifest: Mapping[str, str]
    signature: str = ""
    current: bool = False


@dataclass(frozen=True)
class Item:
    """A knee as one line of a list. `key` identifies it for good; `name` and `number` are what a person reads."""

    key: tuple[int, int]
    name: str
    number: int
    side: Side | None
    status: str
    reasons: tuple[str, ...]
    doubt: float
    automatic_status: str
    verdict: Verdict
    edited: bool


class Store:
    """One SQLite file, in its default journal mode, which also works on network drives."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                self._db.executescript(_SCHEMA)
        if version > FORMAT_VERSION:
            self.close()
            raise InputError(f"{path.parent} has results format {version}; it needs a newer KneeLandmarks.")

    def close(self) -> None:
        """Release the file."""
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the changes of a block all at once, or not at all."""
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def setting(self, name: str, default: Any = None) -> Any:
        """A JSON value that belongs to the whole folder."""
        rows = self._run("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: Any) -> None:
        """Change a setting."""
        self._run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def listings(self, film_id: int | None = None) -> list[Listing]:
        """Every image, or only one."""
        query = "SELECT id, name, place, manifest, signature, current FROM films"
        rows = self._run(query) if film_id is None else self._run(f"{query} WHERE id = ?", film_id)
        return [
            Listing(id_, name, tuple(json.loads(place)), json.loads(manifest), signature, bool(current))
            for id_, name, place, manifest, signature, current in rows
        ]

    def put_listings(self, listings: Iterable[Listing]) -> None:
        """Add images, or change what is known about them. Their results stay."""
        for item in listings:
            self._run(
                "INSERT INTO films (id, name, place, manifest, signature, current) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
                "ON CONFLICT (id) DO UPDATE SET place = ?3, manifest = ?4, signature = ?5, current = ?6",
                *(item.id, item.name, json.dumps(item.place), json.dumps(item.manifest), item.signature, item.current),
            )
            self._count_change()

    def film(self, film_id: int) -> FilmResult | None:
        """An image's result, if it has one."""
        rows = self._run("SELECT record FROM films WHERE id = ? AND record IS NOT NULL", film_id)
        if not rows:
            return None
        knees = self._run("SELECT record FROM knees WHERE film = ? ORDER BY number", film_id)
        return film_from_record(json.loads(rows[0][0]), tuple(entry_from_record(json.loads(text)) for (text,) in knees))

    def put_film(self, film_id: int, film: FilmResult) -> None:
        """Replace an image's result."""
        self._run("UPDATE films SET record = ? WHERE id = ?", json.dumps(film_to_record(film)), film_id)
        self._run("DELETE FROM knees WHERE film = ?", film_id)
        for number, entry in enumerate(film.entries, 1):
            knee = entry.knee
            self._run(
                "INSERT INTO knees VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(film_id, entry.id, number, not film.error, knee.side, entry.status, " ".join(knee.reasons)),
                *(float(knee.doubt), entry.automatic.status if entry.automatic else "", entry.verdict),
                *(bool(entry.edits), json.dumps(entry_to_record(entry), separators=(",", ":"))),
            )
        self._count_change()

    def markups_state(self, film_id: int) -> dict[str, str]:
        """The digests by which an image's markups file is recognised."""
        return json.loads(self._run("SELECT markups FROM films WHERE id = ?", film_id)[0][0])

    def put_markups_state(self, film_id: int, state: Mapping[str, str]) -> None:
        """Replace those digests."""
        self._run("UPDATE films SET markups = ? WHERE id = ?", json.dumps(state), film_id)

    def items(self, *, outdated_too: bool = False) -> list[Item]:
        """The knees of the current results, without reading their points."""
        rows = self._run(
            "SELECT film, knees.id, name, number, side, status, reasons, doubt, automatic_status, verdict, edited "
            "FROM knees JOIN films ON film = films.id WHERE shown AND (current OR ?)",
            outdated_too,
        )
        return [
            Item(
                (film, id_), name, number, side, status, tuple(reasons.split()), doubt or 0.0, was, verdict, edited > 0
            )
            for film, id_, name, number, side, status, reasons, doubt, was, verdict, edited in rows
        ]

    def _count_change(self) -> None:
        self.set("revision", self.setting("revision", 0) + 1)

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._errors():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use {self._path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            raise InputError(f"{self._path} is damaged ({error}). Restore it, or use another folder.") from error
