"""The database of a results folder. It holds the records, from which tables, markups and pictures are made."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, LANDMARKS, Verdict
from ..core.knee import Knee, Reason
from ..core.options import ImageOptions
from ..core.radiograph import Side
from ..examinations.findings import awaiting_review, beyond_the_film, findings_of, reviewable
from ..examinations.grades import grades_of
from ..examinations.questions import is_needed
from ..record import codec
from ..record.record import Limb, Record, reader_key
from .locks import has_locks, lock

FORMAT_VERSION = 3
_NO_OPTIONS = ImageOptions()

PICTURE_INDEX = "CREATE INDEX IF NOT EXISTS pictures ON images (picture)"
# An image's `record` is NULL until it has a result; `picture`, `touched` and `items` repeat it, to be found quickly.
# `shelved` keeps people's work on a picture that no listed file holds any more, in case it comes back.
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE images (id INTEGER PRIMARY KEY, listing TEXT NOT NULL, current INTEGER NOT NULL, picture TEXT, "
    "touched INTEGER, items TEXT, markups TEXT NOT NULL DEFAULT '{}', record TEXT)",
    PICTURE_INDEX,
    "CREATE TABLE shelved (picture TEXT PRIMARY KEY, record TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@dataclass(frozen=True)
class Origin:
    """What a result was made from: the file as `places.stamp` saw it, the options, and the model and examination."""

    stamp: str
    options: ImageOptions
    software: str


@dataclass(frozen=True)
class Listing:
    """An image that a run was given. `name` is the stem of its output files.

    `place` is its (relative, absolute) path, which an anonymous folder leaves empty. `manifest` and `options` are what
    a manifest said of it, and `source` tells which manifest. `origin` is None without a result and after an error.
    `picture` is the identity of its pixels, and `fingerprint` helps to find its file after a move. `run_options` are
    those that runs gave for all their images, this one among them. An image is `current` once it has a result or an
    error, and until a run finds that out of date. A study's film is not while it is a `copy_of` another's picture.
    """

    id: int
    name: str
    place: tuple[str, str] = ("", "")
    manifest: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    options: ImageOptions = _NO_OPTIONS
    source: int = 0
    origin: Origin | None = None
    picture: str = ""
    fingerprint: str = ""
    current: bool = False
    run_options: ImageOptions | None = None
    lossy: bool = False
    copy_of: str = ""

    @property
    def all_options(self) -> ImageOptions:
        """The options to measure the image with: the manifest's, and the runs' where that is silent."""
        return self.options.before(self.run_options or _NO_OPTIONS)


@dataclass(frozen=True)
class Item:
    """A knee as one line of a list. `key` identifies it for good; `name` and `number` are what a person reads.

    `views` has the line as each independent reader sees it, and under "" as one does who has not begun. `doubted`
    are the findings that wait for review, of which `doubted_grades` are hidden from such a reader. Of the joint's
    findings, the checks have flagged those in `flagged_in_joint`, and those in `waiting_in_joint` have no verdict yet.
    A long leg whose film is `too_coarse` for widths is not queued for those.
    """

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
    disagreements: tuple[str, ...] = ()
    views: Mapping[str, Item] = field(default_factory=dict, compare=False)
    has_findings: bool = False
    doubted: tuple[str, ...] = ()
    doubted_grades: tuple[str, ...] = ()
    flagged_in_joint: tuple[str, ...] = ()
    waiting_in_joint: tuple[str, ...] = ()
    too_coarse: bool = False

    @property
    def questions(self) -> tuple[str, ...]:
        """All its findings that wait for a verdict. The knee is done once there is none."""
        return *self.waiting_in_joint, *self.doubted

    def limited_to(self, needed: Collection[str]) -> Item:
        """The line with only the doubts that matter to a study of these findings. A replaced joint always does."""
        if not needed:
            return self
        always = (LANDMARKS,) if Reason.REPLACED_JOINT in self.reasons else ()
        doubted, flagged, waiting = (
            tuple(name for name in names if is_needed(name, needed) or name in always)
            for names in (self.doubted, self.flagged_in_joint, self.waiting_in_joint)
        )
        status = "review" if flagged or self.verdict == "rejected" else "ok"
        return replace(self, status=status, doubted=doubted, flagged_in_joint=flagged, waiting_in_joint=waiting)

    @property
    def flagged(self) -> bool:
        """Whether the knee or one of its findings is in doubt."""
        return (self.status != "ok" and (self.verdict == "rejected" or not self.too_coarse)) or bool(self.doubted)

    def seen_by(self, reader: str) -> Item:
        """The line with nothing in it that another reader did."""
        view = self.views.get(reader_key(reader)) or self.views.get("", self)
        others = tuple(name for name in view.doubted if name not in view.doubted_grades)
        return replace(view, doubted=others, doubted_grades=()) if view.doubted_grades else view


@dataclass(frozen=True)
class MarkupsState:
    """How an image's markups are recognised: the digests of `ours`, and of `theirs` that have been taken in.

    `taken` has each knee as it was last taken from a file, by export and number.
    """

    ours: tuple[str, ...] = ()
    theirs: str = ""
    taken: Mapping[str, Knee] = field(default_factory=dict)


class Store:
    """One SQLite file, in its default journal mode, which also works on network drives.

    With `read_only`, a file of an earlier format is copied to memory, so that it can be migrated and stay as it is.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path, locks_itself = path, has_locks(path.parent)
        self._lock = nullcontext() if locks_itself else lock(path.with_name(".database.lock"))
        if not path.exists():
            path.touch()  # SQLite would make it unwritable for the user's group, whatever their umask.
        with self._guarded():
            name = path if locks_itself else f"{path.as_uri()}?nolock=1"
            self._db = sqlite3.connect(name, timeout=60, isolation_level=None, uri=not locks_itself)
            if read_only and self.version < FORMAT_VERSION:
                with closing(self._db) as file:
                    self._db = sqlite3.connect(":memory:", isolation_level=None)
                    file.backup(self._db)
        # Text that is taken out of an anonymous folder must not linger in the file.
        self.run("PRAGMA secure_delete = ON")
        if self.version > FORMAT_VERSION:
            raise InputError(f"{path.parent} has results format {self.version}; it needs a newer KneeLandmarks.")
        if self.version == 0:
            with self.transaction():
                for statement in SCHEMA if self.version == 0 else ():
                    self.run(statement)

    @property
    def version(self) -> int:
        """The format of the folder; 0 before it has one."""
        return int(self.run("PRAGMA user_version")[0][0])

    def close(self) -> None:
        """Release the file."""
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the changes of a block all at once, or not at all."""
        with self._guarded(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def setting(self, name: str, default: Any = None) -> Any:
        """A JSON value that belongs to the whole folder."""
        rows = self.run("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: Any) -> None:
        """Change a setting."""
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def listings(self, film_id: int | None = None) -> list[Listing]:
        """Every image, or only one."""
        return self._listings("1") if film_id is None else self._listings("id = ?", film_id)

    def listings_of(self, picture: str, *, besides: Container[int] = ()) -> list[Listing]:
        """The images whose result is of this picture, without those whose ids are `besides`."""
        ids = self.run("SELECT id FROM images WHERE picture = ? ORDER BY id", picture)
        return [listing for (id_,) in ids if id_ not in besides for listing in self.listings(id_)]

    def reviewed(self) -> list[Listing]:
        """The current images that hold a person's work."""
        return self._listings("touched AND current")

    def count(self) -> int:
        """How many images there are."""
        return int(self.run("SELECT count(*) FROM images")[0][0])

    def put_listings(self, listings: Iterable[Listing]) -> None:
        """Add images, or change what is known about them. Their records stay."""
        query = "INSERT INTO images (id, listing, current) VALUES (?1, ?2, ?3) "
        query += "ON CONFLICT (id) DO UPDATE SET listing = ?2, current = ?3"
        rows = ((each.id, codec.to_json(each), each.current) for each in listings)
        if self._db.executemany(query, rows).rowcount > 0:
            self._count_change()

    def remove(self, film_id: int) -> None:
        """Forget an image."""
        self.run("DELETE FROM images WHERE id = ?", film_id)
        self._count_change()

    def record(self, film_id: int) -> Record | None:
        """An image's record, if it has one."""
        return self._one_record("SELECT record FROM images WHERE id = ? AND record IS NOT NULL", film_id)

    def results(self) -> Iterator[tuple[Listing, Record]]:
        """Each current image that has a record, with that record. They are read one at a time."""
        return ((each, record) for each in self._listings("current") if (record := self.record(each.id)))

    def put_record(self, listing: Listing, record: Record, encoded: str = "") -> None:
        """Replace an image's record. A caller that has it `encoded` already saves the time for that."""
        items = [_item(listing, number, limb) for number, limb in enumerate(() if listing.copy_of else record.shown, 1)]
        values = record.picture, record.touched, codec.to_json(items), encoded or codec.encode(record), listing.id
        self.run("UPDATE images SET picture = ?, touched = ?, items = ?, record = ? WHERE id = ?", *values)
        self._count_change()

    def shelve(self, record: Record) -> None:
        """Keep people's work on a picture whose file is gone."""
        self.run("INSERT OR REPLACE INTO shelved VALUES (?, ?)", record.picture, codec.encode(record))

    def shelved(self, picture: str) -> Record | None:
        """The work that was kept on a picture."""
        return self._one_record("SELECT record FROM shelved WHERE picture = ?", picture)

    def unshelve(self, picture: str) -> None:
        """Delete the work that was kept on a picture."""
        self.run("DELETE FROM shelved WHERE picture = ?", picture)

    def readings_of(self, picture: str) -> Record | None:
        """A record with people's work on a picture, under whichever file they did it."""
        listed = self._one_record(
            "SELECT record FROM images WHERE picture = ? AND touched ORDER BY current DESC", picture
        )
        return listed or self.shelved(picture)

    def commented(self) -> tuple[list[Listing], list[Record]]:
        """The images whose records hold a comment, and the shelved records that do."""
        condition = """record GLOB '*"comment":"[^"]*'"""
        shelved = self.run(f"SELECT record FROM shelved WHERE {condition}")
        return self._listings(condition), [codec.decode(text)[0] for (text,) in shelved]

    def erase_deleted(self) -> None:
        """Rewrite the file, in whose free space deleted text may linger."""
        self.run("VACUUM")

    def markups_state(self, film_id: int) -> MarkupsState:
        """How an image's markups are recognised."""
        return codec.from_json(self.run("SELECT markups FROM images WHERE id = ?", film_id)[0][0], MarkupsState)

    def put_markups_state(self, film_id: int, state: MarkupsState) -> None:
        """Store how an image's markups are recognised from now on."""
        self.run("UPDATE images SET markups = ? WHERE id = ?", codec.to_json(state), film_id)

    def items(self, *, outdated_too: bool = False) -> list[Item]:
        """The knees of the current results, without reading their points."""
        rows = self.run("SELECT items FROM images WHERE items IS NOT NULL AND (current OR ?)", outdated_too)
        return [item for (text,) in rows for item in codec.from_json(text, list[Item])]

    def run(self, query: str, *values: object) -> list[Any]:
        """The rows of one SQL statement."""
        with self._guarded():
            return self._db.execute(query, values).fetchall()

    def _listings(self, condition: str, *values: object) -> list[Listing]:
        rows = self.run(f"SELECT listing FROM images WHERE {condition} ORDER BY id", *values)
        return [codec.from_json(text, Listing) for (text,) in rows]

    def _one_record(self, query: str, value: object) -> Record | None:
        rows = self.run(f"{query} LIMIT 1", value)
        return codec.decode(rows[0][0])[0] if rows else None

    def _count_change(self) -> None:
        self.set("revision", self.setting("revision", 0) + 1)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Keep other processes out where SQLite cannot, and give its errors a message for the user."""
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use {self._path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            raise InputError(f"{self._path} is damaged ({error}). Restore it, or use another folder.") from error


def _item(listing: Listing, number: int, limb: Limb, *, views: bool = True) -> Item:
    readers = ("", *limb.readers) if views and limb.readings else ()
    doubted, grades = awaiting_review(limb), {each.finding for each in grades_of(limb.knee)}
    return Item(
        (listing.id, limb.id),
        listing.name,
        number,
        limb.knee.side,
        limb.status,
        limb.knee.reasons,
        limb.knee.doubt,
        limb.automatic.status if limb.automatic else "",
        limb.decisions.verdict,
        bool(limb.decisions.edits),
        limb.decisions.disagreements,
        {reader_key(name): _item(listing, number, limb.seen_by(name), views=False) for name in readers},
        any(name not in JOINT_FINDINGS for name in findings_of(limb)),
        doubted,
        tuple(name for name in doubted if name in grades),
        tuple(name for name, each in limb.knee.judged.items() if name in JOINT_FINDINGS and each.doubts),
        tuple(
            name
            for name, each in reviewable(limb).items()
            if name in JOINT_FINDINGS and each.doubts and not each.verdict
        ),
        too_coarse=LANDMARKS in beyond_the_film(limb),
    )
